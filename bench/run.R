# Times vulkgrad beside PyTorch, on one device and with the same threads.
# usage: Rscript bench/run.R [cpu|gpu [WORKLOAD...]]   PYTHON names an interpreter that has torch.
library(vulkgrad)
source("bench/workloads.R")

arguments <- commandArgs(trailingOnly = TRUE)
choose_device(arguments)
workloads <- if (length(arguments) > 1) arguments[-1] else all_workloads()

# A step is compared with the quickest of PyTorch's ways to do the like.
rival <- function(theirs, workload, mode) {
  modes <- switch(mode, eager = c("eager", "eager-fused"), compiled = theirs$mode, mode)
  candidates <- theirs[theirs$workload == workload & theirs$mode %in% modes, ]
  candidates[which.min(candidates$value), ]
}

jobs <- lapply(setNames(nm = workloads), jobs_of)
results <- data.frame(workload = rep(workloads, lengths(jobs)), mode = unlist(lapply(jobs, names)))
jobs <- do.call(c, unname(jobs))
errors <- vapply(jobs, function(job) job$error, 0)
results$dtype <- vapply(jobs, function(job) job$dtype, "")
if (!isTRUE(all(errors < c(f32 = 1e-4, f16 = 1e-3, bf16 = 1e-2)[results$dtype]))) {
  stop("A result is wrong. Errors against f64: ", toString(errors), call. = FALSE)
}

# The two take turns and each keeps its best round, so that a busy spell hits neither.
theirs <- NULL
ours <- Inf
for (turn in seq_len(as.integer(Sys.getenv("ROUNDS", "3")))) {
  theirs <- rbind(theirs, ask_pytorch(workloads))
  ours <- pmin(vapply(jobs, function(job) time_job(job$run), 0), ours)
}

rivals <- do.call(rbind, Map(rival, list(theirs), results$workload, results$mode))
eager_us <- vapply(
  results$workload,
  function(workload) c(rival(theirs, workload, "eager")$value, NA)[[1]],
  0
)
options(width = 120)
cat(sprintf("%s, %d CPU threads\n", ag_device_info()$name, ag_threads()))
print(
  row.names = FALSE,
  cbind(
    results,
    vulkgrad_us = round(unname(ours), 1),
    pytorch_mode = rivals$mode,
    pytorch_us = rivals$value,
    ratio = round(unname(ours) / rivals$value, 3),
    # How a compiled step fares against PyTorch without graphs.
    over_eager = round(unname(ours) / eager_us, 3),
    error = signif(unname(errors), 2),
    row.names = NULL
  )
)
