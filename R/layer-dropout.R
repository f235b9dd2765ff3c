#' Dropout
#'
#' In training mode, sets each element to zero with probability `rate` and divides the others by
#' `1 - rate`. In evaluation mode it does nothing. The mask is drawn on the device, and is the same
#' on both for one seed.
#'
#' `ag_channel_dropout()` draws once for each channel of each sample, so it drops whole planes of
#' images, `[width, height, channels, batch]`, and whole rows of sequences,
#' `[features, time, batch]`.
#'
#' @param rate A probability, from 0 up to but not including 1.
#' @return A layer.
#' @seealso [ag_eval()]
#' @examples
#' ag_dropout(0.5)$forward(ag_ones(c(2, 6)))
#' ag_channel_dropout(0.5)$forward(ag_ones(c(4, 6, 1)))
#' @export
ag_dropout <- function(rate) new_layer("ag_dropout", rate = check_rate(rate), .shown = "rate")

#' @rdname ag_dropout
#' @export
ag_channel_dropout <- function(rate) {
  new_layer("ag_channel_dropout", rate = check_rate(rate), .shown = "rate")
}

check_rate <- function(rate, name = "rate") check_number(rate, name, 0, 1, open = "max")

dropout_forward <- function(self, x) drop_elements(self, x, FALSE)

channel_dropout_forward <- function(self, x) drop_elements(self, x, TRUE)

drop_elements <- function(self, x, by_channel) {
  x <- as_tensor(x)
  rate <- check_rate(.subset2(self, "rate"))
  if (!.subset2(self, "training") || rate == 0) {
    return(x)
  }
  if (dtype_of(x) == "i32") {
    x <- ag_cast(x, state$dtype)
  }
  extents <- dim_of(x)
  if (by_channel) {
    extents[-c(channel_axis(x), length(extents))] <- 1L
  }
  draw <- uniform(extents, device_of(x), dtype_of(x))
  # The draws are odd multiples of 2^-24, so they never tie with this threshold in any dtype.
  threshold <- round(rate * 2^23) / 2^23
  if (is_half(x)) {
    draw <- ag_cast(draw > threshold, dtype_of(x))
    threshold <- 0.5
  }
  out <- apply_op(ops$dropout, list(x = x, draw = draw, rate = threshold, scale = 1 / (1 - rate)))
  prim_release(draw)
  out
}

formula_op(
  "dropout",
  if_positive(draw - rate, x * scale),
  x = if_positive(draw - rate, g * scale)
)
