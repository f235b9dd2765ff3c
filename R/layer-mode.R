#' Switch between training and evaluation
#'
#' Sets `$training` in a model and in every layer nested in it, which changes what dropout and
#' batch norm do. Both are S3 generics, so a layer of your own class can have methods; on anything
#' that holds no layer they do nothing.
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
  if (is.environment(model)) {
    ancestors <- state$changing_mode
    if (any(vapply(ancestors, identical, NA, model))) {
      return(model)
    }
    on.exit(state$changing_mode <- ancestors)
    state$changing_mode <- c(ancestors, model)
  }
  if (is_layer(model)) {
    model[["training"]] <- training
  }
  for (member in layer_members(model)) {
    if (is.list(member) || is_layer(member)) generic(member)
  }
  model
}
