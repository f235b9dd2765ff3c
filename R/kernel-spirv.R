# Reads what a launch must know from a SPIR-V module, and refuses one that cannot be launched. The
# numbers are those of the SPIR-V specification.

max_module_bytes <- 4 * 2^20
max_kernel_buffers <- 32L
max_push_bytes <- 128L

spirv_op <- list(
  name = 5,
  member_name = 6,
  extension = 10,
  extended = 12,
  entry_point = 15,
  execution_mode = 16,
  capability = 17,
  type_void = 19,
  type_bool = 20,
  type_int = 21,
  type_float = 22,
  type_vector = 23,
  type_matrix = 24,
  type_array = 28,
  type_runtime_array = 29,
  type_struct = 30,
  type_pointer = 32,
  constant = 43,
  spec_constant = 50,
  spec_constant_op = 52,
  function_start = 54,
  function_end = 56,
  variable = 59,
  load = 61,
  access_chain = c(65, 66),
  array_length = 68,
  decorate = 71,
  decorate_member = 72
)

spirv_decoration <- list(
  buffer_block = 3,
  row_major = 4,
  array_stride = 6,
  matrix_stride = 7,
  built_in = 11,
  non_writable = 24,
  binding = 33,
  set = 34,
  offset = 35
)

spirv_storage <- list(opaque = 0, uniform = 2, shared = 4, push_constant = 9, buffer = 12)

# Those that Vulkan 1.2 has without being asked.
core_extensions <- paste0(
  "SPV_KHR_",
  c("storage_buffer_storage_class", "16bit_storage", "8bit_storage", "float_controls")
)

refuse_module <- function(format, ...) abort("value", paste("The kernel", format), ...)

refuse_damaged <- function(why) abort("file", "The kernel is not valid SPIR-V: %s.", why)

# A list of `entry_point`, `capabilities`, `group_size`, `shared_bytes`, and two data frames:
# `buffers` has a row for each binding, and `constants` one for each number in the push constants.
read_spirv <- function(code) {
  module <- index_module(spirv_instructions(code))
  extensions <- vapply(operands_of(module, "extension"), spirv_text, "")
  for (extension in setdiff(extensions, core_extensions)) {
    refuse_module("needs the extension %s, which vulkgrad does not turn on.", extension)
  }
  capabilities <- column_of(module, "capability", 1L)
  if (anyNA(capabilities)) {
    refuse_damaged("a capability is cut short")
  }
  entry <- entry_point_of(module)
  variables <- global_variables(module)
  list(
    entry_point = entry$name,
    capabilities = as.integer(pmin(capabilities, .Machine$integer.max)),
    group_size = group_size_of(module, entry$id),
    shared_bytes = sum(vapply(
      variables$type[variables$storage == spirv_storage$shared],
      function(type) packed_bytes(module, type),
      0
    )),
    buffers = buffers_of(module, variables),
    constants = push_constants_of(module, variables)
  )
}

# A list of each instruction's `op` and `operands`.
spirv_instructions <- function(code) {
  if (length(code) < 24L || !identical(code[1:4], as.raw(c(0x03, 0x02, 0x23, 0x07)))) {
    refuse_damaged("it does not start as such a file does")
  }
  if (length(code) %% 4L != 0L) {
    refuse_damaged("it ends inside a word")
  }
  words <- colSums(matrix(as.integer(code), 4L) * 256^(0:3))
  if (words[[2L]] >= 0x10600) {
    refuse_module("is newer than SPIR-V 1.5. Compile it with `--target-env=vulkan1.2`.")
  }
  sizes <- words %/% 65536
  is_start <- logical(length(words))
  at <- 6
  while (at <= length(words)) {
    if (sizes[[at]] == 0 || at + sizes[[at]] - 1 > length(words)) {
      refuse_damaged("an instruction is cut short")
    }
    is_start[[at]] <- TRUE
    at <- at + sizes[[at]]
  }
  starts <- which(is_start)
  op <- words[starts] %% 65536
  if (op[[length(op)]] != spirv_op$function_end) {
    refuse_damaged("its last function is unfinished")
  }
  list(op = op, operands = lapply(starts, function(at) words[at + seq_len(sizes[[at]] - 1)]))
}

