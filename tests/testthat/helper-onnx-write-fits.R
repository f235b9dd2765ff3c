# Fits to write as ONNX. tools/check-written-onnx.R gives the same ones to onnxruntime.

# With `is_new`, it has unseen levels, and values far outside the others.
mixed_table <- function(count, is_new = FALSE) {
  drawn <- function(values) sample(values, count, TRUE)
  with_gaps <- function(x) replace(x, sample(count, count %/% 8), NA)
  unseen <- if (is_new) "new"
  reach <- if (is_new) 40 else 1
  table <- data.frame(
    u = with_gaps(stats::rnorm(count) * reach),
    z = stats::runif(count, 0.5, 2 + is_new),
    far = 1e12 + stats::rnorm(count),
    n = drawn(c(4L, 6L, 100000L, if (is_new) 5L)),
    flag = with_gaps(drawn(c(TRUE, FALSE))),
    g = with_gaps(drawn(c("a", "\u00e9", "NA", unseen))),
    f = factor(drawn(c("x", "y", unseen))),
    size = ordered(with_gaps(drawn(c("S", "M", "L", unseen))), c("S", "M", "L", unseen)),
    shop = drawn(c(paste0("shop", 1:40), unseen)),
    day = with_gaps(as.Date("2000-01-01") + round(stats::runif(count, -700, 700) * reach)),
    at = .POSIXct(1.6e9 + stats::runif(count, -4e7, 4e7) * reach, "America/New_York"),
    wait = as.difftime(stats::rexp(count), units = "hours")
  )
  table$m <- matrix(stats::rnorm(2 * count), count)
  table$y <- table$z +
    (table$f == "x") +
    table$shop %in% paste0("shop", 1:20) +
    as.POSIXlt(table$at)$hour / 12 +
    stats::runif(count)
  table
}

# Each case has a `fit`, and the arguments of predict() that are `asked`. It draws random numbers.
written_fit_cases <- function() {
  table <- mixed_table(240)
  more <- list(
    count = stats::rpois(240, table$y),
    event = stats::runif(240) < 0.7,
    doubled = function(x) 2 * x
  )
  list2env(more, environment())
  case <- function(fit, ...) list(fit = fit, asked = list(...))
  mlp <- function(formula, ...) ag_mlp(formula, table, hidden = 6, epochs = 2, ...)
  tabular <- function(formula, ...) quick_tabular(formula, table, ...)
  censored <- function(family) tabular(survival::Surv(y, event) ~ z + f, family = family)
  makers <- alist(
    columns = case(tabular(y ~ .), interval = "prediction", level = 0.8),
    mlp_columns = case(mlp(y ~ ., activation = "gelu")),
    terms = case(mlp(
      y ~ log(z) +
        poly(z, 2) +
        scale(u) +
        ifelse(u > 0, doubled(z), 0) +
        I(z * (g == "a")) +
        factor(n) +
        cut(u, c(-9, 0, 1, 9)) +
        as.numeric(day) +
        I(size > "S") +
        splines::ns(z, 3) +
        offset(sqrt(z))
    )),
    more_terms = case(mlp(
      y ~ splines::bs(log(z), 5) +
        poly(z, 3, raw = TRUE) +
        factor(flag) +
        pmin(u, 1) +
        m[, 2] +
        ifelse(g %in% c("a", "NA"), "one", "other") +
        is.na(u) +
        factor(z > 1) +
        u:z +
        I(u > 0 & g == "a") +
        as.integer(flag) +
        asinh(u) +
        pnorm(z)
    )),
    mlp_classes = case(mlp(factor(n) ~ u + g)),
    mlp_outcomes = case(mlp(cbind(y, z) ~ f)),
    classes = case(tabular(factor(n) ~ z + shop)),
    two_classes = case(tabular(f ~ y + offset(z))),
    shares = case(tabular(cbind(count, n) ~ z, family = "binomial")),
    outcomes = case(tabular(cbind(y, z) ~ f + u), interval = "prediction"),
    quantiles = case(tabular(y ~ z + f, quantiles = c(0.45, 0.5, 0.55))),
    poisson = case(
      quick_tabular(count ~ f + u, table, family = "poisson", offset = log(table$z)),
      interval = "prediction"
    ),
    negative_binomial = case(tabular(count ~ z + offset(log(z)), family = "nb"), type = "link"),
    gamma = case(tabular(y ~ z + f, family = "gamma"), interval = "prediction"),
    weibull = case(censored("weibull"), interval = "prediction"),
    lognormal = case(censored("lognormal"), type = "survival", eval_time = c(0, 2, 3)),
    loglogistic = case(censored("loglogistic"), type = "survival", eval_time = 3)
  )
  lapply(makers, eval, environment())
}

# The outputs that the file of a `case` should give for `rows`.
predicted_as_file <- function(case, rows) {
  types <- if (is.null(case$asked$type) && !is.null(case$fit$decoder$levels)) c("class", "prob")
  offset <- if (isTRUE(case$fit$design$takes_offset)) list(offset = rows$.offset)
  each <- lapply(if (is.null(types)) list(NULL) else types, function(type) {
    arguments <- c(list(case$fit, rows), type = type, case$asked, offset)
    as.list(suppressWarnings(do.call(stats::predict, arguments)))
  })
  found <- do.call(c, each)
  if (!is.list(found[[1]])) {
    return(found)
  }
  list(.pred_survival = do.call(cbind, lapply(found$.pred, `[[`, ".pred_survival")))
}

new_mixed_rows <- function(count) {
  rows <- mixed_table(count, is_new = TRUE)
  rows$far[[count]] <- Inf
  rows$.offset <- stats::rnorm(count)
  rows
}
