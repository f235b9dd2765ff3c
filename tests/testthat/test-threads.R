threads_with <- function(...) {
  limits <- c(
    VULKGRAD_THREADS = NA,
    OMP_NUM_THREADS = NA,
    OMP_THREAD_LIMIT = NA,
    `_R_CHECK_LIMIT_CORES_` = NA,
    `_R_CHECK_PACKAGE_NAME_` = NA
  )
  limits[names(c(...))] <- c(...)
  withr::with_envvar(limits, initial_threads())
}

test_that("OMP_NUM_THREADS lowers the initial number of threads, and never raises it", {
  cores <- threads_with()
  skip_if(cores == 1, "there is one core")
  for (one in c("1", " 1 ", "1,8")) {
    expect_equal(threads_with(OMP_NUM_THREADS = one), 1)
  }
  for (ignored in c(cores + 1, strrep("9", 30), "", "0", "-1", "1.5", "1x", "all")) {
    expect_equal(threads_with(OMP_NUM_THREADS = ignored), cores)
  }
  env <- c(OMP_NUM_THREADS = "1", VULKGRAD_THREADS = "")
  expect_equal(in_new_process(quote(vulkgrad::ag_threads()), env), 1)
})

test_that("VULKGRAD_THREADS goes before OMP_NUM_THREADS, and the limits before both", {
  expect_equal(threads_with(VULKGRAD_THREADS = 5, OMP_NUM_THREADS = 1), 5)
  expect_equal(threads_with(VULKGRAD_THREADS = 5, OMP_THREAD_LIMIT = 3), 3)
  expect_equal(threads_with(OMP_NUM_THREADS = 2, OMP_THREAD_LIMIT = 1), 1)
  expect_equal(threads_with(VULKGRAD_THREADS = 5, `_R_CHECK_LIMIT_CORES_` = "true"), 2)
})
