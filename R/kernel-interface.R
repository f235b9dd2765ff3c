# The buffers and the push constants of a SPIR-V module, from its variables and their types.

max_type_depth <- 16L

# Their `id`, `storage` class and the `type` that they point to.
global_variables <- function(module) {
  global <- seq_along(module$op) < match(spirv_op$function_start, module$op, 0L)
  variables <- module$operands[global & module$op == spirv_op$variable]
  if (any(lengths(variables) < 3L)) {
    refuse_damaged("a variable is cut short")
  }
  list(
    id = vapply(variables, `[`, 0, 2L),
    storage = vapply(variables, `[`, 0, 3L),
    type = vapply(variables, function(v) definition_of(module, v[[1L]])$operands[2L], 0)
  )
}

is_type <- function(type, ...) type$op %in% unlist(spirv_op[paste0("type_", c(...))])

# The type of an element or a member.
part_of <- function(module, type, position = 1L) {
  part <- definition_of(module, type$operands[position], type$at)
  part$depth <- (type$depth %||% 0L) + 1L
  if (part$depth > max_type_depth) {
    refuse_module("nests its types more than %d deep.", max_type_depth)
  }
  part
}

# As in GLSL: "float", "int", "uint", or one with its width, such as "float16".
scalar_name <- function(type) {
  base <- if (is_type(type, "float")) {
    "float"
  } else if (isTRUE(type$operands[2L] == 1)) {
    "int"
  } else {
    "uint"
  }
  if (scalar_bytes(type) == 4) base else paste0(base, 8 * scalar_bytes(type))
}

scalar_bytes <- function(type) {
  bits <- if (is_type(type, "bool")) {
    32
  } else if (is_type(type, "int", "float")) {
    type$operands[1L]
  }
  if (!isTRUE(bits %in% c(8, 16, 32, 64))) {
    refuse_module("has a type in its buffers or constants that is not made of numbers.")
  }
  bits / 8
}

# 0 for an array whose length is left open.
element_count <- function(module, type) {
  count <- if (is_type(type, "array")) {
    constant_of(module, type$operands[2L])
  } else if (is_type(type, "runtime_array")) {
    0
  } else {
    type$operands[2L]
  }
  if (is.na(count)) {
    refuse_damaged("a type is cut short")
  }
  count
}

is_repetition <- function(type) is_type(type, "vector", "matrix", "array", "runtime_array")

# With no padding, which is the least that shared memory can take.
packed_bytes <- function(module, id, type = definition_of(module, id)) {
  if (is_type(type, "struct")) {
    members <- seq_along(type$operands)
    sum(vapply(members, function(i) packed_bytes(module, type = part_of(module, type, i)), 0))
  } else if (is_repetition(type)) {
    element_count(module, type) * packed_bytes(module, type = part_of(module, type))
  } else {
    scalar_bytes(type)
  }
}

required_decoration <- function(module, id, kind, member = -1) {
  value <- decoration_of(module, id, kind, member)
  if (is.null(value) || is.na(value)) {
    refuse_damaged(sprintf("a buffer or a block lacks its %s", chartr("_", " ", kind)))
  }
  value
}

# The numbers in a type, as a list of their `kind`, `offset` and `bytes`. Of an array, `pick(count)`
# says which elements to take, from 0. A matrix has its layout from the `member` that holds it.
offsets_in <- function(module, type, pick, member = NULL) {
  if (is_type(type, "struct")) {
    return(joined_numbers(lapply(seq_along(type$operands), function(i) {
      numbers <- offsets_in(module, part_of(module, type, i), pick, c(type$id, i - 1))
      numbers$name <- rep(name_of(module, type$id, i - 1), length(numbers$kind))
      repeated_at(numbers, required_decoration(module, type$id, "offset", i - 1))
    })))
  }
  if (!is_repetition(type)) {
    return(list(kind = scalar_name(type), offset = 0, bytes = scalar_bytes(type), name = ""))
  }
  numbers <- offsets_in(module, part_of(module, type), pick, member)
  stride <- if (is_type(type, "vector")) numbers$bytes[1L]
  if (is_type(type, "matrix")) {
    stride <- required_decoration(module, member[1L], "matrix_stride", member[2L])
    if (!is.null(decoration_of(module, member[1L], "row_major", member[2L]))) {
      numbers$offset <- numbers$offset / numbers$bytes * stride
      stride <- numbers$bytes[1L]
    }
  }
  stride <- stride %||% required_decoration(module, type$id, "array_stride")
  repeated_at(numbers, stride * pick(element_count(module, type), length(numbers$kind)))
}

repeated_at <- function(numbers, offsets) {
  repeated <- lapply(numbers, rep.int, length(offsets))
  repeated$offset <- repeated$offset + rep(offsets, each = length(numbers$offset))
  repeated
}

