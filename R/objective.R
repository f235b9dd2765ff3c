#' An objective for optim() and nlminb(), with exact gradients
#'
#' Turns a function of parameters into functions of one flat vector. On the CPU they compute in f64
#' whatever the parameters' dtype, since optimizers of this kind need the digits; give the data as R
#' arrays or f64 tensors to keep all of its. On the GPU they compute in the parameters' own dtype.
#'
#' Each call leaves the parameters at the vector that it was given, so `objective$fn(result$par)`
#' puts a result into a model. `$grad` is not touched.
#'
#' `gr` and `he` give a `vulkgrad_gradient_warning` if `fn` turns a tensor into plain numbers (see
#' [with_grad_tape()]).
#'
#' @param fn A function of `params` that returns a 1 x 1 tensor, such as a negative log-likelihood.
#' @param params A parameter, a model, or a list of those. Numbers and arrays in it are starting
#'   values: `fn` gets them as f64 parameters on the CPU. Frozen tensors stay fixed.
#' @return A list of `par`, the named starting vector, and the functions `fn`, `gr` and `he`. The
#'   Hessian is the symmetric matrix of central differences of exact gradients.
#' @examples
#' x <- cbind(1, mtcars$wt)
#' objective <- ag_objective(
#'   function(p) ag_bce_with_logits_loss(ag_matmul(x, p$beta), mtcars$am, reduction = "sum"),
#'   list(beta = c(intercept = 0, wt = 0))
#' )
#' result <- nlminb(objective$par, objective$fn, objective$gr, objective$he)
#' cbind(estimate = result$par, error = sqrt(diag(solve(objective$he(result$par)))))
#' @export
ag_objective <- function(fn, params) {
  check_function(fn, "fn")
  params <- with_parameters(params)
  free <- if (is_layer(params)) parameters_of(params) else params
  free <- if (is.list(free)) named_parameters(free) else list(free)
  free <- Filter(function(x) x$requires_grad, free[!duplicated(gradient_key(free))])
  if (sum(lengths_of(free)) == 0) {
    abort("value", "`params` holds no parameter. Make one with ag_param(), or give numbers.")
  }
  self <- new_object("ag_objective", list(fn = fn, params = params, free = free))
  home <- list2env(list(self = self), parent = topenv())
  list(
    par = flat_values(free),
    fn = eval(quote(function(par, ...) objective_value(self, par)), home),
    gr = eval(quote(function(par, ...) objective_gradient(self, par)), home),
    he = eval(quote(function(par, ...) objective_hessian(self, par)), home)
  )
}

# In format 1 an objective is itself such a list.
objective_fields <- function(self) {
  if (is.environment(self)) members_of(self, c("fn", "params", "free")) else self
}

lengths_of <- function(tensors) vapply(tensors, length, 0)

with_parameters <- function(params) {
  if (is.numeric(params)) {
    ag_param(params, "cpu", "f64")
  } else if (is_ag_tensor(params) || is_layer(params)) {
    params
  } else if (is.list(params)) {
    lapply(params, with_parameters)
  } else {
    refuse(params, "params", "a parameter, a model, numbers or a list of those", FALSE)
  }
}

# Named as unlist() would.
flat_values <- function(tensors) {
  unlist(lapply(tensors, function(x) {
    values <- read_data(x)
    structure(c(values), names = if (length(values) == nrow(values)) rownames(values))
  }))
}

computes_in_f64 <- function(x) {
  device_of(x) == "cpu" && (state$device == "cpu" || dtype_of(x) == "f64")
}

# Evaluates `code` with the free parameters at `par`.
at_par <- function(self, par, code) {
  sizes <- lengths_of(self$free)
  if (!is.numeric(par) || length(par) != sum(sizes)) {
    refuse(par, "par", sprintf("a vector of %.0f numbers", sum(sizes)), is.numeric(par))
  }
  values <- Map(
    function(x, end, size) array(as.double(par[end - size + seq_len(size)]), dim_of(x)),
    self$free,
    cumsum(sizes),
    sizes
  )
  assign_all(self$free, values)
  narrow <- which(vapply(self$free, function(x) computes_in_f64(x) && dtype_of(x) != "f64", NA))
  rounded <- detached(self$free[narrow])
  on.exit(Map(function(x, value) .Call(C_assign, x, value), self$free[narrow], rounded))
  for (i in narrow) {
    .Call(C_assign, self$free[[i]], .Call(C_convert, values[[i]], "cpu", "f64", "par"))
  }
  code
}

scalar_objective <- function(self) {
  value <- self$fn(self$params)
  if (!is_ag_tensor(value) || length(value) != 1L) {
    kind <- if (is_ag_tensor(value)) "shape" else "type"
    abort(kind, "`fn` must return a 1 x 1 tensor, not %s.", describe(value))
  }
  value
}

objective_value <- function(self, par) {
  self <- objective_fields(self)
  at_par(self, par, as.double(ag_no_grad(scalar_objective(self))))
}

objective_gradient <- function(self, par) {
  self <- objective_fields(self)
  at_par(self, par, {
    value <- with_grad_tape(scalar_objective(self))
    if (!.Call(C_is_recorded, value)) {
      abort("value", "The value of `fn` was not computed from `params` by tensor operations.")
    }
    found <- differentiate(value, retain = FALSE, add_to_grad = FALSE)
    gradients <- ag_no_grad(lapply(gradient_key(self$free), function(key) found[[key]]))
    unreached <- lengths(gradients) < lengths_of(self$free)
    gradients[unreached] <- lapply(lengths_of(self$free[unreached]), numeric)
    structure(unlist(gradients, use.names = FALSE), names = names(par))
  })
}

# Evaluates `code`, and lets each distinct warning about gradients through once.
warning_once_each <- function(code) {
  seen <- character()
  withCallingHandlers(code, vulkgrad_gradient_warning = function(warning) {
    if (conditionMessage(warning) %in% seen) {
      invokeRestart("muffleWarning")
    }
    seen <<- c(seen, conditionMessage(warning))
  })
}

objective_hessian <- function(self, par) {
  warning_once_each(differenced_gradients(objective_fields(self), par))
}

differenced_gradients <- function(self, par) {
  objective_value(self, par)
  on.exit(at_par(self, par, NULL))
  # The cube root of the rounding error balances it against that of the differences.
  unit <- if (all(vapply(self$free, computes_in_f64, NA))) 2^-17 else 2^-8
  column <- function(i, step) {
    slope_at <- function(shift) objective_gradient(self, replace(par, i, par[[i]] + shift))
    (slope_at(step) - slope_at(-step)) / (2 * step)
  }
  hessian <- vapply(seq_along(par), FUN.VALUE = numeric(length(par)), function(i) {
    step <- unit * max(abs(par[[i]]), 1)
    rough <- column(i, step)
    # The coefficient of a large covariate needs a smaller step, which its curvature tells.
    fitting <- max(100 * unit / sqrt(abs(rough[[i]])), unit * abs(par[[i]]), 1e-4 * step)
    if (isTRUE(fitting < step / 10)) column(i, fitting) else rough
  })
  hessian <- matrix(
    hessian,
    length(par),
    dimnames = if (!is.null(names(par))) list(names(par), names(par))
  )
  (hessian + t(hessian)) / 2
}
