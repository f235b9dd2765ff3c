#' Serve a model
#'
#' `ag_inference()` makes an engine: a frozen copy of a model, in evaluation mode, whose weights
#' stay on the device. Later changes to the model do not reach it. It survives [saveRDS()].
#'
#' In a chain of layers, dropout is left out, and batch norms and activations are folded into the
#' dense or convolution layers beside them. Any other model is served as it is. A shape of batch
#' that recurs is compiled, for up to 16 shapes. Samples go through a batch at a time, so the
#' device's memory does not grow with their number.
#'
#' @param model A layer. Variables that its own functions find in the global environment are not
#'   copied.
#' @param input_shape `NULL`, or the extents that one sample must have, with `NA` for any that may
#'   vary. For a model that takes a named list of inputs, a list of those under the same names.
#' @param batch_size How many samples to run at once.
#' @param dtype,device Those of the copy; `NULL` keeps the model's.
#' @param name `NULL`, or a label for printouts.
#' @param object,engine An engine.
#' @param x An array or a tensor with the samples along the last dimension, or a list of samples.
#'   Those may differ in shape; ones that are alike run together. If `input_shape` is a list, `x`
#'   is the named list of inputs, as for [predict.ag_layer()].
#' @param ... For `predict()`, `x` may be given as `newdata` or `new_data`.
#' @return `ag_inference()` returns an engine. `predict()` returns an array, or for a list a list
#'   with each sample's result, in the order given. `summary()` is as for [summary.ag_layer()].
#'
#'   `ag_inference_stats()` returns a list of what the engine has done so far: `total_inferences`
#'   (samples), `total_batches`, `avg_batch_size`, `total_time_us` and `avg_time_per_sample_us`.
#'   Times run from the call to the result in R.
#' @examples
#' model <- ag_sequential(ag_linear(3, 8), ag_batch_norm(8), ag_activation("relu"), ag_linear(8, 2))
#' engine <- ag_inference(model, name = "demo")
#' summary(engine)
#' predict(engine, matrix(rnorm(12), 3))
#' predict(engine, list(a = 1:3, b = matrix(1:6, 3)))
#' ag_inference_stats(engine)
#' @order 1
#' @export
ag_inference <- function(
  model,
  input_shape = NULL,
  batch_size = 256,
  dtype = NULL,
  device = NULL,
  name = NULL
) {
  if (!is_layer(model)) {
    refuse(model, "model", "a model, such as an ag_sequential()", FALSE)
  }
  is_named_list <- has_parts(input_shape) && length(names(input_shape)) > 0L
  for (shape in if (is_named_list) input_shape else if (!is.null(input_shape)) list(input_shape)) {
    check_input_shape(shape)
  }
  if (!is.null(name) && !(is.character(name) && is_single(name))) {
    refuse(name, "name", "one string", is.character(name))
  }
  batch_size <- check_whole(batch_size, "batch_size")
  own <- model_placement(model)
  placement <- c(
    usable_device(device %||% own[[1L]]),
    check_choice(dtype %||% own[[2L]], "dtype", float_dtypes)
  )
  frozen <- frozen_copy(model, placement, if (is.list(input_shape)) rep(NA, 3L) else input_shape)
  new_object(
    "ag_inference",
    list(
      name = name,
      model = frozen$model,
      input_shape = input_shape,
      batch_size = batch_size,
      .only_for_tables = frozen$only_for_tables,
      .anchor = .Call(C_fill, 1L, placement[[1L]], placement[[2L]], 0),
      .intake = intake_of(frozen$model, placement),
      .totals = c(samples = 0, batches = 0, seconds = 0)
    )
  )
}

check_input_shape <- function(shape) {
  known <- if (is.atomic(shape)) shape[!is.na(shape)] else NA
  if (!length(shape) %in% 1:5 || length(known) > 0L && !(is_whole(known) && all(known >= 1))) {
    refuse(shape, "input_shape", "1 to 5 extents, each positive or NA", is.numeric(shape))
  }
}

