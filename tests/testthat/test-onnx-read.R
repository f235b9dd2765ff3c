arrays_of <- function(name, side) {
  lapply(read_onnx_arrays(onnx_fixture(name, "data"), side), `attr<-`, "type", NULL)
}

read_net <- function(name, ...) ag_read_onnx(onnx_fixture(name), ...)

for (net in dir(test_path("fixtures", "onnx"))) {
  test_devices(paste(net, "gives PyTorch's results for other sizes, and compiles"), {
    model <- read_net(net)
    inputs <- arrays_of(net, "input")
    found <- predict(model, inputs)
    expect_equal(
      unlist(list(found), use.names = FALSE),
      unlist(arrays_of(net, "output")),
      tolerance = 1e-4
    )
    compiled <- ag_compile(model$forward)
    expect_silent(
      for (i in 1:3) {
        again <- compiled(inputs)
      }
    )
    expect_equal(read_output(again), found, tolerance = 1e-6)
    expect_gt(ag_plans(compiled)$replays, 0)
  })
}

test_that("attention, norms and activations that are spelled out reach our kernels", {
  kernels_of <- function(name) {
    model <- read_net(name)
    profile <- ag_profile(model$forward(arrays_of(name, "input")))
    stats::setNames(profile$calls, profile$kernel)
  }
  for (name in c("attention-old-11", "attention-new-20", "encoder-new-20", "encoder-new-23")) {
    kernels <- kernels_of(name)
    expect_identical(kernels[["attention"]], 1 + startsWith(name, "attention"), label = name)
    expect_true(all(c("layer_norm", "map(pnorm, multiply)") %in% names(kernels)), label = name)
    expect_false("softmax" %in% names(kernels))
  }
  expect_true("conv2d(add, relu)" %in% names(kernels_of("cnn-old-11")))
  expect_true("recurrent" %in% names(kernels_of("lstm-old-14")))
  expect_true("recurrent" %in% names(kernels_of("gru-old-11")))
})

test_that("fused attention is the plain one, also for a query that sees no key", {
  withr::local_seed(1)
  x <- array(rnorm(24), c(3, 4, 2))
  for (low in c(-3e38, -1e4, -2)) {
    bias <- matrix(c(0, low, 0, low, rep(low, 4), numeric(8)), 4)
    nodes <- list(
      onnx_step("k", "Transpose", "x", perm = c(0L, 2L, 1L)),
      onnx_step("s", "MatMul", "x", "k"),
      onnx_step("b", "Constant", value = tensor_message(bias, c(4, 4), "F32")),
      onnx_step("t", "Add", "b", "s"),
      onnx_step("p", "Softmax", "t"),
      onnx_step("y", "MatMul", "p", "x")
    )
    model <- ag_read_onnx(local_onnx(nodes, shape = list("batch", 4, 3)), dtype = "f64")
    expect_identical(operators_in(model), c("Transpose", "Constant", "FusedAttention"))
    scores <- crossprod(x[, , 2]) + bias
    shares <- proportions(exp(sweep(scores, 2, apply(scores, 2, max))), 2)
    expect_equal(predict(model, x)[, , 2], x[, , 2] %*% shares)
  }
})

test_that("the parameters are PyTorch's, and no constant is among them", {
  for (name in c("attention-old-11", "attention-new-20")) {
    expect_identical(count_parameters(read_net(name)), 20 * 8 + 9 * 24 + 16)
  }
  expect_identical(count_parameters(read_net("lstm-old-14")), 2 * 12 * (8 + 11) + 7)
  expect_true(all(
    c("words.weight", "norm.bias") %in% names(read_net("attention-new-20")$parameters())
  ))
  expect_length(model_buffers(read_net("cnn-old-11")), 2)
})

