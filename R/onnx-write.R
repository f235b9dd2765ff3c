#' Write a model as ONNX
#'
#' Runs the model in evaluation mode, notes its operations, and writes them as a file of opset 18
#' that other runtimes can serve. [ag_read_onnx()] gives the same model back, with its parameters
#' under their names.
#'
#' Dimensions are reversed, so our `[features, batch]` is `[batch, features]` in the file, and
#' `[width, height, channels, batch]` is `[batch, channels, height, width]`. The batch may have any
#' size; the other extents are those of `example`.
#'
#' @section Inputs and outputs:
#' One input is named `input`, and one output `output`. Several are a list, whose names they take.
#' The model gets that list, or its elements as arguments if it has arguments of those names, as in
#' `list(x = , mask = )` for a transformer block.
#'
#' An input is `int64` if it is a factor or an i32 tensor, or holds ids. These count as they do in
#' R: a factor's codes from 1, and an embedding's ids from its `base`. Any other input is `float`.
#'
#' @section Fits of tables:
#' A fit of [ag_tabular()] or [ag_mlp()] is written with its preprocessing, and needs no `example`.
#' Each column that it reads is an input of that name, with an element for each row:
#'
#' | Column | Input | A missing value |
#' |---|---|---|
#' | Numbers and logicals | `double` | NaN |
#' | Text and factors | `string` | `"<NA>"`, or `""` if that is no level |
#' | Dates, date-times | `double`: days, or seconds, since 1970 | NaN |
#' | Durations | `double`, in the units of training | NaN |
#' | A matrix | `double`, as `[batch, columns]` | NaN |
#'
#' Gaps and unseen levels count as in `predict()`. A matrix `x` without names is the one input
#' `input`. A vector that was given as the `offset` is the input `.offset`. A time zone's rules are
#' those from 1900 to 2100.
#'
#' The outputs are the columns of `predict()`, under their names. For classes those are
#' `.pred_class`, a string, and the probabilities, unless `type` picks one. Survival is
#' `.pred_survival`, as `[batch, times]`.
#'
#' A formula may hold arithmetic and your own functions of it (see [ag_lift()]), `poly()` of one
#' column, `scale()`, `ns()`, `bs()`, `factor()`, `cut()`, comparisons of text, and `as.numeric()`
#' of a date. Any other term is refused by name, and so is a fit from a recipe. The file is read
#' back, and must agree with `predict()` on made-up rows and on `example`.
#'
#' [ag_read_onnx()] makes a layer of such a file, for which `predict()` takes a data frame. That
#' gives a class as the number of its level.
#'
#' @section What is refused:
#' A `vulkgrad_unsupported_error` says why a model cannot be written:
#' * It has an operation that ONNX lacks, such as `solve()`, `lgamma()`, a kernel of your own or a
#'   random draw. The error names it, also in its field `lacking`.
#' * It reads a value that depends on the input, as `if (as.numeric(x[1]) > 0)` does.
#' * Its operations change with the batch, as in a loop over the samples. The model is traced on 3,
#'   4 and 7 samples. The file is then read back, and must give the model's results for `example`,
#'   for 1 and 2 samples, and for a batch of 9 to 259, the more the smaller the model. A branch
#'   that only some other size takes is not seen.
#' * It takes 2 GiB or more.
#'
#' The file does not check ids, and runtimes differ in whether the largest of several numbers is NaN
#' if one of them is.
#'
#' @param model A layer, a function of tensors or a fit of a table, on any device and in any dtype.
#' @param path The file to write. An earlier one is replaced only once the new one is whole.
#' @param example One or more samples, as [predict()][predict.ag_layer] takes them: the last
#'   dimension is the batch. For a fit, some rows of a data frame.
#' @param dynamic `FALSE` fixes all extents at those of `example`, which then needs no batch.
#' @param double Whether what is f64 stays so. Otherwise all floats are f32, since runtimes lack
#'   many operators for doubles. A fit's preprocessing is always in doubles.
#' @param ... For a fit, the `type`, `interval`, `level` and `eval_time` of
#'   [predict()][predict.ag_tabular].
#' @return `path`, invisibly.
#' @examples
#' net <- ag_sequential(ag_linear(4, 8, "relu"), ag_linear(8, 2))
#' path <- tempfile(fileext = ".onnx")
#' ag_write_onnx(net, path, matrix(0, 4, 1))
#'
#' x <- matrix(rnorm(40), 4)
#' all.equal(predict(ag_read_onnx(path), x), predict(net, x), tolerance = 1e-5)
#' @examplesIf requireNamespace("hardhat", quietly = TRUE)
#' fit <- ag_mlp(Sepal.Length ~ ., iris, epochs = 5)
#' ag_write_onnx(fit, path)
#' ag_read_onnx(path)
#' @export
ag_write_onnx <- function(model, path, example, dynamic = TRUE, double = FALSE, ...) {
  check_writable(path)
  check_flag(dynamic, "dynamic")
  check_flag(double, "double")
  if (!is.null(state$recorder %||% state$trace)) {
    abort("value", "ag_write_onnx() cannot run inside a function that is compiled or written.")
  }
  if (inherits(model, c("ag_tabular", "ag_mlp"))) {
    parts <- fit_bytes(model, if (!missing(example)) example, dynamic, double, list(...))
    return(write_atomically(parts, path))
  }
  if (!is_layer(model) && !is.function(model)) {
    refuse(model, "model", "a layer, a function, or a fit of ag_tabular() or ag_mlp()", FALSE)
  }
  if (...length() > 0L) {
    abort("value", "`...` is only for a fit of ag_tabular() or ag_mlp().")
  }
  if (missing(example)) {
    abort("value", "Give an `example` of the model's input.")
  }
  example <- checked_example(model, example)
  layer <- if (is.function(model)) ag_sequential(model) else model
  tensors <- named_tensors(model)
  check_written_size(sum(vapply(tensors, function(x) 4 * length(x), 0)))
  parts <- with_placement(
    placement_for_writing(layer, tensors, example),
    with_mode(
      layer,
      FALSE,
      ag_no_grad({
        inputs <- example_tensors(example, intake_of(layer, c(state$device, state$dtype)), dynamic)
        run <- runner_for_writing(model, example)
        traced <- traced_model(run, inputs, tensors, dynamic)
        types <- ifelse(inputs_of_ids(model, example, traced$traces[[1L]]), "i32", state$dtype)
        take <- function(graph, X, i) declared_input(graph, X, written_type(graph, types[[i]]))
        parts <- model_bytes(traced, double, take, output_shaper(model))
        others <- if (dynamic) batches_for_check(inputs, types, traced$traces[[1L]])
        check_read_back(parts, run, c(list(inputs), others), double)
        parts
      })
    )
  )
  write_atomically(parts, path)
}

