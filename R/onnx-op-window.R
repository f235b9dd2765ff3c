# ONNX's convolutions and pools, over one to three axes; see R/onnx-run.R.
#
# A window has a `size`, a `stride`, a `dilation` and the margins `before` and `after` for each of
# the axes past the channels, in ONNX's order.

onnx_window <- function(X, size, strides, dilations, pads, auto_pad) {
  axes <- length(X$shape) - 2L
  ones <- rep(1, max(axes, 0L))
  pads <- pads %||% c(0 * ones, 0 * ones)
  window <- list(size = size, stride = strides %||% ones, dilation = dilations %||% ones)
  is_sound <- all(
    lengths(window) == axes,
    unlist(window) >= 1,
    length(pads) == 2L * axes,
    pads >= 0
  )
  if (!axes %in% 1:3 || !is_sound || any(c(unlist(window), pads) > most_padding)) {
    abort("shape", "Its window does not fit an input of %s.", format_dim(rev(X$shape)))
  }
  window <- c(window, list(before = pads[seq_len(axes)], after = pads[-seq_len(axes)]))
  if (!startsWith(auto_pad[[1L]], "SAME")) {
    return(window)
  }
  given <- X$shape[-(1:2)]
  covered <- (ceiling(given / window$stride) - 1) * window$stride + reach_of(size, window)
  with_margins(window, pmax(covered - given, 0), auto_pad)
}

with_margins <- function(window, total, auto_pad) {
  window$before <- if (auto_pad[[1L]] == "SAME_UPPER") total %/% 2 else total - total %/% 2
  window$after <- total - window$before
  window
}

window_counts <- function(window, given, ceil_mode = 0) {
  room <- (given + window$before + window$after - reach_of(window$size, window)) / window$stride
  counts <- if (ceil_mode == 1) ceiling(room) + 1 else floor(room) + 1
  # The last window must start within the input or the margin before it.
  counts <- counts - (ceil_mode == 1 & (counts - 1) * window$stride >= given + window$before)
  if (any(counts < 1)) {
    abort("shape", "Its window is larger than its input of %s.", format_dim(rev(given)))
  }
  counts
}

# The place, from 1, of each tap (a row) of each window along one axis. Some lie in the margins.
tap_places <- function(window, axis, count) {
  taps <- (seq_len(window$size[[axis]]) - 1) * window$dilation[[axis]]
  outer(taps, (seq_len(count) - 1) * window$stride[[axis]], `+`) - window$before[[axis]] + 1
}

zero_outside <- function(places, extent) {
  places * (places >= 1 & places <= extent & places %% 1 == 0)
}

# Runs `fn(X, W, window)`, which is for images, on a sequence or a volume. For a volume, `depths()`
# gives the places of the planes that each plane of the result takes, which become channels.
as_images <- function(X, W, window, is_transposed, depths, fn) {
  if (length(window$size) == 2L) {
    return(fn(X, W, window))
  }
  if (length(window$size) == 1L) {
    flat <- function(X) reshaped(X, append(X$shape, 1, 2L))
    window <- Map(c, list(size = 1, stride = 1, dilation = 1, before = 0, after = 0), window)
    out <- fn(flat(X), flat(W), window)
    return(reshaped(out, out$shape[-3L]))
  }
  places <- zero_outside(depths(), X$shape[[3L]])
  shape <- X$shape
  X <- reshaped(at_places(X, 3L, places), c(shape[1:2], rev(dim(places)), prod(shape[4:5])))
  X <- turned(X, c(1, 3, 2, 4, 5))
  X <- reshaped(X, c(shape[1:2] * rev(dim(places)), shape[4:5]))
  kernel <- W$shape[1:2] * if (is_transposed) c(nrow(places), 1) else c(1, nrow(places))
  W <- reshaped(if (is_transposed) turned(W, c(1, 3, 2, 4, 5)) else W, c(kernel, W$shape[4:5]))
  out <- fn(X, W, lapply(window, `[`, 2:3))
  turned(reshaped(out, c(shape[[1L]], ncol(places), out$shape[-1L])), c(1, 3, 2, 4, 5))
}

convolving_operator <- function(activation) {
  force(activation)
  function(
    X,
    W,
    B = NULL,
    auto_pad = c("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"),
    dilations = NULL,
    group = 1,
    kernel_shape = NULL,
    pads = NULL,
    strides = NULL
  ) {
    window <- onnx_window(X, W$shape[-(1:2)], strides, dilations, pads, auto_pad)
    depths <- function() tap_places(window, 1L, window_counts(window, X$shape[-(1:2)])[[1L]])
    as_images(X, W, window, FALSE, depths, function(X, W, window) {
      geometry <- conv_geometry(2L, rev(window$stride), 0, rev(window$dilation), group)
      steps <- steps_of(geometry, rev(window$before), rev(window$after))
      alike(X, convolve(X$x, W$x, B$x, steps, activation))
    })
  }
}

