relu <- list(onnx_step("y", "Relu", "x"))
scaling <- list(onnx_step("y", "Mul", "x", "w"))

external <- function(...) {
  entries <- Map(function(key, value) list(key = key, value = value), names(list(...)), list(...))
  list(dims = 3, data_type = 1, data_location = 1, external_data = unname(entries))
}

test_that("all that a model lacks is named when it is read, unless it is cut before that", {
  nodes <- list(
    onnx_step("a", "Relu", "x"),
    onnx_step("b", "NonMaxSuppression", "a"),
    c(onnx_step("c", "Relu", "b"), domain = "org.example"),
    onnx_step("d", "Pad", "c", mode = "mirror", layout = 1L),
    onnx_step("e", "Cast", "d", to = 8L),
    onnx_step("f", "LSTM", "e", activations = c("Relu", "Tanh", "Tanh")),
    onnx_step("g", "Weight", "f"),
    onnx_step("h", "Relu", "g", "g")
  )
  path <- local_onnx(nodes)
  error <- expect_error(
    ag_read_onnx(path),
    "NonMaxSuppression; ",
    class = "vulkgrad_unsupported_error"
  )
  expect_identical(
    error$lacking,
    c(
      "NonMaxSuppression",
      "org.example.Relu",
      "Pad with mode = mirror",
      "Pad with layout",
      "Cast with the type STRING",
      "LSTM with other activations",
      "Weight",
      "Relu with so many inputs"
    )
  )
  expect_close(predict(ag_read_onnx(path, "a"), -1:1), c(0, 0, 1))
  expect_warning(
    ag_read_onnx(local_onnx(relu, opset = 99)),
    "opset 99",
    class = "vulkgrad_file_warning"
  )
})

test_that("a file that is cut anywhere is refused", {
  bytes <- readBin(onnx_fixture("cnn-old-11"), "raw", 1e5)
  path <- withr::local_tempfile()
  for (size in unique(c(0:40, seq(1, length(bytes) - 1, 23), length(bytes) - 1:20))) {
    writeBin(bytes[seq_len(size)], path)
    expect_error(ag_read_onnx(path), "not a sound ONNX file", class = "vulkgrad_file_error")
  }
})

test_that("a graph that is out of order, or whose weights do not fill their shape, is refused", {
  refused <- function(why, ...) {
    expect_error(ag_read_onnx(local_onnx(...)), why, class = "vulkgrad_file_error")
  }
  refused("uses `y` before", list(onnx_step("z", "Relu", "y"), relu[[1]]))
  refused("makes `y` twice", c(relu, relu))
  refused("do not fill", scaling, list(w = tensor_message(1:2, 3, "F32")))
  refused("under 2\\^31", scaling, list(w = tensor_message(1, c(2^20, 2^20), "F32")))
  deep <- list(name = "g")
  for (i in 1:22) {
    deep <- list(node = list(list(op_type = "If", attribute = list(list(type = 5, g = deep)))))
  }
  refused("nested more than 64", list(c(deep$node[[1]], output = "y")))
})

test_that("weights in another file must lie within it, and it within the model's folder", {
  read_with <- function(...) {
    path <- local_onnx(scaling, list(w = external(...)))
    dir.create(file.path(dirname(path), "sub"))
    writeBin(c(9, 2, 3, 4), file.path(dirname(path), "sub", "w\u00e9 1.data"), 4, endian = "little")
    file.symlink(outside, file.path(dirname(path), "link"))
    ag_read_onnx(path)
  }
  skip_if_not(l10n_info()[["UTF-8"]] && .Platform$OS.type == "unix")
  outside <- withr::local_tempfile()
  writeBin(numeric(3), outside)
  inside <- "sub/w\u00e9 1.data"
  expect_close(predict(read_with(location = inside, offset = "4"), c(1, 1, 1)), 2:4)
  for (location in c(outside, file.path("..", basename(outside)), "sub/../../x", "link", "C:\\x")) {
    expect_error(
      read_with(location = location),
      "outside its own folder",
      class = "vulkgrad_file_error"
    )
  }
  for (location in c("none", "sub", "")) {
    expect_error(read_with(location = location), "is missing", class = "vulkgrad_file_error")
  }
  for (offset in c("8", "-4", "1e400", "")) {
    expect_error(
      read_with(location = inside, offset = offset),
      "does not lie within",
      class = "vulkgrad_file_error"
    )
  }
  expect_error(read_with(location = inside, length = "16"), "does not lie within")
})

test_that("numbers of every size and sign go through a message unchanged", {
  withr::local_seed(1)
  numbers <- c(0, 127, 128, 2^53, 2^62, round(2^runif(200, 0, 52)))
  numbers <- c(numbers, -numbers[numbers < 2^53])
  message <- list(graph = list(initializer = list(tensor_message(numbers, length(numbers), "I64"))))
  found <- .Call(C_read_protobuf, unlist(protobuf_parts(message, "model")), onnx_schema)
  expect_identical(found$graph$initializer[[1]]$int64_data, numbers)
  expect_identical(varints(c(300, -2)), as.raw(c(172, 2, 254, rep(255, 8), 1)))
})
