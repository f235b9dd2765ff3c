# The optimizer of the batched nets. Unlike those of R/optim*.R, it has rates for each setting.
#
# The matrices that feed a hidden layer move along their momentum, whitened on one side as in Muon.
# Muon's iteration would cost as much as the rest of a step. Here a matrix that does the whitening
# is kept, and a little improved every few steps, as in PSGD (Li, 2018). All else follows Adam.

# A number for each setting, along the `axis` that the settings have.
by_setting <- function(values, axis = 4L) {
  ag_tensor(array(values, c(rep(1L, axis - 1L), length(values))))
}

# A weight's `value` and all that its updates need, from its part of the layout.
new_trainee <- function(part) {
  extents <- part$extents
  each <- function(values) by_setting(rep_len(values, extents[[part$axis]]), part$axis)
  value <- ag_param(ag_rand(extents) * (2 * part$size) + (part$center - part$size))
  trainee <- c(
    list(value = value, momentum = ag_zeros(extents), decay = each(part$decay)),
    copies_of(list(average = value, best = value))
  )
  if (!part$is_whitened) {
    return(c(trainee, list(rate = each(part$rate), square = ag_zeros(extents))))
  }
  side <- min(extents[1:2])
  unit <- ag_tensor(diag(side))
  c(trainee, list(
    # The direction has a norm of 1. So a typical element moves about as far as under Adam.
    rate = each(part$rate * 0.14 * sqrt(prod(extents[1:2]))),
    unit = unit,
    whitener = unit + ag_zeros(c(side, side, extents[3:4]))
  ))
}

clock_hands <- c(share = 1L, corrected = 2L, news = 3L)

# A column for each call: the `share` of the full rate, which rises, stays and falls; that times
# Adam's correction of its bias; and the share of `news` in the moving average of the weights.
training_clocks <- function(calls) {
  done <- (seq_len(calls) - 0.5) / calls
  share <- pmin(done / 0.03, 1, (1 - done) / 0.5 + 0.02)
  steps <- done * calls * steps_per_call
  correction <- 0.1 / (1 - 0.9^steps) * sqrt((1 - 0.95^steps) / 0.05)
  rbind(share, share * correction, min(1, 20 / calls), deparse.level = 0L)
}

set_value <- function(tensor, formula, operands) {
  .Call(C_assign, tensor, computed(formula, operands))
}

# What stays the same through a call: the factor by which the weight shrinks, and its rate.
paced_trainee <- function(trainee, clock) {
  v <- c(trainee, clock)
  v$shrink <- computed(~ 1 - decay * share, v)
  v$pace <- computed(if (is.null(v$whitener)) ~ rate * corrected else ~ rate * share, v)
  v
}

update_trainee <- function(v, g, is_last) {
  v$g <- g
  set_value(v$momentum, ~ 0.9 * momentum + g, v)
  if (is.null(v$whitener)) {
    set_value(v$square, ~ 0.95 * square + g * g, v)
    set_value(v$value, ~ value * shrink - pace * momentum / (sqrt(square) + 1e-8), v)
  } else {
    whitened_update(v, is_last)
  }
  if (is_last) {
    set_value(v$average, ~ average + news * (value - average), v)
  }
}

whitened_update <- function(v, is_last) {
  is_right <- dim_of(v$whitener)[[1L]] == dim_of(v$g)[[2L]]
  from_side <- function(x, by) if (is_right) prim_matmul(x, by) else prim_matmul(by, x)
  v$move <- from_side(computed(~ 0.9 * momentum + g, v), v$whitener)
  v$size <- squared_norms(v$move)
  v$step <- computed(~ pace / sqrt(size + 1e-30), v)
  set_value(v$value, ~ value * shrink - step * move, v)
  if (is_last) {
    # The directions in which the move is still largest shrink, and all relax towards no whitening.
    v$gram <- prim_matmul(v$move, v$move, if (is_right) transpose_first else transpose_second)
    v$gram <- computed(~ gram / (size + 1e-30), v)
    v$size <- squared_norms(v$gram)
    v$step <- computed(~ 0.35 / sqrt(size + 1e-30), v)
    v$excess <- from_side(v$whitener, v$gram)
    set_value(v$whitener, ~ whitener - step * excess + 0.005 * (unit - whitener), v)
  }
}

squared_norms <- function(x) sum_along(prim_map(quote(x * x), list(x = x)), 1:2)
