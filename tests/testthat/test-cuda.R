# These need tools/with-mock-cuda, whose variables are listed at the top of its sources.
mock <- Sys.getenv("MOCK_CUDA")
skip_if_not(nzchar(mock), "the mock CUDA is not in use")

# The mock NVRTC takes its version from its file's name.
put_nvrtc <- function(folder, major = 13, has_builtins = TRUE) {
  dir.create(folder, showWarnings = FALSE, recursive = TRUE)
  path <- file.path(folder, paste0("libnvrtc.so.", if (major == 11) "11.2" else major))
  file.copy(file.path(mock, "nvrtc", "libnvrtc.so.13"), path)
  if (has_builtins) {
    name <- paste0("libnvrtc-builtins.so.", major, if (major == 11) ".2" else ".0")
    source <- c("-x", "c++", "/dev/null")
    target <- c(paste0("-Wl,-soname,", name), "-o", shQuote(file.path(folder, name)))
    system2("g++", c("-shared", source, target))
  }
  path
}

# The warning if there is no GPU, or else the driver's description and a result from a kernel.
try_cuda <- function(..., index = NULL) {
  code <- bquote({
    library(vulkgrad)
    problem <- tryCatch(ag_device("gpu", .(index), backend = "cuda"), warning = identity)
    if (inherits(problem, "warning")) {
      list(problem = conditionMessage(problem))
    } else {
      devices <- ag_devices()
      list(
        drivers = devices$driver[devices$backend == "cuda"],
        info = ag_device_info(),
        value = c(as.array(ag_tensor(c(1, 2, 3)) * 2))
      )
    }
  })
  unset <- c("VULKGRAD_NVRTC", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV")
  env <- stats::setNames(rep("", length(unset)), unset)
  env[names(c(...))] <- c(...)
  in_new_process(code, c(env, R_USER_CACHE_DIR = withr::local_tempdir()))
}

with_mock_nvrtc <- function(...) try_cuda(VULKGRAD_NVRTC = file.path(mock, "nvrtc"), ...)

expect_uses <- function(outcome, path) {
  expect_null(outcome$problem)
  expect_match(outcome$drivers, sprintf("(%s)", path), fixed = TRUE)
  expect_identical(outcome$value, c(2, 4, 6))
}

skip_if_nvrtc_is_installed <- function() {
  outcome <- try_cuda()
  skip_if_not(any(grepl("NVRTC was not found", outcome$problem)), "a real NVRTC is installed")
}

test_that("NVRTC is found where the toolkit, conda and pip put it", {
  skip_if_nvrtc_is_installed()
  layouts <- c(
    CUDA_HOME = "lib64",
    CUDA_PATH = "targets/x86_64-linux/lib",
    CONDA_PREFIX = "lib",
    CONDA_PREFIX = "lib/python3.12/site-packages/torch/lib",
    VIRTUAL_ENV = "lib/python3.9/site-packages/nvidia/cuda_nvrtc/lib",
    VIRTUAL_ENV = "lib64/python3.13/site-packages/nvidia/cu13/lib",
    HOME = ".local/lib/python3.11/site-packages/nvidia/cu13/lib",
    PATH = "lib/python3/dist-packages/nvidia/cu13/lib"
  )
  for (i in seq_along(layouts)) {
    root <- withr::local_tempdir("with space")
    path <- put_nvrtc(file.path(root, layouts[[i]]))
    variable <- names(layouts)[[i]]
    value <- if (variable == "PATH") paste0(Sys.getenv("PATH"), "::", root, "/bin/") else root
    expect_uses(try_cuda(stats::setNames(value, variable)), path)
  }
  folders <- paste(dirname(path), Sys.getenv("LD_LIBRARY_PATH"), sep = ":")
  expect_uses(try_cuda(LD_LIBRARY_PATH = folders), "libnvrtc.so.13")
})

test_that("VULKGRAD_NVRTC names a file, a folder or a prefix, and nowhere else is searched", {
  root <- withr::local_tempdir()
  path <- put_nvrtc(file.path(root, "lib"))
  for (place in c(path, dirname(path), root)) {
    expect_uses(try_cuda(VULKGRAD_NVRTC = place), path)
  }
  for (place in c(file.path(root, "absent"), strrep("long/", 300))) {
    outcome <- try_cuda(VULKGRAD_NVRTC = place, CUDA_HOME = root)
    expect_match(outcome$problem, "NVRTC is not where VULKGRAD_NVRTC says")
  }
})

test_that("without NVRTC, the warning says how to get one that suits", {
  skip_if_nvrtc_is_installed()
  expect_match(try_cuda()$problem, 'pip install "nvidia-cuda-nvrtc==13.*"', fixed = TRUE)
  expect_match(try_cuda(MOCK_CUDA_VERSION = "12040")$problem, "nvrtc-cu12`.*cuda-nvrtc=12`")
  expect_match(try_cuda(MOCK_CUDA_GPUS = "61")$problem, "nvrtc-cu12`")
  expect_match(try_cuda(MOCK_CUDA_VERSION = "11040")$problem, "nvrtc-cu11`.*cudatoolkit=11`")
})

test_that("an NVRTC that does not suit is named, with the reason", {
  folder <- withr::local_tempdir()
  problem <- function(...) try_cuda(VULKGRAD_NVRTC = folder, ...)$problem
  path <- put_nvrtc(folder, has_builtins = FALSE)
  expect_match(problem(), paste(path, "lacks its library nvrtc-builtins"), fixed = TRUE)
  expect_match(problem(MOCK_CUDA_VERSION = "12080"), "13 is too new for this driver. Get NVRTC 12")
  expect_match(problem(MOCK_CUDA_GPUS = "70"), "13 is too new for this GPU. Get NVRTC 12")
  file.copy(file.path(mock, "nvrtc", "libnvrtc-builtins.so.13.0"), path, overwrite = TRUE)
  expect_match(problem(), "is not NVRTC 11.2 or later")
  writeLines("not a library", path)
  expect_match(problem(), "cannot be loaded")
})

test_that("the search goes on past an NVRTC that does not suit, or that makes only PTX", {
  skip_if_nvrtc_is_installed()
  roots <- file.path(withr::local_tempdir(), 11:13)
  paths <- mapply(put_nvrtc, file.path(roots, "lib"), 11:13)
  search <- function(...) try_cuda(CUDA_HOME = roots[[3]], CUDA_PATH = roots[[1]], ...)
  expect_uses(search(CONDA_PREFIX = roots[[2]], MOCK_CUDA_VERSION = "12020"), paths[[2]])
  expect_uses(search(MOCK_CUDA_VERSION = "12020"), paths[[1]])
  expect_match(search(MOCK_CUDA_VERSION = "12020", MOCK_CUDA_PTX_ERROR = "218")$problem, "error")
  drivers <- search(MOCK_CUDA_GPUS = "90,61,90")$drivers
  expect_identical(sub(".*NVRTC ([0-9.]+) .*", "\\1", drivers), c("13.0", "11.2", "13.0"))
})

test_that("the warning says why the driver has no GPU to offer", {
  problem <- function(...) with_mock_nvrtc(...)$problem
  expect_match(problem(MOCK_CUDA_GPUS = "none", CUDA_VISIBLE_DEVICES = NA), "finds no GPU")
  expect_match(
    problem(MOCK_CUDA_GPUS = "none", CUDA_VISIBLE_DEVICES = "7"),
    'CUDA_VISIBLE_DEVICES set to "7"'
  )
  expect_match(problem(MOCK_CUDA_VERSION = "11020"), "is for CUDA 11.2; update it .* 11.4 or later")
  expect_match(problem(MOCK_CUDA_INIT_ERROR = "803"), "did not start: .*CUDA error 803")
  expect_match(problem(MOCK_CUDA_INIT_ERROR = "1234"), "did not start: unknown error")
  expect_match(problem(MOCK_CUDA_GPUS = "35"), "compute capability is below 5.0")
  folder <- withr::local_tempdir()
  file.copy(file.path(mock, "nvrtc", "libnvrtc.so.13"), file.path(folder, "libcuda.so.1"))
  expect_match(problem(LD_LIBRARY_PATH = folder), "libcuda.so.1 lacks cuDriverGetVersion")
})

test_that("tensor cores are used from compute capability 8.0", {
  reasons <- function(gpu) {
    paths <- with_mock_nvrtc(MOCK_CUDA_GPUS = gpu)$info$fast_paths
    paths$reason[grepl("tensor_core", paths$name)]
  }
  expect_match(reasons("75"), "compute capability 8.0")
  newer <- unique(reasons("80"))
  skip_if(any(grepl("SDK", newer)), "this build has no shaders for tensor cores")
  expect_identical(newer, NA_character_)
})

# Runs code after ag_device("gpu"). There, attempt() gives the condition that an error raises.
on_mock <- function(code, ...) {
  code <- bquote({
    library(vulkgrad)
    ag_device("gpu", backend = "cuda")
    attempt <- function(code) tryCatch(c(as.array(code)), error = identity)
    .(substitute(code))
  })
  in_new_process(code, c(character(), ...))
}

test_that("a lasting error loses the device, and R still ends cleanly", {
  errors <- on_mock({
    x <- ag_tensor(c(1, 2, 3))
    as.array(x * 2)
    Sys.setenv(MOCK_CUDA_FAULT = "700")
    list(attempt(x * 2), attempt(x + 1))
  })
  expect_s3_class(errors[[1]], "vulkgrad_device_error")
  expect_match(conditionMessage(errors[[1]]), "illegal memory access")
  expect_match(conditionMessage(errors[[2]]), "restart R")
})

test_that("a full GPU gives a memory error, and works on afterwards", {
  outcome <- on_mock(MOCK_CUDA_MEGABYTES = "128", {
    kept <- list()
    error <- attempt(for (i in 1:8) kept[[i]] <- ag_tensor(numeric(2^23)))
    kept <- NULL
    list(error = error, value = attempt(ag_tensor(c(1, 2, 3)) * 2))
  })
  expect_s3_class(outcome$error, "vulkgrad_memory_error")
  expect_identical(outcome$value, c(2, 4, 6))
})

test_that("a later process loads kernels from the cache, and a failure shows NVRTC's log", {
  cache <- withr::local_tempdir()
  double <- function(...) on_mock(attempt(ag_tensor(c(1, 2, 3)) * 2), R_USER_CACHE_DIR = cache, ...)
  expect_match(conditionMessage(double(MOCK_NVRTC_FAILS = "1")), "error: as asked")
  expect_identical(double(), c(2, 4, 6))
  expect_identical(double(MOCK_NVRTC_FAILS = "1"), c(2, 4, 6))
})

test_that("replays agree with the CPU, with and without the kernel for small moves", {
  train <- quote(function(device) {
    ag_device(device)
    # Many parameters give wide stages in the graph, and long writes of Adam's corrections.
    parameters <- lapply(1:300, function(i) ag_param(c(i, -i) / 100))
    optimizer <- optimizer_adam(parameters, lr = 0.1)
    step <- ag_compile(function() {
      with_grad_tape(loss <- Reduce(`+`, lapply(parameters, function(p) ag_sum(p * p))))
      optimizer$step(backward(loss))
      optimizer$zero_grad()
      loss
    })
    vapply(1:7, function(i) c(as.array(step())), 0)
  })
  for (error in c("0", "221")) {
    losses <- eval(bquote(on_mock(lapply(c("gpu", "cpu"), .(train)), MOCK_CUDA_PTX_ERROR = error)))
    expect_equal(losses[[1]], losses[[2]], tolerance = 1e-5)
  }
})
