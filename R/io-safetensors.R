#' Read and write safetensors files
#'
#' The format holds only named arrays of numbers, so unlike an RDS file it cannot carry code. An
#' array is indexed as in the file: shape `[2, 3]` is `dim = c(2, 3)`, with the same element at each
#' position. One of rank 0 or 1 is a plain vector. A failed write leaves an earlier file whole.
#'
#' Reading gives logicals for `BOOL`, integers for the integer types that fit them, complex numbers
#' for `C64` and doubles for the rest. It refuses the floats of under 8 bits, 64-bit integers beyond
#' `2^53`, and a header of over 100 MB.
#'
#' Writing keeps a tensor's dtype (for a parameter of halves, that of its f32 master), and gives
#' `F64` for doubles, `I32` for integers and `BOOL` for logicals.
#'
#' @param path The file.
#' @param tensors A named list of tensors or arrays, or a model, for its [ag_state()].
#' @param metadata `NULL`, or a named character vector.
#' @return `ag_read_safetensors()` returns a named list, in the order of the data, with any metadata
#'   as its attribute `"metadata"`. `ag_write_safetensors()` returns `path`, invisibly.
#' @seealso [ag_load_state()] and [ag_load_pytorch()], to fill a model.
#' @examples
#' path <- tempfile(fileext = ".safetensors")
#' ag_write_safetensors(list(weights = matrix(1:6 / 2, 2), ids = 1:3), path)
#' ag_read_safetensors(path)
#' @export
ag_read_safetensors <- function(path) {
  full_path <- existing_file(path)
  connection <- file(full_path, "rb", raw = TRUE)
  on.exit(close(connection))
  header <- read_header(connection, file.size(full_path), path)
  arrays <- lapply(header$entries, function(entry) {
    values <- decode_values(readBin(connection, "raw", entry$bytes), entry$dtype)
    if (entry$dtype %in% c("I64", "U64") && any(abs(values) >= 2^53)) {
      abort(
        "file",
        "`%s` in \"%s\" holds an integer beyond 2^53, which R cannot keep exactly.",
        entry$name,
        path
      )
    }
    if (length(entry$shape) < 2L) values else aperm(array(values, rev(entry$shape)))
  })
  structure(arrays, metadata = header$metadata)
}

#' @rdname ag_read_safetensors
#' @export
ag_write_safetensors <- function(tensors, path, metadata = attr(tensors, "metadata")) {
  force(metadata)
  fields <- attr(tensors, "fields")
  if (is_layer(tensors)) {
    fields <- later_fields(tensors)
    tensors <- state_tensors(tensors)
  }
  if (!is.list(tensors) || !has_distinct_names(tensors) || "__metadata__" %in% names(tensors)) {
    refuse(
      tensors,
      "tensors",
      "a model, or a list in which each element has a name of its own",
      is.list(tensors)
    )
  }
  if (
    !is.null(metadata) &&
      !(is.character(metadata) && has_distinct_names(metadata) && !anyNA(metadata))
  ) {
    refuse(metadata, "metadata", "a named character vector", is.character(metadata))
  }
  labelling <- fields_as_metadata(fields)
  metadata <- c(metadata[!names(metadata) %in% names(labelling)], labelling)
  labels <- enc2utf8(as.character(names(tensors)))
  entries <- lapply(seq_along(tensors), function(i) encode_values(tensors[[i]], labels[[i]]))
  # The widest go first, so that every array is aligned.
  ranks <- match(vapply(entries, `[[`, "", "dtype"), names(stored_bits))
  entries <- structure(entries, names = labels)[order(-ranks, labels, method = "radix")]
  write_atomically(c(list(header_bytes(entries, metadata)), lapply(entries, `[[`, "data")), path)
}

has_distinct_names <- function(x) {
  length(x) == 0L ||
    (!is.null(names(x)) && !anyNA(names(x)) && all(nzchar(names(x))) && !anyDuplicated(names(x)))
}

max_header_bytes <- 1e8

header_bytes <- function(entries, metadata) {
  ends <- cumsum(vapply(entries, function(entry) as.double(length(entry$data)), 0))
  numbers <- function(x) {
    structure(sprintf("[%s]", paste(sprintf("%.0f", x), collapse = ",")), class = "json")
  }
  fields <- Map(
    function(entry, end) {
      list(
        dtype = entry$dtype,
        shape = numbers(entry$shape),
        data_offsets = numbers(c(end - length(entry$data), end))
      )
    },
    entries,
    ends
  )
  if (length(metadata) > 0L) {
    fields <- c(list("__metadata__" = as.list(enc2utf8(metadata))), fields)
  }
  text <- if (length(fields) > 0L) {
    jsonlite::toJSON(fields, auto_unbox = TRUE, json_verbatim = TRUE)
  } else {
    "{}"
  }
  bytes <- charToRaw(enc2utf8(text))
  bytes <- c(bytes, rep(charToRaw(" "), -length(bytes) %% 8L))
  if (length(bytes) > max_header_bytes) {
    abort(
      "value",
      "The names and `metadata` take %.0f bytes, past the format's limit of 100 MB.",
      length(bytes)
    )
  }
  c(as.raw(length(bytes) %/% 256^(0:7) %% 256), bytes)
}

