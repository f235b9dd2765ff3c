# Adds up the losses of batches, on the device, to the loss of all their samples.

# A loss is taken for a mean over its samples, unless one of these two has marked it. `weight` is
# the tensor by which it was divided.
as_weighted_mean <- function(value, weight) {
  assign("divisor", weight, value)
  value
}

as_sum <- function(value) {
  assign("divisor", NA, value)
  value
}

divisor_of <- function(value) .subset2(value, "divisor")

# `count` is the number of all samples, or NA. The weighted means so far have `weight` and are of
# `weighed` samples.
new_tally <- function(count) {
  list(count = count, total = new_total(), weight = new_total(), weighed = new_total())
}

total_dtype <- function() if (state$dtype == "f64") "f64" else "f32"

new_total <- function() .Call(C_fill, 1L, state$device, total_dtype(), 0)

clear_tally <- function(tally) {
  for (total in tally[c("total", "weight", "weighed")]) {
    .Call(C_assign, total, new_total())
  }
}

add_to_tally <- function(tally, value, size) {
  divisor <- divisor_of(value)
  # Sums of an unknown number of samples are divided by 1 in the end.
  if (is.na(tally$count) && identical(divisor, NA)) {
    .Call(C_assign, tally$weight, filled_like(tally$weight, 1))
    add_to_total(tally$weighed, 1, size)
    return(add_to_total(tally$total, value, 1))
  }
  if (!is.environment(divisor)) {
    return(add_to_total(tally$total, value, if (is.null(divisor)) size else tally$count))
  }
  # The mean of a batch with no weight is NaN.
  share <- .Call(C_map, quote(where(weight, value, 0)), list(weight = divisor, value = value))
  add_to_total(tally$total, share, divisor)
  add_to_total(tally$weight, divisor, 1)
  add_to_total(tally$weighed, 1, size)
}

add_to_total <- function(total, value, count) {
  .Call(
    C_assign,
    total,
    .Call(C_map, quote(total + value * count), list(total = total, value = value, count = count))
  )
}

# After `seen` samples. It takes one read.
tally_value <- function(tally, seen = tally$count) {
  operands <- c(tally[c("total", "weight", "weighed")], list(seen = seen))
  as.double(.Call(C_map, quote(total / (weight + (seen - weighed))), operands))
}
