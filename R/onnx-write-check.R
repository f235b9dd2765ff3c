# Reads a file back before it is put in place, since a model may take another branch for a batch
# size that was not traced. `batches` are lists of inputs.
check_read_back <- function(parts, run, batches, double) {
  file <- tempfile()
  on.exit(unlink(file))
  write_parts(parts, file)
  written <- ag_read_onnx(file, dtype = if (double && state$dtype == "f64") "f64" else "f32")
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

is_near_result <- function(found, wanted, tolerance) {
  found <- as.double(read_data(found))
  wanted <- as.double(read_data(wanted))
  is_finite <- is.finite(wanted)
  length(found) == length(wanted) &&
    isTRUE(all(is.na(found) == is.na(wanted), (found == wanted)[is.infinite(wanted)])) &&
    sum(abs(found - wanted)[is_finite]) <= tolerance * sum(abs(wanted[is_finite]) + tolerance)
}
