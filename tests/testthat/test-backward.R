test_devices("a tensor used twice gets its gradient once, and calls add up", {
  w <- ag_param(2)
  grads <- backward(with_grad_tape(w * w))
  expect_identical(w$grad, matrix(4))
  with_grad_tape({
    middle <- 3 * w
    loss <- middle + middle
  })
  later <- backward(loss)
  expect_identical(w$grad, matrix(10))
  expect_identical(get0(as.character(w$id), envir = grads), matrix(4))
  expect_identical(as.list(later), structure(list(matrix(6)), names = w$id))
  expect_null(middle$grad)
  expect_close(middle, 6)
})

test_devices("a loss must be 1 x 1, recorded and unspent", {
  w <- ag_param(1:2)
  expect_refusal(backward(with_grad_tape(w * w)), "shape", "2 x 1")
  expect_refusal(backward(sum(w)), "value", "not recorded")
  expect_refusal(backward(1), "type")
  loss <- with_grad_tape(sum(exp(w)))
  backward(loss, retain = TRUE)
  backward(loss)
  expect_close(w$grad, 2 * exp(1:2))
  expect_refusal(backward(loss), "value", "spent")
})

test_devices("backward() may be called while the tape runs", {
  w <- ag_param(3)
  with_grad_tape({
    early <- w * w
    for (i in 1:3) {
      backward(w * i)
    }
    expect_refusal(backward(early + w), "value", "spent")
  })
  expect_close(w$grad, 6)
})

test_devices("tapes nest, and can be suspended", {
  w <- ag_param(3)
  v <- ag_param(5)
  loss <- with_grad_tape({
    square <- w * w
    backward(with_grad_tape(v * square))
    square * w + ag_no_grad(w * w) + ag_detach(w)
  })
  expect_close(v$grad, 9)
  expect_null(w$grad)
  backward(loss)
  expect_close(w$grad, 27)
})

test_devices("the tape keeps the values that it saw", {
  w <- ag_param(3)
  x <- ag_tensor(2)
  optimizer <- optimizer_sgd(list(w), lr = 1)
  loss <- with_grad_tape(w * w * x)
  optimizer$step(backward(loss, retain = TRUE))
  x$data <- 100
  ag_free(x)
  expect_close(get0(as.character(w$id), envir = backward(loss)), 12)
})

test_devices("frozen parameters get no gradient", {
  layer <- ag_linear(2, 2)
  layer$W$requires_grad <- FALSE
  grads <- backward(with_grad_tape(sum(layer$forward(1:2))))
  expect_identical(ls(grads), as.character(layer$b$id))
  expect_null(layer$W$grad)
})

test_that("a long tape needs no deep recursion", {
  w <- ag_param(1)
  loss <- with_grad_tape(Reduce(function(total, i) total + w, 1:10000, w))
  backward(loss)
  expect_close(w$grad, 10001, 0)
})

test_devices("ag_gradcheck() tells right gradients from wrong", {
  w <- ag_param(normal(2, 3))
  expect_output(expect_true(ag_gradcheck(function(i) sum(tanh(i$w)^2), list(w = w))), "PASS w")
  wrong <- function(i) sum(i$w * ag_detach(i$w))
  expect_output(expect_false(ag_gradcheck(wrong, list(w = w), verbose = TRUE)), "FAIL w.*element")
  expect_silent(expect_false(ag_gradcheck(
    function(i) sum(ag_detach(i$w)),
    list(w = w),
    quiet = TRUE
  )))
  expect_refusal(ag_gradcheck(sum, list(x = ag_tensor(1))), "value")
})

test_devices("ag_gradcheck() takes a model's own parameters and leaves all as it was", {
  model <- ag_sequential(
    ag_linear(3, 4, "tanh"),
    ag_batch_norm(4),
    ag_dropout(0.3),
    ag_linear(4, 2)
  )
  x <- ag_param(normal(3, 6))
  before <- weights_of(model)
  loss <- function(inputs) ag_softmax_cross_entropy_loss(model$forward(x), c(0, 1, 1, 0, 1, 0))
  expect_true(ag_gradcheck(loss, c(model$parameters(), x = x), quiet = TRUE))
  expect_identical(weights_of(model), before)
  expect_identical(list(x$device, x$dtype, x$grad), list(device, "f32", NULL))
  expect_identical(model$layers[[2]]$running_mean, matrix(0, 4))
})

test_devices("failing calls leak no defaults and no tape", {
  w <- ag_param(1)
  expect_error(with_grad_tape(ag_no_grad(stop("no"))), "no")
  expect_error(
    ag_gradcheck(function(i) if (i$w$dtype == "f64") stop("no") else i$w * 2, list(w = w)),
    "no"
  )
  expect_identical(list(ag_default_device(), ag_default_dtype()), list(device, "f32"))
  out <- w * 2
  expect_identical(list(out$requires_grad, out$dtype, out$device), list(FALSE, "f32", device))
})

test_that("an error names the call that the user wrote", {
  call_of <- function(code) conditionCall(tryCatch(code, error = identity))
  x <- ag_tensor(1:3)
  layer <- ag_linear(2, 2)
  expect_identical(call_of(ag_relu(ag_matmul(x, x))), quote(ag_matmul(x, x)))
  expect_identical(call_of(x + 1:2), quote(x + 1:2))
  expect_identical(call_of(x[9, ]), quote(x[9, ]))
  expect_identical(call_of(layer$forward(x)), quote(layer$forward(x)))
  expect_identical(call_of(ag_linear(0, 1)), quote(ag_linear(0, 1)))
  expect_identical(call_of(ag_tensor(iris)), quote(ag_tensor(iris)))
  expect_identical(call_of(ag_detach(iris)), quote(ag_detach(iris)))
})
