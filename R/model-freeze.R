#' Freeze a model, or a part of one
#'
#' A frozen parameter gets no gradient, so no optimizer moves it, and weight decay does not either.
#' A frozen batch norm stays in evaluation mode, under [ag_train()] and [ag_fit()] too: it uses its
#' running statistics and keeps them. Dropout still follows the mode.
#'
#' Gradients pass through a frozen layer to those before it, if any of them learns. An optimizer may
#' be made before or after. [saveRDS()] keeps what is frozen; [ag_state()] and [ag_save_model()]
#' keep only the numbers.
#'
#' @param model A layer, a parameter, or a list of those.
#' @return The model, invisibly.
#' @examples
#' body <- ag_sequential(ag_linear(4, 8), ag_batch_norm(8), ag_relu)
#' model <- ag_sequential(ag_freeze(body), ag_linear(8, 3))
#' model
#' ag_unfreeze(model)
#' @export
ag_freeze <- function(model) set_frozen(model, TRUE)

#' @rdname ag_freeze
#' @export
ag_unfreeze <- function(model) set_frozen(model, FALSE)

set_frozen <- function(model, frozen) {
  for (parameter in Filter(is_parameter, parameter_list(model, "model"))) {
    set_requires_grad(parameter, !frozen)
    if (frozen) prim_release(gradient_cell(parameter))
  }
  for (layer in Filter(keeps_statistics, layers_within(model))) {
    training <- wished_mode(layer)
    layer$.is_frozen <- if (frozen) TRUE
    hold_mode(layer, training)
  }
  invisible(model)
}

keeps_statistics <- function(layer) is_own_object(layer) && length(.subset2(layer, ".buffers")) > 0L

is_frozen <- function(layer) !is.null(.subset2(layer, ".is_frozen"))

# The mode that a layer would be in if it were not frozen.
wished_mode <- function(layer) .subset2(layer, if (is_frozen(layer)) ".wished_mode" else "training")

hold_mode <- function(layer, training) {
  if (is_frozen(layer)) {
    layer[[".wished_mode"]] <- training
    training <- FALSE
  }
  layer[["training"]] <- training
  layer
}

count_frozen <- function(model) {
  frozen <- Filter(Negate(requires_grad), parameter_list(parameters_of(model) %||% list()))
  sum(vapply(frozen, length, 0))
}

# As in "35 parameters (8 frozen)".
counted_parameters <- function(total, frozen) {
  paste0(counted(total, "parameter"), if (frozen > 0) sprintf(" (%s frozen)", with_commas(frozen)))
}