# The shapes of batch that were `seen`, those that have a plan, and any `usual` one among those,
# with what C needs to serve it.
runner_of <- function(engine) {
  runner <- member_of(engine, ".runner")
  if (is.null(runner)) {
    forward <- member_of(engine$model, "forward")
    compiled <- compile_from(forward, NULL)
    assign("is_frozen", TRUE, work_of(cache_of(compiled)))
    runner <- list2env(
      list(forward = forward, compiled = compiled, seen = list(), planned = list()),
      parent = emptyenv()
    )
    assign(".runner", unsaved(runner), engine)
  }
  runner
}

max_served_shapes <- 16L

# A shape is compiled at its second use, as recording costs more than it saves in one.
run_served <- function(runner, batch) {
  extents <- if (is.list(batch)) map_parts(batch, dim_of) else .Call(C_dim, batch, "x")
  for (planned in runner$planned) {
    if (identical(planned, extents)) {
      return(runner$compiled(batch))
    }
  }
  recurs <- any(vapply(runner$seen, identical, NA, extents))
  if (!recurs || is.null(runner$compiled) || length(runner$planned) == max_served_shapes) {
    runner$seen <- utils::head(c(list(extents), runner$seen), 4L * max_served_shapes)
    return(runner$forward(batch))
  }
  tryCatch(
    {
      out <- runner$compiled(batch)
      runner$planned <- c(runner$planned, list(extents))
      out
    },
    vulkgrad_compile_error = function(unused) {
      runner$compiled <- runner$usual <- NULL
      runner$planned <- list()
      runner$forward(batch)
    }
  )
}

#' @rdname ag_inference
#' @order 2
#' @export
predict.ag_inference <- function(object, x, ...) {
  if (missing(x)) {
    x <- new_data_in(...)
  }
  if (!is.null(state$tape)) {
    note_prediction(x)
    return(ag_no_grad(predict.ag_inference(object, x)))
  }
  out <- .Call(C_serve_again, object, x)
  if (is.array(out)) out else if (is.null(out)) serve_anew(object, x) else read_output(out)
}

serve_anew <- function(object, x) {
  began <- .Call(C_seconds)
  runner <- runner_of(object)
  placement <- .Call(C_placement, .subset2(object, ".anchor"))
  if (!is.null(runner$usual) && !.Call(C_identical, placement, c(state$device, state$dtype))) {
    out <- with_placement(placement, .Call(C_serve_again, object, x))
    if (!is.null(out)) {
      return(read_output(out))
    }
  }
  out <- if (is.list(.subset2(object, "input_shape"))) {
    serve_inputs(object, x)
  } else if (is.list(x)) {
    check_samples(x)
    with_inputs_hint(x, serve_list(object, x))
  } else {
    serve_array(object, x)
  }
  add_to_totals(object, c(0, 0, .Call(C_seconds) - began))
  out
}

# predict() on a model takes a named list as its inputs, so its user may expect that here.
with_inputs_hint <- function(x, code) {
  if (is.null(names(x))) {
    return(code)
  }
  tryCatch(code, vulkgrad_error = function(error) {
    error$message <- paste0(
      error$message,
      "\n`x` was taken as a list of samples. For several inputs, give ag_inference() a list as ",
      "`input_shape`."
    )
    stop(error)
  })
}

serve_inputs <- function(engine, x) {
  shapes <- .subset2(engine, "input_shape")
  if (!is.list(check_samples(x)) || !identical(sort(names(x)), sort(names(shapes)))) {
    refuse(x, "x", paste("a list of", toString(sprintf("`%s`", names(shapes)))), is.list(x))
  }
  x <- with_placement(placement_of(engine$.anchor), paired_samples(x[names(shapes)], NULL, TRUE)$x)
  for (name in names(shapes)) {
    what <- sprintf("Each sample of `x$%s`", name)
    check_sample_shape(engine, utils::head(dim_of(x[[name]]), -1L), what, shapes[[name]])
  }
  serve(engine, x, sample_count(x))
}

