# Finds a cache that hit although R/lift-cache.R would have it miss. Its sign is a variable that the
# code computes from a lifted argument, that a result is made of, and that ends with no gradient.
# A path is a variable with its fields, as text: `cache$value`.

storing <- c("<-", "=", "<<-", "assign")

# Those that have at `least` so many arguments.
calls_to <- function(heads, code, least = 2L) {
  if (!is.call(code)) {
    return(NULL)
  }
  parts <- as.list(code)
  inner <- unlist(lapply(parts[vapply(parts, is.call, NA)], calls_to, heads = heads, least))
  is_wanted <- length(code) > least && is.name(code[[1L]]) && as.character(code[[1L]]) %in% heads
  c(if (is_wanted) list(code), inner)
}

is_path <- function(code) {
  is.name(code) || is.call(code) && identical(code[[1L]], quote(`$`)) && is_path(code[[2L]])
}

root_of <- function(paths) sub("[$].*", "", paths)

is_within <- function(inner, outer) startsWith(sprintf("%s$", inner), sprintf("%s$", outer))

target_path <- function(assignment) {
  target <- assignment[[2L]]
  while (length(target) > 1L && !is_path(target)) target <- target[[2L]]
  deparse1(target)
}

# The paths whose numbers make up the value of `code`. A test only chooses among them.
paths_in <- function(code) {
  if (is_path(code)) {
    return(deparse1(code))
  }
  if (!is.call(code)) {
    return(NULL)
  }
  parts <- as.list(code)
  used <- switch(
    if (is.name(code[[1L]])) as.character(code[[1L]]) else "a value",
    "{" = , "<-" = , "=" = , "<<-" = parts[length(parts)],
    "if" = parts[-(1:2)],
    "function" = parts[3L],
    "$" = , "[" = , "[[" = parts[2L],
    "for" = , "while" = , "~" = , quote = , substitute = , missing = , length = , dim = , nrow = ,
    ncol = , NROW = , NCOL = , names = , seq_along = , "<" = , ">" = , "<=" = , ">=" = , "==" = ,
    "!=" = NULL,
    parts
  )
  unlist(lapply(used, paths_in))
}

# Likewise for all of `codes`, and through the assignments in `body`.
paths_behind <- function(codes, body) {
  steps <- calls_to(c("<-", "=", "for"), body)
  targets <- vapply(steps, target_path, "")
  paths <- character()
  while (length(codes) > 0L) {
    paths <- union(paths, unlist(lapply(codes, paths_in)))
    is_used <- vapply(targets, function(x) any(is_within(x, paths), is_within(paths, x)), NA)
    codes <- lapply(steps[is_used], `[[`, 3L)
    steps <- steps[!is_used]
    targets <- targets[!is_used]
  }
  paths
}

# For each path outside a function that it stores into, the arguments that go into it.
kept_paths <- function(arguments, body) {
  stores <- calls_to(storing, body)
  paths <- lapply(stores, stored_paths)
  plain_targets <- lapply(stores[lengths(paths) == 0L], `[[`, 2L)
  own <- c(arguments, as.character(Filter(is.name, plain_targets)))
  kept <- list()
  for (i in seq_along(stores)) {
    for (path in paths[[i]][!root_of(paths[[i]]) %in% own]) {
      sources <- root_of(paths_behind(list(stores[[i]][[3L]]), body))
      kept[[path]] <- union(kept[[path]], intersect(sources, arguments))
    }
  }
  kept[lengths(kept) > 0L]
}

# The paths that one assignment stores into, if they may outlive the call.
stored_paths <- function(code) {
  target <- code[[2L]]
  if (identical(code[[1L]], quote(assign))) {
    return(c(if (is.character(target)) target, all.vars(code[-(2:3)])))
  }
  if (identical(code[[1L]], quote(`<<-`)) || is_subscript(target)) target_path(code)
}

# Starts a function that has `kept` paths.
note_kept <- function(kept) {
  frame <- parent.frame()
  run <- current_run()
  for (path in names(kept)) {
    if (outlives_call(root_of(path), frame)) {
      run$kept[[path]] <- list(frame = frame, arguments = kept[[path]])
    }
  }
}

warn_of_stale <- function(run) {
  for (path in names(run$kept)) {
    frame <- run$kept[[path]]$frame
    is_stale <- function(path) {
      value <- tryCatch(eval(str2lang(path), frame), error = function(e) NULL)
      if (is.environment(value) && !is_traced(value)) value <- as.list.environment(value)
      holds_fractions(value) && !holds_gradient(value)
    }
    stale <- if (is_stale(path)) Filter(is_stale, returned_parts(path, run))
    if (length(stale) > 0L && holds_gradient(mget(run$kept[[path]]$arguments, frame))) {
      return(warn_at(
        NULL,
        "gradient",
        "The result uses `%s` from an earlier call, as a cache does. %s",
        stale[[1L]],
        "A result that was kept has no gradient, so compute it at each call."
      ))
    }
  }
}

holds_fractions <- function(x) {
  if (typeof(x) == "list") {
    return(any(vapply(unclass(x), holds_fractions, NA)))
  }
  if (is_lifted(x)) !is_discrete(x) else is.double(x)
}

# The parts of `path` that go into the result of a function that ran.
returned_parts <- function(path, run) {
  used <- character()
  utils::maphash(run$callees, function(fn, unused) {
    code <- body(fn)
    if (root_of(path) %in% all.names(code)) {
      used <<- c(used, paths_behind(c(list(code), calls_to("return", code, 1L)), code))
    }
  })
  c(used[is_within(used, path)], if (any(is_within(path, used))) path)
}
