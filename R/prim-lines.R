# Primitives that work on each line along an axis.

prim_cumsum <- function(x, axis, reversed) {
  run_primitive("cumsum", list(x = x), c(axis, reversed))[[1L]]
}

prim_cumprod <- function(x, axis) run_primitive("cumprod", list(x = x), axis)[[1L]]

prim_recurrence <- function(x, links, axis, reversed) {
  run_primitive("recurrence", list(x = x, links = links), c(axis, reversed))[[1L]]
}

prim_running_best <- function(x, axis, smallest) {
  run_primitive("running_best", list(x = x), c(axis, smallest))[[1L]]
}

prim_order <- function(x, axis, decreasing, nan_first) {
  run_primitive("order", list(x = x), c(axis, decreasing, nan_first))[[1L]]
}

prim_locate <- function(index, x, axis) {
  run_primitive("locate", list(index = index, x = x), axis)[[1L]]
}
