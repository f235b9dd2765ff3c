# The two sides of a load are the model's slots and the file's modules. Each has a `name`, the
# `words` in it, the identities of the tensors that it `holds`, and a `form` that is the same for
# those that are interchangeable.

weight_and_bias <- c(W = "weight", b = "bias")
scale_and_shift <- c(gamma = "weight", beta = "bias")
convolution_kinds <- c(
  "ag_conv",
  "ag_conv_transpose",
  "ag_temporal_conv",
  "ag_temporal_conv_transpose"
)
embedding_kinds <- c("ag_embedding", "ag_embedding_bag")
scaling_kinds <- c("ag_layer_norm", "ag_rms_norm", "ag_group_norm", "ag_prelu")

# For each kind of layer, PyTorch's name for each of our fields.
pytorch_fields <- list(
  ag_linear = weight_and_bias,
  ag_layer_norm = scale_and_shift,
  ag_rms_norm = scale_and_shift,
  ag_group_norm = scale_and_shift,
  ag_batch_norm = c(scale_and_shift, running_mean = "running_mean", running_var = "running_var"),
  ag_prelu = c(alpha = "weight"),
  ag_multihead_attention = c(
    W_q = "q_proj_weight",
    W_k = "k_proj_weight",
    W_v = "v_proj_weight",
    W_o = "out_proj.weight",
    b_q = "q_proj_bias",
    b_k = "k_proj_bias",
    b_v = "v_proj_bias",
    b_o = "out_proj.bias"
  )
)
pytorch_fields[convolution_kinds] <- list(weight_and_bias)
pytorch_fields[embedding_kinds] <- list(c(weight = "weight"))
pytorch_fields[c("ag_lstm", "ag_gru")] <- list(
  c(W_ih = "weight_ih_l0", W_hh = "weight_hh_l0", b_ih = "bias_ih_l0", b_hh = "bias_hh_l0")
)

# What TransformerEncoderLayer and TransformerDecoderLayer call the parts of a block.
block_parts <- c(
  attention = "self_attn",
  cross = "multihead_attn",
  expand = "linear1",
  contract = "linear2",
  norm1 = "norm1",
  norm2 = "norm2",
  norm3 = "norm3"
)

fields_in_pytorch <- function(layer) {
  fields <- pytorch_fields[[class(layer)[[1L]]]]
  if (!inherits(layer, c("ag_lstm", "ag_gru"))) {
    return(fields)
  }
  own <- names(layer_members(layer))
  depth <- pmax(as.integer(sub("^[^0-9]*([0-9]*).*$", "0\\1", own)) - 1L, 0L)
  stems <- sub("0$", "", fields[substr(own, 1L, 4L)])
  structure(paste0(stems, depth, ifelse(endsWith(own, "_reverse"), "_reverse", "")), names = own)
}

# A slot for each place of a layer that can be loaded, and of a module's own tensor whose name is
# among `loose`. With `whole_blocks`, a transformer block is one slot.
pytorch_slots <- function(model, loose, whole_blocks) {
  slots <- slots_within(model, list(), list(), list(loose = loose, whole_blocks = whole_blocks))
  held <- unlist(lapply(slots, `[[`, "holds"))
  lapply(slots, function(slot) {
    # The file may have a shared tensor under another layer's name alone.
    slot$required <- names(slot$holds)[!slot$holds %in% held[duplicated(held)]]
    slot$form <- deparse1(list(class(slot$layer), lapply(slot$tensors, dim_of), slot$required))
    slot
  })
}

check_all_in_slots <- function(model, slots) {
  parameters <- model_parameters(model)
  keys <- unlist(lapply(slots, function(slot) gradient_key(slot$tensors)))
  others <- !gradient_key(parameters) %in% keys
  if (any(others)) {
    abort(
      "type",
      "The parameter `%s` is in no layer that ag_load_pytorch() knows, nor in the file by name. %s",
      names(parameters)[others][[1L]],
      "Use `strict = FALSE`, or ag_read_safetensors() and ag_load_state()."
    )
  }
}

# Unlike visit_layers(), this finds a shared layer at each of its places, as a state_dict does.
slots_within <- function(x, steps, ancestors, how) {
  if (is_ag_tensor(x)) {
    return(if (steps[[length(steps)]]$word %in% how$loose) list(loose_slot(x, steps)))
  }
  if (class(x)[[1L]] %in% names(pytorch_fields)) {
    return(Filter(function(slot) length(slot$tensors) > 0L, list(layer_slot(x, steps))))
  }
  is_container <- is.list(x) || is_layer(x) || length(steps) == 0L
  if (!is_container || (is.environment(x) && any(vapply(ancestors, identical, NA, x)))) {
    return(list())
  }
  members <- steps_into(x)
  slots <- do.call(c, lapply(members, function(step) {
    slots_within(step$member, c(steps, list(step)), c(ancestors, list(x)), how)
  }))
  is_whole_block <- how$whole_blocks && inherits(x, "ag_transformer_block")
  if (is_whole_block) list(block_slot(x, steps, slots)) else slots
}

