# Writes the messages of R/onnx-schema.R. Bytes are kept as a list of raw vectors, so that weights
# are not copied for each message that holds them.

# Whole numbers in groups of seven bits. One that is negative has all 64, in two's complement.
varints <- function(numbers) {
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
  fields <- Map(
    function(value, i) {
      kind <- if (form$kinds[[i]] < 0L) plain_kinds[[-form$kinds[[i]]]] else form$kinds[[i]] + 1L
      field_parts(value, form$numbers[[i]], kind, form$repeats[[i]])
    },
    message,
    match(names(message), names(form$numbers))
  )
  unlist(fields, FALSE, FALSE)
}

field_parts <- function(value, number, kind, repeats) {
  sized <- function(parts) {
    c(list(varints(c(8 * number + 2, sum(as.double(lengths(parts)))))), parts)
  }
  if (is.numeric(kind)) {
    messages <- if (repeats) value else list(value)
    return(unlist(lapply(messages, function(each) sized(protobuf_parts(each, kind))), FALSE))
  }
  if (kind %in% c("text", "bytes")) {
    pieces <- if (kind == "text") lapply(enc2utf8(value), charToRaw) else list(value)
    return(unlist(lapply(pieces, function(bytes) sized(list(bytes))), FALSE))
  }
  size <- switch(kind, float = 4L, double = 8L)
  bytes <- if (is.null(size)) varints(value) else writeBin(as.double(value), raw(), size, "little")
  wire <- switch(kind, float = 5, double = 1, 0)
  if (repeats) sized(list(bytes)) else list(varints(8 * number + wire), bytes)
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
