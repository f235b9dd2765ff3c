fixture <- function(name) test_path("fixtures", paste0(name, ".safetensors"))

bytes_of <- function(path) readBin(path, "raw", file.size(path))

local_safetensors <- function(
  header,
  data = raw(),
  length = nchar(header, "bytes"),
  envir = parent.frame()
) {
  path <- withr::local_tempfile(.local_envir = envir)
  writeBin(c(as.raw(length %/% 256^(0:7) %% 256), charToRaw(header), data), path)
  path
}

grid <- rbind(c(0L, 1L, 2L), c(4L, 8L, 96L))

test_that("every dtype that the safetensors library wrote is read, indexed as in the file", {
  arrays <- ag_read_safetensors(fixture("dtypes"))
  numbers <- grep("int|float", names(arrays), value = TRUE)
  expect_length(numbers, 14)
  for (name in numbers) {
    expect_equal(arrays[[name]], if (startsWith(name, "uint")) grid else -grid, label = name)
  }
  expect_identical(arrays$int32, -grid)
  expect_identical(arrays$bool, grid > 1)
  expect_identical(arrays$scalar, 2.5)
  expect_identical(arrays$empty, matrix(0, 0, 3))
  expect_identical(arrays$cube[2, 1, ], c(12, 13, 14, 15))
  expect_identical(arrays$edges, c(2^-24, 65504, -Inf, NaN))
  expect_identical(arrays$large, c(-2^40 - 1, 2^52))
  expect_identical(attr(arrays, "metadata"), c("made by" = "safetensors"))
})

test_devices("we write the bytes that the safetensors library writes", {
  values <- 0 - grid
  tensors <- list(
    bool = grid > 1,
    int32 = -grid,
    float16 = ag_tensor(values, dtype = "f16"),
    bfloat16 = ag_tensor(values, dtype = "bf16"),
    float32 = ag_tensor(values),
    float64 = values,
    cube = ag_tensor(aperm(array(0:23, 4:2))),
    empty = ag_zeros(c(0, 3))
  )
  tensors[[paste0("a \"b\" \\ ", intToUtf8(233))]] <- ag_tensor(-grid, dtype = "i32")
  path <- withr::local_tempfile()
  ag_write_safetensors(tensors, path, c("made by" = "both"))
  expect_identical(bytes_of(path), bytes_of(fixture("writable")))
})

test_devices("a model, an empty list and special halves come back as they went", {
  path <- withr::local_tempfile()
  model <- small_net(ag_batch_norm(5))
  ag_write_safetensors(model, path)
  expect_identical(
    ag_state(ag_load_state(small_net(ag_batch_norm(5)), ag_read_safetensors(path))),
    ag_state(model)
  )
  expect_length(ag_read_safetensors(ag_write_safetensors(list(), path)), 0)
  special <- c(NaN, Inf, -Inf, -2^-24, 0)
  ag_write_safetensors(list(x = ag_tensor(special, dtype = "f16")), path)
  expect_identical(c(ag_read_safetensors(path)$x), special)
})

test_that("a file that breaks the format is refused, with the reason", {
  entry <- function(shape = "[2]", offsets = "[0,8]", dtype = "F32", name = "a") {
    sprintf('"%s":{"dtype":"%s","shape":%s,"data_offsets":%s}', name, dtype, shape, offsets)
  }
  refused <- function(reason, entries, bytes = 8, ...) {
    header <- sprintf("{%s}", paste(entries, collapse = ","))
    expect_refusal(ag_read_safetensors(local_safetensors(header, raw(bytes), ...)), "file", reason)
  }
  expect_identical(
    ag_read_safetensors(local_safetensors(sprintf("{%s} ", entry()), raw(8))),
    list(a = c(0, 0))
  )
  refused("claims", entry(), length = 1e6)
  refused("claims", entry(), length = 2^63)
  refused("valid JSON", "\"a\":")
  refused("valid JSON", paste0("\"a\":", strrep("[", 1e5), strrep("]", 1e5)))
  refused("UTF-8", entry(name = rawToChar(as.raw(255))))
  refused("twice", c(entry(), entry(offsets = "[8,16]")), 16)
  refused("cannot read", entry(dtype = "F4"))
  refused("whole numbers", entry("[-2]"))
  refused("whole numbers", entry("[1.5]"))
  refused("whole numbers", "\"a\":3")
  refused("do not span", entry("[3]"))
  refused("do not span", entry("[4294967296,4294967296]"))
  refused("do not span", entry(offsets = "[8,0]"))
  refused("gaps", entry(offsets = "[4,12]"), 12)
  refused("overlap", c(entry(), entry(name = "b", offsets = "[4,12]")), 12)
  refused("do not end", entry(), 9)
  refused("do not end", entry(), 7)
  refused("metadata", c(entry(), "\"__metadata__\":{\"n\":1}"))
  expect_refusal(ag_read_safetensors(local_safetensors(" {}")), "file", "JSON object")
  expect_refusal(ag_read_safetensors(withr::local_tempfile(lines = "")), "file", "only")
  expect_refusal(ag_read_safetensors("https://example.invalid/x"), "file", "no file")
  large <- local_safetensors(sprintf("{%s}", entry("[1]", dtype = "U64")), as.raw(rep(255, 8)))
  expect_refusal(ag_read_safetensors(large), "file", "2\\^53")
})

