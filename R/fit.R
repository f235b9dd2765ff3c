#' Train a model
#'
#' Trains `model` in place, on its own device, for some passes over all the samples. It warns if
#' that is the CPU while the default is the GPU. The data goes to the device once if it fits there,
#' and otherwise a batch at a time.
#'
#' Each epoch shuffles the samples, so whatever belongs to a sample, such as its weight, must travel
#' as a row of `x` or `y`. Batches have no dimnames. Only the optimizer's parameters are trained.
#'
#' The model is in training mode for the fit, and afterwards has the mode that it had. But a layer
#' that is in [ag_eval()] and has only frozen parameters stays so, and keeps its running statistics.
#'
#' Ctrl-C ends the fit with a warning, and leaves the model as it was after the last step. If a loop
#' then makes the same call again, the interrupt ends the loop there.
#'
#' A loss that is no longer finite is an error, which first puts back the model and the optimizer of
#' the epoch before; the error's field `history` has the epochs up to then.
#'
#' @section Losses and metrics:
#' The column `loss` is the mean over the epoch's steps, each weighted by its samples, or by the
#' weights of their classes; with `reduction = "sum"` it is their sum. `val_loss` is the loss of all
#' the validation samples at once, whatever the batch size. It is a mean over parts only if the
#' outputs have over `2^24` elements, or if the loss uses something that the model computes for a
#' batch as a whole.
#'
#' After each epoch a metric is measured, in evaluation mode, on the training samples and as
#' `val_<name>` on the validation samples. `"accuracy"` compares the largest output with a factor,
#' ids or one-hot targets. It counts ids as `loss` does, and leaves out those that `loss` ignores;
#' to learn that, it calls a loss of your own once on made-up scores. With a single output it asks
#' whether that is above 0, or above 0.5 if the model ends in a sigmoid; the labels may be 0 and 1,
#' -1 and 1, or 1 and 2. With several labels to a sample it asks so of each, and warns.
#'
#' @section Checkpoints:
#' A checkpoint has the state of the model, the optimizer, the scheduler and R's random numbers. If
#' the file exists the fit says so and resumes from it, up to `epochs`, and ends as an unbroken one
#' would. It is an RDS file: resume only from one that you trust.
#'
#' It is an error if the file is of other data, another model or another loss. Layers, settings,
#' code and the variables that the code names are compared; initial weights are not, nor variables
#' that changed during the fit. Those, and settings that a callback changed, are not restored; the
#' message on resuming names the ones that differ.
#'
#' If the optimizer has other settings than the first fit started with, those are used. Under a
#' scheduler, a new optimizer's rate becomes the peak of the schedule, which goes on from where it
#' was; a rate that you assign to the first fit's optimizer becomes the present one.
#'
#' @param model A layer.
#' @param x,y Arrays or tensors with the samples along the last dimension. A vector or a factor has
#'   one value for each sample. `y` may be `NULL`.
#' @param loss A function of the model's output and `y`, for one batch, that gives their mean loss
#'   as a tensor. If it reads a value it cannot be compiled, and runs as it is after a warning.
#' @param optimizer An optimizer of the model's parameters. The default is [optimizer_adam()].
#' @param epochs The number of passes.
#' @param batch_size The samples in a step. The last batch of an epoch may be smaller.
#' @param validation `NULL`, the fraction of the samples to hold out at random, or `list(x, y)`.
#' @param metrics `"accuracy"`, `"rmse"`, `"mae"`, or a list of those and of named functions. Each
#'   function gets the output and `y` of all the samples, as tensors, and gives one number.
#' @param patience If not `NULL`, the fit stops after this many epochs in which the validation loss
#'   (without validation, the loss) has not improved. However it ends, the model gets back the
#'   weights and running statistics of the best epoch.
#' @param min_delta How much the loss must fall to count as an improvement.
#' @param scheduler A scheduler, or a function that makes one from the optimizer. It steps after
#'   each epoch; [lr_scheduler_one_cycle()] steps after each batch.
#' @param max_norm The gradients' largest norm, as in [clip_grad_norm()].
#' @param checkpoint A file to write after each epoch, and to resume from if it exists.
#' @param callbacks A function, or a list of them. Each gets the epoch's row of the history, and may
#'   return `FALSE` to stop. The fit then says so, with a warning if the `FALSE` is invisible, as
#'   that of an assignment is.
#' @param verbose Whether to show a progress bar.
#' @param compile Whether the step may be compiled with [ag_compile()]. One that runs your own code
#'   is recorded again after callbacks have run.
#' @return The history: a data frame with the columns `epoch`, `loss`, `val_loss` and the metrics.
#'   It has `print()` and `plot()` methods.
#' @examples
#' x <- t(scale(iris[1:4]))
#' model <- ag_sequential(ag_linear(4, 16, "relu"), ag_linear(16, 3))
#' history <- ag_fit(
#'   model, x, iris$Species, ag_softmax_cross_entropy_loss,
#'   epochs = 60, validation = 0.2, metrics = "accuracy"
#' )
#' history
#' plot(history)
#' @export
ag_fit <- function(
  model,
  x,
  y,
  loss,
  optimizer = NULL,
  epochs = 10,
  batch_size = 32,
  validation = NULL,
  metrics = NULL,
  patience = NULL,
  min_delta = 0,
  scheduler = NULL,
  max_norm = Inf,
  checkpoint = NULL,
  callbacks = NULL,
  verbose = interactive(),
  compile = TRUE
) {
  refuse_in_recording("ag_fit() cannot be used", "It compiles its own step.")
  frame <- sys.nframe()
  end_interrupted_loop(frame)
  if (!is_layer(model)) {
    refuse(model, "model", "a model, such as an ag_sequential()", FALSE)
  }
  if (missing(loss)) {
    abort(
      "value",
      "`loss` is missing. Give one such as ag_mse_loss or ag_softmax_cross_entropy_loss."
    )
  }
  fit <- list2env(
    parent = emptyenv(),
    c(
      list(
        model = model,
        loss = check_function(loss, "loss"),
        epochs = check_whole(epochs, "epochs", min = 0),
        batch_size = check_whole(batch_size, "batch_size"),
        metrics = check_metrics(metrics),
        patience = if (!is.null(patience)) check_whole(patience, "patience"),
        min_delta = check_nonnegative(min_delta, "min_delta"),
        max_norm = check_number(max_norm, "max_norm", min = 0, open = "min"),
        checkpoint = if (!is.null(checkpoint)) check_writable(checkpoint, "checkpoint"),
        callbacks = lapply(c(list(), callbacks), check_function, "callbacks"),
        verbose = check_flag(verbose, "verbose"),
        compile = check_flag(compile, "compile"),
        frame = frame,
        progress = list(rows = list(), best = Inf, best_epoch = NA_integer_, waited = 0L)
      ),
      optimizer_and_scheduler(model, optimizer, scheduler)
    )
  )
  given <- list(x = x, y = if (!missing(y)) y)
  frozen <- frozen_layers(model, fit$optimizer)
  with_placement(
    fit_placement(model),
    with_mode(
      model,
      TRUE,
      ag_no_grad({
        lapply(frozen, function(layer) ag_eval(layer))
        prepare_samples(fit, given$x, given$y, validation)
        if (!is.null(checkpoint)) {
          open_checkpoint(fit, given, validation)
        }
        note_classes(model, levels_of(fit$train$data$y))
        run_fit(fit)
      })
    )
  )
}

