# Layers, optimizers, schedulers and loaders are environments whose methods are one-line closures
# over `self`. saveRDS() stores those closures, so the functions that they call are part of the
# saved format: keep their names and arguments. Code that runs in every step reads fields with
# .subset2(), since `$` on a classed object first looks for a method.
new_object <- function(class, fields) {
  self <- list2env(fields, new.env(parent = emptyenv()))
  self$.format <- 1L
  class(self) <- class
  self
}

# A layer's `$forward` calls the function named after its class, such as `ag_linear_forward`,
# and has that function's arguments after `self`.
new_layer <- function(class, ...) {
  self <- new_object(c(class, "ag_layer"), list(training = TRUE, ...))
  home <- list2env(list(self = self), parent = topenv())
  name <- paste0(class, "_forward")
  arguments <- formals(get(name, home))
  passing_on <- as.call(lapply(c(name, names(arguments)), as.name))
  self$forward <- as.function(c(arguments[-1L], passing_on), home)
  self$parameters <- self$params <- eval(quote(function() layer_parameters(self)), home)
  self
}

# The fields that hold a layer's parameters and sublayers, by name.
layer_members <- function(self) UseMethod("layer_members")

#' @export
layer_members.ag_layer <- function(self) {
  Filter(Negate(is.null), mget(.subset2(self, ".members") %||% character(), self))
}

# A user's own layer may keep others in any field.
#' @export
layer_members.default <- function(self) {
  fields <- if (is.environment(self)) as.list.environment(self, sorted = TRUE) else unclass(self)
  Filter(function(x) is.list(x) || is_layer(x), fields)
}

layer_parameters <- function(self) named_parameters(layer_members(self))

is_layer <- function(x) {
  if (inherits(x, "ag_layer")) {
    return(TRUE)
  }
  (is.list(x) || is.environment(x)) &&
    !is_ag_tensor(x) &&
    is.function(.subset2(x, "forward")) &&
    !is.null(.subset2(x, "parameters") %||% .subset2(x, "params"))
}

parameters_of <- function(layer) {
  parameters <- .subset2(layer, "parameters") %||% .subset2(layer, "params")
  if (is.function(parameters)) parameters() else parameters
}

# Flattens members into one list, joining the names on the way down with underscores.
named_parameters <- function(members) {
  found <- structure(list(), names = character())
  labels <- names_or_positions(members)
  for (i in seq_along(members)) {
    member <- members[[i]]
    if (is_ag_tensor(member)) {
      if (!is.null(gradient_cell(member))) {
        found <- c(found, structure(list(member), names = labels[[i]]))
      }
      next
    }
    inner <- if (is_layer(member)) {
      parameters_of(member)
    } else if (is.list(member)) {
      named_parameters(member)
    }
    if (length(inner) > 0L) {
      found <- c(
        found,
        structure(inner, names = paste0(labels[[i]], "_", names_or_positions(inner)))
      )
    }
  }
  found
}

names_or_positions <- function(x) {
  labels <- names(x) %||% character(length(x))
  replace(labels, !nzchar(labels), which(!nzchar(labels)))
}

# Calls `visit(layer, path)` once on each layer within `x`, even if layers refer to each other. The
# path has the names on the way down.
visit_layers <- function(x, visit) {
  seen <- utils::hashtab("address")
  walk <- function(x, path) {
    if (is.environment(x)) {
      if (is_ag_tensor(x) || !is.null(utils::gethash(seen, x))) {
        return()
      }
      utils::sethash(seen, x, TRUE)
    }
    if (is_layer(x)) {
      visit(x, path[-1L])
    }
    if (is.list(x) || is_layer(x) || (is.environment(x) && length(path) == 1L)) {
      members <- layer_members(x)
      labels <- names_or_positions(members)
      for (i in seq_along(members)) {
        walk(members[[i]], c(path, labels[[i]]))
      }
    }
  }
  walk(x, "model")
}

layers_within <- function(model) {
  found <- list()
  visit_layers(model, function(layer, path) found[[length(found) + 1L]] <<- layer)
  found
}

count_parameters <- function(model) {
  parameters <- parameters_of(model)
  sum(vapply(parameters[!duplicated(gradient_key(parameters))], length, 0))
}
