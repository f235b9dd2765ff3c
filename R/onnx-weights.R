# Which of a file's initializers are trained. ONNX does not say, so this goes by their uses.
# Ours have no others.

weighted_operators <- c(
  "Conv",
  "ConvTranspose",
  "Gemm",
  "MatMul",
  "PRelu",
  "BatchNormalization",
  "InstanceNormalization",
  "GroupNormalization",
  "LayerNormalization",
  "RMSNormalization"
)
fixed_arguments_of_operators <- c(
  "Low",
  "High",
  "Fill",
  "First_h",
  "First_c",
  "Step",
  "Cos",
  "Sin",
  "Class_weights"
)
statistics_arguments <- c("Running_mean", "Running_var")

# An exporter stores equal weights once, and gives each other one its name with an Identity.
with_own_copies <- function(graph) {
  maker_of <- maker_finder(graph$nodes)
  graph$nodes <- lapply(graph$nodes, function(node) {
    original <- if (node$op == "Identity" && length(node$inputs) == 1L) maker_of(node$inputs)
    if (isTRUE(original$is_initializer)) {
      original$copy_of <- original$outputs
      original$outputs <- node$outputs
    }
    if (isTRUE(original$is_initializer)) original else node
  })
  pruned(graph)
}

# A row for each input of each node.
uses_in <- function(graph) {
  nodes <- all_nodes(graph)
  operators <- onnx_operators()
  maker_of <- maker_finder(nodes)
  is_weighted <- function(node) {
    makers <- if (node$op == "Add") unlist(lapply(node$inputs, function(name) maker_of(name)$op))
    node$op %in% weighted_operators || "MatMul" %in% makers
  }
  inputs <- lapply(nodes, `[[`, "inputs")
  arguments <- lapply(nodes, \(node) arguments_for(operators[[node$op]], length(node$inputs)))
  list(
    name = unlist(inputs),
    argument = as.character(unlist(arguments)),
    is_weighted = rep(vapply(nodes, is_weighted, NA), lengths(inputs))
  )
}

# The `graph` with numbers, in which Weight nodes stand for the `weights`. The running statistics of
# batch norms are `buffers`.
with_weights <- function(graph, source) {
  graph <- with_own_copies(graph)
  uses <- uses_in(graph)
  names <- vapply(graph$nodes, function(node) node$outputs[[1L]], "")
  is_used_as <- function(is_such) names %in% uses$name[is_such]
  is_fixed <- is_used_as(
    !takes_value(uses$argument) | uses$argument %in% fixed_arguments_of_operators
  )
  is_statistic <- is_used_as(uses$argument %in% statistics_arguments)
  is_weighted <- is_used_as(uses$is_weighted)
  tensors <- vector("list", length(names))
  decoded <- utils::hashtab()
  for (i in seq_along(names)) {
    node <- graph$nodes[[i]]
    original <- node$copy_of %||% names[[i]]
    found <- utils::gethash(decoded, original) %||% decoded_node(node, source)
    if (isTRUE(node$is_initializer)) {
      utils::sethash(decoded, original, found)
    }
    shape <- found$value$shape
    is_trained <- source$is_ours || (!is_fixed[[i]] && (prod(shape) > 1 || is_weighted[[i]]))
    graph$nodes[[i]]$attributes <- if (is.null(found$x)) {
      found$attributes
    } else if (is_statistic[[i]] || is_trained) {
      tensors[[i]] <- if (is_statistic[[i]]) {
        prim_convert(found$x, state$device)
      } else {
        ag_param(found$x)
      }
      graph$nodes[[i]]$op <- if (is_statistic[[i]]) "Statistic" else "Weight"
      list(name = names[[i]], shape = shape, type = found$value$type)
    } else {
      list(value = c(list(numbers = as.double(read_data(found$x))), found$value))
    }
  }
  names(tensors) <- names
  list(
    graph = graph,
    weights = without_null(tensors[!is_statistic]),
    buffers = without_null(tensors[is_statistic])
  )
}

# Its `attributes`; or if it may be a weight, a tensor `x`, which is half as large as R's numbers.
decoded_node <- function(node, source) {
  node <- with_numbers(node, source)
  value <- if (isTRUE(node$is_initializer)) value_of_constant(node)
  # What is so far below zero hides attention's scores.
  if (length(value$numbers) == 0L || !is_float_value(value) || !isTRUE(min(value$numbers) > -1e4)) {
    return(node["attributes"])
  }
  x <- prim_convert(value$numbers, "cpu", if (state$dtype == "f64") "f64" else "f32")
  list(x = prim_reshape(x, reversed_dim(value$shape)), value = value[c("shape", "type")])
}
