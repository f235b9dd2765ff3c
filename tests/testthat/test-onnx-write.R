rewritten <- function(model, example, ...) {
  path <- withr::local_tempfile()
  ag_write_onnx(model, path, example, ...)
  ag_read_onnx(path)
}

expect_same_results <- function(read, case, batch, label, tolerance = 1e-4) {
  x <- case$input(batch)
  found <- parts_in(predict(read, as_file_inputs(x)))
  wanted <- parts_in(case$run(x))
  expect_length(found, length(wanted))
  Map(expect_close, found, wanted, tolerance, label = label)
}

signature_of <- function(read, side = "inputs") {
  values <- .subset2(read, ".graph")[[side]]
  vapply(values, function(x) paste(x$name, x$type, declared_label(x)), "")
}

expect_unwritable <- function(model, why, example = normal(3, 5), ...) {
  path <- withr::local_tempfile()
  error <- expect_error(
    ag_write_onnx(model, path, example, ...),
    why,
    class = "vulkgrad_unsupported_error"
  )
  expect_s3_class(error, "vulkgrad_file_error")
  expect_false(file.exists(path))
}

test_that("random nets come back with the same results, parameters and gradients", {
  withr::local_seed(1)
  cases <- random_written_cases(12)
  for (i in seq_along(cases)) {
    case <- cases[[i]]
    read <- rewritten(case$model, case$input(2))
    expect_same_results(read, case, 9, paste("net", i))
    own <- case$model$parameters()
    expect_setequal(names(read$parameters()), names(own))
    x <- case$input(3)
    weights <- normal(dim(case$run(x)))
    for (model in list(ag_eval(case$model), read)) {
      backward(with_grad_tape(sum(model$forward(ag_tensor(x)) * weights)))
    }
    gradients <- function(model) unlist(lapply(model$parameters()[names(own)], function(w) w$grad))
    expect_close(gradients(read), gradients(case$model), 1e-3, label = paste("net", i))
  }
})

test_that("users' code follows the batch", {
  withr::local_seed(1)
  cases <- handmade_written_cases()
  for (name in names(cases)) {
    case <- cases[[name]]
    expect_same_results(rewritten(case$model, case$input(2)), case, 11, name)
  }
})

test_that("every op is written or refused by name", {
  cases <- do.call(c, op_cases())
  lacking <- character()
  for (name in names(cases)) {
    case <- cases[[name]]
    inputs <- unname(case$inputs)
    tryCatch(
      {
        found <- rewritten(on_list(case$op), inputs, dynamic = FALSE)$forward(inputs)
        expect_close(c(found$data), c(do.call(case$reference, inputs)), 1e-4, label = name)
      },
      vulkgrad_unsupported_error = function(error) {
        lacking <<- c(lacking, error$lacking %||% conditionMessage(error))
      }
    )
  }
  special <- c("lgamma", "gamma", "digamma", "polygamma", "log_pnorm", "log1pmx")
  expect_identical(setdiff(lacking, c(special, lacking_labels)), character())
})

test_that("fused layers are operators of the file, and reach our kernels again", {
  withr::local_seed(1)
  kernels <- function(model, x) ag_profile(predict(model, x))$kernel
  images <- ag_sequential(
    ag_conv(2, 4, 3),
    ag_batch_norm(4),
    ag_relu,
    ag_group_norm(2, 4),
    ag_pool(),
    ag_flatten(),
    ag_linear(16, 2)
  )
  read <- rewritten(images, normal(6, 6, 2, 1))
  wanted <- c("Conv", "BatchNormalization", "InstanceNormalization", "MaxPool", "Gemm")
  expect_identical(intersect(operators_in(read), wanted), wanted)
  expect_identical(signature_of(read), "input F32 6 x 6 x 2 x batch")
  expect_identical(signature_of(read, "outputs"), "output F32 2 x batch")
  expect_identical(names(model_buffers(read)), names(model_buffers(images)))
  expect_true(images$training)

  block <- ag_transformer_block(4, 2, causal = TRUE)
  read <- rewritten(ag_sequential(ag_lstm(2, 4), ag_gru(4, 4), block), normal(2, 3))
  wanted <- c("LSTM", "GRU", "LayerNormalization", "FusedAttention", "Gelu")
  expect_identical(intersect(operators_in(read), wanted), wanted)
  fused <- c("recurrent", "layer_norm", "attention")
  expect_identical(intersect(fused, kernels(read, normal(2, 3, 2))), fused)
})

test_that("inputs and outputs have their names, and ids are integers", {
  withr::local_seed(1)
  case <- handmade_written_cases()$parts
  read <- rewritten(case$model, case$input(1))
  expect_identical(signature_of(read), c("user I64 1 x batch", "price F32 1 x batch"))
  expect_identical(signature_of(read, "outputs"), c("mean F32 2 x batch", "price.1 F32 1 x batch"))
  words <- ag_embedding(5, 2)
  expect_match(signature_of(rewritten(words, matrix(c(0, 4), 1))), "I64")
  expect_match(signature_of(rewritten(ag_linear(2, 2), matrix(1:4, 2))), "F32")
  mixed <- function(x) words$forward(x[1, ]) * x[2, ]
  expect_match(signature_of(rewritten(mixed, matrix(c(0, 0.5)))), "F32")
  expect_identical(names(rewritten(mixed, matrix(c(0, 0.5)))$parameters()), "words_weight")
})

