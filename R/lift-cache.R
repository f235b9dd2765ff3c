# A result that a function kept from an earlier call has no gradient, so its cache must miss.

# The variables that this code stores into, which may outlive it.
stored_names <- function(code) root_of(unlist(lapply(calls_to(storing, code), stored_paths)))

# The variable that `code` only reads from, or NA.
variable_read <- function(code) {
  if (is.name(code)) {
    as.character(code)
  } else if (is_subscript(code) || length(code) > 1L && deparse1(code[[1L]]) %in% tidying) {
    variable_read(code[[2L]])
  } else if (is.call(code) && deparse1(code[[1L]]) %in% c("get", "get0")) {
    c(all.vars(code[-2L]), if (is.character(code[[2L]])) code[[2L]], NA)[[1L]]
  } else {
    NA_character_
  }
}

tidying <- c("(", "unname", "unlist", "as.numeric", "as.double", "as.vector", "round", "signif")

rewritten_comparison <- function(code, context) {
  call <- rewritten_call(code, context)
  if (length(code) < 3L) {
    return(call)
  }
  name <- as.character(code[[1L]])
  variables <- c(variable_read(code[[2L]]), variable_read(code[[3L]]))
  is_stored <- variables %in% context$stored
  if (any(is_stored) || name %in% c("identical", "all.equal") && !all(is.na(variables))) {
    call[[1L]] <- as.call(list(cache_aware, call[[1L]], name, variables, is_stored))
  }
  call
}

# `compare`, for operands that are read from these `variables`.
cache_aware <- function(compare, name, variables, is_stored) {
  frame <- parent.frame()
  function(...) {
    operands <- list(...)
    for (x in operands[1:2]) check_not_key(x)
    is_live <- vapply(operands[1:2], holds_gradient, NA)
    old <- which(!is_live)
    if (length(old) != 1L || is.na(variables[[old]])) {
      return(compare(...))
    }
    is_cache <- is_stored[[old]] && outlives_call(variables[[old]], frame)
    missed_cache(name, operands[[3L - old]], operands[[old]], is_cache) %||% compare(...)
  }
}

# The answer that makes a cache miss, or NULL for the true one.
missed_cache <- function(name, live, old, is_cache) {
  is_whole <- name %in% c("identical", "all.equal")
  if (is_whole && (is_cache || !is_discrete(old))) {
    return(if (name == "identical") FALSE else "The point is from an earlier call")
  }
  if (!is_whole && is_cache && is_same_point(live, old)) {
    with_shape(rep(name == "!=", count_of(live)), kept_shape(live))
  }
}

# `out`, which is made from `x` alone, and so is from an earlier call if that is.
as_old_as <- function(out, x) {
  if (is_lifted(out) && !holds_gradient(x) && !is_discrete(out)) {
    assign("born", 0, out)
  }
  out
}

# Whether `x` holds a value that the present lifted call differentiates.
holds_gradient <- function(x) {
  if (typeof(x) == "list") {
    return(any(vapply(unclass(x), holds_gradient, NA)))
  }
  is_lifted(x) && !is_discrete(x) && identical(.subset2(x, "born"), lifting$calls)
}

outlives_call <- function(name, frame) {
  while (!exists(name, frame, inherits = FALSE)) {
    if (identical(frame, emptyenv())) {
      return(FALSE)
    }
    frame <- parent.env(frame)
  }
  if (is.environment(frame[[name]]) && !is_traced(frame[[name]])) {
    return(TRUE)
  }
  inside <- as.list(sys.frames())[-seq_len(lifting$run$depth %||% 1L)]
  !any(vapply(inside, identical, NA, frame))
}

is_same_point <- function(live, old) {
  is_lifted(live) &&
    is.numeric(old) &&
    count_of(live) == count_of(old) &&
    isTRUE(plain(lifted_all(list(c(live) == c(old)), FALSE)))
}

rewritten_lookup <- function(code, context) {
  call <- rewritten_call(code, context)
  if (length(call) > 1L && !is_left_open(as.list(call)[2L])) {
    call[[2L]] <- as.call(list(as_index, call[[2L]]))
  }
  call
}

check_not_key <- function(x) {
  if (is.character(x) && any(x %in% lifting$run$keys)) {
    cannot_lift("it uses a value as the key of a cache, and a cached result has no gradient.")
  }
}
