#' Serve data in batches
#'
#' The data goes to the default device once, if it fits in half of that device's free memory, and
#' batches are then picked there. Otherwise it stays in main memory and each batch is sent.
#'
#' A loader is an environment with:
#' * `$has_next()` and `$next_batch()`, which gives a list of the tensors `x` and `y`.
#' * `$reset()`, which starts again, in a new order if `shuffle` is set.
#' * `$epoch()`, which resets and returns a list of all the batches.
#' * `$n_batches()`, and `$order`, the samples' present order.
#'
#' @param x,y Arrays or tensors of any rank; a vector or factor has one value for each sample.
#'   Factors and integers without `NA` become i32, so that ids stay exact, as do whole numbers too
#'   large for the default dtype. `y` may be `NULL`.
#' @param batch_size The number of samples in a batch.
#' @param shuffle Whether to draw an order with [sample()], now and at each reset.
#' @param col_major Whether samples lie along the last dimension. If `FALSE` they lie along the
#'   first, as in a data frame of numbers. In batches they always lie along the last.
#' @param drop_last Whether to leave out a last batch that is short.
#' @return A loader.
#' @examples
#' loader <- ag_dataloader(iris[1:4], iris$Species, batch_size = 50, col_major = FALSE)
#' loader
#' while (loader$has_next()) print(dim(loader$next_batch()$x))
#' @export
ag_dataloader <- function(
  x,
  y = NULL,
  batch_size = 32,
  shuffle = TRUE,
  col_major = TRUE,
  drop_last = TRUE
) {
  fields <- list(
    batch_size = check_whole(batch_size, "batch_size"),
    shuffle = check_flag(shuffle, "shuffle"),
    drop_last = check_flag(drop_last, "drop_last")
  )
  data <- paired_samples(x, y, check_flag(col_major, "col_major"))
  self <- new_object(
    "ag_dataloader",
    c(
      fields,
      list(n = sample_count(data$x), device = state$device, .data = resident(data, state$device))
    )
  )
  reset_loader(self)
  self
}

sample_count <- function(x) {
  extents <- .Call(C_dim, x, "x")
  extents[[length(extents)]]
}

# A list of tensors, `x` and any `y`, with as many samples each along the last dimension.
paired_samples <- function(x, y, col_major) {
  data <- list(x = samples_last(x, col_major, "x"))
  if (is.null(y)) {
    return(data)
  }
  data$y <- samples_last(y, col_major, "y")
  if (sample_count(data$x) != sample_count(data$y)) {
    given_shape <- function(part) if (is.null(dim(part))) "a vector" else format_dim(dim(part))
    is_turned <- length(dim(x)) == 2L && dim_of(data$x)[[1L]] == sample_count(data$y)
    abort(
      "shape",
      "`x` has %d samples (it is %s) but `y` has %d (it is %s), counting along the %s dimension.%s",
      sample_count(data$x),
      given_shape(x),
      sample_count(data$y),
      given_shape(y),
      if (col_major) "last" else "first",
      if (is_turned) " Should `x` be `t(x)`?" else ""
    )
  }
  data
}

# A list of `x` and `y` on the device. The positions must have been checked.
pick_samples <- function(data, positions, device) {
  batch <- list(x = NULL, y = NULL)
  for (name in names(data)) {
    part <- data[[name]]
    picked <- .Call(C_gather, part, length(dim_of(part)), positions, 1L)
    if (device_of(picked) != device) {
      picked <- .Call(C_convert, picked, device_for_restored(device), NULL, name)
    }
    batch[[name]] <- with_levels_of(picked, part)
  }
  batch
}

