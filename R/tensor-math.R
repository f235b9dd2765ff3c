# R's Math group on tensors. A row that is named after one of its functions needs no more code.

#' @export
Math.ag_tensor <- function(x, ...) {
  generic <- .Generic # nolint: object_usage_linter. Dispatch defines it.
  switch(
    generic,
    log = if (...length() == 0L) ag_log(x) else log_to_base(x, ..1),
    log2 = log_to_base(x, 2),
    log10 = log_to_base(x, 10),
    round = round_to_places(x, ...),
    signif = round_to_figures(x, ...),
    trigamma = polygamma(x, 1),
    cumsum = ag_cumsum(as_column(x)),
    cumprod = ag_cumprod(as_column(x)),
    cummax = ag_cummax(as_column(x)),
    cummin = ag_cummin(as_column(x)),
    apply_op(ops[[generic]] %||% unsupported(generic), list(x = x))
  )
}

log_to_base <- function(x, base) {
  dim_of(base, "base")
  if (is_plain_number(base) && base %in% c(2, 10)) {
    return(apply_op(ops$exact_log, list(x = x, base = base, unit = log(base))))
  }
  with_common_dtype(list(x = x, base = base), function(x, base) log(x) / log(base))
}

# Exact at the powers of the base, so that floor(log10(1000)) is 3.
formula_op(
  "exact_log",
  where(base^round(log(x) / unit) == x, round(log(x) / unit), log(x) / unit),
  x = g / (x * unit)
)

formula_op("sign", sign(x), x = 0 * g)
formula_op("floor", floor(x), x = if_positive(0, g))
formula_op("ceiling", -floor(-x), x = if_positive(0, g))
formula_op("trunc", sign(x) * floor(abs(x)), x = if_positive(0, g))
formula_op("round", round(x), x = if_positive(0, g))

# The decimal digits that a float holds, and its largest power of ten.
decimal_limits <- function(x) {
  if (dtype_of(x) == "f64") c(digits = 15, power = 308) else c(digits = 7, power = 38)
}

# As in R, this takes the nearer of the two candidates as they are stored: 0.15 goes to 0.1.
round_to_places <- function(x, digits = 0, ...) {
  if (is_plain_number(digits) && isTRUE(digits == 0)) {
    return(apply_op(ops$round, list(x = x)))
  }
  with_common_dtype(list(x = x, digits = digits), function(x, digits) {
    limits <- decimal_limits(x)
    scale <- 10^at_least(floor(digits + 0.5), -limits[["power"]])
    below <- floor(x * scale)
    lower <- below / scale
    upper <- ceiling(x * scale) / scale
    lean <- (x - lower) - (upper - x)
    rounded <- ag_where(lean < 0 | (lean == 0 & below %% 2 == 0), lower, upper)
    ag_where(abs(x) < 10^limits[["digits"]] / scale, rounded, x)
  })
}

round_to_figures <- function(x, digits = 6) {
  with_common_dtype(list(x = x, digits = digits), function(x, digits) {
    limits <- decimal_limits(x)
    digits <- at_least(floor(digits + 0.5), 1)
    stays <- x == 0 | is.infinite(x) | digits > limits[["digits"]] + 1
    places <- ag_where(stays, 0, digits - 1 - floor(log10(abs(prim_convert(x)))))
    # Powers of ten above 1 are exact. The smallest numbers need two of them.
    up <- 10^ag_clamp(places, 0, limits[["power"]])
    further <- 10^ag_relu(places - limits[["power"]])
    down <- 10^ag_relu(-places)
    ag_where(stays, x, round(x * up * further / down) * down / up / further)
  })
}

formula_op("expm1", expm1(x), x = g * exp(x))
formula_op("log1p", log1p(x), x = g / (1 + x))

formula_op("sin", sin(x), x = g * cos(x))
formula_op("cos", cos(x), x = -g * sin(x))
formula_op("tan", sin(x) / cos(x), x = g * (1 + y * y))
formula_op("asin", atan2(x, sqrt((1 - x) * (1 + x))), x = g / sqrt((1 - x) * (1 + x)))
formula_op("acos", atan2(sqrt((1 - x) * (1 + x)), x), x = -g / sqrt((1 - x) * (1 + x)))
formula_op("atan", atan2(x, 1), x = g / (1 + x * x))

composed_op("sinpi", sinpi(x), x = g * 3.141592653589793 * cospi(x))
formula_op("cospi", sinpi(0.5 - abs(x - 2 * round(0.5 * x))), x = g * -3.141592653589793 * sinpi(x))
formula_op(
  "tanpi",
  where(abs(x - round(x)) == 0.5, NaN, sinpi(x - round(x)) / sinpi(0.5 - abs(x - round(x)))),
  x = g * 3.141592653589793 * (1 + y * y)
)

# exp(x) overflows before these do, so they square exp(x / 2).
composed_op(
  "sinh",
  where(
    abs(x) < 20,
    0.5 * (expm1(x) - expm1(-x)),
    0.5 * sign(x) * exp(0.5 * abs(x)) * exp(0.5 * abs(x))
  ),
  x = g * cosh(x)
)
composed_op(
  "cosh",
  0.5 * exp(0.5 * abs(x)) * exp(0.5 * abs(x)) + 0.5 * exp(-abs(x)),
  x = g * sinh(x)
)
composed_op(
  "asinh",
  sign(x) *
    where(
      abs(x) > 1e9,
      log(abs(x)) + 0.6931471805599453,
      log1p(abs(x) + x * x / (1 + sqrt(1 + x * x)))
    ),
  x = g * exp(-0.5 * log1p_square(x))
)
formula_op(
  "acosh",
  where(x > 1e9, log(x) + 0.6931471805599453, log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1))),
  x = g / (sqrt(x - 1) * sqrt(x + 1))
)
formula_op("atanh", 0.5 * (log1p(x) - log1p(-x)), x = g / ((1 - x) * (1 + x)))

formula_op("gamma", gamma(x), x = g * y * digamma(x))
formula_op("lgamma", lgamma(x), x = g * digamma(x))
formula_op("digamma", digamma(x), x = g * polygamma(x, 1))
