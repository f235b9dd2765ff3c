# The variables that a function may take from outside itself, each with the fields that it takes.
outside_paths <- function(fn) {
  scan <- list2env(list(paths = list(), locals = character()))
  note_paths_in_function(scan, formals(fn), body(fn))
  unique(scan$paths)
}

note_paths_in_function <- function(scan, arguments, body) {
  outer <- scan$locals
  scan$locals <- c(outer, names(arguments))
  lapply(c(as.list(arguments), list(body)), function(part) note_paths(scan, part))
  scan$locals <- outer
}

note_paths <- function(scan, code, is_called = FALSE) {
  path <- path_in(code)
  if (!is.null(path)) {
    if (nzchar(path[[1L]]) && !path[[1L]] %in% scan$locals) {
      is_called <- is_called && length(path) == 1L
      scan$paths[[length(scan$paths) + 1L]] <- structure(path, is_called = is_called)
    }
  } else if (is.call(code)) {
    note_paths_in_call(scan, code)
  }
}

note_paths_in_call <- function(scan, code) {
  note_all <- function(parts) lapply(as.list(parts), function(part) note_paths(scan, part))
  switch(
    if (is.name(code[[1L]])) as.character(code[[1L]]) else "",
    "function" = note_paths_in_function(scan, code[[2L]], code[[3L]]),
    "<-" = ,
    "=" = ,
    "for" = {
      note_all(code[3L])
      if (is.name(code[[2L]])) {
        scan$locals <- c(scan$locals, as.character(code[[2L]]))
      }
      note_all(code[-c(1L, 3L)])
    },
    "$" = ,
    "@" = note_all(code[2L]),
    "::" = ,
    ":::" = ,
    "quote" = NULL,
    {
      note_paths(scan, code[[1L]], is_called = TRUE)
      note_all(code[-1L])
    }
  )
}

# c("a", "b", "c") for `a$b[["c"]]`, and NULL for code of any other form.
path_in <- function(code) {
  if (is.name(code)) {
    return(as.character(code))
  }
  is_field <- is.call(code) &&
    length(code) == 3L &&
    (identical(code[[1L]], quote(`$`)) ||
      (identical(code[[1L]], quote(`[[`)) && is.character(code[[3L]])))
  start <- if (is_field) path_in(code[[2L]])
  if (!is.null(start)) c(start, as.character(code[[3L]]))
}
