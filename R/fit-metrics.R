# What a fit measures after each epoch.

# `mean` gives a batch's mean of something, and `finish` turns the mean over all into the metric.
known_metrics <- list(
  accuracy = list(
    mean = function(out, y, fit) batch_accuracy(out, y, fit),
    finish = identity,
    counts_hits = TRUE
  ),
  rmse = list(mean = function(out, y, fit) ag_mse_loss(out, y), finish = sqrt),
  mae = list(mean = function(out, y, fit) ag_l1_loss(out, y), finish = identity)
)

# A named list of the user's functions and of elements of `known_metrics`.
check_metrics <- function(metrics) {
  metrics <- if (is.function(metrics)) list(metrics) else as.list(metrics)
  labels <- names(metrics) %||% character(length(metrics))
  for (i in seq_along(metrics)) {
    if (!is.function(metrics[[i]])) {
      known <- check_choice(metrics[[i]], "metrics", names(known_metrics))
      labels[[i]] <- if (nzchar(labels[[i]])) labels[[i]] else known
      metrics[[i]] <- known_metrics[[known]]
    }
  }
  if (
    !all(nzchar(labels)) ||
      anyDuplicated(c("epoch", "loss", "val_loss", labels, sprintf("val_%s", labels)))
  ) {
    abort("value", "Each function in `metrics` needs a name, and no two columns may have the same.")
  }
  structure(metrics, names = labels)
}

# With a list of targets, a known metric becomes one for each target that it suits.
metrics_for_targets <- function(metrics, y) {
  if (!is.list(y)) {
    return(metrics)
  }
  concatenated(lapply(seq_along(metrics), function(i) {
    metric <- metrics[[i]]
    if (is.function(metric)) {
      return(metrics[i])
    }
    suits <- function(part) {
      is_class <- function() dtype_of(part) == "i32" || is_whole(read_data(part))
      !is.list(part) && if (isTRUE(metric$counts_hits)) is_class() else is.null(levels_of(part))
    }
    places <- which(vapply(y, suits, NA))
    if (length(places) == 0L) {
      abort("value", "The metric `%s` suits none of the targets in `y`.", names(metrics)[[i]])
    }
    labels <- paste0(names(metrics)[[i]], "_", names_or_positions(y)[places])
    stats::setNames(lapply(places, metric_of_target, metric, names(y)), labels)
  }))
}

metric_of_target <- function(place, metric, labels) {
  force(place)
  output_in <- function(out) {
    key <- if (isTRUE(labels[place] %in% names(out))) labels[[place]] else place
    if (!is.list(out) || (is.numeric(key) && key > length(out))) {
      abort(
        "shape",
        "A named metric needs an output for each target, but the model gave %s. %s",
        describe(out),
        "Give a function in `metrics`."
      )
    }
    out[[key]]
  }
  alone <- NULL
  mean <- function(out, y, fit) {
    alone <<- alone %||% fit_of_target(fit, place, output_in)
    out <- output_in(out)
    y <- y[[place]]
    fits <- length(out) %in% (length(y) * c(1, if (isTRUE(metric$counts_hits)) dim_of(out)[[1L]]))
    if (fits) metric$mean(out, y, alone) else ag_tensor(NA_real_)
  }
  list(mean = mean, finish = metric$finish)
}

# What a metric would know of a fit that had only this target. The loss is of them all.
fit_of_target <- function(fit, place, output_in) {
  narrow <- function(samples) {
    if (!is.null(samples$data)) samples$data$y <- samples$data$y[[place]]
    samples
  }
  model <- fit$model
  list2env(parent = emptyenv(), list(
    model = ag_module(function(self, x) output_in(model$forward(x)), whole = model),
    optimizer = fit$optimizer,
    train = narrow(fit$train),
    validation = narrow(fit$validation),
    held_out = fit$held_out
  ))
}

