# These need CUDA with cuBLASLt, or tools/with-mock-cuda.
skip_if_not(has_gpu, "no GPU")
local_defaults("gpu")
paths <- ag_device_info()$fast_paths
skip_if_not(all(paths$on[paths$name %in% c("cublas", "tensor_cores_bf16")]), "no cuBLASLt")
withr::local_envvar(VULKGRAD_CUBLAS = "1")

# Every sum of these is exact, in bf16 too.
signs <- function(...) array(sample(-1:1, prod(...), TRUE), c(...))

test_that("the library's products are exact in every form, also of lines that are not aligned", {
  forms_of <- function(x) list(ag_tensor(x), t(ag_tensor(t(x))), ag_tensor(rbind(9, x))[-1, ])
  for (dtype in c("f16", "bf16")) {
    local_defaults("gpu", dtype)
    for (size in list(c(24, 40, 16), c(8, 13, 1), c(16, 1, 21))) {
      a <- signs(size[1:2])
      b <- signs(size[2:3])
      for (left in forms_of(a)) {
        for (right in forms_of(b)) {
          expect_identical(ag_matmul(left, right)$data, a %*% b)
        }
      }
      bias <- signs(size[[1]], 1)
      expect_identical(affine(ag_tensor(a), b, bias, NULL)$data, a %*% b + c(bias))
    }
  }
})

test_that("it takes batches, in which a factor may be shared", {
  local_defaults("gpu", "bf16")
  a <- signs(16, 11, 3)
  for (b in list(signs(11, 5, 3), signs(11, 5, 1))) {
    expect_identical(ag_matmul(ag_tensor(a), b)$data, batched_product(a, b))
  }
})

test_that("a plan leaves the library's products as they are, and so keeps their bits", {
  local_defaults("gpu", "bf16")
  expect_equals_eager(function(prepare) {
    model <- ag_sequential(ag_linear(3, 16), ag_activation("tanh"), ag_linear(16, 2))
    steps(prepare(stepper(model, optimizer_adam(model))))
  })
  a <- ag_tensor(signs(16, 8))
  kernels <- function(wish) {
    withr::local_envvar(VULKGRAD_CUBLAS = wish)
    compiled <- ag_compile(function(b) exp(ag_matmul(a, b)))
    compiled(t(a))
    grep("matmul", ag_profile(compiled(t(a)))$kernel, value = TRUE)
  }
  expect_identical(kernels("1"), "matmul")
  expect_match(kernels("0"), "matmul(", fixed = TRUE)
})

test_that("a product that the library refuses runs on our own kernels", {
  local_defaults("gpu", "bf16")
  withr::local_envvar(MOCK_CUBLAS_REFUSES = "1")
  a <- signs(32, 7)
  expect_identical(ag_matmul(ag_tensor(a), t(a))$data, tcrossprod(a))
})
