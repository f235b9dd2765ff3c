# ONNX's Resize, an axis at a time; see R/onnx-run.R.

# Where each element of the result lies in the input, from 0. `span` is the axis's part of `roi`.
source_places <- function(extent, size, scale, span, transformation) {
  at <- seq_len(size) - 1
  centered <- (at + 0.5) / scale - 0.5
  share <- if (size > 1) at / (extent * scale - 1)
  switch(
    transformation,
    half_pixel = centered,
    half_pixel_symmetric = centered + extent / 2 * (1 - size / (extent * scale)),
    pytorch_half_pixel = if (size > 1) centered else 0,
    tf_half_pixel_for_nn = (at + 0.5) / scale,
    align_corners = (share %||% 0) * (extent - 1),
    pytorch_align_corners = at / max(size - 1, 1) * (extent - 1),
    asymmetric = at / scale,
    tf_crop_and_resize = (span[[1L]] + (share %||% 0.5) * diff(span)) * (extent - 1)
  )
}

nearest_places <- function(places, rounding) {
  # A place that lies on a border must not slip off it.
  places <- round(places, 9L)
  switch(
    rounding,
    round_prefer_floor = ceiling(places - 0.5),
    round_prefer_ceil = floor(places + 0.5),
    floor = floor(places),
    ceil = ceiling(places)
  )
}

cubic_weights <- function(distance, a) {
  near <- ((a + 2) * distance - (a + 3)) * distance^2 + 1
  far <- a * (((distance - 5) * distance + 8) * distance - 4)
  ifelse(distance <= 1, near, far * (distance < 2))
}

# `narrowing` is below 1 where a wider filter is to prevent aliasing.
interpolated <- function(X, position, places, narrowing, settings) {
  last <- X$shape[[position]] - 1
  take <- function(taps) at_places(X, position, pmin(pmax(taps, 0), last) + 1)
  if (settings$mode == "nearest") {
    return(take(nearest_places(places, settings$rounding)))
  }
  is_cubic <- settings$mode == "cubic"
  reach <- ceiling((1 + is_cubic) / narrowing)
  taps <- outer(floor(places), seq(1 - reach, reach), `+`)
  distance <- abs(taps - places) * narrowing
  weights <- if (is_cubic) cubic_weights(distance, settings$a) else pmax(1 - distance, 0)
  weights <- weights * (!settings$excludes_outside | taps >= 0 & taps <= last)
  weights <- weights / rowSums(weights)
  total <- 0
  for (tap in which(colSums(weights != 0, na.rm = TRUE) > 0)) {
    total <- widened(take(taps[, tap])$x) * along_position(weights[, tap], X, position) + total
  }
  alike(X, if (is_float_value(X)) total else round(total))
}

resize_values <- function(
  X,
  roi = NULL,
  scales = NULL,
  sizes = NULL,
  antialias = 0,
  axes = seq_along(X$shape) - 1,
  coordinate_transformation_mode = c(
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "pytorch_align_corners",
    "asymmetric",
    "tf_crop_and_resize"
  ),
  cubic_coeff_a = -0.75,
  exclude_outside = 0,
  extrapolation_value = 0,
  keep_aspect_ratio_policy = c("stretch", "not_larger", "not_smaller"),
  mode = c("nearest", "linear", "cubic"),
  nearest_mode = c("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
) {
  positions <- position_in(X, axes)
  given <- X$shape[positions]
  policy <- keep_aspect_ratio_policy[[1L]]
  if (length(sizes) == 0L) {
    sizes <- floor(in_f32(given * scales))
  } else if (policy == "stretch") {
    scales <- sizes / given
  } else {
    scales <- rep((if (policy == "not_larger") min else max)(sizes / given), length(given))
    sizes <- floor(given * scales + 0.5)
  }
  check_resized(X$x, along_of(X, positions), sizes)
  transformation <- coordinate_transformation_mode[[1L]]
  is_cropped <- transformation == "tf_crop_and_resize"
  settings <- list(
    mode = mode[[1L]],
    rounding = nearest_mode[[1L]],
    a = cubic_coeff_a,
    excludes_outside = exclude_outside == 1
  )
  is_within <- 1
  for (i in intersect(order(scales), which(scales != 1 | is_cropped))) {
    span <- roi[i + c(0L, length(given))]
    places <- source_places(given[[i]], sizes[[i]], scales[[i]], span, transformation)
    narrowing <- if (antialias == 1) min(scales[[i]], 1) else 1
    X <- interpolated(X, positions[[i]], places, narrowing, settings)
    if (is_cropped) {
      is_inside <- along_position(places >= 0 & places <= given[[i]] - 1, X, positions[[i]])
      is_within <- placed_like(is_inside, X$x, "roi") * is_within
    }
  }
  if (is_cropped) alike(X, ag_where(is_within, X$x, extrapolation_value)) else X
}

# Where a scale gives a fractional size, ONNX aligns the corners with that, and PyTorch with the
# whole size.
as_pytorch_means <- function(node) {
  mode <- "coordinate_transformation_mode"
  if (node$op == "Resize" && identical(node$attributes[[mode]], "align_corners")) {
    node$attributes[[mode]] <- "pytorch_align_corners"
  }
  node
}

onnx_resizing <- list(Resize = resize_values)
