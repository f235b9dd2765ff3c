#' A neural net for a data frame
#'
#' Fits a dense net for regression, of one or several numeric outcomes, or for classification of a
#' factor, text or logical outcome. Each row is a sample. It needs the hardhat package.
#'
#' The data needs no preparing. Columns are read as by [ag_tabular()], except that levels are
#' embedded only if there are more than 256. For both functions:
#' * Text that looks like numbers or dates is still taken as levels, with a warning. `factor()`
#'   around it in the formula says that this is meant.
#' * Values that a column from SPSS declares missing (`na_values`, `na_range`) are missing.
#' * Rows with no outcome are dropped, with a message. A predictor that is the outcome is dropped,
#'   with a warning. A censored outcome, from `survival::Surv()`, is an error.
#'
#' New data must hold the same kind of values in each column: numbers, logicals, text or factors,
#' dates or times, or durations. The columns within a matrix or a data frame column are found by
#' name too, if they have names.
#'
#' The optimizer is AdamW. Some rows are held out to judge a moving average of the weights, and the
#' fit stops when that has not improved for 20 epochs, or after 200. Under 40 rows, or under 1,000
#' if `epochs` is given, all are trained on at a falling rate, by default for 100 epochs.
#'
#' @section Formulas:
#' An `offset()` is subtracted from a numeric outcome for training, and added to the predictions. A
#' row without one is not trained on, and its prediction is `NA`.
#'
#' Write columns by their names: a fit of `y ~ d$u` cannot predict. A vector from outside `data`
#' with a value for each row must be a column of `new_data`. Other variables and functions that the
#' formula names are kept in the fit, as they were. A call draws a warning if it makes a missing or
#' infinite value of a finite one, as `log(0)` does, or if it depends on the other rows, as
#' `I(u - mean(u))` does. `scale()`, `poly()` and splines keep what they learnt in training.
#'
#' @section In tidymodels:
#' This is the engine `"vulkgrad"` of `parsnip::mlp()`; see [vulkgrad-tidymodels].
#'
#' @param formula The outcomes and the predictors, as in `y ~ .` or `cbind(a, b) ~ log(u) + v`.
#'   Interactions need not be written. In place of `formula` and `data`, `x` and `y` may be given.
#' @param data,new_data A data frame. Columns are found by name, and others are ignored.
#' @param hidden The widths of the hidden layers.
#' @param ... Arguments of [ag_fit()], such as `epochs`, `batch_size`, `validation` (a fraction),
#'   `patience`, `weights` (one for each row) and `verbose`. The losses that it reports are of the
#'   standardised outcomes, and the `metrics` are in the outcomes' own units, less any offset.
#'   `predict()` uses none, and warns.
#' @param x A data frame or a matrix of predictors, with a row for each sample.
#' @param y A vector, a factor, or a matrix or data frame with a column for each outcome.
#' @param activation The name of the hidden layers' activation, as in [ag_linear()].
#' @param dropout The rate of dropout after each hidden layer.
#' @param penalty AdamW's weight decay. `NULL` is 300 over the number of rows, and at most 1.
#' @param learn_rate AdamW's rate.
#' @param scale_outcome Whether numeric outcomes are standardised for training. `NULL` does so, and
#'   warns if `loss` is not [ag_mse_loss()], [ag_l1_loss()] or [ag_huber_loss()]. With `FALSE`,
#'   which a likelihood needs, `loss` gets the outcomes as they are and `predict()` gives the net's
#'   output.
#' @param device `"cpu"` or `"gpu"`.
#' @param object A result of `ag_mlp()`.
#' @param type `"numeric"` for regression; `"class"` (the default) or `"prob"` for classification.
#' @return `ag_mlp()` returns a list with the `model` and its `history`; `plot()` shows the latter.
#'   `predict()` returns a tibble with a row for each row of `new_data`, and the columns `.pred`,
#'   `.pred_<outcome>`, `.pred_class` or `.pred_<level>`.
#' @examplesIf requireNamespace("hardhat", quietly = TRUE)
#' fit <- ag_mlp(Ozone ~ ., airquality, verbose = FALSE)
#' fit
#' predict(fit, head(airquality))
#'
#' fit <- ag_mlp(x = iris[1:4], y = iris$Species, hidden = 16, verbose = FALSE)
#' predict(fit, iris[c(1, 51, 101), ], type = "prob")
#' @export
ag_mlp <- function(
  formula,
  data,
  hidden = c(64, 64),
  ...,
  x,
  y,
  activation = "relu",
  dropout = 0,
  penalty = NULL,
  learn_rate = 3e-3,
  scale_outcome = NULL,
  device = ag_default_device()
) {
  require_package("hardhat", "ag_mlp()")
  before <- state$device
  on.exit(set_defaults(before))
  set_defaults(device_for_table(if (!missing(device)) device))
  if (!is_whole(hidden) || any(hidden < 1)) {
    refuse(hidden, "hidden", "positive whole numbers", is.numeric(hidden))
  }
  check_activation(activation)
  check_rate(dropout, "dropout")
  is_scaled <- check_flag(scale_outcome %||% TRUE, "scale_outcome")
  table <- training_table(given_columns(c(
    if (!missing(formula)) list(formula = formula),
    if (!missing(data)) list(data = data),
    if (!missing(x)) list(x = x),
    if (!missing(y)) list(y = y)
  )))
  if (is.factor(table$outcomes[[1L]]) && !is.null(table$offset)) {
    refuse_offset_of_classes(table$design$offsets)
  }
  rows <- sum(table$kept)
  encoder <- table_encoder(table$predictors, table$traits, most_indicators = 256L)
  inputs <- mlp_inputs(table$predictors, encoder, rows)
  targets <- encode_outcomes(table$outcomes, table$offset, is_scaled)
  outputs <- length(targets$decoder$levels %||% targets$decoder$names)
  model <- dense_net(encoder, c(hidden, outputs), activation, dropout)
  settings <- mlp_settings(rows, list(...))
  if (is.atomic(settings$weights) && length(settings$weights) == length(table$kept)) {
    settings$weights <- unclass(settings$weights)[table$kept]
  }
  if (is.factor(targets$y)) {
    settings$loss <- settings$loss %||% ag_softmax_cross_entropy_loss
  } else {
    check_regression_loss(settings$loss, scale_outcome, !is.null(table$offset))
    settings$loss <- settings$loss %||% ag_mse_loss
    settings$metrics <- unscaled_metrics(settings$metrics, targets$decoder)
  }
  optimizer <- optimizer_adamw(
    model,
    check_nonnegative(learn_rate, "learn_rate"),
    weight_decay = check_nonnegative(penalty %||% min(1, 300 / rows), "penalty")
  )
  history <- call_with(ag_fit, c(list(model, inputs, targets$y, optimizer = optimizer), settings))
  pass_on_interrupt(history)
  hardhat::new_model(
    format = mlp_format,
    model = ag_eval(model),
    history = history,
    rows = rows,
    design = table$design,
    columns = names(table$types),
    types = table$types,
    predictors = names(table$predictors),
    encoder = encoder,
    decoder = targets$decoder,
    class = "ag_mlp"
  )
}

