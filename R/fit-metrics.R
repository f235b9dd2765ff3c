# What a fit measures after each epoch.

# `mean` gives a batch's mean of something, and `finish` turns the mean over all into the metric.
known_metrics <- list(
  accuracy = list(
    mean = function(out, y, fit) ag_mean(widened(is_hit(out, y, fit))),
    finish = identity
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

metric_columns <- function(fit) {
  labels <- names(fit$metrics)
  c("val_loss", rbind(labels, if (!is.null(fit$validation)) sprintf("val_%s", labels)))
}

is_hit <- function(out, y, fit) {
  classes <- dim_of(out, "the model's output")[[1L]]
  if (classes > 1L && same_extents(dim_of(y), dim_of(out))) {
    return(ag_cast(ag_argmax(out), "f32") == ag_argmax(y))
  }
  if (is.null(fit$first_id)) {
    largest <- as.double(ag_max(ag_cast(fit$train$data$y, "f32")))
    fit$first_id <- as.integer(!is.null(levels_of(y)) || largest == max(classes, 2L))
  }
  last <- utils::tail(c(list(NULL), chain_of(fit$model)), 1L)[[1L]]
  is_probability <- identical(last, ag_sigmoid) ||
    (is.environment(last) && identical(last$activation %||% last$name, "sigmoid"))
  predicted <- if (classes == 1L) {
    (widened(out) > 0.5 * is_probability) + fit$first_id
  } else {
    ag_cast(ag_argmax(out, base = fit$first_id), "f32")
  }
  predicted == reshape(y, dim_of(predicted))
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
      loss <- list(mean = function(out, y, fit) checked_loss(fit$loss(out, y)), finish = identity)
      held <- measure(fit, fit$validation, c(list(loss = loss), fit$metrics))
      found[sprintf("val_%s", names(held))] <- held
    }
  })
  found[metric_columns(fit)]
}

# With no gradients to hold, a batch can be larger than in training.
least_evaluation_batch <- 128L

measure <- function(fit, samples, metrics) {
  if (length(metrics) == 0L) {
    return(NULL)
  }
  by_batch <- !vapply(metrics, is.function, NA)
  totals <- lapply(metrics, function(unused) new_total())
  kept <- list()
  batch_size <- min(max(fit$batch_size, least_evaluation_batch), 4 * fit$batch_size)
  for_each_batch(position_ids(samples), batch_size, function(positions, count) {
    batch <- pick_samples(samples$data, positions, state$device)
    out <- fit$model$forward(batch$x)
    for (i in which(by_batch)) {
      add_to_total(totals[[i]], metrics[[i]]$mean(out, batch$y, fit), count)
    }
    if (!all(by_batch)) {
      kept[[length(kept) + 1L]] <<- c(list(out = out), y = batch$y)
    }
  })
  whole <- if (!all(by_batch)) join_outputs(kept)
  vapply(stats::setNames(nm = names(metrics)), FUN.VALUE = 0, function(name) {
    if (by_batch[[name]]) {
      return(metrics[[name]]$finish(as.double(totals[[name]]) / length(samples$positions)))
    }
    value <- metrics[[name]](
      whole$out,
      if (!is.null(whole$y)) with_levels_of(whole$y, samples$data$y)
    )
    if (length(value) != 1L || !(is.numeric(value) || is_ag_tensor(value))) {
      abort("type", "The metric `%s` must give one number, not %s.", name, describe(value))
    }
    as.double(value)
  })
}
