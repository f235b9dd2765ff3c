# What an objective computes at its parameters' present values, eagerly or for a recording. Each
# gives a list of tensors or plain numbers.

scalar_objective <- function(work) {
  value <- work$fn(work$params)
  if (work$is_lifted && (is.numeric(value) || is.logical(value)) && length(value) == 1L) {
    return(ag_tensor(as.double(value), "cpu", "f64"))
  }
  if (!is_ag_tensor(value) || length(value) != 1L) {
    kind <- if (is_ag_tensor(value)) "shape" else "type"
    abort(kind, "`fn` must return a 1 x 1 tensor, not %s.", describe(value))
  }
  if (is_parameter(value)) copy_of(value) else value
}

# A tape costs time, so the value has one only once `fn` has asked for a gradient without it.
value_parts <- function(work) {
  if (isTRUE(work$needs_tape)) {
    return(list(with_grad_tape(scalar_objective(work))))
  }
  tryCatch(list(ag_no_grad(scalar_objective(work))), vulkgrad_unrecorded_error = function(error) {
    work$needs_tape <- TRUE
    value_parts(work)
  })
}

# Plain R may return a constant, such as Inf outside the domain. In tensor code that is a mistake.
is_constant_objective <- function(work, value) {
  if (.Call(C_is_recorded, value)) {
    return(FALSE)
  }
  if (!work$is_lifted) {
    abort("value", "The value of `fn` was not computed from `params` by tensor operations.")
  }
  TRUE
}

# Zeros, or NaN if the constant is not finite.
flat_parts <- function(work, value) list(value * matrix(0, sum(lengths_of(work$free))))

gradient_parts_of <- function(work) {
  value <- with_grad_tape(scalar_objective(work))
  if (is_constant_objective(work, value)) {
    return(flat_parts(work, value))
  }
  found <- differentiate(value, retain = FALSE, add_to_grad = FALSE)
  gradients <- gradients_in(found, work$free)
  unreached <- vapply(gradients, is.null, NA)
  gradients[unreached] <- lapply(lengths_of(work$free[unreached]), numeric)
  gradients
}

# Under a tape, a function that gives the Hessian times a direction, which has an array for each
# parameter.
curvature_of <- function(work) {
  value <- scalar_objective(work)
  if (is_constant_objective(work, value)) {
    return(function(direction) flat_parts(work, value))
  }
  gradients <- ag_grad(value, unname(work$free), create_graph = TRUE)
  varies <- vapply(gradients, function(g) .Call(C_is_recorded, g), NA)
  function(direction) {
    if (!any(varies)) {
      return(ag_no_grad(flat_parts(work, value)))
    }
    slopes <- Map(function(g, v) ag_sum(g * v), gradients[varies], direction[varies])
    ag_grad(Reduce(`+`, slopes), unname(work$free))
  }
}

curvature_parts <- function(work, direction) with_grad_tape(curvature_of(work)(direction))

exact_hessian <- function(work) {
  count <- sum(lengths_of(work$free))
  arrays_of <- splitter_for(work$free)
  along <- function(i) arrays_of(replace(numeric(count), i, 1))
  hessian <- matrix(0, count, count)
  for (i in seq_len(count)) {
    column <- planned_numbers(work, work$curvature, list(along(i)))
    if (is.null(column)) {
      return(with_grad_tape({
        curvature <- curvature_of(work)
        vapply(seq_len(count), function(j) flat_numbers(curvature(along(j))), numeric(count))
      }))
    }
    hessian[, i] <- column
  }
  hessian
}

differenced_hessian <- function(work, par) {
  on.exit(at_par(work, par, NULL))
  # The cube root of the rounding error balances it against that of the differences.
  unit <- if (all(vapply(work$free, computes_in_f64, NA))) 2^-17 else 2^-8
  column <- function(i, step) {
    slope_at <- function(shift) gradient_at(work, replace(par, i, par[[i]] + shift))
    (slope_at(step) - slope_at(-step)) / (2 * step)
  }
  vapply(seq_along(par), FUN.VALUE = numeric(length(par)), function(i) {
    step <- unit * max(abs(par[[i]]), 1)
    rough <- column(i, step)
    # The coefficient of a large covariate needs a smaller step, which its curvature tells.
    fitting <- max(100 * unit / sqrt(abs(rough[[i]])), unit * abs(par[[i]]), 1e-4 * step)
    if (isTRUE(fitting < step / 10)) column(i, fitting) else rough
  })
}