serve_array <- function(engine, x) {
  given <- extents <- .Call(C_dim, x, "x")
  # One sample of the known shape may come without a batch.
  if (length(extents) == length(.subset2(engine, "input_shape")) && !is.null(dim(x))) {
    extents <- c(extents, 1L)
    x <- in_shape(x, extents)
  }
  check_sample_shape(engine, extents[-length(extents)], "Each sample of `x`")
  out <- serve(engine, x, extents[[length(extents)]])
  runner <- runner_of(engine)
  is_planned <- identical(given, extents) && any(vapply(runner$planned, identical, NA, given))
  runner$usual <- if (is_planned) {
    list(given, cache_of(runner$compiled), engine$.intake$like, engine$.anchor)
  }
  out
}

add_to_totals <- function(engine, amounts) {
  .Call(C_set_field, engine, ".totals", .subset2(engine, ".totals") + amounts)
}

check_sample_shape <- function(engine, extents, what, wanted = .subset2(engine, "input_shape")) {
  if (
    !is.null(wanted) && (length(extents) != length(wanted) || any(extents != wanted, na.rm = TRUE))
  ) {
    abort(
      "shape",
      "%s has the shape %s, but `input_shape` is %s.",
      what,
      format_dim(extents),
      format_dim(wanted)
    )
  }
  if (length(extents) > 2L && .subset2(engine, ".only_for_tables")) {
    abort(
      "shape",
      "%s is %s, but this engine was folded for tables. Give ag_inference() an `input_shape`.",
      what,
      format_dim(extents)
    )
  }
}

serve <- function(engine, x, count) {
  runner <- runner_of(engine)
  batches <- 0
  forward <- function(batch) {
    batches <<- batches + 1
    run_served(runner, batch)
  }
  out <- with_placement(
    .Call(C_placement, .subset2(engine, ".anchor")),
    run_in_batches(forward, x, .subset2(engine, "batch_size"), .subset2(engine, ".intake"))
  )
  add_to_totals(engine, c(count, batches, 0))
  out
}

serve_list <- function(engine, samples) {
  samples <- lapply(samples, function(x) if (is_ag_tensor(x)) read_data(x) else x)
  shapes <- lapply(seq_along(samples), function(i) sample_shape(engine, samples[[i]], i))
  results <- vector("list", length(samples))
  keys <- vapply(shapes, paste, "", collapse = " ")
  for (group in split(seq_along(samples), factor(keys, unique(keys)))) {
    for (some in split(group, (seq_along(group) - 1L) %/% .subset2(engine, "batch_size"))) {
      results[some] <- serve_alike(engine, samples[some], shapes[[some[[1L]]]], some[[1L]])
    }
  }
  structure(results, names = names(samples))
}

sample_shape <- function(engine, x, position) {
  what <- sprintf("Sample %d", position)
  if (!is.numeric(x) && !is.logical(x)) {
    abort("type", "%s must be a numeric array, not %s.", what, describe(x))
  }
  extents <- dim(x) %||% length(x)
  if (length(.subset2(engine, "input_shape")) == 1L && identical(extents[-1L], 1L)) {
    extents <- extents[[1L]]
  }
  check_sample_shape(engine, extents, what)
  extents
}

serve_alike <- function(engine, samples, shape, position) {
  count <- length(samples)
  out <- tryCatch(
    serve(engine, array(unlist(samples, use.names = FALSE), c(shape, count)), count),
    vulkgrad_shape_error = function(error) {
      abort(
        "shape",
        "Sample %d has the shape %s, which does not fit the model. In its batch: %s",
        position,
        format_dim(shape),
        conditionMessage(error)
      )
    }
  )
  lapply(seq_len(count), function(i) one_sample(out, i, count))
}

one_sample <- function(out, i, count) {
  if (is.list(out)) {
    return(lapply(out, one_sample, i, count))
  }
  extents <- dim(out)
  last <- length(extents)
  if (extents[[last]] %% count != 0L) {
    abort(
      "shape",
      "The model gave %s for %d samples, which cannot be shared among them.",
      format_dim(extents),
      count
    )
  }
  size <- length(out) / count
  values <- out[(i - 1) * size + seq_len(size)]
  extents <- c(extents[-last], setdiff(extents[[last]] / count, 1))
  if (length(extents) > 1L) array(values, extents) else values
}
