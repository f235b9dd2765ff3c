# Conditions from inside a lifted function name the call as the user wrote it.

# The innermost call on the stack that is in the user's code.
written_call <- function() {
  call <- Find(is_written_call, sys.calls(), right = TRUE)
  if (!is.null(call)) unrewritten(call)
}

is_written_call <- function(call) {
  head <- call[[1L]]
  if (is.call(head) && identical(head[[1L]], cache_aware)) head <- head[[2L]]
  is.call(head) && identical(head[[1L]], user_callee)
}

lift_error <- function(call, reason) {
  shown <- if (is.null(call)) "the function" else sprintf("`%s`", one_line(call))
  errorCondition(
    sprintf("ag_lift() cannot differentiate %s: %s", shown, reason),
    class = c("vulkgrad_lift_error", "vulkgrad_type_error", "vulkgrad_error"),
    call = call
  )
}

one_line <- function(code) {
  text <- deparse(code, width.cutoff = 70L, nlines = 2L)
  if (length(text) > 1L) paste(trimws(text[[1L]]), "...") else text
}

# The run keeps the error: a function that caught it would go on to a value that `fn` never gives.
cannot_lift <- function(format, ...) {
  error <- lift_error(written_call(), sprintf(format, ...))
  run <- current_run()
  run$refusal <- run$refusal %||% error
  stop(error)
}

no_derivative <- function(name) cannot_lift("there is no derivative for %s().", name)

restate_error <- function(error) {
  call <- written_call()
  if (is.null(call) || inherits(error, "vulkgrad_lift_error")) {
    return()
  }
  is_own <- one_line(call[[1L]]) %in% c("stop", "stopifnot", "match.arg")
  if (!is_own && !inherits(error, "vulkgrad_error") && is_misread(error, call)) {
    stop(lift_error(call, paste0(
      "it takes only plain numbers, and got a value with a gradient. Use vapply() for a map, or ",
      "cbind() for a design matrix. Its own error was:\n",
      conditionMessage(error)
    )))
  }
  if (inherits(error, "simpleError") && !is_own) {
    stop(lift_error(call, conditionMessage(error)))
  }
  error$call <- if (is_own) unrewritten(error$call) else call
  stop(error)
}

# Whether the error is from code that is not lifted, which takes a lifted value for an environment.
is_misread <- function(error, call) {
  at <- Position(is_written_call, sys.calls(), right = TRUE)
  frame <- sys.frame(sys.parents()[[at]])
  is_lifted_name <- function(name) {
    tryCatch(holds_gradient(get0(name, frame)), error = function(error) FALSE)
  }
  is_named <- grepl("<ag_lifted>", conditionMessage(error), fixed = TRUE)
  (is_named || "~" %in% all.names(call) || inherits(error, "purrr_error_indexed")) &&
    any(vapply(all.vars(call), is_lifted_name, NA))
}

restate_warning <- function(warning) {
  warning$call <- written_call()
  warning(warning)
  tryInvokeRestart("muffleWarning")
}

lifted_stopifnot <- function(...) {
  code <- as.list(substitute(list(...)))[-1L]
  for (i in seq_along(code)) {
    holds <- plain(...elt(i))
    if (!is.logical(holds) || !isTRUE(all(holds))) {
      label <- names(code)[i] %||% ""
      what <- if (length(holds) > 1L) "are not all TRUE" else "is not TRUE"
      failure <- paste(one_line(unrewritten(code[[i]])), what)
      stop(if (nzchar(label)) label else failure, call. = FALSE)
    }
  }
}
