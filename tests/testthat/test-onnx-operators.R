read_cases <- function(...) ag_read_onnx(test_path("fixtures", "operators.onnx"), ...)
wanted <- predict(ag_read_onnx(test_path("fixtures", "operators-results.onnx")), list())

# Of a random sum of all the results.
slopes_of <- function(model) {
  total <- function() {
    withr::local_seed(2)
    parts <- lapply(model$forward(list()), function(out) {
      sum(out * array(rnorm(length(out)), dim(out)))
    })
    Reduce(`+`, lapply(parts, ag_cast, model$parameters()[[1]]$dtype))
  }
  list(
    total = total,
    found = lapply(ag_grad(with_grad_tape(total()), model$parameters()), as.array)
  )
}

test_devices("every operator gives what onnxruntime does", {
  found <- predict(read_cases(), list())
  expect_named(found, names(wanted))
  for (name in names(wanted)) {
    expect_equal(found[[name]], wanted[[name]], tolerance = 2e-5, label = name)
  }
})

test_that("every operator has a case", {
  # onnxruntime lacks the first two. The third is an older name, and patterns make the last.
  others <- c("CumProd", "LpNormalization", "Scatter", "FusedAttention")
  expect_setequal(c(operators_in(read_cases()), others), names(onnx_operators()))
  path <- local_onnx(list(onnx_step("y", "CumProd", "x", "axis", exclusive = 1L)), list(axis = 1L))
  expect_close(predict(ag_read_onnx(path), 2:4), c(1, 2, 6))
  path <- local_onnx(list(onnx_step("y", "LpNormalization", "x")))
  expect_close(predict(ag_read_onnx(path), cbind(c(3, 0, -4), 0)), cbind(c(0.6, 0, -0.8), 0))
})

test_that("the operators' gradients are the differences of their results", {
  model <- read_cases(dtype = "f64")
  slopes <- slopes_of(model)
  withr::local_seed(1)
  weights <- model$parameters()
  for (some in split(names(weights), seq_along(weights) %% 3)) {
    steps <- lapply(weights[some], function(weight) 1e-6 * rnorm(length(weight)))
    total_at <- function(times) {
      before <- lapply(weights[some], as.array)
      for (name in some) {
        weights[[name]]$data <- before[[name]] + times * steps[[name]]
      }
      on.exit(
        for (name in some) {
          weights[[name]]$data <- before[[name]]
        }
      )
      as.double(slopes$total())
    }
    change <- sum(unlist(slopes$found[some]) * unlist(steps))
    expect_equal(
      1e6 * change,
      5e5 * (total_at(1) - total_at(-1)),
      tolerance = 1e-5,
      label = some[[1]]
    )
  }
})

test_devices("their gradients in f32 are those in f64", {
  exact <- local({
    local_defaults("cpu")
    slopes_of(read_cases(dtype = "f64"))$found
  })
  expect_equal(slopes_of(read_cases())$found, exact, tolerance = 1e-4)
})

test_that("they compile, and run in halves", {
  model <- read_cases()
  compiled <- ag_compile(function() model$forward(list()))
  expect_silent(
    for (i in 1:3) {
      found <- compiled()
    }
  )
  expect_identical(lapply(found, as.array), predict(model, list()))
  expect_gt(ag_plans(compiled)$replays, 0)
  halves <- predict(read_cases(dtype = "f16"), list())
  is_smooth <- grepl(
    "^(Conv|Gemm|MatMul|Attention|LSTM|GRU|Resize|Reduce)|Normalization",
    names(wanted)
  )
  expect_equal(halves[is_smooth], wanted[is_smooth], tolerance = 5e-3)
})

test_that("an older Softmax takes the axes from its own on as one", {
  path <- local_onnx(list(onnx_step("y", "Softmax", "x")), shape = list(1, 2, 3), opset = 11)
  x <- array(1:6 / 3, c(3, 2, 1))
  expect_close(predict(ag_read_onnx(path), x), exp(x) / sum(exp(x)))
})

test_that("integers are exact past f32's range on the CPU", {
  nodes <- list(onnx_step("y", "Mod", "x", "by"))
  model <- ag_read_onnx(local_onnx(nodes, list(by = 1000L), type = "I64"))
  expect_identical(c(predict(model, matrix(2^40 + 1:3))), (2^40 + 1:3) %% 1000)
})
