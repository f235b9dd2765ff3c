#' An objective for optim() and nlminb(), with exact derivatives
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
#' Outside the domain of `fn` the results are `NaN`, as in plain R. So they are where a matrix is
#' singular or indefinite, unless `fn` catches that error itself.
#'
#' @section Compiling:
#' The value, the gradient and the Hessian are each recorded once and then replayed from C, as by
#' [ag_compile()]. `fn` is recorded again when an outside variable that it reads has changed.
#'
#' * A function from [ag_lift()] is recorded and audited at the starting values when the objective
#'   is made; an error there waits for the first call. Any other is recorded by its first call and
#'   audited by its second.
#' * Later audits come only when a plan's replays have taken 100 times as long as its recording. So
#'   make a new objective after changing anything that [ag_compile()] lists as unseen.
#' * A lifted function may branch on its parameters. Each path gets a plan, which checks its
#'   conditions at every call. The last 16 are kept, and if paths do not repeat, `fn` runs
#'   uncompiled.
#' * `fn` also runs uncompiled, with no warning, if it reads a tensor's value, assigns outside
#'   itself, prints, warns or draws random numbers.
#'
#' @param fn A function of `params` that returns a 1 x 1 tensor, such as a negative log-likelihood.
#'   Pass one that is written for plain numbers through [ag_lift()].
#' @param params A vector of starting values, a parameter, a model, or a list of those. `fn` gets
#'   numbers and arrays as f64 parameters on the CPU, which a lifted function sees with their own
#'   shapes and names. Frozen tensors stay fixed.
#' @return A list of `par`, the named starting vector, and the functions `fn`, `gr` and `he`. The
#'   Hessian is exact. Only if `fn` uses an operation that has no second derivative is it taken from
#'   central differences of exact gradients.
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
  if (inherits(fn, "ag_lifted_function")) {
    prepare_plans(objective_work(self))
  }
  home <- list2env(list(self = self), parent = topenv())
  list(
    par = flat_values(free),
    fn = eval(quote(function(par, ...) objective_value(self, par)), home),
    gr = eval(quote(function(par, ...) objective_gradient(self, par)), home),
    he = eval(quote(function(par, ...) objective_hessian(self, par)), home)
  )
}

lengths_of <- function(tensors) vapply(tensors, length, 0)

with_parameters <- function(params) {
  if (is.numeric(params)) {
    with_r_shape(ag_param(params, "cpu", "f64"), params)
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

# A function that cuts a flat vector into an array for each tensor.
splitter_for <- function(tensors) {
  sizes <- lengths_of(tensors)
  before <- cumsum(sizes) - sizes
  extents <- lapply(tensors, dim_of)
  function(par) {
    lapply(seq_along(sizes), function(i) {
      `dim<-`(as.double(par[before[[i]] + seq_len(sizes[[i]])]), extents[[i]])
    })
  }
}

# Evaluates `code` with the free parameters at `par`.
at_par <- function(work, par, code) {
  if (.Call(C_set_objective, work$free, par)) {
    return(code)
  }
  count <- sum(lengths_of(work$free))
  if (!is.numeric(par) || length(par) != count) {
    refuse(par, "par", sprintf("a vector of %.0f numbers", count), is.numeric(par))
  }
  values <- splitter_for(work$free)(par)
  assign_all(work$free, values)
  in_f64(work, code, values)
}

# Evaluates `code` with the CPU's narrower parameters replaced by `values` in f64.
in_f64 <- function(work, code, values = lapply(work$free, read_data)) {
  narrow <- which(vapply(work$free, function(x) computes_in_f64(x) && dtype_of(x) != "f64", NA))
  rounded <- detached(work$free[narrow])
  on.exit(Map(function(x, value) .Call(C_assign, x, value), work$free[narrow], rounded))
  for (i in narrow) {
    .Call(C_assign, work$free[[i]], .Call(C_convert, values[[i]], "cpu", "f64", "par"))
  }
  code
}

# As at_par(), for code that gives this many numbers.
numbers_at <- function(work, par, count, code) {
  at_par(work, par, tryCatch(
    advising_lift(work, code),
    vulkgrad_singular_error = function(error) rep(NaN, count)
  ))
}

# If `fn` fails on tensors and works on the plain starting values, its error says what to do.
advising_lift <- function(work, code) {
  if (work$is_lifted || !has_only_numbers(work$params)) {
    return(code)
  }
  tryCatch(code, error = function(error) {
    is_handled <- inherits(error, c("vulkgrad_singular_error", "vulkgrad_derivative_error"))
    if (!is_handled && works_on_numbers(work)) {
      advice <- "`fn` works on plain numbers, so pass it as `ag_lift(fn)`."
      error$message <- paste(error$message, advice, sep = "\n")
    }
    stop(error)
  })
}

has_only_numbers <- function(params) {
  if (is_ag_tensor(params)) {
    return(!is.null(.subset2(params, "r_shape")))
  }
  is.list(params) && all(vapply(params, has_only_numbers, NA))
}

works_on_numbers <- function(work) {
  as_numbers <- function(x) {
    if (is.list(x)) lapply(x, as_numbers) else `attributes<-`(c(read_data(x)), r_shape_of(x))
  }
  numbers <- as_numbers(work$params)
  value <- tryCatch(suppressWarnings(work$fn(numbers)), error = function(error) NULL)
  is.numeric(value) && length(value) == 1L
}

objective_value <- function(self, par) {
  value <- .Call(C_replay_objective, self, quote(value), par)
  if (is.null(value)) value_at(objective_work(self), par) else value
}

objective_gradient <- function(self, par) {
  gradient <- .Call(C_replay_objective, self, quote(gradient), par)
  if (is.null(gradient)) gradient_at(objective_work(self), par) else gradient
}

value_at <- function(work, par) numbers_at(work, par, 1L, run_objective(work, work$value))

gradient_at <- function(work, par) {
  `names<-`(numbers_at(work, par, length(par), run_objective(work, work$gradient)), names(par))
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
  work <- objective_work(self)
  hessian <- warning_once_each(tryCatch(
    numbers_at(work, par, length(par)^2, exact_hessian(work)),
    vulkgrad_derivative_error = function(error) differenced_hessian(work, par)
  ))
  labels <- if (!is.null(names(par))) list(names(par), names(par))
  hessian <- matrix(hessian, length(par), dimnames = labels)
  (hessian + t(hessian)) / 2
}
