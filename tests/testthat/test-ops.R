cases <- op_cases()

test_op_table(full_placements)

test_that("every exported op has a case", {
  not_ops <- c(
    "ag_device",
    "ag_dtype",
    "ag_default_device",
    "ag_default_dtype",
    "ag_gpu_available",
    "ag_devices",
    "ag_device_info",
    "ag_synchronize",
    "ag_memory_stats",
    "ag_perf_stats",
    "ag_free",
    "ag_empty_cache",
    "ag_threads",
    "ag_param",
    "ag_to_device",
    "ag_no_grad",
    "ag_gradcheck",
    "ag_grad",
    "ag_jacobian",
    "ag_hessian",
    "ag_jvp",
    "ag_lift",
    paste0("ag_init_", c("xavier", "kaiming", "orthogonal", "normal", "uniform", "constant")),
    "ag_zeros",
    "ag_ones",
    "ag_rand",
    "ag_randn",
    "ag_sequential",
    "ag_module",
    "ag_train",
    "ag_eval",
    "ag_freeze",
    "ag_unfreeze",
    "ag_cache",
    "ag_augment",
    "ag_dataloader",
    "ag_compile",
    "ag_plans",
    "ag_sample",
    "ag_fit",
    "ag_mlp",
    "ag_tabular",
    "ag_inference",
    "ag_inference_stats",
    "ag_feedforward",
    "ag_state",
    "ag_load_state",
    "ag_save_model",
    "ag_load_model",
    "ag_read_safetensors",
    "ag_write_safetensors",
    "ag_load_pytorch",
    "ag_read_onnx",
    "ag_write_onnx",
    "ag_onnx_values",
    "ag_onnx_cut",
    "ag_kernel",
    "ag_launch",
    "ag_function",
    "ag_objective",
    "ag_profile",
    "ag_sc_dense"
  )
  used <- unlist(lapply(do.call(c, cases), function(case) all.names(body(case$op))))
  exported <- grep("^ag_", getNamespaceExports("vulkgrad"), value = TRUE)
  expect_identical(setdiff(exported, c(used, not_ops)), character())
})

test_that("the table's check fails on a wrong value and on a wrong gradient", {
  x <- list(matrix(c(1, 2, 3)))
  expect_failure(check_op_case(op_case(ag_exp, x, expm1, gradient = FALSE), "value"))
  halved <- op_case(function(x) x * ag_detach(x), x, function(x) x^2)
  expect_error(check_op_case(halved, "gradient"), class = "expectation_failure")
})

test_that("the checks of ops fail on a gradient that is slightly off, huge or not finite", {
  withr::local_seed(1)
  with_gradient_times <- function(factor) {
    doubled <- ag_function(function(x) 2 * x, function(grad, output, x) list(2 * grad * factor))
    op_case(function(x) doubled(x), list(matrix(c(1, 2, 3))), function(x) 2 * x)
  }
  check_op_case(with_gradient_times(1), "right")
  for (factor in list(1.001, 1e30, Inf, c(1, -Inf, 1), NaN)) {
    expect_error(check_op_case(with_gradient_times(factor), "wrong"), class = "expectation_failure")
  }
  for (factor in c(Inf, NaN)) {
    case <- with_gradient_times(factor)
    expect_error(check_large_case(case, "wrong"), class = "expectation_failure")
  }
})

test_that("expect_close() tells apart values that are not finite, and shapes", {
  values <- c(1, Inf, -Inf, NaN)
  for (i in seq_along(values)) {
    for (j in seq_along(values)) {
      outcome <- if (i == j) expect_success else expect_failure
      outcome(expect_close(c(2, values[[i]]), c(2, values[[j]])))
    }
  }
  expect_failure(expect_close(c(1.1, Inf), c(1, Inf)))
  expect_failure(expect_close(5, 1, floor = Inf))
  expect_failure(expect_close(matrix(1, 2, 3), matrix(1, 3, 2)))
  expect_failure(expect_close(rep(1, 6), matrix(1, 3, 2)))
  expect_failure(expect_close(1, c(1, 1)))
  expect_failure(expect_close(NULL, NULL))
  expect_failure(expect_close("1", 1))
})

test_devices("random views of random shapes broadcast and reduce as in base R", {
  for (trial in 1:25) {
    extents <- sample(c(1, 2, 3, 4, 5, 8), sample(2:6, 1), replace = TRUE)
    perm <- sample(length(extents))
    a <- normal(extents)
    b <- normal(ifelse(runif(length(extents)) < 0.4, 1, extents[perm]))
    along <- sample(length(extents), sample(length(extents), 1))
    expected <- broadcasting(`*`)(aperm(a, perm), b)
    product <- aperm(ag_tensor(a), perm) * b
    expect_close(product, expected)
    expect_close(
      ag_sum(product, along = along),
      reduce_along(expected, along, sum),
      floor = sqrt(sum(expected^2))
    )
  }
})
