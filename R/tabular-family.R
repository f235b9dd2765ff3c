# The kinds of outcome that ag_tabular() fits.
#
# A family is a list of functions. What a fit keeps is its `decoder`, which has the family's name.
# - `prepare(y, offset, decoder)` gives the `decoder` and the `targets`: matrices with a column for
#   each row. `y` is a list of the outcome's columns.
# - `start(targets, decoder)` gives the outputs of the best constant, or a guess if it has an offset
#   or shared outputs.
# - `loss(eta, targets, decoder)` gives each row's loss, for tensors with the outputs along axis 1.
# - `report(loss, decoder)` turns a mean loss into the `metric`.
# - `mean(link)` and `spread(mean, decoder)` serve predictions and their intervals.
# The last `shared` outputs are the same for all rows, as a dispersion is.

tabular_family <- function(decoder) {
  own <- switch(
    decoder$family,
    gaussian = gaussian_family,
    quantile = quantile_family,
    binomial = binomial_family,
    multinomial = multinomial_family,
    poisson = poisson_family,
    negative_binomial = negative_binomial_family,
    gamma = gamma_family,
    censored_family
  )()
  c(own, list(report = function(loss, decoder) loss, mean = identity))
}

family_aliases <- c(
  gaussian = "gaussian", normal = "gaussian", quantile = "quantile", binomial = "binomial",
  quasibinomial = "binomial", multinomial = "multinomial", poisson = "poisson",
  quasipoisson = "poisson", negativebinomial = "negative_binomial", negbin = "negative_binomial",
  negbinomial = "negative_binomial", nb = "negative_binomial", gamma = "gamma",
  weibull = "weibull", lognormal = "lognormal", loglogistic = "loglogistic"
)

censored_families <- c("weibull", "lognormal", "loglogistic")

family_links <- c(
  gaussian = "identity", binomial = "logit", poisson = "log", negative_binomial = "log",
  gamma = "log"
)

# The start of a decoder: the `family`, if one was asked for, and its settings.
asked_family <- function(family, quantiles) {
  if (is.function(family)) {
    family <- tryCatch(family(), error = function(unused) family)
  }
  asked <- list()
  if (inherits(family, "family")) {
    asked$link <- family$link
    if (grepl("^Negative Binomial[(]", family$family)) {
      asked$size <- get0(".Theta", environment(family$variance), inherits = FALSE)
    }
    family <- sub("[(].*", "", family$family)
  }
  if (!is.null(family)) {
    is_name <- is.character(family) && is_single(family)
    asked$family <- if (is_name) unname(family_aliases[tolower(gsub("[-_. ]", "", family))])
    if (!is_name || is.na(asked$family)) {
      known <- toString(sprintf('"%s"', unique(family_aliases)))
      refuse(family, "family", paste("one of", known), is_name)
    }
  }
  if (!is.null(quantiles) || identical(asked$family, "quantile")) {
    if (!identical(asked$family %||% "quantile", "quantile")) {
      abort("value", '`quantiles` needs `family = "quantile"`, not "%s".', asked$family)
    }
    asked$family <- "quantile"
    asked$quantiles <- check_shares(quantiles %||% c(0.1, 0.5, 0.9), "quantiles")
  }
  asked
}

check_shares <- function(x, name) {
  if (!is.numeric(x) || length(x) == 0L || !isTRUE(all(x > 0 & x < 1))) {
    refuse(x, name, "numbers between 0 and 1", is.numeric(x))
  }
  sort(unique(as.double(x)))
}

# The `decoder` and the `targets`, whose `weight` has a mean of 1.
encoded_outcome <- function(y, offset, weights, asked) {
  is_censored <- identical(names(y), censored_names)
  if (identical(asked$family, "binomial") && length(y) == 1L && is_binary_number(y[[1L]])) {
    y[[1L]] <- factor(y[[1L]], 0:1)
  }
  decoder <- asked[names(asked) != "link"]
  decoder$family <- family_for(y, asked$family, is_censored)
  decoder$names <- if (is_censored) "time" else names(y)
  decoder$shared <- 0L
  check_offset_use(offset, decoder$family, asked$link)
  found <- tabular_family(decoder)$prepare(y, if (!is.null(offset)) t(offset), decoder)
  weights <- (weights %||% rep(1, length(y[[1L]]))) * c(found$targets$weight %||% 1)
  if (!any(weights > 0)) {
    abort("value", "There is nothing to learn from: no row has any weight.")
  }
  found$targets$weight <- rbind(weights / mean(weights))
  found
}

