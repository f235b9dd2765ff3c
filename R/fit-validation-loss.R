# The loss of a whole set of samples. The model runs a batch at a time, but the loss gets all the
# outputs at once, since only it knows how its value depends on them.

# Past this many elements of output, the loss gets them in parts of this size.
max_elements_in_loss <- 2^24

# Gives `add(out, y, size)`, which takes the next batch; `room()`, the most samples that this may
# have; and `value()`.
new_whole_loss <- function(fit, count, limit = max_elements_in_loss) {
  tally <- new_tally(count)
  waiting <- list()
  waiting_samples <- 0
  part_size <- Inf
  bindings <- if (!is_opaque(fit$loss)) enclosed_in(list(loss = fit$loss))$bindings
  values <- bound_values(bindings)
  is_joinable <- NULL
  settle <- function() {
    if (length(waiting) > 0L) {
      whole <- join_batches(waiting)
      waiting <<- list()
      value <- checked_loss(fit$loss(whole$out, whole$y))
      add_to_tally(tally, value, waiting_samples)
      if (is_joinable && waiting_samples < count && is.null(divisor_of(value))) {
        inform_of_parts(fit, part_size)
      }
      waiting_samples <<- 0
    }
  }
  add <- function(out, y, size) {
    if (is.null(is_joinable)) {
      # A loss that reads what the model's last call left behind belongs with that call.
      is_left_behind <- length(changed_bindings(bindings, values)) > 0L
      is_joinable <<- !is_left_behind && has_samples_last(out, size)
      part_size <<- max(size, floor(limit / max(1, sum(lengths(unlist(list(out)))) / size)))
    }
    waiting[[length(waiting) + 1L]] <<- list(out = out, y = y)
    waiting_samples <<- waiting_samples + size
    if (!is_joinable || waiting_samples >= part_size) {
      settle()
    }
  }
  value <- function() {
    settle()
    tally_value(tally)
  }
  list(add = add, room = function() part_size - waiting_samples, value = value)
}

# Not so for an output that is a batch's mean, or a weight that the loss penalises.
has_samples_last <- function(out, size) {
  if (is.list(out)) {
    return(all(vapply(out, has_samples_last, NA, size)))
  }
  is_ag_tensor(out) && is.null(gradient_cell(out)) && sample_count(out) %% size == 0L
}

join_batches <- function(batches) {
  y <- batches[[1L]]$y
  list(
    out = join_outputs(lapply(batches, `[[`, "out")),
    y = if (!is.null(y)) with_levels_of(join_outputs(lapply(batches, `[[`, "y")), y)
  )
}

inform_of_parts <- function(fit, part_size) {
  if (!identical(environment(fit$loss), topenv()) && is.null(fit$is_loss_in_parts)) {
    fit$is_loss_in_parts <- TRUE
    inform(
      "The validation outputs are so large that `val_loss` is a mean over parts of %s. %s",
      counted(part_size, "sample"),
      "If `loss` is not a mean over its samples, validate on fewer."
    )
  }
}
