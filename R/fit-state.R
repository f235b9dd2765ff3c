# All that training changes, and how it is put back.

# The model's state and then the optimizer's, each tensor under a name of its own.
training_tensors <- function(fit) {
  model <- state_tensors(fit$model)
  c(model, optimizer_tensors(fit$optimizer, model), average_tensors(fit$average))
}

scheduler_progress <- c("calls", "lr_max", "best", "waited", "cooling")

# `keep` makes what is kept of a list of tensors.
training_state <- function(fit, keep, tensors = training_tensors(fit)) {
  list(
    tensors = keep(tensors),
    optimizer = optimizer_state(fit$optimizer),
    counts = optimizer_counts(fit$optimizer, trained_names(fit$optimizer, tensors)),
    memory = .subset2(fit$optimizer, ".memory"),
    scheduler = if (!is.null(fit$scheduler)) {
      mget(intersect(scheduler_progress, names(fit$scheduler)), fit$scheduler)
    }
  )
}

# The settings go first, since they decide which moments there are.
restore_training_state <- function(fit, kept) {
  restore_optimizer_state(fit$optimizer, kept$optimizer)
  if (is_lbfgs(fit$optimizer)) {
    assign(".memory", kept$memory, fit$optimizer)
  }
  tensors <- training_tensors(fit)
  restore_optimizer_counts(fit$optimizer, kept$counts, trained_names(fit$optimizer, tensors))
  assign_by_name(tensors, kept$tensors, fit$model)
  if (!is.null(fit$scheduler)) {
    list2env(kept$scheduler, fit$scheduler)
  }
}

# What the best epoch leaves: the model's state, and any parameters that only the loss has.
learned_tensors <- function(fit, tensors = training_tensors(fit)) {
  tensors[!grepl("^(moment [0-9]+ of|average of|loss) ", names(tensors))]
}

# A tensor for which there is no value stays as it is.
assign_by_name <- function(tensors, values, model) {
  shared <- intersect(names(tensors), names(values))
  assign_all(tensors[shared], values[shared], resizable = names(model_constants(model)))
}

# What an optimizer holds besides tensors: its settings and its count of steps.
optimizer_state <- function(optimizer) mget(setting_names(optimizer), optimizer)

restore_optimizer_state <- function(optimizer, kept) list2env(kept, optimizer)

# Its moments, its loss scale, and any parameters that are not among the tensors of the `model`.
optimizer_tensors <- function(optimizer, model) {
  slots <- optimizer_slots(optimizer)
  labels <- trained_names(optimizer, model)
  tensors <- lapply(seq_along(labels), function(i) {
    held <- slots$state[[i]]
    names(held) <- c(labels[[i]], moment_names(labels[[i]], length(held) - 1L))
    if (labels[[i]] %in% names(model)) held[-1L] else held
  })
  scaler <- as.list(slots$scaler)
  c(do.call(c, tensors), structure(scaler, names = sprintf("loss %s", names(scaler))))
}

moment_names <- function(parameter, count) sprintf("moment %d of %s", seq_len(count), parameter)

# The optimizer's parameters go by the model's names, so their order in it does not matter.
trained_names <- function(optimizer, model) {
  keys <- gradient_key(optimizer_slots(optimizer)$parameters)
  labels <- names(model)[match(keys, gradient_key(model))]
  replace(labels, is.na(labels), sprintf("other parameter %d", seq_len(sum(is.na(labels)))))
}
