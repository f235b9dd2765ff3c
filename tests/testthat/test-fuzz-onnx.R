test_that("damaged ONNX files are read and run, or refused, and nothing else", {
  names <- c("cnn-old-11", "attention-old-11", "lstm-old-14", "volumes-old-17", "unet-new-21")
  folder <- withr::local_tempdir()
  file.copy(onnx_fixture("unet-new-21", "model.onnx.data"), folder)
  inputs <- lapply(names, function(name) read_onnx_arrays(onnx_fixture(name, "data"), "input"))
  files <- c(onnx_fixture(names), test_path("fixtures", "operators.onnx"))
  sound <- lapply(files, function(file) readBin(file, "raw", file.size(file)))
  # Most changes of bytes break the message, so half the cases change the numbers in one.
  renumbered <- function(bytes) {
    change <- function(x) {
      is_hit <- runif(length(x)) < 200 / length(bytes) / 4
      replace(x, is_hit, sample(c(-2:8, 64, 2^31, -2^40), sum(is_hit), TRUE))
    }
    message <- .Call(C_read_protobuf, bytes, onnx_schema)
    unlist(protobuf_parts(rapply(message, change, "numeric", how = "replace"), "model"))
  }
  path <- file.path(folder, "model.onnx")
  expect_survives_fuzzing(cases = 120, function() {
    i <- sample(6, 1, prob = c(4, 4, 4, 4, 4, 1))
    writeBin(if (runif(1) < 0.5) renumbered(sound[[i]]) else damaged(sound[[i]]), path)
    suppressWarnings(classes = "vulkgrad_warning", {
      predict(ag_read_onnx(path), c(inputs, list(list()))[[i]])
    })
  })
})