refuse_safetensors <- function(path, format, ...) {
  abort("file", "\"%s\" is not a sound safetensors file: %s.", path, sprintf(format, ...))
}

# The entries, in the order of their data, and the metadata.
read_header <- function(connection, size, path) {
  if (size < 8) {
    refuse_safetensors(path, "it has only %.0f bytes", size)
  }
  length <- sum(as.integer(readBin(connection, "raw", 8L)) * 256^(0:7))
  if (length > min(max_header_bytes, size - 8)) {
    refuse_safetensors(
      path,
      "its header claims %.0f bytes, past the end or the limit of 100 MB",
      length
    )
  }
  fields <- parse_header(readBin(connection, "raw", length), path)
  if (anyDuplicated(names(fields))) {
    refuse_safetensors(path, "it names `%s` twice", names(fields)[[anyDuplicated(names(fields))]])
  }
  metadata <- fields[["__metadata__"]]
  if (
    length(metadata) > 0L && (is.null(names(metadata)) || !all(vapply(metadata, is.character, NA)))
  ) {
    refuse_safetensors(path, "its metadata is not a map of strings")
  }
  fields <- fields[names(fields) != "__metadata__"]
  entries <- structure(
    lapply(seq_along(fields), function(i) checked_entry(fields[[i]], names(fields)[[i]], path)),
    names = names(fields)
  )
  begins <- vapply(entries, `[[`, 0, "begin")
  ends <- begins + vapply(entries, `[[`, 0, "bytes")
  in_order <- order(begins, ends)
  if (any(c(begins[in_order], size - 8 - length) != c(0, ends[in_order]))) {
    refuse_safetensors(path, "its arrays overlap, leave gaps, or do not end where the file does")
  }
  list(entries = entries[in_order], metadata = unlist(metadata))
}

parse_header <- function(bytes, path) {
  text <- if (!any(bytes == 0)) rawToChar(bytes)
  if (is.null(text) || !validUTF8(text) || !identical(bytes[1L], charToRaw("{"))) {
    refuse_safetensors(path, "its header is not a JSON object in UTF-8")
  }
  Encoding(text) <- "UTF-8"
  # The parser recurses, and takes comments, so both are looked for first.
  outline <- charToRaw(gsub("\"(?:[^\"\\\\]++|\\\\.)*+\"", "", text, perl = TRUE, useBytes = TRUE))
  count <- function(characters) {
    outline == charToRaw(characters[[1L]]) | outline == charToRaw(characters[[2L]])
  }
  is_flat <- max(cumsum(count(c("{", "[")) - count(c("}", "]")))) <= 16L &&
    !any(outline == charToRaw("/"))
  fields <- if (is_flat) tryCatch(jsonlite::parse_json(text), error = function(unused) NULL)
  fields %||% refuse_safetensors(path, "its header is not valid JSON")
}

checked_entry <- function(entry, name, path) {
  sizes <- function(field) {
    x <- if (is.list(entry)) entry[[field]]
    if (!is.list(x) || !all(vapply(x, function(n) is_whole(n) && n >= 0, NA))) {
      refuse_safetensors(path, "`%s` lacks a `%s` of whole numbers", name, field)
    }
    as.double(unlist(x))
  }
  shape <- sizes("shape")
  offsets <- sizes("data_offsets")
  dtype <- entry[["dtype"]]
  if (!is.character(dtype) || !dtype %in% names(stored_bits)) {
    abort(
      "file",
      "`%s` in \"%s\" has the dtype %s, which vulkgrad cannot read.",
      name,
      path,
      describe(dtype)
    )
  }
  bytes <- prod(shape) * stored_bits[[dtype]] / 8
  if (length(offsets) != 2L || !isTRUE(diff(offsets) == bytes)) {
    refuse_safetensors(path, "the offsets of `%s` do not span its shape", name)
  }
  if (prod(pmax(shape, 1)) > .Machine$integer.max) {
    abort(
      "memory",
      "`%s` in \"%s\" is %s, past the limit of %d elements.",
      name,
      path,
      format_dim(shape),
      .Machine$integer.max
    )
  }
  list(name = name, dtype = dtype, shape = shape, begin = offsets[[1L]], bytes = bytes)
}
