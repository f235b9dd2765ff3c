# The file from which a fit resumes, and the proof that it is this fit's.

checkpoint_version <- 2L

# `given` and `validation` are the user's data.
open_checkpoint <- function(fit, given, validation) {
  fit$digests <- list(
    data = digest_of_samples(given, fit$train$data),
    validation = if (is.null(fit$held_out) && !is.null(fit$validation$data)) {
      digest_of_samples(if (!is_loader(validation)) by_role(validation), fit$validation$data)
    },
    # What a function yields cannot be known beforehand, so neither can the metrics' columns.
    count = if (!is_streamed(fit$train)) sample_count(fit$train$data),
    columns = metric_columns(fit)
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
  in_order <- order(trained, method = "radix")
  list(
    "number of samples" = fit$digests$count,
    "data `x`" = unname(fit$digests$data["x"]),
    "data `y`" = unname(fit$digests$data["y"]),
    "validation or metrics" = c(length(fit$held_out), is.null(fit$validation), fit$digests$columns),
    "validation data" = fit$digests$validation,
    "model's parameters" = structure(match(keys, keys), names = names(model_parameters(fit$model))),
    optimizer = class(fit$optimizer)[[1L]],
    # L-BFGS remembers all its parameters in one vector.
    "optimizer's parameters" = trained[if (is_lbfgs(fit$optimizer)) TRUE else in_order],
    scheduler = class(fit$scheduler)[[1L]],
    "optimizer's groups" = optimizer_slots(fit$optimizer)$groups[in_order],
    "optimizer's moments" = if (isTRUE(fit$optimizer$.is_composed)) {
      mget(intersect(c("centered", "muon"), names(fit$optimizer)), fit$optimizer)
    },
    "`weights`" = if (!is_streamed(fit$train) && !is.null(fit$train$data$weights)) {
      fit$digests$data[["weights"]]
    },
    "`augment`" = if (!is.null(fit$augment)) length(fit$augment),
    "`ema`" = if (!is.null(fit$average)) TRUE
  )
}

# A checkpoint that lacks one of these terms is of a fit without it.
optional_terms <- c("optimizer's groups", "`weights`", "`augment`", "`ema`")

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
  for (name in union(names(saved$terms), optional_terms)) {
    if (!identical(terms[[name]], saved$terms[[name]])) {
      refuse_checkpoint(fit, name)
    }
  }
  for (part in setdiff(differing_parts(fit$parts, saved$parts), saved$varying)) {
    whole <- Find(function(root) startsWith(part, root), c("model", "loss", "augment"))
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
  settings <- format_settings(mget(changed, fit$optimizer))
  inform(
    "%s",
    paste(collapse = " ", c(
      sprintf("Resuming from epoch %d, the last in \"%s\".", done, fit$checkpoint),
      if (done >= fit$epochs || is_out_of_patience(fit)) {
        "No epoch is left to train; delete the file to start again."
      } else if (length(changed) > 0L) {
        sprintf("The optimizer's new settings give %s.", settings)
      },
      caveat
    ))
  )
}
