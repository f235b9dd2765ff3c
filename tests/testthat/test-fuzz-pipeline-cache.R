test_that("no damaged pipeline cache reaches the driver", {
  skip_without_gpu()
  cache <- withr::local_tempdir()
  in_new_process(
    quote(vulkgrad::ag_exp(vulkgrad::ag_ones(1, "gpu"))$data),
    c(R_USER_CACHE_DIR = cache)
  )
  path <- dir(cache, recursive = TRUE, full.names = TRUE)
  sound <- readBin(path, "raw", file.size(path))
  expect_survives_fuzzing(function() {
    bytes <- if (runif(1) < 0.1) sound else damaged(sound, sample(c(24, length(sound)), 1))
    writeBin(bytes, path)
    given <- .Call(C_cached_pipeline_bytes, path)
    stopifnot(given == if (identical(head(bytes, length(sound)), sound)) length(sound) - 24 else 0)
    given > 0
  })
})
