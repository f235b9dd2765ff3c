# ONNX's elementwise operators; see R/onnx-run.R.

# Each takes a function of tensors.
unary_operator <- function(fn) {
  force(fn)
  function(X) alike(X, fn(X$x))
}

binary_operator <- function(fn) {
  force(fn)
  function(A, B) wrapped(ranked(fn(A$x, operand_of(B)), highest_rank(A, B), A$type))
}

# Ours give NaN where ONNX's give false.
comparing_operator <- function(fn) {
  force(fn)
  function(A, B) {
    verdict <- fn(A$x, operand_of(B))
    ranked(if (is_float_value(A)) false_if_nan(verdict) else verdict, highest_rank(A, B), "BOOL")
  }
}

folding_operator <- function(fn) {
  force(fn)
  function(...) ranked(Reduce(fn, lapply(list(...), `[[`, "x")), highest_rank(...), ..1$type)
}

false_if_nan <- function(x) apply_op(ops$is_true, list(x = x))

# The least of an integer type, and how many it has.
integer_span <- function(type) {
  count <- 2^stored_bits[[type]]
  c(if (startsWith(type, "I")) -count / 2 else 0, count)
}

# Small integers overflow.
wrapped <- function(X) {
  if (!X$type %in% c("U8", "I8", "U16", "I16")) {
    return(X)
  }
  span <- integer_span(X$type)
  alike(X, (X$x - span[[1L]]) %% span[[2L]] + span[[1L]])
}

cast_value <- function(X, type) {
  x <- X$x
  if (type == X$type) {
    return(X)
  } else if (type == "BOOL") {
    x <- 1 - false_if_nan(x == 0)
  } else if (type %in% onnx_integer_types) {
    x <- if (is_float_value(X)) trunc(x) else x
  } else if (type != "F64" && (type != "F32" || dtype_of(x) == "f64")) {
    x <- convert(x, NULL, tolower(type))
  }
  keeps_numbers <- X$type == "BOOL" || type %in% c("F32", "F64")
  among <- if (keeps_numbers) (if (X$type == "BOOL") 0:1 else X$among)
  wrapped(onnx_value(x, X$shape, type, among))
}

add_values <- function(A, B) {
  sum <- binary_operator(ag_add)(A, B)
  if (!is.null(A$among) || !is.null(B$among)) {
    sum$among <- sums_of(possible_numbers(A), possible_numbers(B))
  }
  sum
}

sums_of <- function(a, b) if (!is.null(a) && !is.null(b)) unique(c(outer(a, b, `+`)))

where_values <- function(Condition, A, B) {
  chosen <- ag_where(convert_like(Condition$x, A$x), operand_of(A), operand_of(B))
  each <- list(possible_numbers(A), possible_numbers(B))
  among <- if (all(lengths(each) > 0L)) unique(unlist(each))
  ranked(chosen, highest_rank(Condition, A, B), A$type, among)
}

convert_like <- function(x, model) {
  if (dtype_of(x) == dtype_of(model)) x else convert(x, NULL, dtype_of(model))
}

# A scale or a zero for all, or for each place on an axis.
per_axis <- function(P, X, axis) {
  if (is.null(P)) {
    0
  } else if (prod(P$shape) == 1) {
    P$x
  } else {
    by_channel(P, X, position_in(X, axis))
  }
}

quantized <- function(x, step, zero, type) {
  span <- integer_span(type)
  ag_clamp(round(x / step) + zero, span[[1L]], sum(span) - 1)
}

