#' Switch between training and evaluation
#'
#' Sets `$training` in a model and in every layer nested in it, which changes what dropout and
#' batch norm do. Both are S3 generics, so a layer of your own class can have methods; on anything
#' that holds no layer they do nothing.
#'
#' A layer is nested if it is in a field, or in a variable that the model's functions name. One
#' whose parameters the model does not list, such as a teacher, keeps its mode, except during
#' `predict()` and validation. A batch norm stays in evaluation mode from [ag_freeze()] on.
#'
#' @param model A layer, a list or environment with `$forward` and `$parameters`, or a list of
#'   those.
#' @return The model, invisibly.
#' @examples
#' model <- ag_sequential(ag_linear(2, 2), ag_dropout(0.5))
#' ag_eval(model)
#' model$layers[[2]]$training
#' ag_train(model)
#' @export
ag_train <- function(model) UseMethod("ag_train")

#' @rdname ag_train
#' @export
ag_eval <- function(model) UseMethod("ag_eval")

#' @export
ag_train.default <- function(model) invisible(set_mode(model, TRUE, ag_train))

#' @export
ag_eval.default <- function(model) invisible(set_mode(model, FALSE, ag_eval))

# Nested layers go through the generic, so that users' methods see them.
set_mode <- function(model, training, generic) {
  if (!is.list(model) && !is_layer(model)) {
    return(model)
  }
  if (takes_mode_at_once(model)) {
    set_field(model, "training", training)
    return(model)
  }
  set_nested_mode(model, training, generic)
}

takes_mode_at_once <- function(layer) {
  is_plain_leaf(layer) && can_hold_mode(layer) && is.null(state$recorder) && !is_frozen(layer)
}

set_nested_mode <- function(model, training, generic) {
  if (is.environment(model)) {
    ancestors <- state$changing_mode
    if (any(vapply(ancestors, identical, NA, model))) {
      return(model)
    }
    on.exit(state$changing_mode <- ancestors)
    state$changing_mode <- c(ancestors, model)
  }
  if (is_layer(model) && can_hold_mode(model)) {
    model <- hold_mode(model, training)
  }
  for (member in own_sublayers(model)) {
    if (is.list(member) || is_layer(member)) generic(member)
  }
  model
}

# An R6 or a reference class takes no new field.
can_hold_mode <- function(layer) {
  if (!is.environment(layer)) {
    TRUE
  } else if (exists("training", layer, inherits = FALSE)) {
    !bindingIsLocked("training", layer)
  } else {
    !environmentIsLocked(layer) && !isS4(layer)
  }
}

# Afterwards each layer has the mode that it had.
with_mode <- function(model, training, code, layers = layers_within(model, all_sublayers)) {
  layers <- layers[vapply(layers, is.environment, NA)]
  modes <- lapply(layers, wished_mode)
  was_training <- !isFALSE(wished_mode(model))
  on.exit({
    if (was_training) ag_train(model) else ag_eval(model)
    for (i in which(lengths(modes) > 0L)) {
      if (is_frozen(layers[[i]])) {
        hold_mode(layers[[i]], modes[[i]])
      } else if (can_hold_mode(layers[[i]])) {
        assign("training", modes[[i]], layers[[i]])
      }
    }
  })
  if (training) {
    ag_train(model)
  } else {
    ag_eval(model)
    lapply(borrowed_layers(model, layers), ag_eval)
  }
  code
}

# Those among `layers` that are still in training mode and not the model's own.
borrowed_layers <- function(model, layers) {
  training <- Filter(function(layer) isTRUE(.subset2(layer, "training")), layers)
  if (length(training) == 0L) {
    return(list())
  }
  own <- layers_within(model)
  Filter(function(layer) !any(vapply(own, identical, NA, layer)), training)
}
