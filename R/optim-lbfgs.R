#' L-BFGS
#'
#' A quasi-Newton optimizer, for a smooth loss of all the data at once. Its steps and defaults are
#' PyTorch's. On a neural net, ask for the line search: without it the loss may well diverge.
#'
#' `$step(closure)` makes up to `max_iter` iterations, and returns invisibly the loss at its start,
#' as a number. `closure` is a function of no arguments that gives the loss. It runs under a tape,
#' and need not call [backward()] unless it is compiled. The step itself reads values, so it cannot
#' be compiled. The history is kept in main memory: 16 bytes for each parameter and iteration.
#'
#' In [ag_fit()] an epoch is one step on all the samples, and `batch_size` only limits the memory.
#'
#' @param params A list of parameters, such as `model$parameters()`. It takes no groups.
#' @param lr The first length that is tried along each direction.
#' @param max_iter,max_eval The most iterations in a step, and the calls of `closure` after which it
#'   ends. `NULL` is a quarter more than `max_iter`.
#' @param tolerance_grad A step ends if no gradient is larger.
#' @param tolerance_change It ends too if the loss, or every parameter, changes by less.
#' @param history_size The number of iterations that are remembered.
#' @param line_search_fn `NULL`, or `"strong_wolfe"` to search for a good length.
#' @return An optimizer.
#' @examples
#' w <- ag_param(c(-1.2, 1))
#' optimizer <- optimizer_lbfgs(list(w), max_iter = 100, line_search_fn = "strong_wolfe")
#' optimizer$step(function() 100 * (w[2] - w[1]^2)^2 + (1 - w[1])^2)
#' w
#' @export
optimizer_lbfgs <- function(
  params,
  lr = 1,
  max_iter = 20,
  max_eval = NULL,
  tolerance_grad = 1e-7,
  tolerance_change = 1e-9,
  history_size = 100,
  line_search_fn = NULL
) {
  if (any(lengths(groups_in(params)) > 1L)) {
    abort("value", "L-BFGS moves all its parameters along one line, so it takes no groups.")
  }
  max_iter <- check_whole(max_iter, "max_iter", max = 1e9)
  fields <- list(
    max_iter = max_iter,
    max_eval = check_whole(max_eval %||% floor(1.25 * max_iter), "max_eval"),
    tolerance_grad = check_nonnegative(tolerance_grad, "tolerance_grad"),
    tolerance_change = check_nonnegative(tolerance_change, "tolerance_change"),
    history_size = check_whole(history_size, "history_size"),
    line_search_fn = if (!is.null(line_search_fn)) {
      check_choice(line_search_fn, "line_search_fn", "strong_wolfe")
    }
  )
  self <- new_optimizer("ag_optimizer_lbfgs", params, lr, 0, fields)
  rm("weight_decay", envir = self)
  self
}

is_lbfgs <- function(optimizer) inherits(optimizer, "ag_optimizer_lbfgs")

step_lbfgs <- function(self, closure) {
  refuse_in_recording("L-BFGS cannot step", "Compile the function that it calls instead.")
  if (missing(closure) || !is.function(closure)) {
    abort("type", "L-BFGS needs a function that gives the loss: `$step(function() loss)`.")
  }
  check_nonnegative(self$lr, "lr")
  slots <- optimizer_slots(self)
  sizes <- vapply(slots$parameters, function(x) length(x) * requires_grad(x), 0)
  parameters <- slots$parameters[sizes > 0]
  # A remembered direction would move a parameter that has been frozen since.
  if (!identical(sizes, self$.memory$sizes)) {
    self$.memory <- list(sizes = sizes, pairs = list())
  }
  run <- list2env(list(position = numbers_in_line(parameters), calls = 0L))
  run$evaluate <- function(position) {
    run$calls <- run$calls + 1L
    spread_numbers(parameters, position)
    loss_and_gradient(self, closure, parameters)
  }
  # Also when a search is interrupted, the parameters end at the last point that was accepted.
  on.exit({
    spread_numbers(parameters, run$position)
    clear_gradients(self)
  })
  start <- run$evaluate(run$position)
  descend(self, run, start)
  invisible(start$loss)
}

numbers_in_line <- function(tensors) as.double(unlist(lapply(tensors, read_data)))

spread_numbers <- function(parameters, values) {
  done <- 0
  for (parameter in parameters) {
    master <- master_of(parameter)
    value <- array(values[done + seq_len(length(master))], dim_of(master))
    .Call(C_assign, master, placed_like(value, master, "data"))
    follow_master(parameter)
    done <- done + length(master)
  }
}

