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

set.seed(1)
cases <- do.call(c, helpers$op_cases())
for (name in names(cases)) {
  case <- cases[[name]]
  inputs <- lapply(unname(case$inputs), function(x) ag_tensor(x)$data)
  wanted <- as.array(ag_no_grad(do.call(case$op, lapply(inputs, ag_tensor))))
  write_case(name, list(inputs), list(wanted), helpers$on_list(case$op), inputs, FALSE)

  # Again with a batch, if the first operand's last dimension can be one.
  fn <- function(x) do.call(case$op, c(list(x), lapply(inputs[-1], ag_tensor)))
  last <- length(dim(inputs[[1]]))
  batches <- lapply(c(1, 13), function(count) {
    positions <- sample(dim(inputs[[1]])[[last]], count, TRUE)
    vulkgrad:::gather(ag_tensor(inputs[[1]]), last, positions)$data
  })
  wanted <- try(lapply(batches, function(x) as.array(ag_no_grad(fn(ag_tensor(x))))), silent = TRUE)
  if (is.list(wanted)) {
    write_case(paste0(name, "_batch"), batches, wanted, fn, inputs[[1]])
  }
}

# Dates and durations are their plain numbers.
as_file_column <- function(x) {
  if (is.matrix(x)) {
    t(x)
  } else if (is.factor(x) || is.character(x)) {
    ifelse(is.na(x), "<NA>", as.character(x))
  } else {
    as.double(x)
  }
}
cases <- helpers$written_fit_cases()
for (name in names(cases)) {
  case <- cases[[name]]
  tables <- lapply(c(1, 2, 300), helpers$new_mixed_rows)
  columns <- c(case$fit$columns, if (isTRUE(case$fit$design$takes_offset)) ".offset")
  batches <- lapply(tables, function(rows) lapply(rows[columns], as_file_column))
  wanted <- lapply(tables, function(rows) {
    lapply(helpers$predicted_as_file(case, rows), \(x) if (is.factor(x)) as_file_column(x) else x)
  })
  do.call(write_case, c(list(paste0("fit_", name), batches, wanted, case$fit), case$asked))
}

quit(status = system2(arguments[[1]], shQuote(c("tools/check-written-onnx.py", root))))
