#' Fits to tables in pins and vetiver
#'
#' A fit of [ag_tabular()] or [ag_mlp()] is ordinary data, so `pins::pin_write()` stores it as it
#' is. `vetiver::vetiver_model()` takes such a fit, or a workflow or an mlr3 learner that holds one,
#' and needs no `prototype_data`.
#'
#' `vetiver::vetiver_api()` passes its other arguments, such as `type = "prob"` or
#' `interval = "prediction"`, to `predict()`. A request must name every column, and may hold gaps
#' and new levels. Dates and times are in ISO 8601; a time with no zone is in that of the training
#' data. Durations are numbers in the training data's unit.
#' @examplesIf requireNamespace("vetiver", quietly = TRUE)
#' fit <- ag_tabular(mpg ~ wt + hp, mtcars, effort = 0.1)
#' board <- pins::board_temp()
#' vetiver::vetiver_pin_write(board, vetiver::vetiver_model(fit, "cars"))
#' model <- vetiver::vetiver_pin_read(board, "cars")
#' predict(model, head(mtcars))
#' # To serve it: plumber::pr_run(vetiver::vetiver_api(plumber::pr(), model), port = 8080)
#' @name vulkgrad-vetiver
NULL

#' @exportS3Method vetiver::vetiver_create_description
vetiver_create_description.ag_tabular <- function(model) {
  sprintf("A vulkgrad ensemble of nets for %s", outcome_words(current_tabular(model)$decoder))
}

#' @exportS3Method vetiver::vetiver_create_description
vetiver_create_description.ag_mlp <- function(model) {
  sprintf("A vulkgrad net for %s", if (is.null(model$decoder$levels)) "regression" else "classes")
}

#' @exportS3Method vetiver::vetiver_create_meta
vetiver_create_meta.ag_tabular <- function(model, metadata) {
  recipe <- model$blueprint$recipe
  steps <- if (!is.null(recipe)) generics::required_pkgs(recipe)
  vetiver::vetiver_meta(metadata, required_pkgs = unique(c("hardhat", "vulkgrad", steps)))
}

#' @exportS3Method vetiver::vetiver_create_meta
vetiver_create_meta.ag_mlp <- vetiver_create_meta.ag_tabular

#' @exportS3Method vetiver::vetiver_ptype
vetiver_ptype.ag_tabular <- function(model, ...) {
  fit <- current_tabular(model)
  fit$blueprint$ptypes$predictors %||% empty_table(fit$types)
}

#' @exportS3Method vetiver::vetiver_ptype
vetiver_ptype.ag_mlp <- function(model, ...) empty_table(current_mlp(model)$types)

#' @exportS3Method vetiver::handler_predict
handler_predict.ag_tabular <- function(vetiver_model, ...) {
  function(req) {
    predict(vetiver_model$model, request_table(req$body, vetiver_model$prototype), ...)
  }
}

#' @exportS3Method vetiver::handler_predict
handler_predict.ag_mlp <- handler_predict.ag_tabular

empty_table <- function(types) tibble::new_tibble(lapply(types, empty_column), nrow = 0L)

# Text has no levels here, since the fit takes new ones.
empty_column <- function(type) {
  if (!is.null(type$inner)) {
    return(empty_table(type$inner))
  }
  column <- switch(
    type$kind,
    text = character(),
    date = .Date(double()),
    time = .POSIXct(double(), type$zone),
    duration = .difftime(double(), type$units),
    logical = ,
    other = logical(),
    double()
  )
  if (is.null(type$width)) {
    return(column)
  }
  matrix(column, 0L, type$width, dimnames = list(NULL, type$names))
}

# The parsed JSON of a request, with the columns of the `prototype`.
request_table <- function(body, prototype) {
  if (!is.data.frame(body)) {
    body <- list2DF(lapply(body, function(column) column %||% NA))
  }
  require_columns(names(body), names(prototype), "request")
  for (name in names(prototype)) {
    body[[name]] <- request_column(body[[name]], prototype[[name]], name)
  }
  body
}

request_column <- function(x, like, name) {
  if (is.data.frame(like)) {
    request_table(x, like)
  } else if (is.matrix(like)) {
    if (is.list(x) && !is.data.frame(x)) do.call(rbind, x) else x
  } else if (inherits(like, "difftime")) {
    .difftime(request_column(x, double(), name), units(like), class(like))
  } else if (inherits(like, "POSIXct") && is.character(x)) {
    request_times(x, c(attr(like, "tzone"), "")[[1L]], name)
  } else {
    column <- function(values) stats::setNames(list2DF(list(values)), name)
    vetiver::vetiver_type_convert(column(x), column(like))[[1L]]
  }
}

# vetiver's client writes a time by its own clock, and its server would read that as UTC.
request_times <- function(text, zone, name) {
  text[text %in% c("", "NA")] <- NA
  plain <- sub("([+-][0-9]{2}):([0-9]{2})$", "\\1\\2", sub("Z$", "+0000", sub("T", " ", text)))
  plain <- sub("^([0-9-]{10})$", "\\1 00:00", plain)
  plain <- sub("( [0-9]{2}:[0-9]{2})($|[+-])", "\\1:00\\2", plain)
  is_local <- grepl(":[0-9.]+$", plain)
  formats <- paste0("%Y-%m-%d %H:%M:%OS", ifelse(is_local, "", "%z"))
  times <- as.POSIXct(plain, zone, format = formats)
  unread <- text[is.na(times) & !is.na(text)]
  if (length(unread) > 0L) {
    abort("value", 'The column `%s` needs times in ISO 8601, not "%s".', name, unread[[1L]])
  }
  times
}
