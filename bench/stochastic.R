# Times ag_sc_dense() with streams of 1024 bits, the inputs' encoding included. On the CPU it is
# set beside the plain loop of plain_streams.c, on the same threads.
# usage: Rscript bench/stochastic.R [cpu|gpu]
library(vulkgrad)
source("bench/workloads.R")
choose_device(commandArgs(trailingOnly = TRUE))
bits <- 1024
size <- if (on_gpu()) c(1024, 1024, 1024) else c(64, 32, 100)

set.seed(1)
layer <- ag_sc_dense(size[[1]], size[[2]], bits)
x <- ag_rand(size[c(1, 3)])

# The error must be as large as independent bits make it.
check_estimate <- function(estimate) {
  exact <- layer$W$data %*% x$data
  spread <- sqrt(mean((estimate - exact)^2 / (exact - layer$W$data^2 %*% x$data^2)) * bits)
  if (!isTRUE(abs(spread - 1) < 0.2)) {
    stop("A result is wrong: its error is ", spread, " times what it should be.", call. = FALSE)
  }
}

plain_job <- function() {
  folder <- tempfile()
  dir.create(folder)
  file.copy("bench/plain_streams.c", folder)
  writeLines(
    paste0(c("PKG_CFLAGS", "PKG_LIBS"), " = $(SHLIB_OPENMP_CFLAGS)"),
    file.path(folder, "Makevars")
  )
  withr::with_dir(folder, tools::Rcmd(c("SHLIB", "plain_streams.c"), stdout = FALSE))
  dyn.load(file.path(folder, paste0("plain_streams", .Platform$dynlib.ext)))
  threads <- ag_threads()
  weights <- .Call("plain_streams", t(layer$W$data), bits / 64, 1L, threads)
  chances <- x$data
  function() {
    inputs <- .Call("plain_streams", chances, bits / 64, 2L, threads)
    .Call("plain_counts", weights, inputs, size[[1]] * bits / 64, threads) / bits
  }
}

jobs <- c(function() layer$forward(x), if (!on_gpu()) plain_job())
for (job in jobs) {
  check_estimate(as.array(job()))
}
us <- do.call(pmin, lapply(1:3, function(turn) vapply(jobs, time_job, 0)))
cat(sprintf(
  "%s: %d to %d, batch %d, in %.0f us: %.3g bit products a second%s\n",
  ag_device_info()$name,
  size[[1]],
  size[[2]],
  size[[3]],
  us[[1]],
  prod(size) * bits / us[[1]] * 1e6,
  if (on_gpu()) {
    ""
  } else {
    sprintf(". The plain loop takes %.0f us, %.1f times as long", us[[2]], us[[2]] / us[[1]])
  }
))
