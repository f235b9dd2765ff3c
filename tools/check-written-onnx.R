# Writes the tests' models and op cases as ONNX, and has onnx's checker and onnxruntime try them.
# Usage: Rscript tools/check-written-onnx.R PYTHON [NUMBER OF RANDOM NETS]
library(vulkgrad)
arguments <- commandArgs(TRUE)
helpers <- new.env(parent = asNamespace("vulkgrad"))
invisible(testthat::source_test_helpers("tests/testthat", helpers))
root <- tempfile()

write_values <- function(values, folder, side) {
  dir.create(folder, showWarnings = FALSE)
  values <- vulkgrad:::parts_in(values)
  for (i in seq_along(values)) {
    x <- values[[i]]
    shape <- rev(if (is.null(dim(x))) length(x) else dim(x))
    message <- if (is.character(x)) {
      list(dims = shape, data_type = 8, string_data = x)
    } else {
      vulkgrad:::tensor_message(x, shape, "F64")
    }
    bytes <- unlist(vulkgrad:::protobuf_parts(message, "tensor"))
    writeBin(bytes, file.path(folder, sprintf("%s_%d.pb", side, i - 1)))
  }
}

# `batches` is a list of inputs as the file takes them, and `wanted` of their results.
write_case <- function(name, batches, wanted, model, ...) {
  folder <- file.path(root, name)
  dir.create(folder, recursive = TRUE)
  tryCatch(
    {
      ag_write_onnx(model, file.path(folder, "model.onnx"), ...)
      for (i in seq_along(batches)) {
        write_values(batches[[i]], file.path(folder, i), "input")
        write_values(wanted[[i]], file.path(folder, i), "output")
      }
    },
    vulkgrad_unsupported_error = function(error) {
      cat(
        name,
        "is refused:",
        toString(if (length(error$lacking)) error$lacking else error$message),
        "\n"
      )
    }
  )
}

random <- helpers$random_written_cases(as.integer(c(arguments[-1], 60)[[1]]))
cases <- c(helpers$handmade_written_cases(), setNames(random, paste0("random", seq_along(random))))
for (name in names(cases)) {
  case <- cases[[name]]
  batches <- lapply(c(1, 2, 13), case$input)
  wanted <- lapply(batches, case$run)
  write_case(name, lapply(batches, helpers$as_file_inputs), wanted, case$model, case$input(5))
}

cases <- do.call(c, helpers$op_cases())
for (name in names(cases)) {
  case <- cases[[name]]
  inputs <- lapply(unname(case$inputs), function(x) ag_tensor(x)$data)
  wanted <- as.array(ag_no_grad(do.call(case$op, lapply(inputs, ag_tensor))))
  write_case(name, list(inputs), list(wanted), helpers$on_list(case$op), inputs, FALSE)
}

quit(status = system2(arguments[[1]], shQuote(c("tools/check-written-onnx.py", root))))