test_that("what cannot be written is refused, and the earlier file stays whole", {
  folder <- withr::local_tempdir()
  path <- ag_write_safetensors(list(a = 1), file.path(folder, "a b; $x [1].safetensors"))
  expect_refusal(ag_write_safetensors(list(1), path), "value", "name")
  expect_refusal(ag_write_safetensors(list(a = "text"), path), "type", "`a`")
  expect_refusal(ag_write_safetensors(list(a = NA), path), "value", "NA")
  expect_refusal(
    ag_write_safetensors(list(a = 2), file.path(folder, "none", "x")),
    "file",
    "folder"
  )
  expect_refusal(write_atomically(list(raw(9), list("not bytes")), path), "file", "unchanged")
  expect_identical(ag_read_safetensors(path), list(a = 1))
  expect_identical(dir(folder, all.files = TRUE, no.. = TRUE), basename(path))
})

pytorch_cnn <- function(width = 5) {
  ag_sequential(
    ag_conv(2, 4, c(3, 2)),
    ag_batch_norm(4),
    ag_activation("relu"),
    ag_pool(),
    ag_conv(4, 2, 1, groups = 2),
    ag_flatten(),
    ag_linear(12, 5, "tanh"),
    ag_linear(5, width),
    ag_dropout(0.5),
    ag_linear(width, 5),
    ag_batch_norm(5)
  )
}

test_devices("PyTorch's models give PyTorch's outputs", {
  cases <- lapply(ag_read_safetensors(fixture("pytorch-cases")), aperm)
  expect_close(
    predict(ag_load_pytorch(pytorch_cnn(), fixture("pytorch-cnn")), cases$cnn.x),
    cases$cnn.y
  )
  layers <- function() {
    list(
      tokens = ag_embedding(7, 4, keep_shape = TRUE),
      norm = ag_layer_norm(4),
      memory = ag_lstm(4, 3),
      second = ag_linear(3, 3),
      last = ag_linear(3, 3)
    )
  }
  listed <- ag_load_pytorch(ag_sequential(layers()), fixture("pytorch-text"), names(layers()))
  expect_close(predict(listed, cases$text.x), cases$text.y)
  in_turn <- function(self, x) Reduce(function(x, name) self[[name]]$forward(x), self$.members, x)
  named <- ag_load_pytorch(do.call(ag_module, c(in_turn, layers())), fixture("pytorch-text"))
  expect_close(predict(named, cases$text.x), cases$text.y)
})

test_that("a PyTorch file that does not fit changes nothing, and its first misfit is named", {
  path <- fixture("pytorch-cnn")
  model <- pytorch_cnn(6)
  before <- ag_state(model)
  expect_refusal(ag_load_pytorch(model, path), "shape", "`8.weight`, which is 5 x 5.*needs 6 x 5")
  expect_identical(ag_state(model), before)
  layers <- pytorch_cnn()$layers
  expect_refusal(
    ag_load_pytorch(ag_sequential(layers[1:8]), path),
    "value",
    "no layer left for `10.weight`"
  )
  expect_refusal(
    ag_load_pytorch(ag_sequential(c(layers, ag_linear(5, 5))), path),
    "value",
    "nothing left"
  )
  expect_refusal(ag_load_pytorch(ag_conv(2, 4, c(3, 2), bias = FALSE), path), "shape", "`0.bias`")
  expect_refusal(ag_load_pytorch(ag_sc_dense(4, 2), path), "type", "`W`")
  expect_refusal(ag_load_pytorch(model, path, "0"), "value", "`modules`")
})

test_that("a recurrent module loads with R torch's numbering, but not one of two layers", {
  path <- withr::local_tempfile()
  source <- ag_state(ag_gru(2, 3))
  numbered <- function(n) setNames(source, paste0("rnn.", sub("l0", n, pytorch_fields$ag_gru)))
  ag_write_safetensors(numbered("l1"), path)
  expect_identical(ag_state(ag_load_pytorch(ag_gru(2, 3), path)), source)
  for (both in list(c("l0", "l1"), c("l1", "l2"))) {
    ag_write_safetensors(c(numbered(both[[1]]), numbered(both[[2]])), path)
    expect_refusal(ag_load_pytorch(ag_gru(2, 3), path), "shape", paste0(both[[2]], ".*no such"))
  }
})
