# These need tools/mock-vulkan/run. The mock's variables are listed at the top of its source.
mock <- Sys.getenv("MOCK_VULKAN")
skip_if_not(nzchar(mock), "the mock Vulkan loader is not in use")

# Runs code on a disguised lavapipe. Returns its value, the mock's log, and the cache's files.
on_mock <- function(code, ...) {
  log <- withr::local_tempfile(lines = character())
  cache <- withr::local_tempdir()
  value <- in_new_process(
    bquote({
      library(vulkgrad)
      problem <- tryCatch(ag_device("gpu"), warning = identity)
      value <- if (inherits(problem, "warning")) conditionMessage(problem) else .(substitute(code))
      stopifnot(identical(.Call(vulkgrad:::C_validation_messages), character()))
      value
    }),
    c(
      LD_PRELOAD = mock,
      MOCK_LOG = log,
      R_USER_CACHE_DIR = cache,
      R_DEFAULT_PACKAGES = "NULL",
      VULKGRAD_BACKEND = "vulkan",
      VULKGRAD_GPU = "llvmpipe",
      ...
    )
  )
  calls <- scan(log, list(name = "", number = 0), quiet = TRUE)
  list(value = value, log = split(calls$number, calls$name), files = dir(cache, recursive = TRUE))
}

moltenvk <- function(version) c(MOCK_DRIVER = 14, MOCK_VERSION = version)

clip_on_mock <- function(...) {
  on_mock(..., code = {
    weights <- list(ag_param(numeric(20000)), ag_param(numeric(3)))
    norm_at <- function(x) {
      with_grad_tape(loss <- ag_sum(weights[[1]] * x) + ag_sum(weights[[2]]))
      clip_grad_norm(weights, backward(loss), 1)
    }
    x <- ag_tensor(sin(1:20000))
    invisible(ag_perf_stats(reset = TRUE))
    norm <- norm_at(x)
    launches <- ag_perf_stats()$kernel_launches
    compiled <- ag_compile(norm_at)
    replayed <- vapply(1:5, function(i) c(as.array(compiled(x))), 0)
    list(norms = c(norm, replayed), launches = launches)
  })
}

test_that("MoltenVK gets the norm in two launches, and no precise arithmetic or cache", {
  usual <- clip_on_mock()
  metal <- clip_on_mock(moltenvk(10300))
  expect_equal(metal$value$norms, rep(sqrt(sum(sin(1:20000)^2) + 3), 6), tolerance = 1e-6)
  expect_equal(metal$value$launches, usual$value$launches + 1)
  expect_gt(sum(usual$log$no_contraction), 0)
  expect_identical(unique(metal$log$no_contraction), 0)
  expect_length(usual$files, 1)
  expect_length(metal$files, 0)
  expect_null(metal$log$pipeline_caches)
  expect_true(sum(metal$log$timestamps) %in% 1:4096)
})

test_that("MoltenVK before 1.3.0 is refused, with the way to mend that", {
  expect_match(on_mock(NULL, moltenvk(10211))$value, "MoltenVK.*1\\.3\\.0.*brew upgrade molten-vk")
})

test_that("an integrated GPU goes on into the host's memory, and a discrete one does not", {
  fill <- function(type) {
    on_mock(MOCK_SMALL_HEAP = type, {
      last <- function(x) c(as.array(x[length(x)]))
      make <- function(mebibytes) ag_ones(mebibytes * 2^18)
      tryCatch(
        list(vapply(lapply(c(40, 40, 70), make), last, 0), ag_memory_stats()$total / 2^20),
        vulkgrad_memory_error = function(error) "refused"
      )
    })
  }
  integrated <- fill(1)
  expect_identical(integrated$value, list(c(1, 1, 1), 64 + 512))
  # Vulkan forbids asking a heap for more than its size.
  expect_true(max(integrated$log$local_mebibytes_asked) %in% 40:64)
  expect_identical(fill(2)$value, "refused")
})

test_that("no more kernels compile at once than there are threads", {
  for (threads in c(1, 3)) {
    outcome <- on_mock(VULKGRAD_THREADS = threads, {
      x <- ag_tensor(1)
      lapply(list(abs, sqrt, floor, ceiling, sign, exp), function(f) f(x))
      ag_synchronize()
    })
    expect_equal(max(outcome$log$compiling_at_once), threads)
  }
})

# Why there are no tensor cores for f16, or NA; and whether the driver was asked for their sizes.
tensor_cores_on <- function(...) {
  outcome <- on_mock(ag_device_info()$fast_paths, ...)
  list(
    reason = outcome$value$reason[outcome$value$name == "tensor_cores_f16"],
    was_asked = !is.null(outcome$log$matrix_queries)
  )
}

test_that("tensor cores are looked for only when wanted, and only where they are sound", {
  allowed <- list(reason = NA_character_, was_asked = TRUE)
  usual <- tensor_cores_on()
  if (!nzchar(Sys.getenv("VULKGRAD_TEST_NEEDS_TENSOR_CORES"))) {
    skip_if_not(is.na(usual$reason), usual$reason)
  }
  expect_identical(usual, allowed)
  in_f32 <- on_mock(c(as.array(ag_matmul(ag_tensor(2), ag_tensor(3)))))
  expect_identical(in_f32$value, 6)
  expect_null(in_f32$log$matrix_queries)

  expect_denied <- function(reason, ...) {
    outcome <- tensor_cores_on(...)
    expect_match(outcome$reason, reason)
    expect_false(outcome$was_asked)
  }
  amd <- function(driver, least_subgroup, has_mixed_dot) {
    c(
      MOCK_VENDOR = 0x1002,
      MOCK_DRIVER = driver,
      MOCK_LEAST_SUBGROUP = least_subgroup,
      MOCK_MIXED_DOT = has_mixed_dot
    )
  }
  drivers <- list(proprietary = 1, amdvlk = 2, radv = 3)
  expect_denied("VULKGRAD_TENSOR_CORES is 0", VULKGRAD_TENSOR_CORES = 0)
  expect_denied("RDNA 3", amd(drivers$proprietary, 32, 0))
  expect_denied("RDNA 3", amd(drivers$amdvlk, 64, 1))
  expect_identical(tensor_cores_on(amd(drivers$proprietary, 32, 1)), allowed)
  expect_identical(tensor_cores_on(amd(drivers$radv, 32, 0)), allowed)
  expect_denied("Xe2", MOCK_VENDOR = 0x8086, MOCK_LEAST_SUBGROUP = 8)
  expect_identical(tensor_cores_on(MOCK_VENDOR = 0x8086, MOCK_LEAST_SUBGROUP = 16), allowed)
})
