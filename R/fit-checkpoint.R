# The file from which a fit resumes, and the proof that it is this fit's.

checkpoint_version <- 2L

# `given` and `validation` are the user's data.
open_checkpoint <- function(fit, given, validation) {
  fit$digests <- list(
    data = digest_of_samples(given, fit$train$data),
    validation = if (is.list(validation)) {
      digest_of_samples(validation_pair(validation), fit$validation$data)
    }
  )
  fit$parts <- digests_of_parts(fit)
  if (file.exists(fit$checkpoint)) {
    resume(fit)
  }
}

# What a fit must share with a checkpoint to go on from it.
checkpoint_terms <- function(fit) {
  keys <- gradient_key(model_parameters(fit$model))
  trained <- trained_names(fit$optimizer, state_tensors(fit$model))
  list(
    "number of samples" = sample_count(fit$train$data$x),
    "data `x`" = fit$digests$data[["x"]],
    "data `y`" = unname(fit$digests$data["y"]),
    "validation or metrics" = c(length(fit$held_out), is.null(fit$validation), metric_columns(fit)),
    "validation data" = fit$digests$validation,
    "model's parameters" = structure(match(keys, keys), names = names(model_parameters(fit$model))),
    optimizer = class(fit$optimizer)[[1L]],
    "optimizer's parameters" = sort(trained, method = "radix"),
    scheduler = class(fit$scheduler)[[1L]]
  )
}

write_checkpoint <- function(fit) {
  # What changes as the fit runs, such as a count or an annealed weight, does not identify it.
  parts <- digests_of_parts(fit)
  fit$varying <- union(fit$varying, differing_parts(fit$parts, parts))
  progress <- fit$progress
  progress$best_state <- if (!is.null(progress$best_state)) on_cpu(progress$best_state)
  write_rds(
    path = fit$checkpoint,
    list(
      format = "vulkgrad.checkpoint",
      version = checkpoint_version,
      terms = checkpoint_terms(fit),
      parts = fit$parts,
      varying = fit$varying,
      latest = digests_of_settings(fit, parts),
      started = fit$started,
      state = training_state(fit, on_cpu),
      fields = later_fields(fit$model),
      progress = progress,
      held_out = fit$held_out,
      seed = random_state()
    )
  )
}

resume <- function(fit) {
  saved <- read_container(
    fit$checkpoint,
    c(vulkgrad.checkpoint = checkpoint_version),
    "a checkpoint container from ag_fit()"
  )
  if (saved$version == 1L) {
    saved <- upgrade_checkpoint_1(saved, fit)
  }
  check_same_fit(fit, saved)
  assign_later_fields(fit$model, saved$fields)
  changed <- restore_with_given_settings(fit, saved)
  fit$varying <- saved$varying
  fit$progress <- saved$progress
  if (is.null(fit$patience)) {
    fit$progress$best_state <- NULL
  }
  if (!is.null(saved$held_out)) {
    hold_out(fit, saved$held_out)
  }
  restore_random_state(saved$seed)
  announce_resume(fit, changed, c(saved$caveat, unrestored(fit, saved)))
}

unrestored <- function(fit, saved) {
  parts <- differing_parts(digests_of_settings(fit, fit$parts), saved$latest)
  if (length(parts) > 0L) {
    sprintf("These are not as the first fit left them: %s.", toString(sprintf("`%s`", parts), 200))
  }
}

check_same_fit <- function(fit, saved) {
  terms <- checkpoint_terms(fit)
  for (name in names(saved$terms)) {
    if (!identical(terms[[name]], saved$terms[[name]])) {
      refuse_checkpoint(fit, name)
    }
  }
  for (part in setdiff(differing_parts(fit$parts, saved$parts), saved$varying)) {
    whole <- if (startsWith(part, "model")) "model" else "loss"
    refuse_checkpoint(fit, if (part == whole) whole else sprintf("%s, at `%s`", whole, part))
  }
  constants <- names(model_constants(fit$model))
  shapes <- lapply(list(training_tensors(fit), saved$state$tensors), function(tensors) {
    vapply(tensors, function(x) toString(padded_dim(dim_of(x))), "")
  })
  for (name in setdiff(differing_parts(shapes[[1L]], shapes[[2L]]), constants)) {
    refuse_checkpoint(fit, sprintf("model, at `%s`", name))
  }
}

refuse_checkpoint <- function(fit, difference) {
  abort(
    "file",
    "Checkpoint mismatch: \"%s\" is of a fit that differs in its %s. %s",
    fit$checkpoint,
    difference,
    "Name another file, or delete this one to start again."
  )
}

announce_resume <- function(fit, changed, caveat) {
  done <- length(fit$progress$rows)
  settings <- paste(changed, vapply(mget(changed, fit$optimizer), format, ""), sep = " = ")
  inform(
    "%s",
    paste(collapse = " ", c(
      sprintf("Resuming from epoch %d, the last in \"%s\".", done, fit$checkpoint),
      if (done >= fit$epochs || is_out_of_patience(fit)) {
        "No epoch is left to train; delete the file to start again."
      } else if (length(changed) > 0L) {
        sprintf("The optimizer's new settings give %s.", toString(settings))
      },
      caveat
    ))
  )
}
