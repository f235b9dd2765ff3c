#' Layers that resize
#'
#' `ag_resize()` is [ag_interpolate()], and `ag_adaptive_pool()` pools to a given size.
#' `ag_global_pool()` pools all of each channel, and gives `[channels, batch]` for a dense layer.
#'
#' They work on width and height if the input has four dimensions or if they are given a pair, and
#' otherwise on the time of `[features, time, batch]`.
#'
#' @param type `"avg"` or `"max"`.
#' @inheritParams ag_interpolate
#' @return A layer.
#' @examples
#' images <- ag_randn(c(7, 5, 3, 2))
#' dim(ag_resize(factor = 2)$forward(images))
#' dim(ag_adaptive_pool("avg", c(3, 2))$forward(images))
#' ag_global_pool("max")$forward(images)
#' @export
ag_resize <- function(
  size = NULL,
  factor = NULL,
  mode = c("bilinear", "nearest"),
  align_corners = FALSE
) {
  new_layer(
    "ag_resize",
    mode = check_resizing(size, factor, mode, align_corners),
    size = size,
    factor = factor,
    align_corners = align_corners,
    .shown = c("size", "factor", "mode")
  )
}

resize_forward <- function(self, x) {
  ag_interpolate(
    x,
    .subset2(self, "size"),
    .subset2(self, "factor"),
    .subset2(self, "mode"),
    .subset2(self, "align_corners")
  )
}

#' @rdname ag_resize
#' @export
ag_adaptive_pool <- function(type = c("avg", "max"), size = 1) {
  check_size(size)
  type <- check_choice(type, "type", c("avg", "max"))
  new_layer("ag_adaptive_pool", type = type, size = size, .shown = c("type", "size"))
}

adaptive_pool_forward <- function(self, x) {
  size <- .subset2(self, "size")
  pool_to_size(x, .subset2(self, "type"), spatial_axes(x, size), size)
}

#' @rdname ag_resize
#' @export
ag_global_pool <- function(type = c("avg", "max")) {
  new_layer("ag_global_pool", type = check_choice(type, "type", c("avg", "max")), .shown = "type")
}

global_pool_forward <- function(self, x) {
  axes <- spatial_axes(x)
  kept <- padded_dim(dim_of(x))[-axes][1:2]
  reshape(pool_to_size(x, .subset2(self, "type"), axes, 1), kept)
}
