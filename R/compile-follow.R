# Sets traps (src/r/traps.c) in every environment that a recording may read: those that enclose its
# functions, and those that it comes to hold as values. Each value that is read is followed in turn,
# before the function gets it.

# A replay reads these from the object, so a change is no reason to record again.
live_settings <- list(
  ag_optimizer = c("lr", "t", "beta1", "beta2", "eps", "weight_decay", ".counts"),
  lr_scheduler = "calls"
)

# What these hold is made again, or reaches a plan only as tensors and through at_each_run().
unwatched_fields <- c(".format", ".work", ".contents")

# With one of these, code can reach a variable that it does not name, as a method too, or notice
# that one is missing.
reflective_functions <- c(
  "get", "get0", "mget", "dynGet", "exists", "ls", "objects", "assign", "rm", "remove", "do.call",
  "match.fun", "eval", "evalq", "eval_tidy", "with", "environment", "parent.env", "parent.frame",
  "globalenv", ".GlobalEnv", "topenv", "try", "tryCatch", "UseMethod", "standardGeneric", "glue",
  "structure", "class", "oldClass"
)

# Those of R itself, which nobody hides.
syntax <- c(
  "{", "(", "<-", "<<-", "=", "$", "[", "[[", "::", "if", "for", "function", "+", "-", "*", "/"
)

# These have no method that could change a result.
own_function_classes <- c("ag_compiled", "ag_lifted_function", "function")

trap_modes <- list(none = 0L, ordinary_names = 1L, all_names = 2L)

follow_value <- function(value) follow_leads(.Call(C_leads_in, value))

follow_leads <- function(leads) {
  recorder <- state$recorder
  for (lead in leads) {
    # A kept list of formals holds the empty symbol.
    if (missing(lead)) {
      next
    }
    if (!is.null(recorder$obstacle) || is_known(recorder, lead)) {
      next
    }
    utils::sethash(recorder$known, lead, TRUE)
    switch(
      typeof(lead),
      closure = follow_function(recorder, lead),
      environment = follow_environment(recorder, lead),
      language = ,
      symbol = follow_code(recorder, list(lead), NULL)
    )
    if (is.object(lead)) follow_class(recorder, lead)
  }
}

is_known <- function(recorder, x) !is.null(utils::gethash(recorder$known, x))

follow_function <- function(recorder, fn) {
  home <- environment(fn)
  if (is_package_code(fn) && identical(home, topenv())) {
    return(follow_leads(.Call(C_parts_of_code, list(body(fn)))$leads))
  }
  # The bindings of backward()'s result read tensors, which a plan follows by itself.
  if (!is.null(attr(fn, "cell"))) {
    return()
  }
  recorder$runs_user_code <- TRUE
  if (is_open_to_view(recorder, home)) {
    follow_code(recorder, list(formals(fn), body(fn)), home, names(formals(fn)))
  }
  # Any function may reach the workspace, if only by dispatch.
  scopes_from(recorder, globalenv())
}

# Of all packages, only the one that the compiled function belongs to is looked into.
is_open_to_view <- function(recorder, environment) {
  if (isNamespace(environment)) {
    return(any(vapply(recorder$namespaces, identical, NA, environment)))
  }
  label <- attr(environment, "name")
  is_package <- is.character(label) && any(startsWith(label, "package:") | label == "Autoloads")
  !is_package && !identical(environment, baseenv()) && !identical(environment, state)
}

# Traps cannot see a variable that is looked for and not found, or one that can have no trap. For
# those, all that the code names counts as read.
follow_code <- function(recorder, pieces, home, arguments = NULL) {
  parts <- .Call(C_parts_of_code, pieces)
  names <- unique(c(parts$called, parts$others))
  names <- names[!names %in% c(arguments, syntax)]
  if (any(startsWith(names, ".."))) {
    names <- c(names, "...")
  }
  fresh <- names[!names %in% recorder$mentioned]
  recorder$mentioned <- c(recorder$mentioned, fresh)
  recorder$used_as_values <- unique(c(recorder$used_as_values, parts$others))
  scopes <- if (!is.null(home)) scopes_from(recorder, home)
  for (scope in scopes) {
    scope$sought <- unique(c(scope$sought, names))
  }
  set_tripwires(recorder, names, scopes)
  if (any(fresh %in% c("getOption", "options"))) {
    add_probe(recorder, quote(.Options), as.pairlist(as.list(.Options)), "options()")
  }
  if (length(fresh) > 0L) {
    recorder$is_reflective <- recorder$is_reflective || any(fresh %in% reflective_functions)
    claim_everywhere(recorder)
  }
  follow_leads(parts$leads)
}

# The scopes that a variable is looked for in, from this one outwards.
scopes_from <- function(recorder, environment) {
  scopes <- list()
  while (!identical(environment, emptyenv())) {
    is_last <- isNamespace(environment)
    if (is_open_to_view(recorder, environment)) {
      scopes[[length(scopes) + 1L]] <- scope_of(recorder, environment)
    }
    if (is_last) {
      break
    }
    if (identical(environment, globalenv())) {
      return(c(scopes, attached_scopes(recorder)))
    }
    environment <- parent.env(environment)
  }
  scopes
}