mlp_format <- 3L

# The fit in this version's format.
current_mlp <- function(fit) {
  if (isTRUE(fit$format == 1L)) {
    fit <- upgrade_mlp_1(fit)
  }
  if (isTRUE(fit$format == 2L)) {
    fit <- upgrade_mlp_2(fit)
  }
  check_fit_format(fit, mlp_format)
}

check_fit_format <- function(fit, format) {
  if (!isTRUE(fit$format == format)) {
    abort(
      "file",
      "This fit has format %s, so it was saved by a newer version of vulkgrad. Update the package.",
      toString(fit$format)
    )
  }
  fit
}

require_package <- function(package, user) {
  if (!requireNamespace(package, quietly = TRUE)) {
    abort("value", "%s needs the %s package. Run install.packages(\"%s\").", user, package, package)
  }
}

# A matrix, or with embedded levels a list of that and their codes.
mlp_inputs <- function(predictors, encoder, rows) {
  inputs <- encoded_rows(coded_columns(predictors, encoder), encoder, seq_len(rows))
  if (is.null(inputs$codes)) inputs$x else inputs
}

# A fit saves this code, so it calls only what is exported.
with_level_vectors <- function(self, x) {
  vectors <- self$levels$forward(x$codes)
  ag_cat(list(x$x, ag_reshape(vectors, nrow(vectors) * nrow(x$codes), ncol(x$codes))), 1)
}

