# From an ONNX file to a graph: its `opset`, `inputs`, `outputs` and `nodes`.
#
# A node has an `op`, the names of its `inputs` and `outputs`, and `attributes`. An initializer is a
# Constant that `is_initializer`. Tensors stay as the file has them until onnx_numbers() is asked.

newest_opset <- 26

refuse_onnx <- function(source, format, ...) {
  abort("file", "\"%s\" is not a sound ONNX file: %s.", source$path, sprintf(format, ...))
}

onnx_source <- function(path) {
  file <- existing_file(path)
  folder <- normalizePath(dirname(check_path(path)), "/")
  list2env(list(path = path, file = file, folder = folder, bytes_taken = numeric()))
}

read_onnx_graph <- function(source) {
  size <- file.size(source$file)
  if (size >= 2^31) {
    refuse_onnx(source, "it is past the format's limit of 2 GiB")
  }
  model <- tryCatch(
    .Call(C_read_protobuf, bytes_of_file(source$file, 0, size), onnx_schema),
    vulkgrad_file_error = function(error) refuse_onnx(source, "%s", conditionMessage(error))
  )
  if (!all(rapply(model, function(text) all(validUTF8(text)), "character"))) {
    refuse_onnx(source, "it holds text that is not UTF-8")
  }
  if (is.null(model$graph) || length(model$opset_import) == 0L) {
    refuse_onnx(source, "it lacks its graph or its opset, so it may be cut short")
  }
  graph <- graph_of_message(model$graph, source)
  if (identical(model$producer_name, "pytorch")) {
    graph$nodes <- lapply(graph$nodes, as_pytorch_means)
  }
  source$is_ours <- identical(model$producer_name, "vulkgrad")
  graph$opset <- opset_of(model$opset_import, source)
  check_onnx_order(graph, vapply(graph$inputs, `[[`, "", "name"), source)
  if (source$is_ours && identical(model$graph$name, "table")) {
    units <- lapply(model$graph$input, `[[`, "doc_string")[seq_along(graph$inputs)]
    graph$inputs <- Map(function(input, unit) c(input, unit = unit), graph$inputs, units)
    graph <- c(with_text_as_positions(graph), is_table = TRUE)
  }
  graph
}

bytes_of_file <- function(file, offset, count) {
  if (count == 0) {
    return(raw())
  }
  connection <- file(file, "rb", raw = TRUE)
  on.exit(close(connection))
  seek(connection, offset)
  readBin(connection, "raw", count)
}

is_standard_domain <- function(domain) all(domain %in% c("", "ai.onnx"))

opset_of <- function(imports, source) {
  standard <- Filter(function(import) is_standard_domain(import$domain), imports)
  version <- c(unlist(lapply(standard, `[[`, "version")), newest_opset)[[1L]]
  if (version > newest_opset) {
    warn(
      "file",
      "\"%s\" has opset %.0f. Its operators are run as opset %d defines them.",
      source$path,
      version,
      newest_opset
    )
  }
  version
}

graph_of_message <- function(message, source) {
  if (length(message$sparse_initializer) > 0L) {
    abort(c("unsupported", "file"), "\"%s\" has sparse weights, which cannot be read.", source$path)
  }
  initializers <- lapply(message$initializer, function(tensor) {
    name <- tensor$name %||% ""
    c(onnx_node("Constant", character(), name, list(value = tensor)), is_initializer = TRUE)
  })
  inputs <- lapply(message$input, declared_value)
  given <- vapply(initializers, `[[`, "", "outputs")
  list(
    inputs = inputs[!vapply(inputs, `[[`, "", "name") %in% given],
    outputs = lapply(message$output, declared_value),
    nodes = c(initializers, lapply(message$node, node_of_message, source))
  )
}

onnx_node <- function(op, inputs, outputs, attributes = list()) {
  list(op = op, inputs = inputs, outputs = outputs, attributes = attributes)
}

# A `shape` is NULL if its rank is unknown. An extent that may vary is NA, and may have a label.
declared_value <- function(info) {
  tensor <- info$type$tensor_type
  extents <- tensor$shape$dim
  shape <- vapply(extents, function(extent) extent$dim_value %||% NA_real_, 0)
  list(
    name = info$name %||% "",
    type = if (is.null(tensor)) "NO TENSOR" else onnx_type_of(tensor$elem_type),
    shape = if (!is.null(tensor$shape)) replace(shape, shape < 0, NA),
    labels = vapply(extents, function(extent) extent$dim_param %||% "", "")
  )
}

node_of_message <- function(message, source) {
  op <- message$op_type %||% refuse_onnx(source, "a node has no operator")
  attributes <- lapply(message$attribute, attribute_value, source)
  names(attributes) <- vapply(message$attribute, function(each) each$name %||% "", "")
  if (anyDuplicated(names(attributes))) {
    refuse_onnx(source, "a node has an attribute twice")
  }
  onnx_node(
    if (is_standard_domain(message$domain)) op else paste0(message$domain, ".", op),
    as.character(message$input),
    as.character(message$output),
    attributes
  )
}

