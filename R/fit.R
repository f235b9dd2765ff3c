#' Train a model
#'
#' Trains `model` in place, on its own device, for some passes over all the samples. It warns if
#' that is the CPU while the default is the GPU. The data goes to the device once if it fits there,
#' and otherwise a batch at a time.
#'
#' Each epoch shuffles the samples, so whatever belongs to a sample must travel in `x`, `y` or
#' `weights`. Batches have no dimnames. Only the optimizer's parameters are trained, and none that
#' [ag_freeze()] has frozen.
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
#' @section Several inputs and targets:
#' A list `x` reaches the model's `$forward()` as one list of tensors, and a list `y` reaches `loss`
#' so. A named metric then has a column for each target that it suits, such as `accuracy_kind`: it
#' takes the output of the same name, or else in the same place, and is `NA` if that does not fit.
#'
#' @section Data larger than memory:
#' `x` may be a function that gives the next batch, as `list(x, y)` or `list(x, y, weights)`, and
#' `NULL` at the end of the epoch. If it has an argument, it gets the batch's number, from 1 in each
#' epoch; if not, it must start again after its `NULL`. Each batch is dropped after its step, and
#' the next is made and sent while a GPU still works. Metrics take a second pass.
#'
#' An [ag_dataloader()] brings its own `batch_size`, `shuffle` and `drop_last`. Anything else with
#' `$reset()`, `$has_next()` and `$next_batch()` is read as a function is. With any of these, leave
#' out `y`: `ag_fit(model, batches, loss)`.
#'
#' @section Weights:
#' The loss becomes the weighted mean of the samples' losses, or for a sum their weighted sum, so a
#' weight of 2 is like a second copy. A step divides by the mean of all the weights. With a function
#' for `x`, or a loss that has class weights or ignores ids, it divides by its own. `val_loss` is
#' weighted if its samples have weights; metrics are not.
#'
#' A loss is quickest if it takes `reduction = "none"`, or gives each sample's loss along the last
#' dimension. Any other is called for one sample at a time. It is first tried on a few samples, and
#' refused if it is neither a mean nor a sum over them.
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
#' A function's batches are not compared, and must be the same again for the same random numbers.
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
#' @param x,y Arrays or tensors with the samples along the last dimension, or lists of those. A
#'   vector or a factor has one value for each sample. `y` may be `NULL`. `x` may also be a loader
#'   or a function that yields batches.
#' @param loss A function of the model's output and `y`, for one batch, that gives their mean loss
#'   as a tensor. If it reads a value it cannot be compiled, and runs as it is after a warning.
#' @param optimizer An optimizer of the model's parameters. The default is [optimizer_adam()].
#' @param epochs The number of passes.
#' @param batch_size The samples in a step. The last batch of an epoch may be smaller. For
#'   [optimizer_lbfgs()] the default is all of them. A loader or a function has its own.
#' @param validation `NULL`, the fraction of the samples to hold out at random, `list(x, y)`,
#'   `list(x, y, weights)`, a loader, or a function that yields batches.
#' @param metrics `"accuracy"`, `"rmse"`, `"mae"`, or a list of those and of named functions. Each
#'   function gets the output and `y` of all the samples, as tensors, and gives one number.
#' @param patience If not `NULL`, the fit stops after this many epochs in which the validation loss
#'   (without validation, the loss) has not improved. However it ends, the model gets back the
#'   weights and running statistics of the best epoch.
#' @param min_delta How much the loss must fall to count as an improvement.
#' @param scheduler A scheduler, or a function that makes one from the optimizer. It steps after
#'   each epoch; [lr_scheduler_one_cycle()] steps whenever the optimizer does.
#' @param max_norm The gradients' largest norm, as in [clip_grad_norm()].
#' @param checkpoint A file to write after each epoch, and to resume from if it exists.
#' @param callbacks A function, or a list of them. Each gets the epoch's row of the history, and may
#'   return `FALSE` to stop. The fit then says so, with a warning if the `FALSE` is invisible, as
#'   that of an assignment is.
#' @param verbose Whether to show a progress bar.
#' @param compile Whether the step may be compiled with [ag_compile()]. One that runs your own code
#'   is recorded again after callbacks have run.
#' @param weights `NULL`, or a number for each sample, none negative.
#' @param augment What changes each training batch: an [ag_augment()], a `function(x)` of tensors, a
#'   `function(x, y)` that gives `list(x, y)`, or a list of those. A function is not compiled, so it
#'   may use R's random numbers. Validation and metrics see the samples as they are.
#' @param accumulate The number of batches whose gradients make one step. It is the step of one
#'   large batch, in less memory, except that a batch norm sees each batch alone.
#' @param ema `NULL`, or the decay of a moving average of the weights and running statistics, such
#'   as 0.99. It starts at the first step's and follows each step. Validation, metrics and
#'   `patience` use it, and the model ends with it unless the fit is interrupted. Callbacks see the
#'   weights themselves.
#' @param steps_per_epoch `NULL`, or the most batches to take from a function in an epoch.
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
  compile = TRUE,
  weights = NULL,
  augment = NULL,
  accumulate = 1,
  ema = NULL,
  steps_per_epoch = NULL
) {
  refuse_in_recording("ag_fit() cannot be used", "It compiles its own step.")
  frame <- sys.nframe()
  end_interrupted_loop(frame)
  if (!is_layer(model)) {
    refuse(model, "model", "a model, such as an ag_sequential()", FALSE)
  }
  given <- list(x = x, y = if (!missing(y)) y, weights = weights)
  # Batches hold their targets, so the loss may take the place of those.
  if (missing(loss) && is.function(given$y)) {
    loss <- given$y
    given$y <- NULL
  } else if (missing(loss)) {
    abort(
      "value",
      "`loss` is missing. Give one such as ag_mse_loss or ag_softmax_cross_entropy_loss."
    )
  }
  if (!is.null(steps_per_epoch)) {
    given$steps_per_epoch <- check_whole(steps_per_epoch, "steps_per_epoch")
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
        augment = check_augment(augment),
        accumulate = check_whole(accumulate, "accumulate"),
        frame = frame,
        progress = list(rows = list(), best = Inf, best_epoch = NA_integer_, waited = 0L)
      ),
      optimizer_and_scheduler(model, optimizer, scheduler)
    )
  )
  if (is_lbfgs(fit$optimizer)) {
    suit_lbfgs(fit, is_whole_batch = missing(batch_size))
  }
  frozen <- frozen_layers(model, fit$optimizer)
  with_placement(
    fit_placement(model),
    with_mode(
      model,
      TRUE,
      ag_no_grad({
        lapply(frozen, function(layer) ag_eval(layer))
        prepare_samples(fit, given, validation)
        fit$average <- if (!is.null(ema)) new_average(fit, check_share(ema, "ema"))
        if (!is.null(checkpoint)) {
          open_checkpoint(fit, given, validation)
        }
        run_fit(fit)
      })
    )
  )
}

suit_lbfgs <- function(fit, is_whole_batch) {
  if (fit$accumulate > 1L || fit$max_norm < Inf) {
    abort("value", "L-BFGS needs the true gradient of all samples: no `accumulate` or `max_norm`.")
  }
  if (is_whole_batch) {
    fit$batch_size <- NULL
  }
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
  is_evaluating <- function(layer) is.environment(layer) && isFALSE(wished_mode(layer))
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
  if (!any(vapply(parameter_list(list(model, optimizer$params)), requires_grad, NA))) {
    abort("value", "Every parameter is frozen, so nothing can learn. See ag_unfreeze().")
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
