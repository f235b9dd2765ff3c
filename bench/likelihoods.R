# Times one gradient of four negative log-likelihoods in plain R, and the making of each objective.
# RTMB is timed too if the Rscript that RTMB_RSCRIPT names, or else this one, has it.
# usage: [RTMB_RSCRIPT=/path/to/Rscript] Rscript bench/likelihoods.R

negative_binomial <- function() {
  design <- stats::model.matrix(~ Eth + Sex + Age + Lrn, MASS::quine)
  y <- MASS::quine$Days
  list(start = numeric(8), fn = function(p) {
    eta <- design %*% p[1:7]
    size <- exp(p[8])
    normalizer <- (y + size) * log(size + exp(eta))
    -sum(lgamma(y + size) - lgamma(size) + size * p[8] + y * eta - normalizer)
  })
}

local_level <- function() {
  series <- as.numeric(datasets::Nile)
  list(start = c(9, 7), fn = function(p) {
    observation <- exp(p[1])
    innovation <- exp(p[2])
    state <- series[1]
    uncertainty <- observation + innovation
    loss <- 0
    for (y in series[-1]) {
      variance <- uncertainty + observation
      loss <- loss + (log(variance) + (y - state)^2 / variance) / 2
      state <- state + uncertainty / variance * (y - state)
      uncertainty <- uncertainty * observation / variance + innovation
    }
    loss
  })
}

gaussian_process <- function(n = 200) {
  x <- stats::runif(n, 0, 10)
  y <- sin(x) + stats::rnorm(n, sd = 0.2)
  squared_distances <- outer(x, x, "-")^2
  list(start = c(0, 0, -2), fn = function(p) {
    kernel <- exp(p[1] - squared_distances * exp(p[2])) + diag(n) * exp(p[3])
    (determinant(kernel)$modulus + sum(y * solve(kernel, y))) / 2
  })
}

logistic_regression <- function(n = 1e5, width = 50) {
  design <- matrix(stats::rnorm(n * width), n)
  y <- stats::rbinom(n, 1, stats::plogis(design[, 1]))
  list(start = numeric(width), fn = function(p) {
    eta <- design %*% p
    sum(log1p(exp(eta)) - y * eta)
  })
}

models <- list(
  counts = negative_binomial,
  kalman = local_level,
  process = gaussian_process,
  logistic = logistic_regression
)

# The median of seven batches of about a fifth of a second.
microseconds_of <- function(gradient, start) {
  batch <- function(calls) {
    began <- Sys.time()
    for (i in seq_len(calls)) gradient(start + i * 1e-7)
    as.numeric(Sys.time() - began, units = "secs") / calls
  }
  batch(3)
  calls <- ceiling(0.2 / batch(10))
  1e6 * stats::median(replicate(7, batch(calls)))
}

# `slope` is a sum over the gradient, to show that both engines compute the same.
timings <- function(gradient_of) {
  rows <- lapply(names(models), function(name) {
    set.seed(1)
    model <- models[[name]]()
    seconds <- system.time(gradient <- gradient_of(model), gcFirst = FALSE)[["elapsed"]]
    slope <- sum(gradient(model$start + 0.01) * seq_along(model$start))
    data.frame(name, seconds, microseconds = microseconds_of(gradient, model$start), slope)
  })
  do.call(rbind, rows)
}

# NULL if RTMB is missing. The other R may be of another version, so it must not see our libraries.
peer_timings <- function() {
  script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
  file <- tempfile(fileext = ".rds")
  rscript <- Sys.getenv("RTMB_RSCRIPT")
  if (nzchar(rscript)) {
    Sys.unsetenv(c(grep("^R_", names(Sys.getenv()), value = TRUE), "LD_LIBRARY_PATH"))
  } else {
    rscript <- file.path(R.home("bin"), "Rscript")
  }
  system2(rscript, shQuote(c(script, file)))
  if (file.exists(file)) readRDS(file)
}

peer_file <- commandArgs(trailingOnly = TRUE)
if (length(peer_file) == 0L) {
  library(vulkgrad)
  ours <- timings(function(model) ag_objective(ag_lift(model$fn), model$start)$gr)
  peer <- peer_timings()
  table <- data.frame(model = ours$name, recording_s = ours$seconds, ours_us = ours$microseconds)
  if (is.null(peer)) {
    message("RTMB was not found. Set RTMB_RSCRIPT to an Rscript that has it.")
  } else {
    stopifnot(abs(ours$slope / peer$slope - 1) < 1e-8)
    table$rtmb_us <- peer$microseconds
    table$ratio <- table$ours_us / table$rtmb_us
  }
  print(table, digits = 3, row.names = FALSE)
} else if (requireNamespace("RTMB", quietly = TRUE)) {
  library(RTMB)
  peer <- timings(function(model) RTMB::MakeADFun(model$fn, model$start, silent = TRUE)$gr)
  saveRDS(peer, peer_file)
}
