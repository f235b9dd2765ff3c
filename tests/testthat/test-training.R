small_job <- function() {
  x <- normal(6, 96)
  model <- ag_sequential(ag_linear(6, 16, "relu"), ag_dropout(0.1), ag_linear(16, 2))
  list(
    x = x,
    model = model,
    optimizer = optimizer_adam(model$parameters(), 0.03),
    loader = ag_dataloader(x, as.integer(x[1, ] > x[2, ]), 32)
  )
}

run_epochs <- function(job, epochs) {
  for (epoch in seq_len(epochs)) {
    for (batch in job$loader$epoch()) {
      train_step(job$model, job$optimizer, batch$x, batch$y, ag_softmax_cross_entropy_loss)
    }
  }
  weights_of(job$model)
}

test_devices("a net learns", {
  job <- small_job()
  run_epochs(job, 15)
  predicted <- ag_argmax(ag_eval(job$model)$forward(job$x), base = 0)$data
  expect_gt(mean(predicted == (job$x[1, ] > job$x[2, ])), 0.95)
})

test_devices("the seed decides everything", {
  run <- function() withr::with_seed(1, run_epochs(small_job(), 4))
  here <- run()
  expect_identical(run(), here)
  local_defaults("cpu", "f64")
  expect_close(unlist(here), unlist(run()), 1e-3)
})

test_that("a GPU training step moves no bytes to the host", {
  skip_without_gpu()
  local_defaults("gpu")
  job <- withr::with_seed(1, small_job())
  ag_perf_stats(reset = TRUE)
  run_epochs(job, 0)
  expect_identical(ag_perf_stats(reset = TRUE)$bytes_from_device, 4 * (6 * 16 + 16 + 16 * 2 + 2))
  for (batch in job$loader$epoch()) {
    train_step(job$model, job$optimizer, batch$x, batch$y, ag_softmax_cross_entropy_loss)
  }
  stats <- ag_perf_stats()
  expect_identical(stats$bytes_from_device, 0)
  expect_gt(stats$kernel_launches, 5 * stats$submissions)
  expect_gt(stats$kernel_seconds, 0)
})

test_devices("memory that R cannot see stays bounded without gc()", {
  skip_on_cran()
  ag_empty_cache()
  before <- ag_memory_stats()$used
  for (i in seq_len(if (device == "gpu" && has_real_gpu) 2000 else 60)) {
    x <- ag_zeros(2^24)
  }
  # A GPU with room for them keeps 32 dead tensors, and 512 MiB more.
  expect_lt(ag_memory_stats()$peak - before, (if (device == "gpu") 48 else 24) * 2^26)
  rm(x)
  ag_empty_cache()
  expect_lte(ag_memory_stats()$used, before)
  expect_identical(ag_memory_stats()$cached, 0)
})

test_devices("steps leave no memory behind", {
  job <- small_job()
  settled <- function() {
    run_epochs(job, 3)
    ag_empty_cache()
    ag_memory_stats()$used
  }
  expect_identical(settled(), settled())
})

test_that("forked children compute on the CPU and are refused the GPU", {
  skip_on_os("windows")
  a <- matrix(1, 200, 200)
  gradient <- function(i) gradient_of(function(w) ag_matmul(w, a) * i, a)[[1]]
  expect_identical(gradient(1), 200)
  expect_identical(parallel::mclapply(1:2, gradient, mc.cores = 2), list(200, 400))
  skip_without_gpu()
  x <- ag_tensor(1, "gpu")
  errors <- parallel::mclapply(1:2, function(i) tryCatch(x + 1, error = identity), mc.cores = 2)
  expect_s3_class(errors[[2]], "vulkgrad_device_error")
  expect_close(x + 1, 2)
})

test_devices("brief work that is awaited keeps adding to the kernels' time", {
  x <- ag_tensor(normal(3, 2))
  ag_perf_stats(reset = TRUE)
  firsts <- vapply(1:200, function(i) (x + i)$data[[1]], 0)
  stats <- ag_perf_stats()
  expect_close(firsts, x$data[[1]] + 1:200)
  expect_gt(stats$kernel_seconds, 0)
})