dense_net <- function(encoder, widths, activation, dropout) {
  sizes <- embedding_sizes(encoder)
  embedding <- if (length(sizes) > 0L) {
    levels <- ag_embedding(sum(sizes), level_vector_length, base = 1)
    list(ag_module(with_level_vectors, levels = levels))
  }
  widths <- c(input_count(encoder) + level_vector_length * length(sizes), widths)
  depth <- length(widths) - 1L
  layers <- lapply(seq_len(depth), function(i) {
    c(
      list(ag_linear(widths[[i]], widths[[i + 1L]], if (i < depth) activation)),
      if (i < depth && dropout > 0) list(ag_dropout(dropout))
    )
  })
  ag_sequential(do.call(c, c(list(embedding), layers)))
}

mlp_settings <- function(rows, given) {
  allowed <- setdiff(names(formals(ag_fit)), c("model", "x", "y", "optimizer"))
  unknown <- setdiff(names(given) %||% rep("", length(given)), allowed)
  if (length(unknown) > 0L || is.list(given$validation)) {
    abort(
      "value",
      "`...` takes only named arguments of ag_fit(), with `validation` as a fraction: %s.",
      toString(allowed)
    )
  }
  validation <- if ("validation" %in% names(given)) {
    given$validation
  } else if (rows >= (if (is.null(given$epochs)) 40 else 1000)) {
    min(max(0.15, 10 / rows), 2000 / rows)
  }
  settings <- if (isTRUE(validation > 0)) {
    ema <- if (is.null(given$epochs)) 0.95
    list(validation = validation, epochs = 200, patience = 20, ema = ema)
  } else {
    epochs <- check_whole(given$epochs %||% 100, "epochs", min = 0)
    list(epochs = epochs, scheduler = function(optimizer) {
      lr_scheduler_cosine(optimizer, max(epochs, 1))
    })
  }
  settings$batch_size <- min(256, max(32, 2^round(log2(rows / 100))))
  settings[names(given)] <- given
  settings
}

#' @export
print.ag_mlp <- function(x, ...) {
  fit <- current_mlp(x)
  decoder <- fit$decoder
  dense <- Filter(function(layer) inherits(layer, "ag_linear"), x$model$layers)
  cat(sprintf(
    "<ag_mlp for %s, from %s and %s>\nLayers: %s, with %s parameters\n",
    if (is.null(decoder$levels)) {
      paste("regression of", toString(decoder$names, width = 40))
    } else {
      sprintf("classification into %d classes", length(decoder$levels))
    },
    counted(length(fit$predictors), "predictor"),
    counted(x$rows, "row"),
    paste(c(dense[[1L]]$in_features, vapply(dense, `[[`, 0L, "out_features")), collapse = "-"),
    with_commas(count_parameters(x$model))
  ))
  restored <- attr(x$history, "restored_epoch")
  cat(sprintf(
    "Trained for %s%s\n",
    counted(nrow(x$history), "epoch"),
    if (is.null(restored)) "" else sprintf("; the best was epoch %d", restored)
  ))
  invisible(x)
}

#' @export
plot.ag_mlp <- function(x, ...) {
  plot.ag_history(current_mlp(x)$history, ...)
  invisible(x)
}