# Each overflow in f16 lowers the loss scale, so after these many it is at its least.
max_overflows <- 16L

loss_and_gradient <- function(self, closure, parameters) {
  slots <- optimizer_slots(self)
  for (attempt in seq_len(max_overflows)) {
    clear_gradients(self)
    loss <- if (inherits(closure, "ag_compiled")) closure() else with_grad_tape(closure())
    if (length(loss) != 1L || !(is_ag_tensor(loss) || is.numeric(loss))) {
      abort("type", "`closure` must give the loss as a 1 x 1 tensor, not %s.", describe(loss))
    }
    if (all(vapply(slots$gradients, is_empty, NA))) {
      backward(loss)
    }
    gradients <- lapply(parameters, function(x) held_gradient(x) %||% filled_like(master_of(x), 0))
    loss <- as.double(if (is_ag_tensor(loss)) read_data(loss) else loss)
    found <- list(loss = loss, gradient = numbers_in_line(gradients))
    if (is.null(slots$scaler) || all(is.finite(found$gradient)) || !is.finite(loss)) {
      break
    }
    adjust_loss_scale(slots$scaler, gradients)
  }
  found
}

# `here` has the loss and the gradient at `run$position`.
descend <- function(self, run, here) {
  is_flat <- function(point) !isTRUE(max(0, abs(point$gradient)) > self$tolerance_grad)
  for (iteration in seq_len(if (is_flat(here)) 0L else self$max_iter)) {
    memory <- remembering(self$.memory, here$gradient, self$history_size)
    direction <- quasi_newton_direction(memory$pairs, here$gradient)
    length <- self$lr * if (is.null(memory$move)) min(1, 1 / sum(abs(here$gradient))) else 1
    memory$gradient <- here$gradient
    here$slope <- sum(here$gradient * direction)
    if (!isTRUE(here$slope <= -self$tolerance_change)) {
      self$.memory <- replace(memory, "move", list(0 * direction))
      break
    }
    there <- advance(self, run, here, direction, length, is_last = iteration == self$max_iter)
    memory$move <- there$length * direction
    self$.memory <- memory
    run$position <- run$position + memory$move
    has_stalled <- max(abs(memory$move)) <= self$tolerance_change ||
      isTRUE(abs(there$loss - here$loss) < self$tolerance_change)
    if (is.null(there$loss) || run$calls >= self$max_eval || is_flat(there) || has_stalled) {
      break
    }
    here <- there
  }
}

# The next point along the direction. Nobody needs the loss at the last, unless it is searched for.
advance <- function(self, run, here, direction, length, is_last) {
  point_at <- function(length) {
    point <- run$evaluate(run$position + length * direction)
    point$slope <- sum(point$gradient * direction)
    if (!is.finite(point$slope)) point$loss <- NaN
    c(point, list(length = length))
  }
  if (!is.null(self$line_search_fn)) {
    here$length <- 0
    wolfe_point(point_at, here, length, self$max_eval - run$calls, 1e-9 / max(abs(direction)))
  } else if (is_last) {
    list(length = length)
  } else {
    point_at(length)
  }
}

# Adds the last move and what it did to the gradient, if that shows positive curvature.
remembering <- function(memory, gradient, size) {
  if (!is.null(memory$move)) {
    pair <- list(move = memory$move, change = gradient - memory$gradient)
    pair$curvature <- sum(pair$move * pair$change)
    if (isTRUE(pair$curvature > 1e-10)) {
      memory$pairs <- utils::tail(c(memory$pairs, list(pair)), size)
    }
  }
  memory
}

# The two-loop recursion (Nocedal and Wright, Numerical Optimization, algorithm 7.4).
quasi_newton_direction <- function(pairs, gradient) {
  direction <- -gradient
  shares <- numeric(length(pairs))
  for (i in rev(seq_along(pairs))) {
    shares[[i]] <- sum(pairs[[i]]$move * direction) / pairs[[i]]$curvature
    direction <- direction - shares[[i]] * pairs[[i]]$change
  }
  for (newest in utils::tail(pairs, 1L)) {
    direction <- direction * (newest$curvature / sum(newest$change^2))
  }
  for (i in seq_along(pairs)) {
    undone <- sum(pairs[[i]]$change * direction) / pairs[[i]]$curvature
    direction <- direction + (shares[[i]] - undone) * pairs[[i]]$move
  }
  direction
}
