# A set of samples is a list of `data` (see R/samples.R) and the `positions` in it that belong to
# the set. The data is on the default device if it fits. A function's batches have a `stream` too.

# `given` has the user's `x`, `y`, `weights` and `steps_per_epoch`.
prepare_samples <- function(fit, given, validation) {
  fit$train <- new_samples(given, "x")
  fit$shuffles <- !is_lbfgs(fit$optimizer)
  if (is_stock_loader(given$x)) {
    fit$batch_size <- given$x$batch_size
    fit$drops_last <- given$x$drop_last && fit$shuffles
    fit$shuffles <- given$x$shuffle && fit$shuffles
  }
  if (is.function(validation) || is_loader(validation)) {
    fit$validation <- new_samples(list(x = validation), "validation")
  } else if (has_parts(validation) && length(validation) %in% 1:3) {
    fit$validation <- new_samples(by_role(validation), "validation")
  } else if (!is.null(validation)) {
    hold_out_share(fit, validation)
  }
  fit$batch_size <- fit$batch_size %||% max(1L, length(fit$train$positions))
  if (!is_streamed(fit$train)) {
    meet_samples(fit)
  }
}

hold_out_share <- function(fit, validation) {
  if (!is.numeric(validation)) {
    refuse(validation, "validation", "a fraction, `list(x, y)`, a loader or a function", FALSE)
  }
  share <- check_number(validation, "validation", 0, 1, open = "max")
  if (is_streamed(fit$train) && share > 0) {
    abort("value", "No fraction can be held out of a function's batches. Give `validation` data.")
  }
  count <- length(fit$train$positions)
  held <- ceiling(count * share - 1e-9)
  if (held > 0 && held >= count) {
    abort("value", "`validation` would hold out all %d samples.", count)
  }
  if (held > 0) hold_out(fit, sort(sample.int(count, held)))
}

# What hangs on the form of the training data. A stream shows that only when training starts.
meet_samples <- function(fit) {
  if (is_streamed(fit$train)) {
    fit$train <- peek_at(fit$train)
  }
  data <- fit$train$data
  if (is_streamed(fit$validation)) {
    assign("model_batch", data, fit$validation$stream)
  } else if (!is.null(fit$validation)) {
    fit$validation$data <- arranged_like(fit$validation$data, data, "`validation`")
  }
  fit$metrics <- metrics_for_targets(fit$metrics, data$y)
  if (is_plateau(fit$scheduler)) {
    monitored_column(fit)
  }
}

# `x`, `y` and `weights`, by their names or else by their places.
by_role <- function(given) {
  roles <- c("x", "y", "weights")
  labels <- names(given)
  is_named <- "x" %in% labels && all(labels %in% roles) && !anyDuplicated(labels)
  if (is_named) given else stats::setNames(given, roles[seq_along(given)])
}

hold_out <- function(fit, held) {
  fit$held_out <- held
  fit$train$positions <- setdiff(seq_len(sample_count(fit$train$data)), held)
  fit$validation <- if (length(held) > 0L) list(data = fit$train$data, positions = held)
}

new_samples <- function(given, name) {
  source <- given$x
  limit <- given$steps_per_epoch
  is_stream <- is.function(source) || (is_loader(source) && !is_stock_loader(source))
  if (!is.null(given$y) && (is_stream || is_loader(source))) {
    abort("value", "`y` must be left out, since the batches of `%s` hold their own.", name)
  }
  if (is_stream) {
    if (!is.null(given$weights)) {
      abort("value", "With a function, each batch brings its weights: `list(x, y, weights)`.")
    }
    return(list(stream = new_stream(source, name, limit %||% Inf)))
  }
  if (!is.null(limit)) {
    abort("value", "`steps_per_epoch` is for an `x` that is a function.")
  }
  if (is_stock_loader(source)) {
    given[c("x", "y")] <- list(source$.data$x, source$.data$y)
  }
  data <- checked_samples(given, first_device_for(given))
  list(data = resident(data, state$device), positions = seq_len(sample_count(data)))
}

checked_samples <- function(given, device) {
  data <- paired_samples(check_samples(given$x), check_samples(given$y), TRUE, device)
  if (sample_count(data) == 0L) {
    abort("shape", "`x` is %s, so it has no samples.", format_dim(dim_of(first_part(data))))
  }
  if (!is.null(given$weights)) {
    data$weights <- sample_weights(given$weights, sample_count(data), device)
  }
  data
}

