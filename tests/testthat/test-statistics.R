# Likelihoods as a statistician would write them, against the functions that R has for those models.

# Estimates and standard errors, a row for each parameter, and the least value of `nll`.
maximum_likelihood <- function(nll, start, ...) {
  objective <- ag_objective(ag_lift(nll), start)
  result <- nlminb(objective$par, objective$fn, objective$gr, objective$he, ...)
  errors <- sqrt(diag(solve(objective$he(result$par))))
  list(table = unname(cbind(result$par, errors)), value = result$objective)
}

expect_fit <- function(found, estimates, errors, log_likelihood, tolerance = 1e-5) {
  expect_close(found$table, unname(cbind(estimates, errors)), tolerance)
  expect_close(-found$value, as.numeric(log_likelihood), 1e-8)
}

precise <- glm.control(epsilon = 1e-12, maxit = 100)

test_that("Poisson and logistic regressions match glm()", {
  fit <- glm(breaks ~ wool + tension, poisson, warpbreaks, control = precise)
  x <- model.matrix(fit)
  nll <- function(beta) -sum(dpois(warpbreaks$breaks, exp(x %*% beta), log = TRUE))
  expect_fit(maximum_likelihood(nll, numeric(4)), coef(fit), sqrt(diag(vcov(fit))), logLik(fit))

  fit <- glm(am ~ wt + hp, binomial, mtcars, control = precise)
  nll <- function(p) {
    chance <- with(mtcars, plogis(p["base"] + p["wt"] * wt + p["hp"] * hp))
    -sum(dbinom(mtcars$am, 1, chance, log = TRUE))
  }
  found <- maximum_likelihood(nll, c(base = 0, wt = 0, hp = 0))
  expect_fit(found, coef(fit), sqrt(diag(vcov(fit))), logLik(fit))
})

test_that("a negative binomial regression matches glm.nb()", {
  skip_if_not_installed("MASS")
  fit <- MASS::glm.nb(Days ~ Eth + Sex + Age, MASS::quine, control = precise)
  x <- model.matrix(fit)
  nll <- function(p) {
    -sum(dnbinom(MASS::quine$Days, size = p$theta, mu = exp(drop(x %*% p$beta)), log = TRUE))
  }
  start <- list(beta = c(2, numeric(5)), theta = 1)
  found <- maximum_likelihood(nll, start, lower = c(rep(-Inf, 6), 0.01))
  expect_close(found$table[, 1], unname(c(coef(fit), fit$theta)))
  expect_close(-found$value, as.numeric(logLik(fit)), 1e-8)
  # glm.nb() gives theta's error with beta fixed, and for beta uses the expected information. That
  # is the Hessian where each count equals its mean, since the Hessian is linear in the counts.
  hessian <- ag_objective(ag_lift(nll), start)$he(found$table[, 1])
  expect_close(1 / sqrt(hessian[[7, 7]]), fit$SE.theta, 1e-3)
  expected <- function(beta) {
    mu <- exp(drop(x %*% beta))
    sum((fitted(fit) + fit$theta) * log(mu + fit$theta) - fitted(fit) * log(mu))
  }
  expect_close(unname(solve(ag_hessian(expected, found$table[1:6, 1]))), unname(vcov(fit)))
})

test_that("an ordinal regression matches polr()", {
  skip_if_not_installed("MASS")
  housing <- MASS::housing
  fit <- MASS::polr(
    Sat ~ Infl + Type + Cont,
    housing,
    Freq,
    Hess = TRUE,
    control = list(reltol = 1e-14)
  )
  x <- model.matrix(~ Infl + Type + Cont, housing)[, -1]
  level <- as.integer(housing$Sat)
  nll <- function(p) {
    eta <- drop(x %*% p$beta)
    cuts <- c(-Inf, p$zeta, Inf)
    -sum(housing$Freq * log(plogis(cuts[level + 1] - eta) - plogis(cuts[level] - eta)))
  }
  found <- maximum_likelihood(nll, list(beta = numeric(6), zeta = c(-1, 1)))
  expect_fit(found, c(coef(fit), fit$zeta), sqrt(diag(vcov(fit))), logLik(fit), 1e-4)
})

test_that("a censored Weibull regression matches survreg()", {
  skip_if_not_installed("survival")
  lung <- survival::lung
  fit <- survival::survreg(survival::Surv(time, status) ~ age + sex, lung)
  x <- model.matrix(~ age + sex, lung)
  nll <- function(p) {
    shape <- exp(-p[4])
    scale <- exp(drop(x %*% p[1:3]))
    -sum(ifelse(
      lung$status == 2,
      dweibull(lung$time, shape, scale, log = TRUE),
      pweibull(lung$time, shape, scale, lower.tail = FALSE, log.p = TRUE)
    ))
  }
  found <- maximum_likelihood(nll, c(6, 0, 0, 0))
  expect_fit(found, c(coef(fit), log(fit$scale)), sqrt(diag(vcov(fit))), logLik(fit))
})

