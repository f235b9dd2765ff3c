#' Check gradients against finite differences
#'
#' Computes the gradients as training would, on the inputs' device and in their dtype, and compares
#' them with central differences, which it takes in f64 on the CPU. Every evaluation sees the same
#' random numbers. The inputs, their `$grad` and any running statistics are left as they were.
#'
#' A kernel of [ag_launch()] cannot compute in f64. If `fn` launches one, the differences take
#' larger steps in place of `eps`, and `1e-3` of the largest gradient is allowed on top of `atol`.
#'
#' @param fn A function of the list `inputs` that returns a 1 x 1 tensor.
#' @param inputs A named list. Its parameters are checked; they may be a layer's own.
#' @param eps The step of the differences.
#' @param atol The largest difference that passes. For an f32 input, `1e-5` of its largest gradient
#'   is allowed on top, since f32 cannot hold a large gradient to within `atol`.
#' @param verbose Whether to show the worst element of each input.
#' @param quiet Whether to show nothing.
#' @return `TRUE` if all the gradients match, else `FALSE`.
#' @examples
#' w <- ag_param(matrix(rnorm(6), 2))
#' ag_gradcheck(function(inputs) sum(tanh(inputs$w)^2), list(w = w))
#' @export
ag_gradcheck <- function(fn, inputs, eps = 1e-5, atol = 1e-4, verbose = FALSE, quiet = FALSE) {
  check_function(fn, "fn")
  check_positive(eps, "eps")
  check_nonnegative(atol, "atol")
  check_flag(verbose, "verbose")
  check_flag(quiet, "quiet")
  if (!is.list(inputs)) {
    refuse(inputs, "inputs", "a list of tensors", FALSE)
  }
  checked <- which(vapply(inputs, function(x) is_ag_tensor(x) && x$requires_grad, NA))
  if (length(checked) == 0L) {
    abort("value", "`inputs` has no parameter to check. Make one with ag_param().")
  }

  evaluate <- repeatable(function() fn(inputs))
  on.exit(state$statistics_frozen <- NULL)
  state$statistics_frozen <- TRUE
  state$launched <- FALSE
  loss <- with_grad_tape(evaluate())
  has_kernels <- state$launched
  unrecorded <- is_ag_tensor(loss) && length(loss) == 1L && !.Call(C_is_recorded, loss)
  found <- if (!unrecorded) {
    differentiate(check_tensor(loss, "fn(inputs)"), retain = FALSE, add_to_grad = FALSE)
  }
  passed <- TRUE
  for (i in checked) {
    x <- inputs[[i]]
    exact <- ag_no_grad(found[[gradient_key(list(x))]]) %||% array(0, dim(x))
    approximate <- if (has_kernels) {
      coarse_differences(evaluate, x, exact, atol)
    } else {
      central_differences(evaluate, x, eps)
    }
    precision <- max(precisions[[dtype_of(x)]], if (has_kernels) kernel_precision)
    allowed <- atol + precision * max(abs(approximate), 0)
    matches <- isTRUE(all(abs(exact - approximate) <= allowed))
    if (!quiet) {
      report_check(names(inputs)[i] %||% i, matches, exact, approximate, verbose)
    }
    passed <- passed && matches
  }
  passed
}

# Makes `fn` draw the same random numbers at every call.
repeatable <- function(fn) {
  if (is.null(random_state())) {
    stats::runif(1L)
  }
  seed <- random_state()
  function() {
    restore_random_state(seed)
    fn()
  }
}

# The tensor itself is perturbed, as `evaluate` may reach it through a layer.
central_differences <- function(evaluate, x, eps, elements = seq_len(length(x))) {
  original <- ag_detach(x)
  on.exit({
    set_defaults(reference_mode = FALSE)
    .Call(C_assign, x, original)
  })
  set_defaults(reference_mode = TRUE)
  center <- .Call(C_read, x)
  value_at <- function(i, shift) {
    shifted <- replace(center, i, center[[i]] + shift)
    .Call(C_assign, x, .Call(C_convert, shifted, "cpu", "f64", "inputs"))
    as.double(ag_no_grad(evaluate()))
  }
  vapply(elements, function(i) (value_at(i, eps) - value_at(i, -eps)) / (2 * eps), 0)
}

kernel_precision <- 1e-3

# A step that f32 can resolve may cross a kink, or drown in a built-in's error. So an element that
# does not match gets a smaller step and a larger one, and keeps its best.
coarse_differences <- function(evaluate, x, exact, atol) {
  best <- central_differences(evaluate, x, 2^-7)
  for (step in 2^c(-11, -4)) {
    off <- which(abs(best - exact) > atol)
    other <- central_differences(evaluate, x, step, off)
    closer <- which(abs(other - exact[off]) < abs(best[off] - exact[off]))
    best[off[closer]] <- other[closer]
  }
  best
}

report_check <- function(name, matches, exact, approximate, verbose) {
  errors <- abs(exact - approximate)
  cat(sprintf(
    "%s %s: largest difference %.2g\n",
    if (matches) "PASS" else "FAIL",
    name,
    max(errors, 0)
  ))
  if (!verbose || length(errors) == 0L) {
    return()
  }
  worst <- order(errors, decreasing = TRUE, na.last = FALSE)[[1]]
  cat(sprintf(
    "  element %d: gradient %.7g, differences %.7g\n",
    worst,
    exact[[worst]],
    approximate[[worst]]
  ))
}
