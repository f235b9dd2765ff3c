# The compiled step of a fit, and an epoch of them.

# Recording a step takes about as long as this many eager ones.
eager_steps_per_recording <- 20L

# A list of `batches(ids, batch_size, visit)`; `run(batch)`, which trains on what that visits;
# `run_short` for an epoch's short last batch; `eager`, which is never compiled; the `tally` that
# they add its loss to; whether it `is_compiled`; and whether an epoch `is_brief`, and so not worth
# a recording of its own.
new_step <- function(fit, compile = fit$compile) {
  lesson <- c(
    mget(c("model", "loss", "optimizer", "max_norm"), fit),
    list(
      scheduler = if (inherits(fit$scheduler, "lr_scheduler_one_cycle")) fit$scheduler,
      tally = new_tally(length(fit$train$positions))
    )
  )
  data <- fit$train$data
  device <- state$device
  # A batch that the plan picks needs no memory of its own. On a GPU that would delay each step.
  picks_in_plan <- device == "cpu" && is_resident(fit$train)
  batches <- if (picks_in_plan) for_each_batch else function(...) for_each_picked_batch(data, ...)
  train <- if (picks_in_plan) {
    function(positions) learn(lesson, pick_samples(data, positions, device))
  } else {
    function(batch) learn(lesson, own_tensors(batch))
  }
  bindings <- if (compile) users_bindings(fit$model, fit$loss)
  is_brief <- lesson$tally$count / fit$batch_size < eager_steps_per_recording
  # A plan of the user's code lasts until the next callback.
  compile <- compile && !(is_brief && length(fit$callbacks) > 0L && length(bindings) > 0L)
  run <- if (compile) compile_from(train, lesson) else train
  list(
    batches = batches,
    run = run,
    run_short = if (fit$epochs < eager_steps_per_recording) train else run,
    eager = train,
    tally = lesson$tally,
    is_compiled = compile,
    is_brief = is_brief,
    bindings = bindings
  )
}

# The model and the loss may keep what they get.
own_tensors <- function(batch) lapply(batch, function(part) if (!is.null(part)) ag_detach(part))

learn <- function(lesson, batch) {
  optimizer <- lesson$optimizer
  value <- with_grad_tape(checked_loss(lesson$loss(lesson$model$forward(batch$x), batch$y)))
  grads <- backward(value)
  if (lesson$max_norm < Inf) {
    clip_grad_norm(optimizer$params, grads, lesson$max_norm)
  }
  optimizer$step(grads)
  optimizer$zero_grad()
  if (!is.null(lesson$scheduler)) {
    lesson$scheduler$step()
  }
  add_to_tally(lesson$tally, value, sample_count(batch$x))
}

checked_loss <- function(value) {
  if (!is_ag_tensor(value) || length(value) != 1L) {
    abort(
      if (is_ag_tensor(value)) "shape" else "type",
      "`loss` must give a 1 x 1 tensor, not %s.",
      describe(value)
    )
  }
  value
}

# The epoch's loss. `before` is the training state at its start.
train_epoch <- function(fit, bar, before) {
  if (!fit$step$is_compiled) {
    return(train_batches(fit, bar))
  }
  seed <- random_state()
  values <- bound_values(fit$step$bindings)
  tryCatch(train_batches(fit, bar), vulkgrad_compile_error = function(error) {
    restore_training_state(fit, before)
    restore_bindings(fit$step$bindings, values)
    restore_random_state(seed)
    warn(
      "compile",
      "Training without ag_compile(), which is slower; `compile = FALSE` asks for that. %s",
      conditionMessage(error)
    )
    fit$step <- new_step(fit, compile = FALSE)
    train_batches(fit, bar)
  })
}

train_batches <- function(fit, bar) {
  run <- fit$step$run
  run_short <- fit$step$run_short
  tally <- fit$step$tally
  clear_tally(tally)
  count <- length(fit$train$positions)
  full <- min(fit$batch_size, count)
  seen <- 0
  verbose <- fit$verbose
  fit$step$batches(shuffled_positions(fit), full, function(batch, size) {
    if (size == full) {
      run(batch)
    } else {
      run_short(batch)
    }
    if (verbose) {
      seen <<- seen + size
      bar$update(seen / count, tally_value(tally, seen))
    }
  })
  if (state$device == "gpu" && length(fit$progress$rows) + 1L < fit$epochs) {
    shuffle_ahead(fit)
  }
  tally_value(tally)
}

# `update(share, loss)` evaluates `loss`, and so waits for the device, only a few times a second.
new_progress_bar <- function(fit) {
  if (!fit$verbose) {
    return(list(close = function() NULL))
  }
  first_epoch <- length(fit$progress$rows)
  id <- cli::cli_progress_bar(
    total = 1000L,
    format = "{cli::pb_bar} {cli::pb_status} | {cli::pb_eta} left",
    .auto_close = FALSE,
    auto_terminate = FALSE,
    .envir = environment()
  )
  home <- environment()
  due <- 0
  update <- function(share, loss) {
    if (.Call(C_seconds) < due) {
      return()
    }
    rows <- fit$progress$rows
    val_loss <- if (length(rows) > 0L) rows[[length(rows)]][["val_loss"]] else NA
    status <- sprintf(
      "epoch %d/%d, loss %.4g%s",
      length(rows) + 1L,
      fit$epochs,
      loss,
      if (is.na(val_loss)) "" else sprintf(", val_loss %.4g", val_loss)
    )
    done <- (length(rows) - first_epoch + share) / (fit$epochs - first_epoch)
    cli::cli_progress_update(
      set = max(1, round(1000 * done)),
      status = status,
      id = id,
      force = TRUE,
      .envir = home
    )
    due <<- .Call(C_seconds) + if (cli::is_dynamic_tty()) 0.2 else 2
  }
  list(update = update, close = function() cli::cli_progress_done(id, .envir = home))
}
