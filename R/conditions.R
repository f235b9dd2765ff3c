abort <- function(kind, format, ...) abort_with(NULL, kind, format, ...)

# The condition also has the elements of the list `fields`.
abort_with <- function(fields, kind, format, ...) {
  error <- errorCondition(
    sprintf(format, ...),
    class = c(sprintf("vulkgrad_%s_error", kind), "vulkgrad_error"),
    call = user_call(sys.nframe())
  )
  error[names(fields)] <- fields
  stop(error)
}

warn <- function(format, ...) {
  warning(warningCondition(
    sprintf(format, ...),
    class = "vulkgrad_warning",
    call = user_call(sys.nframe())
  ))
}

abort_from_c <- function(parts) abort(parts[[1]], "%s", parts[[2]])

# Follows the callers of `frame` to the call that the user wrote.
user_call <- function(frame) {
  parents <- sys.parents()
  package <- topenv()
  is_ours <- function(i) {
    home <- environment(sys.function(i))
    !is.null(home) && identical(topenv(home), package)
  }
  caller_of <- function(i) {
    # A call from C has no parent frame; the function that made the .Call is just below it.
    if (identical(sys.function(i), abort_from_c)) {
      return(i - 1L)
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
    call[[1]] <- as.name(generic)
  }
  attr(call, "srcref") <- NULL
  call
}

is_iterator <- function(fn) identical(fn, lapply) || identical(fn, vapply)

format_dim <- function(dim) paste(format(dim, scientific = FALSE, trim = TRUE), collapse = " x ")

# What was given, for the end of a message.
describe <- function(x) {
  if (is.null(x)) {
    return("NULL")
  }
  if (is_ag_tensor(x)) {
    return(sprintf("a %s %s tensor", format_dim(dim(x)), x$dtype))
  }
  if (is.function(x)) {
    return("a function")
  }
  if (is.object(x) || !is.atomic(x)) {
    return(sprintf("an object of class <%s>", class(x)[[1]]))
  }
  if (is.array(x)) {
    return(sprintf("a %s %s array", format_dim(dim(x)), typeof(x)))
  }
  if (length(x) %in% 1:6) {
    return(strtrim(deparse1(unname(x), control = NULL), 60))
  }
  sprintf("a vector of type %s and length %.0f", typeof(x), length(x))
}

describe_first <- function(boxed) describe(boxed[[1]])
