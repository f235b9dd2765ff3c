#' Predict with a model
#'
#' Runs a model in evaluation mode, with no tape, a batch at a time. Afterwards the model has the
#' mode that it had. For many calls, [ag_inference()] is quicker.
#'
#' @param object A layer. Wrap a list or environment of your own in [ag_sequential()].
#' @param x An array or a tensor, with the samples along the last dimension. A plain vector is one
#'   sample, and so is a matrix that is given to a model for sequences of features. Or a list of
#'   inputs, which reaches `$forward()` as one list; as in [ag_fit()], a vector or a factor in it
#'   has one value for each sample.
#' @param batch_size How many samples to run at once.
#' @param ... `x` may be given as `newdata` or `new_data`.
#' @return An array, or a list of arrays if the model gives a list.
#' @examples
#' model <- ag_sequential(ag_linear(3, 8, "relu"), ag_dropout(0.5), ag_linear(8, 1))
#' predict(model, matrix(rnorm(15), 3))
#' @export
predict.ag_layer <- function(object, x, batch_size = 256, ...) {
  if (missing(x)) {
    x <- new_data_in(...)
  }
  note_prediction(x)
  batch_size <- check_whole(batch_size, "batch_size")
  placement <- model_placement(object)
  layers <- layers_within(object, all_sublayers)
  intake <- intake_of(object, placement, layers)
  with_placement(
    placement,
    with_mode(object, FALSE, layers = layers, {
      forward <- member_of(object, "forward")
      ag_no_grad(run_in_batches(forward, x, batch_size, intake, freeing_forward(object)))
    })
  )
}

# The names that other methods of predict() use.
new_data_in <- function(..., newdata = NULL, new_data = NULL) {
  newdata %||% new_data %||% abort("value", "Give predict() the data, after the model.")
}

sequence_layers <- c(
  "ag_lstm", "ag_gru", "ag_multihead_attention", "ag_temporal_conv", "ag_temporal_conv_transpose",
  "ag_temporal_pool"
)

# How a model takes its input: as tensors placed like `like`, which have a batch from `least_rank`
# dimensions on.
intake_of <- function(model, placement, layers = layers_within(model, all_sublayers)) {
  has <- function(classes) any(vapply(layers, inherits, NA, classes))
  takes_ids <- has("ag_embedding")
  # Halves would round ids.
  dtype <- if (takes_ids && placement[[2L]] %in% half_dtypes) "f32" else placement[[2L]]
  if (any(vapply(layers, takes_onnx_integers, NA))) {
    dtype <- with_placement(placement, dtype_for_type("I64"))
  }
  takes_sequences <- !takes_ids && has(sequence_layers)
  list(like = .Call(C_fill, 1L, placement[[1L]], dtype, 0), least_rank = 2L + takes_sequences)
}

check_samples <- function(x) {
  if (is.data.frame(x)) {
    abort("type", "`x` is a data frame, but samples must be columns. Pass `t(x)`, or use ag_mlp().")
  }
  x
}

batch_of <- function(x, first, count, like) {
  if (is.list(x)) {
    return(map_parts(x, function(part) {
      ag_to_device(batch_of(part, first, count, like), device_of(like))
    }))
  }
  if (is.environment(x) || is.factor(x)) {
    whole <- if (is.factor(x)) ag_tensor(x, device_of(like)) else x
    return(with_levels_of(.Call(C_slice, whole, length(dim_of(whole)), first, count), whole))
  }
  .Call(C_upload_samples, x, first, count, like)
}

# Results wait on the device until they are this many elements, so that there are few reads.
max_waiting_elements <- 2^22

run_in_batches <- function(forward, x, batch_size, intake, forward_of_many = forward) {
  if (is.list(x)) {
    x <- paired_samples(check_samples(x), NULL, TRUE)$x
  }
  extents <- .Call(C_dim, first_part(x), "x")
  count <- extents[[length(extents)]]
  if (count <= batch_size || (length(extents) < intake$least_rank && !is.list(x))) {
    return(read_output(run_batch(forward, x, 1L, count, intake$like)))
  }
  done <- waiting <- list()
  elements <- 0
  for (first in seq.int(1L, count, batch_size)) {
    out <- run_batch(forward_of_many, x, first, min(batch_size, count - first + 1L), intake$like)
    waiting[[length(waiting) + 1L]] <- out
    elements <- elements + sum(lengths(unlist(list(out))))
    if (elements > max_waiting_elements || count - first < batch_size) {
      done[[length(done) + 1L]] <- read_output(join_outputs(waiting))
      waiting <- list()
      elements <- 0
    }
  }
  join_outputs(done)
}

run_batch <- function(forward, x, first, count, like) {
  batch <- batch_of(x, first, count, like)
  out <- forward(batch)
  if (is.environment(out) && is.environment(batch) && !identical(out, batch)) {
    .Call(C_release, batch)
  }
  out
}

read_output <- function(out) {
  if (is.environment(out)) {
    .Call(C_read, out)
  } else if (is.list(out)) {
    lapply(out, read_output)
  } else {
    out
  }
}

# Joins batches of tensors, of arrays, or of lists of those, along their last dimension.
join_outputs <- function(outputs) {
  first <- outputs[[1L]]
  if (length(outputs) == 1L) {
    return(first)
  }
  if (is.list(first)) {
    parts <- lapply(seq_along(first), function(i) join_outputs(lapply(outputs, `[[`, i)))
    return(structure(parts, names = names(first)))
  }
  extents <- dim_of(first, "the model's output")
  rank <- length(extents)
  if (is.environment(first)) {
    return(.Call(C_concatenate, outputs, rank))
  }
  extents[[rank]] <- sum(vapply(outputs, function(out) dim_of(out)[[rank]], 0L))
  are_doubles <- all(vapply(outputs, is.double, NA))
  joined <- if (are_doubles) .Call(C_join_doubles, outputs) else unlist(outputs)
  dim(joined) <- extents
  joined
}