test_that("equal weights that the file stores once are trained apart", {
  nodes <- list(
    onnx_step("second", "Identity", "first"),
    onnx_step("scaled", "Mul", "x", "first"),
    onnx_step("y", "Add", "scaled", "second")
  )
  model <- ag_read_onnx(local_onnx(nodes, list(first = c(1, 1, 1))))
  optimizer_sgd(model, 0.5)$step(backward(with_grad_tape(sum(model$forward(2:4)))))
  expect_equal(lapply(ag_state(model), c), list(first = 1 - 2:4 / 2, second = rep(0.5, 3)))
})

test_devices("a model trains, with its batch norm, and a frozen backbone does not", {
  x <- array(rnorm(13 * 13 * 3 * 16), c(13, 13, 3, 16))
  y <- factor(rep(c("a", "b"), 8))
  x[, , , y == "a"] <- x[, , , y == "a"] + 1
  fit <- function(model) {
    optimizer <- optimizer_adam(model, 0.03)
    expect_silent(ag_fit(
      model,
      x,
      y,
      ag_softmax_cross_entropy_loss,
      optimizer,
      12,
      verbose = FALSE
    ))
  }
  model <- read_net("cnn-new-20")
  before <- ag_state(model)
  losses <- fit(model)$loss
  expect_lt(losses[[12]], losses[[1]] / 2)
  expect_false(any(mapply(identical, ag_state(model), before)))

  values <- ag_onnx_values(model)
  backbone <- ag_freeze(ag_onnx_cut(model, values$name[values$operator == "BatchNormalization"]))
  before <- ag_state(backbone)
  losses <- fit(ag_sequential(backbone, ag_linear(5, 2)))$loss
  expect_lt(losses[[12]], losses[[1]])
  expect_identical(ag_state(backbone), before)
  expect_true(all(vapply(model$parameters(), function(p) p$requires_grad, NA)))
})

test_that("dropout acts only in training mode", {
  withr::local_seed(1)
  model <- ag_read_onnx(local_onnx(list(onnx_step("y", "Dropout", "x", "rate")), list(rate = 0.75)))
  x <- matrix(1, 3, 400)
  expect_close(model$forward(x), x)
  expect_setequal(c(ag_train(model)$forward(x)$data), c(0, 4))
})

test_that("values are listed with their shapes, and a model ends at any of them", {
  model <- read_net("cnn-old-11")
  x <- arrays_of("cnn-old-11", "input")[[1]]
  values <- ag_onnx_values(model, x)
  expect_identical(ag_onnx_values(model)$shape[[1]], "7 x 7 x 4 x 1")
  found <- predict(ag_onnx_cut(model, values$name), x)
  expect_identical(
    vapply(found, function(out) format_dim(dim(out)), ""),
    with(values, setNames(shape, name))
  )
  expect_identical(predict(read_net("cnn-old-11", outputs = values$name[[2]]), x), found[[2]])
  expect_identical(count_parameters(ag_onnx_cut(model, values$name[[1]])), 4 * 28)
  expect_error(
    ag_onnx_cut(model, "none"),
    "no value named \"none\"",
    class = "vulkgrad_value_error"
  )
  expect_true(all(is.na(ag_onnx_values(read_net("gru-old-11"))$shape)))
})

test_devices("a model is saved whole, moves, and is served", {
  inputs <- stats::setNames(arrays_of("encoder-new-20", "input"), c("ids", "mask"))
  model <- read_net("encoder-new-20", device = "cpu")
  wanted <- predict(model, inputs)
  expect_length(wanted, 2)
  path <- withr::local_tempfile()
  ag_save_model(model, path)
  copies <- list(unserialize(serialize(model, NULL)), ag_load_model(path))
  for (copy in copies) {
    expect_equal(
      predict(ag_to_device(copy, device), rev(inputs), batch_size = 2),
      wanted,
      tolerance = 1e-4
    )
  }
  engine <- ag_inference(model, list(ids = NA, mask = NA), device = device)
  for (i in 1:3) {
    expect_equal(predict(engine, inputs), wanted, tolerance = 1e-4)
  }
})

