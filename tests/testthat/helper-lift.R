# Ordinary R, in a named vector `x`, a matrix `m` with dimnames, a positive definite `s` and a
# scalar `a`.
lift_expressions <- expression(
  x + 1, -x, x * m, m / x[1:2], x^a, 2^x, x %% 0.4, x %/% 0.4, m - 1:6, a * diag(2), x * c(1, 2),
  exp(m), log(x, 3), log(x, base = a), sqrt(abs(x)), tan(x), atan2(x, a), gamma(x), round(x, 1),
  floor(3 * x) * x, lbeta(x, a), lchoose(x + 3, 2), x > 0.8, (x > 0.8) * x, !(x > 0.8),
  x > 0.5 & x < 1.2, x < 0.5 | c(TRUE, FALSE), xor(x > 0.5, x > 1), is.finite(m), is.na(x),
  is.na(x > 0.8 & x * NaN > 0), is.na(x > 0.8 | x * NaN > 0),
  c(x, a), c(1, b = a, m), c(list(1), x)[[3]], rep(x, 2), rep(x, each = 2), rep(a, times = 3),
  rep_len(x, 8), matrix(x, 2), matrix(x, ncol = 2, byrow = TRUE), matrix(a, 2, 2), matrix(x, , 3),
  array(x, c(1, 2, 3)), `dim<-`(x, 2:3), setNames(x, 1:6), unname(m), unlist(list(p = x, q = 1)),
  unlist(list(p = list(u = a, 2), x)), as.vector(m), as.numeric(x), drop(m[1, , drop = FALSE]),
  as.matrix(x), t(x), t(m), aperm(array(x, 1:3), c(2, 1, 3)), cbind(x, 1), cbind(1, m, a),
  rbind(m, z = x[1:3]), diag(x), diag(s), diag(a, 2), `diag<-`(diag(2), x[1:2]),
  `diag<-`(s, 1), outer(x, x), outer(x, 1:2, "-"), outer(1:2, 1:3, function(i, j) a * i + j),
  x %o% 1:2, kronecker(s, diag(2)), diag(2) %x% m, toeplitz(x), embed(x, 2),
  x[2], x[-1], x[c(1, 1, 6)], x["b"], x[["c"]], x[x > 0.8], x[c(TRUE, FALSE)], x[8], x[0], m[1, ],
  m[, 2], m[, -1], m["u", "q"], m[[2, 3]], m[cbind(1:2, 2:3)], m[m > 1], s[lower.tri(s)],
  (1:6)[x > 0.8] * a, replace(x, 2, 0), replace(numeric(3), 2:3, a), head(x, 2), tail(x, 2),
  head(m, 1), tail(m, 1), rev(x), append(x, a, 2), sort(x), sort(c(m), decreasing = TRUE),
  x[order(x)], order(-x) * a, rank(x) * a, which(x > 0.8) * a, x[which.max(x)], m[which.min(m)],
  median(x), median(m[, 1:2]), quantile(x, 0.3), IQR(x), mad(x), unique(c(x, x)),
  ifelse(x > 0.8, x, -a), ifelse(m > 1, 1, 0), ifelse(1:6 > 2, x, 0), pmin(x, 1), pmax(1, m, a),
  diff(x), diff(x, 2), diff(t(m)), diff(x, differences = 2), cumsum(x), cumprod(m), cummax(x),
  cummin(x), sum(x, m, 1), prod(x), max(x, 1), min(m), range(x), sum(x > 0.8), any(x > 1),
  all(x > 1), sum(c(x, NA), na.rm = TRUE), mean(x), mean(x, trim = 0.2), weighted.mean(x, 1:6),
  weighted.mean(1:6, x), rowSums(m), colSums(m), rowMeans(m), colMeans(m),
  rowsum(x, c(2, 1, 1, 2, 3, 1)), tapply(x, rep(1:2, 3), sum), ave(x, rep(1:2, 3)),
  sapply(split(x, rep(1:2, 3)), mean), var(x), sd(x), var(t(m)), cov(x, 1:6), cor(x, c(m)),
  cor(t(m)), cov2cor(s), scale(t(m)), prop.table(x), proportions(m, 1),
  m %*% s, x %*% x, x[1:2] %*% m, m %*% 1:3, x %*% t(x), crossprod(m), crossprod(x),
  crossprod(m, 1:2), tcrossprod(m), tcrossprod(x), norm(m), norm(m, "F"), norm(m, "2"),
  dist(t(m)), as.matrix(dist(x)), mahalanobis(m, x[1:3], s), chol(s), chol2inv(chol(s)), solve(s),
  solve(s, x[1:3]), solve(diag(2) + 1, m), det(s), determinant(s)$modulus,
  backsolve(chol(s), 1:3), backsolve(chol(s), t(m), transpose = TRUE), forwardsolve(s, x[1:3]),
  eigen(s)$values, eigen(s, symmetric = TRUE)$vectors^2,
  apply(m, 1, sum), apply(m, 2, function(v) v / sum(v)), apply(m, 1:2, exp), sapply(x, exp),
  sapply(1:2, function(i) m[i, ]), vapply(1:3, function(i) x[[i]] * i, 0),
  unlist(lapply(x, sqrt)), mapply(function(u, v) u * v, x, 1:6), unlist(Map(`*`, x, 2)),
  sweep(m, 2, colMeans(m)), sweep(m, 1, x[1:2], "/"), Reduce(`+`, x),
  Reduce(function(u, v) u * a + v, 1:4, accumulate = TRUE), do.call(rbind, list(x, x)),
  do.call("sum", as.list(x)), with(list(k = a), k * x), replicate(2, x * a),
  Vectorize(function(u, v) max(u, v))(x, 1), eval(quote(c(1, a))), seq(0, a, length.out = 4),
  c(stats::filter(x, a / 2, "recursive")), stats::filter(x, c(a, 1), sides = 1)[-1],
  dnorm(x, a, 2, log = TRUE), stats::dnorm(1:3, sd = a), pnorm(m, lower.tail = FALSE), plogis(x),
  qlogis(x / 3), dpois(0:5, x, TRUE), dbinom(1, 3, x / 3), dgamma(x, shape = a, rate = 2),
  dnbinom(0:5, size = a, mu = x), dt(x, 4), dweibull(x, a),
  if (a > 0 && is.numeric(x) && is.matrix(m)) x else m, if (isTRUE(a < 0) || anyNA(x)) m else a,
  length(x) * nrow(m) * a, seq_along(x) * x, switch(1 + (a > 0), x, m),
  (function(v = numeric(3)) `[<-`(v, 2, a))(), data.frame(u = unname(x), k = 1:6)$u,
  transform(data.frame(k = 1:6), z = k * a)$z, subset(data.frame(k = 1:6, z = c(m)), k > 2)$z,
  rowSums(data.frame(u = c(m), k = 1)), dmultinom(1:6, prob = x, log = TRUE)
)

