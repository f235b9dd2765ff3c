# What a model was given after it was built, and so a model that is built again would lack.

# What a module's own code keeps is an activation or a cache as a rule.
note_late_constant <- function(module, name) {
  is_running <- function(frame) identical(sys.function(frame), module_forward)
  if (!any(vapply(seq_len(sys.nframe()), is_running, NA))) {
    assign(".late", union(.subset2(module, ".late"), name), module)
  }
}

path_name <- function(path) paste(c("model", path), collapse = "_")

# The levels that an embedding, and the classes that a fitted model, were trained on.
label_fields <- c(".levels", ".classes")

# For each layer that has any, by its path, a list of those fields. NULL if there are none.
later_fields <- function(model) {
  found <- list()
  visit_layers(model, function(layer, path) {
    given <- if (is_own_object(layer)) {
      late <- setdiff(.subset2(layer, ".late"), .subset2(layer, ".tensors"))
      members_of(layer, c(late, label_fields))
    } else if (is.environment(layer)) {
      .Call(C_settled_values, layer)
    } else {
      unclass(layer)
    }
    constants <- Filter(is_constant, given[nzchar(names(given))])
    fields <- c(
      lapply(constants, function(x) with_labels_of(on_cpu(list(x))[[1L]], x)),
      Filter(is.character, given[names(given) %in% label_fields])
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

# A safetensors file has only text beside its arrays, so it can take the labels and no more.
fields_as_metadata <- function(fields) {
  for (name in setdiff(unlist(lapply(fields, names)), label_fields)) {
    warn(
      "file",
      "The tensor `%s` is left out, as the model was not built with it. Use ag_save_model().",
      name
    )
  }
  labels <- lapply(fields, function(own) own[names(own) %in% label_fields])
  labels <- labels[lengths(labels) > 0L]
  if (length(labels) > 0L) c(vulkgrad.labels = as.character(jsonlite::toJSON(labels)))
}

fields_of_state <- function(state) {
  text <- as.list(attr(state, "metadata"))[["vulkgrad.labels"]]
  if (is.null(text)) {
    return(attr(state, "fields"))
  }
  labels <- tryCatch(jsonlite::parse_json(text, simplifyVector = TRUE), error = function(unused) {
    abort("file", "The levels in the state's metadata are damaged.")
  })
  lapply(labels, function(own) Filter(is.character, own[names(own) %in% label_fields]))
}

# Row k of the output stands for level k, so a level that moves undoes what was learnt.
note_classes <- function(model, classes) {
  if (is.null(classes) || !is_own_object(model)) {
    return()
  }
  before <- .subset2(model, ".classes")
  moved <- which(match(classes, before) != seq_along(classes))
  if (length(moved) > 0L) {
    warn(
      "data",
      "The model was trained with \"%s\" as class %d, but in `y` it is level %d. %s",
      classes[[moved[[1L]]]],
      match(classes[[moved[[1L]]]], before),
      moved[[1L]],
      "To go on from that training, give `y` the same levels in the same order."
    )
  }
  assign(".classes", classes, model)
}
