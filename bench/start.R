# Times new R processes from library() to the end of a first training step, with every cache of
# compiled shaders empty, and then with what that process has cached.
# usage: Rscript bench/start.R [cpu|gpu]   VULKGRAD_BACKEND chooses the driver.
library(vulkgrad)
source("bench/workloads.R")
device <- choose_device(commandArgs(trailingOnly = TRUE))

first_step <- '
  arguments <- commandArgs(trailingOnly = TRUE)
  began <- Sys.time()
  library(vulkgrad)
  source("bench/workloads.R")
  choose_device(arguments[[1]])
  ag_dtype(dtype_for(arguments[[2]]))
  loss <- as.numeric(training_step(arguments[[2]], ag_compile)())
  cat("\n", as.numeric(Sys.time() - began, units = "secs"), "\n")
'
script <- tempfile(fileext = ".R")
writeLines(first_step, script)
Sys.setenv("__GL_SHADER_DISK_CACHE" = 0, MESA_SHADER_CACHE_DISABLE = "true")

seconds <- sapply(workloads, function(workload) {
  # NVIDIA's OpenCL gives the package only PTX, and keeps the machine code in CUDA's cache.
  Sys.setenv(R_USER_CACHE_DIR = tempfile(), CUDA_CACHE_PATH = tempfile())
  vapply(c(cold = 1, warm = 2), FUN.VALUE = 0, function(turn) {
    printed <- system2(file.path(R.home("bin"), "Rscript"), c(script, device, workload), TRUE)
    as.numeric(printed[[length(printed)]])
  })
})
cat(ag_device_info()$name, ag_device_info()$backend, "\n")
print(round(seconds, 2))
