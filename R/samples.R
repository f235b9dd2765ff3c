# Samples are a list of `x`, any `y` and any `weights`. Each is a tensor with the samples along its
# last dimension; `x` and `y` may also be lists of such parts.

has_parts <- function(x) is.list(x) && !is.data.frame(x)

map_parts <- function(x, fn, ...) {
  if (has_parts(x)) lapply(x, map_parts, fn, ...) else if (!is.null(x)) fn(x, ...)
}

# One flat list, under names such as `x$user`.
parts_in <- function(x, name = NULL) {
  if (!has_parts(x)) {
    return(if (!is.null(x)) structure(list(x), names = name))
  }
  labels <- sprintf("%s%s", if (is.null(name)) "" else paste0(name, "$"), names_or_positions(x))
  do.call(c, unname(Map(parts_in, x, labels)))
}

first_part <- function(x) if (is.list(x)) first_part(x[[1L]]) else x

sample_count <- function(x) {
  extents <- .Call(C_dim, first_part(x), "x")
  extents[[length(extents)]]
}

# Arrays go to `device`, and tensors stay where they are.
paired_samples <- function(x, y, col_major, device = "cpu") {
  given <- c(list(x = x), if (!is.null(y)) list(y = y))
  data <- Map(samples_last, given, names(given), col_major, device)
  counts <- vapply(parts_in(data), sample_count, 0L)
  for (odd in which(counts != counts[[1L]])) {
    parts <- parts_in(given)[c(1L, odd)]
    shapes <- lapply(parts, function(x) if (is.null(dim(x))) "a vector" else format_dim(dim(x)))
    first <- names(parts)[[1L]]
    is_turned <- length(dim(parts[[1L]])) == 2L && dim_of(first_part(data))[[1L]] == counts[[odd]]
    abort(
      "shape",
      "`%s` has %d samples (it is %s) but `%s` has %d (it is %s), counting along the %s %s%s",
      first,
      counts[[1L]],
      shapes[[1L]],
      names(parts)[[2L]],
      counts[[odd]],
      shapes[[2L]],
      if (col_major) "last" else "first",
      "dimension.",
      if (is_turned) sprintf(" Should `%s` be `t(%s)`?", first, first) else ""
    )
  }
  data
}

samples_last <- function(data, name, col_major, device) {
  if (has_parts(data)) {
    if (length(data) == 0L) {
      abort("value", "`%s` is an empty list.", name)
    }
    return(Map(samples_last, data, paste0(name, "$", names_or_positions(data)), col_major, device))
  }
  if (is.data.frame(data)) {
    if (col_major) {
      remedy <- if (name %in% c("x", "y")) "Pass `col_major = FALSE`" else "Transpose it with t()"
      abort("value", "`%s` is a data frame, whose samples are rows. %s.", name, remedy)
    }
    data <- as.matrix(data)
  }
  rank <- length(dim_of(data, name))
  tensor <- if (is_ag_tensor(data)) {
    ag_detach(data)
  } else {
    .Call(C_convert, data, device, exact_dtype(data), name)
  }
  perm <- if (is_plain_vector(data) || !col_major) c(seq_len(rank)[-1L], 1L) else seq_len(rank)
  turned <- .Call(C_permute, tensor, perm)
  on.exit(prim_release(list(tensor, turned)))
  with_levels_of(.Call(C_reshape, turned, dim_of(turned)), data)
}

exact_dtype <- function(data) {
  if (is.factor(data) || (is.integer(data) && !anyNA(data))) {
    return("i32")
  }
  if (!is.double(data) || length(data) == 0L || state$dtype == "f64") {
    return(state$dtype)
  }
  # The first few numbers usually spare two passes over them all.
  if (!is_whole(data[seq_len(min(length(data), 4096))])) {
    return(state$dtype)
  }
  largest <- max(-min(data), max(data))
  needs_integers <- isTRUE(
    largest > switch(state$dtype, f16 = 2048, bf16 = 256, 2^24) && largest <= .Machine$integer.max
  ) &&
    is_whole(data)
  if (needs_integers) "i32" else state$dtype
}

# A list of `x`, `y` and any `weights`, on the device. The positions must have been checked.
pick_samples <- function(data, positions, device) {
  batch <- list(x = NULL, y = NULL)
  for (name in names(data)) {
    batch[[name]] <- picked_part(data[[name]], positions, device, name)
  }
  batch
}

picked_part <- function(part, positions, device, name) {
  if (is.list(part)) {
    return(lapply(part, picked_part, positions, device, name))
  }
  picked <- .Call(C_gather, part, length(dim_of(part)), positions, 1L)
  if (device_of(picked) != device) {
    picked <- .Call(C_convert, picked, device_for_restored(device), NULL, name)
  }
  with_levels_of(picked, part)
}

# Where to put arrays as they are converted. They go straight to a GPU that surely has room, also
# for a transposed copy.
first_device_for <- function(given) {
  if (state$device == "cpu") {
    return("cpu")
  }
  elements <- vapply(parts_in(given), function(part) max(length(part), prod(dim(part))), 0)
  if (fits_on_gpu(8 * elements)) "gpu" else "cpu"
}

resident <- function(data, device) {
  to_move <- Filter(function(part) device_of(part) != device, parts_in(data))
  if (
    length(to_move) == 0L || (device == "gpu" && !fits_on_gpu(vapply(to_move, tensor_bytes, 0)))
  ) {
    return(data)
  }
  map_parts(data, ag_to_device, device)
}

fits_on_gpu <- function(bytes) {
  memory <- ag_memory_stats()
  free <- if (is.na(memory$free)) memory$total - memory$used else memory$free + memory$cached
  sum(bytes) <= free / 2 && all(bytes <= ag_device_info()$limits$max_tensor_bytes)
}