# Adds the id that each type and constant defines, and the decorations as columns.
index_module <- function(module) {
  is_type <- module$op >= spirv_op$type_void & module$op <= spirv_op$type_pointer
  is_constant <- module$op >= spirv_op$constant & module$op <= spirv_op$spec_constant_op
  module$defines <- rep(NA_real_, length(module$op))
  module$defines[is_type] <- vapply(module$operands[is_type], `[`, 0, 1L)
  module$defines[is_constant] <- vapply(module$operands[is_constant], `[`, 0, 2L)
  whole <- lapply(1:3, function(i) column_of(module, "decorate", i))
  part <- lapply(1:4, function(i) column_of(module, "decorate_member", i))
  module$decorations <- list(
    id = c(whole[[1L]], part[[1L]]),
    member = c(rep(-1, length(whole[[1L]])), part[[2L]]),
    kind = c(whole[[2L]], part[[3L]]),
    value = c(whole[[3L]], part[[4L]])
  )
  module$steps_left <- list2env(list(count = 20000))
  module
}

operands_of <- function(module, op) module$operands[module$op %in% spirv_op[[op]]]

column_of <- function(module, op, position) vapply(operands_of(module, op), `[`, 0, position)

# Anything but printable ASCII is left out, since names go into messages.
spirv_text <- function(words) {
  bytes <- c(outer(256^(0:3), words, function(unit, word) word %/% unit %% 256), 0)
  bytes <- bytes[seq_len(match(0, bytes) - 1L)]
  intToUtf8(bytes[bytes >= 32 & bytes < 127])
}

# The name of a variable, a type or one of its members; "" if the module has none.
name_of <- function(module, id, member = NULL) {
  key <- c(id, member)
  for (operands in operands_of(module, if (is.null(member)) "name" else "member_name")) {
    if (identical(operands[seq_along(key)], key)) {
      return(spirv_text(operands[-seq_along(key)]))
    }
  }
  ""
}

# NULL if it is absent, and NA if it has no value.
decoration_of <- function(module, id, kind, member = -1) {
  all <- module$decorations
  found <- which(all$id == id & all$member == member & all$kind == spirv_decoration[[kind]])
  if (length(found) > 0L) all$value[[found[[1L]]]]
}

# The `op` and the `operands` after the id, for a type or a constant that comes before `user`.
definition_of <- function(module, id, user = Inf) {
  at <- match(id, module$defines, incomparables = NA)
  module$steps_left$count <- module$steps_left$count - 1
  if (is.na(at) || at >= user) {
    refuse_damaged("it uses a type or a constant that it does not define")
  }
  if (module$steps_left$count < 0) {
    refuse_module("has too many types to check.")
  }
  skipped <- if (module$op[[at]] >= spirv_op$constant) 1:2 else 1L
  list(id = id, at = at, op = module$op[[at]], operands = module$operands[[at]][-skipped])
}

# A specialization constant has its default.
constant_of <- function(module, id) {
  constant <- definition_of(module, id)
  is_plain <- constant$op %in% c(spirv_op$constant, spirv_op$spec_constant)
  if (!is_plain || length(constant$operands) == 0L) {
    refuse_module("computes a size from specialization constants. Use plain constants.")
  }
  constant$operands[[1L]]
}

entry_point_of <- function(module) {
  compute_model <- 5
  entries <- Filter(
    function(operands) length(operands) > 2L && operands[[1L]] == compute_model,
    operands_of(module, "entry_point")
  )
  names <- vapply(entries, function(operands) spirv_text(operands[-(1:2)]), "")
  chosen <- if (length(entries) == 1L) 1L else match("main", names)
  if (is.na(chosen)) {
    refuse_module("must be a compute shader, with one entry point or one named \"main\".")
  }
  list(id = entries[[chosen]][[2L]], name = names[[chosen]])
}

# A constant that is marked as the size overrides the execution mode.
group_size_of <- function(module, entry) {
  local_size_mode <- 17
  size_built_in <- 25
  all <- module$decorations
  marked <- all$id[which(all$kind == spirv_decoration$built_in & all$value == size_built_in)]
  modes <- Filter(
    function(operands) identical(operands[1:2], c(entry, local_size_mode)),
    operands_of(module, "execution_mode")
  )
  size <- if (length(marked) > 0L) {
    vapply(definition_of(module, marked[[1L]])$operands, function(id) constant_of(module, id), 0)
  } else if (length(modes) > 0L) {
    modes[[1L]][-(1:2)]
  }
  if (length(size) != 3L || any(size < 1)) {
    refuse_module("has no group size. Give one such as `layout(local_size_x = 64) in;`.")
  }
  size
}
