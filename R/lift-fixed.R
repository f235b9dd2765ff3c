# Elements that the data fixes whatever the parameters, such as those of `0 * p` or `Inf + p`. They
# are constants, and must pass no gradient even where a slope is infinite. The field `fixed` of a
# lifted value is NULL, or has their positions `at` and their `values`.

# `x` as it is, passing no gradient where `cond` holds.
formula_op("held", where(cond, x, x), x = where(cond, 0, g))

held <- function(x, cond) if (is_ag_tensor(x)) apply_op(ops$held, list(cond = cond, x = x)) else x

fixed_of <- function(x) if (is_lifted(x)) .subset2(x, "fixed")

fixed_where <- function(is_fixed, values) {
  at <- which(is_fixed, useNames = FALSE)
  if (length(at) > 0L) list(at = at, values = as.double(values[at]))
}

with_fixed <- function(x, fixed) {
  if (!is.null(fixed)) assign("fixed", fixed, x)
  x
}

# Which of `count` recycled elements are fixed, and their values. The others read as `otherwise`.
known_elements <- function(x, count = count_of(x), otherwise = 2) {
  if (!is_lifted(x)) {
    return(list(is_fixed = rep_len(TRUE, count), values = rep_len(as.double(x), count)))
  }
  fixed <- fixed_of(x)
  spread <- function(rest, values) rep_len(replace(rep(rest, count_of(x)), fixed$at, values), count)
  list(is_fixed = spread(FALSE, TRUE), values = spread(otherwise, fixed$values))
}

known_values <- function(x) if (is_lifted(x)) fixed_of(x)$values else unclass(x)

# Makes no copy. A sum that overflows only costs a closer look.
may_be_non_finite <- function(values) {
  if (is.double(values)) !is.finite(sum(values)) else anyNA(values)
}

# The fixed elements among those that `codes` pick.
fixed_at_codes <- function(codes, run) {
  codes <- as.double(codes)
  numbers <- source_numbers(codes)
  is_fixed <- numbers == 0
  used <- unique(numbers[!is_fixed])
  has_fixed <- function(x) !is_lifted(x) || !is.null(fixed_of(x))
  used <- used[vapply(run$origins[used], has_fixed, NA)]
  if (length(used) > 0L) {
    for (here in split(seq_along(codes), match(numbers, used))) {
      number <- numbers[[here[[1L]]]]
      origin <- run$origins[[number]]
      at <- codes[here] - number * source_span
      if (is_lifted(origin)) at <- match(at, fixed_of(origin)$at)
      is_fixed[here] <- !is.na(at)
      codes[here] <- known_values(origin)[at]
    }
  }
  fixed_where(is_fixed, codes)
}

# The values of `tensor` where `is_read`, for those such as `p / 0` that go by a sign. A compiled
# function cannot read them.
observed <- function(tensor, is_read) {
  if (!is_compiling()) as.double(decided(picked(tensor, which(is_read))))
}

is_compiling <- function() !is.null(state$recorder) && !isTRUE(state$recorder$is_objective)

# `fn`, with no gradient into or out of the elements of the mask. Both ends need it, as the next
# derivative runs through the first one backwards.
sealed <- function(fn, is_fixed) {
  force(fn)
  force(is_fixed)
  function(...) {
    operands <- list(...)
    extents <- lapply(operands, dim_of)
    cond <- array(as.double(is_fixed), extents[[which.max(vapply(extents, prod, 0))]])
    held(do.call(fn, lapply(operands, held, cond)), cond)
  }
}

# As each_element(), for a function that R computes with `original`. `name` is that of an
# arithmetic operator, or "na.rm" if an operand's NA need not reach the result.
each_number <- function(fn, operands, shape, type = NULL, original = fn, name = "") {
  counts <- vapply(operands, count_of, 0L)
  if (any(counts == 0L) || !may_fix(name, operands)) {
    return(each_element(fn, operands, shape, type))
  }
  data <- if (name == "*") plain_factor(operands, max(counts))
  if (!is.null(data)) {
    out <- each_element(fn, operands, shape, type)
    return(with_fixed(out, fixed_where(data == 0, data)))
  }
  with_fixed_elements(fn, operands, shape, type, original, name)
}

# The finite data in a product with a value that has no fixed elements. Only its zeros matter.
plain_factor <- function(operands, count) {
  values <- lapply(operands, known_values)
  data <- Find(Negate(is_lifted), operands)
  is_simple <- any(vapply(values, is.null, NA)) && length(data) == count && !is.object(data)
  if (is_simple && !may_be_non_finite(data)) data
}

with_fixed_elements <- function(fn, operands, shape, type, original, name) {
  known <- lapply(operands, known_elements, max(vapply(operands, count_of, 0L)))
  inputs <- lapply(known, `[[`, "values")
  is_known <- Reduce(`&`, lapply(known, `[[`, "is_fixed"))
  is_missing <- Reduce(`|`, lapply(inputs, is.na)) & name != "na.rm"
  is_fixed <- is_known | is_missing | absorbs(name, inputs)
  if (!any(is_fixed)) {
    return(each_element(fn, operands, shape, type))
  }
  values <- numeric(length(is_fixed))
  values[is_fixed] <- suppressWarnings(do.call(original, lapply(inputs, `[`, is_fixed)))
  # These slopes are finite, so a dummy variable costs nothing.
  is_harmless <- name %in% c("+", "-", "*", "/") &&
    !may_be_non_finite(c(values, unlist(inputs, use.names = FALSE)))
  out <- each_element(if (is_harmless) fn else sealed(fn, is_fixed), operands, shape, type)
  # Even a known zero has a sign, which an infinite result takes.
  is_signed <- is_fixed & (!is_known | is.infinite(values)) & goes_by_sign(name, inputs, values)
  if (any(is_signed)) {
    seen <- observed(dense(out), is_signed) %||% 1
    values[is_signed] <- seen
    # A power jumps where it is 1, as 0^p does at 0.
    is_fixed[is_signed] <- !seen %in% 1
    if (name == "^" && 1 %in% seen && !is_compiling()) {
      out <- each_element(sealed(fn, is_fixed), operands, shape, type)
    }
  }
  with_fixed(out, fixed_where(is_fixed, values))
}

