check_path <- function(path, name = "path") {
  if (!is.character(path) || !is_single(path) || !nzchar(path)) {
    refuse(path, name, "one file name", is.character(path))
  }
  path.expand(path)
}

# The full path, which no connection can take for a URL or for standard input.
existing_file <- function(path) {
  path <- check_path(path)
  if (!file.exists(path) || dir.exists(path)) {
    abort("file", "There is no file at \"%s\".", path)
  }
  if (file.access(path, 4L) != 0L) {
    abort("file", "\"%s\" may not be read.", path)
  }
  normalizePath(path)
}

check_writable <- function(path, name = "path") {
  path <- check_path(path, name)
  folder <- dirname(path)
  if (dir.exists(path) || !dir.exists(folder) || file.access(folder, 2L) != 0L) {
    abort(
      "file",
      "Cannot write \"%s\": it must name a file in a folder that exists and may be written.",
      path
    )
  }
  if (file.exists(path)) normalizePath(path) else file.path(normalizePath(folder), basename(path))
}

# Writes a list of raw vectors beside `path` and then renames the file, so that a failure leaves an
# earlier file whole.
write_atomically <- function(parts, path) {
  target <- check_writable(path)
  force(parts)
  temporary <- tempfile(".vulkgrad-", dirname(target))
  on.exit(unlink(temporary, expand = FALSE))
  problem <- tryCatch(
    {
      write_parts(parts, temporary)
      if (file.exists(target)) {
        Sys.chmod(temporary, file.mode(target), use_umask = FALSE)
      }
      if (!identical(file.size(temporary), sum(as.double(lengths(parts))))) {
        "only a part was written; the disk may be full"
      } else if (!file.rename(temporary, target)) {
        "it could not be put in place"
      }
    },
    warning = conditionMessage,
    error = conditionMessage
  )
  if (!is.null(problem)) {
    abort("file", "Cannot write \"%s\": %s. Any earlier file is unchanged.", path, problem)
  }
  invisible(path)
}

write_parts <- function(parts, path) {
  connection <- file(path, "wb", raw = TRUE)
  on.exit(close(connection))
  for (part in parts) {
    writeBin(part, connection)
  }
}

# A container is an RDS file, then a mark and its checksum. readRDS() ignores those two.
checksum_mark <- charToRaw("vulkgrad md5 ")

checksum_of <- function(bytes) charToRaw(cli::hash_raw_md5(bytes))

write_rds <- function(x, path) {
  bytes <- serialize(x, NULL)
  write_atomically(list(bytes, checksum_mark, checksum_of(bytes)), path)
}

# A file with neither the mark nor the checksum is of version 1, or was written again by the user.
is_damaged <- function(file) {
  connection <- file(file, "rb", raw = TRUE)
  on.exit(close(connection))
  bytes <- readBin(connection, "raw", max(0, file.size(file) - length(checksum_mark) - 32))
  is_marked <- identical(readBin(connection, "raw", length(checksum_mark)), checksum_mark)
  is_marked != identical(readBin(connection, "raw", 32L), checksum_of(bytes))
}

# `versions` has the newest version of each format that is taken, and `what` completes "is not".
read_container <- function(path, versions, what) {
  file <- existing_file(path)
  x <- if (!is_damaged(file)) {
    tryCatch(suppressWarnings(readRDS(file)), error = function(unused) NULL)
  }
  format <- if (is.list(x)) .subset2(x, "format")
  if (!is.character(format) || !isTRUE(format %in% names(versions))) {
    abort("file", "\"%s\" is not %s, or is damaged.", path, what)
  }
  if (!is.numeric(x$version) || !isTRUE(x$version <= versions[[format]])) {
    abort(
      "file",
      "\"%s\" is a container of version %s, but this vulkgrad reads up to %d. Update vulkgrad.",
      path,
      describe(x$version),
      versions[[format]]
    )
  }
  x
}
