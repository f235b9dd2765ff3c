# Looks for cliffs: sizes at which a compiled step takes much longer for each operation than at the
# round size next to them. The net has two square layers. Fails if any takes over twice as long.
# usage: Rscript bench/sweep.R [cpu|gpu [DTYPE...]]   SWEEP_CSV names a file for all the ratios.
library(vulkgrad)
source("bench/workloads.R")
arguments <- commandArgs(trailingOnly = TRUE)
choose_device(arguments)
dtypes <- if (length(arguments) > 1) arguments[-1] else c("f32", if (on_gpu()) "bf16")

models <- new.env()
prepared_step <- function(width, batch, dtype) {
  ag_dtype(dtype)
  name <- paste(dtype, width)
  if (is.null(models[[name]])) {
    models[[name]] <- square_model(width)
  }
  step <- square_step(width, batch, models[[name]])
  step()
  step()
  step
}

compare_neighbours <- function(width, batch, dtype) {
  sizes <- data.frame(width = width + c(-1, 1, 0, 1, width / 2), batch = batch + c(0, 0, 1, 1, 0))
  work <- sizes$width^2 * sizes$batch / (width^2 * batch)
  steps <- Map(prepared_step, sizes$width, sizes$batch, dtype)
  round_step <- prepared_step(width, batch, dtype)
  quick <- function(step, ...) time_job(step, 0.004, 3, ...)
  round_us <- quick(round_step, warm_up = 0.2)
  # A busy spell can spoil so short a timing, so each size takes turns with the round one.
  turns <- replicate(3, vapply(steps, function(step) quick(step) / quick(round_step), 0))
  ratio <- apply(turns, 1, median) / work
  cat(sprintf("%s %d x %d: %.0f us, at worst %.2f\n", dtype, width, batch, round_us, max(ratio)))
  cbind(dtype, sizes, round_us, ratio)
}

rounds <- expand.grid(
  width = c(8, 32, 128, 256, 512, 1024, 2048, 4096),
  batch = c(1, 8, 64, 512, 4096),
  dtype = dtypes,
  stringsAsFactors = FALSE
)
# The largest steps take seconds each on a CPU.
rounds <- rounds[on_gpu() | rounds$width^2 * rounds$batch < 1e10, ]
results <- do.call(rbind, Map(compare_neighbours, rounds$width, rounds$batch, rounds$dtype))
cat(sprintf("%s: the worst of %d sizes\n", ag_device_info()$name, nrow(results)))
shown <- max(10, sum(results$ratio > 1.5))
print(utils::head(results[order(-results$ratio), ], shown), digits = 3, row.names = FALSE)
if (nzchar(Sys.getenv("SWEEP_CSV"))) {
  utils::write.csv(results, Sys.getenv("SWEEP_CSV"), row.names = FALSE)
}
stopifnot(results$ratio <= 2)
