#' @rdname ag_mlp
#' @export
predict.ag_mlp <- function(object, new_data, type = NULL, ...) {
  require_package("hardhat", "predict() for ag_mlp()")
  object <- current_mlp(object)
  decoder <- object$decoder
  types <- if (is.null(decoder$levels)) "numeric" else c("class", "prob")
  type <- check_choice(type %||% types[[1L]], "type", types)
  warn_of_ignored(
    setdiff(...names() %||% character(...length()), if (missing(new_data)) "newdata"),
    "it takes only `new_data` and `type`, and gives no intervals"
  )
  new_data <- if (missing(new_data)) new_data_in(...) else new_data
  given <- new_predictors(object, new_data, object$predictors)
  inputs <- if (is.null(object[["encoder"]])) {
    format_2_inputs(given$predictors, object$encoders)
  } else {
    mlp_inputs(given$predictors, object$encoder, given$rows)
  }
  out <- predict.ag_layer(object$model, inputs, batch_size = 4096L)
  warn_of_rows_without(t(out), "a value is too large for the net. Look for a code or a wrong unit")
  if (type == "numeric") {
    values <- t(out * decoder$spread + decoder$center) + (given$offset %||% 0)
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

warn_of_ignored <- function(ignored, reason) {
  if (length(ignored) > 0L) {
    warn(
      "value",
      "predict() ignores %s: %s.",
      toString(ifelse(nzchar(ignored), sprintf("`%s`", ignored), "an unnamed argument")),
      reason
    )
  }
}

warn_of_rows_without <- function(values, cause) {
  rows <- which(!is.finite(rowSums(values)))
  if (length(rows) > 0L) {
    warn(
      "data",
      "There is no prediction for %s, first row %d, where %s.",
      counted(length(rows), "row"),
      rows[[1L]],
      cause
    )
  }
}

# The flat `predictors` of new data, which must include those `wanted`; any `offset`; and the count
# of `rows`.
new_predictors <- function(object, new_data, wanted) {
  design <- object$design
  table <- as_table(new_data, "new_data")
  if (length(design$outside) > 0L) {
    abort("value", "This fit cannot predict for `new_data`: %s", outside_advice(design$outside))
  }
  require_columns(names(table), object$columns, "new_data")
  if (is.null(colnames(new_data)) && isTRUE(ncol(table) != design$unnamed_width)) {
    abort(
      "shape",
      "`x` had %s with no names, but `new_data` has %d.",
      counted(design$unnamed_width, "column"),
      ncol(table)
    )
  }
  columns <- columns_as_in_training(.subset(table, object$columns), object$types)
  values <- list()
  if (length(design$calls) > 0L) {
    warn_of_unseen_codes(design$calls, columns, object$types)
    values <- computed_values(design$calls, columns, design$scope %||% baseenv(), nrow(table))
    shapes <- design$shapes[names(values)]
    values[seq_along(shapes)] <- lapply(seq_along(shapes), function(i) {
      with_training_shape(values[[i]], shapes[[i]], names(values)[[i]])
    })
  }
  predictors <- plain_columns(design_variables(design, columns, values))
  require_columns(names(predictors), wanted, "new_data")
  offset <- if (length(values) > 0L) total_offset(design, values, length(object$decoder$names))
  list(predictors = predictors, offset = new_offset(offset, design$offsets), rows = nrow(table))
}

new_offset <- function(offset, labels) {
  if (!is.null(offset)) {
    offset[!is.finite(offset)] <- NA
    warn_of_rows_without(offset, paste(backticked(labels), "is missing. Fill it in"))
  }
  offset
}

# A call such as as.numeric(f) turns a level into a code, so the encoders never see that it is new.
warn_of_unseen_codes <- function(calls, columns, types) {
  reads_codes <- function(code) {
    functions <- names_looked_up(code)$functions
    any(c("as.numeric", "as.double", "as.integer", "unclass") %in% functions) &&
      !any(c("as.character", "levels") %in% functions)
  }
  for (i in which(names(columns) %in% values_looked_up(Filter(reads_codes, calls)))) {
    unseen <- if (!is.null(types[[i]]$levels)) setdiff(levels(columns[[i]]), types[[i]]$levels)
    if (length(unseen) > 0L) {
      warn(
        "data",
        "The column `%s` has levels that training did not see, so their codes mean nothing: %s.",
        names(columns)[[i]],
        toString(unseen, width = 60)
      )
    }
  }
}
