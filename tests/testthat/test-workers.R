skip_on_cran()
skip_if_not_installed("hardhat")

withr::local_envvar(R_LIBS = paste(.libPaths(), collapse = .Platform$path.sep), R_TESTS = "")

local_threads <- function(threads, frame = parent.frame()) {
  previous <- ag_threads(threads)
  withr::defer(ag_threads(previous), frame)
}

# What a fit in this process runs on.
fit_and_report <- quote({
  fit <- vulkgrad::ag_mlp(mpg ~ wt, mtcars, hidden = 2, epochs = 0, verbose = FALSE)
  list(device = fit$model$layers[[1]]$W$device, threads = vulkgrad::ag_threads())
})

test_that("a worker has one thread until the session or the worker itself chooses", {
  found <- in_new_process(env = c(VULKGRAD_THREADS = ""), bquote({
    loadNamespace("vulkgrad")
    cluster <- parallel::makePSOCKcluster(1, master = "127.0.0.1")
    threads <- function() parallel::clusterEvalQ(cluster, .(fit_and_report))[[1]]$threads
    found <- threads()
    vulkgrad::ag_threads(3)
    found <- c(found, threads())
    parallel::clusterEvalQ(cluster, vulkgrad::ag_threads(2))
    found <- c(found, threads())
    parallel::stopCluster(cluster)
    found
  }))
  expect_identical(found, c(1L, 3L, 2L))
})

test_that("a process that is no worker does not follow", {
  local_threads(5)
  expect_identical(in_new_process(fit_and_report, c(VULKGRAD_THREADS = "2"))$threads, 2L)
})

test_that("a worker follows the session that started it, and not an outer one", {
  local_threads(5)
  found <- in_new_process(env = c(VULKGRAD_THREADS = ""), bquote({
    loadNamespace("vulkgrad")
    cluster <- parallel::makePSOCKcluster(1, master = "127.0.0.1")
    found <- parallel::clusterEvalQ(cluster, .(fit_and_report))[[1]]
    parallel::stopCluster(cluster)
    vulkgrad::ag_threads(2)
    c(found, file = Sys.getenv("VULKGRAD_SESSION"))
  }))
  expect_identical(found$threads, 1L)
  expect_false(file.exists(found$file))
})

test_that("future's workers follow the session's threads", {
  skip_if_not_installed("future")
  local_threads(3)
  previous <- future::plan(future::multisession, workers = I(1))
  withr::defer(future::plan(previous))
  expect_identical(future::value(future::future(vulkgrad::ag_threads())), 3L)
})

test_that("daemons follow choices that are made after they start, or the engine's", {
  skip_if_not_installed("tune")
  skip_if_not_installed("mirai")
  skip_if_not(ag_gpu_available(), "no GPU")
  mirai::daemons(2)
  withr::defer(mirai::daemons(0))
  local_threads(3)
  previous <- ag_device("gpu")
  withr::defer(ag_device(previous))
  report <- function(flow) {
    layer <- hardhat::extract_fit_engine(flow)$model$layers[[1]]
    list(mirai::on_daemon(), layer$W$device, vulkgrad::ag_threads())
  }
  reports <- function(...) {
    spec <- parsnip::set_engine(parsnip::mlp("regression", epochs = 0), "vulkgrad", ...)
    control <- tune::control_resamples(extract = `environment<-`(report, baseenv()))
    split <- rsample::mc_cv(mtcars, times = 1)
    results <- tune::fit_resamples(spec, mpg ~ wt, split, control = control)
    unique(tune::collect_extracts(results)$.extracts)
  }
  expect_identical(reports(), list(list(TRUE, "gpu", 3L)))
  expect_identical(reports(device = "cpu"), list(list(TRUE, "cpu", 3L)))
})
