# Writes the messages of R/onnx-schema.R. Bytes are kept as a list of raw vectors, so that weights
# are not copied for each message that holds them.

# Whole numbers in groups of seven bits. One that is negative has all 64, in two's complement.
varints <- function(numbers) {
  if (all(numbers >= 0 & numbers < 128)) {
    return(as.raw(numbers))
  }
  is_negative <- numbers < 0
  groups <- outer(128^(0:9), ifelse(is_negative, -numbers - 1, numbers), function(unit, x) {
    x %/% unit
  })
  is_used <- groups > 0 | row(groups) == 1L | rep(is_negative, each = 10L)
  digits <- groups - 128 * (groups %/% 128)
  digits[, is_negative] <- c(rep(127, 9L), 1) - digits[, is_negative]
  as.raw((digits + 128 * rbind(is_used[-1L, , drop = FALSE], logical(length(numbers))))[is_used])
}

# `message` is a named list in which a repeated message is a list of them.
protobuf_parts <- function(message, kind) {
  form <- onnx_schema[[kind]]
  message <- message[lengths(message) > 0L | vapply(message, is.list, NA)]
  # Loops, since each call of a nested message takes much of the C stack.
  fields <- list()
  for (k in seq_along(message)) {
    i <- match(names(message)[[k]], names(form$numbers))
    kind <- form$kinds[[i]]
    number <- form$numbers[[i]]
    if (kind < 0L) {
      parts <- plain_parts(message[[k]], number, plain_kinds[[-kind]], form$repeats[[i]])
      fields[[length(fields) + 1L]] <- parts
      next
    }
    for (inner in if (form$repeats[[i]]) message[[k]] else message[k]) {
      parts <- protobuf_parts(inner, kind + 1L)
      fields[[length(fields) + 1L]] <- sized_parts(parts, number)
    }
  }
  unlist(fields, FALSE, FALSE)
}

sized_parts <- function(parts, number) {
  c(list(varints(c(8 * number + 2, sum(as.double(lengths(parts)))))), parts)
}

plain_parts <- function(value, number, kind, repeats) {
  if (kind %in% c("text", "bytes")) {
    pieces <- if (kind == "text") lapply(enc2utf8(value), charToRaw) else list(value)
    return(unlist(lapply(pieces, function(bytes) sized_parts(list(bytes), number)), FALSE))
  }
  size <- switch(kind, float = 4L, double = 8L)
  bytes <- if (is.null(size)) varints(value) else writeBin(as.double(value), raw(), size, "little")
  wire <- switch(kind, float = 5, double = 1, 0)
  if (repeats) sized_parts(list(bytes), number) else list(varints(8 * number + wire), bytes)
}

# `shape` is ONNX's, and `type` is "F32", "F64", "BOOL" or one of integers with a sign.
tensor_message <- function(numbers, shape, type, name = NULL) {
  message <- list(dims = shape, data_type = match(type, onnx_types), name = name)
  field <- switch(type, F32 = , F64 = "raw_data", I64 = "int64_data", "int32_data")
  message[[field]] <- if (field == "raw_data") {
    writeBin(as.double(numbers), raw(), stored_bits[[type]] / 8, "little")
  } else {
    as.double(numbers)
  }
  message
}

# An attribute is an integer, a double, a text or a tensor's message. I() makes a list of one.
node_message <- function(op, inputs, outputs, attributes = list()) {
  attributes <- Map(
    function(value, name) {
      is_many <- length(value) != 1L || inherits(value, "AsIs")
      field <- switch(
        typeof(value),
        list = "t",
        integer = if (is_many) "ints" else "i",
        double = if (is_many) "floats" else "f",
        character = if (is_many) "strings" else "s"
      )
      message <- list(name = name, type = match(field, onnx_attribute_fields))
      replace(message, field, list(unclass(value)))
    },
    attributes,
    names(attributes)
  )
  list(input = inputs, output = outputs, op_type = op, attribute = unname(attributes))
}

# An extent of `shape`, a list, is a number or else a label.
value_message <- function(name, type, shape) {
  extents <- lapply(shape, function(extent) {
    if (is.character(extent)) list(dim_param = extent) else list(dim_value = extent)
  })
  tensor <- list(elem_type = match(type, onnx_types), shape = list(dim = extents))
  list(name = name, type = list(tensor_type = tensor))
}
