# Reads a function's code for the outside variables and the fields that it uses. Code is followed in
# the order that it runs, so `x <- x + 1` reads an outside `x`, and `loss <- 1; loss` does not.
#
# The result has `variables` and `functions` read, `assigned` with `<<-`, `fields` read with `$` or
# `[[` (named by the variable that they are taken from), `assigned_fields`, and whether the code
# `computes_fields`.
scan_function <- function(fn) {
  found <- list2env(list(
    variables = character(),
    functions = character(),
    assigned = character(),
    fields = character(),
    assigned_fields = character(),
    computes_fields = FALSE
  ))
  scan_closure(formals(fn), body(fn), character(), found)
  as.list(found)
}

scan_closure <- function(formals, body, locals, found) {
  locals <- c(locals, names(formals))
  scan_all(as.list(formals), scan_code(body, locals, found), found)
}

scan_all <- function(parts, locals, found) {
  for (i in seq_along(parts)) {
    if (is.language(parts[[i]])) locals <- scan_code(parts[[i]], locals, found)
  }
  locals
}

# Returns the local variables that surely exist after `code` has run.
scan_code <- function(code, locals, found) {
  if (is.name(code)) {
    name <- as.character(code)
    if (nzchar(name) && !name %in% locals) {
      found$variables <- union(found$variables, name)
    }
    return(locals)
  }
  if (!is.call(code)) {
    return(locals)
  }
  parts <- as.list(code)
  if (!is.name(parts[[1L]])) {
    return(scan_all(parts, locals, found))
  }
  head <- as.character(parts[[1L]])
  if (!head %in% locals) {
    found$functions <- union(found$functions, head)
  }
  switch(
    head,
    "::" = ,
    ":::" = if (identical(parts[[3L]], quote(set.seed))) {
      found$functions <- c(found$functions, "set.seed")
    },
    "function" = scan_closure(parts[[2L]], parts[[3L]], locals, found),
    "local" = scan_all(parts[-1L], locals, found),
    "for" = return(scan_code(
      parts[[4L]],
      c(scan_code(parts[[3L]], locals, found), as.character(parts[[2L]])),
      found
    )),
    "if" = ,
    "switch" = return(scan_branches(parts, locals, found)),
    "=" = ,
    "<-" = ,
    "<<-" = return(scan_assignment(parts[[2L]], parts[[3L]], head == "<<-", locals, found)),
    "$" = ,
    "[[" = return(scan_field(code, "fields", locals, found)),
    return(scan_all(parts[-1L], locals, found))
  )
  locals
}

scan_branches <- function(parts, locals, found) {
  locals <- scan_code(parts[[2L]], locals, found)
  outcomes <- lapply(seq_along(parts)[-(1:2)], function(i) scan_all(parts[i], locals, found))
  if (length(outcomes) > 1L) Reduce(intersect, outcomes) else locals
}

is_field_access <- function(code) {
  is.call(code) &&
    length(code) >= 3L &&
    (identical(code[[1L]], quote(`$`)) || identical(code[[1L]], quote(`[[`)))
}

scan_field <- function(code, list_name, locals, found) {
  if (!is_field_access(code)) {
    return(scan_all(as.list(code)[-1L], locals, found))
  }
  if (identical(code[[1L]], quote(`[[`)) && !is.character(code[[3L]])) {
    if (!is.numeric(code[[3L]])) {
      found$computes_fields <- TRUE
    }
    return(scan_all(as.list(code)[-1L], locals, found))
  }
  owner <- if (is.name(code[[2L]]) && !as.character(code[[2L]]) %in% locals) {
    as.character(code[[2L]])
  } else {
    ""
  }
  found[[list_name]] <- c(found[[list_name]], structure(as.character(code[[3L]]), names = owner))
  scan_code(code[[2L]], locals, found)
}

scan_assignment <- function(target, value, is_outer, locals, found) {
  # A counter or a log that only feeds itself, as in `n <<- n + 1`, cannot change any result.
  if (is_outer || is_field_access(target)) {
    value <- without_self_reference(value, target)
  }
  locals <- scan_code(value, locals, found)
  variable <- target
  while (is.call(variable)) {
    variable <- variable[[2L]]
  }
  if (is.call(target)) {
    scan_field(target, "assigned_fields", if (is_outer) character() else locals, found)
  }
  if (!is_outer) {
    return(union(locals, as.character(variable)))
  }
  found$assigned <- union(found$assigned, as.character(variable))
  locals
}

without_self_reference <- function(value, target) {
  feeds_itself <- is.call(value) &&
    length(value) >= 3L &&
    is.name(value[[1L]]) &&
    as.character(value[[1L]]) %in% c("+", "-", "c") &&
    identical(value[[2L]], target)
  if (feeds_itself) value[-2L] else value
}
