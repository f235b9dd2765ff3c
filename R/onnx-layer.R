#' Read an ONNX model
#'
#' Gives the model as a layer like any other: it predicts, compiles, trains, freezes, moves between
#' devices and is saved whole by [saveRDS()]. It starts in evaluation mode. [ag_save_model()] needs
#' no `model_fn` for it alone, but does for a model that holds it.
#'
#' Dimensions are reversed, so ONNX's `[batch, channels, height, width]` is `[width, height,
#' channels, batch]`, and its `[batch, time]` is `[time, batch]`. Ids count from 0, as in the file.
#' Several inputs or outputs are a named list. Integers and logicals come out as numbers.
#'
#' @section Batches:
#' `predict()` cuts the data into batches if the first extent of every input is dynamic and is named
#' like a batch, or if the one input is an image, or if you give a `batch_size`. A model that was
#' exported for a batch of 1 runs on each sample in turn, which is slow, and any other fixed batch
#' takes just that many: export a dynamic batch.
#'
#' @section Training:
#' ONNX does not say what is trained. The parameters are the file's initializers of floats, under
#' their own names, but for single numbers that are no weight or bias, masks, bounds, first states,
#' what is only subtracted or divided by, and the running statistics of batch norms. **Other
#' buffers, such as a table of positions, are trained**: look at `$parameters()`, and set
#' `$requires_grad` to `FALSE` to keep one fixed.
#'
#' PyTorch's newer exporter stores small equal weights once. Where all their numbers are the same,
#' as in untrained norms, each use gets a copy, named with `#1`, `#2` and so on. Others stay tied.
#'
#' In training mode, Dropout and BatchNormalization nodes act as our layers do. PyTorch's exporters
#' as a rule drop the former, and fold the latter into the convolutions.
#'
#' @section Operators:
#' `r toString(sort(setdiff(names(onnx_operators()), own_operators), method = "radix"))`.
#'
#' These are read up to opset 26. Attention, layer norm, GELU, SiLU and a convolution's ReLU reach
#' our fused kernels also where the file spells them out. Shape arithmetic is worked out once for
#' each compiled plan. A model in which a shape, or the indices of a scatter or a GatherND, depend
#' on the data runs, but cannot be compiled.
#'
#' A model that needs anything else is refused when read, with a `vulkgrad_unsupported_error` that
#' names all that is lacking, also in its field `lacking`. `outputs` may cut the model before that.
#'
#' @section Limits:
#' Floats are computed in `dtype`, whatever the file's types. Integers are exact up to `2^53` on the
#' CPU and `2^24` on a GPU. Values have up to 6 dimensions.
#'
#' A file has under 2 GiB, 4 million names and parts, and a nesting of 64. Weights in other files
#' must lie within the model's folder, also once links are followed. A damaged file is a
#' `vulkgrad_file_error`.
#'
#' @param path The `.onnx` file.
#' @param outputs `NULL` for the file's own outputs, or the names of other values to give.
#' @param device,dtype Where and in what the model computes. `NULL` is the default dtype, or `"f64"`
#'   for a model that takes doubles.
#' @param model A result of `ag_read_onnx()`.
#' @param input An input for the model. It is needed only if more than the batch is dynamic.
#' @param at The names of one or more values.
#' @return `ag_read_onnx()` returns a layer. `ag_onnx_values()` returns a data frame with a row for
#'   each value that depends on the input: its `name`, the `operator` that makes it, and its `shape`
#'   for `input`, or else for one sample. `ag_onnx_cut()` returns a new layer that ends at those
#'   values, with copies of the weights that it needs.
#' @examples
#' net <- ag_read_onnx(system.file("extdata", "cnn.onnx", package = "vulkgrad"))
#' net
#' dim(predict(net, array(0, c(13, 13, 3, 5))))
#'
#' # A new head on the frozen backbone.
#' ag_onnx_values(net)
#' backbone <- ag_freeze(ag_onnx_cut(net, "/9/Flatten_output_0"))
#' model <- ag_sequential(backbone, ag_linear(5, 2))
#' @export
ag_read_onnx <- function(path, outputs = NULL, device = ag_default_device(), dtype = NULL) {
  source <- onnx_source(path)
  device <- usable_device(device)
  if (!is.null(dtype)) {
    dtype <- check_choice(dtype, "dtype", float_dtypes)
  }
  graph <- read_onnx_graph(source)
  graph <- if (is.null(outputs)) pruned(graph) else cut_graph(graph, outputs, "outputs")
  check_supported(graph, source)
  if (is.null(dtype) && "F64" %in% vapply(graph$inputs, `[[`, "", "type")) {
    dtype <- "f64"
  }
  found <- with_placement(c(device, dtype %||% state$dtype), with_weights(graph, source))
  new_onnx_layer(with_fused_nodes(found$graph), found$weights, found$buffers, dtype)
}

