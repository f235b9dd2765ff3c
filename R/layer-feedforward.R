#' A dense net from given weights
#'
#' @param sizes The widths: of the input, then of each layer's output.
#' @param weights A list of `[out, in]` matrices, one for each layer.
#' @param biases A list of vectors, one for each layer. `NULL`, for all or for one, gives zeros.
#' @param activations What follows each layer: a name as in [ag_linear()], a layer or a function. It
#'   may be shorter than `weights`; the remaining layers have none.
#' @return An [ag_sequential()] model.
#' @examples
#' model <- ag_feedforward(
#'   c(2, 2, 1),
#'   weights = list(matrix(1, 2, 2), matrix(c(1, -2), 1)),
#'   biases = list(c(0, -1), 0),
#'   activations = "relu"
#' )
#' predict(model, rbind(c(0, 0, 1, 1), c(0, 1, 0, 1)))
#' @export
ag_feedforward <- function(sizes, weights, biases = NULL, activations = NULL) {
  if (!is_whole(sizes) || length(sizes) < 2L || any(sizes < 1)) {
    refuse(sizes, "sizes", "two or more positive whole numbers", is.numeric(sizes))
  }
  depth <- length(sizes) - 1L
  activations <- if (is_layer(activations) || is.function(activations)) {
    list(activations)
  } else {
    as.list(activations)
  }
  biases <- biases %||% vector("list", depth)
  check_layer_count(weights, "weights", depth, depth)
  check_layer_count(biases, "biases", depth, depth)
  check_layer_count(activations, "activations", 0L, depth)
  layers <- lapply(seq_len(depth), function(i) {
    after <- if (i <= length(activations)) activations[[i]]
    layer <- preserving_seed(ag_linear(sizes[[i]], sizes[[i + 1L]], if (is.character(after)) after))
    layer$W$data <- of_extents(weights[[i]], sizes[i + 1:0], sprintf("weights[[%d]]", i))
    if (!is.null(biases[[i]])) {
      layer$b$data <- of_extents(biases[[i]], c(sizes[[i + 1L]], 1), sprintf("biases[[%d]]", i))
    }
    c(list(layer), if (!is.null(after) && !is.character(after)) list(after))
  })
  ag_sequential(do.call(c, layers))
}

check_layer_count <- function(x, name, least, depth) {
  if (!is.list(x)) {
    refuse(x, name, "a list", FALSE)
  }
  if (length(x) < least || length(x) > depth) {
    abort("shape", "`sizes` describes %d layers, but `%s` has %d elements.", depth, name, length(x))
  }
}

of_extents <- function(x, extents, name) {
  if (!same_extents(dim_of(x, name), as.integer(extents))) {
    abort(
      "shape",
      "`%s` is %s, but by `sizes` it must be %s.",
      name,
      format_dim(dim_of(x)),
      format_dim(extents)
    )
  }
  x
}
