# Reads a file back before it is put in place, since a model may take another branch for a batch
# size that was not traced. `batches` are lists of inputs.
check_read_back <- function(parts, run, batches, double) {
  written <- read_back(parts, if (double && state$dtype == "f64") "f64" else "f32", state$device)
  # This looks for another computation, and must let rounding pass.
  tolerance <- if (state$dtype %in% half_dtypes) 0.2 else 0.01
  for (inputs in batches) {
    # A model that takes no such batch has no results for the file to differ from.
    wanted <- tryCatch(run(inputs), error = function(unused) NULL)
    found <- if (!is.null(wanted)) parts_in(written$forward(lapply(inputs, prim_convert)))
    if (!all(unlist(Map(is_near_result, found, wanted, tolerance)))) {
      refuse_to_write(
        "the file gives other results than the model for an input of %s. %s%s",
        format_dim(dim_of(inputs[[1L]])),
        "Does it treat that size apart",
        if (state$dtype == "f64" && !double) ", or need `double = TRUE`" else ", or keep a state"
      )
    }
  }
}

read_back <- function(parts, dtype, device = "cpu") {
  file <- tempfile()
  on.exit(unlink(file))
  write_parts(parts, file)
  ag_read_onnx(file, device = device, dtype = dtype)
}

# Batches of one, of two, and of as many as take little time. `trace` is of the first traced batch.
batches_for_check <- function(inputs, types, trace) {
  extents <- unlist(lapply(trace$steps, `[[`, "extents"), FALSE)
  per_sample <- sum(
    vapply(extents, prod, 0) / traced_batches[[1L]],
    vapply(inputs, length, 0) / sample_count(inputs)
  )
  batches <- lapply(c(1, 2, max(9, min(259, 2^18 %/% per_sample))), batch_for_tracing, inputs)
  # Zeros, or copies of one sample, would hide most differences.
  is_dull <- function(x) sample_count(x) == 1L || length(unique(as.double(x))) == 1L
  is_varied <- vapply(inputs, is_dull, NA) & types != "i32"
  varied <- function(x) x + array(sin(seq_len(length(x)))^2, dim_of(x))
  with_variety <- function(batch) replace(batch, is_varied, lapply(batch[is_varied], varied))
  c(batches, if (any(is_varied)) lapply(batches, with_variety))
}

is_near_result <- function(found, wanted, tolerance) {
  found <- as.double(found)
  wanted <- as.double(wanted)
  is_finite <- is.finite(wanted)
  length(found) == length(wanted) &&
    isTRUE(all(is.na(found) == is.na(wanted), (found == wanted)[is.infinite(wanted)])) &&
    sum(abs(found - wanted)[is_finite]) <= tolerance * sum(abs(wanted[is_finite]) + tolerance)
}
