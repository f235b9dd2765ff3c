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
