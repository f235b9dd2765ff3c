twins <- tensor_distributions

reals <- c(-Inf, -1e6, -800, -40, -6, -1, -1e-5, 0, 1e-9, 0.3, 2, 9, 40, 800, Inf, NaN)
halves <- c(-1, 0, 1e-200, 1e-8, 0.3, 1, 2.5, 19, 700, 1e5, Inf, NaN)
units <- c(-0.1, 0, 1e-200, 1e-9, 0.2, 0.5, 0.9, 1 - 1e-9, 1, 1.1, NaN)
counts <- c(-1, 0, 1, 2.5, 3, 20, 1000, 1e6, Inf, NaN)
shapes <- c(-1, 0.01, 0.5, 1, 2, 7.5, 30, 2000)
scales <- c(-1, 0.25, 3)
sizes <- c(0, 1, 20, 400)
chances <- c(-0.1, 0, 1e-12, 0.3, 0.999, 1)

# A family, the values of its variable, and those of each parameter.
grids <- list(
  list("norm", reals, mean = c(0, 2), sd = c(0, scales)),
  list("lnorm", halves, meanlog = c(0, 2), sdlog = scales),
  list("exp", halves, rate = scales),
  list("gamma", halves, shape = c(0, shapes), rate = scales),
  list("gamma", halves, shape = shapes, scale = scales),
  list("chisq", halves, df = shapes),
  list("beta", units, shape1 = c(shapes[-8], 90), shape2 = c(shapes[-8], 90)),
  list("t", reals, df = c(shapes, 1e5, Inf)),
  list("f", halves[-11], df1 = shapes, df2 = c(0.5, 7.5, 300, Inf)),
  list("cauchy", reals, location = c(0, 2), scale = scales),
  list("logis", reals, location = c(0, 2), scale = scales),
  list("weibull", halves, shape = c(-1, 0.5, 1, 1.5), scale = scales),
  list("unif", reals, min = c(-1, 2), max = c(0, 2, 9)),
  list("pois", counts, lambda = c(halves, 1e6)),
  list("binom", counts, size = c(sizes, -1), prob = chances),
  list("nbinom", counts, size = c(0.01, 1, 7.5, 2000), prob = chances),
  list("nbinom", counts, size = c(0, 0.01, 1, 7.5, 2000, Inf), mu = c(-1, 1e-9, 4, 1e5)),
  list("nbinom", counts, size = c(1, 7.5), mu = 0),
  list("geom", counts, prob = chances),
  list("hyper", counts, m = sizes, n = sizes, k = c(0, 3, 21))
)

grid_of <- function(first, rest) {
  as.list(stats::setNames(expand.grid(c(list(first), rest)), c("", names(rest))))
}

# With each operand as the only tensor in turn, and then with all.
expect_like_stats <- function(name, operands, flags = list(), tolerance = 1e-9, floor = 1e-290) {
  expected <- suppressWarnings(do.call(name, c(operands, flags)))
  for (chosen in c(seq_along(operands), list(seq_along(operands)))) {
    given <- replace(operands, chosen, lapply(operands[chosen], ag_tensor, "cpu", "f64"))
    actual <- c(expect_no_warning(do.call(twins[[name]], c(given, flags)))$data)
    is_close <- abs(actual - expected) <= tolerance * pmax(abs(expected), floor) &
      is.finite(expected)
    is_right <- (is_close | actual == expected | is.na(actual) & is.na(expected)) %in% TRUE
    table <- data.frame(c(list(x = operands[[1]]), operands[-1]), actual, expected)
    wrong <- utils::head(table[!is_right, ], 4)
    report <- utils::capture.output(print(wrong, digits = 12))
    expect(all(is_right), paste(c(name, deparse1(c(flags, chosen)), report), collapse = "\n"))
  }
}

tail_flags <- apply(expand.grid(lower.tail = c(TRUE, FALSE), log.p = c(TRUE, FALSE)), 1, as.list)

test_that("densities match stats, in their tails, at their ends and for invalid parameters", {
  for (grid in grids) {
    operands <- grid_of(grid[[2]], grid[-(1:2)])
    expect_like_stats(paste0("d", grid[[1]]), operands, list(log = TRUE), floor = 1e-4)
  }
  expect_like_stats("dgamma", grid_of(halves, list(shape = shapes)))
})

test_that("distribution functions match stats in both tails, on both scales", {
  for (grid in Filter(function(grid) grid[[1]] != "hyper", grids)) {
    for (flags in tail_flags) {
      expect_like_stats(paste0("p", grid[[1]]), grid_of(grid[[2]], grid[-(1:2)]), flags)
    }
  }
})

