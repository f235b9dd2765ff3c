# Compares the file of a fit with predict(), before it is put in place.

# Each trial has `rows`, and the columns that are `wanted` for them.
fit_trials <- function(fit, ports, example, dynamic, asked) {
  trial <- function(rows) list(rows = rows, wanted = predicted_for_check(fit, rows, asked))
  if (is.null(example)) {
    return(withCallingHandlers(list(trial(made_up_rows(fit, ports))), error = function(error) {
      if (!is.null(error[["term"]])) {
        abort("value", "Give some rows as `example`. On made-up ones, %s", conditionMessage(error))
      }
    }))
  }
  count <- nrow(as_table(example, "example"))
  if (count == 0L) {
    abort("shape", "`example` must have at least one row.")
  }
  without_null(list(
    trial(if (dynamic) some_rows(example, seq_len(min(count, 256L))) else example),
    # A formula's function may refuse these.
    if (dynamic) tryCatch(trial(made_up_rows(fit, ports)), vulkgrad_value_error = \(unused) NULL)
  ))
}

# They have gaps and unseen levels.
made_up_rows <- function(fit, ports) {
  encoder <- fit[["encoder"]]
  columns <- map_named(ports, function(port, name) {
    if (port$kind == "text") {
      return(as.character(port$values)[round(seq(1, length(port$values), length.out = 7L))])
    }
    x <- c(0.25, 0.5, 1, 2, 3, 0, NA)[(0:6 + match(name, names(ports))) %% 7L + 1L]
    place <- match(name, encoder$numbers[encoder$varying])
    if (port$kind %in% c("binary", "logical")) {
      x <- round(x) %% 2
    } else if (!is.na(place)) {
      x <- (encoder$center[[place]] + (x - 1) * encoder$spread[[place]]) / plain_per_unit(port)
    }
    if (!is.null(port$width)) {
      x <- matrix(
        rep_len(x[!is.na(x)], 7L * port$width),
        7L,
        dimnames = list(NULL, port[["names"]])
      )
    }
    switch(
      port$kind,
      date = .Date(x),
      time = .POSIXct(x, port$zone),
      duration = .difftime(x, port$units, port$class),
      x
    )
  })
  if (is_whole_matrix(ports)) columns[[1L]] else as_frame(columns, 7L)
}

# list2DF() takes no matrix as a column.
as_frame <- function(columns, count) {
  structure(columns, row.names = .set_row_names(count), class = "data.frame")
}

predicted_for_check <- function(fit, rows, asked) {
  offset <- if (isTRUE(fit$design$takes_offset)) list(offset = offsets_for_check(nrow(rows)))
  each <- lapply(asked$types, function(type) {
    arguments <- c(list(fit, rows, type = type), asked$settings, offset)
    found <- as.list(suppressWarnings(call_with(stats::predict, arguments)))
    if (type == "survival") list(lapply(found$.pred, `[[`, ".pred_survival")) else found
  })
  do.call(c, each)
}

offsets_for_check <- function(count) sin(seq_len(count))

check_fit_read_back <- function(parts, trials) {
  written <- read_back(parts, "f64")
  for (trial in trials) {
    rows <- as_table(trial$rows, "example")
    if (is_whole_matrix(.subset2(written, ".graph")$inputs)) {
      rows <- as_frame(list(input = as.matrix(rows)), nrow(rows))
    }
    rows$.offset <- offsets_for_check(nrow(rows))
    found <- parts_in(predict.ag_onnx(written, rows, nrow(rows)))
    # Rounding may tip a class.
    for (i in which(!vapply(trial$wanted, is.factor, NA))) {
      if (!is_near_result(found[[i]], unlist(trial$wanted[[i]]), 0.01)) {
        refuse_to_write("the file differs from predict(). Compute the formula's terms as columns")
      }
    }
  }
}
