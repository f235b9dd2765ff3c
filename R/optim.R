#' Optimizers
#'
#' An optimizer is an environment with:
#' * `$step(grads)`, which updates the parameters from the result of [backward()], or without
#'   `grads` from their `$grad`. It skips those that have no gradient, and updates each distinct
#'   parameter once, all in one kernel.
#' * `$zero_grad()`, which sets every `$grad` to `NULL`.
#' * `$params`, the settings below as assignable fields, and for Adam the step count `$t`.
#'
#' The formulas are PyTorch's. SGD and Adam add `weight_decay` times the parameter to its gradient;
#' AdamW shrinks the parameter by `lr * weight_decay` instead.
#'
#' @param params A list of parameters, such as `model$parameters()`. Lists may be nested.
#' @param lr The learning rate.
#' @param momentum The share of the last update that SGD keeps.
#' @param weight_decay The strength of the pull towards zero.
#' @param beta1,beta2 The decay of Adam's averages of the gradient and of its square.
#' @param eps Added to the root of the latter.
#' @return An optimizer.
#' @examples
#' w <- ag_param(c(3, -2))
#' optimizer <- optimizer_adam(list(w), lr = 0.1)
#' for (i in 1:100) {
#'   optimizer$step(backward(with_grad_tape(sum((w - 1)^2))))
#'   optimizer$zero_grad()
#' }
#' w
#' @export
optimizer_adam <- function(params, lr = 1e-3, beta1 = 0.9, beta2 = 0.999, eps = 1e-8, weight_decay = 0) {
  new_optimizer("ag_optimizer_adam", params, lr, weight_decay, adam_fields(beta1, beta2, eps))
}

#' @rdname optimizer_adam
#' @export
optimizer_adamw <- function(params, lr = 1e-3, beta1 = 0.9, beta2 = 0.999, eps = 1e-8, weight_decay = 0.01) {
  classes <- c("ag_optimizer_adamw", "ag_optimizer_adam")
  new_optimizer(classes, params, lr, weight_decay, adam_fields(beta1, beta2, eps))
}

#' @rdname optimizer_adam
#' @export
optimizer_sgd <- function(params, lr = 0.01, momentum = 0, weight_decay = 0) {
  new_optimizer("ag_optimizer_sgd", params, lr, weight_decay, list(momentum = check_nonnegative(momentum, "momentum")))
}

adam_fields <- function(beta1, beta2, eps) {
  list(
    beta1 = check_number(beta1, "beta1", 0, 1, open = "max"),
    beta2 = check_number(beta2, "beta2", 0, 1, open = "max"),
    eps = check_nonnegative(eps, "eps"), t = 0L
  )
}

new_optimizer <- function(class, params, lr, weight_decay, fields) {
  self <- new_object(c(class, "ag_optimizer"), c(fields, list(
    params = if (is.list(params) && !is_layer(params)) params else parameter_list(params),
    lr = check_nonnegative(lr, "lr"), weight_decay = check_nonnegative(weight_decay, "weight_decay")
  )))
  if (length(optimizer_slots(self)$parameters) == 0L) abort("value", "`params` holds no parameter.")
  add_optimizer_methods(self)
}

add_optimizer_methods <- function(self) {
  self$step <- function(grads = NULL) optimizer_step(self, grads)
  self$zero_grad <- function() optimizer_zero_grad(self)
  self
}

# The distinct tensors in a tensor, a layer or a nested list of those.
parameter_list <- function(params) {
  flatten <- function(x) {
    if (is_ag_tensor(x)) return(list(x))
    if (is_layer(x)) x <- parameters_of(x)
    if (!is.list(x)) refuse(x, "params", "a list of parameters, such as `model$parameters()`", FALSE)
    if (all(vapply(x, is_ag_tensor, NA))) x else do.call(c, lapply(unname(x), flatten))
  }
  tensors <- flatten(params)
  tensors[!duplicated(gradient_key(tensors))]
}

