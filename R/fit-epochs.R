# The loop over a fit's epochs, with its callbacks and its reasons to stop.

run_fit <- function(fit) {
  if (is_streamed(fit$train) && has_epochs_left(fit)) {
    meet_samples(fit)
  }
  note_classes(fit$model, levels_of(fit$train$data$y))
  fit$step <- new_step(fit)
  fit$optimizer$zero_grad()
  bar <- new_progress_bar(fit)
  on.exit(bar$close())
  if (!is.null(fit$checkpoint)) {
    on.exit(note_final_rate(fit$optimizer), add = TRUE)
  }
  ending <- tryCatch(run_epochs(fit, bar), interrupt = function(unused) "interrupted")
  fit$optimizer$zero_grad()
  if (ending == "interrupted") {
    note_interrupt(fit$frame)
    warn(
      "fit",
      "The fit was interrupted in epoch %d. The model can be used, or trained further.",
      length(fit$progress$rows) + 1L
    )
  } else if (!is.null(fit$progress$best_state)) {
    assign_by_name(learned_tensors(fit), fit$progress$best_state, fit$model)
  } else if (!is.null(fit$average)) {
    take_average(fit$average)
  }
  new_history(fit, ending)
}

is_out_of_patience <- function(fit) isTRUE(fit$progress$waited >= fit$patience)

has_epochs_left <- function(fit) length(fit$progress$rows) < fit$epochs && !is_out_of_patience(fit)

# Returns how the fit ended.
run_epochs <- function(fit, bar) {
  tensors <- training_tensors(fit)
  while (has_epochs_left(fit)) {
    epoch <- length(fit$progress$rows) + 1L
    before <- training_state(fit, copies_of, tensors)
    loss <- train_epoch(fit, bar, before)
    if (!is.finite(loss)) {
      stop_diverged(fit, before, loss, epoch)
    }
    .Call(C_release, before$tensors)
    if (steps_each_epoch(fit)) {
      fit$scheduler$step()
    }
    with_average(fit$average, {
      row <- c(epoch = epoch, loss = loss, evaluate_epoch(fit))
      note_epoch(fit, row, tensors)
    })
    if (is_plateau(fit$scheduler)) {
      fit$scheduler$step(row[[monitored_column(fit)]])
    }
    if (!is.null(fit$checkpoint)) {
      write_checkpoint(fit)
    }
    if (length(fit$callbacks) > 0L) {
      if (!run_callbacks(fit, row)) {
        return("callback")
      }
      # A callback may have replaced a parameter.
      tensors <- training_tensors(fit)
    }
  }
  if (is_out_of_patience(fit)) "patience" else "finished"
}

steps_each_epoch <- function(fit) {
  is_by_batch <- inherits(fit$scheduler, "lr_scheduler_one_cycle") && !is_lbfgs(fit$optimizer)
  !is.null(fit$scheduler) && !is_by_batch && !is_plateau(fit$scheduler)
}

# Returns whether the fit goes on.
run_callbacks <- function(fit, row) {
  wishes <- lapply(fit$callbacks, function(callback) {
    withVisible(callback(history_frame(fit, list(row))))
  })
  if (!is.null(fit$average)) {
    renew_average(fit)
  }
  if (fit$step$is_compiled && doubt_plans(fit$step$run)) {
    fit$step$run_short <- fit$step$eager
    if (fit$step$is_brief) fit$step <- new_step(fit, compile = FALSE)
  }
  # An unbroken fit would go on with what they changed or drew.
  if (!is.null(fit$checkpoint)) {
    write_checkpoint(fit)
  }
  stops <- which(vapply(wishes, function(wish) isFALSE(wish$value), NA))
  epoch <- row[["epoch"]]
  for (i in stops) {
    news <- sprintf("Callback %d returned FALSE, so the fit stops after epoch %d.", i, epoch)
    if (wishes[[i]]$visible) {
      inform("%s A callback that should not stop it can end with NULL.", news)
    } else {
      warn("fit", "%s It was invisible, as from an assignment: end with NULL to go on.", news)
    }
  }
  length(stops) == 0L
}

note_epoch <- function(fit, row, tensors) {
  progress <- fit$progress
  progress$rows[[length(progress$rows) + 1L]] <- row
  watched <- row[[if (is.null(fit$validation)) "loss" else "val_loss"]]
  progress$waited <- progress$waited + 1L
  if (isTRUE(watched < progress$best - fit$min_delta)) {
    progress[c("best", "best_epoch", "waited")] <- list(watched, as.integer(row[["epoch"]]), 0L)
    if (!is.null(fit$patience)) {
      progress$best_state <- copies_of(learned_tensors(fit, tensors))
    }
  }
  fit$progress <- progress
}

stop_diverged <- function(fit, before, loss, epoch) {
  restore_training_state(fit, before)
  holds_gaps <- any(vapply(
    parts_in(fit$train$data),
    function(x) !is.finite(as.double(wide_sum(x, NULL))),
    NA
  ))
  advice <- if (holds_gaps) {
    "The data holds NA, NaN or Inf: remove or impute those values."
  } else {
    sprintf(
      "Lower the learning rate (it is %s), standardise the data, or set %s.%s",
      paste(sprintf("%g", fit$optimizer$lr), collapse = " / "),
      if (is_lbfgs(fit$optimizer)) "`line_search_fn`" else "`max_norm`",
      if (is_streamed(fit$train)) " Or a batch may hold NA, NaN or Inf." else ""
    )
  }
  abort_with(
    list(history = new_history(fit, "diverged")),
    "value",
    "The loss became %s in epoch %d, so the model is back as it was before that. %s",
    format(loss),
    epoch,
    advice
  )
}
