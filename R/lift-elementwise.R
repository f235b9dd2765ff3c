# Elementwise functions of lifted values, with R's recycling and attributes.

# `fn` takes tensors and plain arrays that broadcast. Without a `type`, the result has a gradient
# if an operand has.
each_element <- function(fn, operands, shape, type = NULL) {
  counts <- vapply(operands, count_of, 0L)
  if (any(counts == 0L)) {
    return(with_shape(vector(if (identical(type, "logical")) type else "double"), shape))
  }
  count <- max(counts)
  type <- type %||% if (all(vapply(operands, is_discrete, NA))) "whole" else "double"
  tensor <- do.call(fn, aligned(operands, counts, count))
  new_lifted(tensor, count, shape, type, if (type == "double") new_recipe(fn, operands))
}

# Shorter operands become one column, where that does the recycling.
aligned <- function(operands, counts, count) {
  if (count == 1L) {
    return(lapply(operands, shaped, c(1L, 1L)))
  }
  short <- unique(counts[counts > 1L & counts < count])
  if (length(short) == 1L && count %% short == 0L) {
    extents <- c(short, count %/% short)
  } else {
    whole <- operands[counts == count]
    constant <- Find(Negate(is_lifted), whole)
    extents <- if (is.null(constant)) dim_of(dense(whole[[1L]])) else tensor_extents(constant)
    short <- 0L
  }
  lapply(operands, function(x) {
    if (count_of(x) %in% c(1L, short)) {
      one_column(x)
    } else {
      shaped(if (count_of(x) < count) recycled(x, count) else x, extents)
    }
  })
}

recycled <- function(x, count) {
  if (is_lifted(x)) moved(rep_len, x, count) else rep_len(x, count)
}

# How a value was made, for gated(). A long history is forgotten.
new_recipe <- function(fn, operands) {
  steps <- 1L
  has_missing <- FALSE
  for (x in operands) {
    if (is_lifted(x)) {
      recipe <- .subset2(x, "recipe")
      steps <- steps + (recipe$steps %||% 0L)
      has_missing <- has_missing || isTRUE(recipe$has_missing)
    } else {
      has_missing <- has_missing || anyNA(x)
    }
  }
  if (steps <= most_recipe_steps) {
    list(fn = fn, operands = operands, steps = steps, has_missing = has_missing)
  }
}

most_recipe_steps <- 40L

# `x` where the mask is set. A zero gradient times an infinite slope is NaN, so `x` is made again
# from inputs that pass no gradient back from the other elements.
gated <- function(x, mask) {
  recipe <- if (is_lifted(x)) .subset2(x, "recipe")
  if (is.null(recipe) || count_of(x) != count_of(mask)) {
    return(x)
  }
  operands <- lapply(recipe$operands, function(operand) {
    if (is_discrete(operand)) {
      return(operand)
    }
    remade <- gated(operand, mask)
    if (identical(remade, operand)) chosen(mask, operand, 1, NULL) else remade
  })
  out <- each_element(recipe$fn, operands, shape_of(x))
  assign("recipe", replace(recipe, "has_missing", FALSE), out)
  with_fixed(out, fixed_of(x))
}

chosen <- function(mask, yes, no, shape, type = NULL) {
  each_element(ag_where, list(mask, yes, no), shape, type)
}

kept_shape <- function(x) {
  shape <- shape_of(x)
  shape <- shape[names(shape) %in% c("names", "dim", "dimnames")]
  if (length(shape) > 0L) shape
}

comparisons <- c("==", "!=", "<", "<=", ">", ">=")

operator_versions <- function() {
  names <- c("+", "-", "*", "/", "^", "%%", "%/%", "&", "|", "!", comparisons)
  versions_of(names, function(name) {
    fn <- r_function(name)
    function(e1, e2) {
      if (missing(e2)) {
        if (is_lifted(e1)) lifted_unary(name, e1) else fn(e1)
      } else if (is_traced(e1) || is_traced(e2)) {
        lifted_binary(name, e1, e2)
      } else {
        fn(e1, e2)
      }
    }
  })
}

