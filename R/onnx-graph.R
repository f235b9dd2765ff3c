# Prepares a graph that was read: drops what is not needed, refuses what cannot be run, and tells
# weights from constants.

all_nodes <- function(graph) {
  inner <- lapply(graph$nodes, function(node) lapply(subgraphs_of(node), all_nodes))
  c(graph$nodes, unlist(unlist(inner, FALSE), FALSE))
}

# Gives the node that makes a value, or NULL.
maker_finder <- function(nodes) {
  makers <- utils::hashtab()
  for (node in nodes) {
    for (name in node$outputs) {
      utils::sethash(makers, name, node)
    }
  }
  function(name) if (nzchar(name)) utils::gethash(makers, name)
}

# Keeps the nodes that the outputs need. Each node then lists its `last_reads`, and has
# no name for an output that nothing reads.
pruned <- function(graph) {
  needed <- utils::hashtab()
  is_needed <- function(name) utils::gethash(needed, name, FALSE)
  for (name in output_names(graph)) {
    utils::sethash(needed, name, TRUE)
  }
  kept <- lapply(rev(graph$nodes), function(node) {
    is_used <- vapply(node$outputs, is_needed, NA, USE.NAMES = FALSE)
    if (any(is_used)) {
      node$outputs <- replace(node$outputs, !is_used, "")
      node$last_reads <- Filter(Negate(is_needed), unique(names_read_by(node)))
      for (name in node$last_reads) {
        utils::sethash(needed, name, TRUE)
      }
      node
    }
  })
  graph$nodes <- rev(without_null(kept))
  graph
}

cut_graph <- function(graph, at, name) {
  if (!is.character(at) || length(at) == 0L || anyNA(at) || anyDuplicated(at)) {
    refuse(at, name, "the names of one or more values", is.character(at))
  }
  made <- c(lapply(graph$inputs, `[[`, "name"), lapply(graph$nodes, `[[`, "outputs"))
  for (absent in setdiff(at, setdiff(unlist(made), ""))) {
    abort("value", "The graph has no value named \"%s\". ag_onnx_values() lists them.", absent)
  }
  declared <- graph$outputs[match(at, output_names(graph))]
  graph$outputs <- unname(Map(\(output, name) output %||% list(name = name), declared, at))
  graph <- pruned(graph)
  used <- c(at, unlist(lapply(graph$nodes, `[[`, "last_reads")))
  graph$inputs <- Filter(function(input) input$name %in% used, graph$inputs)
  graph
}

check_supported <- function(graph, source) {
  nodes <- all_nodes(graph)
  facts <- list(opset = graph$opset, maker_of = maker_finder(nodes), operators = onnx_operators())
  lacking <- unique(c(
    unlist(lapply(nodes, lacks_of_node, facts)),
    unlist(lapply(c(graph$inputs, graph$outputs), lacks_of_value))
  ))
  if (length(lacking) > 0L) {
    abort_with(
      list(lacking = lacking),
      c("unsupported", "file"),
      "\"%s\" needs what vulkgrad cannot run: %s.",
      source$path,
      paste(lacking, collapse = "; ")
    )
  }
}

lacks_of_value <- function(value) {
  c(
    if (identical(value$type, "NO TENSOR")) {
      "an input or output that is no tensor"
    } else if (!all(is_computable_type(value$type))) {
      paste("the type", value$type)
    },
    if (length(value$shape) > 6L) "more than 6 dimensions"
  )
}

is_tensor_message <- function(x) is.list(x) && "data_type" %in% names(x)

takes_attribute <- function(defaults, name, value) {
  lists_choices <- is.call(defaults[[name]]) && identical(defaults[[name]][[1L]], quote(c))
  choices <- if (lists_choices) eval(defaults[[name]], baseenv())
  grepl("^[a-z]", name) &&
    name %in% names(defaults) &&
    !is.null(value) &&
    (!is.character(choices) || all(value %in% choices))
}

lacks_of_node <- function(node, facts) {
  operator <- facts$operators[[node$op]]
  if (is.null(operator) || node$op %in% own_operators) {
    return(node$op)
  }
  defaults <- if (node$op == "Constant") constant_forms else formals(operator)
  attributes <- node$attributes
  is_known <- function(name) takes_attribute(defaults, name, attributes[[name]])
  shown <- function(name) {
    value <- attributes[[name]]
    paste0(name, if (is.character(value)) paste(" =", toString(value, 60)))
  }
  tensors <- Filter(is_tensor_message, attributes)
  arguments <- arguments_for(operator, max(0L, which(nzchar(node$inputs))))
  has_more_outputs <- any(nzchar(node$outputs[-1L])) && !".outputs" %in% names(defaults)
  details <- c(
    vapply(Filter(Negate(is_known), names(attributes)), shown, ""),
    if (anyNA(arguments) || any(grepl("^\\.[a-z]", arguments))) "so many inputs",
    if (has_more_outputs) "more than one output",
    onnx_limit(node, facts)
  )
  c(
    sprintf("%s with %s", node$op, details),
    unlist(lapply(tensors, function(tensor) {
      lacks_of_value(list(type = onnx_type_of(tensor$data_type), shape = tensor$dims))
    }))
  )
}

# What an operator's arguments do not say that it lacks.
onnx_limit <- function(node, facts) {
  type <- onnx_type_of(node$attributes[["to"]])
  mode <- if (length(node$inputs) > 2L) node$inputs[[3L]] else ""
  switch(
    node$op,
    Cast = if (!is_computable_type(type)) paste("the type", type),
    LSTM = ,
    GRU = limit_of_gated_cell(node),
    Resize = if (facts$opset < 11) "an opset before 11",
    Dropout = if (nzchar(mode) && !identical(facts$maker_of(mode)$op, "Constant")) {
      "a mode that is no constant"
    }
  )
}

# The type of each attribute that may hold a Constant's numbers.
constant_forms <- list(
  value = "",
  value_float = "F32",
  value_floats = "F32",
  value_int = "I64",
  value_ints = "I64"
)

# With host values in place of the file's tensors.
with_numbers <- function(node, source) {
  form <- names(node$attributes)[1L]
  if (node$op == "Constant" && !identical(form, "value") && is.numeric(node$attributes[[form]])) {
    numbers <- node$attributes[[form]]
    shape <- as.double(if (endsWith(form, "s")) length(numbers))
    node$attributes <- list(value = host_value(numbers, shape, constant_forms[[form]]))
    return(node)
  }
  node$attributes <- lapply(node$attributes, function(attribute) {
    if (is_onnx_graph(attribute)) {
      attribute$nodes <- lapply(attribute$nodes, with_numbers, source)
    }
    if (is_tensor_message(attribute)) onnx_numbers(attribute, source) else attribute
  })
  if (node$op == "Constant" && is.null(value_of_constant(node)$numbers)) {
    refuse_onnx(source, "the constant `%s` has no numbers", node$outputs[[1L]])
  }
  node
}

# Its value, if the node is a Constant.
value_of_constant <- function(node) {
  value <- if (identical(node$op, "Constant")) node$attributes[["value"]]
  if (is.list(value)) value
}
