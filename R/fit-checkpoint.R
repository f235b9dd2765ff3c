# All that training changes, and the file that keeps it.

# The model's state, then the optimizer's moments, loss scale and any parameters of its own.
training_tensors <- function(fit) {
  slots <- optimizer_slots(fit$optimizer)
  model <- state_tensors(fit$model)
  others <- unlist(list(slots$state, slots$scaler), use.names = FALSE)
  others <- others[!gradient_key(others) %in% gradient_key(model)]
  c(model, structure(others, names = sprintf("optimizer state %d", seq_along(others))))
}

# `keep` makes what is kept of a list of tensors.
training_state <- function(fit, keep, tensors = training_tensors(fit)) {
  list(
    tensors = keep(tensors),
    optimizer = mget(intersect(c("lr", "t"), names(fit$optimizer)), fit$optimizer),
    scheduler = if (!is.null(fit$scheduler)) mget(c("calls", "lr_max"), fit$scheduler)
  )
}

restore_training_state <- function(fit, kept) {
  assign_all(training_tensors(fit), kept$tensors)
  list2env(kept$optimizer, fit$optimizer)
  if (!is.null(fit$scheduler)) {
    list2env(kept$scheduler, fit$scheduler)
  }
}

# What a fit must share with a checkpoint to go on from it.
checkpoint_terms <- function(fit) {
  list(
    "tensors in the model and the optimizer" = names(training_tensors(fit)),
    optimizer = class(fit$optimizer)[[1L]],
    scheduler = class(fit$scheduler)[[1L]],
    "number of samples" = sample_count(fit$train$data$x),
    "validation or metrics" = c(length(fit$held_out), is.null(fit$validation), metric_columns(fit))
  )
}

write_checkpoint <- function(fit) {
  progress <- fit$progress
  progress$best_state <- if (!is.null(progress$best_state)) on_cpu(progress$best_state)
  write_rds(
    path = fit$checkpoint,
    list(
      format = "vulkgrad.checkpoint",
      version = 1L,
      terms = checkpoint_terms(fit),
      state = training_state(fit, on_cpu),
      progress = progress,
      held_out = fit$held_out,
      seed = random_state()
    )
  )
}

resume <- function(fit) {
  saved <- read_container(
    fit$checkpoint,
    c(vulkgrad.checkpoint = 1L),
    "a checkpoint container from ag_fit()"
  )
  terms <- checkpoint_terms(fit)
  for (name in names(terms)) {
    if (!identical(terms[[name]], saved$terms[[name]])) {
      abort(
        "file",
        "Checkpoint mismatch: \"%s\" is of a fit that differs in its %s. Name another file.",
        fit$checkpoint,
        name
      )
    }
  }
  restore_training_state(fit, saved$state)
  fit$progress <- saved$progress
  if (is.null(fit$patience)) {
    fit$progress$best_state <- NULL
  }
  if (!is.null(saved$held_out)) {
    hold_out(fit, saved$held_out)
  }
  restore_random_state(saved$seed)
}