test_that("a model that was read is written again", {
  for (name in c("cnn-old-11", "encoder-new-23", "lstm-old-14", "unet-new-21")) {
    model <- ag_read_onnx(onnx_fixture(name))
    x <- lapply(read_onnx_arrays(onnx_fixture(name, "data"), "input"), `attr<-`, "type", NULL)
    wanted <- lapply(read_onnx_arrays(onnx_fixture(name, "data"), "output"), c)
    read <- rewritten(model, x, dynamic = !startsWith(name, "lstm"))
    expect_close(unlist(predict(read, x)), unlist(wanted), 1e-4, label = name)
    expect_setequal(names(read$parameters()), names(model$parameters()))
  }
})

test_that("a model that was read for one sample gets a batch of any size", {
  withr::local_seed(1)
  model <- ag_read_onnx(onnx_fixture("fixed-new-20"))
  extents <- rev(.subset2(model, ".graph")$inputs[[1]]$shape[-1])
  read <- rewritten(model, normal(extents, 1))
  expect_match(signature_of(read), "batch$")
  x <- normal(extents, 5)
  expect_close(predict(read, x), predict(model, x), 1e-4)

  centred <- rewritten(function(x) x - mean(x), normal(3, 1), dynamic = FALSE)
  expect_unwritable(centred, "other results", normal(3, 1))
})

test_that("a model is written from any device and dtype", {
  withr::local_seed(1)
  placements <- list(c("cpu", "f64"), c("cpu", "bf16"), if (ag_gpu_available()) c("gpu", "f16"))
  for (placement in without_null(placements)) {
    case <- with_placement(placement, {
      words <- ag_embedding(300, 2, keep_shape = TRUE)
      model <- ag_sequential(words, ag_batch_norm(2), ag_linear(2, 2, "tanh"))
      written_case(model, function(n) drawn_ids(257:299, 2, n))
    })
    read <- rewritten(case$model, case$input(1))
    expect_identical(signature_of(read, "outputs"), "output F32 2 x 2 x batch")
    expect_same_results(read, case, 3, toString(placement), 0.03)
  }
  model <- with_placement(c("cpu", "f64"), ag_linear(3, 2, "softplus"))
  expect_same_results(rewritten(model, normal(3, 1), double = TRUE), written_case(model, 3), 2, "")
  x <- normal(3, 4)
  expect_close(predict(rewritten(model, x, double = TRUE), x), predict(model, x), 1e-14)
})

test_that("what a file cannot follow is refused", {
  withr::local_seed(1)
  expect_unwritable(function(x) solve(ag_matmul(x, t(x))) + chol(exp(x[1])), "solve.*chol")
  expect_unwritable(lgamma, "lgamma")
  expect_unwritable(function(x) x + ag_rand(dim(x)), "random numbers")
  expect_unwritable(function(x) x * stats::runif(1), "random numbers", dynamic = FALSE)
  expect_unwritable(function(x) if (as.numeric(x[1]) > 0) x else -x, "reads the value")
  expect_unwritable(function(x) tryCatch(x * x$data, error = function(e) x), "reads the value")
  expect_unwritable(function(x) x[x > 0], "reads the value")
  expect_unwritable(function(x) unserialize(serialize(x, NULL)), "a constant changes")
  by_sample <- function(x) Reduce(`+`, lapply(seq_len(ncol(x)), function(i) x[, i]))
  expect_unwritable(by_sample, "operations change")
  expect_unwritable(function(x) x / sqrt(ncol(x)), "a constant changes")
  expect_unwritable(function(x) x[, seq_len(ncol(x) %/% 2)], "an extent changes")
  expect_unwritable(function(x) x + matrix(1:15, 3), "fails on a batch of 3")
  expect_unwritable(function(x) if (ncol(x) == 1) -x else x, "other results .* 3 x 1")
  expect_unwritable(function(x) x[, seq_len(min(ncol(x), 8))], "other results", normal(3, 9))
  expect_unwritable(function(x) x / max(ncol(x), 50), "other results")
  expect_unwritable(function(x) if (ncol(x) == 2) -x else x, "other results", matrix(0, 3, 1))
  wide <- ag_param(0)
  prim_assign(wide, prim_expand(ag_zeros(1), c(2^15, 2^14)))
  expect_unwritable(ag_module(function(self, x) stop("It ran."), w = wide), "2.0 GiB")
  expect_null(state$trace)
})

test_that("a failure leaves an earlier file whole, and bad input is named", {
  path <- withr::local_tempfile(lines = "earlier")
  expect_error(ag_write_onnx(lgamma, path, 1), class = "vulkgrad_unsupported_error")
  expect_identical(readLines(path), "earlier")
  expect_error(ag_write_onnx(exp, path), "`example`", class = "vulkgrad_value_error")
  expect_error(ag_write_onnx(exp, path, iris), "data frame", class = "vulkgrad_type_error")
  expect_error(ag_write_onnx(exp, path, matrix(0, 2, 0)), "one sample", class = "vulkgrad_error")
  expect_error(ag_write_onnx(function(x) "a", path, 1), "must give", class = "vulkgrad_type_error")
  expect_error(ag_write_onnx(identity, path, list(a = 1)), "both named `a`")
})
