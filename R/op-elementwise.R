#' Elementwise operations on two tensors
#'
#' Operands [broadcast][vulkgrad-package]. Where `ag_maximum()` or `ag_minimum()` meets a tie, each
#' operand gets half of the gradient. `NaN` in any operand that is used gives `NaN`.
#'
#' A plain vector is a column, so with a row, such as a model's `1 x n` output, it gives all the
#' pairs and a `vulkgrad_shape_warning`. Write `t(y)` to pair the elements, or `matrix(y)` if you
#' mean all the pairs.
#'
#' @param A,B Tensors, arrays or numbers.
#' @param cond Chooses `A` where it is not zero, and `B` where it is.
#' @return A tensor.
#' @examples
#' x <- ag_tensor(matrix(1:6, 2))
#' ag_add(x, c(10, 20))
#' ag_div(ag_sub(x, 1), ag_mul(x, x))
#' ag_minimum(ag_maximum(x, 2), 5)
#' ag_where(x > 3, x, 0)
#' @export
ag_add <- function(A, B) apply_op(ops[["+"]], list(A = A, B = B))

#' @rdname ag_add
#' @export
ag_sub <- function(A, B) apply_op(ops[["-"]], list(A = A, B = B))

#' @rdname ag_add
#' @export
ag_mul <- function(A, B) apply_op(ops[["*"]], list(A = A, B = B))

#' @rdname ag_add
#' @export
ag_div <- function(A, B) apply_op(ops[["/"]], list(A = A, B = B))

#' @rdname ag_add
#' @export
ag_maximum <- function(A, B) apply_op(ops$maximum, list(A = A, B = B))

formula_op(
  "maximum",
  maximum(A, B),
  A = where(A == B, 0.5 * g, where(A > B, g, 0)),
  B = where(A == B, 0.5 * g, where(A < B, g, 0))
)

#' @rdname ag_add
#' @export
ag_minimum <- function(A, B) apply_op(ops$minimum, list(A = A, B = B))

formula_op(
  "minimum",
  minimum(A, B),
  A = where(A == B, 0.5 * g, where(A < B, g, 0)),
  B = where(A == B, 0.5 * g, where(A > B, g, 0))
)

#' @rdname ag_add
#' @export
ag_where <- function(cond, A, B) apply_op(ops$where, list(cond = cond, A = A, B = B))

formula_op("where", where(cond, A, B), A = where(cond, g, 0), B = where(cond, 0, g))

#' Elementwise functions
#'
#' Results at the edges are R's: `(-2)^3` is -8, `0^0` is 1, `log(0)` is `-Inf`, and the root of a
#' negative number is `NaN`.
#'
#' @param x A tensor or an array.
#' @param scalar,p A factor and a power: numbers, or anything that broadcasts against `x`.
#' @param lo,hi The bounds, likewise. The gradient passes where `x` lies between or on them.
#' @return A tensor.
#' @examples
#' x <- ag_tensor(c(-2, 0.5, 3))
#' ag_pow(x, 3)
#' ag_log(ag_clamp(x, lo = 0.1))
#' ag_exp(ag_scale(x, -1))
#' ag_sqrt(ag_abs(x))
#' @export
ag_exp <- function(x) apply_op(ops$exp, list(x = x))

formula_op("exp", exp(x), x = g * y)

#' @rdname ag_exp
#' @export
ag_log <- function(x) apply_op(ops$log, list(x = x))

formula_op("log", log(x), x = g / x)

#' @rdname ag_exp
#' @export
ag_sqrt <- function(x) apply_op(ops$sqrt, list(x = x))

formula_op("sqrt", sqrt(x), x = g / (y + y))

#' @rdname ag_exp
#' @export
ag_abs <- function(x) apply_op(ops$abs, list(x = x))

formula_op("abs", abs(x), x = g * sign(x))

#' @rdname ag_exp
#' @export
ag_scale <- function(x, scalar) apply_op(ops$scale, list(x = x, scalar = scalar))

formula_op("scale", x * scalar, x = g * scalar, scalar = g * x)

#' @rdname ag_exp
#' @export
ag_pow <- function(x, p) {
  if (identical(p, 2) || identical(p, 2L)) {
    return(apply_op(ops$square, list(x = x)))
  }
  dim_of(x)
  dim_of(p, "p")
  apply_op(ops[["^"]], list(A = x, B = p))
}

formula_op("square", x * x, x = g * (x + x))

#' @rdname ag_exp
#' @export
ag_clamp <- function(x, lo = -Inf, hi = Inf) {
  if (is.numeric(lo) && is.numeric(hi) && isTRUE(lo[1] > hi[1])) {
    abort("value", "`lo` (%s) must not exceed `hi` (%s).", lo[1], hi[1])
  }
  apply_op(ops$clamp, list(x = x, lo = lo, hi = hi))
}

formula_op(
  "clamp",
  minimum(maximum(x, lo), hi),
  x = where((x >= lo) * (x <= hi), g, 0),
  lo = where((x < lo) * (lo <= hi), g, 0),
  hi = where(maximum(x, lo) > hi, g, 0)
)
