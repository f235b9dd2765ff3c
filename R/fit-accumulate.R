# One step from the gradients of several batches. They gather in `$grad`, each times what its loss
# was divided by, and the tensor `lesson$gathered` adds up those divisors.

gather_gradients <- function(lesson, objective, size) {
  parameters <- optimizer_slots(lesson$optimizer)$parameters
  gradients <- gradients_in(differentiate(objective, FALSE, add_to_grad = FALSE), parameters)
  divisor <- divisor_of(objective) %||% size
  is_sum <- identical(divisor, NA)
  for (i in which(!vapply(gradients, is.null, NA))) {
    cell <- gradient_cell(parameters[[i]])
    v <- list(total = cell, g = gradients[[i]], times = if (is_sum) 1 else divisor)
    total <- if (is_empty(cell)) computed(~ g * times, v) else computed(~ total + g * times, v)
    .Call(C_assign, cell, placed_like(total, master_of(parameters[[i]]), "grad"))
    prim_release(list(total, v$g))
  }
  if (!is_sum) {
    add_to_total(lesson$gathered, divisor, 1)
  }
}

# Nothing is gathered for a sum, or for samples of no weight.
settle_gradients <- function(lesson) {
  for (cell in Filter(Negate(is_empty), optimizer_slots(lesson$optimizer)$gradients)) {
    v <- list(total = cell, divisor = placed_like(lesson$gathered, cell, "divisor"))
    settled <- computed(~ total / where(divisor, divisor, 1), v)
    .Call(C_assign, cell, settled)
    prim_release(settled)
  }
  .Call(C_assign, lesson$gathered, new_total())
}

update_from_gathered <- function(lesson) {
  settle_gradients(lesson)
  update_parameters(lesson, NULL)
}

# An epoch of L-BFGS, which gives the loss at its start.
search_epoch <- function(fit, bar) {
  seed <- random_state()
  latest <- NULL
  first <- fit$optimizer$step(function() {
    # A line search needs the same function each time, dropout included.
    restore_random_state(seed)
    ag_no_grad({
      latest <<- train_batches(fit, bar)
      settle_gradients(fit$step$lesson)
    })
    latest
  })
  update_average(fit$average)
  if (is.finite(latest) || !is.null(fit$optimizer$line_search_fn)) first else latest
}