lifted_unary <- function(name, x) {
  if (name == "!") {
    each_element(function(mask) 1 - mask, list(truth_of(x)), kept_shape(x), "logical")
  } else {
    each_number(r_function(name), list(x), shape_of(x))
  }
}

lifted_binary <- function(name, a, b) {
  if (is_bare_scalar(a) && is_bare_scalar(b) && name %in% c("+", "-", "*", "/")) {
    return(scalar_arithmetic(name, a, b))
  }
  operands <- list(from_tensor(a), from_tensor(b))
  fn <- r_function(name)
  if (!holds_lifted(operands)) {
    return(call_with(fn, operands))
  }
  if (any(vapply(operands, is.list, NA))) {
    cannot_lift("`%s` has a list or a data frame as an operand. Use as.matrix() on it.", name)
  }
  is_logical <- name %in% c(comparisons, "&", "|")
  shape <- binary_shape(if (is_logical) `==` else `+`, operands[[1L]], operands[[2L]])
  if (!is_logical) {
    each_number(fn, operands, shape, name = name)
  } else if (name %in% comparisons) {
    each_element(function(a, b) with_missing(fn(a, b), a, b), operands, shape, "logical")
  } else {
    each_element(if (name == "&") both else either, lapply(operands, truth_of), shape, "logical")
  }
}

# One number with no attributes, which cannot fix a result.
is_bare_scalar <- function(x) {
  if (is_lifted(x)) {
    .subset2(x, "count") == 1L &&
      is.null(.subset2(x, "shape")) &&
      .subset2(x, "type") == "double" &&
      is.null(.subset2(x, "fixed"))
  } else {
    is.numeric(x) && length(x) == 1L && is.null(attributes(x)) && is.finite(x) && x != 0
  }
}

# The short way, for the steps of a loop.
scalar_arithmetic <- function(name, a, b) {
  operands <- list(A = if (is.object(a)) dense(a) else a, B = if (is.object(b)) dense(b) else b)
  recipe <- new_recipe(baseenv()[[name]], list(a, b))
  new_lifted(apply_op(ops[[name]], operands), 1L, NULL, "double", recipe)
}

# R itself finds the attributes, and any complaint about the lengths.
binary_shape <- function(fn, a, b) {
  counts <- c(count_of(a), count_of(b))
  is_bare <- is.null(shape_of(a)) && is.null(shape_of(b))
  if (!is_bare || max(counts) %% max(min(counts), 1L) != 0L) {
    attributes(fn(stand_in(a), stand_in(b)))
  }
}

# A mask holds 0, 1, or NaN for NA.
with_missing <- function(mask, ...) {
  for (x in list(...)) {
    if (is_ag_tensor(x) || anyNA(x)) mask <- ag_where(is.na(x), NaN, mask)
  }
  mask
}

truth_of <- function(x) if (type_of(x) == "logical") x else x != 0

both <- function(a, b) settled(a, b, 0, a * b)

either <- function(a, b) settled(a, b, 1, a + b)

# One operand of this `value` settles the answer, even if the other is NA.
settled <- function(a, b, value, otherwise) {
  for (x in list(a, b)) {
    otherwise <- ag_where(is_equal(x, value), value, otherwise)
  }
  otherwise
}

is_equal <- function(x, value) !is.na(x) & x == value

lifted_math <- function(name, x, ...) {
  fn <- r_function(name)
  settings <- lapply(list(...), compiled_argument, paste("the digits of", name))
  is_step <- name %in% c("floor", "ceiling", "trunc", "round", "sign") && ...length() == 0L
  with_settings <- function(x) do.call(fn, c(list(x), settings))
  as_old_as(each_number(with_settings, list(x), shape_of(x), if (is_step) "whole"), x)
}