steps_into <- function(x) {
  is_chain <- inherits(x, "ag_sequential")
  members <- if (is_chain) x$layers else layer_members(x)
  words <- names(members) %||% character(length(members))
  labels <- names_or_positions(if (is_chain) layer_members(x) else members)
  labels <- ifelse(nzchar(words), words, labels)
  lapply(seq_along(members), function(i) {
    is_part <- inherits(x, "ag_transformer_block") && words[[i]] %in% names(block_parts)
    list(
      member = members[[i]],
      word = if (is_part) block_parts[[words[[i]]]] else words[[i]],
      label = labels[[i]],
      is_ordered = is_chain || is_part || !is_layer(x)
    )
  })
}

# Each tensor's layout is a "vector", or PyTorch's as it "is", or that "reversed".
new_slot <- function(layer, steps, tensors, layouts, is_optional) {
  path <- vapply(steps, `[[`, "", "label")
  list(
    layer = layer,
    name = paste(path, collapse = "."),
    path = path,
    is_ordered = vapply(steps, `[[`, NA, "is_ordered"),
    words = as.character(unlist(strsplit(vapply(steps, `[[`, "", "word"), ".", fixed = TRUE))),
    tensors = tensors,
    layouts = structure(layouts, names = names(tensors)),
    holds = structure(gradient_key(tensors), names = names(tensors))[!is_optional]
  )
}

layer_slot <- function(layer, steps) {
  tensors <- c(layer_members(layer), layer$.buffers)
  fields <- fields_in_pytorch(layer)
  fields <- fields[names(fields) %in% names(tensors)]
  is_batch_norm <- inherits(layer, "ag_batch_norm")
  is_bias <- grepl("bias", fields, fixed = TRUE)
  layout <- if (inherits(layer, c(convolution_kinds, embedding_kinds))) "reversed" else "is"
  new_slot(
    layer,
    steps,
    structure(tensors[names(fields)], names = unname(fields)),
    ifelse(is_bias | is_batch_norm | inherits(layer, scaling_kinds), "vector", layout),
    is_bias | (fields == "weight" & is_batch_norm)
  )
}

loose_slot <- function(x, steps) new_slot(NULL, steps, list(tensor = x), "reversed", FALSE)

block_slot <- function(block, steps, parts) {
  joined <- function(field) {
    do.call(c, lapply(parts, function(part) {
      prefix <- paste(utils::tail(part$words, length(part$path) - length(steps)), collapse = ".")
      structure(part[[field]], names = sprintf("%s.%s", prefix, names(part[[field]])))
    }))
  }
  tensors <- joined("tensors")
  new_slot(block, steps, tensors, joined("layouts"), !names(tensors) %in% names(joined("holds")))
}

slot_title <- function(slot) {
  what <- if (is.null(slot$layer)) "tensor" else format(slot$layer)
  paste0("the model's ", what, if (nzchar(slot$name)) sprintf(" (%s)", slot$name))
}

# NULL if the module fits the slot, and otherwise the `entry` that does not and the `reason`.
misfit_of <- function(slot, module) {
  entries <- module$entries
  for (field in setdiff(names(entries), names(slot$tensors))) {
    return(list(entry = entries[[field]], reason = no_such_tensor(slot, field)))
  }
  for (field in setdiff(slot$required, names(entries))) {
    return(list(entry = entries[[1L]], reason = sprintf("which also needs `%s`", field)))
  }
  for (field in names(entries)) {
    entry <- entries[[field]]
    turn <- if (slot$layouts[[field]] == "reversed") rev else identity
    extents <- dim_of(slot$tensors[[field]])
    fits <- is.numeric(entry$value) &&
      length(entry$dim) <= 6L &&
      same_extents(as.integer(turn(entry$dim)), extents)
    if (!fits) {
      wanted <- if (slot$layouts[[field]] == "vector") extents[[1L]] else turn(extents)
      return(list(entry = entry, reason = paste("which needs", format_dim(wanted))))
    }
  }
  NULL
}

no_such_tensor <- function(slot, field) {
  is_attention <- inherits(slot$layer, c("ag_multihead_attention", "ag_transformer_block"))
  is_recurrent <- inherits(slot$layer, c("ag_lstm", "ag_gru"))
  argument <- if (is_attention && startsWith(field, "multihead_attn.")) {
    "cross_attention"
  } else if (is_attention && endsWith(field, "_proj_bias")) {
    "qkv_bias"
  } else if (is_recurrent && grepl("^weight_(ih|hh)_l", field)) {
    if (endsWith(field, "_l0_reverse")) "bidirectional" else "layers"
  }
  paste0("which has no such tensor", if (!is.null(argument)) sprintf(" (see its `%s`)", argument))
}