# The `traces` of `run` for each of the `batches`, with their `inputs`, and the example's `outputs`.
traced_model <- function(run, inputs, tensors, dynamic) {
  # This also lets the model set up what it makes only once.
  outputs <- run(inputs)
  for (name in intersect(names(inputs), names(outputs))) {
    abort("value", "An input and an output are both named `%s`, which ONNX forbids.", name)
  }
  batches <- if (dynamic) traced_batches else 1
  samples <- if (dynamic) lapply(batches, batch_for_tracing, inputs) else list(inputs)
  labels <- tensor_ids(c(tensors, lapply(tensors, master_of)))
  names(labels) <- rep(names(tensors), 2L)
  traced <- if (dynamic) function(x) run_on_other_batch(run, x) else run
  traces <- lapply(samples, traced_steps, fn = traced, labels)
  list(traces = traces, batches = batches, inputs = samples, outputs = outputs)
}

declared_input <- function(graph, X, type) {
  X$type <- type
  graph$inputs[[X$name]] <- X
  X
}

# `take(graph, X, i)` declares an input, given its name and its dims, and gives its value.
model_bytes <- function(traced, double, take, as_output = \(graph, X, name) X, title = "model") {
  labels <- names(traced$inputs[[1L]])
  graph <- new_written_graph(traced$batches, double, c(labels, names(traced$outputs)), title)
  inputs <- lapply(seq_along(labels), function(i) {
    dims <- extents_by_batch(lapply(traced$inputs, function(each) dim_of(each[[i]])))
    take(graph, list(name = labels[[i]], dims = dims), i)
  })
  outputs <- Map(
    function(X, like, name) {
      X <- with_rank(graph, X, length(dim_of(like)))
      as_output(graph, typed(graph, X, written_type(graph, dtype_of(like))), name)
    },
    write_traces(graph, traced$traces, inputs),
    traced$outputs,
    names(traced$outputs)
  )
  check_written_size(sum(vapply(graph$weights, \(W) length(W$x) * stored_bits[[W$type]] / 8, 0)))
  parts <- protobuf_parts(written_model(graph, outputs), "model")
  check_written_size(sum(as.double(lengths(parts))))
  parts
}

check_written_size <- function(bytes) {
  if (bytes >= 2^31) {
    refuse_to_write("it takes %.1f GiB, but a file holds under 2", bytes / 2^30)
  }
}

# Parameters and running statistics. Those of a function are named after its variables.
named_tensors <- function(model) {
  if (!is.function(model)) {
    return(uniquely_named(c(model_parameters(model), model_buffers(model))))
  }
  variables <- variables_named_by(model)
  uniquely_named(c(list(), named_parameters(variables), model_buffers(variables)))
}

placement_for_writing <- function(layer, tensors, example) {
  given <- Filter(is_ag_tensor, parts_in(example))
  like <- Find(function(x) dtype_of(x) != "i32", c(tensors, given))
  if (is.null(like)) model_placement(layer) else placement_of(like)
}

run_on_other_batch <- function(run, inputs) {
  withCallingHandlers(run(inputs), error = function(error) {
    if (inherits(error, "vulkgrad_unsupported_error")) {
      return()
    }
    refuse_to_write(
      "it fails on a batch of %d (%s). %s, and the model must take any; or else give %s",
      sample_count(inputs),
      sub("[.]$", "", conditionMessage(error)),
      "The example's last dimension must be the batch",
      "`dynamic = FALSE`"
    )
  })
}
