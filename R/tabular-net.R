# Many small nets as one. A weight has the folds and the settings as its last two axes, except
# that the curves are [ramps, settings, curves, numbers, folds].
#
# A net reads each input directly. It also reads a few learnt curves of each number, which are sums
# of ramps between that number's quantiles, and a learnt vector for each embedded level.

ramp_count <- 24L

# The ramps of the first `count` inputs, as tensors that broadcast against [rows, 1, inputs].
ramps_for <- function(x, count) {
  rows <- some_of(seq_len(dim(x)[[2L]]), most_summarised_rows)
  values <- as.array(slice(gather(x, 2L, rows), 1L, 1L, count))
  parts <- vapply(seq_len(count), FUN.VALUE = matrix(0, ramp_count, 3L), function(j) {
    sorted <- sort.int(values[j, ], method = "quick")
    edges <- unique(sorted)
    if (length(edges) > ramp_count + 1L) {
      # Ties would waste ramps, so half of the say goes to the distinct values.
      distinct <- sorted_quantiles(edges, seq.int(0, 1, length.out = length(sorted)))
      mixed <- sort.int(c(sorted, distinct), method = "quick")
      edges <- unique(sorted_quantiles(mixed, 0:ramp_count / ramp_count))
    }
    from <- edges[-length(edges)]
    widths <- edges[-1L] - from
    above <- 1 - findInterval(from + widths / 2, sorted) / length(sorted)
    rbind(cbind(from, 1 / pmax(widths, 1e-20), above), matrix(0, ramp_count - length(from), 3L))
  })
  lapply(c(from = 1L, slope = 2L, mean = 3L), function(i) {
    ag_tensor(array(parts[, i, ], c(1L, ramp_count, count)))
  })
}

# For each weight: its `extents`, the `axis` of the settings among them, the `center` and the `size`
# of its first values, each setting's `rate` and `decay` in a step, and whether it `is_whitened`.
weight_layout <- function(shape, settings, folds) {
  widths <- c(shape$hidden, shape$outputs)
  rate <- settings$rate
  decay <- rate * settings$decay
  part <- function(extents, rate, decay = 0, size = 0, center = 0, is_whitened = FALSE) {
    c(mget(c("rate", "decay", "size", "center", "is_whitened")), list(
      extents = c(extents, folds, nrow(settings)),
      axis = 4L
    ))
  }
  into_layer <- function(i, columns, fan_in, rate) {
    is_hidden <- i < length(widths)
    size <- is_hidden * sqrt(6 / fan_in)
    part(c(widths[[i]], columns), rate, decay, size, is_whitened = is_hidden)
  }
  curves <- shape$curves * shape$curved
  vectors <- level_vector_length * shape$embedded
  fan_in <- shape$inputs + curves + vectors
  # The steps of many inputs add up.
  first_rate <- rate * settings$first * min(1, sqrt(256 / fan_in))
  first <- function(columns) into_layer(1L, columns, fan_in, first_rate)
  sparse <- decay * settings$sparse
  layout <- list(
    direct = first(shape$inputs),
    relevance = part(c(1L, shape$inputs), rate * settings$focus, sparse, center = 1),
    bias = part(c(widths[[1L]], 1L), rate * if (length(widths) > 1L) 0.3 else 1)
  )
  if (curves > 0L) {
    layout$from_curves <- first(curves)
    layout$curves <- part(NULL, rate * settings$bend, decay * settings$smooth, 0.12)
    layout$curves$extents <- c(ramp_count, nrow(settings), shape$curves, shape$curved, folds)
    layout$curves$axis <- 2L
  }
  if (vectors > 0L) {
    # Two factors that both start at zero would stay there.
    layout$from_levels <- replace(first(vectors), "size", sqrt(3 / fan_in))
    layout$levels <- part(c(level_vector_length, shape$levels), 2 * rate, sparse)
  }
  for (i in seq_along(shape$hidden)) {
    pace <- if (i < length(shape$hidden)) rate else 0.7 * rate
    layout[[paste0("layer", i)]] <- into_layer(i + 1L, widths[[i]], widths[[i]], pace)
    layout$last_bias <- part(c(shape$outputs, 1L), rate)
  }
  layout
}

