logistic_objective <- function(x, y, beta) {
  ag_objective(
    function(p) ag_bce_with_logits_loss(ag_matmul(x, p$beta), y, reduction = "sum"),
    list(beta = beta)
  )
}

minimum_of <- function(objective) {
  stats::nlminb(objective$par, objective$fn, objective$gr, objective$he)$par
}

test_that("a logistic fit has the estimates and standard errors of glm()", {
  cars <- transform(mtcars, weight = 1e4 * wt)
  reference <- glm(am ~ hp + weight, binomial, cars, control = list(epsilon = 1e-14))
  x <- model.matrix(reference)
  for (start in list(numeric(3), ag_param(numeric(3)))) {
    objective <- logistic_objective(x, cars$am, start)
    estimates <- minimum_of(objective)
    expect_close(estimates, coef(reference), 1e-6, floor = 0)
    errors <- sqrt(diag(solve(objective$he(estimates))))
    expect_close(errors, sqrt(diag(vcov(reference))), 1e-4, floor = 0)
    expect_equal(objective$fn(estimates), -c(logLik(reference)))
  }
})

test_devices("optim() reaches glm()'s estimates", placements = full_placements, {
  reference <- glm(vs ~ scale(mpg), binomial, mtcars)
  objective <- logistic_objective(model.matrix(reference), mtcars$vs, ag_param(c(0, 0)))
  result <- optim(
    objective$par,
    objective$fn,
    objective$gr,
    method = "BFGS",
    control = list(reltol = 1e-12)
  )
  expect_close(result$par, coef(reference), 2e-3)
  expect_close(objective$he(result$par), solve(vcov(reference)), 2e-3)
})

test_that("a negative-binomial fit has the estimates of MASS::glm.nb()", {
  skip_if_not_installed("MASS")
  reference <- MASS::glm.nb(
    Days ~ Sex + Age + Eth,
    MASS::quine,
    control = list(epsilon = 1e-12, maxit = 100, trace = 0)
  )
  x <- model.matrix(reference)
  y <- MASS::quine$Days
  objective <- ag_objective(
    function(p) {
      theta <- exp(p$log_theta)
      eta <- ag_matmul(x, p$beta)
      log_total <- log(theta + exp(eta))
      -sum(
        lgamma(y + theta) -
          lgamma(theta) -
          lgamma(y + 1) +
          theta * (p$log_theta - log_total) +
          y * (eta - log_total)
      )
    },
    list(beta = 0 * coef(reference), log_theta = 0)
  )
  estimates <- minimum_of(objective)
  expect_named(estimates, c(paste0("beta.", colnames(x)), "log_theta"))
  expect_close(estimates, c(coef(reference), log(reference$theta)), 1e-6)
  expect_equal(objective$fn(estimates), -c(logLik(reference)))
})

test_devices("a model is left at the last vector, in its own dtype and with no gradient", {
  model <- ag_linear(2, 1)
  model$b$requires_grad <- FALSE
  x <- normal(2, 9)
  objective <- ag_objective(function(m) sum((m$forward(x) - 1)^2), model)
  expect_identical(objective$par, c(W1 = model$W$data[[1]], W2 = model$W$data[[2]]))
  expect_close(objective$gr(c(0.5, 2)), c(2 * x %*% t(c(0.5, 2) %*% x - 1)))
  expect_close(objective$he(c(0.25, 3)), 2 * tcrossprod(x), 1e-3)
  expect_identical(model$W$data, cbind(0.25, 3))
  expect_identical(list(model$W$dtype, model$W$device, model$W$grad), list("f32", device, NULL))
})

test_that("a parameter counts once, and one that is not used has no slope and says so", {
  w <- ag_param(3)
  objective <- ag_objective(function(p) p[[1]] * p[[2]], list(w, w, unused = 1:2))
  expect_warning(slope <- objective$gr(c(4, 0, 0)), "`unused`", class = "vulkgrad_gradient_warning")
  expect_identical(slope, c(8, 0, 0))
  expect_identical(
    ag_objective(function(p) sum(p^2), c(a = 1, b = 2))$gr(c(a = 1, b = 5)),
    c(a = 2, b = 10)
  )
})

test_that("bad objectives and vectors are refused, and the parameters stay usable", {
  w <- ag_param(1:2)
  expect_refusal(ag_objective(sum, list(ag_tensor(1))), "value", "no parameter")
  expect_refusal(ag_objective(sum, "a"), "type", "`params`")
  expect_refusal(ag_objective(sum, w)$fn(1:3), "value", "2 numbers")
  expect_refusal(ag_objective(identity, w)$fn(1:2), "shape", "1 x 1")
  expect_refusal(ag_objective(function(p) sum(p$data), w)$gr(1:2), "type", "1 x 1")
  expect_refusal(
    ag_objective(function(p) ag_tensor(sum(p$data)), w)$gr(1:2),
    "value",
    "tensor operations"
  )
  expect_identical(w$dtype, "f32")
})
