# Our side of peers.py, with the same arguments and rows. It stops if a result differs from f64's.
library(vulkgrad)
source("bench/workloads.R")
arguments <- commandArgs(trailingOnly = TRUE)
choose_device(arguments)
invisible(ag_threads(as.integer(arguments[[2]])))
chunks <- if (on_gpu()) c(512, 4096) else c(64, 256, 1024, 4096)

time_briefly <- function(job) time_job(job, 0.05, 5)

# Each driver's process needs the same reference, so it is kept beside the description.
checked_error <- function(value, path, dtype, exact) {
  # Before the reference draws from the same generator.
  force(value)
  kept <- paste0(path, ".rds")
  if (!file.exists(kept)) {
    saveRDS(with_defaults("cpu", "f64", exact), kept)
  }
  error <- relative_error(value, readRDS(kept))
  if (!isTRUE(error < c(f32 = 1e-3, bf16 = 3e-2)[[dtype]])) {
    stop(basename(path), " is wrong: its error against f64 is ", error, call. = FALSE)
  }
  error
}

measure_steps <- function(lines, path, dtype) {
  new_step <- function(prepare) step_of(described_net(lines), prepare)
  compiled <- new_step(ag_compile)
  error <- checked_error(first_losses(compiled), path, dtype, first_losses(new_step(identity)))
  time <- time_briefly(compiled)
  # An audit among these calls would count its recording too.
  peaks <- replicate(2, {
    ag_empty_cache()
    compiled()
    ag_memory_stats()$peak
  })
  eager <- new_step(identity)
  first_losses(eager)
  c(compiled = time, eager = time_briefly(eager), peak = min(peaks), error = error)
}

measure_serving <- function(lines, path, dtype) {
  rows <- words_of(lines)
  net <- described_net(lines, rows[[1]][[3]])
  model <- net$model
  if (rows[[3]][[1]] == "members") {
    by_sample <- function(self, x) t(ag_reshape(self$net$forward(x), ncol(x), rows[[3]][[2]]))
    model <- ag_module(by_sample, net = model)
  }
  many <- as.array(net$x)
  shape <- utils::head(dim(many), -1)
  one <- array(many, c(shape, 1))
  time_serving <- function(chunk, x) {
    engine <- ag_inference(model, shape, batch_size = chunk)
    replicate(3, is.null(predict(engine, x)))
    time_briefly(function() predict(engine, x))
  }
  answer <- function(...) predict(ag_inference(model, shape, ...), one)
  c(
    one = time_serving(1, one),
    many = min(vapply(unique(pmin(chunks, rows[[1]][[3]])), time_serving, 0, many)),
    error = checked_error(answer(), path, dtype, answer(dtype = "f64", device = "cpu"))
  )
}

measure <- list(steps = measure_steps, serving = measure_serving)[[arguments[[3]]]]
for (path in arguments[-(1:3)]) {
  lines <- readLines(path)
  dtype <- words_of(lines)[[1]][[1]]
  ag_dtype(dtype)
  sizes <- vapply(described_net(lines, 1)$model$parameters(), length, 0)
  numbers <- c(parameters = sum(sizes), measure(lines, path, dtype))
  writeLines(paste(path, names(numbers), numbers, sep = ","))
  flush(stdout())
}
