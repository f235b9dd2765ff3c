# Makes the copy of a model that an engine serves: simpler where it can be, and with no gradients.

# A list of the `model`, and whether it is right `only_for_tables`: inputs of under four dimensions.
frozen_copy <- function(model, placement, input_shape) {
  copy <- ag_eval(unserialize(serialize(model, NULL)))
  only_for_tables <- FALSE
  if (is_plain_chain(copy)) {
    # The folds are worked out in R, and their results rounded only once.
    folded <- with_placement(
      c("cpu", "f64"),
      preserving_seed(simplified(chain_of(copy, is_plain_chain), length(input_shape) < 3L))
    )
    copy$layers <- folded$layers
    only_for_tables <- folded$trusts_input
    ag_eval(copy)
  }
  for (parameter in parameters_of(copy)) {
    freeze(parameter, placement)
  }
  for (buffer in model_buffers(copy)) {
    freeze(buffer, c(placement[[1L]], if (placement[[2L]] == "f64") "f64" else "f32"))
  }
  list(model = copy, only_for_tables = only_for_tables)
}

freeze <- function(x, placement) {
  .Call(C_assign, x, .Call(C_convert, master_of(x), placement[[1L]], placement[[2L]], "model"))
  .Call(C_set_requires_grad, x, FALSE)
  .Call(C_release, list(gradient_cell(x), .subset2(x, "master")))
  rm(list = intersect(c("master", "loss_scale"), names(x)), envir = x)
}

is_kind <- function(layer, ...) is.environment(layer) && class(layer)[[1L]] %in% c(...)

# Whether a layer does what its class says: its `$forward` or a parameter may be replaced.
is_stock <- function(layer, ...) {
  is_kind(layer, ...) &&
    is.null(.subset2(layer, "forward")) &&
    all(vapply(layer_members(layer), is_ag_tensor, NA))
}

is_affine <- function(layer) {
  is_stock(layer, "ag_linear", "ag_conv") && all(layer$activation %in% c("linear", "none"))
}

# Drops dropout, and folds batch norms and activations into their neighbours. A batch norm works on
# a dense layer's own dimension only below rank 4, so this follows what is known of the rank.
simplified <- function(layers, input_is_table) {
  rank <- if (input_is_table) "as the input's" else "unknown"
  trusts_input <- FALSE
  kept <- list()
  is_idle <- function(layer) is_stock(layer, "ag_dropout", "ag_channel_dropout", "ag_augment")
  for (layer in Filter(Negate(is_idle), layers)) {
    joined <- if (length(kept) > 0L) joined_pair(kept[[length(kept)]], layer, rank != "unknown")
    if (is.null(joined)) {
      kept <- c(kept, list(layer))
    } else {
      folds_norm <- is_kind(layer, "ag_batch_norm") ||
        is_kind(kept[[length(kept)]], "ag_batch_norm")
      trusts_input <- trusts_input ||
        (folds_norm && is_kind(joined, "ag_linear") && rank == "as the input's")
      kept[[length(kept)]] <- joined
    }
    if (is_kind(layer, "ag_flatten", "ag_lstm", "ag_gru")) {
      rank <- "low"
    } else if (!is_kind(layer, "ag_linear", "ag_batch_norm", "ag_layer_norm", "ag_activation")) {
      rank <- "unknown"
    }
  }
  list(layers = kept, trusts_input = trusts_input)
}

# One layer that does the work of both, or NULL.
joined_pair <- function(first, second, is_table) {
  if (is_stock(first, "ag_batch_norm")) {
    return(
      if (is_stock(second, "ag_linear") && is_table) with_norm_before(norm_as_line(first), second)
    )
  }
  if (!is_affine(first)) {
    return(NULL)
  }
  if (is_stock(second, "ag_activation")) {
    with_activation(first, second)
  } else if (is_stock(second, "ag_batch_norm") && (is_table || is_kind(first, "ag_conv"))) {
    with_norm_after(first, norm_as_line(second))
  }
}

with_activation <- function(layer, activation) {
  if (length(activation$arguments) == 0L && !grepl("softmax", activation$name, fixed = TRUE)) {
    affine_like(layer, layer$W$data, bias_of(layer), activation$name)
  }
}

norm_as_line <- function(norm) {
  slope <- c((norm$gamma$data %||% 1) / sqrt(norm$running_var + norm$eps))
  list(slope = slope, intercept = c((norm$beta$data %||% 0) - slope * norm$running_mean))
}

output_axis <- function(layer) if (is_kind(layer, "ag_conv")) 4L else 1L

bias_of <- function(layer) c(layer$b$data %||% numeric(dim_of(layer$W)[[output_axis(layer)]]))

with_norm_after <- function(layer, line) {
  if (length(line$slope) == length(bias_of(layer))) {
    weight <- sweep(layer$W$data, output_axis(layer), line$slope, `*`)
    affine_like(layer, weight, line$slope * bias_of(layer) + line$intercept, NULL)
  }
}

with_norm_before <- function(line, layer) {
  weight <- layer$W$data
  if (length(line$slope) == ncol(weight)) {
    affine_like(
      layer,
      sweep(weight, 2L, line$slope, `*`),
      weight %*% line$intercept + bias_of(layer),
      layer$activation
    )
  }
}

# A new layer, since a model may use one in several places.
affine_like <- function(layer, weight, bias, activation) {
  fields <- mget(setdiff(names(layer), "training"), layer)
  fields[c("W", "b", "activation")] <- list(ag_param(weight), ag_param(bias), activation)
  fields$bias <- TRUE
  list2env(fields, new_layer(class(layer)[[1L]]))
}
