# A moving average of the weights and the running statistics.

# `share` is what the next update takes of the weights: all, the first time.
new_average <- function(fit, decay) {
  tensors <- averaged_tensors(fit)
  share <- new_total()
  add_to_total(share, 1, 1)
  fields <- list(tensors = tensors, means = copies_of(tensors), share = share, decay = decay)
  list2env(fields, parent = emptyenv())
}

averaged_tensors <- function(fit) {
  model <- state_tensors(fit$model)
  parameters <- optimizer_slots(fit$optimizer)$parameters
  names(parameters) <- trained_names(fit$optimizer, model)
  c(parameters, uniquely_named(model_buffers(fit$model)))
}

# After a callback, which may have replaced or frozen a parameter.
renew_average <- function(fit) {
  average <- fit$average
  tensors <- averaged_tensors(fit)
  is_kept <- gradient_key(tensors) %in% gradient_key(average$tensors) & vapply(tensors, moves, NA)
  kept <- match(gradient_key(tensors), gradient_key(average$tensors))
  is_new <- is.na(kept)
  means <- stats::setNames(average$means[kept], names(tensors))
  means[is_new] <- copies_of(tensors[is_new])
  assign_all(means[!is_kept & !is_new], tensors[!is_kept & !is_new])
  average$means <- means
  average$tensors <- tensors
}

moves <- function(x) !is_parameter(x) || requires_grad(x)

update_average <- function(average) {
  if (is.null(average)) {
    return()
  }
  for (i in which(vapply(average$tensors, moves, NA))) {
    v <- list(mean = average$means[[i]], x = master_of(average$tensors[[i]]), share = average$share)
    following <- computed(~ mean + share * (x - mean), v)
    .Call(C_assign, v$mean, following)
    prim_release(following)
  }
  .Call(C_assign, average$share, filled_like(average$share, 1 - average$decay))
}

# For a checkpoint.
average_tensors <- function(average) {
  if (!is.null(average)) {
    means <- stats::setNames(average$means, sprintf("average of %s", names(average$means)))
    c(means, list("average of share" = average$share))
  }
}

take_average <- function(average) assign_all(average$tensors, average$means)

# Runs `code` while the model has the averages.
with_average <- function(average, code) {
  if (!is.null(average)) {
    own <- copies_of(average$tensors)
    on.exit(suspendInterrupts({
      assign_all(average$tensors, own)
      prim_release(own)
    }))
    take_average(average)
  }
  code
}
