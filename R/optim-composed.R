#' RMSprop and Muon
#'
#' These are used as [optimizer_adam()] is, groups included. The formulas and defaults are
#' PyTorch's.
#'
#' RMSprop divides each gradient by the root of an average of its squares.
#'
#' Muon moves each matrix along its momentum, after making that nearly orthogonal. A convolution's
#' weight counts as a matrix with a row for each of its last extent. What has a single column, such
#' as a bias, is trained by AdamW with the same rate and decay, so one optimizer serves a whole
#' model. So is a group with `muon = FALSE`, which is usual for embeddings and the last layer.
#' PyTorch does the orthogonalization in bf16 and this in f32, so their steps differ by a few
#' percent.
#'
#' @inheritParams optimizer_adam
#' @param alpha The decay of the average of squares.
#' @param eps The least that a gradient is divided by.
#' @param momentum The share of the last update, or for Muon of the last average, that is kept.
#' @param centered Whether the square of the average gradient is taken from the average of squares.
#' @param nesterov Whether Muon looks one step of momentum ahead.
#' @param ns_steps The number of Newton-Schulz steps towards an orthogonal matrix.
#' @param adjust_lr_fn How a matrix's rate follows its shape. `"original"` multiplies it by
#'   `sqrt(max(1, rows / columns))`, and `"match_rms_adamw"` by `0.2 * sqrt(max(rows, columns))`,
#'   with which a rate that suits AdamW suits Muon.
#' @return An optimizer.
#' @examples
#' x <- t(scale(mtcars[-1]))
#' model <- ag_sequential(ag_linear(10, 16, "tanh"), ag_linear(16, 1))
#' y <- c(scale(mtcars$mpg))
#' ag_fit(model, x, y, ag_mse_loss, optimizer_muon(model, lr = 0.02))
#' ag_fit(model, x, y, ag_mse_loss, optimizer_rmsprop(model, lr = 0.001))
#' @export
optimizer_rmsprop <- function(
  params,
  lr = 0.01,
  alpha = 0.99,
  eps = 1e-8,
  weight_decay = 0,
  momentum = 0,
  centered = FALSE
) {
  fields <- list(
    alpha = check_setting(alpha, "alpha"),
    eps = check_setting(eps, "eps"),
    momentum = check_setting(momentum, "momentum"),
    centered = check_flag(centered, "centered"),
    .is_composed = TRUE
  )
  new_optimizer("ag_optimizer_rmsprop", params, lr, weight_decay, fields)
}

#' @rdname optimizer_rmsprop
#' @export
optimizer_muon <- function(
  params,
  lr = 1e-3,
  weight_decay = 0.1,
  momentum = 0.95,
  nesterov = TRUE,
  eps = 1e-7,
  ns_steps = 5,
  adjust_lr_fn = c("original", "match_rms_adamw")
) {
  fields <- list(
    momentum = check_share(momentum, "momentum"),
    nesterov = check_flag(nesterov, "nesterov"),
    eps = check_setting(eps, "eps"),
    ns_steps = check_whole(ns_steps, "ns_steps", max = 99),
    adjust_lr_fn = check_choice(adjust_lr_fn, "adjust_lr_fn", c("original", "match_rms_adamw")),
    muon = TRUE,
    .is_composed = TRUE
  )
  new_optimizer("ag_optimizer_muon", params, lr, weight_decay, fields)
}

# Each rule below gets the settings `s`, the gradient `g`, and a list of the parameter's value and
# its moments. It gives the list of their next values.
step_composed <- function(self, slots, gradients) {
  names <- intersect(numeric_settings, names(self))
  table <- at_each_run(call("settings_table", self, names))
  guard <- overflow_guard(slots, gradients)
  rule <- if (inherits(self, "ag_optimizer_muon")) muon_rule else rmsprop_rule
  placed <- list()
  for (i in which(!vapply(gradients, is.null, NA))) {
    held <- slots$state[[i]]
    held[[1L]] <- master_of(held[[1L]])
    group <- slots$groups[i] %||% 1L
    key <- toString(c(group, placement_of(held[[1L]])))
    placed[[key]] <- placed[[key]] %||% placed_settings(table, names, group, held[[1L]])
    gradient <- fitting_gradient(gradients[[i]], held, i)
    following <- rule(self, placed[[key]], gradient, held)
    assign_unless_overflown(held, following, guard)
    follow_master(slots$parameters[[i]])
    prim_release(c(following, gradient))
  }
}

# For each group, its settings and then 1 less each of them, which f32 could not work out well.
settings_table <- function(self, names) {
  table <- do.call(rbind, settings_of_groups(self, names))
  c(rbind(table, 1 - table))
}

placed_settings <- function(table, names, group, like) {
  table <- placed_like(table, like, "settings")
  names <- c(names, paste0(names, "_rest"))
  places <- stats::setNames((group - 1L) * length(names) + seq_along(names), names)
  lapply(places, function(place) prim_slice(table, 1L, place, 1L))
}

fitting_gradient <- function(gradient, held, i) {
  extents <- dim_of(held[[1L]])
  others <- list(gradient = gradient, "optimizer state" = held[[2L]])
  for (what in names(others)) {
    given <- dim_of(others[[what]], "grads")
    if (!same_extents(given, extents)) {
      own <- format_dim(extents)
      abort("shape", "Parameter %d is %s, but its %s is %s.", i, own, what, format_dim(given))
    }
  }
  placed_like(gradient, held[[1L]], "grads")
}

