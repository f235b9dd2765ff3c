#' A neural net for a data frame
#'
#' Fits a dense net for regression, of one or several numeric outcomes, or for classification of a
#' factor, text or logical outcome. Each row is a sample. It needs the hardhat package, and runs on
#' the default device.
#'
#' The data needs no preparing; all of this is learnt from the training rows:
#' * Numbers, logicals, dates and times are standardised. A value that is missing or infinite counts
#'   as the mean, and is flagged to the net if training had such values. Constant columns are
#'   ignored.
#' * Factors and text get an input for each level, `NA` included, up to the 256 commonest. Other
#'   levels count as the average, with a warning if training did not see them.
#' * Rows with no outcome are dropped, with a message.
#'
#' The optimizer is AdamW. From 1,000 rows on, a part of them is held out, and the fit stops when it
#' has not improved there for 20 epochs, or after 200. Fewer rows are all trained on, for 100 epochs
#' at a falling rate, since a small held-out part misleads.
#'
#' @section In tidymodels:
#' This is the engine `"vulkgrad"` of `parsnip::mlp()`, for both modes, once both packages are
#' loaded. `hidden_units`, `penalty`, `dropout`, `epochs`, `activation` and `learn_rate` can be
#' tuned. Other arguments of [ag_fit()] go in `parsnip::set_engine()`.
#'
#' @param formula The outcomes and the predictors, as in `y ~ .` or `cbind(a, b) ~ log(u) + v`.
#'   Interactions need not be written. In place of `formula` and `data`, `x` and `y` may be given.
#' @param data,new_data A data frame. Columns are found by name, and others are ignored.
#' @param hidden The widths of the hidden layers.
#' @param ... Arguments of [ag_fit()], such as `epochs`, `batch_size`, `validation` (a fraction),
#'   `patience` and `verbose`. The losses that it reports are of the standardised outcomes.
#' @param x A data frame or a matrix of predictors, with a row for each sample.
#' @param y A vector, a factor, or a matrix or data frame with a column for each outcome.
#' @param activation The name of the hidden layers' activation, as in [ag_linear()].
#' @param dropout The rate of dropout after each hidden layer.
#' @param penalty AdamW's weight decay. `NULL` is 300 over the number of rows, and at most 1.
#' @param learn_rate AdamW's rate.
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
  learn_rate = 3e-3
) {
  require_package("hardhat", "ag_mlp()")
  if (!is_whole(hidden) || any(hidden < 1)) {
    refuse(hidden, "hidden", "positive whole numbers", is.numeric(hidden))
  }
  check_activation(activation)
  check_rate(dropout, "dropout")
  given <- if (!missing(formula) && inherits(formula, "formula")) {
    columns_by_formula(formula, if (!missing(data)) data)
  } else {
    columns_as_given(
      if (!missing(x)) {
        x
      } else if (!missing(formula)) {
        formula
      },
      if (!missing(y)) {
        y
      } else if (!missing(data)) {
        data
      } else if (!missing(x) && !missing(formula)) {
        formula
      }
    )
  }
  molded <- mold_rows(given)
  encoders <- lapply(molded$predictors, function(column) column_encoder(plain_column(column, "")))
  inputs <- encode_predictors(lapply(molded$predictors, plain_column, ""), encoders)
  targets <- encode_outcomes(molded$outcomes)
  is_classifier <- !is.null(targets$decoder$levels)
  model <- dense_net(
    c(nrow(inputs), hidden, length(targets$decoder$levels %||% targets$decoder$names)),
    activation,
    dropout
  )
  settings <- mlp_settings(ncol(inputs), list(...))
  settings$loss <- settings$loss %||%
    if (is_classifier) ag_softmax_cross_entropy_loss else ag_mse_loss
  optimizer <- optimizer_adamw(
    model,
    check_nonnegative(learn_rate, "learn_rate"),
    weight_decay = check_nonnegative(penalty %||% min(1, 300 / ncol(inputs)), "penalty")
  )
  history <- call_with(ag_fit, c(list(model, inputs, targets$y, optimizer = optimizer), settings))
  hardhat::new_model(
    format = 1L,
    model = ag_eval(model),
    history = history,
    rows = ncol(inputs),
    terms = given$terms,
    columns = given$columns,
    encoders = encoders,
    decoder = targets$decoder,
    blueprint = molded$blueprint,
    class = "ag_mlp"
  )
}

