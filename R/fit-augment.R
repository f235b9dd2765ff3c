#' Flip, shift and cut out images at random
#'
#' A layer that changes each image of a batch in its own way, on the device, in training mode only.
#' It follows [set.seed()]. Give it to [ag_fit()] as `augment`, or put it first in a model.
#'
#' Images are `[width, height, channels, batch]`, or `[width, height, batch]`. In a list of inputs,
#' all that have four dimensions are changed alike. What is shifted in or cut out is 0.
#'
#' @param flip Which way half of the images are mirrored: `"horizontal"` (along the width),
#'   `"vertical"`, `"both"` (each by itself) or `"none"`. `TRUE` and `FALSE` are the first and last.
#' @param shift The most pixels by which an image moves: one number, or one for each axis.
#' @param cutout The side of a square that is blanked, or its width and height.
#' @param targets Whether [ag_fit()] flips and shifts the images in `y` alike, as segmentation and
#'   denoising need. Where they are integers or factors, their edge is repeated.
#' @return A layer.
#' @examples
#' augment <- ag_augment(flip = TRUE, shift = 1, cutout = 2)
#' augment$forward(array(1:25, c(5, 5, 1, 1)))
#' @export
ag_augment <- function(flip = FALSE, shift = 0, cutout = 0, targets = FALSE) {
  if (is.logical(flip)) {
    flip <- if (check_flag(flip, "flip")) "horizontal" else "none"
  }
  sides <- function(x, name) {
    vapply(if (is.numeric(x) && length(x) == 2L) x else list(x), check_whole, 0L, name, min = 0)
  }
  new_layer(
    "ag_augment",
    flip = check_choice(flip, "flip", c("horizontal", "vertical", "both", "none")),
    shift = sides(shift, "shift"),
    cutout = sides(cutout, "cutout"),
    targets = check_flag(targets, "targets"),
    .shown = c("flip", "shift", "cutout")
  )
}

augment_forward <- function(self, x) {
  if (.subset2(self, "training")) augment_images(self, list(x = x))$x else x
}

augment_images <- function(self, batch) {
  is_image <- function(part) length(dim_of(part)) %in% if (is.list(batch$x)) 4L else 3:4
  images <- Filter(is_image, parts_in(batch$x, "x"))
  if (length(images) == 0L) {
    wanted <- "images, [width, height, channels, batch]"
    abort("shape", "ag_augment() needs %s, not %s.", wanted, describe(batch$x))
  }
  image <- as_tensor(images[[1L]])
  axes <- lapply(1:2, function(axis) drawn_axis(self, image, axis))
  batch$x <- map_parts(batch$x, function(part) {
    if (is_image(part)) without_holes(moved_image(as_float_tensor(part), axes), axes) else part
  })
  if (.subset2(self, "targets") && "y" %in% names(batch)) {
    is_target <- function(part) length(dim_of(part)) %in% 3:4
    if (!any(vapply(parts_in(batch$y), is_target, NA))) {
      abort("shape", "With `targets = TRUE`, `y` must hold images, not %s.", describe(batch$y))
    }
    batch$y <- map_parts(batch$y, function(y) if (is_target(y)) moved_image(y, axes) else y)
  }
  batch
}

# For each pixel along an axis, in a column for each image: the `source` that it is taken from,
# whether that is `inside` the image, and whether it is in the `hole`. Each is NULL if it is moot.
drawn_axis <- function(self, image, axis) {
  extent <- dim_of(image)[[axis]]
  shift <- rep_len(.subset2(self, "shift"), 2L)[[axis]]
  side <- rep_len(.subset2(self, "cutout"), 2L)[[axis]]
  if (max(shift, side) > extent) {
    abort("shape", "`shift` or `cutout` is larger than the images, %s.", format_dim(dim_of(image)))
  }
  device <- device_of(image)
  # Ids that come from an argmax need no check, so a plan need not stop for one.
  one_of <- function(count) {
    prim_argmax(uniform(c(count, sample_count(image)), device, "f32"), 1L, 1L)
  }
  found <- list(extent = extent)
  flips <- .subset2(self, "flip") %in% c(c("horizontal", "vertical")[[axis]], "both")
  if (flips || shift > 0L) {
    sources <- outer(seq_len(extent), -shift:shift, `+`)
    sources <- cbind(sources, if (flips) extent + 1L - sources)
    choice <- one_of(ncol(sources))
    chosen <- function(table, dtype) prim_gather(prim_convert(table, device, dtype), 2L, choice, 1L)
    found$source <- chosen(pmin(pmax(sources, 1L), extent), "i32")
    found$inside <- if (shift > 0L) chosen(sources >= 1L & sources <= extent, "f32")
  }
  if (all(.subset2(self, "cutout") > 0L)) {
    v <- list(at = prim_convert(seq_len(extent), device, "f32"), side = side)
    v$first <- one_of(extent - side + 1L)
    found$hole <- computed(~ (at >= first) * (at < first + side), v)
  }
  found
}

# The columns of drawn_axis(), shaped to stretch over an image.
along_image <- function(columns, image, axis) {
  extents <- dim_of(image)
  prim_reshape(columns, replace(extents, -c(axis, length(extents)), 1L))
}

moved_image <- function(image, axes) {
  for (axis in 1:2) {
    drawn <- axes[[axis]]
    if (dim_of(image)[[axis]] != drawn$extent) {
      abort("shape", "Images that are changed alike must have the same width and height.")
    }
    if (!is.null(drawn$source)) {
      sources <- prim_expand(along_image(drawn$source, image, axis), dim_of(image))
      image <- pick_along(image, sources, axis)
    }
    if (!is.null(drawn$inside) && dtype_of(image) != "i32") {
      inside <- placed_like(along_image(drawn$inside, image, axis), image, "x")
      image <- ag_where(inside, image, 0)
    }
  }
  image
}

without_holes <- function(image, axes) {
  if (is.null(axes[[1L]]$hole)) {
    return(image)
  }
  holes <- lapply(1:2, function(axis) along_image(axes[[axis]]$hole, image, axis))
  ag_where(placed_like(ag_mul(holes[[1L]], holes[[2L]]), image, "x"), 0, image)
}

# A list of layers and functions, or NULL.
check_augment <- function(augment) {
  steps <- if (is.null(augment) || has_parts(augment) && !is_layer(augment)) {
    augment
  } else {
    list(augment)
  }
  for (step in steps) {
    if (!is.function(step) && !is_layer(step)) {
      refuse(step, "augment", "an ag_augment(), a function, or a list of those", FALSE)
    }
  }
  if (length(steps) > 0L) steps
}

augment_batch <- function(steps, batch) {
  size <- sample_count(batch)
  for (step in steps) {
    if (is_stock(step, "ag_augment")) {
      batch <- augment_images(step, c(batch, if (!"y" %in% names(batch)) list(y = NULL)))
      next
    }
    changed <- if (!is.function(step)) {
      list(x = with_mode(step, TRUE, step$forward(batch$x)))
    } else if (required_arguments(step) < 2L) {
      list(x = step(batch$x))
    } else {
      changed_pair(step(batch$x, batch$y))
    }
    changed <- paired_samples(changed$x, changed$y, TRUE, state$device)
    if (sample_count(changed) != size) {
      abort("shape", "`augment` made %d samples of %d.", sample_count(changed), size)
    }
    batch[names(changed)] <- changed
  }
  batch
}

changed_pair <- function(result) {
  if (!has_parts(result) || length(result) != 2L) {
    abort("type", "An `augment` of `x` and `y` must give `list(x, y)`, not %s.", describe(result))
  }
  by_role(result)
}
