# Tests the installed package on both backends, and fails if there is no Vulkan device.
# usage: Rscript tools/run-tests.R [FILTER]
Sys.setenv(VULKGRAD_TEST_NEEDS_GPU = "1", NOT_CRAN = "true")

# Asked in another process, because validation must be chosen before the first Vulkan call.
probe <- "cat(any(vulkgrad::ag_devices()$type != 'software'))"
has_hardware <- identical(
  system2(file.path(R.home("bin"), "Rscript"), c("-e", shQuote(probe)), stdout = TRUE),
  "TRUE"
)
if (!has_hardware) {
  if (!nzchar(Sys.getenv("VULKGRAD_GPU"))) {
    Sys.setenv(VULKGRAD_GPU = "llvmpipe")
  }
  Sys.setenv(VULKGRAD_VALIDATE = "1")
}

filter <- commandArgs(trailingOnly = TRUE)
results <- as.data.frame(testthat::test_dir(
  "tests/testthat",
  filter = if (length(filter) > 0) paste0(filter, "|validation"),
  package = "vulkgrad",
  load_package = "installed",
  reporter = "check",
  stop_on_failure = FALSE
))
failed <- results$failed > 0 | results$error | results$warning > 0
vulkgrad::ag_device("gpu")
cat("GPU tested:", vulkgrad::ag_device_info()$name, "\n")
cat(sprintf(
  "%d passed, %d failed, %d skipped\n",
  sum(!failed & !results$skipped),
  sum(failed),
  sum(results$skipped)
))
quit(status = as.integer(any(failed)))
