test_that("defaults are set and returned", {
  local_defaults()
  expect_identical(expect_invisible(ag_dtype("f64")), "f32")
  expect_identical(ag_default_dtype(), "f64")
  expect_identical(expect_invisible(ag_device("cpu")), "cpu")
  expect_refusal(ag_device("tpu"), "value", '"cpu", "gpu"')
  expect_refusal(ag_dtype("i32"), "value")
  expect_refusal(ag_threads(0), "value")
})

test_devices("a device describes itself", {
  info <- ag_device_info()
  expect_identical(info$backend, if (device == "cpu") "cpu" else gpu_in_use()$backend)
  expect_identical(info$fast_paths$on, is.na(info$fast_paths$reason))
  expect_identical(info$limits$max_rank, 6)
  before <- ag_memory_stats()
  x <- ag_zeros(1024)
  expect_named(before, c("total", "free", "used", "cached", "peak", "allocations"))
  expect_identical(ag_memory_stats()$allocations, before$allocations + 1)
  expect_gte(ag_memory_stats()$used, 4 * length(x))
})

test_that("a container's quota limits the threads", {
  quota <- function(text) container_cores(withr::local_tempfile(lines = text))
  expect_identical(
    c(quota("150000 100000"), quota("max 100000"), container_cores(tempfile())),
    c(2, Inf, Inf)
  )
})

test_that("without a driver the package works, and says why there is no GPU", {
  found <- in_new_process(
    env = no_driver,
    quote({
      library(vulkgrad)
      warning <- tryCatch(ag_device("gpu"), vulkgrad_warning = conditionMessage)
      x <- suppressWarnings(ag_tensor(2, "gpu"))
      list(warning, ag_gpu_available(), nrow(ag_devices()), x$device, c((x * x)$data))
    })
  )
  expect_match(found[[1]], "Using the CPU, because.*Vulkan: .*Install.*CUDA: .*OpenCL: ")
  expect_identical(found[-1], list(FALSE, 0L, "cpu", 4))
})

test_that("f64 and oversized tensors are refused on the GPU", {
  skip_without_gpu()
  local_defaults("gpu")
  expect_true(ag_device_info()$name %in% ag_devices()$name)
  expect_refusal(ag_tensor(1, dtype = "f64"), "type", "no f64")
  expect_refusal(ag_add(ag_zeros(c(32769, 1)), ag_zeros(c(1, 32768))), "memory", "limit")
  expect_close(ag_add(1, 1), 2)
})

test_that("a tensor past 2 GiB is right", {
  skip_if_not(has_real_gpu && gpu_in_use()$memory > 2^34, "no large GPU")
  local_defaults("gpu")
  x <- rbind(ag_zeros(2^29), ag_tensor(7))
  expect_close(sum(x), 7)
  expect_close(x[c(2^29 + 1, 1)] + (x * 2)[2^29 + 1], c(21, 14))
  ag_free(x)
  ag_empty_cache()
})

test_that("the largest tensor can be made, though its size class ends past the limit", {
  skip_on_cran()
  skip_without_gpu()
  found <- in_new_process(
    env = c(VULKGRAD_MINIMAL_DEVICE = "1", VULKGRAD_GUARD = "1"),
    quote({
      vulkgrad::ag_device("gpu")
      count <- vulkgrad::ag_device_info()$limits$max_tensor_bytes / 4
      c(count, vulkgrad::ag_ones(count)[c(1, count)]$data)
    })
  )
  expect_identical(found, c(2^28 - 128, 1, 1))
})

test_that("a process that quits with queued work exits cleanly and keeps its pipelines", {
  skip_without_gpu()
  skip_if(grepl("PoCL", gpu_in_use()$name), "PoCL has a cache of its own")
  cache <- withr::local_tempdir()
  run <- function() {
    in_new_process(
      env = c(R_USER_CACHE_DIR = cache),
      quote({
        x <- vulkgrad::ag_tensor(2, "gpu")
        unloadNamespace("vulkgrad")
        value <- c(vulkgrad::ag_exp(x)$data)
        queued <- vulkgrad::ag_tanh(x)
        value
      })
    )
  }
  expect_close(run(), exp(2))
  file <- list.files(cache, recursive = TRUE, full.names = TRUE)
  expect_length(file, 1)
  sound <- readBin(file, "raw", file.size(file))
  damaged <- replace(sound, length(sound), !sound[[length(sound)]])
  writeBin(damaged, file)
  expect_close(run(), exp(2))
  expect_false(identical(readBin(file, "raw", file.size(file)), damaged))
})

test_that("work that waits for its pipelines keeps its order, and does not hold up quitting", {
  skip_without_gpu()
  skip_on_cran()
  result <- in_new_process(quote({
    library(vulkgrad)
    ag_device("gpu")
    x <- ag_tensor(matrix(1:6, 2))
    spent <- exp(x)
    logs <- log(spent)
    ag_free(spent)
    # This one takes the freed memory.
    total <- ag_sum(ag_matmul(t(logs), sqrt(x * x)), 1)
    ag_empty_cache()
    result <- total$data
    never_read <- tanh(sin(total))
    result
  }))
  expect_close(c(result), rowSums(crossprod(matrix(1:6, 2))), 1e-5)
})