onnx_elementwise <- list(
  Abs = unary_operator(abs),
  Acos = unary_operator(acos),
  Acosh = unary_operator(acosh),
  Asin = unary_operator(asin),
  Asinh = unary_operator(asinh),
  Atan = unary_operator(atan),
  Atanh = unary_operator(atanh),
  Ceil = unary_operator(ceiling),
  Cos = unary_operator(cos),
  Cosh = unary_operator(cosh),
  Erf = function(X) alike(X, ag_erf(X$x)),
  Exp = unary_operator(exp),
  Floor = unary_operator(floor),
  Log = unary_operator(log),
  Neg = unary_operator(`-`),
  Not = unary_operator(function(x) 1 - x),
  Reciprocal = unary_operator(function(x) 1 / x),
  Round = unary_operator(round),
  Sign = unary_operator(sign),
  Sin = unary_operator(sin),
  Sinh = unary_operator(sinh),
  Sqrt = unary_operator(sqrt),
  Tan = unary_operator(tan),
  Tanh = unary_operator(tanh),
  IsNaN = function(X) onnx_value(is.na(X$x), X$shape, "BOOL"),
  IsInf = function(X, detect_negative = 1, detect_positive = 1) {
    found <- false_if_nan(X$x == -Inf) *
      detect_negative +
      false_if_nan(X$x == Inf) * detect_positive
    onnx_value(found, X$shape, "BOOL")
  },

  Celu = function(X, alpha = 1) alike(X, ag_celu(X$x, alpha)),
  Elu = function(X, alpha = 1) alike(X, ag_elu(X$x, alpha)),
  Gelu = function(X, approximate = c("none", "tanh")) {
    alike(X, ag_gelu(X$x, approximate[[1L]] == "tanh"))
  },
  HardSigmoid = function(X, alpha = 0.2, beta = 0.5) {
    alike(X, ag_hardtanh(X$x * alpha + beta, 0, 1))
  },
  HardSwish = function(X) alike(X, ag_hardswish(X$x)),
  LeakyRelu = function(X, alpha = 0.01) alike(X, ag_leaky_relu(X$x, alpha)),
  Mish = function(X) alike(X, ag_mish(X$x)),
  PRelu = function(X, Slope) alike(X, ag_where(X$x > 0, X$x, X$x * Slope$x)),
  Relu = function(X) alike(X, ag_relu(X$x)),
  Selu = function(X, alpha = 1.6732632423543772, gamma = 1.0507009873554805) {
    alike(X, exponential_unit(X$x, gamma, gamma * alpha, 1))
  },
  Shrink = function(X, bias = 0, lambd = 0.5) {
    alike(X, apply_op(ops$shrink, list(x = X$x, lambda = lambd, by = bias)))
  },
  Sigmoid = function(X) alike(X, ag_sigmoid(X$x)),
  Softplus = function(X) alike(X, ag_softplus(X$x)),
  Softsign = function(X) alike(X, ag_softsign(X$x)),
  Swish = function(X, alpha = 1) {
    alike(X, if (alpha == 1) ag_silu(X$x) else X$x * ag_sigmoid(X$x * alpha))
  },
  ThresholdedRelu = function(X, alpha = 1) alike(X, ag_where(X$x > alpha, X$x, 0)),
  Clip = function(X, Low = NULL, High = NULL, min = -Inf, max = Inf) {
    ends <- list(lo = operand_of(Low) %||% min, hi = operand_of(High) %||% max)
    alike(X, apply_op(ops$clamp, c(list(x = X$x), ends)))
  },

  Add = add_values,
  Sub = binary_operator(`-`),
  Mul = binary_operator(`*`),
  Div = function(A, B) {
    divide <- if (is_float_value(A)) `/` else function(a, b) sign(a * b) * (abs(a) %/% abs(b))
    binary_operator(divide)(A, B)
  },
  Mod = function(A, B, fmod = 0) {
    binary_operator(if (fmod == 0) `%%` else function(a, b) sign(a) * (abs(a) %% abs(b)))(A, B)
  },
  Pow = function(A, B) {
    power <- binary_operator(ag_pow)(A, B)
    if (is_float_value(A)) {
      power
    } else {
      alike(power, (if (is_float_value(B)) trunc else round)(power$x))
    }
  },
  BitShift = function(A, B, direction = c("LEFT", "RIGHT")) {
    count <- integer_span(A$type)[[2L]]
    binary_operator(function(a, b) {
      if (direction == "LEFT") (a * round(2^b)) %% count else a %/% round(2^b)
    })(A, B)
  },
  And = binary_operator(`*`),
  Or = binary_operator(function(a, b) ag_maximum(a, b)),
  Xor = binary_operator(function(a, b) abs(a - b)),
  Equal = comparing_operator(`==`),
  Greater = comparing_operator(`>`),
  GreaterOrEqual = comparing_operator(`>=`),
  Less = comparing_operator(`<`),
  LessOrEqual = comparing_operator(`<=`),
  Max = folding_operator(function(a, b) ag_maximum(a, b)),
  Min = folding_operator(function(a, b) ag_minimum(a, b)),
  Sum = folding_operator(`+`),
  Mean = function(...) {
    total <- folding_operator(`+`)(...)
    alike(total, total$x / ...length())
  },
  Where = where_values,

  # The last two attributes concern only floats of 8 bits.
  Cast = function(X, to, saturate = 1, round_mode = "") cast_value(X, onnx_type_of(to)),
  CastLike = function(X, Model, saturate = 1, round_mode = "") cast_value(X, Model$type),
  Identity = function(X) X,
  Dropout = function(X, ratio = 0.5, training_mode = 0, seed = NULL, .outputs, .run) {
    if (!.run$is_training && !isTRUE(.outputs[2L])) {
      return(list(X))
    }
    layer <- list(rate = ratio, training = .run$is_training)
    factors <- dropout_forward(layer, filled_like(X$x, 1))
    list(alike(X, X$x * factors), onnx_value(factors != 0, X$shape, "BOOL"))
  },

  QuantizeLinear = function(X, Step, Zero = NULL, axis = 1, saturate = 1) {
    type <- Zero$type %||% "U8"
    steps <- quantized(X$x, per_axis(Step, X, axis), per_axis(Zero, X, axis), type)
    onnx_value(steps, X$shape, type)
  },
  DequantizeLinear = function(X, Step, Zero = NULL, axis = 1) {
    onnx_value((X$x - per_axis(Zero, X, axis)) * per_axis(Step, X, axis), X$shape, Step$type)
  },
  DynamicQuantizeLinear = function(X, .outputs) {
    least <- ag_minimum(ag_min(X$x), 0)
    step <- (ag_maximum(ag_max(X$x), 0) - least) / 255
    step <- ag_where(step == 0, 1, step)
    zero <- quantized(-least, step, 0, "U8")
    list(
      onnx_value(quantized(X$x, step, zero, "U8"), X$shape, "U8"),
      onnx_value(step, numeric(), "F32"),
      onnx_value(zero, numeric(), "U8")
    )
  }
)
