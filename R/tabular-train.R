# Trains every setting on every fold at once, in rounds. After each round, a moving average of the
# weights is judged on the held-out rows, and each setting keeps its best.
#
# A `problem` has the `inputs` and the packed `targets` on the device, the `decoder`, the `folds`,
# and the `start` that is added to each fold's outputs.

steps_per_call <- 4L

# One tensor for all the targets, so that one gather picks them, and the `rows` of each.
packed_targets <- function(targets) {
  counts <- vapply(targets, nrow, 0L)
  rows <- Map(c, cumsum(counts) - counts + 1L, counts)
  list(values = ag_tensor(unname(do.call(rbind, targets))), rows = rows)
}

# For `positions` of [rows, folds], a tensor of [values, rows, folds].
picked_rows <- function(x, positions) {
  prim_reshape(prim_gather(x, 2L, positions, 1L), c(dim_of(x)[[1L]], dim_of(positions)))
}

picked_targets <- function(targets, positions) {
  values <- picked_rows(targets$values, positions)
  lapply(targets$rows, function(rows) prim_slice(values, 1L, rows[[1L]], rows[[2L]]))
}

# Weighted, as [1, rows, folds, settings].
row_losses <- function(eta, targets, decoder) {
  tabular_family(decoder)$loss(eta, targets, decoder) * targets$weight
}

# A list of the best `weights`; the `curves` of held-out loss, as [rounds, settings]; and `outputs`,
# as [outputs, held-out rows, settings].
train_nets <- function(problem, recipe, report) {
  run <- new_net_run(problem, recipe)
  train <- compile_from(function(positions, rate) train_steps(run, positions, rate), run)
  judge <- compile_from(function(positions) held_results(run, positions), run)
  keep <- compile_from(function(is_better) keep_better(run, is_better), run)
  held <- held_blocks(problem$folds, recipe)
  curves <- matrix(NA_real_, recipe$rounds, nrow(recipe$settings))
  least <- rep(Inf, ncol(curves))
  for (round in seq_len(recipe$rounds)) {
    train_round(run, train, recipe, round, report)
    losses <- as.double(Reduce(`+`, lapply(held, function(block) judge(block)$loss)))
    curves[round, ] <- losses / problem$held_weight
    is_better <- is.finite(losses) & losses < least
    least[is_better] <- losses[is_better]
    keep(ag_tensor(as.double(is_better)))
    if (!is.null(tuning$spy)) tuning$spy(run, judge, held, round)
  }
  assign_all(run$averages, run$best)
  outputs <- as.array(ag_cat(lapply(held, function(block) judge(block)$outputs), 2L))
  positions <- held_positions(problem$folds)
  places <- rbind(positions, matrix(0L, dim(outputs)[[2L]] - nrow(positions), ncol(positions)))
  dim(outputs) <- c(dim(outputs)[[1L]], length(places), ncol(curves))
  list(
    weights = net_weights(run$best, run$gains, run$own),
    curves = curves,
    outputs = outputs[, places > 0L, , drop = FALSE]
  )
}

new_net_run <- function(problem, recipe) {
  parameters <- new_parameters(recipe$shape, recipe$settings, length(problem$folds))
  shared <- problem$decoder$shared
  c(
    problem[c("inputs", "targets", "decoder", "start", "ramps")],
    parameters,
    list(
      averages = copies_of(parameters$values),
      best = copies_of(parameters$values),
      optimizer = optimizer_adam(parameters$values, beta2 = tuning$beta2),
      own = if (shared > 0L) ag_tensor(rep(1:0, c(recipe$shape$outputs - shared, shared))),
      hidden = recipe$shape$hidden,
      dropout = by_setting(recipe$settings$dropout, 4L),
      share = ag_tensor(min(1, 1 / (tuning$memory * recipe$rounds * recipe$calls)))
    )
  )
}

# Blocks of one size, so that one plan serves them all.
held_blocks <- function(folds, recipe) {
  positions <- held_positions(folds)
  count <- ceiling(nrow(positions) / (2L * recipe$batch))
  size <- ceiling(nrow(positions) / count)
  positions <- rbind(positions, matrix(0L, count * size - nrow(positions), ncol(positions)))
  lapply(row_blocks(nrow(positions), size), function(rows) {
    ag_tensor(positions[rows, , drop = FALSE], dtype = "i32")
  })
}

train_round <- function(run, train, recipe, round, report) {
  size <- recipe$batch * steps_per_call
  positions <- ag_tensor(drawn_positions(recipe$folds, size * recipe$calls), dtype = "i32")
  done <- (round - 1 + seq_len(recipe$calls) / recipe$calls) / recipe$rounds
  shares <- rate_shares(done - 0.5 / (recipe$calls * recipe$rounds))
  placed <- ag_tensor(shares)
  optimizer <- run$optimizer
  for (i in seq_len(recipe$calls)) {
    optimizer$lr <- max(recipe$settings$rate) * shares[[i]]
    train(prim_slice(positions, 1L, (i - 1L) * size + 1L, size), prim_slice(placed, 1L, i, 1L))
    report(done[[i]])
  }
}

# The share of the full rate, when so much of the training is `done`.
rate_shares <- function(done) tuning$schedule(done)

train_steps <- function(run, positions, rate) {
  batch <- dim_of(positions)[[1L]] %/% steps_per_call
  for (step in seq_len(steps_per_call)) {
    rows <- prim_slice(positions, 1L, (step - 1L) * batch + 1L, batch)
    inputs <- lapply(run$inputs, picked_rows, rows)
    targets <- picked_targets(run$targets, rows)
    masks <- lapply(run$hidden, dropout_mask, batch, run$dropout)
    loss <- with_grad_tape({
      weights <- net_weights(run$values, run$gains, run$own)
      ag_sum(row_losses(net_outputs(weights, inputs, run$ramps, masks) + run$start, targets, run$decoder))
    })
    run$optimizer$step(backward(loss))
    run$optimizer$zero_grad()
  }
  # Decay and averaging are slow changes, so once in a call is enough.
  for (name in names(run$values)) {
    v <- list(value = run$values[[name]], decay = run$decays[[name]], rate = rate, steps = steps_per_call)
    if (!is.null(v$decay)) {
      v$shrink <- computed(~ exp(-decay * rate * steps), v)
      .Call(C_assign, v$value, computed(~ value * shrink, v))
    }
    v <- list(value = v$value, mean = run$averages[[name]], share = run$share)
    .Call(C_assign, v$mean, computed(~ mean + share * (value - mean), v))
  }
  invisible()
}

# The folds see other rows, and the settings are judged apart, so all can share one draw.
dropout_mask <- function(width, batch, rate) {
  draw <- ag_rand(c(width, batch))
  prim_map(quote(if_positive(draw - rate, scale)), list(draw = draw, rate = rate, scale = 1 / (1 - rate)))
}

held_results <- function(run, positions) {
  weights <- net_weights(run$averages, run$gains, run$own)
  outputs <- net_outputs(weights, lapply(run$inputs, picked_rows, positions), run$ramps)
  losses <- row_losses(outputs + run$start, picked_targets(run$targets, positions), run$decoder)
  list(outputs = outputs, loss = ag_sum(losses, along = 1:3))
}

keep_better <- function(run, is_better) {
  for (name in names(run$best)) {
    extents <- c(rep(1L, if (name == "curves") 4L else 3L), length(is_better))
    v <- list(is_better = prim_reshape(is_better, extents), new = run$averages[[name]], old = run$best[[name]])
    .Call(C_assign, v$old, computed(~ where(is_better, new, old), v))
  }
  invisible()
}
