# The loss of a whole set of samples. The model runs a batch at a time, but the loss gets all the
# outputs at once, since only it knows how its value depends on them.

# Past this many elements of output, the loss gets them in parts of this size.
max_elements_in_loss <- 2^24

# Gives `add(out, batch, size)`, which takes the next batch; `room()`, the most samples that this
# may have; and `value(seen)`. With a `count` of NA, batches may differ in shape and are not joined.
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
  add <- function(out, batch, size) {
    y <- batch$y
    # A loss that was found to be a mean or a sum needs no more than a batch.
    if (!is.null(batch$weights) || !is.null(fit$weighing)) {
      weights <- batch$weights %||% filled_like(tally$total, 1, c(1L, size))
      found <- weighted_loss(weighing_of(fit, batch), fit$loss, out, y, weights)
      return(add_to_tally(tally, found$value, size))
    }
    if (is.null(is_joinable)) {
      # A loss that reads what the model's last call left behind belongs with that call.
      is_left_behind <- length(changed_bindings(bindings, values)) > 0L
      is_joinable <<- !is_left_behind && !is.na(count) && has_samples_last(out, size)
      part_size <<- max(size, floor(limit / max(1, sum(lengths(unlist(list(out)))) / size)))
    }
    waiting[[length(waiting) + 1L]] <<- list(out = out, y = y)
    waiting_samples <<- waiting_samples + size
    if (!is_joinable || waiting_samples >= part_size) {
      settle()
    }
  }
  value <- function(seen = count) {
    settle()
    tally_value(tally, seen)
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
  joined <- if (!is.null(y)) join_outputs(lapply(batches, `[[`, "y"))
  Map(with_levels_of, parts_in(joined), parts_in(y))
  list(out = join_outputs(lapply(batches, `[[`, "out")), y = joined)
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
