# Adam's steps for each parameter. The host has those in which it had a gradient, in `.counts`
# (see src/r/call_settings.c). Only the device knows which of them the loss scale skipped.

# Plain data, or NULL for an optimizer that counts nothing. With f16 parameters it reads a tensor.
# `labels` name the distinct parameters, so that they may be restored in another order.
optimizer_counts <- function(optimizer, labels = NULL) {
  if (inherits(optimizer, "ag_optimizer_adam") && is_own_object(optimizer)) {
    lapply(read_counts(optimizer, optimizer_slots(optimizer)), `names<-`, labels)
  }
}

# `$t` must be restored first. NULL makes it the count of every parameter.
restore_optimizer_counts <- function(optimizer, counts, labels = NULL) {
  if (inherits(optimizer, "ag_optimizer_adam") && is_own_object(optimizer)) {
    slots <- optimizer_slots(optimizer)
    if (is.null(counts)) {
      counts <- implied_counts(optimizer, slots)
    } else if (!is.null(labels)) {
      counts <- lapply(counts, `[`, labels)
    }
    write_counts(optimizer, slots, lapply(counts, unname))
  }
  invisible(optimizer)
}

implied_counts <- function(self, slots) {
  size <- length(slots$parameters)
  list(steps = rep(as.integer(.subset2(self, "t")), size), skipped = integer(size))
}

read_counts <- function(self, slots) {
  counts <- implied_counts(self, slots)
  own <- .subset2(self, ".counts")
  if (isTRUE(own[1L] == .subset2(self, "t"))) {
    counts$steps <- own[-1L]
    if (!is.null(slots$skips)) counts$skipped <- as.integer(read_data(slots$skips))
  }
  counts
}

write_counts <- function(self, slots, counts) {
  steps <- counts$steps
  if (is.null(slots$skips)) {
    steps <- steps - counts$skipped
  } else {
    write_data(slots$skips, t(counts$skipped))
  }
  assign(".counts", as.integer(c(.subset2(self, "t"), steps)), self)
}

# For the parameters at these places in the old `slots`. A new one, at NA, has made no step.
counts_to_keep <- function(self, slots, kept) {
  if (!is.null(slots)) {
    give_up("it changes an optimizer's parameters")
  }
  lapply(read_counts(self, slots), function(counts) replace(counts[kept], is.na(kept), 0L))
}
