#' @rdname ag_kernel
#' @export
ag_launch <- function(kernel, groups, ...) {
  interface <- kernel_interface(kernel)
  if (!is_whole(groups) || !length(groups) %in% 1:3 || any(groups < 0 | groups >= 2^31)) {
    refuse(groups, "groups", "1 to 3 whole numbers from 0 to 2^31 - 1", is.numeric(groups))
  }
  arguments <- unname(list(...))
  is_buffer <- vapply(arguments, is_ag_tensor, NA)
  tensors <- arguments[is_buffer]
  buffers <- interface$buffers
  check_buffers(buffers, tensors)
  bytes <- push_bytes(interface$constants, arguments[!is_buffer])
  module <- c(
    list(.subset2(kernel, "name"), interface$entry_point, .subset2(kernel, "code")),
    interface[c("capabilities", "group_size", "shared_bytes")],
    list(buffers$written, buffers$dtype)
  )
  .Call(C_launch, module, padded_dim(as.integer(groups), 3L), bytes, tensors)
  state$launched <- TRUE
  note_launch(tensors)
  for (x in tensors[buffers$written]) {
    if (!is.null(.subset2(x, "master"))) {
      .Call(C_assign, master_of(x), .Call(C_convert, x, NULL, "f32", "x"))
    }
  }
  invisible(NULL)
}

check_buffers <- function(buffers, tensors) {
  if (length(tensors) != length(buffers$name)) {
    abort(
      "value",
      "The kernel has %d buffers, but was given %d tensors. Make an array one with ag_tensor().",
      length(buffers$name),
      length(tensors)
    )
  }
  for (i in seq_along(tensors)) {
    problem <- buffer_problem(
      tensors[[i]],
      buffers$dtype[[i]],
      buffers$least_bytes[[i]],
      buffers$written[[i]]
    )
    if (!is.null(problem)) {
      abort(problem[[1L]], "The tensor for %s %s", binding_label(buffers, i), problem[[2L]])
    }
  }
}

# The kind of error and the rest of its message, or NULL. ag_gradcheck() works in f64 on the CPU,
# and a launch then converts.
buffer_problem <- function(x, dtype, least_bytes, written) {
  placement <- .Call(C_placement, x)
  if (state$reference_mode) {
    NULL
  } else if (placement[[1L]] != "gpu") {
    c("device", "is on the CPU, but a kernel runs on the GPU. Move it with ag_to_device().")
  } else if (nzchar(dtype) && placement[[2L]] != dtype) {
    c("type", sprintf("is %s, but the kernel takes %s there.", placement[[2L]], dtype))
  } else if (least_bytes > 0 && tensor_bytes(x) < least_bytes) {
    c("shape", sprintf("has %.0f bytes, but the buffer needs %.0f.", tensor_bytes(x), least_bytes))
  } else if (written && !is.null(state$tape) && .Call(C_is_recorded, x)) {
    c("value", "is on the tape, and writing it would spoil its gradient. Use ag_function().")
  }
}

# The block's bytes. The values may or may not include its padding.
push_bytes <- function(constants, values) {
  parts <- lapply(values, bytes_of_constant)
  given <- c(raw(), unlist(parts))
  size <- max(constants$offset + constants$bytes, 0)
  places <- if (length(given) == size) {
    seq_len(size)
  } else {
    sequence(constants$bytes, constants$offset + 1)
  }
  if (length(given) != length(places)) {
    abort(
      "value",
      "The kernel takes %.0f bytes of push constants (%s), but was given %d.",
      size,
      list_constants(constants),
      length(given)
    )
  }
  check_constant_types(
    constants,
    values,
    rep(seq_along(values), lengths(parts))[match(constants$offset + 1, places)]
  )
  replace(raw(size), places, given)
}

bytes_of_constant <- function(x) {
  if (is.raw(x)) {
    return(as.vector(x))
  }
  if (!(is.numeric(x) || is.logical(x)) || length(x) > max_push_bytes) {
    abort(
      "type",
      "`...` takes tensors, and integers, doubles or raw bytes as push constants, not %s.",
      describe(x)
    )
  }
  if (!is.double(x) && anyNA(x)) {
    abort("value", "An integer push constant cannot be NA.")
  }
  writeBin(if (is.double(x)) as.double(x) else as.integer(x), raw(), size = 4L)
}

# `sources` has, for each constant, the position of the value that fills it.
check_constant_types <- function(constants, values, sources) {
  given <- vapply(values, typeof, "")[sources]
  kind <- constants$kind
  fits <- given == "raw" | ifelse(given == "double", kind == "float", kind %in% c("int", "uint"))
  if (all(fits)) {
    return()
  }
  at <- which(!fits)[[1L]]
  abort(
    "type",
    "The push constant `%s` was given as %s. Use %s.",
    trimws(paste(kind[[at]], constants$name[[at]])),
    given[[at]],
    switch(kind[[at]], float = "as.double()", int = , uint = "as.integer()", "a raw vector")
  )
}
