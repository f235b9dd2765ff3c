# Keeps the plans of an objective. Its value, its gradient and its curvature along a direction each
# have a `runner`, with a plan for each path that `fn` has taken through its decisions.

most_paths <- 16L
# After this many recordings in a row with no replay between them, they become rare.
most_vain_paths <- 8L
# A plan is audited once its replays have taken this many times as long as its recording.
replay_time_per_audit <- 100

# What these write, a replay would not, and nothing shows whether they were really called.
writing_functions <- c(
  "cat", "write", "writeLines", "writeBin", "write.table", "write.csv", "save", "saveRDS", "stderr",
  "plot", "points", "lines", "abline", "browser", "Sys.sleep"
)

# What an objective learns as it runs, and is not saved with it. In format 1 an objective is a list,
# which can keep nothing.
objective_work <- function(self) {
  if (!is.environment(self)) {
    return(new_objective_work(self, is_compiled = FALSE))
  }
  work <- member_of(self, ".work")
  if (is.null(work)) {
    work <- new_objective_work(members_of(self, c("fn", "params", "free")), is_compiled = TRUE)
    assign(".work", unsaved(work), self)
  }
  work
}

new_objective_work <- function(fields, is_compiled) {
  work <- list2env(fields[c("fn", "params", "free")], parent = emptyenv())
  work$is_compiled <- is_compiled
  work$is_lifted <- inherits(work$fn, "ag_lifted_function")
  work$is_audited <- FALSE
  runner_of <- function(compute) {
    counts <- list(replays = 0, vain = 0L, pause = 0L, waiting = 0L)
    list2env(c(list(compute = compute, plans = list()), counts), parent = emptyenv())
  }
  work$value <- runner_of(value_parts)
  work$gradient <- runner_of(gradient_parts_of)
  work$curvature <- runner_of(curvature_parts)
  work
}

may_plan <- function(work) work$is_compiled && is.null(state$recorder) && !state$reference_mode

flat_numbers <- function(parts) {
  as.double(unlist(lapply(parts, function(x) if (is_ag_tensor(x)) .Call(C_read, x) else x)))
}

run_objective <- function(work, runner) {
  planned_numbers(work, runner, list()) %||% flat_numbers(runner$compute(work))
}

# What the runner computes, from a replay or a recording. NULL asks for an eager run.
planned_numbers <- function(work, runner, arguments) {
  if (!may_plan(work)) {
    return(NULL)
  }
  # `fn` must meet an error itself, as it may catch it.
  replayed <- tryCatch(
    .Call(C_replay_guarded, runner$plans, arguments),
    vulkgrad_error = function(error) FALSE
  )
  if (is.double(replayed)) {
    replayed
  } else if (isFALSE(replayed)) {
    NULL
  } else if (isTRUE(replayed) || runner$waiting == 0L) {
    recorded_numbers(work, runner, arguments, if (isTRUE(replayed)) runner$plans[[1L]])
  } else {
    runner$waiting <- runner$waiting - 1L
    NULL
  }
}

recorded_numbers <- function(work, runner, arguments, audited) {
  # A variable that has come or gone is reason enough for other operations.
  may_differ <- is.null(audited) ||
    audited$is_provisional ||
    .Call(C_first_failure, audited$name_watches) > 0L
  start <- .Call(C_seconds)
  outcome <- record_objective(work, runner, arguments)
  delay <- replay_time_per_audit * (.Call(C_seconds) - start)
  plan <- outcome$plan
  if (!is.null(audited) && is_confirmed(audited, plan)) {
    work$is_audited <- TRUE
    confirm_path(runner, plan, delay)
  } else if (may_differ) {
    drop_plans(runner, if (!is.null(audited)) list(audited))
    is_trusted <- work$is_audited && !isTRUE(plan$is_provisional)
    admit_path(runner, plan, if (is_trusted) delay else 0)
  } else {
    stop_planning(work, audited, plan)
  }
  if (!is.null(outcome$value)) flat_numbers(outcome$value)
}

