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
  out <- .Call(C_map, op$value, operands)
  if (is.null(state$tape)) {
    return(out)
  }
  .Call(C_record, out, state$tape, op$rule, operands[op$inputs], c(operands, y = out)[op$saves])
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

ops <- list(
  maximum = formula_op(
    maximum(A, B),
    A = where(A == B, 0.5 * g, where(A > B, g, 0)),
    B = where(A == B, 0.5 * g, where(A < B, g, 0))
  ),
  minimum = formula_op(
    minimum(A, B),
    A = where(A == B, 0.5 * g, where(A < B, g, 0)),
    B = where(A == B, 0.5 * g, where(A > B, g, 0))
  ),
  where = formula_op(where(cond, A, B), A = where(cond, g, 0), B = where(cond, 0, g)),
  scale = formula_op(x * scalar, x = g * scalar, scalar = g * x),
  square = formula_op(x * x, x = g * (x + x)),
  clamp = formula_op(
    minimum(maximum(x, lo), hi),
    x = where((x >= lo) * (x <= hi), g, 0),
    lo = where((x < lo) * (lo <= hi), g, 0),
    hi = where(maximum(x, lo) > hi, g, 0)
  ),
  negate = formula_op(-x, x = -g),
  is_nan = formula_op(is_nan(x)),
  sign = formula_op(sign(x), x = 0 * g),
  abs = formula_op(abs(x), x = g * sign(x)),
  sqrt = formula_op(sqrt(x), x = g / (y + y)),
  exp = formula_op(exp(x), x = g * y),
  expm1 = formula_op(expm1(x), x = g * exp(x)),
  log = formula_op(log(x), x = g / x),
  log1p = formula_op(log1p(x), x = g / (1 + x)),
  sin = formula_op(sin(x), x = g * cos(x)),
  cos = formula_op(cos(x), x = -g * sin(x)),
  lgamma = formula_op(lgamma(x), x = g * digamma(x)),
  tanh = formula_op(tanh(x), x = g * (1 - y * y)),
  sigmoid = formula_op(sigmoid(x), x = g * y * (1 - y)),
  relu = formula_op(relu(x), x = if_positive(y, g)),
  leaky_relu = formula_op(where(x > 0, x, alpha * x), x = where(x > 0, g, alpha * g)),
  silu = formula_op(x * sigmoid(x), x = g * sigmoid(x) * (1 + x * (1 - sigmoid(x)))),
  softplus = formula_op(relu(x) + log1p(exp(-abs(x))), x = g * sigmoid(x)),
  gelu = formula_op(x * pnorm(x), x = g * (pnorm(x) + x * exp(x * x * -0.5) * 0.3989422804014327)),
  # (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel for negative u.
  gelu_tanh = formula_op(
    x * sigmoid(x * (1.5957691216057308 + 0.07135481627260025 * (x * x))),
    x = g *
      sigmoid(x * (1.5957691216057308 + 0.07135481627260025 * (x * x))) *
      (1 + if_positive(1e3 - x * x, (x - y) * (1.5957691216057308 + 0.21406444881780073 * (x * x))))
  ),
  dropout = formula_op(
    if_positive(draw - rate, x * scale),
    x = if_positive(draw - rate, g * scale)
  ),
  squared_error = formula_op(
    wide((pred - target) * (pred - target)),
    pred = 2 * g * (pred - target),
    target = 2 * g * (target - pred)
  ),
  absolute_error = formula_op(
    wide(abs(pred - target)),
    pred = g * sign(pred - target),
    target = g * sign(target - pred)
  ),
  huber = formula_op(
    wide(
      minimum(abs(pred - target), delta) *
        (abs(pred - target) - 0.5 * minimum(abs(pred - target), delta))
    ),
    pred = g * minimum(maximum(pred - target, -delta), delta),
    target = g * minimum(maximum(target - pred, -delta), delta)
  ),
  binary_entropy = formula_op(
    wide(relu(logits) - logits * target + log1p(exp(-abs(logits)))),
    logits = g * (sigmoid(logits) - target),
    target = -g * logits
  ),
  # The clamp only guards the logarithm: a hopeless prediction still gets a gradient.
  surprise = formula_op(
    wide(-target * log(minimum(maximum(pred, 1e-7), 0.9999999))),
    pred = -g * target / minimum(maximum(pred, 1e-7), 0.9999999),
    target = -g * log(minimum(maximum(pred, 1e-7), 0.9999999))
  )
)
