# How large the nets are, which settings they try, and how long they train.

# The most useful come first. `rate` and `decay` are those of the layers, and the others multiply
# them: `first` is for the first layer's rate, `bend` and `smooth` for the curves' rate and decay,
# and `focus` and `sparse` for those of each input's relevance. `dropout` is for the last hidden
# layer, and `inner_dropout` for the others, where it biases the outputs more.
net_settings <- data.frame(
  rate = c(0.016, 0.012, 0.018, 0.016, 0.03, 0.018, 0.02, 0.03),
  decay = c(0.1, 0.26, 0.9, 1, 0.35, 0.16, 0.4, 0.5),
  dropout = c(0.1, 0, 0.2, 0.4, 0.1, 0.05, 0.3, 0.25),
  inner_dropout = c(0, 0, 0.06, 0.2, 0, 0.05, 0.03, 0.15),
  first = c(1, 1.1, 1, 1.1, 1.5, 0.9, 1, 1.4),
  bend = c(1.5, 1.7, 2, 0.55, 0.5, 0.35, 1, 0.6),
  smooth = c(2, 6, 1.3, 4, 6, 9, 2.5, 7),
  focus = c(4, 2, 5, 3, 10, 12, 4, 3),
  sparse = c(0.7, 0.6, 0.5, 0.8, 0.5, 0.8, 0.7, 2)
)

linear_settings <- data.frame(
  rate = 0.03,
  decay = c(0.001, 0.1, 0.4, 1.6),
  dropout = 0,
  inner_dropout = 0,
  first = 1,
  focus = 4,
  sparse = 1
)

# With more folds each net sees more rows, and more nets are averaged. That helps a small table more
# than other settings do. Folds in time are not averaged, and very many inputs make each net large.
default_folds <- function(rows, inputs, by_time) {
  if (by_time || rows > 10000L || inputs > 1000L) 5L else if (rows > 1200L) 8L else 10L
}

net_shape <- function(problem, encoder, hidden, curves) {
  list(
    inputs = input_count(encoder),
    embedded = length(encoder$embedded),
    levels = sum(embedding_sizes(encoder)),
    # An even number keeps the curves aligned. The next input does no harm.
    curved = encoder$curved + encoder$curved %% 2L,
    curves = if (encoder$curved > 0L) curves else 0L,
    hidden = hidden,
    outputs = dim_of(problem$start)[[1L]]
  )
}

net_recipe <- function(problem, encoder, effort) {
  rows <- dim(problem$targets$values)[[2L]]
  # Many rows need few settings, since they need little regularising, and pay for wider nets.
  bulk <- max(1, rows / 5000)
  count <- max(2, round(effort^(1 / 3) * max(3, 5 / bulk^(1 / 4))))
  width <- 16L * as.integer(round(4 * min(2, bulk^(1 / 4)) * max(1, effort)^(1 / 8)))
  batch <- min(1024, max(16, 2^round(log2(1.15 * sqrt(rows) * bulk^(1 / 8)))))
  steps <- 22 * sqrt(max(rows, 150)) / bulk^(1 / 12) * effort^(if (effort < 1) 2 / 3 else 5 / 12)
  settings <- net_settings[rep_len(seq_len(nrow(net_settings)), count), ]
  settings$rate <- settings$rate / bulk^(1 / 8)
  settings$decay <- settings$decay / bulk^(3 / 8)
  # In a very wide table the curves would be most of the work, and mostly fit noise.
  curves <- if (encoder$curved <= 256L) 2L else 0L
  shape <- net_shape(problem, encoder, rep(width, 3L), curves)
  c(timed_recipe(shape, settings, batch, steps, 16L), patience = 4L)
}

linear_recipe <- function(problem, encoder) {
  batch <- if (dim(problem$targets$values)[[2L]] < 6000L) 128L else 1024L
  shape <- net_shape(problem, encoder, integer(), 0L)
  c(timed_recipe(shape, linear_settings, batch, 256L, 8L), patience = Inf)
}

# `ends` has the last call of each round. The first are short, since a noisy table is soon learnt.
timed_recipe <- function(shape, settings, batch, steps, rounds) {
  ends <- unique(as.integer(ceiling(steps / steps_per_call * (seq_len(rounds) / rounds)^1.5)))
  list(shape = shape, settings = settings, batch = as.integer(batch), ends = ends)
}