require_package <- function(package, user) {
  if (!requireNamespace(package, quietly = TRUE)) {
    abort("value", "%s needs the %s package. Run install.packages(\"%s\").", user, package, package)
  }
}

as_table <- function(x, name) {
  if (!is.data.frame(x) && !is.matrix(x)) {
    refuse(x, name, "a data frame or a matrix, with a row for each sample", FALSE)
  }
  table <- as.data.frame(x)
  if (!has_distinct_names(table)) {
    abort("value", "Each column of `%s` needs a name of its own.", name)
  }
  table
}

require_columns <- function(table, wanted, name) {
  absent <- setdiff(wanted, names(table))
  if (length(absent) > 0L) {
    abort(
      "value",
      "`%s` lacks the %s %s.",
      name,
      if (length(absent) > 1L) "columns" else "column",
      toString(sprintf("`%s`", absent), width = 200)
    )
  }
}

# Each gives the `predictors` and `outcomes`, the `columns` that new data needs, and any `terms`.
columns_as_given <- function(x, y) {
  predictors <- as_table(x, "x")
  if (is.null(y) || NROW(y) != nrow(predictors)) {
    abort("shape", "`x` has %d rows, but `y` has %d.", nrow(predictors), NROW(y))
  }
  list(predictors = predictors, outcomes = plain_outcomes(y), columns = names(predictors))
}

columns_by_formula <- function(formula, data) {
  data <- as_table(data, "data")
  if (length(formula) != 3L) {
    abort("value", "`formula` has no outcome. Write one before the `~`.")
  }
  home <- environment(formula) %||% globalenv()
  is_constant <- function(name) exists(name, home) && !is.function(get(name, home))
  require_columns(data, Filter(Negate(is_constant), setdiff(all.vars(formula), ".")), "data")
  outcomes <- outcome_expressions(formula[[2L]])
  values <- lapply(outcomes, eval, data, home)
  names(values) <- vapply(
    outcomes,
    function(code) if (is.name(code)) as.character(code) else deparse1(code),
    ""
  )

  whole <- stats::terms(formula, data = data)
  uses <- attr(whole, "factors")
  variables <- if (length(uses) > 0L) as.list(attr(whole, "variables"))[-1L][rowSums(uses) > 0]
  right <- Reduce(function(sum, variable) call("+", sum, variable), variables, 0)
  frame <- stats::model.frame(eval(call("~", right), home), data, na.action = stats::na.pass)
  # The caller's variables would be saved with the fit; only those that the terms name are kept.
  terms <- attr(frame, "terms")
  borrowed <- Filter(
    function(name) exists(name, home) && !identical(get(name, home), get0(name, topenv(home))),
    setdiff(all.names(right), names(data))
  )
  environment(terms) <- list2env(mget(borrowed, home, inherits = TRUE), parent = topenv(home))
  list(
    predictors = frame,
    outcomes = plain_outcomes(
      if (length(values) == 1L && is.matrix(values[[1L]])) values[[1L]] else list2DF(values)
    ),
    columns = intersect(all.vars(right), names(data)),
    terms = terms
  )
}

outcome_expressions <- function(code) {
  is_list <- is.call(code) &&
    (identical(code[[1L]], quote(cbind)) || identical(code[[1L]], quote(`+`)))
  if (is_list) do.call(c, lapply(unname(as.list(code)[-1L]), outcome_expressions)) else list(code)
}

