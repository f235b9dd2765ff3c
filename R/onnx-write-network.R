# Writes products, windows, norms, attention and recurrences; see R/onnx-write-batch.R.

# `finish` is NULL, `product + b`, or an activation of that. `Bias` is NULL if it has been added.
finished_value <- function(graph, X, finish, Bias) {
  if (!is.null(Bias) && !identical(Bias$numbers, 0)) {
    X <- typed_node(graph, "Add", list(X, Bias))
  }
  if (length(finish) == 2L) step_value(graph, as.character(finish[[1L]]), list(X)) else X
}

has_count <- function(X, count) !is.null(X) && all(element_counts(X$dims) == count)

# A recurrence takes a `product` apart again.
write_matmul <- function(graph, Out, A, B, form, finish, Extras) {
  if (bitwAnd(form, stay_wide - 1L) != 0L) {
    refuse_lacking("tape_of")
  }
  at_least <- function(X) with_rank(graph, X, max(nrow(X$dims), 2L))
  A <- at_least(A)
  B <- at_least(B)
  Bias <- if (!identical(Extras$b$numbers, 0)) Extras$b
  is_column <- has_count(Bias, A$dims[1L, ]) && all(Bias$dims[1L, ] == A$dims[1L, ])
  found <- if (is_column && nrow(Out$dims) == 2L) {
    Product <- typed_node(graph, "Gemm", list(B, A, as_vector_value(graph, Bias)))
    finished_value(graph, Product, finish, NULL)
  } else {
    finished_value(graph, typed_node(graph, "MatMul", list(B, A)), finish, Bias)
  }
  c(found, list(product = list(weight = A, input = B, bias = Bias)))
}

# `window` is as R/op-image.R has it.
window_attributes <- function(window) {
  before <- window[5:6]
  after <- before + c(window, 0L, 0L)[10:11]
  pairs <- list(
    kernel_shape = window[2:1],
    strides = window[4:3],
    pads = c(rev(before), rev(after))
  )
  lapply(pairs, as.integer)
}

kernel_attributes <- function(window) {
  c(
    window_attributes(window),
    lapply(list(dilations = window[8:7], group = window[9L]), as.integer)
  )
}

as_image_value <- function(graph, X) {
  dims <- padded_dims(X$dims, 4L)
  dims <- rbind(dims[1:3, , drop = FALSE], element_counts(dims[-(1:3), , drop = FALSE]))
  typed(graph, reshaped_to(graph, X, dims), graph$float)
}

# With the plane of `Out`, and the other extents of the image `X`.
in_planes_of <- function(found, Out, X, channels = X$dims[3L, ]) {
  c(
    found[c("name", "type")],
    list(dims = rbind(Out$dims[1:2, , drop = FALSE], channels, X$dims[4L, ]))
  )
}

write_convolve <- function(graph, Out, X, W, window, finish, Extras) {
  X <- as_image_value(graph, X)
  W <- as_image_value(graph, W)
  Bias <- if (!is.null(finish)) Extras$b
  is_own <- has_count(Bias, W$dims[4L, ])
  inputs <- c(list(X, W), if (is_own) list(typed(graph, as_vector_value(graph, Bias), graph$float)))
  found <- written_node(graph, "Conv", inputs, kernel_attributes(window))
  in_planes_of(finished_value(graph, found, finish, if (!is_own) Bias), Out, X, W$dims[4L, ])
}

write_transposed_convolution <- function(graph, Out, X, W, window, .extents, of_weight) {
  if (of_weight) {
    refuse_lacking("tape_of")
  }
  X <- as_image_value(graph, X)
  W <- as_image_value(graph, W)
  reached <- (X$dims[1:2, 1L] - 1) * window[3:4] + (window[1:2] - 1) * window[7:8] + 1
  extra <- as.integer(rev(Out$dims[1:2, 1L] - reached + 2 * window[5:6]))
  attributes <- c(kernel_attributes(window), list(output_padding = extra))
  found <- written_node(graph, "ConvTranspose", list(X, W), attributes)
  in_planes_of(found, Out, X, W$dims[3L, ] * window[[9L]])
}

times_number <- function(graph, X, number) {
  if (number == 1) X else typed_node(graph, "Mul", list(X, number))
}

