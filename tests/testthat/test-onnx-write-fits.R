skip_if_not_installed("hardhat")

written_fit <- function(fit, ...) {
  path <- withr::local_tempfile()
  expect_silent(ag_write_onnx(fit, path, ...))
  ag_read_onnx(path, dtype = "f64")
}

expect_file_predicts <- function(case, rows, label, ..., given = rows) {
  read <- do.call(written_fit, c(list(case$fit), case$asked, list(...)))
  wanted <- predicted_as_file(case, rows)
  expect_identical(output_names(.subset2(read, ".graph")), names(wanted))
  found <- lapply(parts_in(predict(read, given)), as.double)
  expect_equal(
    found,
    lapply(wanted, as.double),
    tolerance = 1e-5,
    ignore_attr = TRUE,
    label = label
  )
}

test_that("every family, kind of column and term is written as predict() has it", {
  skip_if_not_installed("survival")
  withr::local_seed(1)
  cases <- written_fit_cases()
  rows <- new_mixed_rows(40)
  for (name in names(cases)) {
    expect_file_predicts(cases[[name]], rows, name)
  }
})

test_that("fits of every saved format are written", {
  for (file in sprintf("mlp-%d.rds", seq_len(mlp_format))) {
    case <- readRDS(test_path("fixtures", file))[[1]]
    expect_file_predicts(
      list(fit = case$fit, asked = list(type = case$type)),
      case$new,
      file,
      case$new
    )
  }
})

test_that("a matrix without names is one input, and the rows may be fixed", {
  withr::local_seed(1)
  x <- normal(30, 5)
  case <- list(fit = ag_mlp(x = x, y = rowSums(x), hidden = 3, epochs = 1))
  expect_file_predicts(case, x[1, , drop = FALSE], "one row", given = x[1, ])
  expect_file_predicts(case, x[1:2, ], "fixed", x[3:4, ], dynamic = FALSE, given = t(x[1:2, ]))
})

test_that("the phases of moments are those of R's calendar and clocks", {
  withr::local_seed(1)
  # Around the ends of centuries and of leap years, and the second in which summer time starts.
  moments <- as.POSIXct(c("1900-12-31", "2000-12-31", "2024-12-31", "2099-03-01"), "UTC")
  seconds <- c(outer(as.double(moments), -2:2 * 43200, `+`), 1616893200 + -1:0, NA, Inf)
  days <- c(seconds, stats::runif(200, -2e9, 4e9)) / 86400
  for (zone in c("UTC", "Europe/London", "Australia/Lord_Howe")) {
    found <- with_placement(c("cpu", "f64"), written_phases(ag_tensor(t(days)), zone))
    expect_equal(lapply(found, as.double), cycle_phases(days, zone, names(cycle_lengths)))
  }
})

test_that("what a file cannot do for a fit is refused by name", {
  withr::local_seed(1)
  table <- mixed_table(40)
  path <- withr::local_tempfile()
  fit_of <- function(formula) suppressWarnings(ag_mlp(formula, table, hidden = 2, epochs = 0))
  terms <- c("toupper(g)", "months(day)", "cut(z, 3)", "as.numeric(factor(n))", "rank(z)")
  for (term in terms) {
    fit <- fit_of(stats::reformulate(term, "y"))
    error <- expect_error(ag_write_onnx(fit, path), class = "vulkgrad_unsupported_error")
    expect_identical(error$lacking, term)
  }
  fit <- fit_of(y ~ z + day)
  expect_refusal(ag_write_onnx(fit, path, table["z"]), "value", "`day`")
  expect_refusal(ag_write_onnx(fit, path, table[0, ]), "shape", "one row")
  expect_refusal(ag_write_onnx(fit, path, interval = "prediction"), "value", "only `type`")
  expect_refusal(ag_write_onnx(fit, path, type = "prob"), "value", "`type`")
  expect_refusal(ag_write_onnx(fit, path, dynamic = FALSE), "value", "`example`")
  expect_false(file.exists(path))
  expect_refusal(predict(written_fit(fit), replace(table, "day", 1)), "type", "`day`")
})
