# Writes the steps that work along axes; see R/onnx-write-batch.R.

# As floats, with at least so many axes.
reaching <- function(graph, X, axes) {
  typed(graph, with_rank(graph, X, max(nrow(X$dims), axes)), floats_for(graph, X))
}

# A step that gives positions has no float type of its own.
floats_for <- function(graph, X) if (identical(X$type, "F64")) "F64" else graph$float

reduced_value <- function(graph, op, X, axes) {
  if (length(axes) == 0L) {
    return(X)
  }
  X <- reaching(graph, X, axes)
  X$dims[axes, ] <- 1
  # Some runtimes ignore an axis that counts from the end if `X` is empty.
  c(written_node(graph, op, list(X, integer_value(graph, nrow(X$dims) - axes))), X["dims"])
}

write_reduce <- function(graph, Out, X, kind, axes, divisor) {
  axes <- axes %||% seq_len(nrow(X$dims))
  counts <- element_counts(padded_dims(X$dims, 6L)[axes, , drop = FALSE])
  is_mean <- kind == reductions$sum && all(divisor == counts)
  op <- if (is_mean) "ReduceMean" else c("ReduceSum", "ReduceMax", "ReduceMin")[[kind + 1L]]
  found <- reduced_value(graph, op, X, axes)
  if (is_mean || all(divisor == 1)) {
    return(found)
  }
  c(typed_node(graph, "Div", list(found, integer_value(graph, rbind(divisor)))), found["dims"])
}

doubling_shifts <- function(count) 2^(seq_len(ceiling(log2(max(count, 1)))) - 1)

shifted_value <- function(graph, X, axis, shift, fill) {
  padded_before(graph, sliced_value(graph, X, axis, 0, X$dims[axis, ] - shift), axis, shift, fill)
}

# ONNX has none before opset 26. Each round doubles the number of factors in every product.
write_cumprod <- function(graph, Out, Operands, axis) {
  X <- reaching(graph, Operands$x, axis)
  count <- X$dims[axis, ]
  same_in_all(as.list(count), "the length of a running product changes")
  for (shift in doubling_shifts(count)) {
    Earlier <- shifted_value(graph, X, axis, shift, 1)
    X <- c(typed_node(graph, "Mul", list(X, Earlier)), X["dims"])
  }
  X
}

# In rounds, as write_cumprod(). A NaN is the best from there on.
write_running_best <- function(graph, Out, Operands, settings) {
  axis <- settings[[1L]]
  X <- reaching(graph, Operands$x, axis)
  graph$float <- X$type
  count <- X$dims[axis, ]
  same_in_all(as.list(count), "the length of a running extreme changes")
  Best <- c(times_number(graph, X, if (settings[[2L]] != 0) -1 else 1), X["dims"])
  Places <- from_zero(graph, counting_along(graph, X$dims, axis), -1)
  Places <- expanded_to(graph, typed(graph, Places, "I64"), X$dims)
  for (shift in doubling_shifts(count)) {
    Earlier <- shifted_value(graph, Best, axis, shift, -Inf)
    Wins <- formula_value(graph, quote(Or(Greater(a, b), IsNaN(a))), list(a = Earlier, b = Best))
    chosen <- function(A, B) {
      c(written_node(graph, "Where", list(Wins, A, B), type = B$type), X["dims"])
    }
    Places <- chosen(shifted_value(graph, Places, axis, shift, 1), Places)
    Best <- chosen(Earlier, Best)
  }
  Places
}

# Its second result serves only gradients.
write_cross_entropy <- function(graph, Out, Logits, Target, base, ignore) {
  X <- reaching(graph, Logits, 2L)
  operands <- list(
    logs = written_node(graph, "LogSoftmax", list(X), list(axis = -1L)),
    share = Target
  )
  if (!is.null(base)) {
    Ids <- reshaped_to(graph, Target, rbind(1, X$dims[-1L, , drop = FALSE]))
    classes <- seq_len(X$dims[[1L]]) - 1 + base
    Classes <- list(
      numbers = replace(classes, classes %in% ignore, NaN),
      dims = X$dims[1L, , drop = FALSE]
    )
    operands$share <- operator_value(graph, "Equal", list(Ids, Classes))
  }
  Costs <- formula_value(graph, quote(Where(Equal(share, 0), 0, -logs * share)), operands)
  reduced_value(graph, "ReduceSum", c(Costs, X["dims"]), 1L)
}

# TopK takes the first of equals first, but gives NaN no place. So a second sort moves those.
write_order <- function(graph, Out, Operands, settings) {
  axis <- settings[[1L]]
  X <- reaching(graph, Operands$x, axis)
  along <- list(axis = onnx_axis(axis))
  count <- integer_value(graph, X$dims[axis, , drop = FALSE])
  order_of <- function(Keys, largest) {
    attributes <- c(along, largest = as.integer(largest))
    list(name = written_node(graph, "TopK", list(Keys, count), attributes, count = 2L)$all[[2L]])
  }
  picked <- function(Values, Places) {
    written_node(graph, "GatherElements", list(Values, Places), along)
  }
  graph$float <- X$type
  Is_nan <- operator_value(graph, "IsNaN", list(X))
  First <- order_of(operator_value(graph, "Where", list(Is_nan, 0, X)), settings[[2L]])
  Second <- order_of(picked(typed(graph, Is_nan, X$type), First), settings[[3L]])
  from_zero(graph, c(picked(c(First, type = "I64"), Second), X["dims"]), -1)
}

line_writers <- list(
  reduce = write_reduce,
  argmax = function(graph, Out, X, axis, base) {
    X <- reaching(graph, X, c(axis, nrow(Out$dims)))
    found <- written_node(graph, "ArgMax", list(X), list(axis = onnx_axis(axis)), "I64")
    X$dims[axis, ] <- 1
    from_zero(graph, c(found, X["dims"]), -base)
  },
  softmax = function(graph, Out, X, axis, takes_log) {
    X <- reaching(graph, X, axis)
    op <- if (takes_log) "LogSoftmax" else "Softmax"
    c(written_node(graph, op, list(X), list(axis = onnx_axis(axis))), X["dims"])
  },
  cumsum = function(graph, Out, Operands, settings) {
    X <- reaching(graph, Operands$x, settings[[1L]])
    inputs <- list(X, typed(graph, -settings[[1L]], "I64"))
    c(written_node(graph, "CumSum", inputs, list(reverse = as.integer(settings[[2L]]))), X["dims"])
  },
  cumprod = write_cumprod,
  running_best = write_running_best,
  cross_entropy = write_cross_entropy,
  order = write_order
)
