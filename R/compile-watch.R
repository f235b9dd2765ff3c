# Finds everything outside a function that its recording may depend on. Each becomes a watch,
# list(environment, symbol, scope, value), that src/r/guards.c checks before a replay.

scopes <- list(field = 0L, variable = 1L, fn = 2L)

# Replays read or advance these themselves, so a change is no reason to record again.
live_fields <- list(ag_optimizer = c("lr", "t"), lr_scheduler = "calls")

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
      sets_seed = FALSE,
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

# Returns the value, or NULL if it was already watched or cannot be had.
add_watch <- function(recorder, environment, name, scope, list_name = "watches") {
  done <- utils::gethash(recorder$watched, environment)
  key <- paste(list_name, scope, name)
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
    !(is.function(value) || is.environment(value)) ||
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
home_of <- function(name, environment, mode = "any") {
  while (!identical(environment, emptyenv())) {
    if (exists(name, environment, mode = mode, inherits = FALSE)) {
      return(environment)
    }
    environment <- parent.env(environment)
  }
  NULL
}

is_package_function <- function(name, environment) {
  home <- tryCatch(home_of(name, environment, "function"), error = function(unused) NULL)
  !is.null(home) &&
    (isNamespace(home) || grepl("^(base$|package:|imports:)", environmentName(home)))
}

watch_function <- function(recorder, fn) {
  home <- environment(fn)
  if (is.null(home) || isNamespace(home) || identical(home, emptyenv())) {
    return()
  }
  # Our own methods only pass on the object that they belong to.
  if (identical(parent.env(home), topenv()) && identical(names(home), "self")) {
    return(watch_value(recorder, home$self))
  }
  code <- scan_function(fn)
  recorder$sets_seed <- recorder$sets_seed || "set.seed" %in% code$functions
  recorder$fields <- union(recorder$fields, code$fields)
  recorder$assigned_fields <- union(recorder$assigned_fields, code$assigned_fields)
  recorder$computes_fields <- recorder$computes_fields ||
    code$computes_fields ||
    "with" %in% code$functions
  for (name in code$assigned) {
    add_watch(recorder, home, name, scopes$variable, "targets")
  }
  for (name in grep("^\\.\\.([.0-9]+)$", code$variables, value = TRUE, invert = TRUE)) {
    watch_value(recorder, add_watch(recorder, home, name, scopes$variable))
  }
  for (name in code$functions) {
    if (!is_package_function(name, home)) {
      watch_value(recorder, add_watch(recorder, home, name, scopes$fn))
    }
  }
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

# Our own objects are watched whole; of a user's environment, the fields that the code names.
watch_fields <- function(recorder, environment) {
  present <- names(environment)
  ours <- ".format" %in% present
  whole <- ours ||
    is_layer(environment) ||
    (recorder$computes_fields && !identical(environment, globalenv()))
  live <- unlist(live_fields[intersect(class(environment), names(live_fields))])
  names <- if (whole) setdiff(present, constant_fields) else character()
  if (!ours || inherits(environment, "ag_module")) {
    names <- union(names, recorder$fields)
  }
  if (!ours) {
    names <- union(setdiff(names, recorder$assigned_fields), recorder$fields)
  }
  for (name in setdiff(names, setdiff(live, recorder$optimizer_fields))) {
    if (
      name %in%
        present &&
        bindingIsActive(name, environment) &&
        (ours || is_gradient_binding(name, environment))
    ) {
      next
    }
    watch_value(recorder, add_watch(recorder, environment, name, scopes$field))
  }
  for (name in setdiff(recorder$assigned_fields, c(live, if (ours) present))) {
    add_watch(recorder, environment, name, scopes$field, "targets")
  }
}

is_gradient_binding <- function(name, environment) {
  !is.null(attr(activeBindingFunction(name, environment), "cell"))
}

# Whether the code being recorded reads or assigns an optimizer's rate itself.
names_learning_rate <- function() "lr" %in% state$recorder$optimizer_fields
