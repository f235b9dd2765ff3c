# The file's side of a load; see R/io-pytorch-slots.R. An entry is one tensor, with its `name`, the
# `owner` and the `field` that this splits into, its `source`, its `value` and its `dim`.

layer_field_pattern <- paste0(
  "^((in|[qkv])_proj_)?(weight|bias|running_(mean|var))",
  "(_(ih|hh)(_l[0-9]+(_reverse)?)?)?$"
)

last_word <- function(names) sub("^.*\\.", "", names)

without_last_word <- function(names) sub("\\.?[^.]*$", "", names)

# For each name, that of the array which has its values. safetensors' save_model() stores a tied
# tensor once, and lists its other names in the metadata.
array_sources <- function(arrays) {
  stored <- as.character(names(arrays))
  metadata <- attr(arrays, "metadata")
  is_alias <- metadata %in% stored &
    !names(metadata) %in% stored &
    grepl(layer_field_pattern, last_word(names(metadata)))
  c(structure(stored, names = stored), metadata[is_alias])
}

pytorch_entries <- function(arrays) {
  sources <- array_sources(arrays)
  sources <- sources[last_word(names(sources)) != "num_batches_tracked"]
  labels <- as.character(names(sources))
  owners <- without_last_word(labels)
  fields <- recurrent_fields(last_word(labels), owners)
  values <- arrays[match(sources, names(arrays))]
  entries <- lapply(seq_along(sources), function(i) {
    split_projections(list(
      name = labels[[i]],
      owner = owners[[i]],
      field = fields[[i]],
      source = sources[[i]],
      value = values[[i]],
      dim = dim(values[[i]]) %||% length(values[[i]])
    ))
  })
  entries <- as.list(do.call(c, entries))
  merged_into(entries, owners_with(entries, "q_proj_weight"), "out_proj")
}

part_of_each <- function(entries, part) vapply(entries, `[[`, "", part)

owners_with <- function(entries, field) {
  part_of_each(entries, "owner")[part_of_each(entries, "field") == field]
}

# A cell's fields have no number, and R torch numbers layers from 1.
recurrent_fields <- function(fields, owners) {
  fields <- sub("^((weight|bias)_(ih|hh))$", "\\1_l0", fields)
  numbers <- regexpr("(?<=_(ih|hh)_l)[0-9]{1,9}", fields, perl = TRUE)
  from_one <- !owners %in% owners[fields == "weight_ih_l0"]
  regmatches(fields, numbers) <- as.integer(regmatches(fields, numbers)) - from_one[numbers > 0L]
  fields
}

# MultiheadAttention stacks the projections of queries, keys and values.
split_projections <- function(entry) {
  rows <- entry$dim[[1L]] / 3
  is_stacked <- entry$field %in% c("in_proj_weight", "in_proj_bias") && length(entry$dim) <= 2L
  if (!is_stacked || rows != trunc(rows)) {
    return(list(entry))
  }
  lapply(1:3, function(i) {
    entry$field <- sub("in", c("q", "k", "v")[[i]], entry$field, fixed = TRUE)
    entry$value <- matrix(entry$value, 3 * rows)[(i - 1) * rows + seq_len(rows), , drop = FALSE]
    entry$is_third <- TRUE
    entry$dim[[1L]] <- rows
    entry
  })
}

# Makes these parts of these modules into fields of theirs.
merged_into <- function(entries, parents, parts) {
  owners <- part_of_each(entries, "owner")
  for (i in which(last_word(owners) %in% parts & without_last_word(owners) %in% parents)) {
    entries[[i]]$field <- paste(last_word(owners[[i]]), entries[[i]]$field, sep = ".")
    entries[[i]]$owner <- without_last_word(owners[[i]])
  }
  entries
}

# The names of the modules that are a TransformerEncoderLayer or a TransformerDecoderLayer.
transformer_layers_in <- function(entries) {
  having <- function(part, field) {
    owners <- owners_with(entries, field)
    without_last_word(owners[last_word(owners) == part])
  }
  intersect(having("self_attn", "q_proj_weight"), having("linear1", "weight"))
}

# In the order of their names, with numbers as numbers. A `loose` field is a module of its own.
pytorch_modules <- function(entries, loose) {
  owners <- part_of_each(entries, "owner")
  fields <- part_of_each(entries, "field")
  owners[fields %in% loose] <- part_of_each(entries[fields %in% loose], "name")
  names(entries) <- replace(fields, fields %in% loose, "tensor")
  kept <- order(!grepl("weight", fields, fixed = TRUE))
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
      holds = unique(part_of_each(own, "source")),
      form = deparse1(lapply(own, `[[`, "dim"))
    )
  })
}

telling_fields <- list(
  running_mean = "ag_batch_norm",
  weight_ih_l0 = c("ag_lstm", "ag_gru"),
  q_proj_weight = "ag_multihead_attention",
  self_attn.q_proj_weight = "ag_transformer_block",
  tensor = "NULL"
)

kinds_of_module <- function(entries) {
  for (field in intersect(names(telling_fields), names(entries))) {
    return(telling_fields[[field]])
  }
  rank <- length(dim(entries[["weight"]]$value))
  if (rank == 2L) {
    c("ag_linear", if (!"bias" %in% names(entries)) embedding_kinds)
  } else if (rank == 0L) {
    scaling_kinds
  } else {
    convolution_kinds
  }
}
