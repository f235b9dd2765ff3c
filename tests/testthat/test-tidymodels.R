skip_if_not_installed("tune")

vulkgrad_mlp <- function(mode, ...) parsnip::set_engine(parsnip::mlp(mode, ...), "vulkgrad")

test_devices("parsnip fits and predicts with the engine, in both modes", {
  spec <- vulkgrad_mlp(
    "classification",
    hidden_units = 8,
    epochs = 40,
    learn_rate = 0.02,
    activation = "tanh"
  )
  fit <- parsnip::fit(spec, Species ~ ., iris)
  expect_identical(format(fit$fit$model$layers[[1]]), format(ag_linear(4, 8, "tanh")))
  expect_gt(mean(predict(fit, iris)$.pred_class == iris$Species), 0.9)
  expect_identical(predict(fit, iris, type = "prob"), predict(fit$fit, iris, type = "prob"))
  spec <- vulkgrad_mlp("regression", epochs = 3, dropout = 0.1)
  expect_named(predict(parsnip::fit(spec, Sepal.Length ~ ., iris), iris), ".pred")
  expect_named(
    predict(parsnip::fit_xy(spec, mtcars[3:5], mtcars[1:2]), mtcars),
    c(".pred_mpg", ".pred_cyl")
  )
})

test_devices("tune_grid() tells good settings from bad ones", {
  spec <- vulkgrad_mlp(
    "regression",
    hidden_units = tune::tune(),
    learn_rate = tune::tune(),
    epochs = 30
  )
  grid <- expand.grid(hidden_units = c(4, 16), learn_rate = c(1e-6, 0.02))
  tuned <- tune::tune_grid(spec, mpg ~ ., rsample::vfold_cv(mtcars, 2), grid = grid)
  expect_identical(nrow(tune::collect_metrics(tuned)), 8L)
  expect_identical(tune::select_best(tuned, metric = "rmse")$learn_rate, 0.02)
})

test_that("every main argument is tunable, and activations are drawn from ours", {
  spec <- do.call(
    vulkgrad_mlp,
    c("regression", lapply(parsnip_arguments, function(unused) tune::tune()))
  )
  dials <- hardhat::extract_parameter_set_dials(spec)
  expect_setequal(dials$name, names(parsnip_arguments))
  expect_true(all(dials$object[[match("activation", dials$name)]]$values %in% names(activations)))
})

test_that("the engine is there if parsnip is loaded first", {
  engines <- in_new_process(quote({
    loadNamespace("parsnip")
    loadNamespace("vulkgrad")
    parsnip::show_engines("mlp")$engine
  }))
  expect_identical(sum(engines == "vulkgrad"), 2L)
})

test_that("parsnip's formulas mean what they do in ag_mlp()", {
  spec <- vulkgrad_mlp("regression", hidden_units = 4, epochs = 2, activation = "tanh")
  through_parsnip <- function(...) withr::with_seed(1, parsnip::fit(spec, ...))
  for (formula in c(Ozone ~ ., Ozone ~ . - Day, log(Ozone) ~ Solar.R + offset(log(Temp)))) {
    fit <- suppressMessages(through_parsnip(formula, airquality))
    expect_identical(fit$fit$rows, 116L)
    expect_equal(
      predict(fit, airquality),
      predict(suppressMessages(quick_mlp(formula, airquality)), airquality)
    )
  }
  fit <- through_parsnip(Sepal.Length ~ ., iris)
  warned_once(predict(fit, transform(iris[1, ], Species = "rosa")), "rosa")
  skip_if_not_installed("survival")
  times <- survival::Surv(mtcars$mpg, mtcars$am)
  expect_refusal(through_parsnip(survival::Surv(mpg, am) ~ wt, mtcars), "type", "censoring")
  expect_refusal(parsnip::fit_xy(spec, mtcars[3:4], times), "type", "censoring")
})

test_that("fit_xy() takes gaps, odd names and a matrix", {
  spec <- vulkgrad_mlp("regression", hidden_units = 4, epochs = 2, activation = "tanh")
  x <- stats::setNames(airquality[1:3], c("a b", "if", "data"))
  for (given in list(x, as.matrix(x))) {
    fit <- withr::with_seed(1, parsnip::fit_xy(spec, given, airquality$Temp))
    expect_equal(predict(fit, x), predict(quick_mlp(x, airquality$Temp), x))
    expect_output(print(fit$fit), "regression of outcome")
  }
})

vulkgrad_bag <- function(mode, ..., quantile_levels = NULL) {
  spec <- parsnip::set_engine(parsnip::bag_mlp(), "vulkgrad", effort = 0.05, folds = 2, ...)
  parsnip::set_mode(spec, mode, quantile_levels = quantile_levels)
}

seeded <- function(code) withr::with_seed(1, code)