assign_unless_overflown <- function(held, following, guard) {
  for (k in seq_along(following)) {
    value <- following[[k]]
    if (!is.null(guard)) {
      operands <- list(norm = placed_like(guard, value, "norm"), old = held[[k]], new = value)
      value <- prim_map(quote(where(is_nan(norm - norm), old, new)), operands)
    }
    .Call(C_assign, held[[k]], value)
    prim_release(value)
  }
}

# After a parameter's master, or the parameter itself, has been assigned.
follow_master <- function(parameter) {
  master <- master_of(parameter)
  if (!is.null(.subset2(parameter, "holds_probabilities"))) {
    .Call(C_assign, master, prim_map(quote(minimum(maximum(p, 0), 1)), list(p = master)))
  }
  if (!is_same_object(master, parameter)) {
    .Call(C_assign, parameter, placed_like(master, parameter, "data"))
  }
}

# Computes a formula from those of the `operands` that it names.
computed <- function(formula, operands) {
  prim_map(formula[[2L]], operands[all.vars(formula)])
}

rmsprop_rule <- function(self, s, g, held) {
  v <- c(s, list(p = held[[1L]], square = held[[2L]], g = g))
  v$g <- computed(~ g + weight_decay * p, v)
  v$square <- computed(~ alpha * square + alpha_rest * g * g, v)
  moments <- list(v$square)
  if (.subset2(self, "centered")) {
    v$mean <- held[[3L]]
    v$mean <- computed(~ mean + alpha_rest * (g - mean), v)
    moments <- c(moments, v$mean)
    # Rounding can take the difference below zero.
    v$move <- computed(~ g / (sqrt(relu(square - mean * mean)) + eps), v)
  } else {
    v$move <- computed(~ g / (sqrt(square) + eps), v)
  }
  spent <- list(v$g, v$move)
  if (length(held) > length(moments) + 1L) {
    v$last <- held[[length(held)]]
    v$move <- computed(~ momentum * last + move, v)
    moments <- c(moments, v$move)
  }
  value <- computed(~ p - lr * move, v)
  prim_release(spent)
  c(value, moments)
}

muon_rule <- function(self, s, g, held) {
  if (length(held) > 2L) {
    return(adamw_rule(s, g, held))
  }
  v <- c(s, list(p = held[[1L]], mean = held[[2L]], g = g))
  v$mean <- computed(~ mean + momentum_rest * (g - mean), v)
  ahead <- if (.subset2(self, "nesterov")) computed(~ g + momentum * (mean - g), v) else v$mean
  extents <- dim_of(g)
  last <- extents[[length(extents)]]
  flat <- as.integer(c(length(g) / max(last, 1L), last))
  move <- orthogonalized(prim_reshape(ahead, flat), .subset2(self, "ns_steps"), s$eps)
  v$move <- prim_reshape(move, extents)
  sides <- if (length(extents) > 2L) rev(flat) else flat
  v$gain <- switch(
    .subset2(self, "adjust_lr_fn"),
    original = sqrt(max(1, sides[[1L]] / max(sides[[2L]], 1L))),
    0.2 * sqrt(max(sides))
  )
  value <- computed(~ p * (1 - lr * weight_decay) - lr * gain * move, v)
  prim_release(list(move, v$move))
  list(value, v$mean)
}

# An odd polynomial of degree 5 pushes every singular value towards 1. Its products are of the
# matrix's shorter side.
orthogonalized <- function(x, steps, eps) {
  is_tall <- dim_of(x)[[1L]] > dim_of(x)[[2L]]
  v <- list(x = x, norm = .Call(C_norm, list(x), Inf)[[1L]], eps = eps)
  x <- computed(~ x / maximum(norm, eps), v)
  for (step in seq_len(steps)) {
    v <- list(x = x, gram = prim_matmul(x, x, if (is_tall) transpose_first else transpose_second))
    v$square <- prim_matmul(v$gram, v$gram)
    v$mix <- computed(~ 2.0315 * square - 4.775 * gram, v)
    v$rest <- if (is_tall) prim_matmul(x, v$mix) else prim_matmul(v$mix, x)
    x <- computed(~ 3.4445 * x + rest, v)
    prim_release(v)
  }
  x
}

# With AdamW's defaults. The count is a tensor, so a step that is skipped leaves it too.
adamw_rule <- function(s, g, held) {
  v <- c(s, stats::setNames(held, c("p", "mean", "square", "count")), list(g = g))
  v[c("log_beta1", "log_beta2")] <- list(log(0.9), log(0.999))
  v$count <- computed(~ count + 1, v)
  v$mean <- computed(~ 0.9 * mean + 0.1 * g, v)
  v$square <- computed(~ 0.999 * square + 0.001 * g * g, v)
  v$spread <- computed(~ sqrt(square / -expm1(count * log_beta2)) + 1e-8, v)
  value <- computed(~ p - lr * (weight_decay * p - mean / expm1(count * log_beta1) / spread), v)
  prim_release(v$spread)
  list(value, v$mean, v$square, v$count)
}

# The extents of each of a parameter's moments.
moment_extents <- function(self, extents, group) {
  has_momentum <- !isTRUE(all(.subset2(self, "momentum") == 0))
  if (inherits(self, "ag_optimizer_muon")) {
    is_matrix <- prod(extents[-1L]) > 1 && settings_of_groups(self, "muon")$muon[[group]]
    return(if (is_matrix) list(extents) else list(extents, extents, 1L))
  }
  count <- switch(
    class(self)[[1L]],
    ag_optimizer_lbfgs = 0L,
    ag_optimizer_sgd = has_momentum,
    ag_optimizer_rmsprop = 1L + .subset2(self, "centered") + has_momentum,
    2L
  )
  rep(list(extents), count)
}