lift_inputs <- function() {
  list(
    x = c(a = 0.31, b = 1.47, c = 0.93, d = 0.62, e = 1.13, f = 1.74),
    m = matrix(c(1.2, 0.7, 0.4, 1.9, 1.6, 0.2), 2, dimnames = list(c("u", "v"), c("p", "q", "r"))),
    root = matrix(c(1.5, 0.2, -0.3, 0.1, 1.1, 0.4, 0.5, -0.2, 0.8), 3),
    a = 0.77
  )
}

function_of <- function(code, envir = parent.frame()) {
  eval(call("function", formals(function(x, m, root, a) NULL), bquote({
    delayedAssign("s", crossprod(root))
    .(code)
  }), NULL), envir)
}

# Compares the value and its attributes with plain R's, and a random projection of the gradient
# with a central difference.
expect_lifts <- function(fn, inputs, label = "the function", tolerance = 1e-7) {
  expected <- do.call(fn, inputs)
  weights <- stats::runif(length(expected))
  is_known <- which(!is.na(expected))
  params <- lapply(inputs, ag_param)
  total <- with_grad_tape({
    out <- do.call(ag_lift(fn), params)
    ag_sum(out[is_known] * weights[is_known])
  })
  value <- as.double(out$data)
  testthat::expect_equal(value, as.double(expected), tolerance = tolerance, label = label)
  shape <- as.list(attributes(expected))
  shape <- shape[names(shape) %in% c("names", "dim", "dimnames")]
  in_order <- function(x) unname(x[c("names", "dim", "dimnames")])
  testthat::expect_identical(in_order(vulkgrad:::r_shape_of(out)), in_order(shape), label = label)
  if (total$requires_grad) backward(total)
  direction <- lapply(inputs, function(x) stats::rnorm(length(x)))
  at <- function(step) {
    sum((c(do.call(fn, Map(function(x, d) x + step * d, inputs, direction))) * weights)[is_known])
  }
  slope <- sum(unlist(Map(function(p, d) sum(c(p$grad) * d), params, direction)))
  difference <- (at(1e-6) - at(-1e-6)) / 2e-6
  testthat::expect_lt(
    abs(slope - difference) / (1 + abs(difference)),
    100 * tolerance,
    label = paste("the gradient's error in", label)
  )
}

random_expression <- function(depth) {
  if (depth == 0L) {
    return(sample(expression(x, x, m, a, 0.5, c(1, 2), x[2:3], m[1, ]), 1L)[[1L]])
  }
  forms <- expression(
    A + c(B), c(A) * B, c(A) - c(B), A / (1 + c(B)^2), sin(A), tanh(A), log1p(A^2), sum(A), mean(A),
    c(A, B), rev(A), rep(A, 2), cumsum(A), t(A), A[1], A[rev(seq_along(A))], pmax(A, 0.6180339),
    ifelse(A > 0.7071, A, c(B)), replace(A, 1, sum(B)), outer(head(c(A), 3), head(c(B), 2)),
    colSums(as.matrix(A)), crossprod(c(A)), sapply(A, cos), dnorm(A, mean(B)), cbind(c(A), 1),
    if (sum(A) > 1.2345) A else B
  )
  parts <- list(A = random_expression(depth - 1L), B = random_expression(sample(depth, 1L) - 1L))
  do.call(substitute, list(sample(forms, 1L)[[1L]], parts))
}
