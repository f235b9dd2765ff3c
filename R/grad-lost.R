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

carries_gradient <- function(x) !is.null(state$tape) && is_on_tape(x, state$tape)

is_on_tape <- function(x, tape) .Call(C_carries_gradient, x, tape)

note_new_leaf <- function(data) {
  if (!is.null(state$rule_tape)) {
    refuse_constant("copies a tensor", data)
  }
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

note_launch <- function(tensors) {
  if (!is.null(state$rule_tape)) {
    for (x in tensors) refuse_constant("launches a kernel", x)
  }
  if (!is.null(state$tape) && any(vapply(tensors, carries_gradient, NA))) {
    warn_of_loss(
      calling_site(sys.parent()),
      "has no gradient, so none flows back to its tensors.",
      "Give it one with ag_function(), or use ag_no_grad() if you mean a constant."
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
    "Use ag_grad() with `create_graph = TRUE`, or read it inside ag_no_grad() for a constant.",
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
