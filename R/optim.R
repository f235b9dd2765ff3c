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
#' @section Groups:
#' `params` may be a list of groups, each a list of `params` and of settings such as `lr` and
#' `weight_decay`. A group takes what it does not set from the arguments. `$lr`, `$weight_decay` and
#' any other setting that a group has then hold a number for each group, under the groups' names.
#' Assign all of them or one; a single number is for every group. A scheduler scales each rate.
#'
#' @section Two copies of a gradient:
#' [backward()] returns its gradients and also adds them to `$grad`. Clipping or assigning one copy
#' leaves the other as it was, so a step that then uses the other gives a
#' `vulkgrad_gradient_warning`. So does a step for which [backward()] found gradients only of other
#' parameters, as when a model and its optimizer were saved apart: save them in one list.
#'
#' @param params A list of parameters, such as `model$parameters()`. Lists may be nested,
#'   and may be groups.
#' @param lr The learning rate.
#' @param momentum The share of the last update that SGD keeps.
#' @param weight_decay The strength of the pull towards zero.
#' @param beta1,beta2 The decay of Adam's averages of the gradient and of its square.
#' @param eps Added to the root of the latter.
#' @return An optimizer.
#' @seealso [optimizer_rmsprop()], [optimizer_muon()] and [optimizer_lbfgs()].
#' @examples
#' w <- ag_param(c(3, -2))
#' optimizer <- optimizer_adam(list(w), lr = 0.1)
#' for (i in 1:100) {
#'   optimizer$step(backward(with_grad_tape(sum((w - 1)^2))))
#'   optimizer$zero_grad()
#' }
#' w
#' optimizer_sgd(list(w), lr = 0.1, momentum = 0.9)
#'
#' body <- ag_linear(4, 8)
#' head <- ag_linear(8, 1)
#' optimizer_adamw(list(
#'   body = list(params = body$parameters(), lr = 1e-4),
#'   head = list(params = head$parameters(), weight_decay = 0)
#' ))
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
  fields <- c(
    fields,
    list(
      params = if (is.list(params) && !is_layer(params)) params else parameter_list(params),
      lr = check_nonnegative(lr, "lr"),
      weight_decay = check_nonnegative(weight_decay, "weight_decay")
    )
  )
  self <- new_object(c(class, "ag_optimizer"), with_group_settings(fields, groups_in(params)))
  if (length(optimizer_slots(self)$parameters) == 0L) {
    abort("value", "`params` holds no parameter.")
  }
  .Call(C_adopt_gradients, optimizer_slots(self)$gradients)
  self
}

# The distinct tensors in a tensor, a layer, a group or a nested list of those.
parameter_list <- function(params, name = "params") {
  flatten <- function(x) {
    if (is_ag_tensor(x)) {
      return(list(x))
    }
    if (is_layer(x)) {
      x <- parameters_of(x)
    }
    if (!is.list(x)) {
      refuse(x, name, "a list of parameters, such as `model$parameters()`, or a layer", FALSE)
    }
    if (all(vapply(x, is_ag_tensor, NA))) {
      return(x)
    }
    do.call(c, lapply(if (is_group(x)) list(x[["params"]]) else unname(x), flatten))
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
  is_adam <- inherits(self, "ag_optimizer_adam")
  parameters <- unname(parameter_list(.subset2(self, "params")))
  groups <- group_numbers(self, parameters)
  kept <- match(gradient_key(parameters), gradient_key(as.list(slots$parameters)))
  counts <- if (is_adam) counts_to_keep(self, slots, kept)
  scaler <- loss_scaler(parameters, slots$scaler)
  state <- lapply(seq_along(parameters), function(i) {
    held <- if (!is.na(kept[[i]])) slots$state[[kept[[i]]]][-1L]
    wanted <- moment_extents(self, dim_of(parameters[[i]]), groups[i] %||% 1L)
    c(parameters[i], lapply(seq_along(wanted), function(k) {
      if (k <= length(held)) held[[k]] else filled_like(master_of(parameters[[i]]), 0, wanted[[k]])
    }))
  })
  self$.slots <- slots <- list(
    given = given,
    moments = max(1L, lengths(state)) - 1L,
    parameters = parameters,
    gradients = lapply(parameters, ensure_gradient_cell),
    scaler = scaler,
    skips = if (is_adam && !is.null(scaler)) {
      filled_like(scaler$scale, 0, c(1L, length(parameters)))
    },
    state = state,
    groups = groups,
    stepper = if (isTRUE(.subset2(self, ".is_composed"))) {
      "composed"
    } else if (!is.null(groups)) {
      "groups"
    }
  )
  if (is_adam) {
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
  if (!is.null(slots$stepper)) {
    step_in_parts(self, slots, gradients)
  } else if (is.null(state$recorder)) {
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

overflow_guard <- function(slots, gradients) {
  if (!is.null(slots$scaler)) adjust_loss_scale(slots$scaler, gradients)
}

reached_by <- function(gradients) lapply(gradients, function(g) if (!is.null(g)) TRUE)

note_array_gradients <- function(gradients) {
  if (!all(vapply(gradients, function(g) is.null(g) || is_ag_tensor(g), NA))) {
    give_up("its gradients are R arrays")
  }
}

# For an optimizer whose step is not a single kernel.
step_in_parts <- function(self, slots, gradients) {
  note_array_gradients(gradients)
  switch(slots$stepper, groups = step_groups, composed = step_composed)(self, slots, gradients)
}

# A replay reads the settings and counts the step itself, in one call before the update.
record_step <- function(self, slots, gradients) {
  note_array_gradients(gradients)
  reached <- reached_by(gradients)
  uncounted <- mget(intersect(c("t", ".counts"), names(self)), self)
  on.exit(list2env(uncounted, self))
  settings <- at_each_run(bquote(.Call(C_begin_step, .(self), .(reached))))
  apply_update(slots, gradients, settings)
  on.exit()
}

setting_names <- function(self) {
  intersect(c(numeric_settings, "max_iter", "history_size", "t"), names(self))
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
    ag_optimizer_adamw = "AdamW",
    ag_optimizer_rmsprop = "RMSprop",
    ag_optimizer_muon = "Muon",
    ag_optimizer_lbfgs = "L-BFGS"
  )[[class(x)[[1]]]]
  settings <- setting_names(x)
  cat(sprintf(
    "<%s optimizer of %s%s: %s>\n",
    name,
    counted(length(optimizer_slots(x)$parameters), "tensor"),
    if (is.null(x$.group_count)) "" else paste(" in", counted(x$.group_count, "group")),
    format_settings(mget(settings, x))
  ))
  invisible(x)
}

# The numbers of several groups stand side by side.
format_setting <- function(values) paste(vapply(values, format, ""), collapse = " / ")

format_settings <- function(settings) {
  toString(paste(names(settings), vapply(settings, format_setting, ""), sep = " = "))
}