# As record_call(), but with a plan only if a replay would leave out nothing that `fn` does.
record_objective <- function(work, runner, arguments) {
  compute <- function(...) {
    parts <- noticing_output(runner$compute(work, ...))
    if (!work$is_lifted && any(writing_functions %in% state$recorder$mentioned)) {
      give_up("it may write something")
    }
    detached(parts)
  }
  task <- list(fn = compute, roots = list(work$fn, work$params), is_objective = TRUE)
  outcome <- tryCatch(record_call(task, arguments), vulkgrad_compile_error = function(error) list())
  plan <- outcome$plan
  if (!is.null(plan) && (length(plan$effects) > 0L || .Call(C_has_effects, plan$pointer))) {
    .Call(C_free_plan, plan$pointer)
    outcome$plan <- NULL
  }
  outcome
}

# Gives up the recording if `code` prints, warns or sends a message.
noticing_output <- function(code) {
  copy <- rawConnection(raw(), "w")
  sink(copy, split = TRUE)
  depth <- sink.number()
  on.exit({
    if (length(rawConnectionValue(copy)) > 0L) {
      give_up("it prints")
    }
    if (sink.number() == depth) sink()
    if (sink.number() < depth) close(copy)
  })
  notice <- function(condition) give_up("it signals a condition")
  withCallingHandlers(code, message = notice, warning = notice)
}

# An error that depends on values leaves no guard, so what `fn` does on catching it is not kept.
note_failure <- function(kind) {
  if (isTRUE(state$recorder$is_objective) && any(kind %in% c("singular", "index", "value"))) {
    give_up("an operation failed")
  }
}

# The first plan stays, with the watches of the recording that confirmed it.
confirm_path <- function(runner, again, delay) {
  renewed <- c("value_watches", "name_watches", "is_provisional")
  runner$plans[[1L]][renewed] <- again[renewed]
  .Call(C_free_plan, again$pointer)
  .Call(C_delay_audit, runner$plans[[1L]]$pointer, delay)
}

admit_path <- function(runner, plan, delay) {
  if (replays_of(runner) > runner$replays) {
    runner$vain <- runner$pause <- 0L
  }
  runner$vain <- runner$vain + 1L
  if (is.null(plan) || runner$vain >= most_vain_paths) {
    pause_recording(runner, NULL)
  }
  if (!is.null(plan)) {
    # A stale plan would keep its copy of the old data.
    drop_plans(runner, Filter(function(plan) !is.null(changed_variable(plan)), runner$plans))
    drop_plans(runner, runner$plans[seq_along(runner$plans) >= most_paths])
    .Call(C_optimize_plan, plan$pointer, state$skipped_passes, FALSE)
    .Call(C_delay_audit, plan$pointer, delay)
    runner$plans <- c(list(plan), runner$plans)
  }
  runner$replays <- replays_of(runner)
}

replays_of <- function(runner) sum(vapply(runner$plans, calls_of, 0) - 1)

stop_planning <- function(work, audited, again) {
  has_served <- work$is_audited || calls_of(audited) > 2
  work$is_compiled <- FALSE
  if (!is.null(again)) {
    .Call(C_free_plan, again$pointer)
  }
  for (runner in c(work$value, work$gradient, work$curvature)) {
    drop_plans(runner, runner$plans)
  }
  if (has_served) {
    warn(
      "compile",
      "This objective runs uncompiled from now on, because %s. %s",
      "its operations changed though no variable that it is seen to read did",
      "Results since the last audit may be stale. See ?ag_objective."
    )
  }
}

# Records and audits at the starting values. What goes wrong there is met again by the first call.
prepare_plans <- function(work) {
  prepare <- function() {
    # A provisional recording takes one more round.
    for (round in 1:3) {
      planned_numbers(work, work$gradient, list())
      if (work$is_audited || length(work$gradient$plans) == 0L) break
    }
    if (work$is_audited) planned_numbers(work, work$value, list())
  }
  seed <- random_state()
  tryCatch(suppressWarnings(in_f64(work, prepare())), error = function(error) NULL)
  restore_random_state(seed)
}
