# R's Ops group on tensors.

#' @export
Ops.ag_tensor <- function(e1, e2) {
  generic <- .Generic # nolint: object_usage_linter. Dispatch defines it.
  if (nargs() == 1L) {
    return(switch(
      generic,
      "+" = e1,
      "-" = apply_op(ops$negate, list(x = e1)),
      "!" = as_mask(apply_op(ops[["=="]], list(A = e1, B = 0))),
      unsupported(generic)
    ))
  }
  switch(
    generic,
    "+" = ,
    "-" = ,
    "*" = ,
    "/" = ,
    "%%" = ,
    "%/%" = apply_op(ops[[generic]], list(A = e1, B = e2)),
    "^" = ag_pow(e1, e2),
    "&" = ,
    "|" = as_mask(apply_op(ops[[generic]], list(A = e1, B = e2))),
    as_mask(apply_op(ops[[generic]], comparable(e1, e2, generic %in% c("==", "!="))))
  )
}

#' @rawNamespace if (getRversion() >= "4.3.0") S3method(chooseOpsMethod, ag_tensor)
chooseOpsMethod.ag_tensor <- function(x, y, mx, my, cl, reverse) is.factor(y) # nolint

formula_op("negate", -x, x = -g)

# The remainder is exact, so the quotient is taken from it: 1 %/% 0.1 is 9.
formula_op(
  "%/%",
  where(
    is_nan(modulo(A, B)),
    A / B,
    where(abs(modulo(A, B)) == Inf, -1, round((A - modulo(A, B)) / B))
  ),
  A = if_positive(0, g),
  B = if_positive(0, g)
)
composed_op("%%", modulo(A, B), A = g, B = -g * (A %/% B))

# The operands of a comparison, with the labels that meet a factor tensor turned into its codes.
comparable <- function(A, B, tests_equality) {
  if (is_factor_tensor(A)) {
    B <- as_codes(B, levels(A), tests_equality)
  } else if (is_factor_tensor(B)) {
    A <- as_codes(A, levels(B), tests_equality)
  }
  list(A = A, B = B)
}

is_factor_tensor <- function(x) is.environment(x) && !is.null(levels_of(x))

# A label that is no level equals nothing, and has no place in the order.
as_codes <- function(x, levels, tests_equality) {
  codes_of <- function(labels) {
    codes <- match(labels, levels, if (tests_equality) 0L else NA_integer_)
    replace(codes, is.na(labels) & !anyNA(levels), NA)
  }
  if (is.character(x) || is.factor(x)) {
    return(structure(codes_of(as.character(x)), dim = dim(x)))
  }
  if (is_factor_tensor(x) && !identical(levels(x), levels)) {
    codes <- ag_tensor(codes_of(levels(x)), device_of(x), "f32")
    return(reshape(gather(codes, 0L, checked_ids(x, codes, 1L, length(codes), NULL)), dim_of(x)))
  }
  if (is.numeric(x)) {
    warn_of_codes(x, levels)
  }
  x
}

# Several numbers that are all codes are most likely predicted classes, which is right.
warn_of_codes <- function(numbers, levels) {
  values <- suppressWarnings(as.numeric(levels))
  are_classes <- length(numbers) != 1L && all(numbers %in% seq_along(levels))
  if (!anyNA(values) && any(values != seq_along(levels)) && !are_classes) {
    odd <- which.max(values != seq_along(levels))
    warn(
      "value",
      "This compares a number with a factor's codes, in which the level \"%s\" is %d. %s",
      levels[[odd]],
      odd,
      "Compare with a string to go by label."
    )
  }
}
