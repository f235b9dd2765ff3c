#' Eigenvalues and the matrix exponential
#'
#' `ag_eigen()` is `eigen(x, symmetric = TRUE)`: it reads only the lower triangle, and its values
#' fall. `ag_matrix_exp()` is the exponential of any square matrix. Dimensions past the first two
#' are a batch of matrices. Both run only on the CPU, and compute in f64.
#'
#' Both have derivatives of any order. Where eigenvalues repeat, to within rounding, the gradient of
#' the values is finite, as is that of the other vectors. Their own vectors have no derivative,
#' so what depends on those is `NaN`, as are second derivatives of the repeated values. Write an
#' inverse or a determinant with `solve()` or `chol()`, which are smooth there.
#'
#' As in `eigen()`, the sign of a vector is arbitrary, and the least change of `x` may flip it.
#' Infinite or missing values are a `vulkgrad_singular_error` in `ag_eigen()`, and give `NaN` in
#' `ag_matrix_exp()`.
#'
#' @param x Square matrices, `[n, n, ...]`, as a tensor or an array.
#' @return `ag_eigen()` gives a list of `values`, `[n, 1, ...]`, and `vectors`, `[n, n, ...]`, with
#'   one in each column. `ag_matrix_exp()` gives a tensor like `x`.
#' @seealso [ag_triangular_solve()] for `chol()`, `solve()` and `determinant()`.
#' @examples
#' ag_eigen(ag_tensor(matrix(c(2, 1, 1, 2), 2), device = "cpu"))
#' rates <- ag_tensor(matrix(c(-1, 2, 1, -2), 2), device = "cpu")
#' ag_matrix_exp(0.5 * rates)
#' @export
ag_eigen <- function(x) {
  on_matrices(list(x = x), function(given, narrowed, dtype) {
    known <- prim_eigen(given$x)
    list(
      values = narrowed(eigenvalues(given$x, known$values, known$vectors)),
      vectors = narrowed(eigenvectors(given$x, known$values, known$vectors))
    )
  })
}

#' @rdname ag_eigen
#' @export
ag_matrix_exp <- function(x) {
  on_matrices(list(x = x), function(given, narrowed, dtype) narrowed(matrix_exp(given$x)))
}

# Each of these two is given the decomposition of `x`, as constants, and puts its part on the tape.
eigenvalues <- define_op(
  "eigenvalues",
  function(x, values, vectors) prim_convert(values),
  inputs = list(x),
  saves = list(x = x, values = values, vectors = vectors),
  rule = function(g, saved, needs) {
    vectors <- eigenvectors(saved$x, saved$values, saved$vectors)
    list(folded(ag_matmul(vectors * transposed(g), transposed(vectors)), upper = FALSE))
  }
)

eigenvectors <- define_op(
  "eigenvectors",
  function(x, values, vectors) prim_convert(vectors),
  inputs = list(x),
  saves = list(x = x, y = y, values = values, vectors = vectors),
  rule = function(g, saved, needs) {
    values <- eigenvalues(saved$x, saved$values, saved$vectors)
    gaps <- transposed(values) - values
    turns <- ag_matmul(transposed(saved$y), g)
    # A gap within rounding would give a quotient that is finite and wrong.
    rounding <- 16 * if (dtype_of(values) == "f64") 2^-52 else 2^-23
    is_repeated <- abs(gaps) <= rounding * largest_size(saved$values)
    # A vector that has no gradient adds nothing, even if its value is repeated.
    is_idle <- (diagonal_offsets(g) == 0) + is_repeated * (largest_size(g) == 0)
    turns <- turns / ag_where(is_idle, Inf, ag_where(is_repeated, NaN, gaps))
    list(folded(ag_matmul(ag_matmul(saved$y, turns), transposed(saved$y)), upper = FALSE))
  }
)

# Of each column, as a constant.
largest_size <- function(x) {
  if (length(x) == 0L) 0 else prim_reduce(prim_map(quote(abs(x)), list(x = x)), reductions$max, 1L)
}

# The gradient is the upper right block of the exponential of rbind(cbind(t(x), g), cbind(0, t(x))).
matrix_exp <- define_op(
  "matrix_exp",
  function(x) prim_matrix_exp(x),
  inputs = list(x),
  saves = list(x = x),
  rule = function(g, saved, needs) {
    size <- dim_of(g)[[1L]]
    if (length(g) == 0L) {
      return(list(g))
    }
    # That block is linear in `g`, whose size would otherwise add to the squarings.
    scale <- ag_max(abs(prim_convert(g)), along = 1:2)
    scale <- ag_where(scale == 0, 1, scale)
    turned <- transposed(saved$x)
    upper <- join(list(turned, g / scale), 2L)
    whole <- matrix_exp(join(list(upper, join(list(filled_like(g, 0), turned), 2L)), 1L))
    list(scale * slice(slice(whole, 1L, 1L, size), 2L, size + 1L, size))
  }
)
