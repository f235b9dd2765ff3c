# Many small nets as one. Every weight has the folds and the settings as its last two axes.
#
# A net reads each input directly. It also reads a few learnt curves of each number, which are sums
# of ramps between that number's quantiles, and a learnt vector for each embedded level.

# The ramps of the first `count` inputs, as tensors that broadcast against [rows, 1, inputs].
ramps_for <- function(x, count, pieces) {
  rows <- some_of(seq_len(dim(x)[[2L]]), most_summarised_rows)
  values <- as.array(slice(gather(x, 2L, rows), 1L, 1L, count))
  parts <- vapply(seq_len(count), FUN.VALUE = matrix(0, pieces, 3L), function(j) {
    sorted <- sort.int(values[j, ], method = "quick")
    edges <- unique(sorted)
    if (length(edges) > pieces + 1L) {
      # Ties would waste ramps, so half of the say goes to the distinct values.
      mixed <- sort.int(c(sorted, sorted_quantiles(edges, seq(0, 1, length.out = length(sorted)))))
      edges <- unique(sorted_quantiles(mixed, 0:pieces / pieces))
    }
    from <- edges[-length(edges)]
    above <- 1 - findInterval(from + diff(edges) / 2, sorted) / length(sorted)
    rbind(cbind(from, 1 / pmax(diff(edges), 1e-20), above), matrix(0, pieces - length(from), 3L))
  })
  lapply(c(from = 1L, slope = 2L, mean = 3L), function(i) {
    ag_tensor(array(parts[, i, ], c(1L, pieces, count)))
  })
}

# For each weight: its `extents` in one net, the `size` of its first values, its `pace` of learning,
# and whether it `decays`.
weight_layout <- function(shape, pace) {
  widths <- c(shape$hidden, shape$outputs)
  is_linear <- length(shape$hidden) == 0L
  fan_in <- shape$inputs + shape$curves * shape$curved + shape$vector * shape$embedded
  dense <- function(rows, columns, fan_in, is_last) {
    size <- if (is_last) 0 else tuning$init * sqrt(3 / fan_in)
    list(extents = c(rows, columns), size = size, pace = pace, decays = TRUE)
  }
  first <- function(columns) dense(widths[[1L]], columns, fan_in, is_linear)
  layout <- list(direct = first(shape$inputs))
  layout$relevance <- list(extents = c(1L, shape$inputs), size = NA, pace = tuning$relevance_pace, decays = tuning$relevance_decays)
  if (shape$curves * shape$curved > 0L) {
    layout$from_curves <- first(shape$curves * shape$curved)
    layout$curves <- list(extents = c(shape$pieces, shape$curves, shape$curved), size = tuning$curve_init, pace = pace * tuning$curve_pace, decays = TRUE)
  }
  if (shape$embedded > 0L) {
    layout$from_levels <- dense(widths[[1L]], shape$vector * shape$embedded, fan_in, FALSE)
    layout$levels <- list(extents = c(shape$vector, shape$levels), size = 0, pace = pace * tuning$level_pace, decays = TRUE)
  }
  for (i in seq_along(widths)) {
    if (i > 1L) {
      layout[[paste0("weight", i)]] <- dense(widths[[i]], widths[[i - 1L]], widths[[i - 1L]], i == length(widths))
    }
    layout[[paste0("bias", i)]] <- list(extents = c(widths[[i]], 1L), size = 0, pace = pace * tuning$bias_pace, decays = FALSE)
  }
  layout
}

# A number for each setting, which broadcasts against a tensor of `rank` axes.
by_setting <- function(values, rank) {
  ag_tensor(array(values, c(rep(1L, rank - 1L), length(values))))
}

