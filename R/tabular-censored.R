# Censored times, as in survreg(): the logarithm of a time is the net's output plus a scale times
# an error of the family's distribution.

censored_names <- c("(time)", "(end)", "(status)")

# The status is 0 for an event after the time, 1 at it, 2 before it, and 3 between it and the end.
censored_columns <- function(y) {
  type <- attr(y, "type")
  if (!type %in% c("right", "left", "interval")) {
    abort(
      "type",
      'The outcome is a Surv object of type "%s", not "right", "left" or "interval".',
      type
    )
  }
  cells <- unclass(y)
  status <- as.double(cells[, "status"])
  time <- as.double(cells[, 1L])
  end <- if (type == "interval") ifelse(status == 3, cells[, 2L], time) else time
  stats::setNames(list(time, end, if (type == "left") 2 - status else status), censored_names)
}

# For tensors, the `log_density` and `log_survival` of an error; for numbers, its `survival` and its
# `quantile`.
error_distribution <- function(family) {
  switch(
    family,
    weibull = list(
      log_density = function(z) z - exp(ag_minimum(z, 30)),
      log_survival = function(z) -exp(ag_minimum(z, 30)),
      survival = function(z) exp(-exp(z)),
      quantile = function(p) log(-log1p(-p))
    ),
    lognormal = list(
      log_density = function(z) -0.5 * z * z - 0.5 * log(2 * pi),
      log_survival = function(z) apply_op(ops$log_pnorm, list(x = -z)),
      survival = function(z) stats::pnorm(-z),
      quantile = stats::qnorm
    ),
    loglogistic = list(
      log_density = function(z) z - 2 * ag_softplus(z),
      log_survival = function(z) -ag_softplus(z),
      survival = function(z) stats::plogis(-z),
      quantile = stats::qlogis
    )
  )
}

censored_family <- function() {
  list(
    metric = "negative log-likelihood",
    prepare = censored_targets,
    start = function(targets, decoder) c(weighted_means(targets$time, targets), 0),
    loss = censored_loss,
    mean = exp
  )
}

censored_targets <- function(y, offset, decoder) {
  names(y) <- c("time", "end", "status")
  from_start <- y$status == 3 & y$time == 0
  y$time[from_start] <- y$end[from_start]
  y$status[from_start] <- 2
  check_outcome_values(y$time > 0, y$time, decoder, "positive times")
  if (all(y$status == 0)) {
    abort("value", "There is nothing to learn from: every time is censored.")
  }
  logs <- rbind(log(y$time), log(y$end)) - rep(offset[1L, ] %||% 0, each = 2L)
  scales <- location_and_spread(logs[1L, ])
  decoder$center <- scales$center
  decoder$spread <- if (scales$spread > 0) scales$spread else 1
  decoder$shared <- 1L
  logs <- (logs - decoder$center) / decoder$spread
  targets <- list(
    time = logs[1L, ],
    is_exact = y$status == 1,
    # It makes the density that of the time itself.
    stretch = log(y$time * decoder$spread)
  )
  if (any(y$status >= 2)) {
    targets$has_start <- y$status != 2
    targets$has_end <- y$status >= 2
    targets$end <- logs[2L, ]
  }
  list(decoder = decoder, targets = lapply(targets, function(x) rbind(as.double(x))))
}

censored_loss <- function(eta, targets, decoder) {
  errors <- error_distribution(decoder$family)
  location <- slice(eta, 1L, 1L, 1L)
  log_scale <- ag_clamp(slice(eta, 1L, 2L, 1L), -7, 7)
  precision <- exp(-log_scale)
  z <- (targets$time - location) * precision
  log_share <- errors$log_survival(z)
  if (!is.null(targets$end)) {
    log_share <- log_share * targets$has_start
    beyond <- errors$log_survival((targets$end - location) * precision) - log_share
    log_share <- log_share + targets$has_end * log(-expm1(ag_minimum(beyond, -1e-20)))
  }
  ag_where(targets$is_exact, log_scale + targets$stretch - errors$log_density(z), -log_share)
}
