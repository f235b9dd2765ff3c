# Times predict() on ONNX models beside onnxruntime, on the CPU, and keeps the results.
# usage: Rscript bench/onnx.R FOLDER [PATTERN]   PYTHON names an interpreter that has onnxruntime.
# FOLDER is from `tools/write-onnx-models.py large`. ROUNDS is 3 by default.
library(vulkgrad)
source("bench/workloads.R")
source("tests/testthat/helper-onnx.R")
arguments <- commandArgs(trailingOnly = TRUE)
folders <- dir(arguments[[1]], c(arguments[-1], "old-17")[[1]], full.names = TRUE)

# The sides take turns and each keeps its best round, so that a busy spell hits neither.
time_both <- function(folder) {
  model <- ag_read_onnx(file.path(folder, "model.onnx"))
  given <- read_onnx_arrays(file.path(folder, "data"), "input")
  shapes <- lapply(given, function(x) utils::head(dim(x), -1))
  names(shapes) <- names(given) <- c("ids", "mask")[seq_along(given)]
  only <- function(parts) if (length(parts) == 1) parts[[1]] else parts
  engine <- ag_inference(model, only(shapes))
  inputs <- lapply(c(1, 16), function(samples) {
    x <- only(Map(function(x, shape) array(x, c(shape, samples)), given, shapes))
    replicate(3, is.null(predict(engine, x)))
    x
  })
  rounds <- replicate(as.integer(Sys.getenv("ROUNDS", "3")), {
    ours <- vapply(inputs, function(x) time_job(function() predict(engine, x), 0.1, 3), 0)
    cbind(ours, ask_script("bench/with_onnxruntime.py", folder)$value)
  })
  apply(rounds, 1:2, min)
}

best <- do.call(rbind, lapply(folders, time_both))
results <- data.frame(
  net = rep(sub("-.*", "", basename(folders)), each = 2),
  figure = c("one", "many"),
  cpu = round(best[, 1], 1),
  peer = best[, 2]
)
keep_results(results, "onnx", paste0("cpu", ag_threads()))
