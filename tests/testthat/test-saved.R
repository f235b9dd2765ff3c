test_devices("a saved model resumes in a process without a GPU", {
  model <- ag_sequential(ag_embedding(5, 3), ag_batch_norm(3), ag_linear(3, 1, "tanh"))
  optimizer <- optimizer_adam(model$parameters(), 0.1)
  train_step(model, optimizer, 0:4, c(1, 0, 1, 0, 0))
  path <- withr::local_tempfile()
  saveRDS(list(model = model, optimizer = optimizer), path)
  there <- in_new_process(
    env = no_driver,
    bquote({
      saved <- readRDS(.(path))
      loss <- vulkgrad::with_grad_tape(vulkgrad::ag_mse_loss(
        saved$model$forward(0:4),
        c(1, 0, 1, 0, 0)
      ))
      saved$optimizer$step(vulkgrad::backward(loss))
      list(loss$device, vulkgrad::ag_eval(saved$model)$forward(0:4)$data)
    })
  )
  train_step(model, optimizer, 0:4, c(1, 0, 1, 0, 0))
  expect_identical(there[[1]], "cpu")
  expect_close(ag_eval(model)$forward(0:4), there[[2]], 1e-4)
})

test_devices("a copy keeps everything but its id", {
  w <- ag_param(matrix(1:4, 2, dimnames = list(c("a", "b"), NULL)))
  loss <- with_grad_tape(sum(w * w))
  backward(loss)
  copy <- unserialize(serialize(list(w, w, t(w), loss, ag_tensor(factor("z"))), NULL))
  expect_identical(copy[[1]], copy[[2]])
  for (name in c("data", "grad", "device", "dtype", "requires_grad")) {
    expect_identical(copy[[1]][[name]], w[[name]])
  }
  expect_false(copy[[1]]$id == w$id)
  expect_close(copy[[3]], t(w))
  expect_refusal(backward(copy[[4]]), "value", "not recorded")
  expect_identical(levels(copy[[5]]), "z")
})

test_that("a tensor that lost its data, or is from a later format, is an error", {
  x <- ag_tensor(1)
  emptied <- structure(list2env(list(handle = raw())), class = "ag_tensor")
  expect_refusal(emptied + 1, "value", "version = 3")
  assign("handle", replace(get("handle", x)[1:36], 4, as.raw(99)), emptied)
  expect_refusal(emptied + 1, "file", "format 99")
  text <- rawToChar(serialize(x, NULL, ascii = TRUE))
  edited <- function(from, to) unserialize(charToRaw(sub(from, to, text, fixed = TRUE)))
  expect_refusal(edited("19\n6\n13\n1\n1\n", "19\n6\n13\n1\n99\n"), "file", "format 99")
  expect_refusal(edited("13\n2\n1\n1\n", "13\n2\n9\n9\n"), "file", "damaged")
})

test_that("objects of each format open whole", {
  for (version in 1:2) {
    saved <- readRDS(test_path("fixtures", sprintf("format-%d.rds", version)))
    expect_identical(saved$double$data, matrix(c(pi, NaN), dimnames = list(c("a", "b"), NULL)))
    expect_identical(levels(saved$factor)[saved$factor$data], c("v", "u"))
    expect_close(get0(saved$key, envir = saved$grads), saved$gradient)
    expect_close(saved$compiled(ag_tensor(3)), 6)
    batch <- saved$loader$next_batch()
    train_step(saved$model, saved$optimizer, batch$x, batch$y)
    saved$scheduler$step()
    expect_identical(saved$scheduler$get_lr(), saved$next_rate)
    expect_close(ag_eval(saved$model)$forward(0:4), saved$next_prediction, 1e-4)
    expect_close(saved$model$layers[[2]]$running_mean, saved$next_mean, 1e-4)
    expect_length(saved$model$parameters(), 6)
    expect_length(saved$loader$epoch(), saved$loader$n_batches())
    expect_close(saved$networks$image$forward(array(sin(1:18), c(3, 3, 1, 2))), saved$image_output)
    sequence <- matrix(sin(1:12), 4)
    expect_close(saved$networks$sequence$forward(sequence), saved$sequence_output, 1e-4)
    expect_close(saved$halves[[2]], 3.140625, 0)
    saved$half_optimizer$step(backward(with_grad_tape(sum(saved$halves[[1]]))))
    expect_close(saved$halves[[1]], pi - 2^-12, 1e-7)
  }
})

test_that("ops, objectives, stochastic layers and kernels of each format open whole", {
  for (version in 1:2) {
    saved <- readRDS(test_path("fixtures", sprintf("format-%d.rds", version)))
    expect_identical(c(gradient_of(saved$op, -2), saved$op(-2)$data), c(3, 2))
    expect_identical(saved$objective$gr(saved$objective$par), c(a = 3, b = 12))
    expect_close(saved$objective$he(1:2), diag(c(6, 12)))
    expect_identical(saved$objective$fn(1:2), 9)
    layer <- saved$stochastic
    expect_identical(layer$forward(c(0.2, 0.5, 0.9), seed = 1)$data, saved$stochastic_output)
    if (has_gpu) {
      y <- ag_ones(2, "gpu")
      ag_launch(saved$kernel, 1, y, y, 2L, 4)
      expect_identical(c(y$data), c(5, 5))
    }
  }
})