test_that("a layer that this version saved opens whole", {
  saved <- readRDS(test_path("fixtures", "onnx-layers-2.rds"))
  for (name in names(saved$layers)) {
    found <- predict(saved$layers[[name]], arrays_of(name, "input"))
    expect_equal(
      unlist(list(found), use.names = FALSE),
      unlist(arrays_of(name, "output")),
      tolerance = 1e-4
    )
  }
  model <- ag_load_model(test_path("fixtures", "onnx-model-2.rds"))
  expect_equal(
    predict(model, arrays_of("cnn-old-11", "input")),
    arrays_of("cnn-old-11", "output")[[1]],
    tolerance = 1e-4
  )
})

test_that("one sample needs no batch, and only a batch is cut up", {
  x <- arrays_of("cnn-new-20", "input")[[1]]
  model <- read_net("cnn-new-20")
  expect_close(predict(model, x[, , , 2], batch_size = 2), predict(model, x)[, 2])
  expect_identical(
    dim(predict(read_net("gru-old-11"), array(1, c(3, 2, 5)), batch_size = 2)),
    c(1L, 5L)
  )
  nodes <- list(onnx_step("y", "CumSum", "x", "axis"))
  running <- ag_read_onnx(local_onnx(nodes, list(axis = 0L), list("time", 1)))
  expect_close(predict(running, t(rep(1, 600))), t(1:600))
})

test_that("an input that does not fit is refused by name", {
  model <- read_net("attention-old-11")
  ids <- matrix(0:3, 4)
  expect_error(predict(model, ids), "a list of `ids`, `mask`", class = "vulkgrad_value_error")
  expect_error(predict(model, list(ids = ids, masks = ids)), "has `ids`, `masks`")
  expect_error(
    predict(model, list(ids + 20, ids)),
    "Gather.*`indices`",
    class = "vulkgrad_index_error"
  )
  expect_error(predict(model, list(ids + 0.5, ids)), "`ids`.*whole", class = "vulkgrad_error")
  expect_error(
    predict(read_net("cnn-old-11"), array(0, c(2, 3, 13, 13))),
    "must be 13 x 13 x 3 x batch",
    class = "vulkgrad_shape_error"
  )
  expect_output(print(model), "input ids: length x batch")
})

test_that("the merged ones and zeros of an untrained batch norm are trained apart", {
  nodes <- list(onnx_step("y", "BatchNormalization", "x", "scale", "shift", "shift", "scale"))
  model <- ag_train(ag_read_onnx(local_onnx(nodes, list(scale = c(1, 1, 1), shift = numeric(3)))))
  ours <- ag_batch_norm(3)
  x <- normal(3, 8) + 2
  for (each in list(model, ours)) {
    loss <- with_grad_tape(sum((each$forward(x) - x)^2))
    optimizer_sgd(each, 0.01)$step(backward(loss))
  }
  expect_setequal(names(model$parameters()), c("scale", "shift"))
  expect_close(predict(model, x), predict(ours, x), 1e-4)
})

test_that("what standardizes the input, or only fills in for a weight, is not trained", {
  nodes <- list(
    onnx_step("centred", "Sub", "x", "mu"),
    onnx_step("scaled", "Div", "centred", "sd"),
    onnx_step("y", "LayerNormalization", "scaled", "val_3", "norm.bias")
  )
  weights <- list(mu = 1:3 / 2, sd = 3:1 / 2, val_3 = c(1, 1, 1), norm.bias = numeric(3))
  expect_named(ag_read_onnx(local_onnx(nodes, weights))$parameters(), "norm.bias")
})

test_that("a model for one sample takes a batch though its outputs' extents are unknown", {
  model <- ag_read_onnx(local_onnx(list(onnx_step("13", "Neg", "x")), shape = list(1, 3)))
  model$.graph$outputs[[1]][c("shape", "labels")] <- list(c(NA, 3), c("Neg_dim_0", ""))
  x <- normal(3, 5)
  expect_close(predict(model, x), -x)
  path <- withr::local_tempfile()
  ag_write_onnx(model, path, x)
  expect_identical(output_names(ag_read_onnx(path)$.graph), "13")
})
