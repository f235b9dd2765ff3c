#' Fits to tables in tidymodels
#'
#' Once vulkgrad and parsnip are loaded, `"vulkgrad"` is an engine of two models. Both take case
#' weights, and need no recipe for scaling, dummies or imputation. A formula given to
#' `parsnip::fit()` means what it does in [ag_mlp()].
#'
#' | Model | Runs | Modes | Types of prediction |
#' |---|---|---|---|
#' | `bag_mlp()` | [ag_tabular()] | Regression | `"numeric"`, `"pred_int"` |
#' | | | Classification | `"class"`, `"prob"` |
#' | | | Quantile regression | `"quantile"` |
#' | | | Censored regression | `"time"`, `"survival"` |
#' | `mlp()` | [ag_mlp()] | Regression | `"numeric"` |
#' | | | Classification | `"class"`, `"prob"` |
#'
#' `parsnip::set_engine()` takes `device`, `threads`, and the other arguments of the function that
#' runs, such as `effort`, `family` or `groups = "site"`. `threads` limits the fit and its
#' predictions. Without those two, a fit follows [ag_device()] and [ag_threads()], on a worker too.
#'
#' To score censored times, parsnip needs the censored package.
#'
#' @section Tuning:
#' `bag_mlp()` needs none: it chooses widths, penalties and epochs itself, and warns if given any.
#' Every main argument of `mlp()` can be tuned, `penalty` together with `dropout`, over these
#' ranges:
#'
#' | Argument | Range |
#' |---|---|
#' | `hidden_units` | 64 to 1,024, in one layer |
#' | `penalty` | 0.03 to 3 |
#' | `dropout` | 0 to 0.3 |
#' | `epochs` | 50 to 200 |
#' | `learn_rate` | 0.001 to 0.01 |
#' | `activation` | `"relu"`, `"gelu"`, `"silu"`, `"leaky_relu"` |
#'
#' @section Workers:
#' On a worker of mirai, future or parallel, [ag_tabular()] and [ag_mlp()] use the device and the
#' number of threads that the session has chosen by the time of the fit. If it chose no number, they
#' use one thread. A choice made on the worker, or given to the fit, comes first.
#'
#' This holds for workers on the same machine that start after vulkgrad is loaded. For others, give
#' `device` and `threads` to the engine or the learner. A fork cannot use the session's GPU.
#' @seealso [vulkgrad-mlr3], [vulkgrad-vetiver]
#' @examplesIf requireNamespace("parsnip", quietly = TRUE)
#' spec <- parsnip::bag_mlp("regression")
#' spec <- parsnip::set_engine(spec, "vulkgrad", effort = 0.1, threads = 1)
#' fit <- parsnip::fit(spec, mpg ~ ., mtcars)
#' predict(fit, head(mtcars), type = "pred_int", level = 0.8)
#' @name vulkgrad-tidymodels
NULL

# For each argument of mlp(): ours, and what to tune it over. Penalties and rates are powers of ten.
# One hidden layer must be wide to match the default's two.
parsnip_arguments <- list(
  hidden_units = list(ours = "hidden", range = c(64L, 1024L)),
  penalty = list(ours = "penalty", range = log10(c(0.03, 3))),
  dropout = list(ours = "dropout", range = c(0, 0.3)),
  epochs = list(ours = "epochs", range = c(50L, 200L)),
  activation = list(ours = "activation", values = c("relu", "gelu", "silu", "leaky_relu")),
  learn_rate = list(ours = "learn_rate", range = log10(c(0.001, 0.01)))
)

register_with_parsnip <- function() {
  if ("vulkgrad" %in% parsnip::get_from_env("mlp")$engine) {
    return(invisible())
  }
  register_parsnip_mode("mlp", "regression", "ag_mlp", "numeric")
  register_parsnip_mode("mlp", "classification", "ag_mlp", c("class", "prob"))
  for (name in names(parsnip_arguments)) {
    argument <- parsnip_arguments[[name]]
    dial <- c(list(pkg = "dials", fun = name), argument[-1L])
    parsnip::set_model_arg("mlp", "vulkgrad", name, argument$ours, dial, FALSE)
  }
  if (!"bag_mlp" %in% parsnip::get_from_env("models")) {
    return(invisible())
  }
  register_parsnip_mode("bag_mlp", "regression", "ag_tabular", c("numeric", "pred_int"))
  register_parsnip_mode("bag_mlp", "classification", "ag_tabular", c("class", "prob"))
  register_parsnip_mode("bag_mlp", "censored regression", "ag_tabular", c("time", "survival"))
  if ("quantile regression" %in% parsnip::get_from_env("modes")) {
    levels <- list(quantiles = quote(quantile_levels))
    register_parsnip_mode("bag_mlp", "quantile regression", "ag_tabular", "quantile", levels)
  }
}

