#' Learners for mlr3
#'
#' Once vulkgrad and mlr3 are loaded, `lrn("classif.vulkgrad")` and `lrn("regr.vulkgrad")` run
#' [ag_tabular()]. They take every type of feature, with gaps and new levels, and a task's weights.
#' Their own folds follow a task's groups. The regression learner also takes an offset.
#'
#' | Learner | `predict_type` |
#' |---|---|
#' | `"classif.vulkgrad"` | `"response"`, `"prob"` |
#' | `"regr.vulkgrad"` | `"response"`, `"quantiles"` |
#'
#' For quantiles, set `predict_type` and `quantiles` before training.
#'
#' The parameters are `effort`, `folds`, `device`, `verbose` and, for regression, `family`, as in
#' [ag_tabular()]; and `threads`, which `mlr3::set_threads()` sets. Without `device` and `threads` a
#' learner follows [ag_device()] and [ag_threads()], on a worker too; see [vulkgrad-tidymodels].
#'
#' `$model` is the result of [ag_tabular()]. `$importance()` gives its permutation importance, and
#' `$oob_error()` its cross-validated metric.
#' @examplesIf requireNamespace("mlr3", quietly = TRUE)
#' learner <- mlr3::lrn("classif.vulkgrad", effort = 0.1, predict_type = "prob")
#' learner$train(mlr3::tsk("iris"))
#' learner$predict_newdata(iris[c(1, 51, 101), ])
#' learner$importance()
#' @name vulkgrad-mlr3
#' @aliases mlr_learners_classif.vulkgrad mlr_learners_regr.vulkgrad
NULL

# R6 binds these in methods.
utils::globalVariables(c("self", "private", "super"))

register_with_mlr3 <- function() {
  learners <- mlr3::mlr_learners
  learners$add("classif.vulkgrad", mlr3_class("classif"))
  learners$add("regr.vulkgrad", mlr3_class("regr"))
}

# Made on demand, since R6 is only suggested. R6 gives methods a new scope, so `kind` is a field.
mlr3_class <- function(kind) {
  class <- R6::R6Class(
    c(classif = "LearnerClassifVulkgrad", regr = "LearnerRegrVulkgrad")[[kind]],
    public = list(
      initialize = function() do.call(super$initialize, mlr3_description(private$.kind)),
      importance = function() mlr3_importance(mlr3_model(self)),
      oob_error = function() mlr3_model(self)$scores[["ensemble"]]
    ),
    private = list(
      .kind = kind,
      .train = function(task) mlr3_train(self, task, private$.get_weights(task)),
      .predict = function(task) {
        with_threads(self$param_set$values$threads, mlr3_predict(self, task))
      }
    ),
    parent_env = topenv()
  )
  class$inherit <- if (kind == "regr") quote(mlr3::LearnerRegr) else quote(mlr3::LearnerClassif)
  class
}

mlr3_description <- function(kind) {
  is_numeric <- kind == "regr"
  parameters <- list(
    effort = paradox::p_dbl(0, 1000, default = 1, tags = "train"),
    folds = paradox::p_int(2L, 100L, tags = "train"),
    device = paradox::p_fct(c("cpu", "gpu"), tags = "train"),
    threads = paradox::p_int(1L, 256L, tags = c("train", "predict", "threads")),
    verbose = paradox::p_lgl(default = FALSE, tags = "train")
  )
  if (is_numeric) {
    families <- c("gaussian", "poisson", "negative_binomial", "gamma")
    parameters$family <- paradox::p_fct(families, default = "gaussian", tags = "train")
  }
  properties <- c(
    c("weights", "missings", "new_levels", "importance", "oob_error"),
    if (is_numeric) "offset" else c("twoclass", "multiclass")
  )
  types <- c("logical", "integer", "numeric", "character", "factor", "ordered", "POSIXct", "Date")
  known <- mlr3::mlr_reflections
  list(
    id = paste0(kind, ".vulkgrad"),
    param_set = do.call(paradox::ps, parameters),
    predict_types = c("response", if (is_numeric) "quantiles" else "prob"),
    feature_types = intersect(types, known$task_feature_types),
    properties = intersect(properties, known$learner_properties[[kind]]),
    packages = c("vulkgrad", "hardhat"),
    label = "Ensemble of Neural Nets",
    man = sprintf("vulkgrad::mlr_learners_%s.vulkgrad", kind)
  )
}

mlr3_features <- function(task) as.data.frame(task$data(cols = task$feature_names))

mlr3_train <- function(learner, task, weights) {
  values <- learner$param_set$get_values(tags = "train")
  arguments <- list(
    x = mlr3_features(task),
    y = as.data.frame(task$data(cols = task$target_names)),
    weights = weights,
    offset = task$offset$offset,
    groups = task$groups$group,
    verbose = FALSE
  )
  arguments[names(values)] <- values
  arguments$threads <- NULL
  if (learner$predict_type == "quantiles") {
    if (is.null(learner$quantile_response)) {
      abort("value", "To predict quantiles, set the learner's `quantiles` and `quantile_response`.")
    }
    arguments$quantiles <- learner$quantiles
  }
  with_threads(values$threads, do.call("ag_tabular", arguments))
}

mlr3_predict <- function(learner, task) {
  fit <- learner$model
  levels <- fit$decoder[["quantiles"]]
  wanted <- if (learner$predict_type == "quantiles") learner$quantiles
  if (!is.null(wanted) && !identical(levels, as.double(wanted))) {
    abort("value", "The learner was not trained for these quantiles. Train it again.")
  }
  if (is.null(wanted) && !is.null(levels)) {
    abort("value", "The learner was trained for quantiles. Train it again for a response.")
  }
  offset <- if (fit$design$takes_offset) task$offset$offset
  type <- if (learner$predict_type != "response") "response"
  predicted <- predict(fit, mlr3_features(task), type = type, offset = offset)
  switch(
    learner$predict_type,
    response = list(response = predicted[[1L]]),
    prob = list(prob = `colnames<-`(as.matrix(predicted), fit$decoder$levels)),
    quantiles = list(
      quantiles = structure(
        unname(as.matrix(predicted)),
        probs = levels,
        response = learner$quantile_response
      )
    )
  )
}

mlr3_model <- function(learner) learner$model %||% abort("value", "The learner is not trained.")

mlr3_importance <- function(fit) {
  importance <- importance_of(fit)
  stats::setNames(importance$importance, importance$predictor)
}