is_binary_number <- function(x) is.double(x) && is_binary(x)

family_for <- function(y, asked, is_censored) {
  classes <- nlevels(y[[1L]])
  suited <- if (is_censored) {
    censored_families
  } else if (classes > 0L) {
    c(if (classes == 2L) "binomial", "multinomial")
  } else if (length(y) == 1L) {
    setdiff(family_aliases, c("multinomial", censored_families))
  } else {
    c("gaussian", if (length(y) == 2L) "binomial")
  }
  if (!is.null(asked) && !asked %in% suited) {
    what <- if (classes > 0L) {
      counted(classes, "class", "classes")
    } else {
      counted(length(y), "numeric column")
    }
    abort(
      "type",
      'The family "%s" does not suit an outcome of %s. Use %s, or another outcome.',
      asked,
      if (is_censored) "censored times" else what,
      paste(sprintf('"%s"', suited), collapse = " or ")
    )
  }
  if (classes > 0L) suited[[1L]] else asked %||% suited[[1L]]
}

# A net can bend any link into any other, but an offset means something else under each.
check_offset_use <- function(offset, family, link) {
  if (is.null(offset)) {
    return()
  }
  if (family == "multinomial") {
    abort("value", "An offset needs a numeric outcome or two classes. Give it as a predictor.")
  }
  if (!is.null(link) && link != family_links[[family]]) {
    abort(
      "value",
      'An offset is added under the %s link, not the %s link. Write `family = "%s"`.',
      family_links[[family]],
      link,
      family
    )
  }
}

check_outcome_values <- function(is_valid, y, decoder, wanted) {
  if (!all(is_valid)) {
    abort(
      "value",
      'The family "%s" needs %s, but the outcome holds %s (%s in all).',
      decoder$family,
      wanted,
      format(y[!is_valid][[1L]]),
      counted(sum(!is_valid), "such value")
    )
  }
}

weighted_means <- function(x, targets) drop(x %*% t(targets$weight)) / sum(targets$weight)

weighted_quantiles <- function(x, weights, shares) {
  order <- order(x)
  below <- cumsum(weights[order])
  x[order][findInterval(shares * below[[length(below)]], below, left.open = TRUE) + 1L]
}

standardised_outcome <- function(y, offset, decoder) {
  found <- encode_outcomes(y, if (!is.null(offset)) t(offset), TRUE)
  list(decoder = c(decoder, found$decoder[c("center", "spread")]), targets = list(y = found$y))
}

gaussian_family <- function() {
  list(
    metric = "rmse",
    prepare = standardised_outcome,
    start = function(targets, decoder) weighted_means(targets$y, targets),
    loss = function(eta, targets, decoder) {
      error <- eta - targets$y
      if (dim(eta)[[1L]] == 1L) error * error else ag_mean(error * error, along = 1L)
    },
    report = function(loss, decoder) {
      sqrt(loss) * if (length(decoder$spread) == 1L) decoder$spread[[1L]] else 1
    },
    spread = function(mean, decoder) 1
  )
}

quantile_family <- function() {
  list(
    metric = "pinball loss",
    prepare = function(y, offset, decoder) {
      found <- standardised_outcome(y, offset, decoder)
      found$targets$share <- matrix(decoder$quantiles, length(decoder$quantiles), length(y[[1L]]))
      found
    },
    start = function(targets, decoder) {
      weighted_quantiles(targets$y, targets$weight, decoder$quantiles)
    },
    loss = function(eta, targets, decoder) {
      error <- targets$y - eta
      ag_mean(error * targets$share + ag_relu(-error), along = 1L)
    },
    report = function(loss, decoder) loss * decoder$spread[[1L]]
  )
}

with_offset <- function(eta, targets) if (is.null(targets$offset)) eta else eta + targets$offset

binomial_family <- function() {
  list(
    metric = "log loss",
    prepare = function(y, offset, decoder) {
      targets <- list(y = rbind(as.double(y[[1L]])))
      if (is.factor(y[[1L]])) {
        decoder$levels <- levels(y[[1L]])
        targets$y <- targets$y - 1
      } else if (length(y) == 2L) {
        counts <- unlist(y, use.names = FALSE)
        check_outcome_values(counts >= 0, counts, decoder, "counts of successes and failures")
        targets$weight <- y[[1L]] + y[[2L]]
        targets$y <- targets$y / pmax(targets$weight, 1e-300)
        decoder$names <- decoder$names[[1L]]
      }
      is_share <- targets$y >= 0 & targets$y <= 1
      check_outcome_values(is_share, targets$y, decoder, "shares from 0 to 1")
      targets$offset <- offset[1L, , drop = FALSE]
      list(decoder = decoder, targets = targets)
    },
    start = function(targets, decoder) {
      count <- length(targets$y)
      share <- (count * weighted_means(targets$y, targets) + 0.5) / (count + 1)
      stats::qlogis(share) - mean(targets$offset %||% 0)
    },
    loss = function(eta, targets, decoder) {
      eta <- with_offset(eta, targets)
      ag_softplus(eta) - eta * targets$y
    },
    mean = stats::plogis
  )
}