# NULL for a type that no operator of ours takes.
attribute_value <- function(attribute, source) {
  if (!isTRUE(attribute$type %in% seq_along(onnx_attribute_fields))) {
    return(NULL)
  }
  field <- onnx_attribute_fields[[attribute$type]]
  value <- attribute[[field]]
  if (field == "g" && !is.null(value)) {
    return(graph_of_message(value, source))
  }
  # A writer may leave out a zero or an empty text.
  value %||% switch(field, f = , i = 0, s = "", floats = , ints = numeric(), strings = character())
}

is_onnx_graph <- function(x) is.list(x) && "nodes" %in% names(x)

subgraphs_of <- function(node) node$attributes[vapply(node$attributes, is_onnx_graph, NA)]

output_names <- function(graph) vapply(graph$outputs, `[[`, "", "name")

# With those that its subgraphs take from outside.
names_read_by <- function(node) {
  inner <- lapply(subgraphs_of(node), function(graph) {
    own <- c(lapply(graph$inputs, `[[`, "name"), lapply(graph$nodes, `[[`, "outputs"))
    setdiff(c(unlist(lapply(graph$nodes, names_read_by)), output_names(graph)), unlist(own))
  })
  c(node$inputs[nzchar(node$inputs)], unlist(inner, use.names = FALSE))
}

# Each value must be made once, and before its use.
check_onnx_order <- function(graph, inputs, source) {
  made <- c(list(inputs), lapply(graph$nodes, function(node) node$outputs[nzchar(node$outputs)]))
  used <- c(list(character()), lapply(graph$nodes, names_read_by), list(output_names(graph)))
  names <- unlist(made)
  if (anyDuplicated(names)) {
    refuse_onnx(source, "it makes `%s` twice", names[[anyDuplicated(names)]])
  }
  makers <- rep(seq_along(made), lengths(made))[match(unlist(used), names)]
  is_early <- is.na(makers) | makers >= rep(seq_along(used), lengths(used))
  if (any(is_early)) {
    refuse_onnx(source, "it uses `%s` before it is made", unlist(used)[[which.max(is_early)]])
  }
  if (length(graph$outputs) == 0L || !all(nzchar(inputs))) {
    refuse_onnx(source, "its graph has no output, or an input with no name")
  }
}

# A host value; see R/onnx-value.R.
onnx_numbers <- function(tensor, source) {
  type <- onnx_type_of(tensor$data_type)
  shape <- as.double(tensor$dims)
  name <- tensor$name %||% ""
  if (any(shape < 0) || prod(pmax(shape, 1)) > .Machine$integer.max) {
    refuse_onnx(source, "`%s` is %s, but a tensor has under 2^31 elements", name, format_dim(shape))
  }
  size <- prod(shape) * stored_bits[[type]] / 8
  is_external <- identical(tensor$data_location, 1)
  bytes <- if (is_external) external_bytes(tensor, size, source) else tensor$raw_data
  numbers <- if (is.null(bytes)) {
    listed_numbers(tensor, type)
  } else if (length(bytes) == size) {
    as.double(decode_values(bytes, type))
  }
  if (is.null(numbers) || length(numbers) != prod(shape)) {
    refuse_onnx(source, "the numbers of `%s` do not fill its shape", name)
  }
  host_value(numbers, shape, type)
}

listed_numbers <- function(tensor, type) {
  field <- switch(
    type,
    F32 = "float",
    F64 = "double",
    I64 = "int64",
    U32 = ,
    U64 = "uint64",
    "int32"
  )
  numbers <- as.double(tensor[[paste0(field, "_data")]])
  if (type %in% c("F16", "BF16")) small_float_values(type)[numbers %% 65536 + 1] else numbers
}

external_bytes <- function(tensor, size, source) {
  entries <- vapply(tensor$external_data, function(entry) entry$value %||% "", "")
  names(entries) <- vapply(tensor$external_data, function(entry) entry$key %||% "", "")
  entry <- function(key, otherwise) if (key %in% names(entries)) entries[[key]] else otherwise
  file <- external_file(entry("location", ""), source)
  place <- c(entry("offset", "0"), entry("length", sprintf("%.0f", size)))
  place <- as.numeric(replace(place, !grepl("^[0-9]+$", place), NA))
  if (!isTRUE(place[[2L]] == size && sum(place) <= file.size(file))) {
    refuse_onnx(
      source,
      "`%s` does not lie within \"%s\", which may be cut short",
      tensor$name,
      file
    )
  }
  source$bytes_taken[file] <- sum(source$bytes_taken[file], size, na.rm = TRUE)
  if (source$bytes_taken[[file]] > 2 * file.size(file)) {
    refuse_onnx(source, "its weights take more than twice all that \"%s\" holds", file)
  }
  bytes_of_file(file, place[[1L]], size)
}

external_file <- function(location, source) {
  folder <- sub("/?$", "/", source$folder)
  is_relative <- !grepl("^([/\\\\]|[A-Za-z]:)|(^|[/\\\\])\\.\\.([/\\\\]|$)", location)
  file <- paste0(folder, location)
  if (is_relative && (nchar(file, "bytes") > 4000L || !utils::file_test("-f", file))) {
    abort("file", "\"%s\" keeps its weights in \"%s\", which is missing.", source$path, file)
  }
  if (!is_relative || !startsWith(normalizePath(file, "/"), folder)) {
    refuse_onnx(source, "it keeps weights in \"%s\", outside its own folder", location)
  }
  existing_file(file)
}
