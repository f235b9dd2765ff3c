# The log of a tail of the gamma distribution at `x`, or with `b`, of the beta distribution at the
# logit `x`. `by` numbers up to two of the operands, by which it is differentiated.
prim_log_tail <- function(operands, lower, by) {
  run_primitive("log_tail", operands, c(lower, by))[[1L]]
}
