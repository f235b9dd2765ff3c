# Says so when a step, or clipping, gets other gradients than the user means.

# `doubt` comes from src/r/gradient_history.c.
warn_of_step <- function(doubt, parameters, grads) {
  if (doubt == "none") {
    return(warn_of_no_gradient(parameters, grads, "nothing moves"))
  }
  copies <- c("`$grad`", "the result of backward()")
  if (!is.null(grads)) {
    copies <- rev(copies)
  }
  warn(
    "gradient",
    "This step uses %s, but a gradient was %s only in %s, which is another copy. %s",
    copies[[1L]],
    doubt,
    copies[[2L]],
    if (is.null(grads)) {
      "Call `$step(grads)`, or change `$grad`, as `clip_grad_norm(params, NULL, max_norm)` does."
    } else {
      "Call `$step()` without `grads`, or make the change in `grads`."
    }
  )
}

warn_of_no_gradient <- function(parameters, grads, outcome) {
  are_frozen <- !any(vapply(parameters, function(x) .Call(C_requires_grad, x), NA))
  if (are_frozen || (!is.null(grads) && length(grads) == 0L)) {
    return()
  }
  warn(
    "gradient",
    paste(
      "%s, so %s. If the model was rebuilt, or saved apart from its optimizer, its parameters are",
      "other tensors: take them from `model$parameters()` again, or save both in one list.%s"
    ),
    if (is.null(grads)) {
      "None of these parameters has a `$grad` after backward()"
    } else {
      "`grads` holds gradients, but none for these parameters"
    },
    outcome,
    if (is.null(grads)) " Call `$zero_grad()` after the step, not just before it." else ""
  )
}
