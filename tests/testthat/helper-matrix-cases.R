# Applies a function of matrices to each of a batch, which broadcasts.
for_each_matrix <- function(fn) {
  function(...) {
    batch <- common_extents(lapply(list(...), function(x) c(1, 1, dim(x)[-(1:2)])))[-(1:2)]
    operands <- lapply(list(...), function(x) {
      array(stretch(x, c(dim(x)[1:2], batch)), c(dim(x)[1:2], prod(batch)))
    })
    results <- lapply(seq_len(prod(batch)), function(i) {
      as.matrix(do.call(fn, lapply(operands, function(x) matrix(x[, , i], nrow(x)))))
    })
    array(unlist(results), c(dim(results[[1]]), batch))
  }
}

# Well conditioned, and positive definite by either triangle. The two triangles differ.
dominant <- function(size, ...) {
  rounded(normal(size, size, ...) / (3 * sqrt(size)) + c(diag(1.5, size)))
}

# The same with its rows in another order, so that it needs pivoting.
shuffled <- function(size, ...) {
  x <- dominant(size, ...)
  array(apply(array(x, c(size, size, prod(...))), 3, function(x) x[sample(size), ]), dim(x))
}

reference_exp <- function(x) {
  term <- total <- diag(nrow(x))
  for (k in 1:60) {
    term <- term %*% x / k
    total <- total + term
  }
  total
}

matrix_cases <- function() {
  solved <- for_each_matrix(solve)
  triangular <- function(upper, transpose, ...) {
    op_case(
      function(a, b) ag_triangular_solve(a, b, upper, transpose),
      list(...),
      for_each_matrix(function(a, b) backsolve(a, b, upper.tri = upper, transpose = transpose))
    )
  }
  on_cpu <- function(x) ag_to_device(x, "cpu")
  spread <- list(rounded(normal(4, 4, 2) / 4 + c(diag(c(3, -1, 1, -3)))))
  decomposed <- function(part) for_each_matrix(function(x) eigen(x, symmetric = TRUE)[[part]])
  list(
    op_case(function(x) chol(x), list(dominant(3, 2, 2)), for_each_matrix(chol)),
    op_case(function(x) chol(x), list(dominant(19))),
    op_case(function(a) solve(a), list(shuffled(4, 3)), solved),
    op_case(function(a, b) solve(a, b), list(shuffled(19), normal(19, 2, 2)), solved),
    op_case(function(a, b) solve(a, b), list(shuffled(3, 1, 2), normal(3, 2, 3)), solved),
    op_case(
      function(x) determinant(x)$modulus,
      list(shuffled(18, 2)),
      for_each_matrix(function(x) c(determinant(x)$modulus))
    ),
    op_case(function(x) det(x), list(shuffled(3, 5)), for_each_matrix(det)),
    op_case(
      function(x) determinant(x, logarithm = FALSE)$modulus,
      list(shuffled(2, 3)),
      for_each_matrix(function(x) abs(det(x)))
    ),
    triangular(TRUE, FALSE, dominant(17), normal(17, 3)),
    triangular(TRUE, TRUE, dominant(3, 2), normal(3, 1)),
    triangular(FALSE, FALSE, dominant(1), normal(1, 2, 3)),
    triangular(FALSE, TRUE, dominant(5, 2), normal(5, 4, 2)),
    op_case(function(x) ag_eigen(on_cpu(x))$values, spread, decomposed("values")),
    op_case(function(x) ag_eigen(on_cpu(x))$vectors, spread, decomposed("vectors"), FALSE),
    # The least change may turn a vector round.
    op_case(
      function(x) ag_eigen(on_cpu(x))$vectors^2,
      spread,
      function(x) decomposed("vectors")(x)^2
    ),
    op_case(
      function(x) ag_matrix_exp(on_cpu(x)),
      list(normal(3, 3, 2) / 2),
      for_each_matrix(reference_exp)
    )
  )
}