# A sum with no divisor, as the reader makes, is a multiple of the mean.
write_pool <- function(graph, Out, X, window, by) {
  X <- as_image_value(graph, X)
  found <- if (is.null(by)) {
    written_node(graph, "MaxPool", list(X), window_attributes(window))
  } else {
    attributes <- c(window_attributes(window), count_include_pad = 1L)
    times_number(
      graph,
      written_node(graph, "AveragePool", list(X), attributes),
      prod(window[1:2]) / by
    )
  }
  in_planes_of(found, Out, X)
}

# Outside a gradient, the windows lie side by side.
write_spread <- function(graph, Out, X, window, by) {
  X <- as_image_value(graph, X)
  scales <- list(numbers = c(1, 1, window[2:1]), dims = static_dims(graph, 4L))
  attributes <- list(coordinate_transformation_mode = "asymmetric", nearest_mode = "floor")
  found <- written_node(graph, "Resize", list(X, NULL, typed(graph, scales, "F32")), attributes)
  in_planes_of(times_number(graph, found, 1 / by), Out, X)
}

filled_vector <- function(graph, number, count) {
  list(numbers = rep(number, count), dims = static_dims(graph, count))
}

# Those of a group norm also have the `normalized` values, which write_map() takes.
write_moments <- function(graph, Out, Operands, settings) {
  X <- reaching(graph, Operands$x, settings[[2L]])
  others <- setdiff(seq_len(nrow(X$dims)), settings[[1L]]:settings[[2L]])
  averaged <- function(Y) {
    reduced_value(graph, "ReduceMean", c(Y[c("name", "type")], X["dims"]), others)
  }
  Mean <- averaged(X)
  Variance <- averaged(formula_value(graph, quote((x - m) * (x - m)), list(x = X, m = Mean)))
  Scale <- formula_value(graph, bquote(1 / sqrt(v + .(settings[[3L]]))), list(v = Variance))
  if (all(settings[1:2] == 3:4) && nrow(X$dims) == 4L && is_static(X$dims[3L, , drop = FALSE])) {
    weights <- lapply(c(1, 0), filled_vector, graph = graph, X$dims[[3L]])
    found <- typed_node(
      graph,
      "InstanceNormalization",
      c(list(X), weights),
      epsilon = settings[[3L]]
    )
    Mean$normalized <- c(found, X["dims"])
  }
  list(Mean, Variance, c(Scale, Mean["dims"]))
}

# `Weights` are gamma and beta, which may be NULL, then the mean and the variance.
write_batch_norm <- function(graph, Out, X, Weights, axis, eps) {
  X <- with_rank(graph, X, max(nrow(Out$dims), axis + 1L))
  rank <- nrow(X$dims)
  count <- X$dims[[axis]]
  Weights <- Map(
    function(W, otherwise) {
      if (!is.null(W$label) && !is.na(W$label)) {
        W <- initializer(graph, W$label, W$numbers, count, tolower(graph$float))
      }
      as_vector_value(graph, W %||% filled_vector(graph, otherwise, count))
    },
    Weights,
    c(1, 0, 0, 1)
  )
  perm <- replace(seq_len(rank), c(axis, rank - 1L), c(rank - 1L, axis))
  X <- permuted(graph, X, perm)
  found <- typed_node(graph, "BatchNormalization", c(list(X), Weights), epsilon = eps)
  permuted(graph, c(found, X["dims"]), perm)
}

# Spelled as R/onnx-patterns.R and other runtimes know it. A query that sees no key gives zeros.
write_attention <- function(graph, Out, Operands, Mask, Seed, settings) {
  heads <- lapply(Operands, with_rank, graph = graph, 4L)
  Scores <- typed_node(graph, "MatMul", list(heads[[1L]], permuted(graph, heads[[2L]], 2:1)))
  Scores <- typed_node(graph, "Mul", list(Scores, settings[[1L]]))
  times <- rbind(heads[[2L]]$dims[2L, ], heads[[1L]]$dims[2L, ])
  hidden <- without_null(list(
    if (!is.null(Mask)) operator_value(graph, "Equal", list(Mask, 0)),
    if (settings[[2L]] != 0) {
      operator_value(graph, "Greater", lapply(1:2, counting_along, graph = graph, dims = times))
    }
  ))
  if (length(hidden) > 0L) {
    Hidden <- Reduce(function(A, B) operator_value(graph, "Or", list(A, B)), hidden)
    Scores <- operator_value(graph, "Where", list(Hidden, -Inf, Scores))
  }
  Shares <- written_node(graph, "Softmax", list(Scores), list(axis = -1L))
  if (!is.null(Mask)) {
    Shares <- formula_value(graph, quote(Where(IsNaN(s), 0, s)), list(s = Shares))
  }
  found <- typed_node(graph, "MatMul", list(Shares, heads[[3L]]))
  c(found, list(dims = padded_dims(Out$dims, 4L)))
}

