# A call in R costs as much as a small op. So when the package is built, the functions that are only
# a .Call() are expanded in the code that every eager step runs. This file must be sourced last.

is_wrapper <- function(fn) is.function(fn) && is_code_of(only_statement(body(fn)), ".Call")

is_code_of <- function(code, names) {
  is.call(code) && is.name(code[[1L]]) && as.character(code[[1L]]) %in% names
}

only_statement <- function(code) {
  if (is_code_of(code, "{") && length(code) == 2L) code[[2L]] else code
}

# `wrappers` is a named list. Each uses its arguments once, so no work is repeated.
inlined_code <- function(code, wrappers) {
  if (!is.call(code) || is_code_of(code, c("quote", "bquote", "function"))) {
    return(code)
  }
  for (i in which(vapply(code, is.call, NA))) {
    code[[i]] <- inlined_code(code[[i]], wrappers)
  }
  if (!is_code_of(code, names(wrappers))) {
    return(code)
  }
  wrapper <- wrappers[[deparse(code[[1L]])]]
  arguments <- as.list(formals(wrapper))
  given <- as.list(match.call(wrapper, code))[-1L]
  arguments[names(given)] <- given
  do.call(substitute, list(only_statement(body(wrapper)), arguments))
}

local({
  home <- parent.env(environment())
  uses_each_once <- function(fn) !anyDuplicated(all.vars(body(fn), unique = FALSE))
  wrappers <- Filter(function(fn) is_wrapper(fn) && uses_each_once(fn), as.list(home))
  inlined <- function(fn) {
    own <- c(names(formals(fn)), all.vars(body(fn)))
    `body<-`(fn, environment(fn), inlined_code(body(fn), wrappers[!names(wrappers) %in% own]))
  }
  applies <- unlist(lapply(ops, `[[`, "apply"))
  is_op <- function(name) any(vapply(applies, identical, NA, home[[name]]))
  others <- c("matmul_rule", "matching", "reduce_loss", "sequential_forward")
  for (name in c(Filter(is_op, ls(home)), others)) {
    home[[name]] <- inlined(home[[name]])
  }
  for (row in as.list(ops)) {
    row$fused <- inlined(row$fused)
  }
})
