# Builds the graph of a file, and the words in which writers are written.
#
# A value has a `name` and a `type`, or else the `numbers` of a constant, which takes the type that
# is asked of it. Its `dims` are in our order, with a column for each batch size. A cast or a
# reshape waits until an operator needs it, so ids stay integers and a bias stays a vector.

# From opset 19 on, onnxruntime 1.24 is wrong about the padding of an average pool.
written_opset <- 18

new_written_graph <- function(batches, keeps_double, taken, title) {
  list2env(list(
    title = title,
    batches = batches,
    keeps_double = keeps_double,
    float = "F32",
    nodes = utils::hashtab(),
    made = utils::hashtab(),
    inputs = list(),
    weights = list(),
    taken = taken
  ))
}

written_type <- function(graph, dtype) {
  if (dtype == "i32") {
    "I64"
  } else if (dtype == "f64" && graph$keeps_double) {
    "F64"
  } else {
    "F32"
  }
}

# Gives the first output, with the names of `all`. A node that is already there is used again.
written_node <- function(
  graph,
  op,
  inputs,
  attributes = list(),
  type = inputs[[1L]]$type,
  count = 1L
) {
  names <- vapply(inputs, function(X) X[["name"]] %||% "", "", USE.NAMES = FALSE)
  node <- list(op = op, inputs = names, attributes = attributes)
  outputs <- utils::gethash(graph$made, node)
  if (is.null(outputs)) {
    number <- utils::numhash(graph$nodes) + 1L
    outputs <- sprintf("/%s_%d_%d", op, number, seq_len(count) - 1L)
    outputs <- utils::tail(make.unique(c(intersect(outputs, graph$taken), outputs)), count)
    utils::sethash(graph$made, node, outputs)
    utils::sethash(graph$nodes, number, c(node, list(outputs = outputs)))
  }
  list(name = outputs[[1L]], type = type, all = outputs)
}

# All its inputs, which may be plain numbers, get the one type.
typed_node <- function(graph, op, inputs, type = graph$float, ...) {
  written_node(graph, op, lapply(inputs, typed, graph = graph, type), list(...))
}

# With no `type`, a constant becomes floats and any other value stays as it is.
typed <- function(graph, X, type = X$type %||% graph$float) {
  if (is.numeric(X)) {
    X <- list(numbers = X, dims = static_dims(graph, NULL))
  }
  if (is.null(X) || identical(X$type, type)) {
    return(X)
  }
  found <- if (is.null(X$numbers)) {
    written_node(graph, "Cast", list(X), list(to = match(type, onnx_types)), type)
  } else {
    numbers <- if (type == "I64") trunc(X$numbers) else X$numbers
    tensor <- tensor_message(numbers, rev(X$dims[, 1L]), type)
    written_node(graph, "Constant", list(), list(value = tensor), type)
  }
  c(found, list(dims = X$dims))
}

# `reference` is to a parameter. A column becomes a vector.
parameter_value <- function(graph, reference) {
  x <- reference$parameter
  extents <- dim_of(x)
  key <- if (is.na(reference$label)) tensor_ids(list(x)) else reference$label
  is_column <- identical(extents[-1L], 1L)
  initializer(graph, key, x, extents[seq_len(length(extents) - is_column)], dtype_of(x))
}

# `x` is a tensor or numbers. A `key` that is a text is also its name.
initializer <- function(graph, key, x, extents, dtype) {
  found <- utils::gethash(graph$made, key)
  if (is.null(found)) {
    wanted <- if (is.character(key)) key else paste0("weight", length(graph$weights) + 1L)
    graph$taken <- make.unique(c(graph$taken, wanted))
    name <- graph$taken[[length(graph$taken)]]
    found <- list(
      name = name,
      type = written_type(graph, dtype),
      dims = static_dims(graph, extents)
    )
    graph$weights[[name]] <- c(found, list(x = x))
    utils::sethash(graph$made, key, found)
  }
  found
}

# With ones, as far as `rank`.
padded_dims <- function(dims, rank) {
  rbind(dims, matrix(1, max(rank - nrow(dims), 0L), ncol(dims)))
}

has_dims <- function(X, dims) identical(dim(X$dims), dim(dims)) && all(X$dims == dims)

element_counts <- function(dims) apply(padded_dims(dims, 1L), 2L, prod)

reversed_rows <- function(dims) dims[rev(seq_len(nrow(dims))), , drop = FALSE]

