# A mask is a float tensor that stands for a logical array. Its field `is_mask` tells it from a
# float tensor of positions, which may also hold only ones.

as_mask <- function(x, flag = TRUE) {
  if (flag || !is.null(.subset2(x, "is_mask"))) {
    assign("is_mask", if (flag) TRUE, x)
  }
  x
}

# An i32 tensor always holds positions, and an optimizer may change a parameter.
is_mask <- function(x) {
  if (!is.environment(x)) {
    return(is.logical(x))
  }
  if (is_fed(x)) {
    return(isTRUE(.subset2(x, "was_logical")))
  }
  !is.null(.subset2(x, "is_mask")) &&
    isTRUE(label_of(x, "is_mask")) &&
    is.null(gradient_cell(x)) &&
    dtype_of(x) != "i32"
}

# Whether `x[mask] <- value` can be done without reading the mask.
fills_by_mask <- function(x, indices, value) {
  length(indices) == 1L &&
    is_ag_tensor(indices[[1L]]) &&
    is_mask(indices[[1L]]) &&
    length(indices[[1L]]) == length(x) &&
    length(value) == 1L &&
    dtype_of(x) != "i32"
}

fill_by_mask <- function(x, mask, value) {
  chosen <- reshape(apply_op(ops$is_true, list(x = placed_like(mask, x, "index"))), dim_of(x))
  ag_where(chosen, fitted_value(value, x, c(1L, 1L)), x)
}

formula_op("is_true", where(is_nan(x), 0, x != 0))

#' @export
is.na.ag_tensor <- function(x) as_mask(apply_op(ops$is_nan, list(x = x)))

formula_op("is_nan", is_nan(x))

#' @export
is.nan.ag_tensor <- function(x) is.na(x)

#' @export
is.finite.ag_tensor <- function(x) as_mask(apply_op(ops$is_finite, list(x = countable(x))))

formula_op("is_finite", where(is_nan(x), 0, abs(x) < Inf))

#' @export
is.infinite.ag_tensor <- function(x) as_mask(apply_op(ops$is_infinite, list(x = countable(x))))

formula_op("is_infinite", where(is_nan(x), 0, abs(x) == Inf))

# An i32 tensor would take the default dtype, and f16 overflows.
countable <- function(x) if (dtype_of(x) == "i32" && !is_fed(x)) ag_cast(x, "f32") else x

#' @export
anyNA.ag_tensor <- function(x, recursive = FALSE) decided(ag_sum(is.na(x)) > 0)[[1L]] == 1
