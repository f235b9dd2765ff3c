# What an engine says of itself.

#' @rdname ag_inference
#' @export
ag_inference_stats <- function(engine) {
  if (!inherits(engine, "ag_inference")) {
    refuse(engine, "engine", "a result of ag_inference()", FALSE)
  }
  totals <- as.list(engine$.totals)
  structure(
    list(
      total_inferences = totals$samples,
      total_batches = totals$batches,
      avg_batch_size = totals$samples / max(totals$batches, 1),
      total_time_us = 1e6 * totals$seconds,
      avg_time_per_sample_us = 1e6 * totals$seconds / max(totals$samples, 1)
    ),
    class = "ag_inference_stats"
  )
}

#' @export
print.ag_inference_stats <- function(x, ...) {
  values <- vapply(x, function(value) with_commas(round(value, 1)), "")
  cat(paste(format(names(x)), format(values, justify = "right")), sep = "\n")
  invisible(x)
}

#' @export
format.ag_inference <- function(x, ...) {
  sprintf(
    "ag_inference%s, %s on the %s, batches of %d",
    if (is.null(x$name)) "" else sprintf(" \"%s\"", x$name),
    dtype_of(x$.anchor),
    toupper(device_of(x$.anchor)),
    x$batch_size
  )
}

#' @export
print.ag_inference <- function(x, ...) {
  cat("<", format(x), ">\n", sep = "")
  invisible(x)
}

#' @rdname ag_inference
#' @export
summary.ag_inference <- function(object, input_shape = object$input_shape, ...) {
  is_open <- (missing(input_shape) || is_shape(input_shape)) && anyNA(unlist(input_shape))
  if (missing(input_shape) && is.list(input_shape) && !is_open) {
    input_shape <- lapply(input_shape, made_up_sample, object$model)
  }
  rows <- summary.ag_layer(object$model, if (!is_open) input_shape, ...)
  structure(rows, title = format(object))
}