# A value with no `dims` is taken to have these.
reshaped_to <- function(graph, X, dims) {
  dims <- unname(dims) + 0
  if (is.null(X$dims) || !is.null(X$numbers) || has_dims(X, dims)) {
    X$dims <- dims
    return(X)
  }
  Source <- X$unshaped %||% X
  if (has_dims(Source, dims)) {
    return(Source)
  }
  shape <- reversed_rows(dims)
  varies <- rowSums(shape != shape[, 1L]) > 0
  has_zero <- any(shape == 0)
  if (sum(varies) == 1L && !has_zero) {
    shape[varies, ] <- -1
  }
  inputs <- list(Source, integer_value(graph, shape))
  found <- written_node(graph, "Reshape", inputs, if (has_zero) list(allowzero = 1L))
  c(found, list(dims = dims, unshaped = Source))
}

# The extents that this drops must be 1.
with_rank <- function(graph, X, rank) {
  reshaped_to(graph, X, padded_dims(X$dims, rank)[seq_len(rank), , drop = FALSE])
}

as_vector_value <- function(graph, X) reshaped_to(graph, X, rbind(element_counts(X$dims)))

expanded_to <- function(graph, X, dims) {
  X <- with_rank(graph, X, nrow(dims))
  if (has_dims(X, dims)) {
    return(X)
  }
  X <- typed(graph, X, X$type %||% type_for_numbers(graph, X$numbers))
  shape <- integer_value(graph, reversed_rows(dims))
  c(written_node(graph, "Expand", list(X, shape)), list(dims = dims))
}

# `perm` is as ag_permute() takes it, but may leave out the last axes.
permuted <- function(graph, X, perm) {
  rank <- max(length(perm), nrow(X$dims))
  perm <- c(perm, setdiff(seq_len(rank), perm))
  X <- with_rank(graph, X, rank)
  dims <- X$dims[perm, , drop = FALSE]
  if (!is.unsorted(perm[rowSums(dims != 1) > 0])) {
    return(reshaped_to(graph, X, dims))
  }
  attributes <- list(perm = as.integer(rank - rev(perm)))
  c(written_node(graph, "Transpose", list(typed(graph, X)), attributes), list(dims = dims))
}

# ONNX's number for one of our axes, counted from the end.
onnx_axis <- function(axis) -as.integer(axis)

# `outputs` is a named list of values.
written_model <- function(graph, outputs) {
  nodes <- lapply(seq_len(utils::numhash(graph$nodes)), utils::gethash, h = graph$nodes)
  ends <- Map(
    function(X, name) {
      # The reader takes text only from the node that makes it.
      maker <- if (X$type == "STRING") Find(function(node) X$name %in% node$outputs, nodes)
      replace(maker %||% onnx_node("Identity", X$name, name), "outputs", name)
    },
    outputs,
    names(outputs)
  )
  nodes <- needed_nodes(c(nodes, unname(ends)), names(outputs))
  weights <- graph$weights[names(graph$weights) %in% unlist(lapply(nodes, `[[`, "inputs"))]
  declared <- function(values) unname(Map(declared_message, values, names(values), list(graph)))
  is_classical <- vapply(nodes, function(node) node$op == "LabelEncoder", NA)
  nodes <- lapply(nodes, \(node) node_message(node$op, node$inputs, node$outputs, node$attributes))
  nodes[is_classical] <- lapply(nodes[is_classical], c, domain = "ai.onnx.ml")
  list(
    ir_version = 8,
    producer_name = "vulkgrad",
    producer_version = getNamespaceVersion(topenv())[[1L]],
    graph = list(
      node = nodes,
      name = graph$title,
      initializer = lapply(unname(weights), function(W) {
        numbers <- if (is_ag_tensor(W$x)) read_data(prim_convert(W$x)) else W$x
        tensor_message(numbers, rev(W$dims[, 1L]), W$type, W$name)
      }),
      input = declared(graph$inputs),
      output = declared(outputs)
    ),
    opset_import = c(
      list(list(version = written_opset)),
      if (any(is_classical)) list(list(domain = "ai.onnx.ml", version = 2))
    )
  )
}

needed_nodes <- function(nodes, outputs) {
  needed <- utils::hashtab()
  need <- function(names) lapply(names, utils::sethash, h = needed, value = TRUE)
  need(outputs)
  is_needed <- logical(length(nodes))
  for (i in rev(seq_along(nodes))) {
    is_needed[[i]] <- any(vapply(nodes[[i]]$outputs, utils::gethash, NA, h = needed, FALSE))
    if (is_needed[[i]]) need(nodes[[i]]$inputs)
  }
  nodes[is_needed]
}

declared_message <- function(X, name, graph) {
  shape <- lapply(rev(seq_len(nrow(X$dims))), function(axis) {
    extents <- X$dims[axis, ]
    if (all(extents == extents[[1L]])) {
      extents[[1L]]
    } else if (all(extents == graph$batches)) {
      "batch"
    } else {
      sprintf("%s_%d", name, nrow(X$dims) - axis)
    }
  })
  c(value_message(name, X$type, shape), doc_string = X[["unit"]])
}
