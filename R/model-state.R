#' A model's numbers, out and in
#'
#' A state is a named list of arrays: the parameters, under the names that `$parameters()` gives
#' them, then the running statistics, then the other tensors that were given to [ag_module()]. Those
#' last take whatever shape the state has, and keep their values if it lacks them. The attribute
#' `"fields"`, if there is one, has what the model was given after it was built: tensors, and the
#' levels of factors.
#'
#' @param model A layer, or anything with `$parameters()`.
#' @param state A named list of arrays or tensors, with exactly the model's names and shapes, in any
#'   order. If it does not fit, nothing is changed.
#' @return `ag_state()` returns a state, and `ag_load_state()` the model, invisibly.
#' @seealso [ag_save_model()] and [ag_write_safetensors()] for files.
#' @examples
#' model <- ag_sequential(ag_linear(2, 3), ag_batch_norm(3))
#' state <- ag_state(model)
#' names(state)
#' state$layer1_W[] <- 0
#' ag_load_state(model, state)
#' @export
ag_state <- function(model) {
  structure(lapply(state_tensors(check_model(model)), read_data), fields = later_fields(model))
}

#' @rdname ag_state
#' @export
ag_load_state <- function(model, state) {
  tensors <- state_tensors(check_model(model))
  if (!is.list(state) || (length(state) > 0L && is.null(names(state)))) {
    refuse(state, "state", "a named list of arrays", FALSE)
  }
  constants <- utils::tail(names(tensors), length(model_constants(model)))
  absent <- setdiff(names(tensors), c(names(state), constants))
  if (length(absent) > 0L) {
    abort(
      "value",
      "Architecture mismatch: the model has `%s`, which the state lacks.",
      absent[[1L]]
    )
  }
  extra <- names(state)[!names(state) %in% names(tensors) | duplicated(names(state))]
  if (length(extra) > 0L) {
    abort(
      "value",
      "Architecture mismatch: the model has no place for the state's `%s`.",
      extra[[1L]]
    )
  }
  fields <- fields_of_state(state)
  kept <- setdiff(constants, names(state))
  loaded <- setdiff(names(tensors), kept)
  assign_all(tensors[loaded], state[loaded], resizable = constants)
  assign_later_fields(model, fields)
  if (length(kept) > 0L) {
    inform("The state lacks %s, so the model keeps its own.", toString(sprintf("`%s`", kept), 200))
  }
  invisible(model)
}

check_model <- function(model) {
  has_parameters <- (is.list(model) || is.environment(model)) &&
    !is_ag_tensor(model) &&
    is.function(member_of(model, "parameters"))
  if (!is_layer(model) && !has_parameters) {
    refuse(model, "model", "a model, such as an ag_sequential()", FALSE)
  }
  model
}

uniquely_named <- function(x) structure(x, names = make.unique(names_or_positions(x)))

model_parameters <- function(model) uniquely_named(as.list(parameters_of(model)))

# What `find` gives for each layer, in one list and named as parameters are.
tensors_of_layers <- function(model, find) {
  found <- list()
  visit_layers(model, function(layer, path) {
    tensors <- find(layer)
    if (length(tensors) > 0L) {
      names(tensors) <- paste0(paste(c(path, ""), collapse = "_"), names(tensors))
      found[[length(found) + 1L]] <<- tensors
    }
  })
  concatenated(found)
}

# The running statistics.
model_buffers <- function(model) {
  tensors_of_layers(model, function(layer) .subset2(layer, ".buffers"))
}

# The tensors that are no parameters, in the fields that a layer was built with.
model_constants <- function(model) {
  constants_in <- function(member) {
    if (is_constant(member)) {
      member
    } else if (is.list(member) && !is_layer(member)) {
      flattened(member, constants_in)
    }
  }
  tensors_of_layers(model, function(layer) {
    fields <- if (is_own_object(layer)) .subset2(layer, ".tensors") %||% .subset2(layer, ".members")
    flattened(members_of(layer, as.character(fields)), constants_in)
  })
}

state_tensors <- function(model) {
  uniquely_named(c(model_parameters(model), model_buffers(model), model_constants(model)))
}

# Every value is checked and converted before any tensor changes. Tensors that are named in
# `resizable` take their value's shape.
assign_all <- function(tensors, values, resizable = NULL) {
  labels <- names_or_positions(tensors)
  is_resizable <- labels %in% resizable
  placed <- lapply(seq_along(tensors), function(i) {
    given <- dim_of(values[[i]], labels[[i]])
    wanted <- if (is_resizable[[i]]) given else dim_of(tensors[[i]])
    if (!same_extents(given, wanted)) {
      abort(
        "shape",
        "Architecture mismatch: `%s` is %s, but the model's is %s.",
        labels[[i]],
        format_dim(given),
        format_dim(wanted)
      )
    }
    exact <- .Call(
      C_reshape,
      placed_like(master_of(values[[i]]), master_of(tensors[[i]]), labels[[i]]),
      wanted
    )
    list(exact, placed_like(exact, tensors[[i]], labels[[i]]))
  })
  for (i in seq_along(tensors)) {
    .Call(C_assign, master_of(tensors[[i]]), placed[[i]][[1L]])
    .Call(C_assign, tensors[[i]], placed[[i]][[2L]])
    if (is_resizable[[i]]) with_labels_of(tensors[[i]], values[[i]])
  }
  .Call(C_release, placed)
}

# Copies in memory of their own, so that the originals can still be updated in place.
copies_of <- function(tensors) {
  lapply(tensors, function(x) {
    if (dtype_of(x) == "i32") ag_detach(x) else .Call(C_map, quote(x * 1), list(x = master_of(x)))
  })
}

on_cpu <- function(tensors) {
  lapply(tensors, function(x) .Call(C_convert, master_of(x), "cpu", NULL, "x"))
}

# The device and the dtype of a model's first parameter, or else the defaults.
model_placement <- function(model) {
  parameters <- parameters_of(model)
  if (length(parameters) > 0L) {
    .Call(C_placement, parameters[[1L]])
  } else {
    c(state$device, .subset2(model, ".dtype") %||% state$dtype)
  }
}

with_placement <- function(placement, code) {
  previous <- c(state$device, state$dtype)
  if (!.Call(C_identical, placement, previous)) {
    on.exit(set_defaults(previous[[1L]], previous[[2L]]))
    set_defaults(placement[[1L]], placement[[2L]])
  }
  code
}

random_state <- function() globalenv()$.Random.seed

restore_random_state <- function(seed) {
  if (!is.null(seed)) {
    list2env(list(.Random.seed = seed), globalenv())
  } else if (!is.null(random_state())) {
    rm(".Random.seed", envir = globalenv())
  }
}

preserving_seed <- function(code) {
  seed <- random_state()
  on.exit(restore_random_state(seed))
  code
}
