# What a fit measures after each epoch.

# `mean` gives a batch's mean of something, and `finish` turns the mean over all into the metric.
known_metrics <- list(
  accuracy = list(mean = function(out, y, fit) batch_accuracy(out, y, fit), finish = identity),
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
      whole_loss <- new_whole_loss(fit, length(fit$validation$positions))
      held <- c(measure(fit, fit$validation, fit$metrics, whole_loss), loss = whole_loss$value())
      found[sprintf("val_%s", names(held))] <- held
    }
  })
  found[metric_columns(fit)]
}

# With no gradients to hold, a batch can be larger than in training.
least_evaluation_batch <- 128L

# The metrics of these samples. A `whole_loss` gets each batch as well.
measure <- function(fit, samples, metrics, whole_loss = NULL) {
  if (length(metrics) == 0L && is.null(whole_loss)) {
    return(NULL)
  }
  by_batch <- !vapply(metrics, is.function, NA)
  ids <- position_ids(samples)
  count <- length(ids)
  tallies <- lapply(metrics, function(unused) new_tally(count))
  kept <- list()
  batch_size <- min(max(fit$batch_size, least_evaluation_batch), 4 * fit$batch_size)
  done <- 0L
  while (done < count) {
    size <- as.integer(min(batch_size, count - done, if (!is.null(whole_loss)) whole_loss$room()))
    batch <- pick_samples(samples$data, .Call(C_slice, ids, 1L, done + 1L, size), state$device)
    out <- fit$model$forward(batch$x)
    if (!is.null(whole_loss)) {
      whole_loss$add(out, batch$y, size)
    }
    for (i in which(by_batch)) {
      add_to_tally(tallies[[i]], metrics[[i]]$mean(out, batch$y, fit), size)
    }
    if (!all(by_batch)) {
      kept[[length(kept) + 1L]] <- list(out = out, y = batch$y)
    }
    done <- done + size
  }
  whole <- if (!all(by_batch)) join_batches(kept)
  vapply(stats::setNames(nm = as.character(names(metrics))), FUN.VALUE = 0, function(name) {
    if (by_batch[[name]]) {
      metrics[[name]]$finish(tally_value(tallies[[name]]))
    } else {
      checked_metric(metrics[[name]](whole$out, whole$y), name)
    }
  })
}

checked_metric <- function(value, name) {
  if (length(value) != 1L || !(is.numeric(value) || is_ag_tensor(value))) {
    abort("type", "The metric `%s` must give one number, not %s.", name, describe(value))
  }
  as.double(value)
}
