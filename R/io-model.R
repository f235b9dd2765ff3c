#' Save and load a model's weights
#'
#' `ag_save_model()` writes a model's [ag_state()] to a versioned RDS container. `ag_load_model()`
#' builds a model with `model_fn` and fills it from such a file, or from one that ggmlR saved. A
#' failed save leaves an earlier file whole.
#'
#' An RDS file can carry code, which runs when the model is loaded or used, so open only files that
#' you trust. A safetensors file cannot; see [ag_write_safetensors()]. To keep a model whole, with
#' no `model_fn`, use [saveRDS()].
#'
#' @param model A layer, or anything with `$parameters()`.
#' @param path The file.
#' @param model_fn A function of no arguments that builds the same architecture. One that is given
#'   when saving is kept in the file, with its enclosing variables but not global ones, and is used
#'   unless another is given when loading. It runs with the saved dtype as the default.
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
  container <- list(
    format = "vulkgrad.ag_state",
    version = 1L,
    parameters = lapply(parameters, read_data),
    param_dtypes = vapply(parameters, dtype_of, ""),
    buffers = lapply(model_buffers(model), read_data),
    model_fn = if (!is.null(model_fn)) check_function(model_fn, "model_fn")
  )
  write_rds(structure(container, class = "ag_state"), path)
}

#' @rdname ag_save_model
#' @export
ag_load_model <- function(path, model_fn = NULL, device = NULL) {
  versions <- c(vulkgrad.ag_state = 1L, ggmlR.ag_state = 1L)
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
  ag_load_state(model, c(saved$parameters, saved$buffers))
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
