# Times the training steps under each driver that has a GPU, each in a process of its own.
# usage: Rscript bench/drivers.R [BACKEND...]
library(vulkgrad)
source("bench/workloads.R")
arguments <- commandArgs(trailingOnly = TRUE)

time_step <- function(step) round(time_job(step), 1)

time_steps <- function(workload, dtype) {
  ag_dtype(dtype)
  steps <- lapply(list(eager = identity, compiled = ag_compile), training_step, workload = workload)
  loss <- first_losses(steps$compiled)[[3]]
  data.frame(workload, dtype, loss, lapply(steps, time_step))
}

if (identical(arguments[1], "--into")) {
  choose_device("gpu")
  cases <- unique(data.frame(
    workload = c(workloads, workloads),
    dtype = c(vapply(workloads, dtype_for, ""), rep("f32", length(workloads)))
  ))
  times <- do.call(rbind, unname(Map(time_steps, cases$workload, cases$dtype)))
  saveRDS(cbind(times, backend = ag_device_info()$backend), arguments[[2]])
  quit()
}

devices <- ag_devices()
backends <- if (length(arguments) > 0) arguments else devices$backend[devices$type != "software"]
times <- do.call(rbind, lapply(unique(backends), function(backend) {
  Sys.setenv(VULKGRAD_BACKEND = backend)
  file <- tempfile()
  system2(file.path(R.home("bin"), "Rscript"), c("bench/drivers.R", "--into", file))
  if (file.exists(file)) readRDS(file)
}))
# The third loss shows that the drivers did the same work.
print(times[order(match(times$workload, workloads), times$dtype), ], row.names = FALSE)
