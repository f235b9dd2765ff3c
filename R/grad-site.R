# Finds the user's call that took a value off its tape.

# The call, outside R's own packages, that led to this frame. NULL if no gradient is lost by it:
# this package means it, or its value is only compared or printed.
calling_site <- function(frame) {
  parents <- sys.parents()
  home_of_call <- function(frame) {
    if (parents[[frame]] < frame) topenv(sys.frame(parents[[frame]]), NULL) else globalenv()
  }
  is_passed_on <- function(frame) {
    is_part_of_r(home_of_call(frame)) ||
      (parents[[frame]] > 0L && identical(sys.function(parents[[frame]]), `[[.ag_tensor`))
  }
  while (is_passed_on(frame)) {
    frame <- parents[[frame]]
  }
  if (is.function(sys.call(frame)[[1L]]) && identical(sys.function(frame - 1L), do.call)) {
    frame <- frame - 1L
  }
  if (identical(home_of_call(frame), topenv()) && !calls_given_function(frame)) {
    return(NULL)
  }
  code <- code_around(frame)
  site <- as_written(frame, code)
  if (!is_only_looked_at(site, code)) site
}

is_part_of_r <- function(home) {
  packages <- c("base", "stats", "utils", "methods", "grDevices", "graphics", "splines")
  isNamespace(home) && getNamespaceName(home) %in% packages
}

# Whether our code is calling a function of the user's choice, such as `scale` for a layer.
calls_given_function <- function(frame) {
  generic <- get0(".Generic", sys.frame(frame), inherits = FALSE)
  # The generic's own frame has the call as it was written.
  if (is.character(generic) && identical(sys.function(frame - 1L), get0(generic))) {
    frame <- frame - 1L
  }
  head <- sys.call(frame)[[1L]]
  if (!is.name(head)) {
    return(!is.call(head) || !identical(head[[1L]], quote(`::`)))
  }
  name <- as.character(head)
  !exists(name, baseenv()) && !exists(name, topenv(), inherits = FALSE)
}

# A method's call has the method's name, and do.call() puts values in place of code.
as_written <- function(frame, code) {
  call <- as.call(lapply(sys.call(frame), function(part) {
    if (is.environment(part)) quote(tensor) else if (is.function(part)) quote(FUN) else part
  }))
  generic <- get0(".Generic", sys.frame(frame), inherits = FALSE)
  if (is.character(generic)) {
    call[[1L]] <- as.name(if (generic == "as.double") name_of_as_double(code) else generic)
  }
  call
}

# R dispatches as.numeric() as as.double(), so only the code around tells which was written.
name_of_as_double <- function(code) {
  for (piece in code) {
    written <- intersect(c("as.numeric", "as.double"), all.names(piece))
    if (length(written) > 0L) {
      return(written[[1L]])
    }
  }
  "as.numeric"
}

# Where the frame's call may be written: in its caller's body, or in a call under way.
code_around <- function(frame) {
  caller <- sys.parents()[[frame]]
  calls <- rev(as.list(sys.calls())[seq_len(frame - 1L)])
  c(if (caller > 0L) list(body(sys.function(caller))), calls)
}

looking_functions <- c(
  "<", "<=", ">", ">=", "==", "!=", "is.finite", "is.infinite", "is.na", "is.nan", "anyNA",
  "cat", "message", "sprintf", "paste", "paste0", "format", "formatC", "str"
)

# What these give is looked at if they are.
rounding_functions <- c("(", "round", "signif", "abs")

# As in `if (as.numeric(loss) < 1)`, which is how a loss branches.
is_only_looked_at <- function(site, code) {
  for (piece in code) {
    looks <- looks_at(site, piece, FALSE)
    if (length(looks) > 0L && !identical(piece, site)) {
      return(all(looks))
    }
  }
  FALSE
}

# For each place where `site` stands in `code`, whether its value is only looked at there.
looks_at <- function(site, code, is_looked_at) {
  if (!is.call(code) || !all(all.names(site) %in% all.names(code))) {
    return(NULL)
  }
  if (identical(code, site)) {
    return(is_looked_at)
  }
  head <- if (is.name(code[[1L]])) as.character(code[[1L]]) else ""
  is_looked_at <- head %in% looking_functions || (is_looked_at && head %in% rounding_functions)
  unlist(lapply(as.list(code), function(part) {
    if (!missing(part)) looks_at(site, part, is_looked_at)
  }))
}
