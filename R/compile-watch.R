# Finds everything outside a function that its recording may depend on. Each becomes a watch,
# list(environment, symbol, scope, value), that src/r/guards.c checks before a replay.

scopes <- list(field = 0L, variable = 1L, fn = 2L)

# Replays read or advance these themselves, so a change is no reason to record again.
live_fields <- list(ag_optimizer = c("lr", "t"), lr_scheduler = "calls")

syntax <- c(
  "{",
  "(",
  "<-",
  "<<-",
  "=",
  "$",
  "[",
  "[[",
  "::",
  "if",
  "for",
  "function",
  "+",
  "-",
  "*",
  "/"
)

constant_fields <- c(".format", ".shown", ".members", ".buffers")

new_recorder <- function(fn, arguments) {
  recorder <- list2env(
    parent = emptyenv(),
    list(
      watches = list(),
      targets = list(),
      known = utils::hashtab("address"),
      watched = utils::hashtab("address"),
      environments = list(),
      fields = character(),
      assigned_fields = character(),
      optimizer_fields = character(),
      computes_fields = FALSE,

      seed = random_state()
    )
  )
  for (name in c("device", "dtype")) {
    add_watch(recorder, state, name, scopes$field)
  }
  watch_fully(recorder, c(list(fn), fixed_arguments(arguments)))
  recorder
}

# For an object that a recording uses, in case the code reaches it without naming it.
watch_in_recording <- function(object) {
  recorder <- state$recorder
  if (!is.null(recorder) && !is_known(recorder, object)) watch_fully(recorder, object)
}

# Code found in one environment may name fields of another, so this goes on until nothing is new.
watch_fully <- function(recorder, value) {
  watch_value(recorder, value)
  repeat {
    count <- length(recorder$watches)
    for (environment in recorder$environments) {
      watch_fields(recorder, environment)
    }
    if (length(recorder$watches) == count) break
  }
}

is_known <- function(recorder, x) !is.null(utils::gethash(recorder$known, x))

watch_key <- function(name, scope, list_name = "watches") {
  sprintf("%s %d %s", list_name, scope, name)
}

# Returns the value, or NULL if it was already watched or cannot be had.
add_watch <- function(recorder, environment, name, scope, list_name = "watches") {
  done <- utils::gethash(recorder$watched, environment)
  key <- watch_key(name, scope, list_name)
  if (key %in% done) {
    return(NULL)
  }
  utils::sethash(recorder$watched, environment, c(done, key))
  watch <- list(environment, as.name(name), scope, NULL)
  value <- tryCatch(list(.Call(C_watched_value, watch)), error = function(unused) NULL)
  if (is.null(value)) {
    return(NULL)
  }
  watch[4L] <- value
  recorder[[list_name]] <- c(recorder[[list_name]], list(watch))
  value[[1L]]
}

watch_value <- function(recorder, value) {
  if (is.list(value)) {
    for (element in Filter(is.recursive, unclass(value))) {
      watch_value(recorder, element)
    }
    return()
  }
  if (
    !typeof(value) %in% c("closure", "environment") ||
      is_ag_tensor(value) ||
      is_known(recorder, value)
  ) {
    return()
  }
  utils::sethash(recorder$known, value, TRUE)
  if (inherits(value, "ag_compiled")) {
    watch_value(recorder, cache_of(value)$fn)
  } else if (is.function(value)) {
    watch_function(recorder, value)
  } else if (!isNamespace(value) && !inherits(value, "ag_dataloader")) {
    recorder$environments <- c(recorder$environments, list(value))
  }
}

# The environment that holds a variable, or NULL.
home_of <- function(name, environment) {
  while (!identical(environment, emptyenv())) {
    if (exists(name, environment, inherits = FALSE)) {
      return(environment)
    }
    environment <- parent.env(environment)
  }
  NULL
}

# Packages' functions do not change, but one of the user's may come to hide them.
watch_called <- function(recorder, name, environment) {
  while (!identical(environment, emptyenv()) && !isNamespace(environment)) {
    watch_value(recorder, add_watch(recorder, environment, name, scopes$fn))
    if (identical(environment, globalenv())) {
      return()
    }
    environment <- parent.env(environment)
  }
}

watch_function <- function(recorder, fn) {
  home <- environment(fn)
  if (isNamespace(home) || identical(home, emptyenv())) {
    return()
  }
  # Our own methods only pass on the object that they belong to.
  if (identical(parent.env(home), topenv()) && identical(names(home), "self")) {
    return(watch_value(recorder, home$self))
  }
  code <- scan_function(fn)
  if ("set.seed" %in% code$functions) {
    give_up(recorder, "it calls set.seed()")
  }
  recorder$fields <- union(recorder$fields, code$fields)
  recorder$assigned_fields <- union(recorder$assigned_fields, code$assigned_fields)
  recorder$computes_fields <- any(
    recorder$computes_fields,
    code$computes_fields,
    code$functions == "with"
  )
  lapply(code$assigned, function(name) add_watch(recorder, home, name, scopes$variable, "targets"))
  for (name in grep("^\\.\\.([.0-9]+)$", code$variables, value = TRUE, invert = TRUE)) {
    watch_value(recorder, add_watch(recorder, home, name, scopes$variable))
  }
  lapply(setdiff(code$functions, syntax), function(name) watch_called(recorder, name, home))
  note_optimizer_fields(recorder, c(code$fields, code$assigned_fields), home)
}

# Code that uses `$lr` or `$t` itself depends on their values, unless they belong to a plain list.
note_optimizer_fields <- function(recorder, fields, home) {
  fields[fields == "get_lr"] <- "lr"
  for (i in which(fields %in% unlist(live_fields))) {
    owner <- names(fields)[[i]]
    if (nzchar(owner) && is.list(get0(owner, home))) {
      next
    }
    recorder$optimizer_fields <- union(recorder$optimizer_fields, fields[[i]])
  }
}

watch_fields <- function(recorder, environment) {
  ours <- ".format" %in% names(environment)
  live <- unlist(live_fields[intersect(class(environment), names(live_fields))])
  names <- if (ours) own_fields(recorder, environment) else user_fields(recorder, environment)
  names <- names[!watch_key(names, scopes$field) %in% utils::gethash(recorder$watched, environment)]
  for (name in setdiff(names, setdiff(live, recorder$optimizer_fields))) {
    active <- exists(name, environment, inherits = FALSE) && bindingIsActive(name, environment)
    # Our active bindings read tensors, which a plan follows by itself.
    if (active && (ours || is_gradient_binding(name, environment))) {
      next
    }
    watch_value(recorder, add_watch(recorder, environment, name, scopes$field))
  }
  for (name in setdiff(recorder$assigned_fields, if (ours) names(environment))) {
    add_watch(recorder, environment, name, scopes$field, "targets")
  }
}

# All of them, and for a module those that its code looks for.
own_fields <- function(recorder, object) {
  union(setdiff(names(object), constant_fields), if (inherits(object, "ag_module")) recorder$fields)
}

# Those that the code names, or all if it may reach them in other ways.
user_fields <- function(recorder, environment) {
  whole <- is_layer(environment) ||
    (recorder$computes_fields && !identical(environment, globalenv()))
  union(if (whole) setdiff(names(environment), recorder$assigned_fields), recorder$fields)
}

is_gradient_binding <- function(name, environment) {
  !is.null(attr(activeBindingFunction(name, environment), "cell"))
}
