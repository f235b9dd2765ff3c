# Turns what a recording read into watches, which src/r/guards.c checks before each replay, and what
# it wrote into effects. A watch is list(kind, environment, subject, value, label).

# - `variable`: the variable named by the subject has the value.
# - `probe`: the call that is the subject gives the value.
# - `no_function`, `no_variables`: nothing has come to hide what the code found further out.
# - `size`, `names`: the environment has the variables that it had.
watch_kinds <- list(
  variable = 0L,
  probe = 1L,
  no_function = 2L,
  no_variables = 3L,
  size = 4L,
  names = 5L
)

add_probe <- function(recorder, call, value, label) {
  probe <- list(watch_kinds$probe, NULL, call, value, label)
  recorder$watches[[length(recorder$watches) + 1L]] <- probe
}

# For what has no trap.
watch_field <- function(recorder, environment, name, value = .subset2(environment, name)) {
  watched <- utils::gethash(recorder$watched_fields, environment)
  if (!name %in% watched) {
    utils::sethash(recorder$watched_fields, environment, c(watched, name))
    watch <- .Call(C_variable_watches, environment, structure(list(value), names = name))
    recorder$watches[length(recorder$watches) + 1L] <- watch
    follow_value(value)
  }
}

# Leaves every environment as it would be without the recording. Gives their scopes.
lift_traps <- function(recorder) {
  for (tripwire in recorder$tripwires) {
    rm(list = tripwire[[1L]], envir = tripwire[[2L]])
  }
  recorder$tripwires <- NULL
  scopes <- as.list(recorder$lifted)
  while (!is.null(recorder$scopes)) {
    scope <- recorder$scopes[[1L]]
    recorder$scopes <- recorder$scopes[[2L]]
    scope$outcome <- .Call(C_lift_traps, scope$survey)
    scopes[[length(scopes) + 1L]] <- scope
  }
  recorder$lifted <- scopes
  rev(recorder$lifted)
}

value_watches <- function(recorder, scopes) {
  of_scope <- function(scope) {
    values <- c(scope$outcome$read, scope$claimed)
    watches <- .Call(C_variable_watches, scope$environment, values)
    for (i in if (!scope$is_value) which(is_passed_over(recorder, values))) {
      watches[[i]][[1L]] <- watch_kinds$no_function
    }
    watches
  }
  c(recorder$watches, unlist(lapply(scopes, of_scope), FALSE), attribute_probes(recorder, scopes))
}

# To call t(), R reads a loop's `t` only to see that it is no function.
is_passed_over <- function(recorder, values) {
  !vapply(values, is.function, NA) &
    names(values) %in% recorder$mentioned &
    !names(values) %in% recorder$used_as_values &
    !any(c("get", "get0", "mget", "eval") %in% recorder$mentioned)
}

# The attributes of an environment, and so of a tensor, change in place.
attribute_probes <- function(recorder, scopes) {
  if (!any(c("attr", "attributes") %in% recorder$mentioned)) {
    return(NULL)
  }
  values <- lapply(scopes, function(scope) list(scope$outcome$read, scope$claimed))
  environments <- Filter(is.environment, .Call(C_references_in, list(values, recorder$fixed)))
  lapply(environments, function(x) {
    list(watch_kinds$probe, NULL, call("attributes", x), attributes(x), "an attribute")
  })
}

name_watches <- function(recorder, scopes) {
  of_scope <- function(scope) {
    environment <- scope$environment
    names <- scope$survey[[2L]]
    if (environmentIsLocked(environment)) {
      NULL
    } else if (scope$is_own) {
      list(watch_kinds$size, environment, length(names))
    } else if (scope$is_value || recorder$is_reflective) {
      list(watch_kinds$names, environment, names)
    } else {
      beyond <- .Call(C_names_beyond, as.character(scope$sought), environment)
      if (length(beyond) > 0L) list(watch_kinds$no_variables, environment, beyond)
    }
  }
  watches <- lapply(scopes, of_scope)
  watches[lengths(watches) > 0L]
}

# The assignments that a replay repeats, each as list(environment, symbol, recipe).
effects_of <- function(recorder, scopes) {
  of_scope <- function(scope) {
    outcome <- scope$outcome
    for (name in names(outcome$altered)) {
      give_up(sprintf("it removes or rebinds `%s`", name))
    }
    written <- c(outcome$written, created_variables(scope))
    written <- written[order(as.character(names(written)), method = "radix")]
    Map(
      function(name, value) {
        if (bindingIsLocked(name, scope$environment)) {
          give_up(sprintf("it assigns `%s`, which is locked", name))
        }
        reason <- sprintf("it assigns `%s` a new function, environment or parameter", name)
        list(scope$environment, as.name(name), recipe_of(value, recorder, reason))
      },
      names(written),
      written
    )
  }
  has_changed <- function(scope) {
    outcome <- scope$outcome
    length(outcome$written) + length(outcome$altered) > 0L ||
      length(names(scope$environment)) != length(scope$survey[[2L]])
  }
  c(list(), unlist(lapply(Filter(has_changed, scopes), of_scope), FALSE))
}

created_variables <- function(scope) {
  created <- setdiff(names(scope$environment), c(scope$survey[[2L]], ".Random.seed"))
  if (length(created) > 0L) .Call(C_settled_values, scope$environment)[created]
}

is_live_setting <- function(object, name) {
  is.environment(object) &&
    !is.null(.subset2(object, ".format")) &&
    isTRUE(name %in% unlist(live_settings[oldClass(object)]))
}

# Code that reads a setting itself depends on the value that the call began with.
note_setting_read <- function(object, name) {
  recorder <- state$recorder
  if (!recorder$in_host_call && is_live_setting(object, name)) {
    recorder$settings_read <- c(recorder$settings_read, name)
    watch_field(recorder, object, name, first_settings(recorder, object)[[name]])
  }
}

first_settings <- function(recorder, object) {
  utils::gethash(recorder$settings, object) %||% {
    names <- intersect(unlist(live_settings[oldClass(object)]), names(object))
    utils::sethash(recorder$settings, object, mget(names, object))
  }
}

write_setting_at_each_run <- function(object, name, value) {
  if (state$recorder$in_host_call) {
    return(assign(name, value, object))
  }
  at_each_run(call("write_setting", object, name, list(value)), object)
}

write_setting <- function(object, name, boxed) {
  assign(name, boxed[[1L]], object)
  0
}

# A tensor's labels and its users' own fields.
note_tensor_field <- function(x, name, is_written = FALSE) {
  origin <- .Call(C_origin_of, x)
  if (origin == "outside" && !is_written) {
    watch_field(state$recorder, x, name)
  } else if (origin != "inside") {
    give_up(sprintf("it uses the field `$%s` of a tensor that it did not make", name))
  }
}
