# Lints all R code. The package, testthat and the tests' helpers are loaded so that names resolve.
library(vulkgrad)
library(testthat)
invisible(source_test_helpers("tests/testthat", env = globalenv()))
source("bench/workloads.R")
source("bench/public-tables.R")

# A function of the package would silently hide another of its name.
defined_in <- function(file) {
  assignments <- Filter(function(code) is.call(code) && code[[1]] == "<-", parse(file))
  vapply(assignments, function(code) deparse(code[[2]])[[1]], "")
}
defined <- unlist(lapply(dir("R", full.names = TRUE), defined_in))
if (anyDuplicated(defined)) {
  stop("Defined twice: ", toString(defined[duplicated(defined)]))
}

files <- list.files(
  c("R", "src", "tests", "bench", "tools", "inst", "vignettes"),
  "\\.R(md)?$",
  recursive = TRUE,
  full.names = TRUE
)
# Measuring complexity takes as long as all the other linters, so it is kept for the package's code.
linters <- eval(str2lang(read.dcf(".lintr")[, "linters"]), asNamespace("lintr"))
lint_file <- function(file) {
  wanted <- startsWith(file, "R/") | names(linters) != "cyclocomp_linter"
  lintr::lint(file, linters = linters[wanted])
}
lints <- parallel::mclapply(files, lint_file, mc.cores = parallel::detectCores())
stopifnot(vapply(lints, inherits, NA, "lints"))
for (found in lints) {
  if (length(found) > 0) print(found)
}
quit(status = as.integer(sum(lengths(lints)) > 0))
