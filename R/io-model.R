#' Save and load a model's weights
#'
#' `ag_save_model()` writes a model's [ag_state()] to a versioned RDS container. `ag_load_model()`
#' builds a model with `model_fn` and fills it from such a file, or from one that ggmlR saved. A
#' failed save leaves an earlier file whole, and a checksum makes a damaged file an error.
#'
#' A setting that was assigned after the model was built, such as a dropout's `$rate`, is not in the
#' file: `model_fn` must give it.
#'
#' An RDS file can carry code, which runs when the model is loaded or used, so open only files that
#' you trust. A safetensors file cannot; see [ag_write_safetensors()]. To keep a model whole, with
#' no `model_fn`, use [saveRDS()].
#'
#' @param model A layer, or anything with `$parameters()`.
#' @param path The file.
#' @param model_fn A function of no arguments that builds the same architecture. One that is given
#'   when saving is kept in the file, with its enclosing variables but not global ones, and is used
#'   unless another is given when loading. A warning names any large variables that come along. It
#'   runs with the saved dtype as the default. A result of [ag_read_onnx()] needs none.
#' @param device Where to put the model; `NULL` is the default device.
#' @return `ag_save_model()` returns `path`, invisibly, and `ag_load_model()` the model, in
#'   evaluation mode.
#' @examples
#' make <- function() ag_sequential(ag_linear(3, 4, "tanh"), ag_linear(4, 1))
#' path <- tempfile(fileext = ".rds")
#' ag_save_model(make(), path, model_fn = make)
#' ag_load_model(path)
#' @export
ag_save_model <- function(model, path, model_fn = NULL) {
  parameters <- model_parameters(check_model(model))
  arrays <- ag_state(model)
  is_parameter <- seq_along(arrays) <= length(parameters)
  container <- list(
    format = "vulkgrad.ag_state",
    version = 2L,
    parameters = arrays[is_parameter],
    param_dtypes = vapply(parameters, dtype_of, ""),
    buffers = arrays[!is_parameter],
    fields = attr(arrays, "fields"),
    model_fn = if (!is.null(model_fn)) {
      check_function(model_fn, "model_fn")
    } else if (is_kind(model, "ag_onnx")) {
      onnx_model_fn(model)
    }
  )
  note_stowaways(model_fn, sum(8 * lengths(arrays)))
  write_rds(structure(container, class = "ag_state"), path)
}

# Below this, nobody minds what a function's enclosures add to a file.
least_stowaway_bytes <- 2^16

note_stowaways <- function(model_fn, weight_bytes) {
  size_of <- function(x) length(serialize(x, NULL, xdr = FALSE))
  limit <- max(least_stowaway_bytes, weight_bytes)
  if (is.null(model_fn) || size_of(model_fn) <= limit) {
    return()
  }
  variables <- list()
  home <- environment(model_fn)
  while (!identical(home, topenv(home)) && !identical(home, emptyenv())) {
    variables <- c(variables, .Call(C_settled_values, home))
    home <- parent.env(home)
  }
  # A function or a model that was made beside the data is large only because it encloses that.
  holds_code <- vapply(variables, function(x) is.function(x) || is_layer(x), NA)
  sizes <- vapply(variables[!holds_code], size_of, 0)
  sizes <- sort(sizes[sizes > limit / 4], decreasing = TRUE)
  if (length(sizes) > 0L) {
    warn(
      "file",
      "`model_fn` encloses %s, which the file holds too. %s",
      toString(sprintf("`%s` (%s bytes)", names(sizes), trimws(with_commas(sizes))), 200),
      "To leave that out, define `model_fn` at the top level, or pass it only when loading."
    )
  }
}

#' @rdname ag_save_model
#' @export
ag_load_model <- function(path, model_fn = NULL, device = NULL) {
  versions <- c(vulkgrad.ag_state = 2L, ggmlR.ag_state = 1L)
  saved <- read_container(path, versions, "a model container from ag_save_model()")
  if (!is.list(saved$parameters) || !is.list(saved$buffers %||% list())) {
    abort("file", "The container \"%s\" is damaged.", path)
  }
  model_fn <- model_fn %||% saved$model_fn
  if (is.null(model_fn)) {
    abort(
      "value",
      "\"%s\" holds no `model_fn`. Pass one: a function that builds the same architecture.",
      path
    )
  }
  check_function(model_fn, "model_fn")
  device <- usable_device(device %||% state$device)
  dtype <- c(intersect(saved$param_dtypes, float_dtypes), state$dtype)[[1L]]
  model <- with_placement(c(device, dtype), preserving_seed(model_fn()))
  ag_load_state(model, structure(c(saved$parameters, saved$buffers), fields = saved$fields))
  move_model(model, device)
  ag_eval(model)
}

#' @export
print.ag_state <- function(x, ...) {
  arrays <- c(x$parameters, x$buffers)
  cat(sprintf(
    "<ag_state, version %s: %s, %s model_fn>\n",
    x$version,
    counted(length(arrays), "array"),
    if (is.null(x$model_fn)) "no" else "with a"
  ))
  cat(
    sprintf("  %s: %s\n", names(arrays), vapply(arrays, function(a) format_dim(dim(a)), "")),
    sep = ""
  )
  invisible(x)
}

#' @export
print.ggmlR_ag_state <- print.ag_state
