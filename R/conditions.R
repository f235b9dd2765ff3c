abort <- function(kind, format, ...) abort_with(NULL, kind, format, ...)

# The condition also has the elements of the list `fields`.
abort_with <- function(fields, kind, format, ...) {
  note_failure(kind)
  error <- errorCondition(
    sprintf(format, ...),
    class = c(sprintf("vulkgrad_%s_error", kind), "vulkgrad_error"),
    call = user_call(sys.nframe())
  )
  error[names(fields)] <- fields
  stop(error)
}

warn <- function(kind, format, ...) {
  call <- user_call(sys.nframe())
  warn_at(call, kind, format, ...)
}

warn_at <- function(call, kind, format, ...) {
  warning(warningCondition(
    sprintf(format, ...),
    class = c("vulkgrad_warning", sprintf("vulkgrad_%s_warning", kind)),
    call = call
  ))
}

inform <- function(format, ...) {
  message(structure(
    list(message = paste0(sprintf(format, ...), "\n"), call = NULL),
    class = c("vulkgrad_message", "message", "condition")
  ))
}

abort_from_c <- function(parts) {
  abort(c(parts[[1]], if (parts[[1]] == "singular") "value"), "%s", parts[[2]])
}

# Follows the callers of `frame` to the call that the user wrote.
user_call <- function(frame) {
  parents <- sys.parents()
  package <- topenv()
  is_ours <- function(i) {
    home <- environment(sys.function(i))
    !is.null(home) && identical(topenv(home), package)
  }
  caller_of <- function(i) {
    # A call from C has no parent frame. Below it may lie base functions that forced the .Call.
    if (is_called_from_c(sys.function(i))) {
      return(Find(is_ours, seq_len(i - 1L), right = TRUE) %||% 0L)
    }
    caller <- parents[[i]]
    while (caller > 0L && caller < i && is_iterator(sys.function(caller))) {
      caller <- parents[[caller]]
    }
    if (caller < i) caller else 0L
  }
  while (caller_of(frame) > 0L && is_ours(caller_of(frame))) {
    frame <- caller_of(frame)
  }
  call <- sys.call(frame)
  generic <- get0(".Generic", sys.frame(frame), inherits = FALSE)
  if (is.character(generic)) {
    # Some group generics are given values, and a tensor would show as <environment>.
    call <- as.call(lapply(call, function(part) if (is.environment(part)) quote(tensor) else part))
    call[[1]] <- as.name(generic)
  }
  attr(call, "srcref") <- NULL
  call
}

is_iterator <- function(fn) identical(fn, lapply) || identical(fn, vapply)

is_called_from_c <- function(fn) identical(fn, abort_from_c) || identical(fn, note_tensor_read)
