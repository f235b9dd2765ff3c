# What a model was given after it was built, and so a model that is built again would lack.

# What a module's own code keeps is an activation or a cache as a rule.
note_late_constant <- function(module, name) {
  is_running <- function(frame) identical(sys.function(frame), module_forward)
  if (!any(vapply(seq_len(sys.nframe()), is_running, NA))) {
    assign(".late", union(.subset2(module, ".late"), name), module)
  }
}

path_name <- function(path) paste(c("model", path), collapse = "_")

# For each layer that has any, by its path, a list of those fields. NULL if there are none.
later_fields <- function(model) {
  found <- list()
  visit_layers(model, function(layer, path) {
    given <- if (is_own_object(layer)) {
      members_of(layer, as.character(setdiff(.subset2(layer, ".late"), .subset2(layer, ".tensors"))))
    } else if (is.environment(layer)) {
      .Call(C_settled_values, layer)
    } else {
      unclass(layer)
    }
    constants <- Filter(is_constant, given[nzchar(names(given))])
    fields <- c(
      lapply(constants, function(x) with_labels_of(on_cpu(list(x))[[1L]], x)),
      .levels = list(.subset2(layer, ".levels"))[!is.null(.subset2(layer, ".levels"))]
    )
    if (length(fields) > 0L) found[[path_name(path)]] <<- fields
  })
  if (length(found) > 0L) found
}

assign_later_fields <- function(model, fields) {
  device <- model_placement(model)[[1L]]
  visit_layers(model, function(layer, path) {
    given <- fields[[path_name(path)]]
    for (name in names(given)) {
      value <- given[[name]]
      if (is_ag_tensor(value)) {
        value <- ag_detach(if (dtype_of(value) == "f64") value else ag_to_device(value, device))
      }
      if (is_constant(.subset2(layer, name))) {
        write_data(.subset2(layer, name), value)
      } else if (is.environment(layer)) {
        layer[[name]] <- value
      }
    }
  })
}