mold_rows <- function(given) {
  kept <- stats::complete.cases(given$outcomes)
  if (length(given$predictors) == 0L || !any(kept)) {
    abort(
      "value",
      "There is nothing to learn from: no %s.",
      if (any(kept)) "predictor" else "row has an outcome"
    )
  }
  if (!all(kept)) {
    message(sprintf("Dropped %d of %d rows, which have no outcome.", sum(!kept), length(kept)))
  }
  if (is.factor(given$outcomes[[1L]]) && nlevels(given$outcomes[[1L]]) < 2L) {
    abort("value", "The outcome has only one class, so there is nothing to tell apart.")
  }
  predictors <- plain_columns(given$predictors)[kept, , drop = FALSE]
  molded <- hardhat::mold(numbered(predictors), numbered(given$outcomes[kept, , drop = FALSE]))
  list(
    predictors = stats::setNames(as.list(molded$predictors), names(predictors)),
    outcomes = stats::setNames(as.data.frame(molded$outcomes), names(given$outcomes)),
    blueprint = molded$blueprint
  )
}

# hardhat refuses some names that data frames may have, such as `..1`, so it sees only numbers.
numbered <- function(frame) stats::setNames(frame, sprintf("column_%d", seq_along(frame)))

dense_net <- function(widths, activation, dropout) {
  depth <- length(widths) - 1L
  layers <- lapply(seq_len(depth), function(i) {
    c(
      list(ag_linear(widths[[i]], widths[[i + 1L]], if (i < depth) activation)),
      if (i < depth && dropout > 0) list(ag_dropout(dropout))
    )
  })
  ag_sequential(do.call(c, layers))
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
  } else if (rows >= 1000) {
    min(0.15, 2000 / rows)
  }
  settings <- if (isTRUE(validation > 0)) {
    list(validation = validation, epochs = 200, patience = 20)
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

#' @rdname ag_mlp
#' @export
predict.ag_mlp <- function(object, new_data, type = NULL, ...) {
  require_package("hardhat", "predict() for ag_mlp()")
  decoder <- object$decoder
  types <- if (is.null(decoder$levels)) "numeric" else c("class", "prob")
  type <- check_choice(type %||% types[[1L]], "type", types)
  table <- as_table(if (missing(new_data)) new_data_in(...) else new_data, "new_data")
  require_columns(table, object$columns, "new_data")
  frame <- if (is.null(object$terms)) {
    table[object$columns]
  } else {
    stats::model.frame(object$terms, table, na.action = stats::na.pass)
  }
  is_text <- vapply(
    names(frame),
    function(name) is.logical(frame[[name]]) && !is.null(object$encoders[[name]]$levels),
    NA
  )
  frame[is_text] <- lapply(frame[is_text], as.character)
  columns <- with_training_types(plain_columns(frame), object$encoders)
  require_columns(columns, names(object$encoders), "new_data")
  forged <- hardhat::forge(numbered(columns[names(object$encoders)]), object$blueprint)$predictors
  forged <- stats::setNames(lapply(forged, plain_column, ""), names(object$encoders))
  out <- predict.ag_layer(
    object$model,
    encode_predictors(forged, object$encoders),
    batch_size = 4096L
  )
  if (type == "numeric") {
    values <- t(out * decoder$spread + decoder$center)
    colnames(values) <- if (ncol(values) == 1L) ".pred" else paste0(".pred_", decoder$names)
    return(tibble::as_tibble(values))
  }
  best <- max.col(t(out), "first")
  if (type == "class") {
    return(hardhat::spruce_class(factor(decoder$levels[best], decoder$levels)))
  }
  weights <- exp(t(out) - out[cbind(best, seq_along(best))])
  hardhat::spruce_prob(decoder$levels, weights / rowSums(weights))
}

#' @export
print.ag_mlp <- function(x, ...) {
  decoder <- x$decoder
  dense <- Filter(function(layer) inherits(layer, "ag_linear"), x$model$layers)
  cat(sprintf(
    "<ag_mlp for %s, from %s and %s>\nLayers: %s, with %s parameters\n",
    if (is.null(decoder$levels)) {
      paste("regression of", toString(decoder$names, width = 40))
    } else {
      sprintf("classification into %d classes", length(decoder$levels))
    },
    counted(length(x$encoders), "predictor"),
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
  plot.ag_history(x$history, ...)
  invisible(x)
}
