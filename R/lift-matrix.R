# Linear algebra on lifted values.

matrix_versions <- function() {
  list(
    `%*%` = lifted_product,
    crossprod = function(x, y = NULL, ...) {
      y <- y %||% x
      is_row <- is.null(dim(x)) && count_of(x) != NROW(y)
      lifted_product(if (is_row) x else t(x), y)
    },
    tcrossprod = lifted_tcrossprod,
    chol = lifted_chol,
    chol2inv = function(x, size = NCOL(x), ...) {
      inverse <- shaped(triangular_version(TRUE)(x, diag(size), size))
      lifted_array(ag_matmul(inverse, t(inverse)), c(size, size))
    },
    solve = lifted_solve,
    backsolve = triangular_version(TRUE),
    forwardsolve = function(l, x, k = NCOL(l), upper.tri = FALSE, transpose = FALSE) {
      triangular_version(FALSE)(l, x, k, upper.tri, transpose)
    },
    determinant = lifted_determinant,
    eigen = lifted_eigen,
    isSymmetric = function(object, ...) is_symmetric(object),
    norm = lifted_norm,
    dist = lifted_dist
  )
}

matrix_extents <- function(x) if (length(dim(x)) == 2L) dim(x)

# R takes a vector as a row or as a column, whichever fits.
product_extents <- function(x, y) {
  a <- matrix_extents(x)
  b <- matrix_extents(y)
  m <- count_of(x)
  n <- count_of(y)
  a <- a %||% if (m == (b[1L] %||% n) || is.null(b) && m == 1L) c(1L, m) else c(m, 1L)
  b <- b %||% if (n == a[[2L]]) c(n, 1L) else c(1L, n)
  if (a[[2L]] != b[[1L]] || is.null(c(dim(x), dim(y))) && !n %in% c(1L, m) && m > 1L) {
    stop("non-conformable arguments")
  }
  list(a, b)
}

lifted_product <- function(x, y) {
  extents <- product_extents(x, y)
  product <- guarded_product(x, y, extents)
  labels_of <- function(x, axis) (if (length(dim(x)) == 2L) dimnames(x)[axis]) %||% list(NULL)
  labels <- c(labels_of(x, 1L), labels_of(y, 2L))
  out <- lifted_array(product$tensor, dim_of(product$tensor), labels)
  with_alike(with_fixed(out, product$fixed), alike_in_product(x, extents[[1L]]))
}

lifted_tcrossprod <- function(x, y = NULL, ...) {
  y <- y %||% x
  if (is.matrix(y)) {
    lifted_product(x, t(y))
  } else if (is.matrix(x)) {
    lifted_product(x, y)
  } else {
    lifted_product(`dim<-`(c(x), c(count_of(x), 1L)), `dim<-`(c(y), c(1L, count_of(y))))
  }
}

# A plain matrix as a tensor, so that the method is found.
beside <- function(x, partner) if (is_ag_tensor(x)) x else placed_like(x, partner, "x")

lifted_chol <- function(x, pivot = FALSE, ...) {
  if (pivot) {
    cannot_lift("there is no derivative for chol() with pivoting.")
  }
  lifted_array(chol(shaped(x)), tensor_extents(x), dimnames(x))
}

lifted_solve <- function(a, b, ...) {
  if (missing(b)) {
    return(lifted_array(solve(shaped(a)), tensor_extents(a), rev(unname(dimnames(a)))))
  }
  right <- shaped(b)
  out <- solve(beside(shaped(a), right), right)
  if (length(dim(b)) == 2L) {
    lifted_array(out, dim(b), list(colnames(a), colnames(b)))
  } else {
    lifted_vector(out, colnames(a))
  }
}

triangular_version <- function(is_upper) {
  function(r, x, k = NCOL(r), upper.tri = is_upper, transpose = FALSE) {
    is_matrix <- length(dim(x)) == 2L
    used <- seq_len(k)
    if (k < max(NROW(r), NCOL(r))) r <- r[used, used, drop = FALSE]
    if (k < NROW(x)) x <- if (is_matrix) x[used, , drop = FALSE] else x[used]
    out <- ag_triangular_solve(shaped(r), shaped(x), upper = upper.tri, transpose = transpose)
    if (is_matrix) lifted_array(out, dim(x)) else lifted_vector(out)
  }
}

lifted_determinant <- function(x, logarithm = TRUE, ...) {
  found <- determinant(shaped(x), logarithm = logarithm)
  parts <- list(
    modulus = new_lifted(found$modulus, 1L, list(logarithm = logarithm)),
    sign = new_lifted(found$sign, 1L, NULL, "whole")
  )
  structure(parts, class = "det")
}

is_symmetric <- function(x) {
  if (length(dim(x)) != 2L || nrow(x) != ncol(x)) {
    return(FALSE)
  }
  values <- shaped(x)
  tolerance <- 100 * max(precisions[[dtype_of(values)]], .Machine$double.eps)
  # NaN passes, and goes on to a NaN result.
  decided(ag_sum(abs(values - t(values))) > tolerance * ag_sum(abs(values)))[[1L]] == 0
}

lifted_eigen <- function(x, symmetric = is_symmetric(x), only.values = FALSE, ...) {
  if (!symmetric) {
    cannot_lift("eigen() has a derivative only for a symmetric matrix.")
  }
  found <- ag_eigen(shaped(x))
  values <- lifted_vector(found$values)
  if (only.values) {
    return(list(values = values, vectors = NULL))
  }
  structure(list(values = values, vectors = lifted_array(found$vectors, dim(x))), class = "eigen")
}

lifted_norm <- function(x, type = "O") {
  values <- shaped(x)
  lifted_vector(switch(
    EXPR = toupper(substr(type[[1L]], 1L, 1L)),
    O = ,
    "1" = ag_max(ag_sum(abs(values), along = 1L)),
    I = ag_max(ag_sum(abs(values), along = 2L)),
    F = ,
    E = sqrt(ag_sum(values * values)),
    M = ag_max(abs(values)),
    "2" = if (min(dim_of(values)) == 1L) {
      sqrt(ag_sum(values * values))
    } else {
      sqrt(ag_max(ag_eigen(ag_matmul(t(values), values))$values))
    },
    stop("argument type must be one of 'M', '1', 'O', 'I', 'F', 'E' or '2'")
  ))
}

lifted_dist <- function(x, method = "euclidean", diag = FALSE, upper = FALSE, p = 2) {
  like <- stats::dist(stand_in(x), method, diag, upper, p)
  pairs <- which(lower.tri(matrix(0, NROW(x), NROW(x))), arr.ind = TRUE)
  rows <- function(side) gather(shaped(x), 1L, unname(pairs[, side]))
  is_zero <- are_rows_alike(x, c(NROW(x), NCOL(x)), pairs[, 1L], pairs[, 2L])
  hold <- function(x) if (any(is_zero)) held(x, as.double(is_zero)) else x
  gaps <- hold(abs(rows(1L) - rows(2L)))
  out <- switch(
    attr(like, "method"),
    euclidean = sqrt(ag_sum(gaps * gaps, along = 2L)),
    manhattan = ag_sum(gaps, along = 2L),
    maximum = ag_max(gaps, along = 2L),
    minkowski = ag_sum(gaps^p, along = 2L)^(1 / p),
    cannot_lift("there is no derivative for the \"%s\" distance.", method)
  )
  with_fixed(lifted_like(hold(out), like), fixed_where(is_zero, numeric(length(is_zero))))
}
