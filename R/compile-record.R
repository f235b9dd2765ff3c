# Runs the function once, for real, and keeps what it did as a plan.
record_call <- function(cache, arguments) {
  recorder <- new_recorder(cache$fn, arguments)
  signature <- pattern_of(arguments)
  kept <- FALSE
  pointer <- NULL
  on.exit({
    state$recorder <- NULL
    .Call(C_stop_recording)
    if (!kept && !is.null(pointer)) .Call(C_free_plan, pointer)
  })
  state$recorder <- recorder
  pointer <- .Call(C_start_recording)
  outcome <- withVisible(call_with(cache$fn, with_stand_ins(arguments)))
  check_generator(recorder)
  recipe <- recipe_of(outcome$value, recorder)
  effects <- effects_of(recorder)
  if (!.Call(C_finish_recording, state$skipped_passes)) {
    give_up(recorder, "it changes `$requires_grad`")
  }

  cache$visible <- outcome$visible
  kept <- is.null(recorder$obstacle)
  if (kept) {
    remember(
      cache,
      list(
        pointer = pointer,
        signature = signature,
        watches = recorder$watches,
        effects = effects,
        result = recipe,
        label = signature_label(arguments)
      )
    )
  }
  note_recording(cache, recorder$obstacle)
  outcome$value
}

# The call is still right, but a replay would not be.
give_up <- function(recorder, reason) recorder$obstacle <- recorder$obstacle %||% reason


check_generator <- function(recorder) {
  if (identical(random_state(), recorder$seed)) {
    return()
  }
  abort(
    "compile",
    paste(
      "R's random number generator was used while ag_compile() was recording, and a replay",
      "could not repeat that. Use ag_rand() or ag_randn(), or draw outside and pass the numbers in."
    )
  )
}

# Evaluates a call, in the package's namespace, that gives numbers and touches no tensor. In a
# recording, every replay will do so at this point, and the result is a tensor that stands for them.
at_each_run <- function(call) {
  recorder <- state$recorder
  package <- parent.env(environment())
  if (is.null(recorder)) {
    return(eval(call, package))
  }
  check_generator(recorder)
  value <- eval(call, package)
  recorder$seed <- random_state()
  .Call(C_record_host_call, call, value)
}

refuse_in_recording <- function(what, advice) {
  if (!is.null(state$recorder)) {
    abort("compile", "%s while ag_compile() is recording. %s", what, advice)
  }
}

# How call_replay.c rebuilds the function's value.
recipe_of <- function(value, recorder) {
  if (is.list(value)) {
    elements <- unname(as.list(unclass(value)))
    skeleton <- `attributes<-`(vector("list", length(elements)), attributes(value))
    return(list(2L, skeleton, lapply(elements, recipe_of, recorder)))
  }
  if (!is_ag_tensor(value)) {
    if (!is_plain_data(value) && !is_known(recorder, value)) {
      give_up(recorder, "it returns a new environment or function")
    }
    return(list(0L, value))
  }
  number <- .Call(C_record_result, value)
  if (number == 0L) {
    return(list(0L, value))
  }
  if (!is.null(gradient_cell(value))) {
    give_up(recorder, "it returns a new parameter")
  } else {
    .Call(C_set_requires_grad, value, FALSE)
  }
  list(1L, number, as.pairlist(mget(intersect(c("levels", "dimnames"), names(value)), value)))
}

is_plain_data <- function(x) {
  if (is.list(x)) {
    all(vapply(unclass(x), is_plain_data, NA))
  } else {
    is.null(x) || is.atomic(x) || is.language(x)
  }
}

# The assignments to outside variables that a replay repeats. They depend only on what is watched.
effects_of <- function(recorder) {
  changed <- function(watches) {
    Filter(function(w) !identical(.Call(C_watched_value, w), w[[4L]]), watches)
  }
  for (watch in changed(c(recorder$watches, recorder$targets))) {
    if (!is_plain_data(.Call(C_watched_value, watch)) || identical(watch[[1L]], state)) {
      give_up(recorder, sprintf("it assigns `%s` outside itself", as.character(watch[[2L]])))
    }
  }
  lapply(changed(recorder$watches), function(watch) {
    home <- if (watch[[3L]] != scopes$variable) {
      watch[[1L]]
    } else {
      home_of(as.character(watch[[2L]]), watch[[1L]])
    }
    list(home %||% globalenv(), watch[[2L]], .Call(C_watched_value, watch))
  })
}