joined_numbers <- function(parts) {
  none <- list(kind = character(), offset = numeric(), bytes = numeric(), name = character())
  do.call(Map, c(list(c, none), parts))
}

push_constants_of <- function(module, variables) {
  blocks <- variables$type[variables$storage == spirv_storage$push_constant]
  refuse_size <- function() refuse_module("has over %d bytes of push constants.", max_push_bytes)
  every <- function(count, each) {
    if (count * max(each, 1) > max_push_bytes) refuse_size() else seq_len(count) - 1
  }
  if (length(blocks) > 1L) {
    refuse_module("has more than one block of push constants.")
  }
  constants <- list2DF(joined_numbers(lapply(blocks, function(id) {
    offsets_in(module, definition_of(module, id), every)
  })))
  if (any(constants$offset + constants$bytes > max_push_bytes)) {
    refuse_size()
  }
  constants[order(constants$offset), ]
}

# Its `name`, the `dtype` that its numbers call for or "", the `least_bytes` that it must have, and
# whether the kernel may write it. A binding that nothing uses takes any tensor.
buffers_of <- function(module, variables) {
  resources <- which(variables$storage %in% unlist(spirv_storage[c("opaque", "uniform", "buffer")]))
  if (length(resources) > 4L * max_kernel_buffers) {
    refuse_module("has over %d buffers.", max_kernel_buffers)
  }
  found <- lapply(resources, function(i) describe_buffer(module, lapply(variables, `[[`, i)))
  bindings <- vapply(found, `[[`, 0, "binding")
  if (length(bindings) == 0L || max(bindings) >= max_kernel_buffers) {
    refuse_module("must have buffers, at bindings from 0 to %d.", max_kernel_buffers - 1L)
  }
  # Several views of one binding may differ in type.
  merged <- function(field, merge) {
    unlist(lapply(0:max(bindings), function(b) {
      merge(unlist(lapply(found[bindings == b], `[[`, field)))
    }))
  }
  list2DF(list(
    name = merged("name", function(names) c(names, "")[[1L]]),
    dtype = merged("dtype", function(dtypes) {
      if (length(unique(dtypes)) == 1L) dtypes[[1L]] else ""
    }),
    least_bytes = merged("least_bytes", function(bytes) max(bytes, 0)),
    written = merged("written", any)
  ))
}

describe_buffer <- function(module, variable) {
  block <- definition_of(module, variable$type)
  is_buffer <- variable$storage == spirv_storage$buffer ||
    !is.null(decoration_of(module, block$id, "buffer_block"))
  if (!is_buffer || !is_type(block, "struct")) {
    refuse_module(
      "has a uniform block, an image or an array of buffers. Use single `buffer` blocks and %s",
      "`push_constant`."
    )
  }
  if (required_decoration(module, variable$id, "set") != 0) {
    refuse_module("has a buffer outside set 0.")
  }
  first <- offsets_in(module, block, function(count, each) 0)
  last <- offsets_in(module, block, function(count, each) (count - 1)[count > 0])
  dtypes <- c(float = "f32", int = "i32", float16 = "f16", float64 = "f64")
  kind <- unique(first$kind)
  names <- c(name_of(module, variable$id), first$name[1L], "")
  list(
    binding = required_decoration(module, variable$id, "binding"),
    name = names[c(which(nzchar(names) & !is.na(names)), 3L)[[1L]]],
    dtype = if (length(kind) == 1L && kind %in% names(dtypes)) dtypes[[kind]] else "",
    least_bytes = max(last$offset + last$bytes, 0),
    written = !is_read_only(module, variable$id, block) && may_be_written(module, variable$id)
  )
}

is_read_only <- function(module, variable, block) {
  is_marked <- function(...) !is.null(decoration_of(module, kind = "non_writable", ...))
  is_marked(variable) ||
    all(vapply(seq_along(block$operands) - 1, function(i) is_marked(block$id, member = i), NA))
}

# Errs on the safe side: any use of a pointer into the buffer, other than to read, may write.
may_be_written <- function(module, variable) {
  results <- column_of(module, "access_chain", 2L)
  bases <- column_of(module, "access_chain", 3L)
  pointers <- variable
  for (depth in seq_len(max_type_depth + 1L)) {
    pointers <- union(pointers, results[bases %in% pointers])
  }
  others <- seq_along(module$op) > match(spirv_op$function_start, module$op, 0L) &
    !module$op %in% unlist(spirv_op[c("load", "access_chain", "array_length", "extended")])
  # The first four operands of an extended instruction include its own number.
  used <- c(
    unlist(module$operands[others]),
    unlist(lapply(operands_of(module, "extended"), `[`, -(1:4)))
  )
  any(used %in% pointers) || !all(results[bases %in% pointers] %in% pointers)
}
