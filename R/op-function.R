#' Define your own differentiable operation
#'
#' Joins a computation and its gradient into one op, which the tape, [ag_gradcheck()] and
#' [ag_compile()] accept. Use it to give a gradient to [ag_launch()], or to replace the gradient of
#' ordinary ops with a cheaper or a more stable one.
#'
#' For a second derivative, [ag_grad()] records `backward`. That must then compute its result from
#' its own arguments, not from what `forward` kept elsewhere, in tensor operations or other
#' `ag_function()`s. It is an error to read their numbers, detach them or launch a kernel.
#'
#' @param forward A function of tensors and any other arguments that returns a tensor. Whatever
#'   needs a gradient must be an argument itself, not a part of a list or an outside variable.
#' @param backward A function of the gradient of the output, the output, and then the same
#'   arguments. It returns a list with a gradient for each argument, or for each tensor among them,
#'   in the order of `forward`'s arguments or by their names. Each has the shape of its argument;
#'   `NULL` is zero. A single gradient needs no list.
#' @return A function that takes the arguments of `forward`.
#' @seealso `vignette("extending")`
#' @examples
#' # A step whose gradient passes near zero, as if it were a ramp.
#' step <- ag_function(
#'   forward = function(x) x > 0,
#'   backward = function(grad, output, x) list(grad * (abs(x) < 1))
#' )
#' w <- ag_param(c(-2, -0.5, 0.5, 2))
#' backward(with_grad_tape(sum(3 * step(w))))
#' w$grad
#' @export
ag_function <- function(forward, backward) {
  self <- new_object(
    "ag_function",
    list(
      forward = check_function(forward, "forward"),
      backward = check_function(backward, "backward")
    )
  )
  eval(
    quote(function(...) function_call(self, list(...))),
    list2env(list(self = self), parent = topenv())
  )
}

# The user's code gets new tensors, which it may keep or write.
detached <- function(values) {
  lapply(values, function(x) if (is_ag_tensor(x) && !is_fed(x)) copied(x) else x)
}

copied <- function(x) with_labels_of(prim_convert(x), x)

function_call <- function(self, arguments) {
  self <- members_of(self, c("forward", "backward"))
  arguments <- in_order_of(self$forward, arguments)
  out <- call_with(self$forward, detached(arguments))
  # R's own arithmetic on arrays alone gives an array.
  if (is.numeric(out) && !any(vapply(arguments, is_ag_tensor, NA))) {
    out <- as_tensor(out)
  }
  if (!is_ag_tensor(out)) {
    abort("type", "`forward` must return a tensor, not %s.", describe(out))
  }
  if (!is.null(state$tape) && requires_grad(out)) {
    abort(
      "value",
      "`forward` uses a parameter that is not one of its arguments, so that would get no %s",
      "gradient. Pass it as an argument, or use ag_detach()."
    )
  }
  if (dtype_of(out) == "i32") copied(out) else own_function(self, out, arguments)
}

own_function <- define_op(
  "ag_function",
  function(self, out, arguments) copied(out),
  inputs = arguments,
  saves = c(list(self, y), arguments),
  rule = function(g, saved, needs) {
    outer <- state$rule_tape
    on.exit(set_field(state, "rule_tape", outer))
    state$rule_tape <- state$tape
    function_rule(g, saved, needs, identity)
  },
  fused = function(g, saved, needs) {
    # The walk frees what it is given, so that must be no tensor of the user's.
    detached(function_rule(g, saved, needs, detached))
  }
)

# While a user's `backward` is recorded, whatever left the tape would count as a constant.
refuse_constant <- function(deed, x) {
  if (missing(x) || is_on_tape(x, state$rule_tape)) {
    set_field(state, "rule_tape", NULL)
    abort(
      c("derivative", "value"),
      paste(
        "The `backward` of an ag_function() %s, so its result cannot be differentiated again.",
        "Write it in tensor operations, or in other ag_function()s."
      ),
      deed
    )
  }
}

# Named arguments move to their places, so that gradients follow the function's own order.
in_order_of <- function(fn, arguments) {
  if (is.null(names(arguments)) || is.primitive(fn)) {
    return(arguments)
  }
  positions <- structure(as.list(seq_along(arguments)), names = names(arguments))
  matched <- tryCatch(match.call(fn, as.call(c(quote(fn), positions))), error = function(error) {
    abort("value", "These arguments do not fit `forward`: %s.", conditionMessage(error))
  })
  arguments[unlist(as.list(matched)[-1L])]
}

function_rule <- function(g, saved, needs, prepare) {
  self <- saved[[1L]]
  arguments <- saved[-(1:2)]
  returned <- call_with(self$backward, prepare(c(list(g, saved[[2L]]), arguments)))
  labels <- argument_labels(self$forward, arguments)
  gradients <- gradient_per_argument(returned, arguments, labels)
  lapply(seq_along(arguments), function(i) {
    if (needs[[i]]) checked_gradient(gradients[[i]], arguments[[i]], labels[[i]])
  })
}

# The names that `forward` knows its arguments by, or else their positions.
argument_labels <- function(fn, arguments) {
  labels <- names(arguments) %||% character(length(arguments))
  formal <- names(formals(fn))
  free <- setdiff(formal[cumsum(formal == "...") == 0L], labels)
  unnamed <- utils::head(which(!nzchar(labels)), length(free))
  labels[unnamed] <- free[seq_along(unnamed)]
  names_or_positions(structure(arguments, names = labels))
}

gradient_per_argument <- function(returned, arguments, labels) {
  given <- if (is.list(returned)) returned else list(returned)
  is_tensor <- vapply(arguments, is_ag_tensor, NA)
  places <- if (!is.null(names(given)) && all(names(given) %in% labels)) {
    match(names(given), labels)
  } else if (length(given) == length(arguments)) {
    seq_along(arguments)
  } else if (length(given) == sum(is_tensor)) {
    which(is_tensor)
  } else {
    abort(
      "value",
      "`backward` must return a gradient for each of %s, but it returned %d.",
      toString(sprintf("`%s`", labels[is_tensor])),
      length(given)
    )
  }
  replace(vector("list", length(arguments)), places, given)
}

checked_gradient <- function(gradient, x, label) {
  if (is.null(gradient)) {
    return(filled_like(x, 0))
  }
  if (!is_ag_tensor(gradient) && !is.numeric(gradient)) {
    abort("type", "`backward` gave %s as the gradient of `%s`.", describe(gradient), label)
  }
  if (!same_extents(dim_of(gradient), dim_of(x))) {
    abort(
      "shape",
      "`backward` gave a %s gradient for `%s`, which is %s.",
      format_dim(dim_of(gradient)),
      label,
      format_dim(dim_of(x))
    )
  }
  if (is_ag_tensor(gradient) && !is_fed(gradient)) gradient else placed_like(gradient, x, label)
}
