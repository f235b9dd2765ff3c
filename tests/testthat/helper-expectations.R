# Every element must be close, relative to its own size or to `floor`, whichever is larger.
# Elements that are not finite must be the same. Never work out `floor` from `actual`.
expect_close <- function(actual, expected, tolerance = 1e-5, floor = NULL, label = NULL) {
  label <- c(label, deparse1(substitute(actual)))[[1]]
  if (is_ag_tensor(actual)) {
    actual <- actual$data
  }
  if (is_ag_tensor(expected)) {
    expected <- expected$data
  }
  problem <- difference(actual, expected, tolerance, floor)
  testthat::expect(is.null(problem), sprintf("%s: %s", label, toString(problem)))
}

difference <- function(actual, expected, tolerance, floor) {
  if (!all(is.finite(c(tolerance, floor)))) {
    return("the tolerance is not finite, so anything would pass")
  }
  if (!is.numeric(actual) && !is.logical(actual)) {
    return(sprintf("it is of class %s, not numbers", class(actual)[[1]]))
  }
  if (
    length(actual) != length(expected) ||
      (is.array(expected) && !identical(dim(actual), dim(expected)))
  ) {
    return(sprintf(
      "shape is (%s), not (%s) of length %d",
      toString(dim(actual)),
      toString(dim(expected)),
      length(expected)
    ))
  }
  if (isTRUE(all(c(actual) == c(expected)))) {
    return(NULL)
  }
  finite <- is.finite(expected)
  if (is.null(floor)) {
    floor <- max(mean(abs(expected[finite])), 1e-30, na.rm = TRUE)
  }
  close <- abs(c(actual) - c(expected)) <= tolerance * pmax(abs(c(expected)), floor)
  same <- ifelse(is.na(c(expected)), is.na(c(actual)), c(actual) == c(expected))
  wrong <- which(!ifelse(c(finite), close, same) %in% TRUE)
  if (length(wrong) == 0) {
    return(NULL)
  }
  sprintf(
    "%d wrong; element %d is %.9g, not %.9g",
    length(wrong),
    wrong[[1]],
    as.double(actual[[wrong[[1]]]]),
    as.double(expected[[wrong[[1]]]])
  )
}

expect_refusal <- function(code, kind, pattern = NULL) {
  error <- testthat::expect_error(code, pattern, class = sprintf("vulkgrad_%s_error", kind))
  testthat::expect_s3_class(error, "vulkgrad_error")
}

# Values that f32 holds exactly, so that both sides start from the same numbers.
rounded <- function(x) {
  x[] <- readBin(writeBin(as.double(x), raw(), size = 4), "double", length(x), size = 4)
  x
}

normal <- function(...) rounded(array(stats::rnorm(prod(...)), c(...)))

between <- function(lo, hi, ...) rounded(array(stats::runif(prod(...), lo, hi), c(...)))

gradient_of <- function(fn, x) {
  parameter <- ag_param(x)
  backward(with_grad_tape(ag_sum(fn(parameter))))
  parameter$grad
}

train_step <- function(model, optimizer, x, y, loss_fn = ag_mse_loss) {
  loss <- with_grad_tape(loss_fn(model$forward(x), y))
  optimizer$step(backward(loss))
  optimizer$zero_grad()
  loss
}

weights_of <- function(model) lapply(model$parameters(), as.array)
