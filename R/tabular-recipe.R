# How large the nets are, which settings they try, and how long they train.

tuning <- list2env(list(
  most_levels = 32L, init = 1, relevance_pace = 4, relevance_decays = TRUE, curve_init = 0.3, curve_pace = 1,
  level_pace = 2, bias_pace = 0.3, activation = "silu", beta2 = 0.95, memory = 0.05,
  schedule = function(done) pmin(done / 0.03, 1, (1 - done) / 0.5 + 0.02),
  hidden = c(64L, 64L, 64L), curves = 3L, pieces = 16L, count = 12L, steps = 1, batch = 1, adjust = identity
))

# Points that fill a cube evenly, however many of the first are taken.
even_points <- function(count, axes) {
  (0.5 + outer(seq_len(count) - 1, sqrt(c(2, 3, 7, 11, 19))[seq_len(axes)])) %% 1
}

net_settings <- function(count) {
  u <- even_points(count, 4L)
  between <- function(share, low, high) low * (high / low)^share
  tuning$adjust(data.frame(
    rate = between(u[, 1L], 0.004, 0.03),
    decay = between(u[, 2L], 0.03, 3),
    dropout = pmax(0, 0.55 * u[, 3L] - 0.1),
    bend = between(u[, 4L], 0.1, 2)
  ))
}

input_shape <- function(encoder, outputs) {
  list(
    inputs = input_count(encoder),
    embedded = length(encoder$embedded),
    levels = sum(embedding_sizes(encoder)),
    outputs = outputs
  )
}

net_recipe <- function(problem, encoder, effort) {
  rows <- max(lengths(lapply(problem$folds, `[[`, "train")))
  batch <- min(1024, max(32, 2^round(log2(2.5 * sqrt(rows) * tuning$batch))))
  steps <- tuning$steps * effort * 25 * sqrt(rows)
  shape <- c(
    input_shape(encoder, dim_of(problem$start)[[1L]]),
    list(hidden = tuning$hidden, curved = encoder$curved, curves = tuning$curves, pieces = tuning$pieces, vector = 8L)
  )
  timed_recipe(shape, net_settings(tuning$count), problem$folds, batch, steps, 16L)
}

linear_recipe <- function(problem, encoder) {
  rows <- max(lengths(lapply(problem$folds, `[[`, "train")))
  shape <- c(
    input_shape(encoder, dim_of(problem$start)[[1L]]),
    list(hidden = integer(), curved = 0L, curves = 0L, vector = 4L)
  )
  settings <- data.frame(rate = 0.03, decay = c(0.001, 0.1, 0.4, 1.6), dropout = 0, bend = 0)
  timed_recipe(shape, settings, problem$folds, if (rows < 5000) 128 else 1024, 256, 8L)
}

timed_recipe <- function(shape, settings, folds, batch, steps, rounds) {
  calls <- ceiling(steps / steps_per_call)
  rounds <- min(rounds, calls)
  list(
    shape = shape,
    settings = settings,
    folds = folds,
    batch = as.integer(batch),
    rounds = rounds,
    calls = ceiling(calls / rounds)
  )
}
