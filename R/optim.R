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
#' `$t` counts the calls of `$step()`. Adam's bias correction counts, for each parameter, only the
#' steps that updated it. Assigning another value to `$t` sets all those counts to that value.
#'
#' @section Two copies of a gradient:
#' [backward()] returns its gradients and also adds them to `$grad`. Clipping or assigning one copy
#' leaves the other as it was, so a step that then uses the other gives a
#' `vulkgrad_gradient_warning`. So does a step for which [backward()] found gradients only of other
#' parameters, as when a model and its optimizer were saved apart: save them in one list.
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
#' optimizer_sgd(list(w), lr = 0.1, momentum = 0.9)
#' optimizer_adamw(list(w))
#' @export
optimizer_adam <- function(
  params,
  lr = 1e-3,
  beta1 = 0.9,
  beta2 = 0.999,
  eps = 1e-8,
  weight_decay = 0
) {
  new_optimizer("ag_optimizer_adam", params, lr, weight_decay, adam_fields(beta1, beta2, eps))
}

#' @rdname optimizer_adam
#' @export
optimizer_adamw <- function(
  params,
  lr = 1e-3,
  beta1 = 0.9,
  beta2 = 0.999,
  eps = 1e-8,
  weight_decay = 0.01
) {
  classes <- c("ag_optimizer_adamw", "ag_optimizer_adam")
  new_optimizer(classes, params, lr, weight_decay, adam_fields(beta1, beta2, eps))
}

#' @rdname optimizer_adam
#' @export
optimizer_sgd <- function(params, lr = 0.01, momentum = 0, weight_decay = 0) {
  new_optimizer(
    "ag_optimizer_sgd",
    params,
    lr,
    weight_decay,
    list(momentum = check_nonnegative(momentum, "momentum"))
  )
}

adam_fields <- function(beta1, beta2, eps) {
  list(
    beta1 = check_number(beta1, "beta1", 0, 1, open = "max"),
    beta2 = check_number(beta2, "beta2", 0, 1, open = "max"),
    eps = check_nonnegative(eps, "eps"),
    t = 0L,
    .counts = 0L
  )
}

new_optimizer <- function(class, params, lr, weight_decay, fields) {
  self <- new_object(
    c(class, "ag_optimizer"),
    c(
      fields,
      list(
        params = if (is.list(params) && !is_layer(params)) params else parameter_list(params),
        lr = check_nonnegative(lr, "lr"),
        weight_decay = check_nonnegative(weight_decay, "weight_decay")
      )
    )
  )
  if (length(optimizer_slots(self)$parameters) == 0L) {
    abort("value", "`params` holds no parameter.")
  }
  .Call(C_adopt_gradients, optimizer_slots(self)$gradients)
  self
}

# The distinct tensors in a tensor, a layer or a nested list of those.
parameter_list <- function(params) {
  flatten <- function(x) {
    if (is_ag_tensor(x)) {
      return(list(x))
    }
    if (is_layer(x)) {
      x <- parameters_of(x)
    }
    if (!is.list(x)) {
      refuse(x, "params", "a list of parameters, such as `model$parameters()`", FALSE)
    }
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
  if (.Call(C_identical, slots$given, given)) {
    return(slots)
  }
  moments <- if (is.null(given[[2L]])) {
    2L
  } else if (isTRUE(given[[2L]] == 0)) {
    0L
  } else {
    1L
  }
  parameters <- unname(parameter_list(.subset2(self, "params")))
  kept <- match(gradient_key(parameters), gradient_key(as.list(slots$parameters)))
  counts <- if (moments == 2L) counts_to_keep(self, slots, kept)
  scaler <- loss_scaler(parameters, slots$scaler)
  self$.slots <- slots <- list(
    given = given,
    moments = moments,
    parameters = parameters,
    gradients = lapply(parameters, ensure_gradient_cell),
    scaler = scaler,
    skips = if (moments == 2L && !is.null(scaler)) {
      filled_like(scaler$scale, 0, c(1L, length(parameters)))
    },
    state = lapply(seq_along(parameters), function(i) {
      if (!is.na(kept[[i]]) && slots$moments == moments) {
        return(slots$state[[kept[[i]]]])
      }
      c(
        parameters[i],
        lapply(seq_len(moments), function(unused) filled_like(master_of(parameters[[i]]), 0))
      )
    })
  )
  if (moments == 2L) {
    write_counts(self, slots, counts)
  }
  slots
}

step_optimizer <- function(self, grads = NULL) {
  slots <- optimizer_slots(self)
  gradients <- gradients_in(grads, slots$parameters)
  doubt <- .Call(C_review_step, slots$gradients, gradients, grads)
  if (!is.null(doubt)) {
    warn_of_step(doubt, slots$parameters, grads)
  }
  if (is.null(state$recorder)) {
    apply_update(slots, gradients, .Call(C_step_settings, self, gradients))
    .Call(C_count_step, self, gradients)
  } else {
    record_step(self, slots, gradients)
  }
  invisible(self)
}

apply_update <- function(slots, gradients, settings) {
  force(settings)
  guard <- if (!is.null(slots$scaler)) adjust_loss_scale(slots$scaler, gradients)
  .Call(C_update, slots$state, gradients, settings, guard, slots$skips)
}

# A replay reads the settings and counts the step itself, in one call before the update.
record_step <- function(self, slots, gradients) {
  if (!all(vapply(gradients, function(g) is.null(g) || is_ag_tensor(g), NA))) {
    give_up("its gradients are R arrays")
  }
  reached <- lapply(gradients, function(g) if (!is.null(g)) TRUE)
  uncounted <- mget(intersect(c("t", ".counts"), names(self)), self)
  on.exit(list2env(uncounted, self))
  settings <- at_each_run(bquote(.Call(C_begin_step, .(self), .(reached))))
  apply_update(slots, gradients, settings)
  on.exit()
}

setting_names <- function(self) {
  intersect(c("lr", "momentum", "beta1", "beta2", "eps", "weight_decay", "t"), names(self))
}

clear_gradients <- function(self) {
  .Call(C_release, optimizer_slots(self)$gradients)
  invisible(self)
}

#' @export
print.ag_optimizer <- function(x, ...) {
  name <- c(
    ag_optimizer_sgd = "SGD",
    ag_optimizer_adam = "Adam",
    ag_optimizer_adamw = "AdamW"
  )[[class(x)[[1]]]]
  settings <- setting_names(x)
  cat(sprintf(
    "<%s optimizer of %s: %s>\n",
    name,
    counted(length(optimizer_slots(x)$parameters), "tensor"),
    paste(settings, vapply(mget(settings, x), format, ""), sep = " = ", collapse = ", ")
  ))
  invisible(x)
}