# The distinct parameters and, in `state`, a list of each with its moments. It follows changes to
# `$params` and `$momentum`, and keeps the moments of the parameters that stay.
optimizer_slots <- function(self) {
  slots <- .subset2(self, ".slots")
  given <- list(.subset2(self, "params"), .subset2(self, "momentum"))
  if (identical(slots$given, given)) return(slots)
  moments <- if (is.null(given[[2L]])) 2L else if (isTRUE(given[[2L]] == 0)) 0L else 1L
  parameters <- unname(parameter_list(.subset2(self, "params")))
  kept <- match(gradient_key(parameters), gradient_key(as.list(slots$parameters)))
  self$.slots <- list(
    given = given, moments = moments, parameters = parameters,
    gradients = lapply(parameters, ensure_gradient_cell),
    state = lapply(seq_along(parameters), function(i) {
      if (!is.na(kept[[i]]) && slots$moments == moments) return(slots$state[[kept[[i]]]])
      c(parameters[i], lapply(seq_len(moments), function(unused) filled_like(parameters[[i]], 0)))
    })
  )
}

optimizer_step <- function(self, grads) {
  gradients <- gradients_in(grads, optimizer_slots(self)$parameters)
  slots <- .subset2(self, ".slots")
  if (!is.null(state$recorder)) return(record_step(self, slots, gradients))
  .Call(C_update, slots$state, gradients, settings_maker(self)(), slots$moments)
  count_step(self)
  invisible(self)
}

count_step <- function(self) {
  t <- .subset2(self, "t")
  if (!is.null(t)) .Call(C_set_field, self, "t", t + 1L)
}

record_step <- function(self, slots, gradients) {
  watch_in_recording(self)
  if (!all(vapply(gradients, function(g) is.null(g) || is_ag_tensor(g), NA))) {
    give_up(state$recorder, "its gradients are R arrays")
  }
  # A rate that the code itself sets or reads is watched, and so is fixed in this plan.
  settings <- settings_maker(self, if (names_learning_rate()) .subset2(self, "lr"))
  .Call(C_update, slots$state, gradients, at_each_run(counting(settings, self)), slots$moments)
  invisible(self)
}

counting <- function(settings, self) {
  force(settings)
  force(self)
  function() {
    values <- settings()
    count_step(self)
    values
  }
}

optimizer_zero_grad <- function(self) {
  .Call(C_release, optimizer_slots(self)$gradients)
  invisible(self)
}

# A function that gives the next step's settings, in the order of vg_update_setting in
# src/core/node.h. It reads `$lr` and `$t` when it is called, and the other fields now.
settings_maker <- function(self, fixed_lr = NULL) {
  force(fixed_lr)
  decay <- .subset2(self, "weight_decay")
  momentum <- .subset2(self, "momentum")
  beta1 <- .subset2(self, "beta1")
  beta2 <- .subset2(self, "beta2")
  eps <- .subset2(self, "eps")
  decoupled <- oldClass(self)[[1L]] == "ag_optimizer_adamw"
  function() {
    lr <- if (is.null(fixed_lr)) .subset2(self, "lr") else fixed_lr
    if (!is.numeric(lr) || length(lr) != 1L || is.na(lr) || lr < 0) check_nonnegative(lr, "lr")
    t <- .subset2(self, "t") + 1
    settings <- if (is.null(momentum)) {
      c(
        lr / (1 - beta1^t), 1 - lr * decay * decoupled, decay * !decoupled,
        beta1, 1 - beta1, beta2, 1 - beta2, 1 / sqrt(1 - beta2^t), eps
      )
    } else {
      c(lr, 1, decay, momentum, 1, 0, 0, 0, 0)
    }
    if (!is.numeric(settings) || length(settings) != 9L || !is.finite(sum(settings))) {
      abort("value", "The optimizer's settings must be single finite numbers.")
    }
    settings
  }
}

#' @export
print.ag_optimizer <- function(x, ...) {
  name <- c(ag_optimizer_sgd = "SGD", ag_optimizer_adam = "Adam", ag_optimizer_adamw = "AdamW")[[class(x)[[1]]]]
  settings <- intersect(c("lr", "momentum", "beta1", "beta2", "eps", "weight_decay", "t"), ls(x))
  cat(sprintf(
    "<%s optimizer of %d tensors: %s>\n", name, length(optimizer_slots(x)$parameters),
    paste(settings, vapply(mget(settings, x), format, ""), sep = " = ", collapse = ", ")
  ))
  invisible(x)
}
