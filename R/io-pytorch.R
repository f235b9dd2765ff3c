#' Load PyTorch's weights
#'
#' Fills a model from a `state_dict` of PyTorch or R torch that was saved as safetensors, converting
#' the layouts. It takes [ag_linear()], [ag_conv()], [ag_batch_norm()], [ag_layer_norm()] and
#' [ag_embedding()] layers, and one-layer [ag_lstm()] and [ag_gru()] ones. If anything does not fit,
#' the error names the first such tensor and nothing is changed.
#'
#' A safetensors file does not keep the order of its modules. So a layer takes the module with its
#' own name in [ag_module()] (nested names joined by dots) if there is one. Otherwise it takes the
#' next module of its kind, in the order of their names with numbers as numbers: `"fc2"` before
#' `"fc10"`. Where that is not the model's order, give `modules`.
#'
#' Afterwards the model takes what PyTorch's takes with the dimensions reversed, as [aperm()] does.
#'
#' @param model The same architecture, built with vulkgrad.
#' @param path The file.
#' @param modules `NULL`, or the names of all the file's modules, in the order of the layers.
#' @return The model, invisibly.
#' @examples
#' # In Python: safetensors.torch.save_file(model.state_dict(), path)
#' path <- tempfile(fileext = ".safetensors")
#' ag_write_safetensors(list("0.weight" = matrix(1:6 / 10, 2), "0.bias" = c(0, 1)), path)
#' model <- ag_load_pytorch(ag_sequential(ag_linear(3, 2)), path)
#' predict(model, c(1, 1, 1))
#' @export
ag_load_pytorch <- function(model, path, modules = NULL) {
  layers <- weighted_layers(check_model(model))
  found <- pytorch_modules(ag_read_safetensors(path))
  if (
    !is.null(modules) && (!is.character(modules) || !identical(sort(modules), sort(names(found))))
  ) {
    abort(
      "value",
      "`modules` must name each of the file's modules once: %s.",
      toString(names(found), width = 200)
    )
  }
  unused <- match(modules %||% names(found), names(found))
  tensors <- values <- list()
  for (i in seq_along(layers)) {
    layer <- layers[[i]]
    place <- sprintf("the model's %s (%s)", format(layer), names(layers)[[i]])
    if (length(unused) == 0L) {
      abort("value", "Architecture mismatch: \"%s\" has nothing left for %s.", path, place)
    }
    taken <- if (is.null(modules)) {
      next_module(found, unused, layer, names(layers), i)
    } else {
      unused[[1L]]
    }
    unused <- setdiff(unused, taken)
    filled <- pytorch_values(layer, found[[taken]], place)
    tensors <- c(tensors, c(layer_members(layer), .subset2(layer, ".buffers"))[names(filled)])
    values <- c(values, filled)
  }
  if (length(unused) > 0L) {
    abort(
      "value",
      "Architecture mismatch: the model has no layer left for `%s`.",
      found[[unused[[1L]]]][[1L]]$name
    )
  }
  assign_all(tensors, values)
  invisible(model)
}

# For each kind of layer, PyTorch's name for each of our fields.
pytorch_fields <- list(
  ag_linear = c(W = "weight", b = "bias"),
  ag_conv = c(W = "weight", b = "bias"),
  ag_embedding = c(weight = "weight"),
  ag_layer_norm = c(gamma = "weight", beta = "bias"),
  ag_batch_norm = c(
    gamma = "weight",
    beta = "bias",
    running_mean = "running_mean",
    running_var = "running_var"
  ),
  ag_lstm = c(
    W_ih = "weight_ih_l0",
    W_hh = "weight_hh_l0",
    b_ih = "bias_ih_l0",
    b_hh = "bias_hh_l0"
  )
)
pytorch_fields$ag_gru <- pytorch_fields$ag_lstm

