#' The error function and the angle of a point
#'
#' `ag_erfc(x)` is `1 - ag_erf(x)`, and keeps its digits where that is tiny. `ag_atan2()` is R's
#' [atan2()]. For the other functions of R's Math group, see [tensor-generics].
#'
#' @param x,y Tensors, arrays or numbers, which broadcast.
#' @return A tensor.
#' @examples
#' x <- ag_tensor(c(-1, 0, 5))
#' ag_erf(x)
#' ag_erfc(x)
#' ag_atan2(1, x)
#' @export
ag_erf <- function(x) apply_op(ops$erf, list(x = x))

formula_op("erf", erf(x), x = g * exp(-x * x) * 1.1283791670955126)

#' @rdname ag_erf
#' @export
ag_erfc <- function(x) apply_op(ops$erfc, list(x = x))

formula_op("erfc", erfc(x), x = g * exp(-x * x) * -1.1283791670955126)

#' @rdname ag_erf
#' @export
ag_atan2 <- function(y, x) {
  dim_of(y, "y")
  dim_of(x)
  apply_op(ops$atan2, list(A = y, B = x))
}

composed_op("atan2", atan2(A, B), A = g * angle_slope(B, A), B = -g * angle_slope(A, B))

# A / (A^2 + B^2), scaled so that the squares stay in range. As in PyTorch, it is 0 at the origin.
composed_op(
  "angle_slope",
  where(A == 0, 0 * B, 1 / (A + B * (B / A))),
  A = g * (angle_slope(B, A) * angle_slope(B, A) - y * y),
  B = g * -2 * y * angle_slope(B, A)
)
