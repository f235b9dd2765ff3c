# The two sides of a load: the file's modules, and the model's slots for them. Each has a `name`,
# the `words` in it, the identities of the tensors that it `holds`, and a `form` that is the same
# for those that are interchangeable.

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

# A slot for each place of a layer that can be loaded. They must hold every parameter.
pytorch_slots <- function(model) {
  slots <- slots_within(model, list(), list())
  parameters <- model_parameters(model)
  keys <- unlist(lapply(slots, function(slot) gradient_key(slot$tensors)))
  others <- !gradient_key(parameters) %in% keys
  if (any(others)) {
    abort(
      "type",
      "The parameter `%s` is in no layer that ag_load_pytorch() knows. %s",
      names(parameters)[others][[1L]],
      "Use ag_read_safetensors() and ag_load_state()."
    )
  }
  held <- unlist(lapply(slots, `[[`, "holds"))
  lapply(slots, function(slot) {
    # The file may have a shared tensor under another layer's name alone.
    slot$required <- names(slot$holds)[!slot$holds %in% held[duplicated(held)]]
    slot$form <- deparse1(list(class(slot$layer), lapply(slot$tensors, dim_of), slot$required))
    slot
  })
}

# Unlike visit_layers(), this finds a shared layer at each of its places, as a state_dict does.
slots_within <- function(x, steps, ancestors) {
  if (class(x)[[1L]] %in% names(pytorch_fields)) {
    return(list(new_slot(x, steps)))
  }
  is_container <- is.list(x) || is_layer(x) || length(steps) == 0L
  if (!is_container || (is.environment(x) && any(vapply(ancestors, identical, NA, x)))) {
    return(list())
  }
  is_chain <- inherits(x, "ag_sequential")
  members <- if (is_chain) x$layers else layer_members(x)
  words <- names(members) %||% character(length(members))
  labels <- names_or_positions(if (is_chain) layer_members(x) else members)
  do.call(c, lapply(seq_along(members), function(i) {
    step <- list(
      word = words[[i]],
      label = if (nzchar(words[[i]])) words[[i]] else labels[[i]],
      is_ordered = is_chain || !is_layer(x)
    )
    slots_within(members[[i]], c(steps, list(step)), c(ancestors, list(x)))
  }))
}

new_slot <- function(layer, steps) {
  tensors <- c(layer_members(layer), layer$.buffers)
  fields <- pytorch_fields[[class(layer)[[1L]]]]
  fields <- fields[names(fields) %in% names(tensors)]
  tensors <- structure(tensors[names(fields)], names = unname(fields))
  optional <- startsWith(fields, "bias") | (fields == "weight" & inherits(layer, "ag_batch_norm"))
  path <- vapply(steps, `[[`, "", "label")
  list(
    layer = layer,
    name = paste(path, collapse = "."),
    path = path,
    is_ordered = vapply(steps, `[[`, NA, "is_ordered"),
    words = as.character(unlist(strsplit(vapply(steps, `[[`, "", "word"), ".", fixed = TRUE))),
    tensors = tensors,
    holds = structure(gradient_key(tensors), names = names(tensors))[!optional],
    is_reversed = inherits(layer, c("ag_conv", "ag_embedding"))
  )
}

slot_title <- function(slot) sprintf("the model's %s (%s)", format(slot$layer), slot$name)

# For each name, that of the array which has its values. safetensors' save_model() stores a tied
# tensor once, and lists its other names in the metadata.
array_sources <- function(arrays) {
  stored <- as.character(names(arrays))
  metadata <- attr(arrays, "metadata")
  is_alias <- metadata %in% stored &
    !names(metadata) %in% stored &
    grepl("(^|\\.)(weight|bias|running_(mean|var))(_(ih|hh)_l[0-9]+)?$", names(metadata))
  c(structure(stored, names = stored), metadata[is_alias])
}

# In the order of their names, with numbers as numbers.
pytorch_modules <- function(arrays) {
  sources <- array_sources(arrays)
  labels <- as.character(names(sources))
  fields <- sub("^.*\\.", "", labels)
  owners <- sub("\\.?[^.]*$", "", labels)
  # R torch numbers a recurrent module's layers from 1.
  from_one <- !owners %in% owners[fields == "weight_ih_l0"]
  fields[from_one] <- sub("_(ih|hh)_l1$", "_\\1_l0", fields[from_one])
  entries <- lapply(seq_along(sources), function(i) {
    value <- arrays[[match(sources[[i]], names(arrays))]]
    extents <- dim(value) %||% length(value)
    list(name = labels[[i]], source = sources[[i]], value = value, dim = extents)
  })
  names(entries) <- fields
  kept <- which(fields != "num_batches_tracked")
  kept <- kept[order(!startsWith(fields[kept], "weight"))]
  sortable <- padded <- unique(owners[kept])
  numbers <- gregexpr("[0-9]+", padded)
  regmatches(padded, numbers) <- lapply(regmatches(padded, numbers), function(x) {
    paste0(strrep("0", pmax(20L - nchar(x), 0L)), x)
  })
  lapply(sortable[order(padded, method = "radix")], function(name) {
    own <- entries[kept[owners[kept] == name]]
    list(
      name = name,
      words = strsplit(name, ".", fixed = TRUE)[[1L]],
      entries = own,
      holds = vapply(own, `[[`, "", "source"),
      form = deparse1(lapply(own, `[[`, "dim"))
    )
  })
}

kinds_of_module <- function(entries) {
  if ("running_mean" %in% names(entries)) {
    return("ag_batch_norm")
  }
  if ("weight_ih_l0" %in% names(entries)) {
    return(c("ag_lstm", "ag_gru"))
  }
  rank <- length(dim(entries[["weight"]]$value))
  if (rank == 2L) {
    c("ag_linear", if (!"bias" %in% names(entries)) "ag_embedding")
  } else if (rank == 0L) {
    "ag_layer_norm"
  } else {
    "ag_conv"
  }
}

# NULL if the module fits the slot, and otherwise the `entry` that does not and the `reason`.
misfit_of <- function(slot, module) {
  entries <- module$entries
  for (field in setdiff(names(entries), names(slot$tensors))) {
    return(list(entry = entries[[field]], reason = "which has no such tensor"))
  }
  for (field in setdiff(slot$required, names(entries))) {
    return(list(entry = entries[[1L]], reason = sprintf("which also needs `%s`", field)))
  }
  for (field in names(entries)) {
    entry <- entries[[field]]
    turn <- if (slot$is_reversed) rev else identity
    extents <- dim_of(slot$tensors[[field]])
    fits <- is.numeric(entry$value) &&
      length(entry$dim) <= 6L &&
      same_extents(as.integer(turn(entry$dim)), extents)
    if (!fits) {
      is_vector <- !startsWith(field, "weight") || endsWith(class(slot$layer)[[1L]], "_norm")
      wanted <- if (is_vector) extents[[1L]] else turn(extents)
      return(list(entry = entry, reason = paste("which needs", format_dim(wanted))))
    }
  }
  NULL
}