test_that("a Kalman filter matches StructTS()", {
  y <- as.numeric(Nile)
  nll <- function(log_variances) {
    variances <- exp(log_variances)
    level <- y[1]
    uncertainty <- 1e4 * var(y)
    total <- 0
    for (t in seq_along(y)) {
      uncertainty <- uncertainty + variances[1]
      spread <- uncertainty + variances[2]
      total <- total - dnorm(y[t], level, sqrt(spread), log = TRUE)
      gain <- uncertainty / spread
      level <- level + gain * (y[t] - level)
      uncertainty <- uncertainty * (1 - gain)
    }
    total
  }
  fit <- StructTS(Nile, "level")
  found <- maximum_likelihood(nll, c(7, 9))
  # StructTS() gives no standard errors.
  errors <- sqrt(diag(solve(optimHess(log(fit$coef), nll))))
  expect_fit(found, log(fit$coef), errors, fit$loglik, 1e-3)
})

test_that("a Gaussian process matches a fit by differences", {
  withr::local_seed(1)
  x <- seq(0, 6, length.out = 30)
  y <- sin(2 * x) + rnorm(30, sd = 0.2)
  nll <- function(p) {
    covariance <- exp(2 * p[1]) * exp(-outer(x, x, "-")^2 / (2 * exp(2 * p[2])))
    root <- chol(covariance + diag(exp(2 * p[3]), length(x)))
    sum(log(diag(root))) + sum(backsolve(root, y, transpose = TRUE)^2) / 2
  }
  fit <- optim(c(0, 0, -1), nll, method = "BFGS", hessian = TRUE, control = list(reltol = 1e-14))
  found <- maximum_likelihood(nll, c(0, 0, -1))
  expect_fit(found, fit$par, sqrt(diag(solve(fit$hessian))), -fit$value, 1e-4)
})

test_devices("a gradient penalty has the right gradient, and brings a net's slopes to 1", {
  x <- ag_param(normal(2, 32))
  net <- ag_sequential(ag_linear(2, 8, "tanh"), ag_linear(8, 1))
  penalty <- function() {
    slopes <- ag_grad(sum(net$forward(x)), x, create_graph = TRUE)
    mean((sqrt(ag_sum(slopes^2, along = 1)) - 1)^2)
  }
  parameters <- net$parameters()
  weights <- lapply(parameters, as.array)
  by_hand <- function(first) {
    slopes <- t(first) %*% (c(weights[[3]]) / cosh(first %*% x$data + c(weights[[2]]))^2)
    mean((sqrt(colSums(slopes^2)) - 1)^2)
  }
  direction <- normal(8, 2)
  expect_close(
    sum(ag_grad(with_grad_tape(penalty()), parameters[[1]])$data * direction),
    directional_slope(by_hand, weights[[1]], direction),
    1e-4
  )
  optimizer <- optimizer_adam(net, lr = 0.02)
  step <- ag_compile(function() {
    loss <- with_grad_tape(penalty())
    optimizer$step(backward(loss))
    optimizer$zero_grad()
    loss
  })
  losses <- replicate(150, as.numeric(step()))
  expect_lt(losses[[150]], losses[[1]] / 20)
})

test_that("a physics-informed net solves a damped oscillator to 1e-3", {
  withr::local_seed(1)
  local_defaults("cpu", "f64")
  net <- ag_sequential(ag_linear(1, 12, "tanh"), ag_linear(12, 1))
  solution <- function(time) 1 + time^2 * net$forward(time)
  time <- ag_param(t(seq(0, 3, length.out = 40)))
  residual <- function(net) {
    with_grad_tape({
      u <- solution(time)
      velocity <- ag_grad(sum(u), time, create_graph = TRUE)
      acceleration <- ag_grad(sum(velocity), time, create_graph = TRUE)
      mean((acceleration + 2 * velocity + 5 * u)^2)
    })
  }
  objective <- ag_objective(residual, net)
  result <- optim(
    objective$par,
    objective$fn,
    objective$gr,
    method = "BFGS",
    control = list(maxit = 2000)
  )
  objective$fn(result$par)
  grid <- seq(0, 3, length.out = 301)
  exact <- exp(-grid) * (cos(2 * grid) + sin(2 * grid) / 2)
  expect_lt(max(abs(as.numeric(solution(ag_tensor(t(grid)))) - exact)), 1e-3)
})
