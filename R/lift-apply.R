# Functions that call a function or run code. Those that R writes in R, such as sapply() and
# apply(), are lifted like any other.

calling_versions <- function() {
  list(
    lapply = function(X, FUN, ...) lapply(X, callee_of(FUN, parent.frame()), ...),
    vapply = lifted_vapply,
    mapply = lifted_mapply,
    do.call = lifted_do_call,
    eval = lifted_eval,
    stopifnot = lifted_stopifnot,
    ifelse = lifted_ifelse,
    Vectorize = lifted_vectorize,
    isTRUE = function(x) type_of(x) == "logical" && isTRUE(plain(x)),
    isFALSE = function(x) type_of(x) == "logical" && isFALSE(plain(x)),
    replicate = function(n, expr, simplify = "array") {
      each <- eval.parent(call("function", formals(function(...) NULL), substitute(expr), NULL))
      simplified_answers(lapply(integer(n), each), simplify)
    }
  )
}

simplified_answers <- function(answers, simplify) {
  if (isFALSE(simplify) || length(answers) == 0L) {
    return(answers)
  }
  callee_of(simplify2array)(answers, higher = simplify == "array")
}

lifted_vapply <- function(X, FUN, FUN.VALUE, ..., USE.NAMES = TRUE) {
  answers <- lapply(X, callee_of(FUN, parent.frame()), ...)
  if (is.character(X) && is.null(names(X))) {
    names(answers) <- X
  }
  template <- stand_in(FUN.VALUE)
  collect <- function(answers, like) vapply(answers, identity, like, USE.NAMES = USE.NAMES)
  if (!any(vapply(answers, is_lifted, NA))) {
    collect(answers, template)
  } else if (is.double(template)) {
    rearranged(answers, function(codes) collect(codes, template))
  } else {
    collect(lapply(answers, compiled_argument, "vapply"), template)
  }
}

lifted_mapply <- function(FUN, ..., MoreArgs = NULL, SIMPLIFY = TRUE, USE.NAMES = TRUE) {
  settings <- list(MoreArgs = MoreArgs, SIMPLIFY = FALSE, USE.NAMES = USE.NAMES)
  fn <- list(FUN = callee_of(FUN, parent.frame()))
  simplified_answers(call_with(mapply, c(fn, lapply(list(...), elements_of), settings)), SIMPLIFY)
}

lifted_do_call <- function(what, args, quote = FALSE, envir = parent.frame()) {
  do.call(callee_of(what, envir), args, quote, envir)
}

lifted_eval <- function(expr, envir = parent.frame(), enclos = parent.frame()) {
  context <- list(find = user_callee)
  if (is.expression(expr)) {
    expr <- as.call(c(as.name("{"), as.list(expr)))
  }
  eval(rewritten(expr, context), envir, enclos)
}

lifted_vectorize <- function(...) callee_of(Vectorize(...))
