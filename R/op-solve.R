#' Factorizations and linear systems
#'
#' `chol()`, `solve()`, `determinant()` and `det()` work on tensors as they do on matrices, and
#' `ag_triangular_solve()` as `backsolve()` does. Dimensions past the first two are a batch of
#' matrices, and those of a system's two sides broadcast. All run on both devices and have
#' derivatives of any order. Halves are computed in f32.
#'
#' `chol()` gives the upper factor and reads only the upper triangle, so the gradient of the lower
#' one is 0. `solve()` and `determinant()` use LU factors with partial pivoting. Their gradients
#' reuse those, and under [ag_compile()] they share the factors of one tensor.
#'
#' `solve()` dispatches on `a` alone. Where only `b` is a tensor, write `solve(ag_tensor(a), b)`.
#'
#' @section Singular matrices:
#' A matrix that is singular, or for `chol()` not positive definite, is a `vulkgrad_singular_error`,
#' which is also a `vulkgrad_value_error`. The message names the matrix of the batch. To find out,
#' the host waits for a GPU, in a compiled function too.
#'
#' `determinant()` never fails in this way. A singular matrix has the modulus `-Inf`, or 0, and the
#' sign 1. Its `det()` has the cofactors as its gradient, but under `create_graph` that is not
#' finite, and the logarithm's never is.
#'
#' @param x,a,A Square matrices, `[n, n, ...]`.
#' @param b,B Right-hand sides, `[n, k, ...]`. A vector is one column. Without `b`, `solve()` gives
#'   the inverse.
#' @param pivot Must be `FALSE`.
#' @param tol A matrix counts as singular unless an estimate of its reciprocal condition number is
#'   above this. The default is the machine epsilon of f64, or otherwise of f32, where the estimate
#'   is for the matrix with its rows and columns scaled.
#' @param logarithm Whether `modulus` is the logarithm of the absolute value.
#' @param upper Whether to read the upper triangle of `A`, or the lower.
#' @param transpose Whether to solve the system of the transpose of that triangle.
#' @param ... Ignored.
#' @return A tensor. `determinant()` gives a list of two, `modulus` and `sign`, each `[1, 1, ...]`.
#' @seealso [ag_eigen()]
#' @examples
#' covariance <- ag_param(matrix(c(2, 1, 1, 3), 2))
#' y <- c(1, -1)
#' loss <- with_grad_tape(determinant(covariance)$modulus + sum(y * solve(covariance, y)))
#' backward(loss)
#' covariance$grad
#' det(covariance)
#' ag_triangular_solve(chol(covariance), y, transpose = TRUE)
#' @export
ag_triangular_solve <- function(A, B, upper = TRUE, transpose = FALSE) {
  check_flag(upper, "upper")
  check_flag(transpose, "transpose")
  on_matrices(list(A = A, B = B), function(given, narrowed, dtype) {
    narrowed(triangular_solve(given$A, given$B, upper, transpose, check = TRUE))
  })
}

#' @rdname ag_triangular_solve
#' @export
chol.ag_tensor <- function(x, pivot = FALSE, ...) {
  if (check_flag(pivot, "pivot")) {
    abort("value", "`chol()` of a tensor cannot pivot.")
  }
  on_matrices(list(x = x), function(given, narrowed, dtype) narrowed(cholesky(given$x)))
}

#' @rdname ag_triangular_solve
#' @export
solve.ag_tensor <- function(a, b, tol = NULL, ...) {
  if (!is.null(tol)) {
    check_nonnegative(tol, "tol")
  }
  operands <- if (missing(b)) list(a = a) else list(a = a, b = b)
  on_matrices(operands, function(given, narrowed, dtype) {
    factors <- prim_system_factors(given$a, given$b, tol %||% machine_epsilon(dtype))
    if (length(given) == 1L) {
      return(narrowed(transposed(transposed_inverse(given$a, factors$lu, factors$order))))
    }
    narrowed(lu_solve(given$a, given$b, factors$lu, factors$order, transpose = FALSE))
  })
}

#' @rdname ag_triangular_solve
#' @export
determinant.ag_tensor <- function(x, logarithm = TRUE, ...) {
  check_flag(logarithm, "logarithm")
  is_for_det <- identical(body(sys.function(sys.parent())), body(base::det))
  on_matrices(list(x = x), function(given, narrowed, dtype) {
    factors <- prim_determinant_factors(given$x)
    sign <- ag_where(factors$log_modulus == -Inf, 1, factors$sign)
    if (is_for_det) {
      value <- narrowed(signed_determinant(given$x, factors, sign))
      return(list(modulus = 0, sign = wrapped_for_det(value)))
    }
    modulus <- if (logarithm) {
      log_determinant(given$x, factors)
    } else {
      sign * signed_determinant(given$x, factors, sign)
    }
    structure(list(modulus = narrowed(modulus), sign = narrowed(sign)), class = "det")
  })
}

