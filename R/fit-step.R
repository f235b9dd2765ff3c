# The compiled step of a fit, and an epoch of them.

# Recording a step takes about as long as this many eager ones.
eager_steps_per_recording <- 20L
# From so many steps on, it pays to record several in one plan.
shortest_long_fit <- 5000

# A list of `batches(visit)`; `run(batch)`, which trains on what that visits, after any
# `prepare(batch)`; `run_many` for several batches in one; `run_short` for an epoch's short last
# batch; `eager`, which is never compiled;
# `update()`, if those only gather gradients; the `lesson` that they use; whether it `is_compiled`;
# and whether an epoch `is_brief`, and so not worth a recording of its own.
new_step <- function(fit, compile = fit$compile) {
  lesson <- new_lesson(fit)
  data <- fit$train$data
  device <- state$device
  # The user's augmentation stays out of the plan, so it may read values and draw in R.
  prepare <- if (is.null(lesson$augment) && !is.null(fit$augment)) {
    function(batch) augment_batch(fit$augment, own_tensors(batch))
  }
  # A batch that the plan picks needs no memory of its own. On a GPU that would delay each step.
  picks_in_plan <- is.null(prepare) && is_resident_on_cpu(fit$train)
  train <- if (picks_in_plan) {
    function(positions) learn(lesson, pick_samples(data, positions, device))
  } else {
    function(batch) learn(lesson, own_tensors(batch))
  }
  bindings <- if (compile) users_bindings(fit$model, fit$loss)
  is_brief <- isTRUE(lesson$tally$count / fit$batch_size < eager_steps_per_recording)
  # A plan of the user's code lasts until the next callback.
  compile <- compile && !(is_brief && length(fit$callbacks) > 0L && length(bindings) > 0L)
  run <- if (compile) compile_from(train, lesson) else train
  together <- if (compile && picks_in_plan) steps_in_a_plan(fit) else 1L
  list(
    batches = batch_visitor(fit, picks_in_plan, together),
    prepare = prepare,
    run = run,
    run_many = if (together > 1L) compile_from(in_turn(train, fit$batch_size, together), lesson),
    run_short = if (fit$epochs < eager_steps_per_recording) train else run,
    eager = train,
    update = if (fit$accumulate > 1L) new_update(lesson, compile),
    lesson = lesson,
    is_compiled = compile,
    is_brief = is_brief,
    bindings = bindings
  )
}

is_resident_on_cpu <- function(samples) {
  state$device == "cpu" && !is_streamed(samples) && is_resident(samples)
}

# On the CPU a call from R is much of a tiny step's time, so in a long fit one plan holds several.
# The user's code and callbacks would have all those steps recorded again and again. A GPU runs
# beside R, and CUDA takes longer over one large graph than over its parts.
steps_in_a_plan <- function(fit) {
  has_users_code <- length(c(users_parts(fit$model, fit$loss), fit$callbacks)) > 0L
  if (has_users_code || fit$accumulate > 1L || is_lbfgs(fit$optimizer)) {
    return(1L)
  }
  count <- epoch_size(fit)
  parameters <- sum(vapply(optimizer_slots(fit$optimizer)$parameters, length, 0))
  work <- fit$batch_size * max(parameters, 256 * elements_per_sample(fit$train$data))
  is_tiny <- work <= 2^19
  steps <- count %/% fit$batch_size
  is_long <- steps >= 8L && steps * (fit$epochs - length(fit$progress$rows)) >= shortest_long_fit
  if (is_tiny && is_long) 8L else 1L
}

# Trains on `count` batches, whose positions are joined.
in_turn <- function(train, size, count) {
  lapply(list(train, size, count), force)
  function(joined) {
    for (first in seq.int(1L, by = size, length.out = count)) {
      train(prim_slice(joined, 1L, first, size))
    }
  }
}

# All that a step reads.
new_lesson <- function(fit) {
  is_weighted <- !is.null(fit$train$data$weights)
  c(
    mget(c("model", "loss", "optimizer", "max_norm", "average"), fit),
    list(
      scheduler = if (inherits(fit$scheduler, "lr_scheduler_one_cycle")) fit$scheduler,
      tally = new_tally(epoch_size(fit)),
      augment = if (all(vapply(fit$augment, is_stock, NA, "ag_augment"))) fit$augment,
      weighing = if (is_weighted) {
        probed <- first_samples(fit$train, max_probed_samples)
        c(weighing_of(fit, probed), list(mean = mean_weight(fit$train)))
      },
      gathered = if (fit$accumulate > 1L || is_lbfgs(fit$optimizer)) new_total()
    )
  )
}

