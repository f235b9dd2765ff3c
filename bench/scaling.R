# Checks that time and memory grow in proportion: a tape of 10,000 and of 100,000 ops, and an epoch
# of the `mlp` workload on random data of once and ten times Fashion-MNIST's size.
# usage: Rscript bench/scaling.R [cpu|gpu]
library(vulkgrad)
source("bench/workloads.R")
choose_device(commandArgs(trailingOnly = TRUE))

long_tape <- function(ops) {
  w <- ag_param(rep(1, 16))
  loss <- with_grad_tape({
    x <- w
    for (i in seq_len(ops)) {
      x <- x * w
    }
    sum(x)
  })
  backward(loss)
  stopifnot(w$grad == ops + 1)
}

one_epoch <- function(samples) {
  model <- ag_sequential(dense_layers(784, 256, 128, 10))
  x <- ag_rand(c(784, samples))
  y <- random_batch(list("classes", 10, 1), samples)
  ag_fit(model, x, y, ag_softmax_cross_entropy_loss, epochs = 1, batch_size = 128)
}

# The peaks are of tensors on the device and of R's own heap, above what was there before.
measure <- function(job, size) {
  ag_empty_cache()
  before <- c(ag_memory_stats()$used / 2^20, sum(gc(reset = TRUE)[, 2]))
  seconds <- system.time(job(size))[["elapsed"]]
  heap <- gc()
  peaks <- c(ag_memory_stats()$peak / 2^20, sum(heap[, ncol(heap)])) - before
  data.frame(size, seconds, tensors_mib = round(peaks[[1]]), r_heap_mib = round(peaks[[2]]))
}

long_tape(100)
invisible(one_epoch(1000))
rows <- Map(measure, c(long_tape, long_tape, one_epoch, one_epoch), c(1e4, 1e5, 6e4, 6e5))
print(format(
  cbind(job = rep(c("tape", "epoch"), each = 2), do.call(rbind, rows)),
  scientific = FALSE
))