# A quick look, which ordinary data does not get past.
may_fix <- function(name, operands) {
  values <- lapply(operands, known_values)
  if (!any(vapply(values, is.null, NA))) {
    return(TRUE)
  }
  for (i in seq_along(values)) {
    x <- values[[i]]
    is_special <- (is.numeric(x) || is.logical(x)) &&
      (may_be_non_finite(x) ||
        name %in% c("*", "/", "^") && any(x == 0) ||
        name == "^" && i == 1L && any(x == 1))
    if (is_special) {
      return(TRUE)
    }
  }
  FALSE
}

# Where one operand settles the result. NA may stand where an operand is NA.
absorbs <- function(name, inputs) {
  is_extreme <- function(x) x == 0 | is.infinite(x)
  switch(
    name,
    "+" = ,
    "-" = is.infinite(inputs[[1L]]) | is.infinite(inputs[[2L]]),
    "*" = ,
    "/" = is_extreme(inputs[[1L]]) | is_extreme(inputs[[2L]]),
    "^" = is_extreme(inputs[[1L]]) | inputs[[1L]] == 1 | is_extreme(inputs[[2L]]),
    FALSE
  )
}

goes_by_sign <- function(name, inputs, values) {
  switch(name, "*" = , "/" = is.infinite(values), "^" = !values %in% 1, FALSE)
}

# The fixed elements of ifelse() with a plain test.
fixed_choice <- function(test, yes, no) {
  if (!is_lifted(test)) {
    known <- lapply(list(yes, no), known_elements, length(test))
    pick <- function(part) ifelse(as.vector(test), known[[1L]][[part]], known[[2L]][[part]])
    fixed_where(is.na(test) | pick("is_fixed"), pick("values"))
  }
}

# The fixed elements of a summary. `total` sums the same groups of a plain vector as `summarise`.
fixed_summary <- function(x, summarise, total = sum) {
  if (!is.null(fixed_of(x))) {
    known <- known_elements(x)
    is_fixed <- total(!known$is_fixed) == 0 | total(is.na(known$values)) > 0
    fixed_where(is_fixed, summarise(known$values))
  }
}

# The product of `x` and `y` as matrices of these extents. A row of `x` or a column of `y` with NA
# or Inf fixes a whole line of the result, and is left out of the product that has the gradient.
guarded_product <- function(x, y, extents) {
  a <- shaped(x, extents[[1L]])
  b <- shaped(y, extents[[2L]])
  if (!is_lifted(x)) x <- a
  if (!is_lifted(y)) y <- b
  values_of <- function(x, extents) array(known_elements(x)$values, extents)
  if (!may_be_non_finite(known_values(x)) && !may_be_non_finite(known_values(y))) {
    out <- ag_matmul(a, b)
    may_vanish <- function(x, operand, axis) {
      if (is_lifted(x)) 0 %in% known_values(x) else has_zero_line(operand, axis)
    }
    terms <- if (may_vanish(x, a, 1L) || may_vanish(y, b, 2L)) {
      (values_of(x, extents[[1L]]) != 0) %*% (values_of(y, extents[[2L]]) != 0)
    }
    return(list(tensor = out, fixed = fixed_where(terms == 0, terms)))
  }
  left <- values_of(x, extents[[1L]])
  right <- values_of(y, extents[[2L]])
  in_lines <- function(test) outer(rowSums(test(left)) > 0, colSums(test(right)) > 0, `|`)
  is_fixed <- in_lines(Negate(is.finite))
  cleaned <- function(x, values) {
    if (is_ag_tensor(x)) ag_where(is.finite(values), x, 0) else replace(x, !is.finite(values), 0)
  }
  exact <- held(ag_matmul(held(a, 1), held(b, 1)), 1)
  out <- ag_where(is_fixed, exact, ag_matmul(cleaned(a, left), cleaned(b, right)))
  values <- rep(NA_real_, length(is_fixed))
  is_signed <- is_fixed & !in_lines(is.na)
  if (any(is_signed)) {
    seen <- observed(exact, is_signed)
    if (is.null(seen)) is_fixed[is_signed] <- FALSE else values[is_signed] <- seen
  }
  list(tensor = out, fixed = fixed_where(is_fixed, values))
}

# Whether a row (`axis` 1) or a column of plain data is all zeros. Most are ruled out at once.
has_zero_line <- function(x, axis) {
  x <- if (is.matrix(x)) x else as.matrix(x)
  lines <- seq_len(dim(x)[[axis]])
  for (k in seq_len(dim(x)[[3L - axis]])) {
    lines <- lines[(if (axis == 1L) x[lines, k] else x[k, lines]) == 0]
    if (length(lines) == 0L) break
  }
  length(lines) > 0L
}
