# Tests the installed package on both backends, and fails if there is no GPU.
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
  Sys.setenv(VULKGRAD_VALIDATE = "1", VULKGRAD_REVERSE = "1")
}

# Every process ends with the test that the validation layer was silent.
test_one_file <- function(name) {
  began <- Sys.time()
  report <- utils::capture.output(
    results <- as.data.frame(testthat::test_dir(
      "tests/testthat",
      filter = sprintf("^(%s|zz-validation)$", name),
      package = "vulkgrad",
      load_package = "installed",
      reporter = "check",
      stop_on_failure = FALSE
    ))
  )
  failed <- results$failed > 0 | results$error | results$warning > 0
  own <- results$file != "test-zz-validation.R"
  seconds <- as.numeric(Sys.time() - began, units = "secs")
  writeLines(c(
    sprintf("%s: %d tests in %.0f s", name, sum(own), seconds),
    sprintf("  skipped: %s", results$test[own & results$skipped]),
    if (any(failed)) report
  ))
  c(
    passed = sum(own & !failed & !results$skipped),
    failed = sum(failed),
    skipped = sum(own & results$skipped)
  )
}

names <- setdiff(gsub("^test-|\\.R$", "", dir("tests/testthat", "^test-")), "zz-validation")
names <- grep(c(commandArgs(trailingOnly = TRUE), "")[[1]], names, value = TRUE)
# Drivers compile shaders on one core, so files run side by side, the longest first. Each has a
# process of its own, forked before the package is loaded.
names <- names[order(!grepl("^(ops|compile|half|networks|op-product|op-attention|faults)", names))]
cores <- if (.Platform$OS.type == "unix") min(parallel::detectCores(), 16) else 1
counts <- parallel::mclapply(names, test_one_file, mc.cores = cores, mc.preschedule = FALSE)
crashed <- !vapply(counts, is.numeric, NA)
cat(sprintf("%s: the process died\n", names[crashed]), sep = "")
totals <- Reduce(`+`, counts[!crashed], c(passed = 0, failed = sum(crashed), skipped = 0))
vulkgrad::ag_device("gpu")
cat("GPU tested:", vulkgrad::ag_device_info()$name, "\n")
cat(paste(totals, names(totals), collapse = ", "), "\n")
quit(status = as.integer(totals[["failed"]] > 0 || totals[["passed"]] == 0))