# The weights of one direction, with the gates in ONNX's order. Runtimes work these out once.
recurrent_weights <- function(graph, Operands, gates) {
  product <- Operands$x$product
  units <- Operands$state$dims[[1L]]
  order <- if (gates == lstm_gates) c(1, 4, 2, 3) else c(2, 1, 3)
  rows <- c(outer(seq_len(units) - 1, (order - 1) * units, `+`))
  by_gate <- function(W) {
    gathered(graph, W, 1L, list(numbers = rows, dims = static_dims(graph, length(rows))))
  }
  biases <- list(product$bias %||% filled_vector(graph, 0, length(rows)), Operands$b_hh)
  biases <- lapply(biases, function(B) by_gate(as_vector_value(graph, B)))
  c(
    lapply(list(product$weight, Operands$W_hh), function(W) {
      permuted(graph, by_gate(W), c(2, 1, 3))
    }),
    list(with_rank(graph, concat_value(graph, biases, 1L, graph$float), 2L))
  )
}

write_recurrent <- function(graph, Out, Operands, settings) {
  is_lstm <- settings[[1L]] == lstm_gates
  X <- permuted(graph, Operands$x$product$input, c(1L, 3L, 2L))
  State <- typed(graph, with_rank(graph, Operands$state, 3L), graph$float)
  starts <- lapply(seq_len(1L + is_lstm) - 1, function(k) sliced_value(graph, State, 3L, k, 1))
  Lengths <- if (!is.null(Operands$lengths)) as_vector_value(graph, Operands$lengths)
  floats <- lapply(
    c(list(X), recurrent_weights(graph, Operands, settings[[1L]]), starts),
    typed,
    graph = graph,
    graph$float
  )
  attributes <- c(
    list(hidden_size = as.integer(State$dims[[1L]])),
    list(direction = if (settings[[2L]] != 0) "reverse" else "forward"),
    if (!is_lstm) list(linear_before_reset = 1L)
  )
  inputs <- append(floats, list(typed(graph, Lengths, "I32")), 4L)
  names <- written_node(
    graph,
    if (is_lstm) "LSTM" else "GRU",
    inputs,
    attributes,
    count = 2L + is_lstm
  )$all
  result <- function(name, dims) list(name = name, type = graph$float, dims = dims)
  line <- State$dims[1:2, , drop = FALSE]
  parts <- c(
    list(permuted(graph, result(names[[1L]], rbind(line, 1, X$dims[3L, ])), c(1L, 4L, 2L, 3L))),
    Map(
      function(name, Start) last_state(graph, result(name, rbind(line, 1)), Start, Lengths),
      names[-1L],
      starts
    )
  )
  as_columns <- function(Y) {
    reshaped_to(graph, Y, rbind(line[1L, ], element_counts(Y$dims) / line[1L, ]))
  }
  concat_value(graph, lapply(unname(parts), as_columns), 2L, graph$float)
}

# A sequence with no steps keeps its first state, where runtimes give zeros.
last_state <- function(graph, End, Start, Lengths) {
  if (is.null(Lengths)) {
    return(End)
  }
  operands <- list(
    n = reshaped_to(graph, Lengths, rbind(1, Lengths$dims)),
    start = Start,
    end = End
  )
  c(formula_value(graph, quote(Where(Equal(n, 0), start, end)), operands), End["dims"])
}

network_writers <- list(
  matmul = write_matmul,
  convolve = write_convolve,
  convolution_slope = write_transposed_convolution,
  pool = write_pool,
  spread = write_spread,
  layer_norm = function(graph, Out, Operands, eps) {
    X <- with_rank(graph, Operands$x, nrow(Out$dims))
    weights <- lapply(Operands[c("gamma", "beta")], as_vector_value, graph = graph)
    typed_node(graph, "LayerNormalization", c(list(X), weights), epsilon = eps)
  },
  moments = write_moments,
  batch_norm = write_batch_norm,
  attention = write_attention,
  recurrent = write_recurrent
)
