# Batches that a function yields. Only the present one is held. Nothing here waits for the device,
# so the next batch is made and sent while it works on this one.

is_loader <- function(x) {
  is_method <- function(name) is.function(member_of(x, name))
  (is.environment(x) || has_parts(x)) &&
    all(vapply(c("reset", "has_next", "next_batch"), is_method, NA))
}

# One of ours whose methods nobody has replaced. Its samples are used as arrays are.
is_stock_loader <- function(x) {
  inherits(x, "ag_dataloader") && is_own_object(x) && !any(method_names(x) %in% names(x))
}

required_arguments <- function(fn) {
  formals <- formals(args(fn))
  sum(vapply(formals, function(x) is.name(x) && !nzchar(x), NA) & names(formals) != "...")
}

# `name` is the argument that gave it, and `limit` the most batches in a pass.
new_stream <- function(source, name, limit = Inf) {
  is_numbered <- !is.function(source) || required_arguments(source) > 0L
  yield <- if (!is.function(source)) {
    function(number) {
      if (number == 1L) source$reset()
      if (source$has_next()) source$next_batch()
    }
  } else if (is_numbered) {
    source
  } else {
    # The last pass may have ended at its limit, just before the function's NULL.
    function(number) source() %||% if (number == 1L) source()
  }
  fields <- list(yield = yield, is_numbered = is_numbered, name = name, limit = limit)
  list2env(fields, parent = emptyenv())
}

is_streamed <- function(samples) !is.null(samples$stream)

# Samples on the default device, or NULL at the end of a pass.
draw_batch <- function(stream, number) {
  given <- if (number <= stream$limit) stream$yield(number)
  if (is.null(given)) {
    if (number == 1L) {
      abort("value", "`%s` gave no batch. After its NULL it must start again.", stream$name)
    }
    return(NULL)
  }
  if (!has_parts(given)) {
    given <- list(x = given)
  }
  if (!length(given) %in% 1:3) {
    abort("value", "`%s` must give `list(x, y)` or NULL, not %s.", stream$name, describe(given))
  }
  batch <- map_parts(checked_samples(by_role(given), state$device), ag_to_device, state$device)
  if (!is.null(stream$model_batch)) {
    what <- sprintf("Batch %d of `%s`", number, stream$name)
    batch <- arranged_like(batch, stream$model_batch, what)
    if (stream$name == "x" && is.null(batch$weights) != is.null(stream$model_batch$weights)) {
      abort("value", "%s must have `weights` exactly if the first has them.", what)
    }
  }
  batch
}

# The first batch stands for the data in all that is decided once. It stays for the first pass.
peek_at <- function(samples) {
  stream <- samples$stream
  stream$peeked <- draw_batch(stream, 1L)
  samples$data <- stream$model_batch <- own_tensors(stream$peeked)
  samples$positions <- seq_len(sample_count(samples$data))
  samples
}

# Calls `visit(batch, size)` for each batch of a pass.
for_each_drawn_batch <- function(stream, visit) {
  number <- 1L
  count <- 0
  while (!is.null(batch <- stream$peeked %||% draw_batch(stream, number))) {
    size <- sample_count(batch)
    visit(batch, size)
    stream$peeked <- NULL
    prim_release(batch)
    number <- number + 1L
    count <- count + size
  }
  stream$count <- count
}

# After a pass that failed on its way.
rewind_stream <- function(stream) {
  if (is.null(stream$peeked) && !stream$is_numbered && stream$limit == Inf) {
    while (!is.null(stream$yield(2L))) next
  }
}
