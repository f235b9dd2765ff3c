# Trains every setting on every fold at once, in rounds. After each round, a moving average of the
# weights is judged on the held-out rows, and each setting keeps its best. Training ends early
# when none has improved for the recipe's `patience` of rounds.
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
  train <- compile_from(function(positions, clock) train_steps(run, positions, clock), run)
  judge <- compile_from(function(positions) held_results(run, positions), run)
  keep <- compile_from(function(is_better) keep_better(run, is_better), run)
  held <- held_blocks(problem$folds, recipe$batch)
  clocks <- ag_tensor(training_clocks(max(recipe$ends)))
  clock_at <- function(call) prim_slice(clocks, 2L, call, 1L)
  curves <- matrix(NA_real_, length(recipe$ends), nrow(recipe$settings))
  least <- rep(Inf, ncol(curves))
  waited <- 0L
  for (round in seq_along(recipe$ends)) {
    calls <- (c(0L, recipe$ends)[[round]] + 1L):recipe$ends[[round]]
    size <- recipe$batch * steps_per_call
    positions <- ag_tensor(drawn_positions(problem$folds, size * length(calls)), dtype = "i32")
    for (i in seq_along(calls)) {
      train(prim_slice(positions, 1L, (i - 1L) * size + 1L, size), clock_at(calls[[i]]))
      report(calls[[i]] / max(recipe$ends))
    }
    losses <- as.double(Reduce(`+`, lapply(held, function(block) judge(block)$loss)))
    curves[round, ] <- losses / problem$held_weight
    is_better <- is.finite(losses) & losses < least
    least[is_better] <- losses[is_better]
    keep(ag_tensor(as.double(is_better)))
    waited <- if (any(is_better)) 0L else waited + 1L
    if (waited == recipe$patience) {
      break
    }
  }
  for (trainee in run$trainees) {
    .Call(C_assign, trainee$average, trainee$best)
  }
  outputs <- as.array(ag_cat(lapply(held, function(block) judge(block)$outputs), 2L))
  is_row <- as.array(ag_cat(held, 1L)) > 0L
  dim(outputs) <- c(dim(outputs)[[1L]], length(is_row), ncol(curves))
  list(
    weights = net_weights(run$trainees, "best", run$own, run$kept),
    curves = curves[seq_len(round), , drop = FALSE],
    outputs = outputs[, is_row, , drop = FALSE]
  )
}

new_net_run <- function(problem, recipe) {
  settings <- recipe$settings
  layout <- weight_layout(recipe$shape, settings, length(problem$folds))
  shared <- problem$decoder$shared
  depth <- length(recipe$shape$hidden)
  rates <- lapply(seq_len(depth), function(i) {
    by_setting(if (i < depth) settings$inner_dropout else settings$dropout)
  })
  c(
    problem[intersect(c("inputs", "targets", "decoder", "start", "ramps"), names(problem))],
    list(
      trainees = lapply(layout, new_trainee),
      own = if (shared > 0L) ag_tensor(rep(1:0, c(recipe$shape$outputs - shared, shared))),
      # With a rate for each net, the batch of a product and of its dropout is one axis.
      dropout = lapply(rates, `*`, ag_ones(c(1L, 1L, length(problem$folds)))),
      kept = lapply(rates, function(rate) 1 - rate)
    )
  )
}

# Blocks of a batch's size, so that one plan serves them all, with the kernels of the training.
held_blocks <- function(folds, size) {
  positions <- held_positions(folds)
  positions <- rbind(positions, matrix(0L, -nrow(positions) %% size, ncol(positions)))
  lapply(row_blocks(nrow(positions), size), function(rows) {
    ag_tensor(positions[rows, , drop = FALSE], dtype = "i32")
  })
}

train_steps <- function(run, positions, clock) {
  batch <- dim_of(positions)[[1L]] %/% steps_per_call
  clock <- lapply(clock_hands, function(hand) prim_slice(clock, 1L, hand, 1L))
  trainees <- lapply(run$trainees, paced_trainee, clock)
  values <- lapply(trainees, `[[`, "value")
  for (step in seq_len(steps_per_call)) {
    rows <- prim_slice(positions, 1L, (step - 1L) * batch + 1L, batch)
    inputs <- lapply(run$inputs, picked_rows, rows)
    targets <- picked_targets(run$targets, rows)
    loss <- with_grad_tape({
      weights <- net_weights(trainees, "value", run$own)
      outputs <- net_outputs(weights, inputs, run$ramps, run$dropout)
      ag_sum(row_losses(outputs + run$start, targets, run$decoder))
    })
    gradients <- ag_grad(loss, values)
    for (name in names(trainees)) {
      update_trainee(trainees[[name]], gradients[[name]], step == steps_per_call)
    }
  }
  invisible()
}

held_results <- function(run, positions) {
  weights <- net_weights(run$trainees, "average", run$own, run$kept)
  outputs <- net_outputs(weights, lapply(run$inputs, picked_rows, positions), run$ramps)
  losses <- row_losses(outputs + run$start, picked_targets(run$targets, positions), run$decoder)
  list(outputs = outputs, loss = ag_sum(losses, along = 1:3))
}

keep_better <- function(run, is_better) {
  for (trainee in run$trainees) {
    trainee$is_better <- prim_reshape(is_better, dim_of(trainee$decay))
    set_value(trainee$best, ~ where(is_better, average, best), trainee)
  }
  invisible()
}
