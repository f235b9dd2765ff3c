#' Make constant and random tensors on the device
#'
#' A random tensor takes its key from R's generator, so [set.seed()] decides it. The uniform
#' numbers are the same on both devices, in f32 and in f64; they have 23 random bits.
#'
#' @param dim The extents. One number makes a column.
#' @inheritParams ag_tensor
#' @param dtype A dtype of [ag_dtype()] or, for zeros and ones, `"i32"`.
#' @return A tensor of zeros, of ones, of numbers uniform between 0 and 1, or of standard normal
#'   numbers.
#' @examples
#' ag_zeros(c(2, 3))
#' ag_ones(2)
#' set.seed(1)
#' ag_rand(c(2, 3))
#' ag_randn(c(2, 3))
#' @export
ag_zeros <- function(dim, device = ag_default_device(), dtype = ag_default_dtype()) {
  filled(dim, device, dtype, 0)
}

#' @rdname ag_zeros
#' @export
ag_ones <- function(dim, device = ag_default_device(), dtype = ag_default_dtype()) {
  filled(dim, device, dtype, 1)
}

#' @rdname ag_zeros
#' @export
ag_rand <- function(dim, device = ag_default_device(), dtype = ag_default_dtype()) {
  draw <- checked_uniform(dim, device, dtype)
  if (!dtype %in% half_dtypes) {
    return(draw)
  }
  # Rounding must reach neither 0 nor 1.
  inside <- ag_clamp(draw, 2^-24, 1 - if (dtype == "f16") 2^-11 else 2^-8)
  .Call(C_convert, inside, NULL, dtype, "dim")
}

checked_uniform <- function(dim, device, dtype) {
  uniform(
    check_extents(dim, "dim"),
    device_after_dim(device),
    check_choice(dtype, "dtype", float_dtypes)
  )
}

#' @rdname ag_zeros
#' @export
ag_randn <- function(dim, device = ag_default_device(), dtype = ag_default_dtype()) {
  radius <- checked_uniform(dim, device, dtype)
  draws <- list(radius = radius, turn = uniform(dim, device_of(radius), dtype), full_turn = 2 * pi)
  out <- .Call(C_map, quote(sqrt(log(radius) / -0.5) * cos(full_turn * turn)), draws)
  .Call(C_release, draws)
  ag_cast(out, dtype)
}

filled <- function(dim, device, dtype, value) {
  .Call(
    C_fill,
    check_extents(dim, "dim"),
    device_after_dim(device),
    check_choice(dtype, "dtype", all_dtypes),
    value
  )
}

device_after_dim <- function(device) {
  if (is.numeric(device)) {
    abort("type", "`device` is %s. Give the extents in one vector, like c(2, 3).", describe(device))
  }
  usable_device(device)
}

uniform <- function(dim, device, dtype) {
  .Call(C_uniform, dim, device, dtype, at_each_run(quote(draw_key())))
}

draw_key <- function() as.integer(stats::runif(2L) * .Machine$integer.max)