batch_visitor <- function(fit, picks_in_plan, together) {
  size <- min(fit$batch_size, length(fit$train$positions))
  if (is_streamed(fit$train)) {
    function(visit) for_each_drawn_batch(fit$train$stream, visit)
  } else if (picks_in_plan) {
    function(visit) for_each_batch(shuffled_positions(fit), size, visit, together)
  } else {
    function(visit) for_each_picked_batch(fit$train$data, shuffled_positions(fit), size, visit)
  }
}

new_update <- function(lesson, compile) {
  lesson[c("model", "loss")] <- NULL
  update <- function() update_from_gathered(lesson)
  if (compile) compile_from(update, lesson) else update
}

# The model and the loss may keep what they get.
own_tensors <- function(batch) map_parts(batch, ag_detach)

learn <- function(lesson, batch) {
  if (!is.null(lesson$augment)) {
    batch <- augment_batch(lesson$augment, batch)
  }
  size <- sample_count(batch$x)
  found <- with_grad_tape({
    if (is.null(lesson$weighing)) {
      value <- checked_loss(lesson$loss(lesson$model$forward(batch$x), batch$y))
      list(value = value, objective = value)
    } else {
      out <- lesson$model$forward(batch$x)
      weighted_loss(lesson$weighing, lesson$loss, out, batch$y, batch$weights)
    }
  })
  if (is.null(lesson$gathered)) {
    update_parameters(lesson, backward(found$objective))
  } else {
    gather_gradients(lesson, found$objective, size)
  }
  add_to_tally(lesson$tally, found$value, size)
}

update_parameters <- function(lesson, grads) {
  force(grads)
  optimizer <- lesson$optimizer
  if (lesson$max_norm < Inf) {
    clip_grad_norm(optimizer$params, grads, lesson$max_norm)
  }
  optimizer$step(grads)
  optimizer$zero_grad()
  if (!is.null(lesson$scheduler)) {
    lesson$scheduler$step()
  }
  update_average(lesson$average)
  invisible()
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
  train <- if (is_lbfgs(fit$optimizer)) search_epoch else train_batches
  if (!fit$step$is_compiled) {
    return(train(fit, bar))
  }
  seed <- random_state()
  values <- bound_values(fit$step$bindings)
  tryCatch(train(fit, bar), vulkgrad_compile_error = function(error) {
    if (is_streamed(fit$train)) {
      rewind_stream(fit$train$stream)
    }
    fit$optimizer$zero_grad()
    restore_training_state(fit, before)
    restore_bindings(fit$step$bindings, values)
    restore_random_state(seed)
    warn(
      "compile",
      "Training without ag_compile(), which is slower; `compile = FALSE` asks for that. %s",
      conditionMessage(error)
    )
    fit$step <- new_step(fit, compile = FALSE)
    train(fit, bar)
  })
}

train_batches <- function(fit, bar) {
  step <- fit$step
  run <- step$run
  prepare <- step$prepare
  update <- step$update
  tally <- step$lesson$tally
  clear_tally(tally)
  count <- if (is.na(tally$count)) fit$train$stream$count %||% Inf else tally$count
  full <- if (is_streamed(fit$train)) 0L else min(fit$batch_size, count)
  seen <- waiting <- 0
  verbose <- fit$verbose
  step$batches(function(batch, size) {
    if (!is.null(prepare)) {
      batch <- prepare(batch)
    }
    if (size > full && full > 0L) {
      step$run_many(batch)
    } else if (size >= full) {
      run(batch)
    } else {
      step$run_short(batch)
    }
    seen <<- seen + size
    if (!is.null(update)) {
      waiting <<- (waiting + 1) %% fit$accumulate
      if (waiting == 0) update()
    }
    if (verbose) {
      bar$update(min(1, seen / count), tally_value(tally, seen))
    }
  })
  if (waiting > 0) {
    update()
  }
  if (state$device == "gpu" && full > 0L && length(fit$progress$rows) + 1L < fit$epochs) {
    shuffle_ahead(fit)
  }
  tally_value(tally, seen)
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
