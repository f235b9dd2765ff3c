# The parts of ONNX's protocol buffer that we read or write, and its types of number.

# Each field has its number and its kind: a message, or one of `plain_kinds`. `*` repeats it.
onnx_messages <- list(
  model = c(
    ir_version = "1 signed", producer_name = "2 text", producer_version = "3 text",
    graph = "7 graph", opset_import = "8 opset *", metadata_props = "14 entry *"
  ),
  opset = c(domain = "1 text", version = "2 signed"),
  entry = c(key = "1 text", value = "2 text"),
  graph = c(
    node = "1 node *", name = "2 text", initializer = "5 tensor *", input = "11 value_info *",
    output = "12 value_info *", sparse_initializer = "15 opaque *"
  ),
  node = c(
    input = "1 text *", output = "2 text *", name = "3 text", op_type = "4 text",
    attribute = "5 attribute *", domain = "7 text"
  ),
  attribute = c(
    name = "1 text", f = "2 float", i = "3 signed", s = "4 text", t = "5 tensor", g = "6 graph",
    floats = "7 float *", ints = "8 signed *", strings = "9 text *", type = "20 signed"
  ),
  tensor = c(
    dims = "1 signed *", data_type = "2 signed", float_data = "4 float *",
    int32_data = "5 signed *", string_data = "6 text *", int64_data = "7 signed *", name = "8 text",
    raw_data = "9 bytes", double_data = "10 double *", uint64_data = "11 unsigned *",
    external_data = "13 entry *", data_location = "14 signed"
  ),
  value_info = c(name = "1 text", type = "2 type", doc_string = "3 text"),
  type = c(tensor_type = "1 tensor_type"),
  tensor_type = c(elem_type = "1 signed", shape = "2 shape"),
  shape = c(dim = "1 extent *"),
  extent = c(dim_value = "1 signed", dim_param = "2 text"),
  opaque = character()
)

plain_kinds <- c("signed", "unsigned", "float", "double", "text", "bytes")

# As src/r/call_protobuf.c reads it.
onnx_schema <- lapply(onnx_messages, function(fields) {
  words <- strsplit(fields, " ")
  kinds <- vapply(words, `[[`, "", 2L)
  plain <- -match(kinds, plain_kinds)
  list(
    numbers = vapply(words, function(each) as.integer(each[[1L]]), 0L),
    kinds = as.integer(ifelse(is.na(plain), match(kinds, names(onnx_messages)) - 1L, plain)),
    repeats = lengths(words) > 2L
  )
})

# By their codes. The names are those of `stored_bits`, where it has them.
onnx_types <- c(
  "F32", "U8", "I8", "U16", "I16", "I32", "I64", "STRING", "BOOL", "F16", "F64", "U32", "U64",
  "C64", "C128", "BF16", "F8_E4M3", "F8_E4M3FNUZ", "F8_E5M2", "F8_E5M2FNUZ", "U4", "I4", "F4",
  "F8_E8M0", "U2", "I2"
)
onnx_float_types <- c("F32", "F64", "F16", "BF16")
onnx_integer_types <- c("U8", "I8", "U16", "I16", "U32", "I32", "U64", "I64")

onnx_type_of <- function(code) {
  if (isTRUE(code %in% seq_along(onnx_types))) onnx_types[[code]] else "UNKNOWN"
}

is_computable_type <- function(type) type %in% c(onnx_float_types, onnx_integer_types, "BOOL")

# The field that holds each type of attribute, by its code.
onnx_attribute_fields <- c("f", "i", "s", "t", "g", "floats", "ints", "strings")
