# Runs ONNX's node tests, and fails unless each is passed, or refused when it is read.
# usage: Rscript tools/onnx-node-tests.R FOLDER [PATTERN [DEVICE]]
# FOLDER is onnx/backend/test/data/node of an installed onnx, or from tools/write-onnx-models.py.
library(vulkgrad)
source("tests/testthat/helper-onnx.R")
arguments <- commandArgs(trailingOnly = TRUE)
tests <- dir(arguments[[1]], c(arguments[-1], "")[[1]], full.names = TRUE)
invisible(ag_device(c(arguments[-(1:2)], "cpu")[[1]]))

# A node test's own tolerance is for each number; its halves were rounded at each step, and ours
# only once. A whole net's is relative to its largest result.
is_right <- function(found, wanted, is_net) {
  share <- switch(attr(wanted, "type"), F16 = 2e-3, BF16 = 2e-2, F32 = , F64 = 1e-3, 0)
  room <- 1e-7 + share * if (is_net) max(abs(wanted)) else abs(wanted)
  is_row <- is_net && identical(dim(found), rev(dim(wanted)))
  found <- c(if (is_row || identical(dim(found), dim(wanted))) found)
  length(found) == length(wanted) &&
    all(is.na(found) == is.na(wanted)) &&
    all(found == wanted | is.finite(wanted) & abs(found - wanted) <= room, na.rm = TRUE)
}

outcome_of <- function(test) {
  model <- ag_read_onnx(file.path(test, "model.onnx"))
  for (folder in list.dirs(test, recursive = FALSE)) {
    found <- predict(model, read_onnx_arrays(folder, "input"))
    found <- if (is.list(found)) found else list(found)
    wanted <- read_onnx_arrays(folder, "output")
    is_net <- !startsWith(basename(test), "test_")
    if (length(found) != length(wanted) || !all(mapply(is_right, found, wanted, is_net))) {
      stop("The answer is wrong.")
    }
  }
  "passed"
}

outcomes <- vapply(tests, FUN.VALUE = "", function(test) {
  tryCatch(
    outcome_of(test),
    vulkgrad_unsupported_error = function(unused) "refused",
    error = function(error) {
      cat(basename(test), ": ", conditionMessage(error), "\n", sep = "")
      "failed"
    }
  )
})
print(table(outcomes, dnn = NULL))
quit(status = as.integer(any(outcomes == "failed")))
