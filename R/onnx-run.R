# Runs an ONNX graph, a node at a time.
#
# An operator is a function in one of the lists below. Its first arguments take the node's inputs,
# and its attributes go by name, so one function serves the opsets in which an attribute has become
# an input. An argument with a capital gets a value (R/onnx-value.R), and any other gets numbers.
# A default that lists texts lists all that are supported. Those with a dot come from the run:
# `.opset`; `.outputs`, which of them are wanted, without which it gives one value and no list; and
# `.run`, which has the `layer`, and keeps the operator off the host.
onnx_operators <- function() {
  c(
    onnx_elementwise,
    onnx_reductions,
    onnx_products,
    onnx_shapes,
    onnx_indexing,
    onnx_windows,
    onnx_resizing,
    onnx_norms,
    onnx_attention,
    onnx_recurrences,
    onnx_control
  )
}

# A larger result of shape arithmetic is a tensor.
most_host_numbers <- 2^22

# `inputs` are values in the order of the graph's. Gives the values of its outputs. `visit(node,
# values)` is shown each result.
run_onnx <- function(layer, inputs, is_training, learns_statistics, visit = NULL) {
  graph <- .subset2(layer, ".graph")
  run <- list2env(list(
    layer = layer,
    is_training = is_training,
    learns_statistics = learns_statistics,
    visit = visit,
    operators = list2env(onnx_operators()),
    opset = graph$opset,
    values = utils::hashtab()
  ))
  bind_inputs(graph, inputs, run)
  found <- tryCatch(run_onnx_nodes(graph, run), error = identity)
  if (inherits(found, "error")) blame_node(found, run) else found
}

bind_inputs <- function(graph, inputs, run) {
  for (i in seq_along(inputs)) {
    utils::sethash(run$values, graph$inputs[[i]]$name, inputs[[i]])
  }
}

blame_node <- function(error, run) {
  if (inherits(error, "vulkgrad_compile_error")) {
    stop(error)
  }
  kinds <- sub(
    "^vulkgrad_(.*)_error$",
    "\\1",
    grep("^vulkgrad_.*_error$", class(error), value = TRUE)
  )
  abort(
    if (length(kinds) > 0L) kinds else "value",
    "The model's %s that gives `%s` failed. %s",
    run$node$op,
    toString(setdiff(run$node$outputs, "")),
    conditionMessage(error)
  )
}

run_onnx_nodes <- function(graph, run) {
  value_of <- function(name) utils::gethash(run$values, name)
  for (node in graph$nodes) {
    run$node <- node
    found <- run_onnx_node(node, lapply(node$inputs, value_of), run)
    for (i in which(nzchar(node$outputs))) {
      utils::sethash(run$values, node$outputs[[i]], found[[i]])
    }
    if (!is.null(run$visit)) {
      run$visit(node, found)
    }
    for (name in node$last_reads) {
      utils::remhash(run$values, name)
    }
  }
  lapply(output_names(graph), value_of)
}

takes_value <- function(arguments) arguments == "..." | substr(arguments, 1L, 1L) %in% LETTERS

# The argument that each of so many inputs goes to.
arguments_for <- function(operator, count) {
  arguments <- names(formals(operator))
  arguments[pmin(seq_len(count), match("...", arguments, count))]
}

run_onnx_node <- function(node, inputs, run) {
  operator <- run$operators[[node$op]]
  arguments <- arguments_for(operator, length(inputs))
  is_given <- !vapply(inputs, is.null, NA)
  is_value <- takes_value(arguments)
  names(inputs) <- replace(arguments, arguments == "...", "")
  context <- list(.opset = run$opset, .outputs = nzchar(node$outputs), .run = run)
  context <- context[names(context) %in% names(formals(operator))]
  settings <- c(lapply(inputs[is_given & !is_value], numbers_of), node$attributes, context)
  values <- inputs[which(is_value)]
  apply <- function() {
    found <- call_with(operator, c(lapply(values, with_tensor), settings))
    if (is.null(context$.outputs)) list(found) else found
  }
  is_known <- function(X) is.null(X) || !is.null(X$numbers)
  is_on_host <- is.null(context$.run) && all(vapply(values, is_known, NA))
  (if (is_on_host) worked_out_on_host(apply, values)) %||% apply()
}

# The results of `apply()` as host values, unless they are large. No tape or recording sees it.
worked_out_on_host <- function(apply, values) {
  is_double <- state$dtype == "f64" || "F64" %in% unlist(lapply(values, `[[`, "type"))
  recording <- .Call(C_pause_recording)
  recorder <- state$recorder
  on.exit({
    state$recorder <- recorder
    .Call(C_resume_recording, recording)
  })
  state$recorder <- NULL
  ag_no_grad(with_placement(c("cpu", if (is_double) "f64" else "f32"), {
    found <- apply()
    is_large <- function(X) is.null(X$numbers) && prod(X$shape) > most_host_numbers
    on_host <- function(X) if (!is.null(X)) host_value(numbers_of(X), X$shape, X$type)
    if (!any(vapply(found, is_large, NA))) lapply(found, on_host)
  }))
}
