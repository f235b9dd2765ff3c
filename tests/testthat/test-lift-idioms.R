gradient_of <- function(fn, p) ag_objective(ag_lift(fn), p + 1)$gr(p)

test_that("derivatives inside a lifted function stay on its tape", {
  expect_equal(c(ag_jacobian(function(p) ag_hessian(function(u) p * u^2, 1), 3)), 2)
  expect_equal(c(ag_jacobian(function(p) ag_jvp(function(u) p * u^2, 1L, p), 3)), 12)
  design <- function(x) {
    slopes <- ag_jacobian(function(th) th[["v"]] * x / (th[["k"]] + x), c(v = 1, k = 2))
    -log(det(crossprod(slopes[, c("k", "v")])))
  }
  laplace <- function(p) {
    joint <- function(u) exp(u) - p[1] * u + p[2] * u^2
    u <- 1 + 0 * p[1]
    for (step in 1:3) u <- u - c(ag_jacobian(joint, u) / ag_hessian(joint, u))
    joint(u) + log(c(ag_hessian(joint, u))) / 2
  }
  for (fn in c(design, laplace)) {
    objective <- ag_objective(ag_lift(fn), c(2, 3))
    p <- c(1, 5)
    slope <- apply(diag(1e-6, 2), 1, function(h) (fn(p + h) - fn(p - h)) / 2e-6)
    expect_equal(objective$fn(p), fn(p))
    expect_equal(objective$gr(p), slope, tolerance = 1e-6)
  }
})

test_that("a derivative at plain numbers warns of a parameter that it leaves behind", {
  w <- ag_param(2, "cpu", "f64")
  lost <- "vulkgrad_gradient_warning"
  expect_warning(with_grad_tape(ag_jacobian(function(u) w * u, 1)), class = lost)
  expect_no_warning(with_grad_tape(ag_jacobian(function(u) 2 * u, 1)))
})

test_that("a cache of the last evaluation does not hide the gradient", {
  for (test in expression(
    !identical(p, LAST), !isTRUE(all.equal(unname(LAST), p)), is.null(LAST) || any(p != LAST)
  )) {
    in_variables <- bquote({
      if (.(do.call(substitute, list(test, list(LAST = quote(last)))))) {
        last <<- p
        value <<- sum((p - 3)^2)
      }
      value + p[1]
    })
    in_environment <- bquote({
      if (.(do.call(substitute, list(test, list(LAST = quote(cache$last)))))) {
        cache$last <- p
        cache$value <- sum((p - 3)^2)
      }
      cache$value + p[1]
    })
    for (code in c(in_variables, in_environment)) {
      home <- list2env(list(last = NULL, value = NULL, cache = new.env()))
      fn <- as.function(list(p = NULL, code), home)
      fn(c(1, 2))
      expect_equal(c(ag_jacobian(fn, c(1, 2))), c(-3, -2))
      objective <- ag_objective(ag_lift(fn), c(1, 1))
      for (p in list(c(1, 2), c(0, 5))) {
        expect_equal(objective$fn(p), sum((p - 3)^2) + p[1])
        expect_equal(objective$gr(p), 2 * (p - 3) + 1:0)
      }
    }
  }
})

refresh_code <- quote(if (max(abs(p - last)) > 1e-9) {
  last <<- p
  state$value <- sum((p - 3)^2)
})

at_kept_point <- function(code) {
  home <- list2env(list(last = c(Inf, Inf), value = NULL, state = new.env(), best = Inf, runs = 0))
  home$refresh <- as.function(list(p = NULL, refresh_code), home)
  fn <- as.function(list(p = NULL, code), home)
  fn(c(1, 2))
  c(ag_jacobian(fn, c(1, 2)))
}

test_that("a cache that hits is named, whatever its test", {
  for (code in expression(
    {
      old <- last
      if (all(p == old)) return(value + p[1])
      last <<- p
      value <<- sum((p - 3)^2)
      value + p[1]
    },
    {
      if (is.null(value)) {
        residuals <- p - 3
        value <<- list(total = sum(residuals^2))
      }
      total <- value$total
      total + p[1]
    },
    {
      refresh(p)
      state$value + p[1]
    },
    {
      if (!exists("kept", state, inherits = FALSE)) assign("kept", sum(p^2), envir = state)
      get("kept", envir = state) + p[1]
    }
  )) {
    expect_warning(at_kept_point(code), "earlier call", class = "vulkgrad_gradient_warning")
  }
})

