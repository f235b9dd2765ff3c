# Finds in a graph what our fused ops do, and puts one node in its place.
#
# A pattern is a call of operators. A name with a capital matches any value, and a number a constant
# near it. Any other name takes the number of a constant, or as a named argument that of an
# attribute. Sums and products match either way round.

onnx_patterns <- function() {
  normal <- quote(Add(Erf(Div(X, 1.41421356)), 1))
  mean_of <- function(x) bquote(ReduceMean(.(x), axes = -1))
  deviation <- bquote(Sub(X, .(mean_of(quote(X)))))
  spread <- bquote(Sqrt(Add(.(mean_of(bquote(Pow(.(deviation), 2)))), epsilon)))
  c(
    list(
      Gelu = bquote(Mul(Mul(X, .(normal)), 0.5)),
      Gelu = bquote(Mul(Mul(X, 0.5), .(normal))),
      Gelu = bquote(Mul(X, Mul(0.5, .(normal)))),
      Swish = quote(Mul(X, Sigmoid(X))),
      HardSwish = quote(Mul(X, HardSigmoid(X, alpha = 0.16666667, beta = 0.5))),
      LayerNormalization = bquote(Add(Mul(Div(.(deviation), .(spread)), Scale), B))
    ),
    attention_patterns()
  )
}

attention_patterns <- function() {
  # Each form with each of the inner patterns in place of its S.
  each <- function(inner, forms) {
    unlist(lapply(forms, function(form) {
      lapply(inner, function(part) do.call(substitute, list(form, list(S = part))))
    }))
  }
  scores <- each(expression(MatMul(Q, Turned_k)), expression(S, Mul(S, Factor), Div(S, Divisor)))
  scores <- each(scores, expression(S, Add(S, Bias), Where(Hidden, -Inf, S)))
  shares <- each(scores, expression(Softmax(S, axis = axis)))
  patterns <- each(shares, expression(MatMul(S, V), MatMul(Where(IsNaN(S), 0, S), V)))
  stats::setNames(patterns, rep("FusedAttention", length(patterns)))
}

# Where a node has no such attribute.
attribute_defaults <- function(opset) {
  list(axis = if (opset < 13) 1 else -1, alpha = 0.2, beta = 0.5)
}

# All the ways in which the value of this name fits, each a list of what the pattern's names took.
ways_to_match <- function(pattern, name, taken, facts) {
  if (is.name(pattern) && takes_value(as.character(pattern))) {
    return(ways_to_take(pattern, name, taken))
  }
  node <- facts$maker_of(name)
  if (!is.call(pattern) || identical(pattern[[1L]], quote(`-`))) {
    value <- value_of_constant(node)
    is_single <- length(value$numbers) == 1L && length(value$shape) <= 1L
    return(if (is_single) ways_to_take(pattern, value$numbers, taken))
  }
  if (identical(node$op, as.character(pattern[[1L]])) && node$outputs[[1L]] == name) {
    ways_to_match_node(as.list(pattern)[-1L], node, taken, facts)
  }
}

ways_to_take <- function(pattern, found, taken) {
  if (!is.name(pattern)) {
    wanted <- eval(pattern, baseenv())
    is_near <- is.numeric(found) && isTRUE(found == wanted || abs(found / wanted - 1) < 1e-6)
    return(if (is_near) list(taken))
  }
  before <- taken[[as.character(pattern)]]
  taken[[as.character(pattern)]] <- found
  if (is.null(before) || identical(before, found)) list(taken)
}

ways_to_match_node <- function(parts, node, taken, facts) {
  is_setting <- nzchar(names(parts) %||% character(length(parts)))
  settings <- c(node$attributes, facts$defaults)
  inputs <- node$inputs
  if (node$op == "ReduceMean" && length(inputs) == 2L) {
    settings[["axes"]] <- value_of_constant(facts$maker_of(inputs[[2L]]))$numbers
    inputs <- inputs[1L]
  }
  if (length(inputs) != sum(!is_setting) || identical(settings[["keepdims"]], 0)) {
    return(NULL)
  }
  ways <- list(taken)
  further <- function(ways, fn) unlist(lapply(ways, fn), FALSE)
  for (name in names(parts)[is_setting]) {
    found <- settings[[name]]
    ways <- if (length(found) == 1L) further(ways, \(way) ways_to_take(parts[[name]], found, way))
  }
  orders <- c(list(inputs), if (node$op %in% c("Add", "Mul")) list(rev(inputs)))
  further(orders, function(inputs) {
    for (i in seq_along(inputs)) {
      ways <- further(ways, function(way) ways_to_match(parts[[i]], inputs[[i]], way, facts))
    }
    ways
  })
}

node_for_match <- function(op, pattern, taken, node, opset) {
  operator <- onnx_operators()[[op]]
  arguments <- Filter(takes_value, names(formals(operator)))
  inputs <- vapply(arguments, function(name) taken[[name]] %||% "", "", USE.NAMES = FALSE)
  attributes <- taken[!takes_value(names(taken))]
  if (op == "FusedAttention") {
    attributes$zeroes_nan <- "IsNaN" %in% all.names(pattern)
  }
  # An older Softmax takes several axes as one, unless it starts at the last.
  is_right <- op != "FusedAttention" || opset >= 13 || taken$axis %in% c(-1, 3)
  if (is_right) onnx_node(op, inputs, node$outputs, attributes) else node
}

with_fused_nodes <- function(graph) {
  facts <- list(maker_of = maker_finder(graph$nodes), defaults = attribute_defaults(graph$opset))
  patterns <- onnx_patterns()
  roots <- vapply(patterns, function(pattern) as.character(pattern[[1L]]), "")
  reads <- c(unlist(lapply(graph$nodes, names_read_by)), output_names(graph))
  is_read_once <- function(name) sum(reads == name) == 1L
  graph$nodes <- lapply(graph$nodes, function(node) {
    maker <- if (length(node$inputs) > 0L) facts$maker_of(node$inputs[[1L]])
    if (node$op == "Relu" && identical(maker$op, "Conv") && is_read_once(node$inputs[[1L]])) {
      return(onnx_node("ConvRelu", maker$inputs, node$outputs, maker$attributes))
    }
    may_attend <- isTRUE(maker$op %in% c("Softmax", "Where"))
    for (i in which(roots == node$op & (roots != "MatMul" | may_attend))) {
      ways <- ways_to_match(patterns[[i]], node$outputs[[1L]], list(), facts)
      if (length(ways) > 0L) {
        return(node_for_match(names(patterns)[[i]], patterns[[i]], ways[[1L]], node, graph$opset))
      }
    }
    node
  })
  pruned(graph)
}
