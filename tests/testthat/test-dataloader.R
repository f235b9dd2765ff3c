test_devices("a loader serves each sample once, in the order drawn", {
  x <- normal(2, 3, 10)
  y <- factor(sample(letters[1:3], 10, TRUE))
  loader <- withr::with_seed(7, ag_dataloader(x, y, 4, drop_last = FALSE))
  order <- withr::with_seed(7, sample(10))
  expect_identical(loader$order, order)
  expect_identical(loader$n_batches(), 3L)
  for (taken in split(order, rep(1:3, c(4, 4, 2)))) {
    expect_true(loader$has_next())
    batch <- loader$next_batch()
    expect_identical(batch$x$data, x[, , taken])
    expect_identical(levels(batch$y)[batch$y$data], as.character(y[taken]))
    expect_identical(batch$x$device, device)
  }
  expect_false(loader$has_next())
  expect_refusal(loader$next_batch(), "index", "reset")
  expect_length(loader$epoch(), 3)
  expect_false(identical(loader$order, order))
})

test_devices("a loader takes rows, vectors and large ids", {
  rows <- data.frame(a = c(0.5, 1.5, 2.5), b = 4:6)
  batches <- ag_dataloader(rows, 2^24 + 1:3, 2, shuffle = FALSE, col_major = FALSE)$epoch()
  expect_length(batches, 1)
  expect_close(batches[[1]]$x, rbind(c(0.5, 1.5), 4:5))
  expect_identical(batches[[1]]$y$data, t(16777217:16777218))
  expect_null(ag_dataloader(ag_ones(c(2, 32)))$next_batch()$y)
  expect_output(print(ag_dataloader(normal(2, 32))), "ag_dataloader: n=32")
  expect_refusal(ag_dataloader(normal(5, 2), 1:5), "shape", "2 samples.*has 5")
  expect_refusal(ag_dataloader(rows), "value", "col_major")
})

test_that("data that fits stays on the GPU, and other data is sent by the batch", {
  skip_without_gpu()
  local_defaults("gpu")
  x <- matrix(as.numeric(1:600), 6)
  sent_for_second_batch <- function(loader) {
    loader$next_batch()
    ag_perf_stats(reset = TRUE)
    expect_identical(loader$next_batch()$x$data, x[, 11:20])
    ag_perf_stats()$bytes_to_device
  }
  loader <- ag_dataloader(x, batch_size = 10, shuffle = FALSE)
  expect_identical(sent_for_second_batch(loader), 0)
  expect_false(fits_on_gpu(ag_memory_stats()$total))
  loader <- ag_dataloader(x, batch_size = 10, shuffle = FALSE)
  loader$.data <- lapply(loader$.data, ag_to_device, "cpu")
  expect_identical(sent_for_second_batch(loader), 240)
})
