# The words in which the distributions are written. Each takes tensors or plain numbers, and stays
# in plain R if it gets no tensor, so that a term in the data alone is no part of a tape or a plan.

has_tensor <- function(...) any(vapply(list(...), is.environment, NA))

# Calls `fn` with the operands, of which at least one is a tensor. It gets tensors of one dtype, no
# narrower than f32, and plain numbers that are single or of one shape.
with_common_dtype <- function(operands, fn) {
  extents <- Map(dim_of, operands, names(operands))
  is_tensor <- vapply(operands, is.environment, NA)
  check_broadcast(extents)
  operands[!is_tensor] <- with_one_shape(operands[!is_tensor], extents[!is_tensor])
  tensors <- operands[is_tensor]
  placed <- Filter(Negate(is_fed), tensors)
  dtypes <- setdiff(vapply(placed, dtype_of, ""), "i32")
  dtype <- if (length(dtypes) > 1L) "f32" else c(dtypes, ag_default_dtype())[[1L]]
  if ("f64" %in% dtypes) {
    dtype <- "f64"
  }
  wide <- if (dtype == "f64") "f64" else "f32"
  device <- if (length(placed) > 0L) device_of(placed[[1L]])
  operands[is_tensor] <- lapply(tensors, function(x) {
    if (is_fed(x)) prim_convert(x, device, wide) else recast(x, wide)
  })
  recast(do.call(fn, operands), dtype)
}

recast <- function(x, dtype) if (dtype_of(x) == dtype) x else convert(x, NULL, dtype)

check_broadcast <- function(extents) {
  padded <- vapply(extents, padded_dim, integer(6L))
  for (i in seq_along(extents)[-1L]) {
    clashes <- colSums(padded != padded[, i] & padded != 1L & padded[, i] != 1L) > 0L
    if (any(clashes)) {
      pair <- sort(c(which.max(clashes), i))
      shapes <- sprintf("`%s` is %s", names(extents)[pair], vapply(extents[pair], format_dim, ""))
      abort("shape", "%s and %s, which do not broadcast.", shapes[[1L]], shapes[[2L]])
    }
  }
}

# R would recycle where tensors broadcast.
with_one_shape <- function(arrays, extents) {
  arrays <- lapply(arrays, function(x) {
    structure(as.double(x), dim = if (length(x) != 1L) dim(x))
  })
  several <- which(lengths(arrays) != 1L)
  if (length(unique(lapply(arrays[several], dim))) <= 1L) {
    return(arrays)
  }
  padded <- vapply(extents[several], padded_dim, integer(6L))
  common <- apply(padded, 1L, function(sizes) c(sizes[sizes != 1L], 1L)[[1L]])
  for (i in seq_along(several)) {
    indices <- Map(function(own, size) rep_len(seq_len(own), size), padded[, i], common)
    stretched <- do.call(`[`, c(list(array(arrays[[several[[i]]]], padded[, i])), indices))
    arrays[[several[[i]]]] <- array(stretched, common[seq_len(max(lengths(extents)))])
  }
  arrays
}

# Applies a row of the table of ops, or evaluates its formula in plain R.
elementwise <- function(name, ...) {
  if (has_tensor(...)) {
    return(apply_op(ops[[name]], list(...)))
  }
  suppressWarnings(eval(ops[[name]]$value, list(...), plain_steps))
}

# The steps that base R lacks.
plain_steps <- list2env(
  list(
    where = function(cond, yes, no) {
      ifelse(cond != 0 & !logical(length(yes)) & !logical(length(no)), yes, no)
    },
    is_nan = is.na,
    minimum = pmin,
    sigmoid = stats::plogis,
    pnorm = stats::pnorm,
    log_pnorm = function(x) stats::pnorm(x, log.p = TRUE),
    log1pmx = function(x) {
      s <- x / (2 + x)
      tail <- Reduce(function(tail, k) (tail + 2 / k) * s^2, seq(15, 3, -2), 0)
      ifelse(abs(x) < 0.1, s * (tail - x), log1p(x) - x)
    },
    stirling_error = function(x, order) {
      terms <- c(-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
      series <- Reduce(function(sum, term) sum / x^2 + term, terms, 0) / x
      ifelse(x < 12, lgamma(x) - (x - 0.5) * log(x) + x - log_root_two_pi, series)
    }
  ),
  parent = baseenv()
)

log_root_two_pi <- 0.5 * log(2 * pi)

is_never <- function(cond) !is.environment(cond) && isFALSE(any(cond))

# As ifelse(). Both branches must be finite, with their gradients, even where they are not taken.
choice <- function(cond, yes, no) {
  if (is_never(cond)) {
    no
  } else if (isTRUE(cond)) {
    yes
  } else if (is.environment(cond) || has_tensor(yes, no)) {
    ag_where(cond, yes, no)
  } else {
    plain_steps$where(cond, yes, no)
  }
}

# `fill` where `cond` holds, with no gradient. NaN stays, since it marks an invalid parameter.
replaced <- function(x, cond, fill) {
  if (is_never(cond)) x else elementwise("replaced", x = x, cond = cond, fill = fill)
}

nan_unless <- function(x, valid) {
  is_valid <- !is.environment(valid) && isTRUE(all(valid))
  if (is_valid) x else elementwise("nan_unless", x = x, valid = valid)
}

positive <- function(x) nan_unless(x, x > 0)

non_negative <- function(x) nan_unless(x, x >= 0)

proportion <- function(x) nan_unless(x, x >= 0 & x <= 1)

at_least <- function(x, least) {
  if (is.environment(x)) ag_where(x < least, least, x) else pmax(x, least)
}

non_zero <- function(x) choice(x == 0, 1, x)

# So many degrees of freedom give the limiting distribution, to rounding.
capped <- function(x) choice(x > 1e25, 1e25, x)

is_fractional <- function(x) abs(x - round(x)) > 1e-7 * at_least(abs(x), 1)

as_count <- function(x) round(nan_unless(x, x >= 0 & !is_fractional(x)))

stirling_error <- function(x) elementwise("stirling_error", x = x, order = 0)

log1pmx <- function(x) elementwise("log1pmx", x = x)

log1mexp <- function(x) elementwise("log1mexp", x = x)

log_logistic <- function(x) elementwise("log_logistic", x = x)

half_deviance <- function(x, m) elementwise("half_deviance", x = x, m = m)