# The layers that can be loaded, named by their places. They must hold every parameter.
weighted_layers <- function(model) {
  layers <- list()
  visit_layers(model, function(layer, path) {
    if (class(layer)[[1L]] %in% names(pytorch_fields)) {
      layers <<- c(layers, structure(list(layer), names = paste(path, collapse = ".")))
    }
  })
  parameters <- model_parameters(model)
  others <- !gradient_key(parameters) %in% gradient_key(parameter_list(layers))
  if (any(others)) {
    abort(
      "type",
      "The parameter `%s` is in no layer that ag_load_pytorch() knows. %s",
      names(parameters)[others][[1L]],
      "Use ag_read_safetensors() and ag_load_state()."
    )
  }
  layers
}

# A list for each module, of the name and the value of each of its fields.
pytorch_modules <- function(arrays) {
  labels <- as.character(names(arrays))
  fields <- sub("^.*\\.", "", labels)
  owners <- sub("\\.?[^.]*$", "", labels)
  # R torch numbers a recurrent module's layers from 1.
  from_one <- !owners %in% owners[fields == "weight_ih_l0"]
  fields[from_one] <- sub("_(ih|hh)_l1$", "_\\1_l0", fields[from_one])
  entries <- structure(
    Map(function(name, value) list(name = name, value = value), labels, arrays),
    names = fields
  )
  kept <- which(fields != "num_batches_tracked")
  kept <- kept[order(!startsWith(fields[kept], "weight"))]
  sortable <- padded <- unique(owners[kept])
  numbers <- gregexpr("[0-9]+", padded)
  regmatches(padded, numbers) <- lapply(regmatches(padded, numbers), function(x) {
    paste0(strrep("0", pmax(20L - nchar(x), 0L)), x)
  })
  split(entries[kept], factor(owners[kept], sortable[order(padded, method = "radix")]))
}

kinds_of_module <- function(module) {
  if ("running_mean" %in% names(module)) {
    return("ag_batch_norm")
  }
  if ("weight_ih_l0" %in% names(module)) {
    return(c("ag_lstm", "ag_gru"))
  }
  rank <- length(dim(module[["weight"]]$value))
  if (rank == 2L) {
    c("ag_linear", if (!"bias" %in% names(module)) "ag_embedding")
  } else if (rank == 0L) {
    "ag_layer_norm"
  } else {
    "ag_conv"
  }
}

# Where no module is of the layer's kind, the first, for the error to name.
next_module <- function(found, unused, layer, places, i) {
  labels <- names(found)[unused]
  free <- unused[!labels %in% places]
  of_kind <- vapply(found[free], function(module) inherits(layer, kinds_of_module(module)), NA)
  c(unused[labels == places[[i]]], free[of_kind], unused)[[1L]]
}

pytorch_values <- function(layer, module, place) {
  tensors <- c(layer_members(layer), .subset2(layer, ".buffers"))
  fields <- pytorch_fields[[class(layer)[[1L]]]][names(tensors)]
  misfit <- function(entry, ...) {
    abort(
      "shape",
      "Architecture mismatch: `%s`, which is %s, does not fit %s%s.",
      entry$name,
      format_dim(dim(entry$value) %||% length(entry$value)),
      place,
      paste0("", ...)
    )
  }
  for (field in setdiff(names(module), fields)) {
    misfit(module[[field]], ", which has no such tensor")
  }
  reversed <- inherits(layer, c("ag_conv", "ag_embedding"))
  lapply(stats::setNames(nm = names(tensors)), function(name) {
    entry <- module[[fields[[name]]]]
    extents <- dim_of(tensors[[name]])
    if (is.null(entry)) {
      # PyTorch leaves out a bias of zeros, and a norm's scale of ones.
      optional <- startsWith(fields[[name]], "bias") ||
        (name == "gamma" && "running_mean" %in% names(module))
      return(
        if (optional) {
          array(as.double(name == "gamma"), extents)
        } else {
          misfit(module[[1L]], ", which also needs `", fields[[name]], "`")
        }
      )
    }
    value <- if (reversed && is.array(entry$value)) aperm(entry$value) else entry$value
    if (!is.numeric(value) || length(dim(value)) > 6L || !same_extents(dim_of(value), extents)) {
      wanted <- if (!name %in% c("W", "weight", "W_ih", "W_hh")) {
        extents[[1L]]
      } else if (reversed) {
        rev(extents)
      } else {
        extents
      }
      misfit(entry, ", which needs ", format_dim(wanted))
    }
    value
  })
}