attached_scopes <- function(recorder) {
  labels <- search()
  attached <- which(!startsWith(labels, "package:") & !labels %in% c(".GlobalEnv", "Autoloads"))
  lapply(attached, function(position) scope_of(recorder, as.environment(position)))
}

# What is known of one environment: its `survey`, the variables that are `untrapped` and not yet
# `claimed` as read, the names that code has `sought` there, and whether it `is_value`.
scope_of <- function(recorder, environment) {
  scope <- utils::gethash(recorder$scope_table, environment)
  if (!is.null(scope)) {
    return(scope)
  }
  is_own <- is.object(environment) && exists(".format", environment, inherits = FALSE)
  skipped <- if (is_own) {
    c(unwatched_fields, unlist(live_settings[oldClass(environment)], use.names = FALSE))
  } else {
    c(".Random.seed", "*tmp*", if (inherits(environment, "R6")) "clone")
  }
  if (is_own && any(oldClass(environment) %in% names(live_settings))) {
    first_settings(recorder, environment)
    recorder$optimizers <- c(recorder$optimizers, environment)
  }
  scope <- new.env(FALSE, emptyenv())
  scope$environment <- environment
  scope$is_own <- scope$is_value <- is_own
  scope$survey <- .Call(C_survey, environment, skipped)
  utils::sethash(recorder$scope_table, environment, scope)
  recorder$scopes <- list(scope, recorder$scopes)
  mode <- if (is_own) trap_modes$all_names else trap_mode_for(environment)
  untrapped <- .Call(C_set_traps, scope$survey, mode, C_spring_trap)
  if (length(untrapped[[1L]]) + length(untrapped[[2L]]) > 0L) {
    scope$untrapped <- untrapped
    recorder$unclaimed <- c(recorder$unclaimed, scope)
    claim(recorder, scope)
  }
  scope
}

# A package's C code may read what its finished calls have left, and expect no promise there.
trap_mode_for <- function(environment) {
  top <- topenv(environment, NULL)
  is_foreign <- isNamespace(top) &&
    getNamespaceName(top) != "vulkgrad" &&
    !any(vapply(sys.frames(), identical, NA, environment))
  if (is_foreign || isNamespace(environment)) trap_modes$none else trap_modes$ordinary_names
}

claim_everywhere <- function(recorder) {
  for (scope in recorder$unclaimed) {
    claim(recorder, scope)
  }
  has_more <- function(scope) sum(lengths(scope$untrapped)) > 0L
  recorder$unclaimed <- Filter(has_more, recorder$unclaimed)
}

claim <- function(recorder, scope) {
  takes_all <- (scope$is_value || recorder$is_reflective) && !isNamespace(scope$environment)
  for (part in 1:2) {
    values <- scope$untrapped[[part]]
    taken <- takes_all | names(values) %in% recorder$mentioned
    if (any(taken)) {
      scope$untrapped[[part]] <- values[!taken]
      if (part == 1L) scope$claimed <- c(scope$claimed, values[taken])
      follow_value(values[taken])
    }
  }
}

follow_environment <- function(recorder, environment) {
  if (identical(environment, emptyenv()) || !is_open_to_view(recorder, environment)) {
    return()
  }
  scope <- scope_of(recorder, environment)
  if (!scope$is_own) {
    scope$is_value <- TRUE
    if (!is.null(scope$untrapped)) claim(recorder, scope)
    scopes_from(recorder, parent.env(environment))
  }
}

watch_own_object <- function(object) {
  recorder <- state$recorder
  if (is.null(recorder$obstacle) && is.object(object) && is_open_to_view(recorder, object)) {
    scope_of(recorder, object)
  }
}

# Some objects change in place, and any may have methods.
follow_class <- function(recorder, object) {
  classes <- oldClass(object)
  if (is.environment(object) && exists(".format", object, inherits = FALSE)) {
    return()
  }
  if (inherits(object, c("hashtab", "data.table"))) {
    contents <- changeable_contents(object)
    probe <- if (inherits(object, "hashtab")) "changeable_contents" else "columns_of"
    add_probe(recorder, call(probe, object), contents, classes[[1L]])
    follow_value(contents)
  }
  fresh <- classes[!classes %in% c(recorder$classes, own_function_classes)]
  if (length(fresh) == 0L) {
    return()
  }
  recorder$classes <- c(recorder$classes, fresh)
  recorder$runs_user_code <- recorder$is_reflective <- TRUE
  scopes_from(recorder, globalenv())
  claim_everywhere(recorder)
  registered <- baseenv()[[".__S3MethodsTable__."]]
  for (suffix in paste0(".", fresh)) {
    methods <- mget(names(registered)[endsWith(names(registered), suffix)], registered)
    follow_value(methods)
  }
}

columns_of <- function(table) .subset(table, seq_along(table))

# A copy, since nothing else would keep the old contents.
changeable_contents <- function(object) {
  if (inherits(object, "data.table")) {
    copy <- function(column) `attributes<-`(c(unclass(column), NULL), attributes(column))
    return(lapply(columns_of(object), copy))
  }
  pairs <- vector("list", utils::numhash(object))
  count <- 0L
  utils::maphash(object, function(key, value) pairs[[count <<- count + 1L]] <<- list(key, value))
  pairs
}
