# A set of samples is a list of `data`, the tensors x and y, and the `positions` in them that belong
# to it. The data is on the default device if it fits.

prepare_samples <- function(fit, x, y, validation) {
  fit$train <- new_samples(x, y)
  if (is.list(validation) && !is.data.frame(validation) && length(validation) %in% 1:2) {
    validation <- validation_pair(validation)
    fit$validation <- new_samples(validation$x, validation$y)
    check_alike(fit$train$data, fit$validation$data)
  } else if (!is.null(validation)) {
    if (!is.numeric(validation)) {
      refuse(validation, "validation", "a fraction or `list(x, y)`", FALSE)
    }
    count <- length(fit$train$positions)
    held <- ceiling(count * check_number(validation, "validation", 0, 1, open = "max") - 1e-9)
    if (held >= count) {
      abort("value", "`validation` would hold out all %d samples.", count)
    }
    hold_out(fit, if (held > 0) sort(sample.int(count, held)))
  }
}

validation_pair <- function(validation) {
  if (setequal(names(validation), c("x", "y"))) {
    return(validation)
  }
  list(x = validation[[1L]], y = if (length(validation) == 2L) validation[[2L]])
}

hold_out <- function(fit, held) {
  fit$held_out <- held
  fit$train$positions <- setdiff(seq_len(sample_count(fit$train$data$x)), held)
  fit$validation <- if (length(held) > 0L) list(data = fit$train$data, positions = held)
}

new_samples <- function(x, y) {
  data <- paired_samples(check_samples(x), check_samples(y), TRUE)
  if (sample_count(data$x) == 0L) {
    abort("shape", "`x` is %s, so it has no samples.", format_dim(dim_of(data$x)))
  }
  list(data = resident(data, state$device), positions = seq_len(sample_count(data$x)))
}

check_alike <- function(train, validation) {
  if (length(train) != length(validation)) {
    abort("value", "`validation` must have a `y` exactly if the training data has one.")
  }
  for (name in names(train)) {
    if (!identical(levels_of(train[[name]]), levels_of(validation[[name]]))) {
      abort("value", "The validation `%s` has other levels than the training one.", name)
    }
  }
}

is_resident <- function(samples) all(vapply(samples$data, device_of, "") == state$device)

# The positions as ids, beside the data.
position_ids <- function(samples, positions = samples$positions) {
  checked_ids(positions, samples$data$x, 1L, sample_count(samples$data$x), NULL)
}

shuffled_positions <- function(fit) {
  ahead <- fit$shuffled_ahead
  fit$shuffled_ahead <- NULL
  if (!is.null(ahead) && identical(random_state(), ahead$seed_before)) {
    restore_random_state(ahead$seed_after)
    return(ahead$ids)
  }
  position_ids(fit$train, .Call(C_shuffle, fit$train$positions))
}

# Draws the next epoch's order while the GPU is still busy. It is used only if nothing else draws
# first, so every random number is as it would have been.
shuffle_ahead <- function(fit) {
  seed <- random_state()
  on.exit(restore_random_state(seed))
  ids <- shuffled_positions(fit)
  fit$shuffled_ahead <- list(ids = ids, seed_before = seed, seed_after = random_state())
}

# Calls `visit(ids, size)` for each batch of these ids.
for_each_batch <- function(ids, batch_size, visit) {
  count <- length(ids)
  for (first in seq.int(1L, count, batch_size)) {
    size <- min(batch_size, count - first + 1L)
    visit(.Call(C_slice, ids, 1L, first, size), size)
  }
}

elements_picked_at_once <- 2^22

# Calls `visit(batch, size)` with the samples of each batch, which are picked many batches at once.
# `batch` is the same tensors each time, since new ones would keep a quick GPU waiting for R.
for_each_picked_batch <- function(data, ids, batch_size, visit) {
  elements <- batch_size * sum(vapply(data, length, 0)) / sample_count(data$x)
  together <- batch_size * max(1, elements_picked_at_once %/% max(1, elements))
  for_each_batch(ids, together, function(positions, count) {
    picked <- pick_samples(data, positions, state$device)
    batch <- own_tensors(picked)
    for (first in seq.int(1L, count, batch_size)) {
      size <- min(batch_size, count - first + 1L)
      .Call(C_view_samples, batch, picked, first, size)
      visit(batch, size)
    }
    .Call(C_release, list(batch, picked))
  })
}