# `data` with its parts in the order of those of `train`, which it must match.
arranged_like <- function(data, train, what) {
  if (is.null(data$y) != is.null(train$y)) {
    abort("value", "%s must have a `y` exactly if the training data has one.", what)
  }
  for (role in intersect(c("x", "y"), names(train))) {
    labels <- names(train[[role]])
    is_named <- is.list(train[[role]]) && length(labels) > 0L && !anyDuplicated(c("", labels))
    if (is_named && identical(sort(labels), sort(names(data[[role]])))) {
      data[[role]] <- data[[role]][labels]
    }
    levels <- lapply(list(train, data), function(set) lapply(parts_in(set[role]), levels_of))
    parts <- lapply(levels, function(set) toString(sprintf("`%s`", names(set))))
    if (parts[[1L]] != parts[[2L]]) {
      abort("value", "%s has %s, but the training data has %s.", what, parts[[2L]], parts[[1L]])
    }
    for (name in names(which(!mapply(identical, levels[[1L]], levels[[2L]])))) {
      abort("value", "%s has other levels in `%s` than the training data.", what, name)
    }
  }
  data
}

is_resident <- function(samples) all(vapply(parts_in(samples$data), device_of, "") == state$device)

# The positions as ids, beside the data.
position_ids <- function(samples, positions = samples$positions) {
  checked_ids(positions, first_part(samples$data), 1L, sample_count(samples$data), NULL)
}

first_samples <- function(samples, count) {
  ids <- position_ids(samples, utils::head(samples$positions, count))
  pick_samples(samples$data, ids, state$device)
}

# The number of samples that an epoch trains on, or NA.
epoch_size <- function(fit) {
  count <- if (is_streamed(fit$train)) NA else length(fit$train$positions)
  if (!isTRUE(fit$drops_last)) {
    return(count)
  }
  if (count < fit$batch_size) {
    abort("value", "The loader drops its only batch, of %d. Set `drop_last = FALSE`.", count)
  }
  count - count %% fit$batch_size
}

shuffled_positions <- function(fit) {
  ahead <- fit$shuffled_ahead
  fit$shuffled_ahead <- NULL
  if (!is.null(ahead) && identical(random_state(), ahead$seed_before)) {
    restore_random_state(ahead$seed_after)
    return(ahead$ids)
  }
  positions <- fit$train$positions
  if (fit$shuffles) {
    positions <- .Call(C_shuffle, positions)
  }
  if (isTRUE(fit$drops_last)) {
    positions <- positions[seq_len(epoch_size(fit))]
  }
  position_ids(fit$train, positions)
}

# Draws the next epoch's order while the GPU is still busy. It is used only if nothing else draws
# first, so every random number is as it would have been.
shuffle_ahead <- function(fit) {
  seed <- random_state()
  on.exit(restore_random_state(seed))
  ids <- shuffled_positions(fit)
  fit$shuffled_ahead <- list(ids = ids, seed_before = seed, seed_after = random_state())
}

# The sizes of the batches of `count` samples. As many as can be are joined, `together` in each.
batch_sizes <- function(count, size, together) {
  long <- as.integer(size * together)
  sizes <- c(rep(long, count %/% long), rep(size, count %% long %/% size), count %% size)
  as.integer(sizes[sizes > 0L])
}

# Calls `visit(ids, size)` for each batch of these ids.
for_each_batch <- function(ids, batch_size, visit, together = 1L) {
  first <- 1L
  for (size in batch_sizes(length(ids), batch_size, together)) {
    visit(.Call(C_slice, ids, 1L, first, size), size)
    first <- first + size
  }
}

elements_per_sample <- function(data) sum(vapply(parts_in(data), length, 0)) / sample_count(data)

elements_picked_at_once <- 2^22

# Calls `visit(batch, size)` with the samples of each batch, which are picked many batches at once.
# `batch` is the same tensors each time, since new ones would keep a quick GPU waiting for R.
for_each_picked_batch <- function(data, ids, batch_size, visit) {
  elements <- batch_size * elements_per_sample(data)
  at_once <- batch_size * max(1, elements_picked_at_once %/% max(1, elements))
  for_each_batch(ids, at_once, function(positions, count) {
    picked <- pick_samples(data, positions, state$device)
    batch <- own_tensors(picked)
    views <- parts_in(batch)
    wholes <- parts_in(picked)
    for (first in seq.int(1L, count, batch_size)) {
      size <- min(batch_size, count - first + 1L)
      .Call(C_view_samples, views, wholes, first, size)
      visit(batch, size)
    }
    .Call(C_release, list(batch, picked))
  })
}