# The `values` that Adam moves at one rate, and the `gains` that make weights of them. So a gain is
# a rate of learning for one weight in one setting.
new_parameters <- function(shape, settings, folds) {
  layout <- weight_layout(shape, settings$rate / max(settings$rate))
  parts <- map_named(layout, function(part, name) {
    extents <- c(part$extents, folds, nrow(settings))
    pace <- by_setting(part$pace, length(extents))
    value <- if (is.na(part$size)) ag_ones(extents) else (ag_rand(extents) - 0.5) * (2 * part$size)
    gain <- if (name == "curves") pace * by_setting(settings$bend, length(extents)) else pace
    decay <- if (part$decays) by_setting(settings$decay * settings$rate, length(extents))
    list(value = ag_param(value / pace), gain = gain, decay = decay)
  })
  lapply(c(values = "value", gains = "gain", decays = "decay"), function(field) lapply(parts, `[[`, field))
}

# `own` has a 0 for each output that is shared by all rows, and 1 for the others.
net_weights <- function(values, gains, own) {
  weights <- Map(`*`, values, gains)
  weights$direct <- weights$direct * weights$relevance
  weights$relevance <- NULL
  if (!is.null(own)) {
    depth <- layer_count(weights)
    last <- if (depth > 1L) paste0("weight", depth) else intersect(c("direct", "from_levels"), names(weights))
    weights[last] <- lapply(weights[last], `*`, own)
  }
  weights
}

layer_count <- function(weights) sum(startsWith(names(weights), "bias"))

# `inputs$x` is [inputs, rows, folds], or has one fold for all. The result is
# [outputs, rows, folds, settings]. `masks` are for dropout after each hidden layer.
net_outputs <- function(weights, inputs, ramps, masks = NULL) {
  depth <- layer_count(weights)
  x <- inputs$x
  direct <- if (depth > 1L) prim_map(quote(x / sqrt(1 + x * x / 16)), list(x = x)) else x
  out <- matmul(weights$direct, direct) + weights$bias1
  if (!is.null(weights$curves)) {
    out <- matmul(weights$from_curves, curve_values(weights$curves, x, ramps)) + out
  }
  if (!is.null(weights$levels)) {
    out <- matmul(weights$from_levels, level_vectors(weights$levels, inputs$codes)) + out
  }
  for (i in seq_len(depth - 1L)) {
    out <- activations[[tuning$activation]](out)
    if (!is.null(masks)) {
      out <- out * masks[[i]]
    }
    out <- matmul(weights[[paste0("weight", i + 1L)]], out) + weights[[paste0("bias", i + 1L)]]
  }
  out
}

curve_values <- function(curves, x, ramps) {
  extents <- padded_dim(dim_of(curves))
  given <- padded_dim(dim_of(x))
  numbers <- prim_permute(prim_slice(x, 1L, 1L, extents[[3L]]), c(2L, 4L, 1L, 3L))
  heights <- prim_map(quote(minimum(relu((x - from) * slope), 1) - mean), c(list(x = numbers), ramps))
  values <- reshape(matmul(heights, curves), c(given[[2L]], prod(extents[2:3]), extents[4:5]))
  permute(values, 2:1)
}

level_vectors <- function(table, codes) {
  extents <- padded_dim(dim_of(table))
  given <- padded_dim(dim_of(codes))
  codes <- prim_reshape(codes, c(prod(given[1:2]), given[[3L]]))
  codes <- prim_expand(codes, c(prod(given[1:2]), extents[[3L]]))
  places <- prim_locate(codes, prim_expand(filled_like(table, 0, 1L), extents[2:3]), 1L)
  vectors <- gather(reshape(table, c(extents[[1L]], prod(extents[2:3]), extents[[4L]])), 2L, places)
  reshape(vectors, c(extents[[1L]] * given[[1L]], given[[2L]], extents[3:4]))
}

# The nets of some folds, or else of some settings.
some_nets <- function(weights, folds = NULL, settings = NULL) {
  map_named(weights, function(weight, name) {
    axis <- if (name == "curves") 4L else 3L
    if (is.null(folds)) gather(weight, axis + 1L, settings) else gather(weight, axis, folds)
  })
}
