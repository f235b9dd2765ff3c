# Chooses and calibrates the ensemble, from the outputs for the held-out rows.
#
# `held` has those `rows`, the `start` of each one's fold, their `targets` on the host and `placed`
# as tensors, and the `decoder`.

held_out <- function(problem, targets, starts) {
  rows <- lapply(problem$folds, `[[`, "held")
  start <- starts[, rep(seq_along(rows), lengths(rows)), drop = FALSE]
  judged_rows(unlist(rows), targets, problem$decoder, start)
}

judged_rows <- function(rows, targets, decoder, start = NULL) {
  targets <- lapply(targets, function(x) unname(x[, rows, drop = FALSE]))
  placed <- lapply(targets, ag_tensor)
  list(rows = rows, start = start, targets = targets, placed = placed, decoder = decoder)
}

# For `eta` of [outputs, rows, candidates], each candidate's mean loss.
mean_losses <- function(eta, held) {
  losses <- row_losses(as_tensor(eta), held$placed, held$decoder)
  as.double(ag_sum(losses, along = 1:2)) / sum(held$targets$weight)
}

# The parameters for which `eta_of()`, a function of a tensor of them, has the least loss.
fitted_parameters <- function(eta_of, held, start, lower = -Inf, upper = Inf) {
  last <- NULL
  at <- function(values) {
    if (!identical(values, last$values)) {
      parameters <- ag_param(values)
      loss <- with_grad_tape(ag_sum(row_losses(eta_of(parameters), held$placed, held$decoder)))
      found <- c(as.double(loss), as.double(ag_grad(loss, parameters))) / sum(held$targets$weight)
      found <- if (all(is.finite(found))) found else c(1e30, 0 * values)
      last <<- list(values = values, found = found)
    }
    last$found
  }
  stats::optim(
    start,
    function(values) at(values)[[1L]],
    function(values) at(values)[-1L],
    method = "L-BFGS-B",
    lower = lower,
    upper = upper,
    control = list(factr = 1e9, maxit = 30L)
  )$par
}

# The outputs of the best constant for some rows.
constant_for <- function(rows, targets, decoder) {
  some <- lapply(targets, function(x) x[, rows, drop = FALSE])
  if (!any(some$weight > 0)) {
    some$weight[] <- 1
  }
  start <- unname(tabular_family(decoder)$start(some, decoder))
  if (decoder$shared == 0L && (is.null(targets$offset) || decoder$family == "poisson")) {
    return(start)
  }
  held <- judged_rows(some_of(seq_along(rows), most_summarised_rows), some, decoder)
  fitted_parameters(identity, held, start, start - 10, start + 10)
}

# Adds one candidate after another, each time the one that helps most (Caruana et al., 2004).
ensemble_shares <- function(outputs, held) {
  candidates <- ag_tensor(outputs)
  start <- ag_tensor(held$start)
  counts <- numeric(dim(outputs)[[3L]])
  total <- ag_zeros(dim(outputs)[1:2])
  for (size in seq_len(12L)) {
    best <- which.min(mean_losses((candidates + total) * ag_tensor(1 / size) + start, held))
    counts[best] <- counts[best] + 1
    total <- total + reshape(slice(candidates, 3L, c(best, 1L)[[1L]], 1L), dim(total))
  }
  counts / sum(counts)
}

blended <- function(outputs, shares) {
  used <- which(shares > 0)
  matrix(matrix(outputs[, , used], ncol = length(used)) %*% shares[used], dim(outputs)[[1L]])
}

log_mean_families <- c("poisson", "negative_binomial", "gamma")

# The `slope` by which the ensemble's outputs are best multiplied, and the `shift` to add to each.
# The folds' constants already fit the mean, so only what a constant cannot get right is shifted.
# Forecasts lag behind a trend, which the nets that saw all the rows do not, so they get neither.
calibration_for <- function(outputs, held, is_forecast) {
  decoder <- held$decoder
  if (decoder$family == "quantile") {
    errors <- rep(held$targets$y, each = nrow(outputs)) - outputs - held$start
    shift <- vapply(seq_len(nrow(outputs)), FUN.VALUE = 0, function(i) {
      weighted_quantiles(errors[i, ], held$targets$weight, decoder$quantiles[[i]])
    })
    return(list(slope = rep(1, nrow(outputs)), shift = shift))
  }
  is_shared <- seq_len(nrow(outputs)) > nrow(outputs) - decoder$shared
  is_shifted <- is_shared | (!is_forecast && decoder$family %in% log_mean_families)
  is_scaled <- !is_shared & !is_forecast
  own <- ag_tensor(outputs * is_scaled)
  rest <- ag_tensor(held$start + outputs * !is_scaled)
  mask <- ag_tensor(as.double(is_shifted))
  eta_of <- function(p) own * slice(p, 1L, 1L, 1L) + rest + slice(p, 1L, 2L, nrow(outputs)) * mask
  reach <- rep(3, nrow(outputs))
  found <- fitted_parameters(eta_of, held, c(1, 0 * reach), c(0.5, -reach), c(1.5, reach))
  list(slope = ifelse(is_scaled, found[[1L]], 1), shift = found[-1L] * is_shifted)
}

# From the net's scale to that of the link, for [outputs, rows]. The shared outputs are left out.
link_values <- function(eta, decoder) {
  eta <- eta[seq_len(nrow(eta) - decoder$shared), , drop = FALSE]
  if (decoder$family == "quantile") {
    # Sorted quantiles never cross, and their loss is no larger (Chernozhukov et al., 2010).
    eta[] <- eta[order(col(eta), eta)]
  }
  eta * unname(decoder$spread %||% 1) + unname(decoder$center %||% 0)
}

# The decoder with the family's dispersion, from the `shared` output or the held-out `eta`.
with_dispersion <- function(held, eta) {
  decoder <- held$decoder
  shared <- if (decoder$shared > 0L) exp(min(7, max(-7, mean(eta[nrow(eta), ]))))
  if (decoder$family == "negative_binomial") {
    decoder$size <- decoder$size %||% shared
  } else if (decoder$family == "gamma") {
    decoder$shape <- 1 / weighted_means(expm1(held$targets$log_y - eta)^2, held$targets)
  } else if (decoder$family %in% censored_families) {
    decoder$scale <- shared * decoder$spread
  }
  decoder
}