# R's own pbeta() loses digits there, so the reference is a sum of densities.
test_that("the binomial distribution of a million trials is right far into its tail", {
  expected <- sapply(c(20, 290000, 300100), \(q) log_sum_exp(dbinom(0:q, 1e6, 0.3, log = TRUE)))
  prob <- ag_tensor(0.3, "cpu", "f64")
  actual <- twins$pbinom(c(20, 290000, 300100), 1e6, prob, log.p = TRUE)
  expect_close(actual / expected, c(1, 1, 1), 1e-10)
})

test_that("quantile functions match stats", {
  for (grid in Filter(function(grid) paste0("q", grid[[1]]) %in% names(twins), grids)) {
    for (flags in tail_flags) {
      p <- if (flags$log.p) c(-Inf, -600, -30, -1, -0.6, -1e-12, 0, 1) else units
      parameters <- lapply(grid[-(1:2)], function(values) values[values >= 0])
      if (grid[[1]] == "unif") parameters <- list(min = -1, max = 2)
      expect_like_stats(paste0("q", grid[[1]]), grid_of(p, parameters), flags, floor = 1e-6)
    }
  }
})

test_that("base R's special functions match", {
  sizes <- c(-1, 0, 1e-9, 0.5, 1, 7, 300, 1e12, Inf)
  expect_like_stats("lbeta", grid_of(sizes, list(b = sizes)), floor = 1e-4)
  expect_like_stats("beta", grid_of(sizes, list(b = sizes)))
  pairs <- grid_of(c(-4, -0.5, 0, 0.3, 1, 2.7, 5, 40, 1e9), list(k = c(-1, 0, 1, 2, 5, 33)))
  expect_like_stats("choose", pairs)
  expect_like_stats("lchoose", pairs, floor = 1e-4)
  expect_like_stats("factorial", list(c(-1.5, 0, 5, 20.5, 170, 171)))
  expect_like_stats("lfactorial", list(c(0, 5, 1e9)))
  expect_like_stats("psigamma", grid_of(c(-2.3, 1e-3, 1, 40), list(deriv = 0:5)))
  expect_like_stats("atan2", grid_of(reals, list(x = reals)))
  expect_identical(c(twins$choose(ag_tensor(30, "cpu", "f64"), 0:30)$data), choose(30, 0:30))
  prob <- ag_tensor(c(2, 0, 5, 1), "cpu", "f64")
  for (x in list(c(3, 0, 9, 0), c(3, 1, 0, 0))) {
    expect_close(twins$dmultinom(x, prob = prob), dmultinom(x, prob = c(prob$data)), 1e-12)
  }
})

slopes_of <- function(fn, at, device = "cpu", dtype = "f64") {
  x <- ag_param(at, device, dtype)
  backward(with_grad_tape(sum(fn(x))))
  c(x$grad)
}

# `code` has the point `p`, and runs on stats' functions or on their twins.
with_twins <- function(code) {
  environment(code) <- list2env(twins, parent = environment(code))
  code
}

differences <- function(fn, at, step = 1e-5) {
  sapply(seq_along(at), function(i) {
    h <- replace(0 * at, i, step * max(abs(at[[i]]), if (at[[i]] == 0) 1 else 0))
    (fn(at + h) - fn(at - h)) / (2 * h[[i]])
  })
}