convolve_transposed_values <- function(
  X,
  W,
  B = NULL,
  auto_pad = c("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"),
  dilations = NULL,
  group = 1,
  kernel_shape = NULL,
  output_padding = 0,
  output_shape = NULL,
  pads = NULL,
  strides = NULL
) {
  window <- onnx_window(X, W$shape[-(1:2)], strides, dilations, pads, "NOTSET")
  given <- X$shape[-(1:2)]
  whole <- (given - 1) * window$stride + reach_of(window$size, window)
  wanted <- output_shape %||% if (startsWith(auto_pad[[1L]], "SAME")) given * window$stride
  if (!is.null(wanted)) {
    window <- with_margins(
      window,
      whole + output_padding - utils::tail(wanted, length(given)),
      auto_pad
    )
    window$after <- window$after + pmin(window$before, 0)
    window$before <- pmax(window$before, 0)
  }
  window$after <- window$after - output_padding
  depths <- function() {
    planes <- seq_len((whole - window$before - window$after)[[1L]]) - 1 + window$before[[1L]]
    taps <- (seq_len(window$size[[1L]]) - 1) * window$dilation[[1L]]
    outer(-taps, planes, `+`) / window$stride[[1L]] + 1
  }
  as_images(X, W, window, TRUE, depths, function(X, W, window) {
    stride <- rev(window$stride)
    out <- alike(X, ag_conv_transpose2d(X$x, W$x, NULL, stride, 0, 0, rev(window$dilation), group))
    for (axis in 1:2) {
      margins <- -c(window$before[[axis]], window$after[[axis]])
      out <- padded_value(out, axis + 2L, margins, "constant")
    }
    if (is.null(B)) out else alike(out, out$x + by_channel(B, out))
  })
}

# The largest of each window, or its sum.
pooled_value <- function(X, window, counts, takes_largest) {
  given <- X$shape[-(1:2)]
  if (length(given) == 2L && all(window$dilation == 1, 2 * window$before <= window$size)) {
    more <- pmax((counts - 1) * window$stride + window$size - given - 2 * window$before, 0)
    x <- if (any(more > 0)) ag_pad(X$x, 0, rev(more), if (takes_largest) -Inf else 0) else X$x
    ours <- pool_window(rev(window$size), rev(window$stride), rev(window$before))
    out <- alike(X, if (takes_largest) max_pool(x, ours) else pooled_sum(x, ours, 1))
    return(at_places(at_places(out, 3L, seq_len(counts[[1L]])), 4L, seq_len(counts[[2L]])))
  }
  for (axis in seq_along(given)) {
    position <- axis + 2L
    places <- zero_outside(tap_places(window, axis, counts[[axis]]), given[[axis]])
    if (takes_largest) {
      places[places == 0] <- apply(places, 2L, max)[col(places)[places == 0]]
    }
    shape <- replace(X$shape, position, counts[[axis]])
    inner <- prod(shape[-seq_len(position)])
    taps <- reshape(
      at_places(X, position, places)$x,
      c(inner, nrow(places), prod(shape[1:position]))
    )
    X <- onnx_value(if (takes_largest) first_largest(taps) else summed(taps, 2L), shape, X$type)
  }
  X
}

# How many taps of each window count, as a number or an array.
counted_taps <- function(window, given, counts, counts_margins) {
  each <- lapply(seq_along(given), function(axis) {
    places <- tap_places(window, axis, counts[[axis]])
    last <- given[[axis]] + counts_margins * window$after[[axis]]
    colSums(places <= last & (counts_margins | places >= 1))
  })
  taps <- Reduce(outer, rev(each))
  if (all(taps == taps[[1L]])) taps[[1L]] else array(taps, reversed_dim(counts))
}

# `fn(pooled, x, taps, settings)` gets a function that pools a tensor.
pooling_operator <- function(takes_largest, fn) {
  force(takes_largest)
  force(fn)
  function(
    X,
    auto_pad = c("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"),
    ceil_mode = 0,
    count_include_pad = 0,
    dilations = NULL,
    kernel_shape,
    p = 2,
    pads = NULL,
    storage_order = 0,
    strides = NULL
  ) {
    window <- onnx_window(X, kernel_shape, strides, dilations, pads, auto_pad)
    given <- X$shape[-(1:2)]
    counts <- window_counts(window, given, ceil_mode)
    pooled <- function(x) pooled_value(alike(X, x), window, counts, takes_largest)$x
    alike(X, fn(pooled, X$x, counted_taps(window, given, counts, count_include_pad == 1), p))
  }
}

pooled_globally <- function(X, type) {
  planes <- reshaped(X, c(X$shape[1:2], 1, prod(X$shape[-(1:2)])))
  onnx_value(pool_along(planes$x, type, 1L, 1), replace(X$shape, -(1:2), 1), X$type)
}

onnx_windows <- list(
  Conv = convolving_operator(NULL),
  ConvRelu = convolving_operator("relu"),
  ConvTranspose = convolve_transposed_values,
  MaxPool = pooling_operator(TRUE, function(pooled, x, taps, p) pooled(x)),
  AveragePool = pooling_operator(FALSE, function(pooled, x, taps, p) pooled(x) / taps),
  LpPool = pooling_operator(FALSE, function(pooled, x, taps, p) pooled(abs(x)^p)^(1 / p)),
  GlobalAveragePool = function(X) pooled_globally(X, "avg"),
  GlobalMaxPool = function(X) pooled_globally(X, "max")
)
