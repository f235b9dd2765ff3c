# Runs a function once, for real, and keeps what it did as a plan.

new_recorder <- function(roots) {
  recorder <- new.env(parent = emptyenv())
  recorder$known <- utils::hashtab("address")
  recorder$scope_table <- utils::hashtab("address")
  recorder$watched_fields <- utils::hashtab("address")
  recorder$settings <- utils::hashtab("address")
  recorder$recipes <- utils::hashtab("address")
  recorder$runs_user_code <- recorder$is_reflective <- recorder$in_host_call <- FALSE
  recorder$seed <- random_state()
  recorder$namespaces <- home_packages(roots)
  defaults <- list(device = state$device, dtype = state$dtype)
  recorder$watches <- .Call(C_variable_watches, state, defaults)
  recorder
}

# The namespaces that these functions were written in, unless they are R's or ours.
home_packages <- function(roots) {
  homes <- lapply(Filter(is.function, .Call(C_references_in, roots)), function(fn) {
    topenv(environment(fn), NULL)
  })
  is_other <- function(home) {
    isNamespace(home) &&
      !identical(home, topenv()) &&
      !getNamespaceName(home) %in% c("base", "stats", "utils", "methods")
  }
  Filter(is_other, homes)
}

# A list of the call's `value`, whether that is `visible`, and either a `plan` or the `obstacle` to
# one. An obstacle that is given spares the watching.
record_call <- function(work, arguments, obstacle = NULL) {
  recorder <- new_recorder(work$roots)
  recorder$frame <- sys.nframe()
  recorder$is_objective <- isTRUE(work$is_objective)
  signature <- pattern_of(arguments)
  pointer <- NULL
  on.exit({
    lift_traps(recorder)
    state$recorder <- NULL
    .Call(C_stop_recording)
    if (!is.null(pointer)) .Call(C_free_plan, pointer)
  })
  state$recorder <- recorder
  pointer <- .Call(C_start_recording)
  stand_ins <- with_stand_ins(arguments, recorder)
  if (!is.null(obstacle)) {
    give_up(obstacle)
  }
  recorder$fixed <- fixed_arguments(arguments)
  follow_value(list(work$roots, recorder$fixed))
  outcome <- withVisible(call_with(work$fn, stand_ins))
  lapply(recorder$optimizers, note_settings_named, recorder = recorder)
  scopes <- lift_traps(recorder)
  check_recording(recorder)
  plan <- if (is.null(recorder$obstacle)) plan_of(recorder, scopes, outcome)
  outcome$obstacle <- recorder$obstacle
  if (is.null(outcome$obstacle)) {
    outcome$plan <- c(list(pointer = pointer, signature = signature), plan)
    pointer <- NULL
  }
  outcome
}

check_recording <- function(recorder) {
  # The function itself may have caught it.
  if (!is.null(recorder$refusal)) {
    stop(recorder$refusal)
  }
  settle_stand_ins(recorder)
  check_generator(recorder)
  if (isTRUE(recorder$steps_scheduler) && "lr" %in% recorder$settings_read) {
    give_up("it both steps a scheduler and reads `$lr`")
  }
  if (.Call(C_first_failure, recorder$watches[1:2]) > 0L) {
    give_up("it changes the default device or dtype")
  }
}

# src/r/call_replay.c reads these fields, after the pointer and the signature.
plan_of <- function(recorder, scopes, outcome) {
  plan <- list(
    value_watches = value_watches(recorder, scopes),
    name_watches = name_watches(recorder, scopes),
    effects = effects_of(recorder, scopes),
    result = recipe_of(outcome$value, recorder, "it returns"),
    outcome = if (outcome$visible) 1L else 2L,
    runs_user_code = recorder$runs_user_code,
    # What a promise held when it was first evaluated could not be followed in time.
    is_provisional = has_evaluated_promise(scopes) || isTRUE(recorder$sets_up)
  )
  if (!is.null(recorder$obstacle)) {
    return(NULL)
  }
  # A replay's results are on no tape.
  utils::maphash(recorder$recipes, function(tensor, unused) {
    .Call(C_set_requires_grad, tensor, FALSE)
  })
  c(plan, list(graph = .Call(C_finish_recording)))
}