# The column that a plateau schedule watches.
monitored_column <- function(fit) {
  monitor <- fit$scheduler$monitor
  if (is.null(monitor) && fit$scheduler$mode == "max") {
    abort("value", "A plateau schedule with `mode = \"max\"` needs a metric as its `monitor`.")
  }
  is_validated <- !is.null(fit$validation)
  columns <- c(if (is_validated) "val_loss", "loss", metric_columns(fit)[-1L])
  check_choice(monitor %||% columns[[1L]], "monitor", columns)
}

metric_columns <- function(fit) {
  labels <- names(fit$metrics)
  c("val_loss", rbind(labels, if (!is.null(fit$validation)) sprintf("val_%s", labels)))
}

# A named vector of the columns after `loss`.
evaluate_epoch <- function(fit) {
  found <- c(val_loss = NA_real_)
  if (is.null(fit$validation) && length(fit$metrics) == 0L) {
    return(found)
  }
  with_mode(fit$model, FALSE, {
    found <- c(found, measure(fit, fit$train, fit$metrics))
    if (!is.null(fit$validation)) {
      held <- measure(fit, fit$validation, fit$metrics, with_loss = TRUE)
      found[sprintf("val_%s", names(held))] <- held
    }
  })
  found[metric_columns(fit)]
}

# With no gradients to hold, a batch can be larger than in training.
least_evaluation_batch <- 128L

# Calls `visit(batch, size)` for each batch in order. None has more samples than `room()`.
for_each_measured_batch <- function(fit, samples, room, visit) {
  if (is_streamed(samples)) {
    visit_copy <- function(batch, size) visit(own_tensors(batch), size)
    return(for_each_drawn_batch(samples$stream, visit_copy))
  }
  ids <- position_ids(samples)
  batch_size <- min(max(fit$batch_size, least_evaluation_batch), 4 * fit$batch_size)
  done <- 0L
  while (done < length(ids)) {
    size <- as.integer(min(batch_size, length(ids) - done, room()))
    visit(pick_samples(samples$data, .Call(C_slice, ids, 1L, done + 1L, size), state$device), size)
    done <- done + size
  }
}

# The metrics of these samples, and perhaps their `loss`.
measure <- function(fit, samples, metrics, with_loss = FALSE) {
  if (length(metrics) == 0L && !with_loss) {
    return(NULL)
  }
  by_batch <- !vapply(metrics, is.function, NA)
  count <- if (is_streamed(samples)) NA else length(samples$positions)
  whole_loss <- if (with_loss) new_whole_loss(fit, count)
  tallies <- lapply(metrics, function(unused) new_tally(count))
  kept <- list()
  seen <- 0
  room <- whole_loss$room %||% function() Inf
  for_each_measured_batch(fit, samples, room, function(batch, size) {
    out <- fit$model$forward(batch$x)
    if (with_loss) {
      whole_loss$add(out, batch, size)
    }
    for (i in which(by_batch)) {
      add_to_tally(tallies[[i]], metrics[[i]]$mean(out, batch$y, fit), size)
    }
    if (!all(by_batch)) {
      kept[[length(kept) + 1L]] <<- list(out = out, y = batch$y)
    }
    seen <<- seen + size
  })
  whole <- if (!all(by_batch)) join_batches(kept)
  values <- vapply(stats::setNames(nm = as.character(names(metrics))), FUN.VALUE = 0, \(name) {
    if (by_batch[[name]]) {
      metrics[[name]]$finish(tally_value(tallies[[name]], seen))
    } else {
      checked_metric(metrics[[name]](whole$out, whole$y), name)
    }
  })
  c(values, loss = if (with_loss) whole_loss$value(seen))
}

checked_metric <- function(value, name) {
  if (length(value) != 1L || !(is.numeric(value) || is_ag_tensor(value))) {
    abort("type", "The metric `%s` must give one number, not %s.", name, describe(value))
  }
  as.double(value)
}
