# Times inst/examples/race.R beside the same recipe in PyTorch, and keeps the results. Each side has
# a new process and no cached kernels, so its first run includes all that it compiles.
# usage: Rscript bench/race.R [FOLDER]   PYTHON names an interpreter that has torch.
Sys.setenv(R_USER_CACHE_DIR = tempfile(), CUDA_CACHE_DISABLE = "1")
Sys.setenv(TORCHINDUCTOR_CACHE_DIR = tempfile(), TRITON_CACHE_DIR = tempfile())
source("bench/workloads.R")
source("inst/examples/race.R")
folder <- c(commandArgs(trailingOnly = TRUE), "/usr/share/datasets/fashion-mnist")[[1]]
train <- read_fashion("train", c(28, 28, 1), folder)
test <- read_fashion("t10k", c(28, 28, 1), folder)
choose_device("gpu")
ag_dtype("bf16")
runs <- 4

ours <- vapply(seq_len(runs), FUN.VALUE = c(seconds = 0, accuracy = 0), function(seed) {
  set.seed(seed)
  seconds <- system.time(accuracy <- race(train, test))[["elapsed"]]
  c(seconds, accuracy)
})

row_of <- function(side, seconds, accuracy) {
  data.frame(
    side,
    first = round(seconds[[1]], 2),
    later = round(median(seconds[-1]), 2),
    lowest = 100 * min(accuracy),
    mean = round(100 * mean(accuracy), 2)
  )
}

theirs <- lapply(c("eager", "compile"), function(mode) {
  rows <- ask_script("bench/race.py", mode, folder, runs, unlist(recipe))
  values <- split(rows$value, rows$mode)
  row_of(paste0(mode, "-graph"), values$seconds, values$accuracy)
})
ours <- row_of(ag_device_info()$backend, ours["seconds", ], ours["accuracy", ])
keep_results(do.call(rbind, c(list(ours), theirs)), "race")
