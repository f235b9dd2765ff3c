test_devices("a tensor holds what it was given", {
  data <- array(as.numeric(1:24), 2:4, dimnames = list(c("a", "b"), NULL, NULL))
  x <- ag_tensor(data)
  expect_identical(x$data, data)
  expect_identical(
    list(x$device, x$dtype, x$requires_grad, x$grad),
    list(device, "f32", FALSE, NULL)
  )
  expect_identical(
    list(dim(x), length(x), as.numeric(x), x[["data"]]),
    list(2:4, 24L, c(data), data)
  )
  expect_identical(
    ag_tensor(c(u = 1, v = 2))$data,
    matrix(c(1, 2), dimnames = list(c("u", "v"), NULL))
  )
  expect_false(x$id == ag_tensor(1)$id)
  large <- normal(1100, 2000)
  expect_identical(ag_tensor(large)$data, large)
})

test_devices("values come back whole on either side of each way to transfer them", {
  for (count in c(383:385, 767:769, 4095:4097, 2^14 + 1, 2^19 + -1:1, 2^20 + 3)) {
    values <- matrix(sample(255L, count, TRUE))
    expect_identical((ag_tensor(values + 0) + 1)$data, values + 1)
    expect_identical(ag_tensor(values, dtype = "i32")$data, values)
  }
})

test_devices("NA is never read as a number", placements = full_placements, {
  for (data in list(c(1L, NA), c(TRUE, NA), c(1, NA))) {
    expect_identical(is.nan(as.numeric(ag_tensor(data))), c(FALSE, TRUE))
    expect_close(ag_tensor(0) + data[[2]], NaN)
    expect_refusal(ag_tensor(data, dtype = "i32"), "value", "NA at position 2")
  }
  expect_refusal(ag_tensor(factor(c("a", NA))), "value")
  expect_refusal(ag_cast(ag_tensor(NaN), "i32"), "value")
})

test_devices("casts and moves keep values and gradients", {
  expect_identical(ag_cast(ag_tensor(c(1.9, -1.9)), "i32")$data, matrix(c(1L, -1L)))
  expect_refusal(ag_cast(ag_tensor(3e9), "i32"), "value")
  expect_refusal(ag_tensor(0.5, dtype = "i32"), "value")
  expect_close(gradient_of(function(x) ag_cast(ag_to_device(x, "cpu"), "f64")^2, 3), 6)
  p <- ag_param(1, "cpu")
  moved <- ag_to_device(p, device)
  expect_identical(identical(moved, p), device == "cpu")
  expect_true(moved$requires_grad)
  coded <- ag_to_device(ag_tensor(factor(c("y", "x")), "cpu"), device)
  expect_identical(list(coded$dtype, levels(coded), c(coded$data)), list("i32", c("x", "y"), 2:1))
})

test_devices("assigning $data changes the tensor and nothing taken from it", {
  x <- ag_param(matrix(1:4, 2))
  alias <- x
  earlier <- list(x$data, t(x), ag_detach(x))
  x$data[1, 1] <- 9
  expect_close(alias, matrix(c(9, 2:4), 2))
  for (value in earlier) {
    expect_close(value[1, 1], 1)
  }
  expect_identical(x$device, device)
  expect_refusal(x$data <- "a", "type")
  expect_refusal(x$device <- "cpu", "value")
  expect_refusal(x$grad <- 1:3, "shape")
  x$grad <- matrix(1, 2, 2)
  x$data <- 1:3
  expect_null(x$grad)
})

test_devices("a freed tensor is an error to use, and its views live on", {
  x <- ag_tensor(1:4)
  view <- t(x)
  ag_free(x)
  expect_refusal(x + 1, "value", "ag_free")
  expect_refusal(x$data, "value")
  expect_output(print(x), "released")
  expect_close(view, 1:4)
})

test_devices("bad data is refused", {
  for (data in list("a", NULL, list(1), sum, 1i, iris, as.raw(1))) {
    expect_refusal(ag_tensor(data), "type", "`data`")
  }
  expect_refusal(ag_tensor(array(0, rep(1, 7))), "shape")
  expect_refusal(ag_tensor(1, dtype = "f8"), "value")
  expect_refusal(ag_param(1, dtype = "i32"), "type")
  expect_refusal(ag_zeros(-1), "value")
  expect_refusal(ag_zeros(c(1e6, 1e6)), "memory", "limit")
  expect_refusal(ag_add(ag_zeros(c(65536, 1)), ag_zeros(c(1, 65536))), "memory", "limit")
})

test_devices("tensors print and compare", {
  x <- ag_param(array(1:400, c(10, 10, 4)))
  expect_output(
    print(x),
    sprintf("ag_tensor 10 x 10 x 4, f32, %s, requires_grad = TRUE.*56.*364 more", device)
  )
  expect_output(str(list(x = x)), "ag_tensor 10 x 10 x 4.* 1 2 3 4 5 ...")
  expect_output(print(ag_zeros(c(2, 2, 0))), "2 x 2 x 0")
  expect_true(all.equal(x, ag_detach(x)))
  expect_true(all.equal(x, x$data))
  expect_type(all.equal(x, x + 1), "character")
})

test_that("Philox matches its published test vector", {
  words <- c(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8)
  expect_identical(
    c(.Call(C_uniform, 4, "cpu", "f64", c(0L, 0L))$data),
    (words %/% 512 + 0.5) / 2^23
  )
})

test_devices("random tensors follow the seed and their distributions", {
  draw <- function(device) {
    withr::with_seed(3, list(ag_rand(c(101, 99), device)$data, ag_randn(9999, device)$data))
  }
  here <- draw(device)
  expect_identical(here, draw(device))
  expect_identical(here[[1]], draw("cpu")[[1]])
  expect_close(here[[2]], draw("cpu")[[2]])
  expect_gt(suppressWarnings(ks.test(c(here[[1]]), "punif"))$p.value, 0.01)
  expect_gt(suppressWarnings(ks.test(c(here[[2]]), "pnorm"))$p.value, 0.01)
  expect_false(identical(ag_rand(4)$data, ag_rand(4)$data))
})
