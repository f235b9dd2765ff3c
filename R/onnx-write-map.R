# Writes elementwise formulas; see R/onnx-write-batch.R. In the formulas here, a function with a
# capital is ONNX's operator, and a named argument its attribute.

# For each row of inst/shaders/elementwise.def that has a counterpart, in `a` and `b`.
written_steps <- alist(
  `+` = Add(a, b),
  `-` = Sub(a, b),
  `*` = Mul(a, b),
  `/` = Div(a, b),
  `^` = Pow(a, b),
  negate = Neg(a),
  maximum = Max(a, b),
  minimum = Min(a, b),
  is_nan = IsNaN(a),
  if_positive = Where(LessOrEqual(a, 0), 0, b),
  relu = Relu(a),
  abs = Abs(a),
  sign = Sign(a),
  sqrt = Sqrt(a),
  exp = Exp(a),
  log = Log(a),
  tanh = Tanh(a),
  sigmoid = Sigmoid(a),
  sin = Sin(a),
  cos = Cos(a),
  floor = Floor(a),
  round = Round(a),
  erf = Erf(a),
  expm1 = Where(Less(Abs(a), 0.5), 2 * Tanh(a / 2) / (1 - Tanh(a / 2)), Exp(a) - 1),
  # The quotient undoes the rounding of 1 + a.
  log1p = Where(
    Less(Abs(a), 0.5),
    Where(Equal(1 + a, 1), a, Log(1 + a) * (a / Min(Max(1 + a, 0.25) - 1, 1))),
    Log(1 + a)
  ),
  pnorm = 0.5 * erfc(a * -0.7071067811865476),
  erfc = Where(Less(a, 2), 1 - Erf(a), Exp(-a * a) * 0.5641895835477563 / erfc_fraction(a)),
  modulo = Where(
    Less(Sign(Mod(a, b, fmod = 1L)) * Sign(b), 0),
    Mod(a, b, fmod = 1L) + b,
    Mod(a, b, fmod = 1L)
  ),
  sinpi = Sin((a - Round(a)) * 3.141592653589793) * (1 - 2 * Abs(Mod(Round(a), 2, fmod = 1L))),
  atan2 = Where(Equal(a, 0), 0, Atan(a / Abs(b))) *
    Where(Less(b, 0), -1, 1) +
    Where(Less(b, 0), Where(Less(a, 0), -3.141592653589793, 3.141592653589793), 0)
)

# Laplace's continued fraction, which keeps the digits of the tail.
written_steps$erfc_fraction <- Reduce(\(rest, k) bquote(a + .(k / 2) / .(rest)), 20:1, quote(a))

written_comparisons <- alist(
  `<` = Less(a, b),
  `<=` = LessOrEqual(a, b),
  `>` = Greater(a, b),
  `>=` = GreaterOrEqual(a, b),
  `==` = Equal(a, b),
  `!=` = Not(Equal(a, b))
)

logical_operators <- c(
  "Less",
  "LessOrEqual",
  "Greater",
  "GreaterOrEqual",
  "Equal",
  "IsNaN",
  "Not",
  "Or"
)

# Runtimes lack these for doubles, in which a table's columns always come.
single_operators <- c(
  "Erf",
  "Softplus",
  "Cos",
  "Tan",
  "Asin",
  "Acos",
  "Atan",
  "Sinh",
  "Cosh",
  "Asinh",
  "Acosh",
  "Atanh"
)

# The rows of `ops` that are one operator, or that runtimes fuse when so spelled.
written_ops <- alist(
  gelu = x * (Erf(x / 1.4142135623730951) + 1) * 0.5,
  softplus = Softplus(x),
  mish = Mish(x),
  hardsigmoid = HardSigmoid(x, alpha = 1 / 6, beta = 0.5),
  hardswish = HardSwish(x),
  softsign = Softsign(x),
  ceiling = Ceil(x),
  tan = Tan(x),
  asin = Asin(x),
  acos = Acos(x),
  atan = Atan(x),
  sinh = Sinh(x),
  cosh = Cosh(x),
  asinh = Asinh(x),
  acosh = Acosh(x),
  atanh = Atanh(x)
)