# The call goes on and is right, but a replay would not be.
give_up <- function(reason) {
  recorder <- state$recorder
  if (!is.null(recorder) && is.null(recorder$obstacle)) {
    recorder$obstacle <- reason
    .Call(C_abandon_recording)
  }
  invisible()
}

# For work that later calls will find done. The next call records again, without a warning.
note_setting_up <- function() {
  if (!is.null(state$recorder)) {
    assign("sets_up", TRUE, state$recorder)
  }
}

# For what a call can do and a replay cannot. An error that the function itself would catch would
# change its result, so there the call goes on. So does that of an objective, which is compiled
# unasked.
refuse_replay <- function(reason, what, advice) {
  recorder <- state$recorder
  if (is.null(recorder) || !is.null(recorder$obstacle)) {
    return()
  }
  if (recorder$is_objective || is_catching_errors(recorder$frame)) {
    give_up(reason)
  } else if (is_in_promise(recorder$frame)) {
    give_up(late_argument)
  } else {
    refuse_in_recording(what, advice)
  }
}

# `make_step(ag_linear(2, 2))` draws its weights once, whenever R gets round to it.
late_argument <- "it evaluates the argument of an enclosing function"

has_evaluated_promise <- function(scopes) {
  any(vapply(scopes, function(scope) length(scope$outcome$evaluated) > 0L, NA))
}

# Whether some call since that frame was written outside it. Our C code calls from no frame.
is_in_promise <- function(first_frame) {
  parents <- sys.parents()
  frames <- seq.int(first_frame + 1L, length(parents))
  frames <- frames[parents[frames] < first_frame | parents[frames] >= frames]
  !all(vapply(frames, function(frame) is_called_from_c(sys.function(frame)), NA))
}

is_catching_errors <- function(first_frame) {
  catches <- function(frame) {
    fn <- sys.function(frame)
    (identical(fn, tryCatch) || identical(fn, withCallingHandlers)) &&
      any(eval(quote(...names()), sys.frame(frame)) %in% c("error", "condition"))
  }
  any(vapply(seq.int(first_frame, sys.nframe()), catches, NA))
}

# For what cannot be done at all with a recording's tensors.
refuse_in_recording <- function(what, advice) {
  recorder <- state$recorder
  if (!is.null(recorder)) {
    withCallingHandlers(
      abort("compile", "%s while ag_compile() is recording. %s", what, advice),
      error = function(error) recorder$refusal <- error
    )
  }
}

note_tensor_read <- function(unused) {
  refuse_replay(
    "it reads a tensor's value",
    "A tensor's value was read",
    paste(
      "Return the tensor and read it outside, or choose with ag_where() in place of `if`.",
      "`$data` and `$grad` are values; ag_grad() gives gradients as tensors."
    )
  )
}

check_generator <- function(recorder) {
  seed <- random_state()
  if (!identical(seed, recorder$seed)) {
    scopes <- Filter(function(scope) !isNamespace(scope$environment), lift_traps(recorder))
    if (has_evaluated_promise(scopes)) give_up(late_argument)
    refuse_replay(
      "it uses R's random numbers",
      "R's random number generator was used",
      "Use ag_rand() or ag_randn(), or draw outside and pass the numbers in."
    )
  } else if (!.Call(C_is_same_object, seed, recorder$seed)) {
    give_up("it calls set.seed()")
  }
}

# Evaluates a call, in the package's namespace, that gives numbers and touches no tensor. In a
# recording, every replay will do so at this point, and the result is a tensor that stands for them.
at_each_run <- function(call) {
  recorder <- state$recorder
  package <- parent.env(environment())
  if (is.null(recorder) || !is.null(recorder$obstacle)) {
    return(eval(call, package))
  }
  check_generator(recorder)
  on.exit(recorder$in_host_call <- FALSE)
  recorder$in_host_call <- TRUE
  value <- eval(call, package)
  recorder$seed <- random_state()
  .Call(C_record_host_call, call, value)
}