test_that("a penalty and dropout are tuned together, and other engines still refuse them", {
  spec <- vulkgrad_mlp("regression", penalty = tune::tune(), dropout = tune::tune(), epochs = 2)
  tuned <- tune::tune_grid(spec, mpg ~ ., rsample::vfold_cv(mtcars, 2), grid = 2)
  expect_identical(tune::collect_metrics(tuned)$n, rep(2L, 4))
  spec <- parsnip::mlp("regression", "vulkgrad", penalty = 0.5, dropout = 0.2, epochs = 2)
  fit <- seeded(parsnip::fit(spec, mpg ~ ., mtcars))
  direct <- seeded({
    ag_mlp(mpg ~ ., mtcars, penalty = 0.5, dropout = 0.2, epochs = 2, verbose = FALSE)
  })
  expect_equal(predict(fit, mtcars), predict(direct, mtcars))
  expect_identical(fit$spec$args, spec$args)
  expect_error(parsnip::fit(parsnip::set_engine(spec, "nnet"), mpg ~ ., mtcars), "Both")
})

test_that("bag_mlp() predicts what ag_tabular() does, in every mode", {
  direct <- function(...) seeded(ag_tabular(..., effort = 0.05, folds = 2))
  fit <- seeded(parsnip::fit(vulkgrad_bag("regression"), mpg ~ ., mtcars))
  expected <- predict(direct(mpg ~ ., mtcars), mtcars, interval = "prediction", level = 0.8)
  expect_equal(predict(fit, mtcars), expected[1])
  expect_equal(predict(fit, mtcars, "pred_int", level = 0.8), expected[-1], ignore_attr = "level")

  fit <- parsnip::fit_xy(vulkgrad_bag("classification"), iris[1:100, 1:4], iris$Species[1:100])
  expect_identical(predict(fit, iris), predict(fit$fit, iris))
  expect_named(predict(fit, iris, "prob"), paste0(".pred_", levels(iris$Species)))

  spec <- vulkgrad_bag("quantile regression", quantile_levels = c(0.2, 0.7))
  fit <- parsnip::fit(spec, mpg ~ ., mtcars)
  predicted <- predict(fit, mtcars)$.pred_quantile
  expect_identical(hardhat::extract_quantile_levels(predicted), c(0.2, 0.7))
  expect_equal(as.matrix(predicted), as.matrix(predict(fit$fit, mtcars)), ignore_attr = TRUE)

  lung <- survival::lung
  fit <- parsnip::fit(vulkgrad_bag("censored regression"), survival::Surv(time, status) ~ age, lung)
  expect_identical(predict(fit, lung), predict(fit$fit, lung))
  expect_identical(
    predict(fit, lung[1:2, ], "survival", eval_time = c(100, 200)),
    predict(fit$fit, lung[1:2, ], "survival", eval_time = c(100, 200))
  )
})

test_that("bag_mlp() says which arguments it does not use", {
  spec <- parsnip::set_args(vulkgrad_bag("regression"), epochs = 10)
  warned_once(parsnip::fit(spec, mpg ~ ., mtcars), "`epochs`", "value")
})

test_that("case weights count, also where rows are dropped", {
  table <- data.frame(u = stats::runif(120), y = c(0, 10), w = c(9, 1))
  table$y[1:2] <- NA
  table$w <- hardhat::importance_weights(table$w)
  for (spec in list(vulkgrad_mlp("regression", epochs = 20), vulkgrad_bag("regression"))) {
    flow <- workflows::add_case_weights(workflows::workflow(y ~ u, spec), w)
    fit <- suppressMessages(seeded(parsnip::fit(flow, table)))
    expect_equal(mean(predict(fit, table)$.pred), 1, tolerance = 0.5)
  }
  table$weights <- 1:120
  expect_refusal(parsnip::fit(spec, y ~ ., table, table$w), "value", "called `weights`")
})

test_that("the engine's threads hold for the fit and its predictions, and no longer", {
  before <- ag_threads()
  limit <- before + 1L
  limited <- function(x) x + 0 * log(vulkgrad::ag_threads() == limit)
  spec <- parsnip::set_engine(parsnip::mlp("regression", epochs = 1), "vulkgrad", threads = limit)
  expect_no_warning(predict(parsnip::fit(spec, mpg ~ limited(wt), mtcars), mtcars))
  expect_identical(ag_threads(), before)
})

test_that("broom's generics find the fit within parsnip's", {
  fit <- parsnip::fit(vulkgrad_bag("regression"), mpg ~ wt + hp, mtcars)
  expect_setequal(generics::tidy(fit)$term, c("wt", "hp"))
  expect_identical(generics::glance(fit)$nobs, 32L)
  expect_equal(generics::augment(fit$fit, mtcars)$.resid, generics::augment(fit, mtcars)$.resid)
})
