# Named to run last, so that it sees the messages of all the other tests.
test_that("the validation layer has said nothing", {
  skip_if_not(has_gpu && nzchar(Sys.getenv("VULKGRAD_VALIDATE")), "not validating")
  skip_if_not(gpu_in_use()$backend == "vulkan", "only Vulkan has the layer")
  local_defaults("gpu")
  paths <- ag_device_info()$fast_paths
  expect_true(paths$on[paths$name == "validation"])
  ag_empty_cache()
  expect_identical(.Call(C_validation_messages), character())
})
