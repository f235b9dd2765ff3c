# Elementwise ops and their gradients, as formulas over inst/shaders/elementwise.def. Each formula
# runs as one kernel. One that is marked `wide()` gives f32 where it would give halves.

# `value` is a formula in the op's operands. `...` has the gradient for each, in the order of the
# operands, where `g` is the gradient of the result `y`. Operands beyond those have none.
formula_op <- function(value, ...) {
  gradients <- as.list(substitute(list(...)))[-1L]
  list(
    value = substitute(value),
    gradients = gradients,
    inputs = names(gradients),
    saves = setdiff(as.character(unlist(lapply(gradients, all.vars))), "g"),
    rule = function(g, saved, needs) {
      found <- vector("list", length(needs))
      for (i in seq_along(needs)) {
        if (needs[[i]]) found[[i]] <- .Call(C_map_gradient, gradients[[i]], saved, g)
      }
      found
    }
  )
}

apply_op <- function(op, operands) {
  out <- .Call(C_apply, op$value, operands)
  if (is.null(state$tape)) {
    return(out)
  }
  .Call(C_record, out, state$tape, op$rule, operands[op$inputs], c(operands, y = out)[op$saves])
}

# src/r/call_math.c calls this from within apply_op(), with the stretched operand and the result.
warn_of_outer_product <- function(pair) {
  warn_at(
    user_call(sys.nframe() - 1L),
    "shape",
    paste(
      "A plain vector is a column, so these %d numbers and a %s operand give a %s result.",
      "Use `t()` on the vector to pair the elements, or give it a `dim` if you mean all the pairs."
    ),
    dim_of(pair[[2L]])[[1L]],
    format_dim(dim_of(pair[[1L]])),
    format_dim(dim_of(pair[[2L]]))
  )
}

operators <- list(
  "+" = formula_op(A + B, A = g, B = g),
  "-" = formula_op(A - B, A = g, B = -g),
  "*" = formula_op(A * B, A = g * B, B = g * A),
  "/" = formula_op(A / B, A = g / B, B = -g * y / B),
  "^" = formula_op(
    A^B,
    A = where(B == 0, 0, g * B * A^(B - 1)),
    B = where((A == 0) * (B >= 0), 0, g * y * log(A))
  ),
  "==" = formula_op(A == B),
  "!=" = formula_op(A != B),
  "<" = formula_op(A < B),
  "<=" = formula_op(A <= B),
  ">" = formula_op(A > B),
  ">=" = formula_op(A >= B),
  "&" = formula_op((A != 0) * (B != 0)),
  "|" = formula_op(maximum(A != 0, B != 0))
)

# Each of the others is added beside the function that applies it, in a file that R reads later.
ops <- list()