smooth_points <- list(
  list(function(p) dnorm(p[1], p[2], p[3]), c(1, 1, 2)),
  list(function(p) dlnorm(p[1], p[2], p[3]), c(2, 1, 2)),
  list(function(p) dexp(p[1], p[2]), c(2, 3)),
  list(function(p) dgamma(p[1], p[2], p[3]), c(2, 1, 3), c(20, 50, 3)),
  list(function(p) dbeta(p[1], p[2], p[3]), c(0.3, 1, 1), c(0.3, 20, 50)),
  list(function(p) dt(p[1], p[2], log = TRUE), c(0, 3), c(-50, 2), c(1, 40)),
  list(function(p) df(p[1], p[2], p[3]), c(1, 2, 2)),
  list(function(p) dcauchy(p[1], p[2], p[3]), c(1, 1, 2), c(3, 1, 2)),
  list(function(p) dlogis(p[1], p[2], p[3]), c(1, 1, 2), c(-80, 1, 2)),
  list(function(p) dweibull(p[1], p[2], p[3]), c(2, 1, 2)),
  list(function(p) dunif(1, p[1], p[2]), c(-1, 3)),
  list(function(p) sum(dpois(0:4, p)), 2),
  list(function(p) sum(dbinom(c(0, 2, 5), 5, p, log = TRUE) + dgeom(0:2, p)), 0.3),
  list(function(p) sum(dnbinom(c(0, 3, 50), p[1], mu = p[2], log = TRUE)), c(2, 3), c(0.1, 40)),
  list(function(p) dnbinom(3, p[1], p[2]), c(2, 0.3)),
  list(function(p) dmultinom(c(3, 0, 2), prob = p), c(2, 1, 4)),
  list(function(p) pnorm(p[1], p[2], p[3], log.p = TRUE), c(-40, 0, 1), c(0, 0, 1), c(6, 0, 1)),
  list(function(p) sum(pnorm(c(-Inf, 1, Inf), p[1], p[2])), c(0.5, 2)),
  list(function(p) plogis(p[1], p[2], p[3], log.p = TRUE), c(-800, 1, 1), c(0, 0, 1)),
  list(function(p) pweibull(p[1], p[2], p[3], log.p = TRUE), c(1e-9, 2, 3), c(9, 2, 3)),
  list(function(p) pcauchy(p[1], p[2], p[3], log.p = TRUE), c(0, 0, 1), c(-1e9, 1e8, 2e3)),
  list(function(p) pgamma(p[1], p[2], log.p = TRUE), c(1e-9, 3), c(3, 2), c(900, 1000)),
  list(function(p) pgamma(p[1], p[2], lower.tail = FALSE, log.p = TRUE), c(900, 3), c(1, 1)),
  list(function(p) pbeta(p[1], p[2], p[3], log.p = TRUE), c(1e-9, 3, 2), c(0.9, 2, 1)),
  list(function(p) pt(p[1], p[2], log.p = TRUE), c(0, 3), c(-1e5, 3), c(2, 1), c(-30, 2000)),
  list(function(p) pf(p[1], p[2], p[3]), c(2, 3, 4)),
  list(function(p) ppois(3, p) + pbinom(2, 9, p / 4) + pgeom(2, p / 4), 2),
  list(function(p) pnbinom(4, p[1], mu = p[2]), c(2, 3)),
  list(function(p) qnorm(p[1], p[2], p[3]), c(0.5, 1, 2), c(1e-30, 1, 2)),
  list(function(p) qcauchy(p[1], p[2], p[3]) + qlogis(p[1], p[2], p[3]), c(0.5, 1, 2)),
  list(function(p) qweibull(p[1], p[2], p[3]) + qexp(p[1], p[2]), c(0.3, 1, 2)),
  list(function(p) lbeta(p[1], p[2]), c(2, 2), c(1e4, 3)),
  list(function(p) choose(p, 3), 0, 1, 2, 7, -2.5)
)

test_that("gradients match differences of stats' functions", {
  for (case in smooth_points) {
    for (at in case[-1]) {
      expected <- differences(case[[1]], at)
      label <- paste(deparse1(body(case[[1]])), toString(at))
      expect_close(slopes_of(with_twins(case[[1]]), at), expected, 1e-6, label = label)
    }
  }
})

hessian_of <- function(fn, at) {
  x <- ag_param(at, "cpu", "f64")
  slopes <- with_grad_tape({
    found <- ag_grad(fn(x), x, create_graph = TRUE)
    lapply(seq_along(at), function(i) c(ag_grad(found[i], x)$data))
  })
  do.call(cbind, slopes)
}

test_that("second derivatives match differences of the gradients", {
  for (case in smooth_points) {
    twin <- with_twins(case[[1]])
    for (at in case[-1]) {
      # Scaled, since a point's coordinates may differ by many orders of size.
      sizes <- tcrossprod(ifelse(at == 0, 1, at))
      expected <- differences(function(p) slopes_of(twin, p), at) * sizes
      label <- paste(deparse1(body(case[[1]])), toString(at))
      expect_close(hessian_of(twin, at) * sizes, expected, 1e-6, max(abs(expected), 0.01), label)
    }
  }
  expect_close(hessian_of(function(p) twins$pnorm(p, log.p = TRUE), -1e4), -1 + 1e-8, 1e-12)
  expect_close(hessian_of(function(p) twins$plogis(p, log.p = TRUE), 50) * exp(50), -1, 1e-12)
})

test_that("a third derivative of an incomplete function is an error, and of a power at 0 is not", {
  derivative <- function(fn, at, order) {
    x <- ag_param(at, "cpu", "f64")
    with_grad_tape(Reduce(\(y, i) ag_grad(y, x, create_graph = TRUE), seq_len(order), fn(x)))
  }
  expect_refusal(derivative(function(a) twins$pgamma(2, a), 3, 3), "value", "two derivatives")
  expect_close(derivative(lgamma, 2.5, 5), psigamma(2.5, 4), 1e-12)
  for (order in 1:5) {
    expect_close(derivative(function(x) x^3 + x^2, 0, order), c(0, 2, 6, 0, 0)[[order]], 1e-12)
  }
})

