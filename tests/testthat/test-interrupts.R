# Sends this process Ctrl-C during `code`, which would otherwise go on for ever.
expect_interrupted <- function(code) {
  testthat::skip_on_cran()
  testthat::skip_on_os("windows")
  command <- shQuote(sprintf("sleep 0.5; kill -INT %d", Sys.getpid()))
  ending <- tryCatch(
    {
      system2("sh", c("-c", command), wait = FALSE)
      force(code)
      "finished"
    },
    interrupt = function(unused) "interrupted"
  )
  testthat::expect_identical(ending, "interrupted")
  testthat::expect_identical(c(gradient_of(function(x) ag_matmul(x, x), 3)), 6)
}

# R itself would act on the interrupt afterwards, so this checks that the kernel never ended. On a
# software GPU it would have hundreds of pieces; a real one may get through several.
expect_stops_inside <- function(node) {
  code <- substitute(node)
  home <- parent.frame()
  ag_perf_stats(reset = TRUE)
  expect_interrupted(
    repeat {
      sum(eval(code, home))$data
    }
  )
  launches <- ag_perf_stats(reset = TRUE)$kernel_launches
  gradient_of(function(x) ag_matmul(x, x), 3)
  allowed <- if (ag_default_device() == "cpu") {
    0
  } else if (has_real_gpu) {
    Inf
  } else {
    80
  }
  testthat::expect_lte(launches - ag_perf_stats()$kernel_launches, allowed)
}

test_devices("one long product, convolution or attention can be interrupted", {
  skip_on_cran()
  side <- if (device == "cpu") {
    12000
  } else if (has_real_gpu) {
    30000
  } else {
    3000
  }
  a <- ag_zeros(c(side, side))
  image <- ag_zeros(c(side / 60, side / 60, 64, 64))
  weight <- ag_zeros(c(side / 600, side / 600, 64, 64))
  tokens <- ag_zeros(c(64, side^2 %/% 3000))
  expect_stops_inside(ag_matmul(a, a))
  expect_stops_inside(ag_conv2d(image, weight))
  expect_stops_inside(ag_attention(tokens, tokens, tokens))
})

test_devices("a long plan, and a profile, can be interrupted", {
  skip_on_cran()
  x <- ag_zeros(c(150, 150))
  chain <- ag_compile(function(x) Reduce(ag_matmul, rep(list(x), 4)))
  chain(x)
  expect_interrupted(
    repeat {
      chain(x)
    }
  )
  expect_interrupted(ag_profile(
    repeat {
      ag_matmul(x, x)
    }
  ))
  profile <- ag_profile(expect_identical(sum(chain(x)$data), 0))
  expect_identical(profile$calls[profile$kernel == "matmul"], 3)
})

test_that("queued products go in many short submissions, and a long one in several", {
  skip_without_gpu()
  local_defaults("gpu")
  withr::local_seed(1)
  sizes <- if (has_real_gpu) c(500, 2048, 9000) else c(20, 150, 470)
  a <- ag_ones(sizes[c(2, 2)])
  ag_perf_stats(reset = TRUE)
  for (i in seq_len(sizes[[1]])) {
    ag_matmul(a, a)
  }
  expect_gte(ag_perf_stats()$submissions, sizes[[1]] / 6)
  u <- sample(9, sizes[[3]], TRUE)
  b <- ag_matmul(u, ag_ones(c(1, sizes[[3]])))
  square <- ag_compile(function(b) ag_matmul(b, t(b)))
  for (turn in 1:2) {
    ag_perf_stats(reset = TRUE)
    product <- square(b)
    expect_gte(ag_perf_stats()$submissions, 2)
    expect_close(max(abs(product - ag_matmul(u * sizes[[3]], ag_tensor(t(u))))), 0)
  }
})

test_that("work that runs in several rounds gives the bits of one", {
  skip_on_cran()
  withr::local_seed(1)
  threads <- ag_threads()
  withr::defer(ag_threads(threads))
  inputs <- lapply(
    list(c(1600, 1600), c(60, 60, 64, 5), c(7, 7, 64, 96), c(16, 15000)),
    function(extents) ag_param(ag_randn(extents))
  )
  results <- function(threads) {
    ag_threads(threads)
    outputs <- with_grad_tape({
      outputs <- list(
        ag_matmul(inputs[[1]], inputs[[1]]),
        ag_conv2d(inputs[[2]], inputs[[3]]),
        ag_attention(inputs[[4]], inputs[[4]], inputs[[4]])
      )
      c(outputs, Reduce(`+`, lapply(outputs, function(x) mean(x^2))))
    })
    values_of(c(outputs, gradients_in(differentiate(outputs[[4]], FALSE, FALSE), inputs)))
  }
  expect_identical(results(1), results(2))
})

test_that("Ctrl-C ends a loop of fits, and whatever passes it on", {
  skip_on_cran()
  skip_on_os("windows")
  withr::local_seed(1)
  started <- 0
  fit <- function() {
    ag_fit(ag_linear(1, 1), t(1:2 / 2), 1:2 / 2, ag_mse_loss, callbacks = function(row) {
      started <<- started + 1
      tools::pskill(Sys.getpid(), tools::SIGINT)
      Sys.sleep(2)
    })
  }
  ending <- function(code) {
    expect_warning(value <- tryCatch(code, interrupt = function(unused) "ended"), "interrupted")
    value
  }
  expect_identical(ending(for (i in 1:3) fit()), "ended")
  expect_identical(ending(lapply(1:3, function(i) fit())), "ended")
  expect_identical(ending(pass_on_interrupt(fit())), "ended")
  expect_identical(started, 3)
  # As when a notebook's cell is run again.
  for (i in 1:2) {
    expect_s3_class(ending(eval(quote(fit()))), "ag_history")
  }
})