test_that("what a function keeps for other ends is no cache", {
  for (code in expression(
    {
      total <- sum((p - 3)^2) + p[1]
      old <- best
      if (total < old) best <<- total
      runs <<- runs + 1
      total
    },
    {
      if (is.null(value)) value <<- diag(length(p))
      sum((value %*% p - 3)^2) + p[1]
    },
    {
      state$target <- state$target %||% 3
      total <- sum((p - state$target)^2) + p[1]
      if (total < state$best %||% Inf) state$best <- total
      total
    },
    {
      centre <- function(y) {
        if (is.null(value)) value <<- mean(y)
        value
      }
      sum((p - centre(c(2, 4)))^2) + p[1]
    }
  )) {
    expect_equal(expect_no_warning(at_kept_point(code)), c(-3, -2))
  }
})

test_that("other caches are passed over or named", {
  last <- 1
  near <- function(p) {
    if (abs(p - last) > 1e-9) last <<- p
    last
  }
  expect_warning(ag_jacobian(near, 1), "cache", class = "vulkgrad_gradient_warning")
  cache <- new.env()
  keyed <- function(p) cache[[paste(p)]] %||% p
  expect_error(ag_jacobian(keyed, 1), "cache", class = "vulkgrad_lift_error")
  expect_equal(c(ag_jacobian(function(p) if (identical(p, 1)) 2 * p else p, 1)), 2)
  skip_if_not_installed("memoise")
  square <- memoise::memoise(function(p) sum(p^2))
  square(3)
  expect_equal(gradient_of(square, 3), 6)
  expect_equal(gradient_of(function(p) p + square(p) + square(2), 3), 7)
})

test_that("a data table gets its indices as they were written", {
  skip_if_not_installed("data.table")
  fn <- function(p) sum((c(d[y > 1]$y, d[1:2, ][, y], d[, sum(y), by = y > 2]$V1) - p)^2)
  environment(fn) <- list2env(list(d = data.table::data.table(y = 1:4 + 0)), parent = globalenv())
  expect_equal(gradient_of(fn, 1), -30)
})

test_devices("links, interpolation and least squares are lifted", placements = c(cpu = "f64"), {
  design <- cbind(one = 1, twice = 2, k = c(1, 3, 2, 7, 5, 4))
  for (code in expression(
    binomial()$linkinv(m), binomial()$mu.eta(x), binomial()$linkfun(x / 2),
    binomial("probit")$linkinv(x), unname(binomial()$dev.resids(rep(0:1, 3), x / 2, 1)),
    approx(6:1, x, c(0, 1, 2.5, 6, 7), rule = 1:2)$y, approx(x, 1:6, a)$y,
    approx(1:6, x, c(1, 2.5, 6), "constant", f = 0.3)$y, qr.resid(qr(design), x),
    qr.coef(qr(design), x), qr.fitted(qr(design), cbind(x, 1)), qr.solve(design[, -2], x),
    lm.fit(design, x)$coefficients, lm.fit(design, x)$residuals
  )) {
    expect_lifts(function_of(code), lift_inputs(), deparse1(code))
  }
  skip_if_not_installed("Matrix")
  rates <- function(p) as.matrix(Matrix::expm(matrix(c(-p, 0, p, 0), 2)))[1, 1]
  expect_equal(gradient_of(rates, 2), -exp(-2))
})

test_that("code that takes only plain numbers is named", {
  refused <- function(fn, name) {
    expect_error(ag_jacobian(fn, 2), paste0(name, ".*plain numbers"), class = "vulkgrad_lift_error")
  }
  k <- 1:3
  refused(function(p) model.matrix(~ I(k^p[1])), "model.matrix")
  skip_if_not_installed("purrr")
  refused(function(p) purrr::map_dbl(1:3, ~ .x * p), "map_dbl")
})
