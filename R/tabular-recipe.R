# How large the nets are, which settings they try, and how long they train.

# The most useful come first. `rate` and `decay` are those of the layers, and the others multiply
# them: `first` is for the first layer's rate, `bend` and `smooth` for the curves' rate and decay,
# and `focus` and `sparse` for those of each input's relevance. docs/tables.md has their origin.
net_settings <- data.frame(
  rate = c(0.016, 0.02, 0.018, 0.012, 0.014, 0.036, 0.016, 0.03),
  decay = c(0.1, 0.4, 0.16, 0.26, 1.3, 0.4, 1, 0.5),
  dropout = c(0, 0.12, 0.05, 0, 0.1, 0, 0.25, 0.2),
  first = c(1, 1, 0.9, 1.1, 1, 1.7, 1.1, 1.4),
  bend = c(1.5, 1, 0.35, 1.7, 2.4, 2.3, 0.55, 0.6),
  smooth = c(2, 2.5, 9, 6, 1, 4, 3, 7),
  focus = c(4, 4, 12, 2, 5, 10, 3, 3),
  sparse = c(0.7, 0.7, 0.8, 0.6, 0.3, 0.25, 0.6, 2)
)

linear_settings <- data.frame(
  rate = 0.03,
  decay = c(0.001, 0.1, 0.4, 1.6),
  dropout = 0,
  first = 1,
  focus = 4,
  sparse = 1
)

net_shape <- function(problem, encoder, hidden, curves) {
  list(
    inputs = input_count(encoder),
    embedded = length(encoder$embedded),
    levels = sum(embedding_sizes(encoder)),
    curved = encoder$curved,
    curves = if (encoder$curved > 0L) curves else 0L,
    hidden = hidden,
    outputs = dim_of(problem$start)[[1L]]
  )
}

net_recipe <- function(problem, encoder, effort) {
  rows <- dim(problem$targets$values)[[2L]]
  # Many rows need few settings, since they need little regularising, and pay for wider nets.
  bulk <- max(1, rows / 5000)
  count <- max(2, round(min(2, effort^(1 / 3)) * max(3, 8 / sqrt(bulk))))
  width <- 16L * as.integer(round(4 * min(2, bulk^(1 / 4)) * max(1, effort)^(1 / 8)))
  batch <- min(1024, max(32, 2^round(log2(2.25 * sqrt(rows)))))
  steps <- 13.5 * sqrt(max(rows, 200)) * effort^(if (effort < 1) 2 / 3 else 5 / 12)
  settings <- net_settings[rep_len(seq_len(nrow(net_settings)), count), ]
  settings$rate <- settings$rate / bulk^(1 / 8)
  settings$decay <- settings$decay / bulk^(3 / 8)
  # In a very wide table the curves would be most of the work, and mostly fit noise.
  curves <- if (encoder$curved <= 256L) 2L else 0L
  timed_recipe(net_shape(problem, encoder, rep(width, 3L), curves), settings, batch, steps, 16L)
}

linear_recipe <- function(problem, encoder) {
  batch <- if (dim(problem$targets$values)[[2L]] < 6000L) 128L else 1024L
  timed_recipe(net_shape(problem, encoder, integer(), 0L), linear_settings, batch, 256L, 8L)
}

# `ends` has the last call of each round. The first are short, since a noisy table is soon learnt.
timed_recipe <- function(shape, settings, batch, steps, rounds) {
  ends <- unique(as.integer(ceiling(steps / steps_per_call * (seq_len(rounds) / rounds)^1.5)))
  list(shape = shape, settings = settings, batch = as.integer(batch), ends = ends)
}