# `dtype` is for a model that has no weights.
new_onnx_layer <- function(graph, weights, buffers, dtype) {
  layer <- new_layer(
    "ag_onnx",
    weights = weights,
    .graph = graph,
    .buffers = buffers,
    .dtype = dtype
  )
  ag_eval(layer)
}

check_onnx_layer <- function(model) {
  if (!inherits(model, "ag_onnx") || !is_layer(model)) {
    refuse(model, "model", "a result of ag_read_onnx()", FALSE)
  }
  model
}

#' @rdname ag_read_onnx
#' @export
ag_onnx_values <- function(model, input = NULL) {
  graph <- .subset2(check_onnx_layer(model), ".graph")
  shapes <- utils::hashtab()
  note <- function(node, found) {
    for (i in which(nzchar(node$outputs))) {
      utils::sethash(shapes, node$outputs[[i]], format_dim(rev(found[[i]]$shape)))
    }
  }
  input <- input %||% made_up_onnx_input(graph)
  if (!is.null(input)) {
    ag_no_grad(with_onnx_placement(model, {
      run_onnx(model, onnx_inputs(graph, input), FALSE, FALSE, note)
    }))
  }
  varying <- utils::hashtab()
  for (each in graph$inputs) {
    utils::sethash(varying, each$name, TRUE)
  }
  varies <- function(node) {
    reads <- if (!node$op %in% c("Shape", "Size")) names_read_by(node)
    found <- any(vapply(reads, utils::gethash, NA, h = varying, nomatch = FALSE))
    for (name in node$outputs) {
      utils::sethash(varying, name, found)
    }
    found
  }
  nodes <- Filter(varies, graph$nodes)
  names <- lapply(nodes, function(node) setdiff(node$outputs, ""))
  data.frame(
    name = as.character(unlist(names)),
    operator = rep(vapply(nodes, `[[`, "", "op"), lengths(names)),
    shape = vapply(unlist(names), utils::gethash, "", h = shapes, nomatch = NA_character_),
    row.names = NULL
  )
}

#' @rdname ag_read_onnx
#' @export
ag_onnx_cut <- function(model, at) {
  graph <- cut_graph(.subset2(check_onnx_layer(model), ".graph"), at, "at")
  needed <- unlist(lapply(graph$nodes, `[[`, "outputs"))
  copies <- function(tensors) unserialize(serialize(tensors[names(tensors) %in% needed], NULL))
  weights <- copies(.subset2(model, "weights"))
  new_onnx_layer(graph, weights, copies(.subset2(model, ".buffers")), .subset2(model, ".dtype"))
}

#' @export
layer_members.ag_onnx <- function(self) .subset2(self, "weights")

#' @export
format.ag_onnx <- function(x, ...) {
  ops <- vapply(.subset2(x, ".graph")$nodes, `[[`, "", "op")
  sprintf("ag_onnx(%s)", counted(sum(!ops %in% c("Constant", "Weight", "Statistic")), "node"))
}

#' @export
print.ag_onnx <- function(x, ...) {
  print_layer_heading(x)
  graph <- .subset2(x, ".graph")
  for (side in c("input", "output")) {
    for (value in graph[[paste0(side, "s")]]) {
      shape <- if (!is.null(value$shape)) paste0(": ", declared_label(value))
      cat(sprintf("  %s %s%s\n", side, value$name, shape %||% ""))
    }
  }
  invisible(x)
}

#' @export
predict.ag_onnx <- function(object, x, batch_size = NULL, ...) {
  if (missing(x)) {
    x <- new_data_in(...)
  }
  graph <- .subset2(object, ".graph")
  x <- with_batch_axes(graph, x)
  if (!is.null(batch_size) || has_batch_axis(graph)) {
    return(predict.ag_layer(object, x, batch_size %||% 256))
  }
  note_prediction(x)
  with_mode(object, FALSE, ag_no_grad(read_output(member_of(object, "forward")(x))))
}

# Builds the same layer with weights of zero, for ag_load_model() to fill.
onnx_model_fn <- function(model) {
  shapes <- lapply(list(.subset2(model, "weights"), .subset2(model, ".buffers")), lapply, dim_of)
  outline <- list(
    graph = .subset2(model, ".graph"),
    shapes = shapes,
    dtype = .subset2(model, ".dtype")
  )
  home <- list2env(list(outline = outline), parent = topenv())
  eval(quote(function() blank_onnx_layer(outline)), home)
}

blank_onnx_layer <- function(outline) {
  weights <- lapply(outline$shapes[[1L]], function(extents) ag_param(ag_zeros(extents)))
  buffers <- lapply(outline$shapes[[2L]], function(extents) widened(ag_zeros(extents)))
  new_onnx_layer(outline$graph, weights, buffers, outline$dtype)
}
