# Times vulkgrad beside PyTorch, on one device and with the same threads.
# usage: Rscript bench/run.R [cpu|gpu [WORKLOAD...]]   PYTHON names an interpreter that has torch.
library(vulkgrad)
source("bench/workloads.R")

arguments <- commandArgs(trailingOnly = TRUE)
device <- c(arguments, if (ag_gpu_available()) "gpu" else "cpu")[[1]]
workloads <- if (length(arguments) > 1) arguments[-1] else c(names(nets), "product")
withCallingHandlers(ag_device(device), warning = function(w) stop(conditionMessage(w), call. = FALSE))

time_pytorch <- function(workload) {
  command <- shQuote(c("bench/pytorch.py", device, ag_threads(), workload))
  rows <- system2(Sys.getenv("PYTHON", "python3"), command, stdout = TRUE)
  if (!is.null(attr(rows, "status"))) stop("PyTorch did not run. Set PYTHON to an interpreter that has it.", call. = FALSE)
  rows <- read.csv(text = rows, header = FALSE)
  setNames(rows[[3]], rows[[2]])
}

# A step is compared with the quickest of PyTorch's ways to do the like.
rival <- function(times, mode) {
  candidates <- switch(mode, eager = c("eager", "eager-fused"), compiled = names(times), mode)
  candidates[[which.min(times[candidates])]]
}

compare <- function(workload) {
  theirs <- time_pytorch(workload)
  jobs <- jobs_of(workload)
  do.call(rbind, lapply(names(jobs), function(mode) {
    job <- jobs[[mode]]
    if (!isTRUE(job$error < 1e-4)) stop(sprintf("%s (%s) is wrong: error %g", workload, mode, job$error), call. = FALSE)
    ours <- time_job(job$run)
    against <- rival(theirs, mode)
    data.frame(
      workload, mode, vulkgrad_us = round(ours, 1), pytorch_mode = against, pytorch_us = theirs[[against]],
      ratio = round(ours / theirs[[against]], 3), error = signif(job$error, 2)
    )
  }))
}

cat(sprintf("%s, %d CPU threads\n", ag_device_info()$name, ag_threads()))
print(do.call(rbind, lapply(workloads, compare)), row.names = FALSE)
