# Elementwise ops and their gradients, as formulas over inst/shaders/elementwise.def. Each formula
# runs as one kernel. One that is marked `wide()` gives f32 where it would give halves.

# `.value` is a formula in the op's operands. `...` has the gradient for each, in the order of the
# operands, where `g` is the gradient of the result `y`. Operands beyond those have none.
formula_op <- function(.name, .value, ...) {
  gradients <- as.list(substitute(list(...)))[-1L]
  row <- add_row(.name, formula_rule(gradients), fused_formula_rule(gradients))
  row$value <- substitute(.value)
  row$gradients <- gradients
  row$inputs <- names(gradients)
  row$saves <- setdiff(as.character(unlist(lapply(gradients, all.vars))), "g")
  row
}

# For gradients that call rows which are not steps, and so take several kernels.
composed_op <- function(...) {
  row <- formula_op(...)
  row$fused <- row$rule
  row
}

formula_rule <- function(gradients) {
  force(gradients)
  function(g, saved, needs) {
    g <- widened(g)
    operands <- c(lapply(saved, placed_with, g), g = g)
    lapply(seq_along(needs), function(i) {
      if (needs[[i]]) recorded_formula(gradients[[i]], operands)
    })
  }
}

# A step on arrays alone would run in the default dtype, and one on halves would be rounded.
placed_with <- function(x, g) {
  if (is_plain_number(x) || is.null(x)) {
    return(x)
  }
  placement <- placement_of(g)
  is_placed <- is_ag_tensor(x) && !is_fed(x) && identical(placement_of(x), placement)
  if (is_placed) x else convert(x, placement[[1L]], placement[[2L]])
}

fused_formula_rule <- function(gradients) {
  force(gradients)
  function(g, saved, needs) {
    found <- vector("list", length(needs))
    for (i in seq_along(needs)) {
      if (needs[[i]]) found[[i]] <- .Call(C_map_gradient, gradients[[i]], saved, g)
    }
    found
  }
}

# Evaluates a formula a step at a time, each as the op of that name. Every step of a gradient's
# formula must therefore be a row.
recorded_formula <- function(formula, operands) {
  if (!is.call(formula)) {
    return(if (is.name(formula)) operands[[as.character(formula)]] else formula)
  }
  name <- as.character(formula[[1L]])
  values <- lapply(as.list(formula)[-1L], recorded_formula, operands)
  if (name %in% c("(", "wide")) {
    return(values[[1L]])
  }
  is_negation <- name == "-" && length(values) == 1L
  # Numbers alone would become a tensor of the default dtype, and lose digits.
  if (all(vapply(values, is_plain_number, NA))) {
    if (name %in% c("+", "-", "*", "/")) {
      return(do.call(name, values))
    }
    values[[1L]] <- placed_like(values[[1L]], operands$g, "x")
  }
  op <- ops[[if (is_negation) "negate" else name]]
  apply_op(op, stats::setNames(values, all.vars(op$value)))
}

is_plain_number <- function(x) {
  !is.environment(x) && is.numeric(x) && length(x) == 1L && is.null(dim(x))
}

apply_op <- function(op, operands) {
  out <- .Call(C_apply, op$value, operands)
  if (is.null(state$tape)) {
    return(out)
  }
  .Call(C_record, out, state$tape, op, operands[op$inputs], c(operands, y = out)[op$saves])
}

# src/r/call_math.c calls this from within apply_op(), with the stretched operand and the result.
warn_of_outer_product <- function(pair) {
  count <- dim_of(pair[[2L]])[[1L]]
  warn_at(
    user_call(sys.nframe() - 1L),
    "shape",
    "A plain vector is a column, so these %d numbers and a %s operand give a %s result. %s",
    count,
    format_dim(dim_of(pair[[1L]])),
    format_dim(dim_of(pair[[2L]])),
    if (count == dim_of(pair[[1L]])[[2L]]) {
      "Use `t()` on the vector to pair the elements, or give it a `dim` if you mean all the pairs."
    } else {
      "Give it a `dim` if you mean all the pairs."
    }
  )
}

formula_op("+", A + B, A = g, B = g)
formula_op("-", A - B, A = g, B = -g)
formula_op("*", A * B, A = g * B, B = g * A)
formula_op("/", A / B, A = g / B, B = -g * y / B)
# At a base of 0 the operands are moved, since a branch that is masked after it has met an infinity
# would give the next derivative NaN.
formula_op(
  "^",
  A^B,
  A = g * B * A^(B - 1 + (where(A == 0, B, 1) == 0)),
  B = g * y * log(A + (where(A == 0, B, -1) >= 0))
)
formula_op("==", A == B)
formula_op("!=", A != B)
formula_op("<", A < B)
formula_op("<=", A <= B)
formula_op(">", A > B)
formula_op(">=", A >= B)
formula_op("&", where(is_nan(A), where(B == 0, 0, A), where(A == 0, 0, B != 0)))
formula_op("|", where(is_nan(A), where(B == 0, A, 1), where(A == 0, B != 0, 1)))
