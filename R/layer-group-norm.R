#' Group and instance normalization
#'
#' Gives each group of channels of each sample mean 0 and variance 1, over all its pixels or steps.
#' Each channel is then multiplied by its `$gamma` and shifted by its `$beta`, which are
#' `[channels, 1]`. `ag_instance_norm()` makes a group norm with one channel in each group.
#'
#' The channels of images, `[width, height, channels, batch]`, are dimension 3. Those of sequences,
#' `[features, time, batch]`, and of tables are dimension 1.
#'
#' @param groups The number of equal groups.
#' @param channels The number of channels.
#' @inheritParams ag_layer_norm
#' @return A layer.
#' @examples
#' images <- ag_randn(c(5, 5, 4, 2))
#' ag_mean(ag_group_norm(2, 4)$forward(images + 10), dim = 4)
#' ag_instance_norm(1)$forward(array(1:6, c(1, 3, 2)))
#' @export
ag_group_norm <- function(groups, channels, eps = 1e-5, affine = TRUE, bias = TRUE) {
  channels <- check_whole(channels, "channels")
  groups <- check_whole(groups, "groups")
  if (channels %% groups != 0L) {
    abort("shape", "`groups` (%d) must divide `channels` (%d).", groups, channels)
  }
  new_norm_layer(
    "ag_group_norm",
    channels,
    affine,
    bias,
    groups = groups,
    channels = channels,
    eps = check_positive(eps, "eps"),
    .shown = c("groups", "channels")
  )
}

#' @rdname ag_group_norm
#' @export
ag_instance_norm <- function(channels, eps = 1e-5, affine = FALSE, bias = TRUE) {
  ag_group_norm(channels, channels, eps, affine, bias)
}

group_norm_forward <- function(self, x) {
  channels <- .subset2(self, "channels")
  groups <- .subset2(self, "groups")
  gamma <- .subset2(self, "gamma")
  axis <- channel_axis(x, channels)
  extents <- dim_of(x)
  if (length(extents) == 2L && groups == channels) {
    abort(
      "shape",
      "`x` is %s, so each group has one value. Give sequences as [%s].",
      format_dim(extents),
      sequence_layout
    )
  }
  x <- as_float_tensor(as_operand(x, gamma, "x"))
  if (length(x) == 0L) {
    return(x)
  }
  samples <- extents[[length(extents)]]
  if (axis == 1L && length(extents) == 3L) {
    x <- permute(x, 2:1)
  }
  plane <- length(x) / (channels * samples)
  grouped <- reshape(x, c(plane, channels / groups, groups, samples))
  out <- standardized_by(self, grouped, 3:4, c(1L, channels / groups, groups))[[1L]]
  out <- reshape(out, dim_of(x))
  if (axis == 1L && length(extents) == 3L) permute(out, 2:1) else out
}