samples_last <- function(data, col_major, name) {
  if (is.data.frame(data)) {
    if (col_major) {
      abort(
        "value",
        "`%s` is a data frame, whose samples are rows. Pass `col_major = FALSE`.",
        name
      )
    }
    data <- as.matrix(data)
  }
  rank <- length(dim_of(data, name))
  tensor <- if (is_ag_tensor(data)) {
    ag_detach(data)
  } else {
    .Call(C_convert, data, "cpu", exact_dtype(data), name)
  }
  perm <- if (is_plain_vector(data) || !col_major) c(seq_len(rank)[-1L], 1L) else seq_len(rank)
  turned <- .Call(C_permute, tensor, perm)
  with_levels_of(.Call(C_reshape, turned, dim_of(turned)), data)
}

exact_dtype <- function(data) {
  if (is.factor(data) || (is.integer(data) && !anyNA(data))) {
    return("i32")
  }
  if (!is.double(data) || length(data) == 0L || state$dtype == "f64") {
    return(state$dtype)
  }
  largest <- max(-min(data), max(data))
  needs_integers <- isTRUE(
    largest > switch(state$dtype, f16 = 2048, bf16 = 256, 2^24) && largest <= .Machine$integer.max
  ) &&
    is_whole(data)
  if (needs_integers) "i32" else state$dtype
}

resident <- function(data, device) {
  to_move <- data[vapply(data, device_of, "") != device]
  if (
    length(to_move) == 0L || (device == "gpu" && !fits_on_gpu(vapply(to_move, tensor_bytes, 0)))
  ) {
    return(data)
  }
  lapply(data, ag_to_device, device)
}

fits_on_gpu <- function(bytes) {
  memory <- ag_memory_stats()
  free <- if (is.na(memory$free)) memory$total - memory$used else memory$free + memory$cached
  sum(bytes) <= free / 2 && all(bytes <= ag_device_info()$limits$max_tensor_bytes)
}

refuse_loader_in_recording <- function() {
  if (!is.null(state$recorder)) {
    refuse_replay("it uses a loader", "A loader was used", "Take the batch outside and pass it in.")
  }
}

reset_loader <- function(self) {
  refuse_loader_in_recording()
  self$order <- if (self$shuffle) sample.int(self$n) else seq_len(self$n)
  self$served <- 0L
  invisible(self)
}

batch_count <- function(self) {
  batches <- .subset2(self, "n") / .subset2(self, "batch_size")
  as.integer(if (.subset2(self, "drop_last")) floor(batches) else ceiling(batches))
}

has_next_batch <- function(self) .subset2(self, "served") < batch_count(self)

# The order as an i32 tensor beside the data, sent once for each order.
device_order <- function(self) {
  sent <- .subset2(self, ".sent")
  if (!identical(sent$order, .subset2(self, "order"))) {
    if (length(self$order) != self$n) {
      abort("shape", "`$order` has %d positions for %d samples.", length(self$order), self$n)
    }
    sent <- list(
      order = self$order,
      tensor = checked_ids(self$order, self$.data$x, 1L, self$n, NULL)
    )
    self$.sent <- sent
  }
  sent$tensor
}

next_batch <- function(self) {
  refuse_loader_in_recording()
  if (!has_next_batch(self)) {
    abort("index", "The loader has no more batches. Call `$reset()` to start again.")
  }
  served <- .subset2(self, "served")
  size <- .subset2(self, "batch_size")
  positions <- .Call(
    C_slice,
    device_order(self),
    1L,
    served * size + 1L,
    min(size, .subset2(self, "n") - served * size)
  )
  batch <- pick_samples(.subset2(self, ".data"), positions, .subset2(self, "device"))
  assign("served", served + 1L, self)
  batch
}

all_batches <- function(self) {
  reset_loader(self)
  lapply(seq_len(batch_count(self)), function(unused) next_batch(self))
}

#' @export
print.ag_dataloader <- function(x, ...) {
  cat(sprintf(
    "<ag_dataloader: n=%d, batch_size=%d, %s, shuffle=%s, data on the %s>\n",
    x$n,
    x$batch_size,
    counted(x$n_batches(), "batch", "batches"),
    x$shuffle,
    toupper(device_of(x$.data$x))
  ))
  invisible(x)
}
