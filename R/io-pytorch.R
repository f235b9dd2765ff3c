#' Load PyTorch's weights
#'
#' Fills a model from a `state_dict` of PyTorch or R torch that was saved as safetensors, converting
#' the layouts. It takes dense layers, all convolutions, norms and embeddings, [ag_prelu()],
#' [ag_lstm()], [ag_gru()], [ag_multihead_attention()] and [ag_transformer_block()]. Another tensor
#' of an [ag_module()] takes the file's tensor of its name, with the dimensions reversed. If
#' anything does not fit, the error names the first such tensor and nothing is changed.
#'
#' A file holds no settings. Strides, `n_heads`, `norm_first`, activations, `eps` and the like must
#' be given as they were in PyTorch, whose defaults may differ: see `vignette("migrating")`.
#'
#' @section The input:
#' Afterwards the model takes what PyTorch's takes with the dimensions reversed, as [aperm()] does.
#' The exceptions are sequences, which here are always `[features, time, batch]`:
#'
#' | PyTorch's input | Ours |
#' |---|---|
#' | `(batch, time, features)`, with `batch_first=True` | `aperm(x)` |
#' | `(time, batch, features)`, with `batch_first=False` | `aperm(x, c(3, 1, 2))` |
#' | `(batch, channels, time)`, as for `Conv1d` | `aperm(x, c(2, 3, 1))` |
#'
#' The weights are the same in each case.
#'
#' @section Which module a layer takes:
#' Names come first: those in [ag_module()], in [ag_sequential()] and in lists, at any depth. A name
#' that only one side has, such as a wrapper's `_orig_mod`, `module` or `model`, is passed over.
#' Numbered modules go in order to the layers of a list or a chain, whatever their first number and
#' their gaps.
#'
#' A safetensors file does not keep the order of its modules. So any other layer takes the next
#' module of its kind that fits, in the order of their names with numbers as numbers: `"fc2"` before
#' `"fc10"`. Where neither numbers nor shapes settle it, a warning says what was guessed. Then name
#' the layers, or give `modules`.
#'
#' @section Part of a model:
#' With `strict = FALSE`, a layer whose module is missing or has other shapes keeps all its values,
#' and modules may be left over. Where some names agree, a layer does not take a module of another
#' name. A message says what was skipped, and as a condition it has the fields `missing`, with the
#' names that [ag_state()] gives those tensors, and `unused`, with the file's names. It is an error
#' if nothing fits.
#'
#' @section Tied weights:
#' A tensor that the file's metadata lists as an alias of another, as `save_model()` in Python's
#' safetensors writes it, is loaded under both names. A parameter that several layers share needs to
#' be in the file only once; it is an error if the file has different values for it.
#'
#' @param model The same architecture, built with vulkgrad.
#' @param path The file.
#' @param modules `NULL`, or the names of all the file's modules, in the order of the layers.
#'   With `strict = FALSE`, some may be left out, and `NA` passes over a layer.
#' @param strict Whether the model and the file must match whole.
#' @return The model, invisibly.
#' @examples
#' # In Python: safetensors.torch.save_file(model.state_dict(), path)
#' path <- tempfile(fileext = ".safetensors")
#' ag_write_safetensors(list("0.weight" = matrix(1:6 / 10, 2), "0.bias" = c(0, 1)), path)
#' model <- ag_load_pytorch(ag_sequential(ag_linear(3, 2)), path)
#' predict(model, c(1, 1, 1))
#'
#' longer <- ag_sequential(ag_linear(3, 2, "relu"), ag_linear(2, 1))
#' ag_load_pytorch(longer, path, strict = FALSE)
#' @export
ag_load_pytorch <- function(model, path, modules = NULL, strict = TRUE) {
  check_model(model)
  check_flag(strict, "strict")
  sides <- sides_of_load(model, pytorch_entries(ag_read_safetensors(path)), modules, strict)
  slots <- sides$slots
  if (strict) {
    check_all_in_slots(model, slots)
  }
  pairs <- if (is.null(modules)) {
    pair_by_name(slots, sides$modules, strict)
  } else {
    pair_as_listed(slots, sides$modules, modules, strict)
  }
  if (!strict) {
    sorted <- sorted_pairs(pairs, by_name = is.null(modules), path)
    pairs <- sorted$fitting
    slots <- lapply(pairs, `[[`, "slot")
  }
  loads <- do.call(c, lapply(pairs, function(pair) pytorch_loads(pair$slot, pair$module)))
  if (strict) {
    check_nothing_left(slots, sides$modules, loads, path)
  }
  settled <- settle_ties(c(loads, omitted_loads(slots, loads)))
  assign_all(lapply(settled, `[[`, "tensor"), lapply(settled, `[[`, "value"))
  warn_of_guesses(Filter(function(pair) pair$is_guess, pairs))
  if (!strict) {
    report_skipped(model, sides$modules, settled, loads, sorted$misfits)
  }
  invisible(model)
}

