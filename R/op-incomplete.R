# The incomplete gamma and beta functions, on the log scale and on the CPU.

log_gamma_tail <- function(x, shape, lower) {
  if (has_tensor(x, shape)) {
    return(log_tail(list(x = x, shape = shape), lower))
  }
  suppressWarnings(stats::pgamma(x, shape, lower.tail = lower, log.p = TRUE))
}

# The logit holds the digits of both x and 1 - x.
log_beta_tail <- function(logit, a, b, lower) {
  operands <- list(x = logit, shape1 = a, shape2 = b)
  if (has_tensor(logit, a, b)) {
    return(log_tail(operands, lower))
  }
  suppressWarnings(stats::pbeta(stats::plogis(logit), a, b, lower.tail = lower, log.p = TRUE))
}

log_tail <- define_op(
  "log_tail",
  function(operands, lower, by = integer()) prim_log_tail(operands, lower, by),
  inputs = operands,
  saves = c(operands, list(lower = lower, by = by)),
  rule = function(g, saved, needs) {
    if (length(saved$by) == 2L) {
      abort(
        "value",
        "The gamma and beta distribution functions and their kin have only two derivatives."
      )
    }
    lapply(seq_along(needs), function(i) {
      if (needs[[i]]) g * log_tail(saved[seq_along(needs)], saved$lower, c(saved$by, i))
    })
  }
)