# `numbers` has the operands that are single constants.
as_one_operator <- function(formula, numbers) {
  is_op <- function(name, ...) {
    identical(formula, ops[[name]]$value) && all(c(...) %in% names(numbers))
  }
  name <- Find(is_op, names(written_ops))
  if (!is.null(name)) {
    written_ops[[name]]
  } else if (is_op("leaky_relu", "alpha")) {
    bquote(LeakyRelu(x, alpha = .(numbers$alpha)))
  } else if (is_op("clamp", "lo", "hi")) {
    quote(Clip(x, lo, hi))
  } else if (is_op("exponential_unit", "above", "below", "rate") && numbers$rate == 1) {
    bquote(Selu(x, alpha = .(numbers$below / numbers$above), gamma = .(numbers$above)))
  } else {
    formula
  }
}

write_map <- function(graph, Out, formula, Operands) {
  groups <- Operands$mean$normalized
  if (!is.null(groups) && identical(formula, standardizing_formula)) {
    Operands$x <- groups
    formula <- quote(x * gamma + beta)
  }
  is_single <- vapply(Operands, function(X) length(X$numbers) == 1L, NA)
  Operands[is_single] <- lapply(Operands[is_single], with_rank, graph = graph, 0L)
  formula <- as_one_operator(formula, lapply(Operands[is_single], `[[`, "numbers"))
  rank <- max(0L, vapply(Operands[all.vars(formula)], function(X) nrow(X$dims), 0L))
  X <- formula_value(graph, formula, Operands)
  X$dims <- padded_dims(Out$dims, rank)[seq_len(rank), , drop = FALSE]
  if (identical(X$type, "BOOL")) typed(graph, X, graph$float) else X
}

formula_value <- function(graph, formula, operands) {
  if (!is.call(formula)) {
    return(
      if (is.name(formula)) operands[[as.character(formula)]] else constant_number(graph, formula)
    )
  }
  name <- as.character(formula[[1L]])
  parts <- as.list(formula)[-1L]
  is_attribute <- nzchar(names(parts) %||% character(length(parts)))
  values <- lapply(unname(parts[!is_attribute]), formula_value, graph = graph, operands)
  if (name %in% c("(", "wide", "narrow")) {
    values[[1L]]
  } else if (takes_value(name)) {
    operator_value(graph, name, values, lapply(parts[is_attribute], eval, baseenv()))
  } else if (name == "where") {
    chosen_value(graph, values[[1L]], values[[2L]], values[[3L]])
  } else {
    step_value(graph, if (name == "-" && length(values) == 1L) "negate" else name, values)
  }
}

constant_number <- function(graph, number) list(numbers = number, dims = static_dims(graph, NULL))

operator_value <- function(graph, op, values, attributes = list()) {
  takes_truth <- op %in% c("Not", "Or") | (op == "Where" & seq_along(values) == 1L)
  if (graph$title == "table" && graph$float == "F64" && op %in% single_operators) {
    return(typed(graph, typed_node(graph, op, values, "F32"), "F64"))
  }
  values[!takes_truth] <- lapply(values[!takes_truth], typed, graph = graph, graph$float)
  written_node(
    graph,
    op,
    values,
    attributes,
    if (op %in% logical_operators) "BOOL" else graph$float
  )
}

step_value <- function(graph, name, values) {
  names(values) <- c("a", "b")[seq_along(values)]
  if (!name %in% names(written_comparisons)) {
    return(formula_value(graph, written_steps[[name]] %||% refuse_lacking(name), values))
  }
  verdict <- list(
    truth = formula_value(graph, written_comparisons[[name]], values),
    doubt = nan_among(graph, values)
  )
  c(nan_where(graph, verdict$doubt, verdict$truth), list(verdict = verdict))
}

# As in R, what is compared with NaN or chosen by it is NaN. ONNX would take it as false.
chosen_value <- function(graph, Condition, A, B) {
  verdict <- Condition$verdict %||%
    if (identical(Condition$type, "BOOL")) {
      list(truth = Condition)
    } else {
      truth <- formula_value(graph, quote(Not(Equal(a, 0))), list(a = Condition))
      list(truth = truth, doubt = nan_among(graph, list(Condition)))
    }
  nan_where(graph, verdict$doubt, operator_value(graph, "Where", list(verdict$truth, A, B)))
}

# NULL if none can be NaN.
nan_among <- function(graph, values) {
  is_doubtful <- function(X) anyNA(X$numbers) || isTRUE(X$type %in% onnx_float_types)
  each <- lapply(Filter(is_doubtful, values), function(X) operator_value(graph, "IsNaN", list(X)))
  Reduce(function(A, B) operator_value(graph, "Or", list(A, B)), each)
}

nan_where <- function(graph, Doubt, X) {
  if (is.null(Doubt)) X else operator_value(graph, "Where", list(Doubt, NaN, X))
}
