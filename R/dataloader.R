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
#' [ag_fit()] takes one in place of `x` and `y`.
#'
#' @param x,y Arrays or tensors of any rank; a vector or factor has one value for each sample.
#'   Factors and integers without `NA` become i32, so that ids stay exact, as do whole numbers too
#'   large for the default dtype. `y` may be `NULL`. Either may be a list of such parts.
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
  data <- paired_samples(x, y, check_flag(col_major, "col_major"), first_device_for(list(x, y)))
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
      tensor = checked_ids(self$order, first_part(self$.data), 1L, self$n, NULL)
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
    toupper(device_of(first_part(x$.data)))
  ))
  invisible(x)
}