# Transformer layers are matched whole, unless one side has put some together from their parts.
sides_of_load <- function(model, entries, listed, strict) {
  fields <- part_of_each(entries, "field")
  loose <- unique(fields[!grepl(layer_field_pattern, last_word(fields))])
  blocks <- transformer_layers_in(entries)
  slots <- pytorch_slots(model, loose, length(blocks) > 0L)
  count <- function(kind) sum(vapply(slots, function(slot) inherits(slot$layer, kind), NA))
  ours <- count("ag_transformer_block")
  our_parts <- count("ag_multihead_attention") > 0L
  their_parts <- !all(without_last_word(owners_with(entries, "q_proj_weight")) %in% blocks)
  is_mixed <- (ours < length(blocks) && our_parts) || (ours > length(blocks) && their_parts)
  if (ours > 0L && !is_mixed && (is.null(listed) || any(blocks %in% listed))) {
    entries <- merged_into(entries, blocks, block_parts)
  } else {
    slots <- pytorch_slots(model, loose, FALSE)
  }
  own <- Filter(function(slot) is.null(slot$layer), slots)
  loose <- vapply(own, function(slot) utils::tail(slot$words, 1L), "")
  list(slots = slots, modules = pytorch_modules(entries, intersect(loose, fields)))
}

misfit_sentence <- function(slot, misfit) {
  entry <- misfit$entry
  sprintf(
    "%s`%s`, which is %s, does not fit %s, %s.",
    if (is.null(entry$is_third)) "" else "a third of ",
    entry$name,
    format_dim(entry$dim),
    slot_title(slot),
    misfit$reason
  )
}

# For each of the module's tensors: ours, its `value` in our layout, and where in the file it is.
pytorch_loads <- function(slot, module) {
  misfit <- misfit_of(slot, module)
  if (!is.null(misfit)) {
    abort("shape", "Architecture mismatch: %s", misfit_sentence(slot, misfit))
  }
  lapply(names(module$entries), function(field) {
    load <- c(module$entries[[field]], list(tensor = slot$tensors[[field]]))
    if (slot$layouts[[field]] == "reversed" && is.array(load$value)) {
      load$value <- aperm(load$value)
    }
    load
  })
}

loaded_keys <- function(loads) gradient_key(lapply(loads, `[[`, "tensor"))

check_nothing_left <- function(slots, modules, loads, path) {
  filled <- loaded_keys(loads)
  for (slot in slots) {
    if (!all(slot$holds %in% filled)) {
      abort(
        "value",
        "Architecture mismatch: \"%s\" has nothing left for %s.",
        path,
        slot_title(slot)
      )
    }
  }
  used <- vapply(loads, `[[`, "", "source")
  for (module in modules) {
    for (entry in module$entries[!part_of_each(module$entries, "source") %in% used]) {
      abort("value", "Architecture mismatch: the model has no layer left for `%s`.", entry$name)
    }
  }
}

# PyTorch leaves out a bias of zeros, and a norm's scale of ones.
omitted_loads <- function(slots, loads) {
  tensors <- do.call(c, lapply(slots, `[[`, "tensors"))
  skipped <- c(loaded_keys(loads), held_by(slots))
  tensors <- tensors[!gradient_key(tensors) %in% skipped]
  lapply(seq_along(tensors), function(i) {
    neutral <- as.double(last_word(names(tensors)[[i]]) == "weight")
    list(tensor = tensors[[i]], value = array(neutral, dim_of(tensors[[i]])))
  })
}

# One load for each tensor.
settle_ties <- function(loads) {
  keys <- loaded_keys(loads)
  for (i in which(duplicated(keys))) {
    first <- loads[[match(keys[[i]], keys)]]
    if (!identical(as.double(first$value), as.double(loads[[i]]$value))) {
      abort(
        "value",
        "Architecture mismatch: `%s` and `%s` differ, but are one tensor in the model. %s",
        first$name,
        loads[[i]]$name,
        "Give each layer its own."
      )
    }
  }
  loads[!duplicated(keys)]
}

warn_of_guesses <- function(pairs) {
  if (length(pairs) == 0L) {
    return()
  }
  guesses <- vapply(pairs, FUN.VALUE = "", function(pair) {
    sprintf("`%s` into %s", pair$module$name, pair$slot$name)
  })
  warn(
    "file",
    "Neither names nor shapes tell some modules apart, so this is a guess: %s. %s",
    toString(guesses, width = 600),
    "Name the layers as the file does, or give `modules`."
  )
}
