# Decides, for a call that was not replayed, whether to audit a plan, record one or run uncompiled.

least_plans <- 16L
most_plans <- 256L
most_plan_bytes <- 2^30
large_plan_bytes <- 2^23

# A recording costs a few uncompiled calls, so after these many in vain they become rare.
most_vain_recordings <- 32L
longest_pause <- 256L

# What a compiled function learns as it runs, and is not saved with it.
work_of <- function(cache) {
  if (!is.object(cache)) {
    upgrade_cache_1(cache)
  }
  work <- member_of(cache, ".work")
  if (is.null(work)) {
    fn <- member_of(cache, "fn")
    work <- list2env(
      parent = emptyenv(),
      list(
        fn = fn,
        roots = member_of(cache, "roots") %||% list(fn),
        plans = list(),
        room = least_plans,
        has_replayed = FALSE,
        is_frozen = FALSE,
        vain = 0L,
        pause = 0L,
        waiting = 0L
      )
    )
    assign(".work", unsaved(work), cache)
  }
  work
}

unreplayed_call <- function(cache, arguments, candidate) {
  if (!is.null(state$tape %||% state$recorder %||% state$trace) || state$reference_mode) {
    return(call_with(member_of(cache, "fn") %||% work_of(cache)$fn, arguments))
  }
  work <- work_of(cache)
  if (work$has_replayed) {
    forget_failures(work)
  }
  is_due <- !is.null(candidate) && .Call(C_first_failure, candidate$name_watches) == 0L
  if (!is_due && work$waiting > 0L) {
    work$waiting <- work$waiting - 1L
    return(uncompiled_call(work, arguments))
  }
  if (!is_due) {
    note_miss(work, arguments)
  }
  outcome <- record_call(work, arguments)
  is_large <- is_due && .Call(C_describe_plan, candidate$pointer)[["bytes"]] > large_plan_bytes
  learn_from(work, outcome, candidate, is_due, arguments)
  # Replays make too little garbage for R to collect an audit's, so each would take fresh memory.
  if (is_large) {
    collect_garbage(FALSE)
  }
  if (outcome$visible) outcome$value else invisible(outcome$value)
}

# `candidate` is the plan that the call came near to fitting, and `is_due` whether it did fit.
learn_from <- function(work, outcome, candidate, is_due, arguments) {
  if (!is.null(candidate) && is_confirmed(candidate, outcome$plan)) {
    renew(work, candidate, outcome$plan, is_due)
  } else if (is_due && !candidate$is_provisional) {
    stop_compiling(work, candidate, outcome)
  } else {
    superseded <- if (is_due) list(candidate) else first_attempts(work, outcome$plan)
    earlier_calls <- sum(vapply(superseded, calls_of, 0))
    drop_plans(work, superseded)
    admit(work, outcome, arguments, earlier_calls)
  }
}

# Arrays still reach the function as tensors, which takes a recording that notes nothing.
uncompiled_call <- function(work, arguments) {
  if (!has_array_input(arguments)) {
    return(call_with(work$fn, arguments))
  }
  outcome <- record_call(work, arguments, "it is not to be compiled")
  if (outcome$visible) outcome$value else invisible(outcome$value)
}

forget_failures <- function(work) {
  work$has_replayed <- FALSE
  work$vain <- 0L
  work$feedback <- NULL
}

# The next calls that find no plan run uncompiled, twice as many each time.
pause_recording <- function(work, reason) {
  work$pause <- min(max(1L, 2L * work$pause), longest_pause)
  work$waiting <- work$pause
  if (!is.null(reason)) {
    warn_once(work, "This function runs uncompiled, because %s. See ?ag_compile.", reason)
  }
}

warn_once <- function(work, format, ...) {
  if (is.null(work$has_warned)) {
    work$has_warned <- TRUE
    warn("compile", format, ...)
  }
}

# Shapes that differ at every call may yet come round again, so there the warning waits.
note_miss <- function(work, arguments) {
  work$vain <- work$vain + 1L
  if (work$vain < most_vain_recordings || length(work$plans) == 0L) {
    return()
  }
  last <- work$plans[[1L]]
  changed <- changed_variable(last)
  what <- if (!is.null(changed)) {
    sprintf("`%s` has", changed)
  } else if (.Call(C_first_failure, last$name_watches) > 0L) {
    "an environment that it looks into has"
  } else if (!identical(last$fixed, fixed_arguments(arguments)) || work$pause == longest_pause) {
    "its arguments have"
  }
  pause_recording(work, if (!is.null(what)) paste(what, "changed at every call"))
}

changed_variable <- function(plan) {
  position <- .Call(C_first_failure, plan$value_watches)
  if (position > 0L) plan$value_watches[[position]][[5L]]
}

is_confirmed <- function(plan, again) {
  parts <- c("graph", "effects", "result", "outcome")
  !is.null(again) && identical(plan[parts], again[parts], num.eq = FALSE)
}

