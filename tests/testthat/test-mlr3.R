skip_if_not_installed("mlr3")

quick_learner <- function(id, ...) mlr3::lrn(id, effort = 0.05, folds = 2, ...)

test_that("the learners predict what ag_tabular() does", {
  learner <- quick_learner("classif.vulkgrad", predict_type = "prob")
  task <- mlr3::as_task_classif(droplevels(iris[51:150, ]), "Species", positive = "virginica")
  prediction <- learner$train(task)$predict(task)
  expected <- predict(learner$model, iris[51:150, ], type = "prob")
  expect_equal(prediction$prob[, "virginica"], expected$.pred_virginica)
  expect_gt(prediction$score(mlr3::msr("classif.acc")), 0.8)
  expect_setequal(names(learner$importance()), task$feature_names)

  table <- data.frame(u = stats::runif(60), exposure = log(1:60), w = 1:2, site = rep(1:6, 10))
  table$y <- stats::rpois(60, 1:60)
  task <- mlr3::as_task_regr(table, "y")
  task$set_col_roles("exposure", "offset")$set_col_roles("w", "weights_learner")
  task$set_col_roles("site", "group")
  learner <- quick_learner("regr.vulkgrad", family = "poisson")
  withr::with_seed(1, learner$train(task))
  fit <- withr::with_seed(1, {
    ag_tabular(
      y ~ u + offset(exposure),
      table,
      "poisson",
      weights = w,
      groups = site,
      effort = 0.05,
      folds = 2
    )
  })
  expect_equal(learner$predict(task)$response, predict(fit, table)$.pred)
  expect_equal(learner$oob_error(), fit$scores[["ensemble"]])
})

test_that("quantiles are those that the learner was trained for", {
  learner <- quick_learner("regr.vulkgrad", predict_type = "quantiles")
  task <- mlr3::tsk("mtcars")
  expect_refusal(learner$train(task), "value", "quantile_response")
  learner$quantiles <- c(0.1, 0.9)
  learner$quantile_response <- 0.5
  prediction <- learner$train(task)$predict(task)
  expect_equal(prediction$response, predict(learner$model, mtcars)$.pred_0.5)
  learner$quantiles <- c(0.2, 0.5, 0.9)
  expect_refusal(learner$predict(task), "value", "these quantiles")
})

test_that("the learners pass mlr3's own checks", {
  skip_on_cran()
  withr::local_package("mlr3")
  withr::local_package("data.table")
  withr::local_package("mlr3misc")
  helpers <- dir(system.file("testthat", package = "mlr3"), "^helper", full.names = TRUE)
  checks <- new.env(parent = globalenv())
  lapply(helpers, sys.source, checks)
  tasks <- list(classif.vulkgrad = mlr3::tsk("iris"), regr.vulkgrad = mlr3::tsk("mtcars"))
  for (id in names(tasks)) {
    learner <- quick_learner(id)
    checks$expect_learner(learner, tasks[[id]], check_man = length(tools::Rd_db("vulkgrad")) > 0)
    # This trains each learner some hundred times.
    if (!nzchar(Sys.getenv("VULKGRAD_TEST_SHARE"))) {
      result <- checks$run_autotest(learner)
      expect_true(result, info = result$error)
    }
  }
})
