# The primitives of linear algebra. Their operands are f32 or f64, or arrays.

prim_cholesky <- function(x) run_primitive("cholesky", list(x = x))[[1L]]

# The LU factors of `a`, as `lu` and `order`, in the place and dtype that it shares with `b`, which
# may be NULL. Fails unless the reciprocal condition number is above `tol`.
prim_system_factors <- function(a, b, tol) {
  found <- run_primitive("lu", c(list(a = a), if (!is.null(b)) list(b = b)), c(1, tol))
  list(lu = found[[1L]], order = found[[2L]])
}

# The factors of any matrix, with the `sign` and the `log_modulus` of its determinant. A pivot of
# 0 counts as positive.
prim_determinant_factors <- function(x) {
  found <- run_primitive("lu", list(x = x))
  list(lu = found[[1L]], order = found[[2L]], sign = found[[3L]], log_modulus = found[[4L]])
}

prim_lu_solve <- function(lu, order, b, transpose) {
  run_primitive("permute_rows", list(lu = lu, order = order, b = b), transpose)[[1L]]
}

prim_transposed_inverse <- function(lu, order) {
  run_primitive("permute_rows", list(lu = lu, order = order))[[1L]]
}

prim_triangular_solve <- function(A, B, upper, transpose, check) {
  run_primitive("triangular_solve", list(A = A, B = B), c(upper, transpose, check))[[1L]]
}

prim_eigen <- function(x) {
  found <- run_primitive("eigen", list(x = x))
  list(values = found[[1L]], vectors = found[[2L]])
}

prim_matrix_exp <- function(x) run_primitive("matrix_exp", list(x = x))[[1L]]
