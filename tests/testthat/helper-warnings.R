# Every warning that `code` gives, none of which goes further.
caught_warnings <- function(code) {
  found <- list()
  withCallingHandlers(code, warning = function(warning) {
    found[[length(found) + 1L]] <<- warning
    invokeRestart("muffleWarning")
  })
  found
}

# `code` must give exactly one warning, of this kind and with this text. Returns its value.
expect_one_warning <- function(code, kind, text) {
  found <- caught_warnings(value <- code)
  testthat::expect_identical(length(found), 1L, info = text)
  for (warning in found) {
    testthat::expect_s3_class(warning, sprintf("vulkgrad_%s_warning", kind))
    testthat::expect_match(conditionMessage(warning), text, fixed = TRUE)
  }
  invisible(value)
}