elementwise_versions <- function() {
  math <- c(
    "abs", "sign", "sqrt", "floor", "ceiling", "trunc", "round", "signif", "exp", "expm1", "log2",
    "log10", "log1p", "cos", "sin", "tan", "cospi", "sinpi", "tanpi", "acos", "asin", "atan",
    "cosh", "sinh", "tanh", "acosh", "asinh", "atanh", "gamma", "lgamma", "digamma", "trigamma"
  )
  testing <- function(fn) function(x) each_element(fn, list(x), kept_shape(x), "logical")
  c(
    versions_of(math, function(name) function(x, ...) lifted_math(name, x, ...)),
    versions_of(setdiff(names(tensor_distributions), "dmultinom"), distribution_version),
    list(
      log = lifted_log,
      is.na = is.na.ag_lifted,
      is.nan = is.na.ag_lifted,
      is.finite = testing(function(x) abs(x) < Inf),
      is.infinite = testing(function(x) abs(x) == Inf),
      pmax = parallel_extreme(pmax, ag_maximum),
      pmin = parallel_extreme(pmin, ag_minimum),
      pmax.int = parallel_extreme(pmax.int, ag_maximum),
      pmin.int = parallel_extreme(pmin.int, ag_minimum),
      Re = identity,
      Mod = abs
    )
  )
}

lifted_log <- function(x, base) {
  if (missing(base)) lifted_math("log", x) else log(x) / log(base)
}

distribution_version <- function(name) {
  fn <- tensor_distributions[[name]]
  original <- r_function(name)
  function(...) {
    arguments <- as.list(match.call(original, as.call(c(as.name(name), list(...)))))[-1L]
    is_setting <- names(arguments) %in% c("log", "lower.tail", "log.p", "deriv", "ncp")
    settings <- lapply(arguments[is_setting], compiled_argument, paste("a setting of", name))
    operands <- arguments[!is_setting]
    longest <- operands[[which.max(vapply(operands, count_of, 0L))]]
    with_settings <- function(fn) function(...) do.call(fn, c(list(...), settings))
    each_number(with_settings(fn), operands, shape_of(longest), original = with_settings(original))
  }
}

parallel_extreme <- function(original, join) {
  function(..., na.rm = FALSE) {
    operands <- list(...)
    pair <- function(a, b) {
      if (!is_ag_tensor(a) && !is_ag_tensor(b)) {
        original(a, b, na.rm = na.rm)
      } else if (na.rm) {
        join(ag_where(is.na(a), b, a), ag_where(is.na(b), a, b))
      } else {
        join(a, b)
      }
    }
    first_tensor_first <- operands[order(!vapply(operands, is_lifted, NA))]
    shape <- attributes(call_with(original, lapply(operands, stand_in)))
    extreme <- function(...) Reduce(pair, list(...))
    each_number(extreme, first_tensor_first, shape, name = if (na.rm) "na.rm" else "")
  }
}

lifted_ifelse <- function(test, yes, no) {
  test <- truth_of(from_tensor(test))
  # As in R, a branch that no element takes is not evaluated.
  if (!is_lifted(test)) {
    if (!any(test, na.rm = TRUE)) yes <- NA
    if (all(test, na.rm = TRUE)) no <- NA
  }
  branches <- list(from_tensor(yes), from_tensor(no))
  is_number <- function(x) is_lifted(x) || is.numeric(x) || is.logical(x)
  if (!holds_lifted(branches) && !(is_lifted(test) && all(vapply(branches, is_number, NA)))) {
    return(ifelse(plain(test), yes, no))
  }
  count <- count_of(test)
  branches <- lapply(branches, function(x) if (count_of(x) > count) recycled(x, count) else x)
  is_logical <- all(vapply(branches, type_of, "") == "logical")
  choose <- function(test, yes, no) with_missing(ag_where(test, yes, no), test)
  operands <- list(test, gated(branches[[1L]], test), gated(branches[[2L]], !test))
  out <- each_element(choose, operands, shape_of(test), if (is_logical) "logical")
  if (is_lifted(out)) with_fixed(out, fixed_choice(test, branches[[1L]], branches[[2L]])) else out
}
