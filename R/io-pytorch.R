#' Load PyTorch's weights
#'
#' Fills a model from a `state_dict` of PyTorch or R torch that was saved as safetensors, converting
#' the layouts. It takes [ag_linear()], [ag_conv()], [ag_batch_norm()], [ag_layer_norm()] and
#' [ag_embedding()] layers, and one-layer [ag_lstm()] and [ag_gru()] ones. If anything does not fit,
#' the error names the first such tensor and nothing is changed.
#'
#' Afterwards the model takes what PyTorch's takes with the dimensions reversed, as [aperm()] does.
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
#' @section Tied weights:
#' A tensor that the file's metadata lists as an alias of another, as `save_model()` in Python's
#' safetensors writes it, is loaded under both names. A parameter that several layers share needs to
#' be in the file only once; it is an error if the file has different values for it.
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
  slots <- pytorch_slots(check_model(model))
  found <- pytorch_modules(ag_read_safetensors(path))
  pairs <- if (is.null(modules)) {
    pair_by_name(slots, found)
  } else {
    pair_as_listed(slots, found, modules)
  }
  loads <- do.call(c, lapply(pairs, function(pair) pytorch_loads(pair$slot, pair$module)))
  check_nothing_left(slots, found, loads, path)
  loads <- settle_ties(c(loads, omitted_loads(slots, loads)))
  assign_all(lapply(loads, `[[`, "tensor"), lapply(loads, `[[`, "value"))
  warn_of_guesses(Filter(function(pair) pair$is_guess, pairs))
  invisible(model)
}

# For each of the module's tensors: ours, its `value` in our layout, and where in the file it is.
pytorch_loads <- function(slot, module) {
  misfit <- misfit_of(slot, module)
  if (!is.null(misfit)) {
    abort(
      "shape",
      "Architecture mismatch: `%s`, which is %s, does not fit %s, %s.",
      misfit$entry$name,
      format_dim(misfit$entry$dim),
      slot_title(slot),
      misfit$reason
    )
  }
  lapply(names(module$entries), function(field) {
    load <- c(module$entries[[field]], list(tensor = slot$tensors[[field]]))
    if (slot$is_reversed && is.array(load$value)) {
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
    for (entry in module$entries[!module$holds %in% used]) {
      abort("value", "Architecture mismatch: the model has no layer left for `%s`.", entry$name)
    }
  }
}

# PyTorch leaves out a bias of zeros, and a norm's scale of ones.
omitted_loads <- function(slots, loads) {
  tensors <- do.call(c, lapply(slots, `[[`, "tensors"))
  tensors <- tensors[!gradient_key(tensors) %in% loaded_keys(loads)]
  lapply(seq_along(tensors), function(i) {
    neutral <- as.double(names(tensors)[[i]] == "weight")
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
