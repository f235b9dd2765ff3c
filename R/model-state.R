#' A model's numbers, out and in
#'
#' A state is a named list of arrays: the parameters, under the names that `$parameters()` gives
#' them, then the running statistics.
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
ag_state <- function(model) lapply(state_tensors(check_model(model)), read_data)

#' @rdname ag_state
#' @export
ag_load_state <- function(model, state) {
  tensors <- state_tensors(check_model(model))
  if (!is.list(state) || (length(state) > 0L && is.null(names(state)))) {
    refuse(state, "state", "a named list of arrays", FALSE)
  }
  absent <- setdiff(names(tensors), names(state))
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
  assign_all(tensors, state[names(tensors)])
  invisible(model)
}

check_model <- function(model) {
  has_parameters <- (is.list(model) || is.environment(model)) &&
    !is_ag_tensor(model) &&
    is.function(.subset2(model, "parameters"))
  if (!is_layer(model) && !has_parameters) {
    refuse(model, "model", "a model, such as an ag_sequential()", FALSE)
  }
  model
}

uniquely_named <- function(x) structure(x, names = make.unique(names_or_positions(x)))

model_parameters <- function(model) uniquely_named(as.list(parameters_of(model)))

# The running statistics, named as parameters are.
model_buffers <- function(model) {
  found <- structure(list(), names = character())
  visit_layers(model, function(layer, path) {
    buffers <- .subset2(layer, ".buffers")
    for (name in names(buffers)) {
      found[[paste(c(path, name), collapse = "_")]] <<- buffers[[name]]
    }
  })
  found
}

state_tensors <- function(model) uniquely_named(c(model_parameters(model), model_buffers(model)))

# Every value is checked and converted before any tensor changes.
assign_all <- function(tensors, values) {
  labels <- names_or_positions(tensors)
  placed <- lapply(seq_along(tensors), function(i) {
    wanted <- dim_of(tensors[[i]])
    given <- dim_of(values[[i]], labels[[i]])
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
  }
  .Call(C_release, placed)
}

# Copies in memory of their own, so that the originals can still be updated in place.
copies_of <- function(tensors) {
  lapply(tensors, function(x) .Call(C_map, quote(x * 1), list(x = master_of(x))))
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
    c(state$device, state$dtype)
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

# Afterwards each layer has the mode that it had.
with_mode <- function(model, training, code) {
  layers <- layers_within(model)
  modes <- lapply(layers, .subset2, "training")
  was_training <- !isFALSE(.subset2(model, "training"))
  on.exit({
    if (was_training) {
      ag_train(model)
    } else {
      ag_eval(model)
    }
    for (i in which(vapply(layers, is.environment, NA) & lengths(modes) > 0L)) {
      assign("training", modes[[i]], layers[[i]])
    }
  })
  if (training) {
    ag_train(model)
  } else {
    ag_eval(model)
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