register_parsnip_mode <- function(model, mode, fitter, types, defaults = list()) {
  parsnip::set_model_mode(model, mode)
  parsnip::set_model_engine(model, mode, "vulkgrad")
  parsnip::set_dependency(model, "vulkgrad", "vulkgrad", mode)
  fit <- list(
    # For any other interface, parsnip drops offsets and rows with gaps before we see them.
    interface = "formula",
    protect = c("formula", "data", "weights"),
    func = c(pkg = "vulkgrad", fun = fitter),
    defaults = c(defaults, list(verbose = FALSE))
  )
  parsnip::set_fit(model, mode, "vulkgrad", fit)
  encoding <- list(
    predictor_indicators = "none",
    compute_intercept = FALSE,
    remove_intercept = FALSE,
    allow_sparse_x = FALSE
  )
  parsnip::set_encoding(model, mode, "vulkgrad", encoding)
  for (type in c(types, "raw")) {
    parsnip::set_pred(model, mode, "vulkgrad", type, parsnip_prediction(type))
  }
}

parsnip_prediction <- function(type) {
  arguments <- switch(
    type,
    raw = list(),
    pred_int = list(interval = "prediction", level = quote(level)),
    survival = list(type = type, eval_time = quote(eval_time)),
    list(type = type)
  )
  list(
    pre = NULL,
    post = switch(
      type,
      raw = ,
      survival = NULL,
      pred_int = interval_ends_only,
      quantile = as_quantile_column,
      without_prefix
    ),
    func = c(fun = "predict"),
    args = c(list(object = quote(object$fit), new_data = quote(new_data)), arguments)
  )
}

# parsnip names the columns itself.
without_prefix <- function(predictions, object) {
  if (ncol(predictions) == 1L) {
    predictions[[1L]]
  } else {
    stats::setNames(predictions, sub("^\\.pred_", "", names(predictions)))
  }
}

interval_ends_only <- function(predictions, object) predictions[-seq_len(ncol(predictions) / 3)]

as_quantile_column <- function(predictions, object) {
  levels <- object$fit$decoder$quantiles
  # A parsnip with quantiles needs a hardhat with this, but R CMD check may see an older one.
  quantile_pred <- getExportedValue("hardhat", "quantile_pred")
  tibble::tibble(.pred_quantile = quantile_pred(unname(as.matrix(predictions)), levels))
}

# parsnip has no methods for these classes, and other engines pass straight through.

#' @exportS3Method generics::fit
fit.mlp <- function(object, formula, data, case_weights = NULL, ...) {
  if (!identical(object$engine, "vulkgrad")) {
    return(NextMethod())
  }
  fit_with_engine(object, data, case_weights, function(spec) {
    parsnip::fit.model_spec(spec, formula, data, case_weights, ...)
  })
}

#' @exportS3Method generics::fit_xy
fit_xy.mlp <- function(object, x, y, case_weights = NULL, ...) {
  if (!identical(object$engine, "vulkgrad")) {
    return(NextMethod())
  }
  fit_with_engine(object, x, case_weights, function(spec) {
    parsnip::fit_xy.model_spec(spec, x, y, case_weights, ...)
  })
}

#' @exportS3Method generics::fit
fit.bag_mlp <- fit.mlp

#' @exportS3Method generics::fit_xy
fit_xy.bag_mlp <- fit_xy.mlp

fit_with_engine <- function(spec, data, case_weights, fit_spec) {
  threads <- rlang::eval_tidy(spec$eng_args[["threads"]])
  passed <- spec
  passed$eng_args[["threads"]] <- NULL
  if (inherits(spec, "bag_mlp")) {
    check_bag_mlp(spec, data, case_weights)
  } else {
    # parsnip refuses a penalty with dropout. It checks the first `dropout`, and passes the second.
    passed$args <- c(list(dropout = NULL), spec$args)
  }
  fit <- with_threads(threads, fit_spec(passed))
  fit$spec[c("args", "eng_args")] <- spec[c("args", "eng_args")]
  fit$threads <- threads
  fit
}

check_bag_mlp <- function(spec, data, case_weights) {
  given <- names(Filter(Negate(parsnip::null_value), spec$args))
  if (length(given) > 0L) {
    warn(
      "value",
      "The engine chooses %s itself. Give it `effort` to trade time for accuracy, or use mlp().",
      backticked(given)
    )
  }
  # parsnip writes `weights = weights`, which ag_tabular() would take for that column.
  column <- if (!is.null(case_weights)) as.data.frame(data)[["weights"]]
  if (!is.null(column) && !isTRUE(all(unclass(column) == unclass(case_weights)))) {
    abort("value", "With case weights, no other column may be called `weights`. Rename it.")
  }
}

#' @export
predict._ag_mlp <- function(object, ...) with_threads(object$threads, NextMethod())

#' @export
predict._ag_tabular <- predict._ag_mlp
