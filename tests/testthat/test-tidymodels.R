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