test_that("gradients are right at the ends of a parameter's range, and 0 outside the support", {
  expect_identical(slopes_of(function(p) twins$dpois(0, p, log = TRUE), 0), -1)
  expect_identical(slopes_of(function(p) twins$dbinom(0, 7, p, log = TRUE), 0), -7)
  expect_identical(slopes_of(function(p) twins$dbinom(7, 7, p, log = TRUE), 1), 7)
  expect_close(slopes_of(function(p) twins$dgamma(0, 1, p), 3), 1, 1e-12)
  outside <- with_twins(function(p) {
    dgamma(-p[1], p[2], log = TRUE) +
      dgamma(0, p[1], p[2]) +
      dbeta(p[1], p[2], 2) +
      dweibull(0, p[1], p[2]) +
      dlnorm(0, p[1], p[2]) +
      dnorm(Inf, p[1], p[2]) +
      dpois(-1, p[1]) +
      dbinom(9, 3, p[1] / 4) +
      pweibull(0, p[1], p[2])
  })
  expect_identical(slopes_of(outside, c(2, 3)), c(0, 0))
  expect_identical(hessian_of(outside, c(2, 3)), matrix(0, 2, 2))
})

test_that("a huge size or df keeps the digits of its gradient", {
  size <- 1e10
  expected <- c((7 - (7 - 3)^2) / 2, -(2^4 - 2 * 2^2 - 1) / 4) / size^2
  both <- with_twins(function(p) dnbinom(7, p[1], mu = 3, log = TRUE) + dt(2, p[2], log = TRUE))
  expect_close(slopes_of(both, c(size, size)) / expected, c(1, 1), 1e-6)
  expect_close(twins$pt(-3, ag_tensor(1e14, "cpu", "f64")) / pnorm(-3), 1, 1e-11)
})

test_devices("f32 keeps its digits in the tails and at large counts", {
  cases <- list(
    list(function(p) pnorm(p, log.p = TRUE), c(-300, -40, -6, -3, 0, 3, 7)),
    list(function(p) plogis(p, log.p = TRUE), c(-800, 0, 30)),
    list(function(p) qnorm(p), c(2^-90, 2^-7, 0.375, 0.875)),
    list(function(p) dpois(5000, p, log = TRUE), c(3, 4900, 5200)),
    list(function(p) dnbinom(7, p, mu = 3, log = TRUE), c(0.125, 4, 2^20))
  )
  for (case in cases) {
    twin <- with_twins(case[[1]])
    at <- case[[2]]
    expect_close(twin(ag_tensor(at)) / case[[1]](at), at^0, 2e-5)
    expect_close(slopes_of(twin, at, device, dtype) / slopes_of(twin, at), at^0, 1e-4)
  }
})

test_devices("distributions broadcast, take empty operands and compile to the same bits", {
  sd <- ag_tensor(array(1:2, c(1, 1, 2)))
  expected <- array(dnorm(-1:1, rep(1:2, each = 3), rep(1:2, each = 6)), c(3, 2, 2))
  expect_close(twins$dnorm(-1:1, matrix(1:2, 1), sd), expected)
  expect_identical(dim(twins$dpois(numeric(), ag_tensor(2))), c(0L, 1L))
  fn <- function(p) twins$dbinom(0:3, 3, twins$plogis(p), log = TRUE)
  compiled <- ag_compile(fn)
  for (p in c(0.5, -2, 3)) {
    expect_identical(expect_no_warning(compiled(ag_tensor(p)))$data, fn(ag_tensor(p))$data)
  }
})

test_that("data in a narrower tensor is widened first, and plain numbers go to stats", {
  y <- ag_tensor(c(3, 700), "cpu", "i32")
  expect_close(twins$dpois(y, ag_tensor(50, "cpu", "f64"), TRUE), dpois(c(3, 700), 50, TRUE), 1e-13)
  expect_close(twins$dpois(NaN, ag_tensor(2)), NaN)
  expect_identical(twins$dt(c(a = 1), 3, ncp = 2), dt(c(a = 1), 3, ncp = 2))
})

test_devices("distributions refuse what they cannot do", {
  x <- ag_tensor(1:3)
  expect_refusal(twins$dt(x, 3, ncp = 1), "value", "ncp")
  expect_refusal(twins$dnbinom(1, x), "value", "`prob` or `mu`")
  expect_refusal(twins$dgamma(x, 1, 2, 3), "value", "`rate` or `scale`")
  expect_refusal(twins$dnorm(x, 1:2), "shape", "`mean` is 2 x 1")
  expect_refusal(twins$dnorm(x, "a"), "type", "mean")
  expect_refusal(twins$dmultinom(1:3, 5, x), "value", "sums to 6")
  if (device == "gpu") {
    expect_refusal(twins$pgamma(x, 2), "device", "only on the CPU")
  }
})
