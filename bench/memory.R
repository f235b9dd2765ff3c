# Checks that 20,000 eager steps without gc() hold memory level. Linux only.
# usage: Rscript bench/memory.R [cpu|gpu]
library(vulkgrad)
source("bench/workloads.R")
choose_device(commandArgs(trailingOnly = TRUE))

step <- training_step("mlp")
mebibytes_after <- function(steps) {
  for (i in seq_len(steps)) {
    step()
  }
  ag_synchronize()
  resident <- grep("^VmRSS", readLines("/proc/self/status"), value = TRUE)
  pool <- ag_memory_stats()
  c(
    resident = as.numeric(gsub("\\D", "", resident)) / 2^10,
    tensors = (pool$used + pool$cached) / 2^20
  )
}

levels <- rbind("2,000 steps" = mebibytes_after(2000), "20,000 steps" = mebibytes_after(18000))
print(round(levels, 1))
stopifnot(levels[2, "resident"] <= 1.1 * levels[1, "resident"])