# A recording that evaluated promises may hold work that is done only once.
first_attempts <- function(work, again) {
  is_attempt <- function(plan) {
    plan$is_provisional &&
      calls_of(plan) == 1 &&
      identical(plan$signature, again$signature) &&
      is.null(changed_variable(plan))
  }
  Filter(is_attempt, work$plans)
}

calls_of <- function(plan) .Call(C_describe_plan, plan$pointer)[["replays"]] + 1

# Many plans share the cost of auditing, since any of them can give the function away.
next_audit <- function(work, plan, calls) {
  if (plan$is_provisional || !plan$runs_user_code) {
    return(if (plan$is_provisional) 0 else Inf)
  }
  step <- if (length(work$plans) > 4L) length(work$plans) else 2
  due <- step
  while (due <= calls) {
    due <- due * step
  }
  due
}

# The plan stays, with the watches of the recording that confirmed it.
renew <- function(work, plan, again, is_due) {
  .Call(C_free_plan, again$pointer)
  renewed <- c("value_watches", "name_watches", "is_provisional", "runs_user_code")
  plan[renewed] <- again[renewed]
  .Call(C_schedule_audit, plan$pointer, 1, next_audit(work, plan, calls_of(plan) + 1))
  work$plans <- c(list(plan), other_plans(work, list(plan)))
  if (is_due) forget_failures(work)
}

other_plans <- function(work, plans) {
  kept <- work$plans
  for (plan in plans) {
    kept <- kept[!vapply(lapply(kept, .subset2, "pointer"), identical, NA, plan$pointer)]
  }
  kept
}

drop_plans <- function(work, plans) {
  if (length(plans) > 0L) {
    work$plans <- other_plans(work, plans)
    lapply(plans, function(plan) .Call(C_free_plan, plan$pointer))
  }
}

stop_compiling <- function(work, plan, outcome) {
  calls <- calls_of(plan)
  drop_plans(work, c(work$plans, if (!is.null(outcome$plan)) list(outcome$plan)))
  work$waiting <- Inf
  work$has_warned <- NULL
  warn_once(
    work,
    "This function runs uncompiled from now on, because %s.%s See ?ag_compile.",
    outcome$obstacle %||% "its operations changed though no variable that it is seen to read did",
    if (calls > 2) " Results since the last audit may be stale." else ""
  )
}

# A first call may set things up, so only an obstacle that comes again counts.
admit <- function(work, outcome, arguments, earlier_calls) {
  plan <- outcome$plan
  obstacle <- outcome$obstacle %||% feedback_in(work, plan)
  if (is.null(obstacle)) {
    .Call(C_optimize_plan, plan$pointer, state$skipped_passes, work$is_frozen)
    due <- if (earlier_calls > 0 && plan$runs_user_code) 0 else next_audit(work, plan, 1)
    .Call(C_schedule_audit, plan$pointer, earlier_calls, due)
    make_room(work, plan)
    plan <- c(plan, list(fixed = fixed_arguments(arguments)))
    work$plans <- c(list(plan), work$plans)
    return()
  }
  drop_plans(work, if (!is.null(plan)) list(plan))
  if (obstacle %in% work$obstacles || !is.null(plan)) {
    pause_recording(work, obstacle)
  }
  work$obstacles <- union(work$obstacles, obstacle)
}

# An obstacle, once three recordings in a row have each spoilt their own watch of one variable.
feedback_in <- function(work, plan) {
  changed <- changed_variable(plan)
  work$feedback <- if (!is.null(changed)) c(work$feedback[work$feedback == changed], changed)
  if (length(work$feedback) >= 3L) {
    sprintf("it assigns `%s`, which it also reads", changed)
  }
}

# A plan that was dropped and has come back shows that the room is too small.
make_room <- function(work, plan) {
  if (length(work$plans) < work$room) {
    return()
  }
  if (plan$graph[[1L]] %in% work$dropped) {
    bytes <- vapply(work$plans, function(plan) .Call(C_describe_plan, plan$pointer)[["bytes"]], 0)
    if (work$room < most_plans && 2 * sum(bytes) < most_plan_bytes) {
      work$room <- 2L * work$room
      forget_failures(work)
      return()
    }
    pause_recording(work, NULL)
  }
  oldest <- work$plans[[work$room]]
  work$dropped <- utils::head(c(oldest$graph[[1L]], work$dropped), 4L * most_plans)
  work$plans <- work$plans[-work$room]
  .Call(C_free_plan, oldest$pointer)
}

# After code that may have changed what no trap sees, which only a user's code can read. Gives
# whether any plan must be recorded again, for that or for a change that was seen.
doubt_plans <- function(compiled) {
  work <- work_of(cache_of(compiled))
  work$plans <- lapply(work$plans, function(plan) {
    if (plan$runs_user_code) {
      plan$is_provisional <- TRUE
      .Call(C_schedule_audit, plan$pointer, 0, 0)
    }
    plan
  })
  is_doubted <- function(plan) plan$runs_user_code || !is.null(changed_variable(plan))
  any(vapply(work$plans, is_doubted, NA))
}