# `own` has a 0 for each output that is shared by all rows, and 1 for the others. Without dropout,
# each layer's weights shrink to the share of its inputs that was `kept` in training.
net_weights <- function(trainees, which, own, kept = NULL) {
  weights <- lapply(trainees, `[[`, which)
  weights$direct <- weights$direct * weights$relevance
  weights$relevance <- NULL
  layers <- layer_names(weights)
  if (!is.null(kept)) {
    weights[layers] <- Map(`*`, weights[layers], kept)
  }
  if (!is.null(own)) {
    last <- intersect(c("direct", "from_levels"), names(weights))
    last <- if (length(layers) > 0L) layers[[length(layers)]] else last
    weights[last] <- lapply(weights[last], `*`, own)
  }
  weights
}

layer_names <- function(weights) names(weights)[startsWith(names(weights), "layer")]

# `inputs$x` is [inputs, rows, folds], or has one fold for all. The result is
# [outputs, rows, folds, settings]. For each hidden layer, `dropout` has each net's rate.
net_outputs <- function(weights, inputs, ramps, dropout = NULL) {
  layers <- weights[layer_names(weights)]
  x <- inputs$x
  direct <- if (length(layers) > 0L) prim_map(quote(x / sqrt(1 + x * x / 16)), list(x = x)) else x
  out <- matmul(weights$direct, direct) + weights$bias
  if (!is.null(weights$curves)) {
    out <- matmul(weights$from_curves, curve_values(weights$curves, x, ramps)) + out
  }
  if (!is.null(weights$levels)) {
    out <- matmul(weights$from_levels, level_vectors(weights$levels, inputs$codes)) + out
  }
  for (i in seq_along(layers)) {
    if (!is.null(dropout)) {
      out <- with_dropped(out, dropout[[i]])
    }
    out <- matmul(layers[[i]], ag_relu(out))
  }
  if (length(layers) > 0L) out + weights$last_bias else out
}

# A dropped unit sinks far below zero. So the ReLU's gradient needs no mask, and a plan folds it all
# into the product. The folds see other rows and the settings are judged apart, so all share a draw.
with_dropped <- function(x, rate) {
  operands <- list(rate = rate, draw = ag_rand(dim_of(x)[1:2]))
  x - computed(~ if_positive(rate - draw, 1e30), operands)
}

# All the settings of a fold read the same ramps, so they share one product.
curve_values <- function(curves, x, ramps) {
  extents <- c(dim_of(curves), 1L, 1L, 1L)
  numbers <- prim_permute(prim_slice(x, 1L, 1L, extents[[4L]]), c(2L, 4L, 1L, 3L))
  formula <- quote(minimum(relu((x - from) * slope), 1) - mean)
  heights <- prim_map(formula, c(list(x = numbers), ramps))
  values <- matmul(heights, reshape(curves, c(extents[[1L]], prod(extents[2:3]), extents[4:5])))
  extents <- c(dim_of(heights)[[1L]], extents[[2L]], prod(extents[3:4]), extents[[5L]])
  permute(reshape(values, extents), c(3L, 1L, 4L, 2L))
}

level_vectors <- function(table, codes) {
  extents <- padded_dim(dim_of(table))
  given <- padded_dim(dim_of(codes))
  codes <- prim_reshape(codes, c(prod(given[1:2]), given[[3L]]))
  codes <- prim_expand(codes, c(prod(given[1:2]), extents[[3L]]))
  places <- prim_locate(codes, prim_expand(filled_like(table, 0, 1L), extents[2:3]), 1L)
  table <- reshape(table, c(extents[[1L]], prod(extents[2:3]), extents[[4L]]))
  reshape(gather(table, 2L, places), c(extents[[1L]] * given[[1L]], given[[2L]], extents[3:4]))
}

# The nets of some folds, or else of some settings.
some_nets <- function(weights, folds = NULL, settings = NULL) {
  map_named(weights, function(weight, name) {
    axes <- if (name == "curves") c(5L, 2L) else 3:4
    if (is.null(folds)) gather(weight, axes[[2L]], settings) else gather(weight, axes[[1L]], folds)
  })
}
