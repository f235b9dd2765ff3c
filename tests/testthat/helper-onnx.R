# ONNX's tests are folders: a model.onnx, and folders of its inputs and outputs as tensor messages.

# As arrays with reversed dimensions, each with its `type` as an attribute.
read_onnx_arrays <- function(folder, side) {
  schema <- vulkgrad:::onnx_schema
  schema[[1]] <- schema$tensor
  files <- dir(folder, side, full.names = TRUE)
  lapply(files[order(nchar(files), files)], function(file) {
    tensor <- .Call(vulkgrad:::C_read_protobuf, readBin(file, "raw", file.size(file)), schema)
    value <- vulkgrad:::onnx_numbers(tensor, list(path = file))
    structure(array(value$numbers, vulkgrad:::reversed_dim(value$shape)), type = value$type)
  })
}

onnx_fixture <- function(name, file = "model.onnx") test_path("fixtures", "onnx", name, file)

# A node whose one output is `name`. `...` has the names of its inputs, and its attributes.
onnx_step <- function(name, op, ...) {
  given <- list(...)
  is_input <- !nzchar(names(given) %||% character(length(given)))
  node_message(op, as.character(given[is_input]), name, given[!is_input])
}

# Writes a model that takes `x`, of this ONNX `shape`, and gives its last node's output. `weights`
# are arrays in our order, or messages.
local_onnx <- function(
  nodes,
  weights = list(),
  shape = list("batch", 3),
  opset = 20,
  type = "F32"
) {
  as_message <- function(x, name) {
    if (is.list(x)) {
      return(c(x, name = name))
    }
    tensor_message(x, rev(dim(x) %||% length(x)), if (is.integer(x)) "I64" else "F32", name)
  }
  last <- nodes[[length(nodes)]]$output
  graph <- list(
    node = nodes,
    initializer = unname(Map(as_message, weights, names(weights))),
    input = list(value_message("x", type, shape)),
    output = list(list(name = last, type = list(tensor_type = list(elem_type = 1))))
  )
  path <- file.path(withr::local_tempdir(.local_envir = parent.frame()), "model.onnx")
  model <- list(ir_version = 10, graph = graph, opset_import = list(list(version = opset)))
  writeBin(unlist(protobuf_parts(model, "model")), path)
  path
}

operators_in <- function(model) vapply(.subset2(model, ".graph")$nodes, `[[`, "", "op")
