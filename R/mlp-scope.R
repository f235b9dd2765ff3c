# What a formula's calls read besides the data, and the copy of it that a fit keeps.

# The names that `code` looks up, as `values` and as `functions`. Unlike all.names(), it leaves out
# the `u` of `d$u` and the arguments of a function.
names_looked_up <- function(code) {
  values <- functions <- character()
  pending <- list(code)
  done <- 0L
  while (done < length(pending)) {
    done <- done + 1L
    code <- pending[[done]]
    if (is.name(code)) {
      values[[length(values) + 1L]] <- as.character(code)
    } else if (is_call_to(code, "function")) {
      inner <- names_looked_up(as.call(c(quote(`{`), as.list(code[[2L]]), list(code[[3L]]))))
      values <- c(values, setdiff(inner$values, names(code[[2L]])))
      functions <- c(functions, setdiff(inner$functions, names(code[[2L]])))
    } else if (is.call(code) && !is_call_to(code, c("::", ":::"))) {
      parts <- as.list(if (is_call_to(code, c("$", "@"))) code[1:2] else code)
      if (is.name(parts[[1L]])) {
        functions[[length(functions) + 1L]] <- as.character(parts[[1L]])
        parts <- parts[-1L]
      }
      # The gap in `m[, 1]` is a name with no letters.
      parts <- parts[!vapply(parts, function(part) is.name(part) && !nzchar(part), NA)]
      pending[length(pending) + seq_along(parts)] <- parts
    }
  }
  list(values = unique(values), functions = unique(functions))
}

values_looked_up <- function(codes) {
  found <- lapply(codes, function(code) names_looked_up(code)$values)
  as.character(unique(unlist(found, use.names = FALSE)))
}

# The user's own bindings of these names: those from `home` up to the workspace, short of packages.
user_bindings <- function(names, home, mode) {
  found <- list()
  top <- topenv(home)
  while (length(names) > 0L && !identical(home, emptyenv())) {
    if (identical(home, top) && !identical(top, globalenv())) {
      break
    }
    is_here <- vapply(names, exists, NA, home, mode = mode, inherits = FALSE)
    found <- c(found, mget(names[is_here], home))
    names <- names[!is_here]
    home <- if (identical(home, top)) emptyenv() else parent.env(home)
  }
  found
}

# Puts in the value of each part, such as `mean(d$u)` or `settings$power`, that takes a little from
# a list or a long vector, which then need not be kept.
with_constant_parts <- function(calls, home, columns, rows) {
  bindings <- user_bindings(setdiff(values_looked_up(calls), columns), home, "any")
  bulky <- names(Filter(function(x) is.recursive(x) || length(x) >= rows, bindings))
  fold <- function(code) {
    read <- names_looked_up(code)$values
    if (is_call_to(code, c("function", "~", "quote")) || !any(read %in% bulky)) {
      return(code)
    }
    value <- if (!any(read %in% columns)) tryCatch(eval(code, home), error = function(unused) NULL)
    if (is.atomic(value) && !is.null(value)) {
      return(value)
    }
    for (i in setdiff(which(vapply(as.list(code), is.call, NA)), 1L)) {
      code[[i]] <- fold(code[[i]])
    }
    code
  }
  lapply(calls, fold)
}

# An environment with only what `codes` read from `home`, as it is at this moment. `copied` has the
# functions copied so far, which may call each other.
kept_scope <- function(codes, home, columns = NULL, copied = utils::hashtab("address")) {
  looked_up <- names_looked_up(as.call(c(quote(`{`), unname(codes))))
  bindings <- c(
    user_bindings(looked_up$functions, home, "function"),
    user_bindings(setdiff(looked_up$values, columns), home, "any")
  )
  list2env(lapply(bindings, without_bystanders, copied), parent = topenv(home))
}

# With these, a function may read names that its code does not show.
reflective_names <- c("get", "get0", "mget", "eval", "do.call", "match.fun", "UseMethod", "<<-")

# A function would bring along every variable of the place where it was made, the data among them.
without_bystanders <- function(value, copied) {
  if (typeof(value) != "closure" || isS4(value) || isNamespace(environment(value))) {
    return(value)
  }
  if (!is.null(copied[[value]])) {
    return(copied[[value]])
  }
  code <- call("function", formals(value), body(value))
  looked_up <- names_looked_up(code)
  if (any(looked_up$functions %in% reflective_names) || "..." %in% looked_up$values) {
    return(value)
  }
  copy <- utils::removeSource(value)
  environment(copy) <- new.env(parent = topenv(environment(value)))
  copied[[value]] <- copy
  scope <- kept_scope(list(code), environment(value), NULL, copied)
  list2env(as.list(scope, all.names = TRUE), environment(copy))
  copy
}
