# What the benchmarks share.
source("bench/draw.R")
source("bench/build.R")

# The median of runs of about so many seconds, each ended by a wait. Garbage collection counts.
# A GPU that has been idle takes about 0.2 s of work to raise its clock. The warm-up also lasts
# until the pool of memory has stopped growing, and for up to a second more until a compiled
# function's audits have become rare.
time_job <- function(job, seconds = 0.1, runs = 7, warm_up = 2 * seconds) {
  seconds_per_call <- function(calls) {
    began <- Sys.time()
    for (i in seq_len(calls)) {
      job()
    }
    vulkgrad::ag_synchronize()
    as.numeric(Sys.time() - began, units = "secs") / calls
  }
  calls <- 1
  made <- 0
  least <- Inf
  warm <- Sys.time() + warm_up
  pooled <- function() sum(unlist(vulkgrad::ag_memory_stats()[c("used", "cached")]))
  repeat {
    before <- pooled()
    least <- min(least, seconds_per_call(calls))
    made <- made + calls
    calls <- max(1, min(4 * calls, round(seconds / least)))
    if (Sys.time() > warm + (made < 256) && pooled() < 1.01 * before + 2^20) break
  }
  1e6 * median(replicate(runs, seconds_per_call(calls)))
}

relative_error <- function(value, exact) sqrt(sum((value - exact)^2) / sum(exact^2))

# Makes the first argument the device, or else the GPU if there is one.
choose_device <- function(arguments) {
  device <- c(arguments, if (vulkgrad::ag_gpu_available()) "gpu" else "cpu")[[1]]
  withCallingHandlers(vulkgrad::ag_device(device), warning = function(w) {
    stop(conditionMessage(w), call. = FALSE)
  })
  invisible(device)
}

on_gpu <- function() vulkgrad::ag_default_device() == "gpu"

# The rows of name, mode and value that a script prints. They gather in out/bench, where they
# outlast a run that is stopped. PYTHON names an interpreter that has torch.
ask_script <- function(script, ...) {
  program <- if (endsWith(script, ".R")) file.path(R.home("bin"), "Rscript")
  program <- c(program, Sys.getenv("PYTHON", "python3"))[[1]]
  command <- c(script, vulkgrad::ag_default_device(), vulkgrad::ag_threads(), ...)
  dir.create("out/bench", showWarnings = FALSE, recursive = TRUE)
  rows <- tempfile(paste0(basename(script), format(Sys.time(), "-%H%M%S-")), "out/bench", ".csv")
  if (system2(program, shQuote(command), stdout = rows) != 0) {
    stop(script, " failed under ", program, ".", call. = FALSE)
  }
  utils::read.csv(rows, header = FALSE, col.names = c("name", "mode", "value"))
}

dense_layers <- function(...) {
  widths <- c(...)
  depth <- length(widths) - 1
  lapply(seq_len(depth), function(i) {
    vulkgrad::ag_linear(widths[[i]], widths[[i + 1]], if (i < depth) "relu")
  })
}

workloads <- names(fixed_nets(TRUE))

dtype_for <- function(workload) words_of(fixed_nets(on_gpu())[[workload]])[[1]][[1]]

with_defaults <- function(device, dtype, code) {
  previous <- list(device = vulkgrad::ag_device(device), dtype = vulkgrad::ag_dtype(dtype))
  on.exit({
    vulkgrad::ag_device(previous$device)
    vulkgrad::ag_dtype(previous$dtype)
  })
  code
}

# A function that does one Adam step on a fixed random batch and returns the loss.
training_step <- function(workload, prepare = identity) {
  step_of(described_net(fixed_nets(on_gpu())[[workload]]), prepare)
}

square_model <- function(width) vulkgrad::ag_sequential(dense_layers(width, width, width, 1))

# The same, compiled, for two square layers and one output.
square_step <- function(width, batch, model = square_model(width)) {
  net <- list(
    model = model,
    x = vulkgrad::ag_randn(c(width, batch)),
    y = vulkgrad::ag_randn(c(1, batch))
  )
  step_of(net, vulkgrad::ag_compile)
}

step_of <- function(net, prepare) {
  model <- net$model
  optimizer <- vulkgrad::optimizer_adam(model$parameters())
  loss_fn <- if (net$y$dtype == "i32") {
    vulkgrad::ag_softmax_cross_entropy_loss
  } else {
    vulkgrad::ag_mse_loss
  }
  step <- prepare(function(x, y) {
    loss <- vulkgrad::with_grad_tape(loss_fn(model$forward(x), y))
    optimizer$step(vulkgrad::backward(loss))
    optimizer$zero_grad()
    loss
  })
  x <- net$x
  y <- net$y
  function() step(x, y)
}

first_losses <- function(step) vapply(1:3, function(i) as.numeric(step()), 0)

# bench/report.R writes the manual's tables from these files.
keep_results <- function(results, ...) {
  print(results, row.names = FALSE, width = 160)
  path <- file.path("bench/results", paste0(paste(..., sep = "-"), ".csv"))
  utils::write.csv(results, path, row.names = FALSE, quote = FALSE)
}