# det() is no generic: it returns c(sign * exp(modulus)), and c() puts a tensor in a list. So it is
# given a sign that comes through that as the whole determinant.
wrapped_for_det <- function(value) structure(list(value), class = "ag_determinant")

#' @export
`*.ag_determinant` <- function(e1, e2) e1

#' @export
c.ag_determinant <- function(...) .subset2(..1, 1L)

# The gradient of the matrix `a` of a system, from its solution and the right side's gradient.
system_gradient <- function(a, solution, to_right_side, transpose) {
  sides <- if (transpose) list(solution, -to_right_side) else list(-to_right_side, solution)
  # One matrix that met a whole batch gets its gradient from one long product.
  if (all(dim_of(a)[-(1:2)] == 1L)) {
    sides <- lapply(sides, as_matrix)
  }
  ag_matmul(sides[[1L]], transposed(sides[[2L]]))
}

triangular_solve <- define_op(
  "triangular_solve",
  function(A, B, upper, transpose, check = FALSE) {
    prim_triangular_solve(A, B, upper, transpose, check)
  },
  inputs = list(A, B),
  saves = list(A = A, y = y, upper = upper, transpose = transpose),
  rule = function(g, saved, needs) {
    to_b <- triangular_solve(saved$A, g, saved$upper, !saved$transpose)
    list(
      if (needs[[1L]]) {
        triangle_of(system_gradient(saved$A, saved$y, to_b, saved$transpose), saved$upper)
      },
      to_b
    )
  }
)

cholesky <- define_op(
  "cholesky",
  function(x) prim_cholesky(x),
  inputs = list(x),
  saves = list(y = y),
  rule = function(g, saved, needs) {
    divided <- function(x) triangular_solve(saved$y, x, upper = TRUE, transpose = FALSE)
    inner <- halved_triangle_of(ag_matmul(triangle_of(g, TRUE), transposed(saved$y)), TRUE)
    list(folded(divided(transposed(divided(inner))), upper = TRUE))
  }
)

# In the next four, the factors only spare work. They are constants, and the gradient goes to the
# matrix that they came from.
lu_solve <- define_op(
  "solve",
  function(a, b, lu, order, transpose) prim_lu_solve(lu, order, b, transpose),
  inputs = list(a, b),
  saves = list(a = a, y = y, lu = lu, order = order, transpose = transpose),
  rule = function(g, saved, needs) {
    to_b <- lu_solve(saved$a, g, saved$lu, saved$order, !saved$transpose)
    list(if (needs[[1L]]) system_gradient(saved$a, saved$y, to_b, saved$transpose), to_b)
  }
)

transposed_inverse <- define_op(
  "transposed_inverse",
  function(x, lu, order) prim_transposed_inverse(lu, order),
  inputs = list(x),
  saves = list(y = y),
  rule = function(g, saved, needs) list(-ag_matmul(ag_matmul(saved$y, transposed(g)), saved$y))
)

log_determinant <- define_op(
  "log_determinant",
  function(x, factors) factors$log_modulus,
  inputs = list(x),
  saves = list(x = x, lu = factors$lu, order = factors$order),
  rule = function(g, saved, needs) list(g * transposed_inverse(saved$x, saved$lu, saved$order))
)

signed_determinant <- define_op(
  "determinant",
  function(x, factors, sign) sign * exp(factors$log_modulus),
  inputs = list(x),
  saves = list(x = x, y = y, lu = factors$lu, order = factors$order, sign = factors$sign),
  rule = function(g, saved, needs) {
    list(g * saved$y * transposed_inverse(saved$x, saved$lu, saved$order))
  },
  fused = function(g, saved, needs) list(g * cofactors(saved$lu, saved$order, saved$sign))
)

# The determinant times the transposed inverse. That has a limit at a singular matrix, so a pivot of
# 0 is moved by less than the rounding of its column.
cofactors <- function(lu, order, sign) {
  if (length(lu) == 0L) {
    return(sign)
  }
  epsilon <- machine_epsilon(dtype_of(lu))
  is_pivot <- diagonal_offsets(lu) == 0
  sizes <- ag_max(abs(lu), along = 1L)
  lu <- ag_where(is_pivot * (lu == 0), epsilon * ag_where(sizes == 0, epsilon, sizes), lu)
  log_modulus <- ag_sum(log(abs(ag_where(is_pivot, lu, 1))), along = 1:2)
  sign * exp(log_modulus) * prim_transposed_inverse(lu, order)
}

machine_epsilon <- function(dtype) if (dtype == "f64") 2^-52 else 2^-23
