# Says so when a value leaves its tape by accident. R's own functions reach a tensor's numbers only
# through the methods that call plain_numbers().

plain_numbers <- function(x) {
  data <- read_data(x)
  if (carries_gradient(x)) {
    warn_of_loss(
      calling_site(sys.parent()),
      "turns a tensor into plain numbers under its tape, so no gradient flows through it.",
      "Use tensor operations (see ?`tensor-generics`), or `$data` if you mean a constant."
    )
  }
  data
}

carries_gradient <- function(x) !is.null(state$tape) && .Call(C_carries_gradient, x, state$tape)

note_new_leaf <- function(data) {
  if (carries_gradient(data)) {
    warn_of_loss(
      calling_site(sys.parent()),
      "copies a tensor under its tape, and no gradient flows back from the copy.",
      "Use the tensor itself, ag_cast() or ag_to_device(), or ag_detach() if you mean a constant."
    )
  }
}

note_prediction <- function(x) {
  if (!is.null(state$tape) && any(vapply(if (is.list(x)) x else list(x), carries_gradient, NA))) {
    warn_of_loss(
      calling_site(sys.parent()),
      "gives plain numbers, so no gradient flows back to its input.",
      "Use the model's `$forward()`, or ag_detach() on the input if you mean a constant."
    )
  }
}

# After backward() on this very tape, a read does harm only if the tape goes on recording.
note_gradient_read <- function(frame) {
  is_field <- identical(sys.function(frame), `$.ag_tensor`)
  site <- if (is_field) calling_site(frame) else quote(grads[[id]])
  counts <- .Call(C_tape_counts, state$tape)
  if (counts[[1L]] == 0L || counts[[1L]] > counts[[2L]]) {
    return(warn_of_gradient_read(site, state$tape))
  }
  notes <- .Call(C_tape_notes, state$tape)
  notes$late_read <- notes$late_read %||% list(site = site, size = counts[[1L]])
}

# src/r/tape_notes.c calls this as a tape with notes ends.
review_tape <- function(tape) {
  read <- .Call(C_tape_notes, tape)$late_read
  if (!is.null(read) && .Call(C_tape_counts, tape)[[1L]] > read$size) {
    warn_of_gradient_read(read$site, tape)
  }
}

warn_of_gradient_read <- function(site, tape) {
  warn_of_loss(
    site,
    "reads a gradient under a tape. It is plain numbers, so a penalty on it has no gradient.",
    "If you mean a constant, read it outside with_grad_tape() or inside ag_no_grad().",
    tape
  )
}

warn_of_loss <- function(site, cause, remedy, tape = state$tape) {
  notes <- .Call(C_tape_notes, tape)
  if (is.null(site) || any(vapply(notes$sites, identical, NA, site))) {
    return()
  }
  notes$sites <- c(notes$sites, list(site))
  text <- deparse(site, width.cutoff = 60L, nlines = 2L)
  shown <- if (length(text) > 1L) paste(trimws(text[[1L]]), "...") else text
  warn_at(site, "gradient", "`%s` %s %s", shown, cause, remedy)
}

# The call, outside R's own packages, that led to this frame. NULL if this package means it.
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
  if (!identical(home_of_call(frame), topenv()) || calls_given_function(frame)) as_written(frame)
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
as_written <- function(frame) {
  call <- as.call(lapply(sys.call(frame), function(part) {
    if (is.environment(part)) quote(tensor) else if (is.function(part)) quote(FUN) else part
  }))
  generic <- get0(".Generic", sys.frame(frame), inherits = FALSE)
  if (is.character(generic)) {
    call[[1L]] <- as.name(if (generic == "as.double") name_of_as_double(frame) else generic)
  }
  call
}

# R dispatches as.numeric() as as.double(), so only the code around tells which was written.
name_of_as_double <- function(frame) {
  caller <- sys.parents()[[frame]]
  around <- c(if (caller > 0L) list(body(sys.function(caller))), sys.calls()[(frame - 1L):1L])
  for (code in around) {
    written <- intersect(c("as.numeric", "as.double"), all.names(code))
    if (length(written) > 0L) {
      return(written[[1L]])
    }
  }
  "as.numeric"
}
