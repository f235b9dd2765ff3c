# Pooling and its reverse. R/op-image.R checks their windows.

# How far the last window reaches past the padding, along each of the two axes.
pool_overhang <- function(x, window, ceil_mode) {
  if (!check_flag(ceil_mode, "ceil_mode")) {
    return(c(0, 0))
  }
  extents <- as.double(dim_of(x)[1:2])
  stride <- window[3:4]
  padding <- window[5:6]
  last_whole_start <- extents + 2 * padding - window[1:2]
  overhang <- -last_whole_start %% stride
  overhang * (extents > 0 & last_whole_start + overhang < extents + padding)
}

window_maxima <- function(x, window, overhang) {
  max_pool(if (any(overhang > 0)) ag_pad(as_float_tensor(x), 0, overhang, -Inf) else x, window)
}

window_means <- function(x, window, overhang) {
  size <- window[1:2]
  if (all(overhang == 0)) {
    return(pooled_sum(x, window, prod(size)))
  }
  means <- pooled_sum(with_zeros(x, c(0, 0), overhang), window, prod(size))
  covered <- function(axis) size[[axis]] - c(numeric(dim_of(means)[[axis]] - 1L), overhang[[axis]])
  ag_mul(means, prod(size) / outer(covered(1L), covered(2L)))
}

pool_rule <- function(g, saved, needs) list(prim_spread(g, saved$window, saved$by, saved$dim))

max_pool <- define_op(
  "max_pool",
  function(x, window) {
    both <- prim_max_pool(x, window)
    both[[1L]]
  },
  inputs = list(x),
  saves = list(window = window, by = both[[2L]], dim = dim_of(x)),
  rule = function(g, saved, needs) {
    list(gradient_part(reshape(g, length(g)), 0L, 1L, positions_of_winners(saved$by, saved$dim)))
  },
  fused = pool_rule,
  frees = both[[2L]]
)

# Among all the elements of an image of these extents. Arithmetic would pass through floats.
positions_of_winners <- function(winners, extents) {
  plane <- c(prod(extents[1:2]), prod(extents[-(1:2)]))
  ids <- function(x) prim_convert(x, device_of(winners), "i32")
  within <- prim_gather(ids(seq_len(plane[[1L]])), 1L, winners, 0L)
  planes <- prim_expand(ids(t(seq_len(plane[[2L]]))), c(prod(dim_of(winners)[1:2]), plane[[2L]]))
  index <- prim_concatenate(list(within, prim_reshape(planes, length(winners))), 2L)
  prim_element_positions(index, prim_expand(ids(0L), plane))
}

pooled_sum <- define_op(
  "pooled_sum",
  function(x, window, by) prim_pool(x, window, by),
  inputs = list(x),
  saves = list(window = window, by = by, dim = dim_of(x)),
  rule = function(g, saved, needs) list(spread(g, saved$window, saved$by, saved$dim))
)

upsample_rule <- function(g, saved, needs) {
  list(if (length(g) > 0L) pooled_sum(g, saved$window, saved$by %||% 1) else summed(g, NULL))
}

# Adds each element, divided, to all of its window.
spread <- define_op(
  "spread",
  function(x, window, by, extents) prim_spread(x, window, by, extents),
  inputs = list(x),
  saves = list(window = window, by = by),
  rule = upsample_rule
)
