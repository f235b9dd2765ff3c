# Tests keep their compiled pipelines out of the user's cache.
Sys.setenv(R_USER_CACHE_DIR = file.path(tempdir(), "cache"))

has_gpu <- ag_gpu_available()
if (!has_gpu && nzchar(Sys.getenv("VULKGRAD_TEST_NEEDS_GPU"))) {
  stop("The tests need a GPU. ", tryCatch(ag_device("gpu"), warning = conditionMessage))
}

skip_without_gpu <- function() testthat::skip_if_not(has_gpu, "no GPU")

# Software devices are too slow for the largest cases.
has_mock_gpu <- has_gpu && nzchar(Sys.getenv("MOCK_CUDA"))
has_real_gpu <- has_gpu && vulkgrad:::gpu_in_use()$type != "software" && !has_mock_gpu

local_defaults <- function(device = "cpu", dtype = "f32", envir = parent.frame()) {
  previous <- list(device = ag_device(device), dtype = ag_dtype(dtype))
  withr::defer(envir = envir, {
    ag_device(previous$device)
    ag_dtype(previous$dtype)
  })
}

local_instruction_set <- function(name, envir = parent.frame()) {
  withr::defer(.Call(vulkgrad:::C_choose_kernels, Sys.getenv("VULKGRAD_CPU_ISA")), envir = envir)
  .Call(vulkgrad:::C_choose_kernels, name)
}

# With VULKGRAD_TEST_SHARE=2/4, the second of every four slow tests or cases is run.
in_share <- function(number) {
  share <- as.integer(strsplit(Sys.getenv("VULKGRAD_TEST_SHARE", "1/1"), "/")[[1]])
  (number - 1) %% share[[2]] == share[[1]] - 1
}

# The cases of a table that the default device takes.
share_of <- function(cases) {
  if (ag_default_device() == "gpu") cases[in_share(seq_along(cases))] else cases
}

gpu_tests <- list2env(list(count = 0))

# Runs a test once for each device, where it is the default and is named by `device`. A test of a
# table takes its own share of the cases.
test_devices <- function(
  description,
  code,
  placements = c(cpu = "f32", gpu = "f32"),
  is_table = FALSE
) {
  code <- substitute(code)
  wanted <- Sys.getenv("VULKGRAD_TEST_PLACEMENTS")
  for (i in grep(wanted, paste(names(placements), placements))) {
    device <- names(placements)[[i]]
    dtype <- placements[[i]]
    if (device == "gpu" && !is_table && !in_share(gpu_tests$count <- gpu_tests$count + 1)) {
      next
    }
    test <- bquote(testthat::test_that(.(sprintf("%s (%s, %s)", description, device, dtype)), {
      if (device == "gpu") {
        skip_without_gpu()
      }
      local_defaults(device, dtype)
      withr::local_seed(1)
      .(code)
    }))
    eval(test, list2env(list(device = device, dtype = dtype), parent = parent.frame()))
  }
}

# f32 and both halves, on both devices.
half_placements <- c(cpu = "f32", cpu = "f16", cpu = "bf16", gpu = "f32", gpu = "f16", gpu = "bf16")
full_placements <- c(cpu = "f32", cpu = "f64", gpu = "f32")
every_placement <- c(half_placements, cpu = "f64")

# Runs code in a new R process that has this package, and returns its value.
in_new_process <- function(code, env = character()) {
  script <- withr::local_tempfile(fileext = ".R")
  result <- withr::local_tempfile(fileext = ".rds")
  writeLines(deparse(bquote(saveRDS(.(code), .(result)))), script)
  libraries <- paste(.libPaths(), collapse = .Platform$path.sep)
  withr::local_envvar(c(R_LIBS = libraries, R_TESTS = "", env))
  output <- suppressWarnings(system2(
    file.path(R.home("bin"), "Rscript"),
    shQuote(script),
    stdout = TRUE,
    stderr = TRUE,
    timeout = 300
  ))
  if (!is.null(attr(output, "status"))) {
    stop(paste(c("The process failed:", output), collapse = "\n"))
  }
  readRDS(result)
}

no_driver <- c(
  VK_ICD_FILENAMES = "none",
  VK_DRIVER_FILES = "none",
  VULKGRAD_VALIDATE = "",
  VULKGRAD_BACKEND = "",
  CUDA_VISIBLE_DEVICES = "-1",
  MOCK_CUDA_GPUS = "none",
  OCL_ICD_FILENAMES = "none",
  OCL_ICD_VENDORS = "none"
)

# CRAN allows two.
several_threads <- if (nzchar(Sys.getenv("NOT_CRAN"))) 3 else 2