fit_placement <- function(model) {
  placement <- model_placement(model)
  if (placement[[1L]] == "cpu" && state$device == "gpu") {
    warn(
      "device",
      "The model is on the CPU and trains there, though the default device is the GPU. %s",
      "Move it with ag_to_device(model, \"gpu\"), or call ag_device(\"cpu\")."
    )
  }
  placement
}

# The layers that are in evaluation mode throughout, and have parameters but none that will change.
# A model that is in that mode as a whole may just have been loaded, so there it takes frozen ones.
frozen_layers <- function(model, optimizer) {
  is_evaluating <- function(layer) is.environment(layer) && isFALSE(layer$training)
  Filter(x = Filter(is_evaluating, layers_within(model)), function(layer) {
    parameters <- parameter_list(layer)
    learns <- vapply(parameters, function(x) x$requires_grad, NA)
    if (!is_evaluating(model)) {
      trained <- gradient_key(optimizer_slots(optimizer)$parameters)
      learns <- learns & gradient_key(parameters) %in% trained
    }
    length(learns) > 0L && !any(learns) && all(vapply(layers_within(layer), is_evaluating, NA))
  })
}

optimizer_and_scheduler <- function(model, optimizer, scheduler) {
  if (inherits(scheduler, "lr_scheduler")) {
    optimizer <- optimizer %||% scheduler$optimizer
  }
  optimizer <- optimizer %||% optimizer_adam(model)
  if (!inherits(optimizer, "ag_optimizer")) {
    refuse(
      optimizer,
      "optimizer",
      "an optimizer, such as optimizer_adam(model$parameters())",
      FALSE
    )
  }
  if (
    !any(
      gradient_key(optimizer_slots(optimizer)$parameters) %in% gradient_key(parameter_list(model))
    )
  ) {
    abort("value", "`optimizer` holds none of this model's parameters.")
  }
  started <- starting_settings(optimizer, scheduler)
  if (is.function(scheduler)) {
    scheduler <- scheduler(optimizer)
  }
  if (
    !is.null(scheduler) &&
      !(inherits(scheduler, "lr_scheduler") && identical(scheduler$optimizer, optimizer))
  ) {
    refuse(
      scheduler,
      "scheduler",
      "a scheduler of this optimizer, or a function that makes one",
      inherits(scheduler, "lr_scheduler")
    )
  }
  list(optimizer = optimizer, scheduler = scheduler, started = started)
}

run_fit <- function(fit) {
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
  }
  new_history(fit, ending)
}

is_out_of_patience <- function(fit) isTRUE(fit$progress$waited >= fit$patience)

# Returns how the fit ended.
run_epochs <- function(fit, bar) {
  tensors <- training_tensors(fit)
  while (length(fit$progress$rows) < fit$epochs && !is_out_of_patience(fit)) {
    epoch <- length(fit$progress$rows) + 1L
    before <- training_state(fit, copies_of, tensors)
    loss <- train_epoch(fit, bar, before)
    if (!is.finite(loss)) {
      stop_diverged(fit, before, loss, epoch)
    }
    .Call(C_release, before$tensors)
    if (!is.null(fit$scheduler) && !inherits(fit$scheduler, "lr_scheduler_one_cycle")) {
      fit$scheduler$step()
    }
    row <- c(epoch = epoch, loss = loss, evaluate_epoch(fit))
    note_epoch(fit, row, tensors)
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

# Returns whether the fit goes on.
run_callbacks <- function(fit, row) {
  wishes <- lapply(fit$callbacks, function(callback) {
    withVisible(callback(history_frame(fit, list(row))))
  })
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
    fit$train$data,
    function(x) !is.finite(as.double(wide_sum(x, NULL))),
    NA
  ))
  advice <- if (holds_gaps) {
    "The data holds NA, NaN or Inf: remove or impute those values."
  } else {
    sprintf(
      "Lower the learning rate (it is %g), standardise the data, or set `max_norm`.",
      fit$optimizer$lr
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
