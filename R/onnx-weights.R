# Which of a file's initializers are trained. ONNX does not say, so this goes by their uses.
# In a file of ours, all but the running statistics are.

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

is_uniform <- function(numbers) length(numbers) > 1L && isTRUE(all(numbers == numbers[[1L]]))

# PyTorch's newer exporter merges equal weights with no trace, such as the ones and zeros of all
# untrained norms. Each reader gets its own again.
with_unmerged_weights <- function(graph, source) {
  maker_of <- maker_finder(graph$nodes)
  inputs <- lapply(graph$nodes, `[[`, "inputs")
  read <- as.character(unlist(inputs))
  is_merged <- function(name) {
    maker <- maker_of(name)
    value <- if (isTRUE(maker$is_initializer)) value_of_constant(with_numbers(maker, source))
    !is.null(value) && is_float_value(value) && is_uniform(value$numbers)
  }
  again <- which(duplicated(read) & read %in% Filter(is_merged, unique(read[duplicated(read)])))
  taken <- c(unlist(lapply(all_nodes(graph), `[[`, "outputs")), read)
  labels <- utils::tail(make.unique(c(unique(taken), read[again]), "#"), length(again))
  copies <- Map(read[again], labels, f = function(name, label) {
    node <- maker_of(name)
    utils::modifyList(node, list(copy_of = node$copy_of %||% name, outputs = label))
  })
  owners <- rep(seq_along(inputs), lengths(inputs))[again]
  places <- sequence(lengths(inputs))[again]
  for (i in seq_along(again)) {
    graph$nodes[[owners[[i]]]]$inputs[[places[[i]]]] <- labels[[i]]
  }
  graph$nodes <- c(unname(copies), graph$nodes)
  pruned(graph)
}

# What the exporter made up has no module's name: a norm's lacking scale, or a first state.
is_filler <- function(name, x) {
  grepl("^(val|zeros|ones|full|new_zeros|new_ones)(_like)?(_[0-9]+)?$", name) &&
    is_uniform(read_data(x))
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
    is_weighted = rep(vapply(nodes, is_weighted, NA), lengths(inputs)),
    # As the mean and the spread by which a model standardizes its input.
    is_norm = rep(vapply(nodes, `[[`, "", "op") %in% c("Sub", "Div"), lengths(inputs)) &
      sequence(lengths(inputs)) == 2L
  )
}

# The `graph` with numbers, in which Weight nodes stand for the `weights`. The running statistics of
# batch norms are `buffers`.
with_weights <- function(graph, source) {
  graph <- with_own_copies(graph)
  if (!source$is_ours) {
    graph <- with_unmerged_weights(graph, source)
  }
  uses <- uses_in(graph)
  names <- vapply(graph$nodes, function(node) node$outputs[[1L]], "")
  is_used_as <- function(is_such) names %in% uses$name[is_such]
  is_fixed <- is_used_as(
    !takes_value(uses$argument) | uses$argument %in% fixed_arguments_of_operators
  )
  is_fixed <- is_fixed | !is_used_as(!uses$is_norm)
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
    is_free <- !is_fixed[[i]] && !is.null(found$x) && !is_filler(original, found$x)
    is_trained <- source$is_ours || (is_free && (prod(shape) > 1 || is_weighted[[i]]))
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