multinomial_family <- function() {
  list(
    metric = "log loss",
    prepare = function(y, offset, decoder) {
      decoder$levels <- levels(y[[1L]])
      list(decoder = decoder, targets = list(y = rbind(as.double(y[[1L]]))))
    },
    start = function(targets, decoder) {
      classes <- factor(as.integer(targets$y), seq_along(decoder$levels))
      log(vapply(split(c(targets$weight), classes), sum, 0, USE.NAMES = FALSE) + 0.1)
    },
    loss = function(eta, targets, decoder) {
      is_class <- targets$y == ag_cumsum(filled_like(eta, 1, dim(eta)[[1L]]))
      -ag_sum(ag_log_softmax(eta) * is_class, along = 1L)
    }
  )
}

log_mean_start <- function(targets, decoder) {
  exposure <- if (is.null(targets$offset)) 1 else weighted_means(exp(targets$offset), targets)
  log(max(weighted_means(targets$y, targets), 0.1 / length(targets$y)) / exposure)
}

count_targets <- function(y, offset, decoder) {
  y <- y[[1L]]
  check_outcome_values(y >= 0, y, decoder, "counts, which are not negative")
  decoder$is_whole <- all(y == round(y))
  targets <- c(list(y = rbind(y)), if (!is.null(offset)) list(offset = offset))
  list(decoder = decoder, targets = targets)
}

poisson_family <- function() {
  list(
    metric = "deviance",
    prepare = function(y, offset, decoder) {
      found <- count_targets(y, offset, decoder)
      found$targets$log_y <- log(found$targets$y + (found$targets$y == 0))
      found
    },
    start = log_mean_start,
    # In the ratio of the mean to the count, so that large counts cancel nothing.
    loss = function(eta, targets, decoder) {
      excess <- ag_minimum(with_offset(eta, targets) - targets$log_y, 30)
      ag_where(targets$y, targets$y * (expm1(excess) - excess), exp(excess))
    },
    report = function(loss, decoder) 2 * loss,
    mean = exp,
    spread = function(mean, decoder) sqrt(mean)
  )
}

negative_binomial_family <- function() {
  list(
    metric = "negative log-likelihood",
    prepare = function(y, offset, decoder) {
      decoder$shared <- as.integer(is.null(decoder$size))
      count_targets(y, offset, decoder)
    },
    start = function(targets, decoder) c(log_mean_start(targets, decoder), rep(0, decoder$shared)),
    loss = function(eta, targets, decoder) {
      log_size <- if (decoder$shared == 0L) {
        filled_like(eta, log(decoder$size), 1L)
      } else {
        ag_clamp(slice(eta, 1L, 2L, 1L), -7, 7)
      }
      size <- exp(log_size)
      odds <- with_offset(slice(eta, 1L, 1L, 1L), targets) - log_size
      y <- targets$y
      log_ways <- lgamma(y + size) - lgamma(y + 1) - lgamma(size)
      size * ag_softplus(odds) + y * ag_softplus(-odds) - log_ways
    },
    mean = exp,
    spread = function(mean, decoder) sqrt(mean + mean^2 / decoder$size)
  )
}

gamma_family <- function() {
  list(
    metric = "deviance",
    prepare = function(y, offset, decoder) {
      check_outcome_values(y[[1L]] > 0, y[[1L]], decoder, "positive numbers")
      list(decoder = decoder, targets = list(log_y = rbind(log(y[[1L]])) - (offset %||% 0)))
    },
    start = function(targets, decoder) {
      top <- max(targets$log_y)
      top + log(weighted_means(exp(targets$log_y - top), targets))
    },
    loss = function(eta, targets, decoder) {
      excess <- targets$log_y - eta
      expm1(ag_minimum(excess, 30)) - excess
    },
    report = function(loss, decoder) 2 * loss,
    mean = exp,
    spread = function(mean, decoder) mean
  )
}
