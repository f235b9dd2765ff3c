# Turns what a recording read into watches, which src/r/guards.c checks before each replay, and what
# it wrote into effects. A watch is list(kind, environment, subject, value, label).

# - `variable`: the variable named by the subject has the value.
# - `probe`: the call that is the subject gives the value.
# - `no_function`, `no_variables`: nothing has come to hide what the code found further out.
# - `size`, `names`: the environment has the variables that it had.
# - `parent`: it has the enclosure that it had, which attach() changes.
watch_kinds <- list(
  variable = 0L,
  probe = 1L,
  no_function = 2L,
  no_variables = 3L,
  size = 4L,
  names = 5L,
  parent = 6L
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
  remove_tripwires(recorder)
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

# Each replay goes through the names, so in a crowded workspace it only counts them, and past the
# second size it looks only for those in the code.
most_compared_names <- 64L
most_counted_names <- 1000L

name_watches <- function(recorder, scopes) {
  of_scope <- function(scope) {
    environment <- scope$environment
    names <- scope$survey[[2L]]
    size <- list(watch_kinds$size, environment, length(names))
    parent <- list(watch_kinds$parent, environment, parent.env(environment))
    is_small <- length(names) <= most_compared_names
    if (scope$is_own) {
      return(list(size))
    }
    if (environmentIsLocked(environment)) {
      return(list(parent))
    }
    if (scope$is_value || (recorder$is_reflective && is_small)) {
      return(list(list(watch_kinds$names, environment, names), parent))
    }
    beyond <- .Call(C_names_beyond, as.character(scope$sought), environment)
    is_counted <- recorder$is_reflective && length(names) <= most_counted_names
    c(list(list(watch_kinds$no_variables, environment, beyond), parent), if (is_counted) list(size))
  }
  c(list(), unlist(lapply(scopes, of_scope), FALSE))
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
        recipe <- recipe_of(value, recorder, sprintf("it assigns `%s`", name))
        list(scope$environment, as.name(name), recipe)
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

# `$` is the only way to a setting that is seen, so with any other the code's names count as read.
note_settings_named <- function(recorder, object) {
  ways <- c("get", "get0", "mget", "assign", ".subset2", "with", "eval", "evalq")
  if (any(ways %in% recorder$mentioned)) {
    for (name in intersect(recorder$used_as_values, names(first_settings(recorder, object)))) {
      note_setting_read(object, name)
    }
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
  watch_own_object(object)
  at_each_run(call("write_setting", object, name, list(value)))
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
