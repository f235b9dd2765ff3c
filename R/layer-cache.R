#' A cache for generating token by token
#'
#' Keeps the keys and values of the tokens that attention layers have seen. With `cache`, the
#' `$forward()` of a causal [ag_transformer_block()] takes only the new tokens, one or several, and
#' gives what the whole sequence would give for them. Its shapes never change, so under
#' [ag_compile()] one plan serves every position. A step takes time in proportion to `n`.
#'
#' One cache serves a whole model: each attention layer finds its own part, and an [ag_sequential()]
#' passes `cache` on. Only a layer that runs at several depths needs a cache for each of them.
#'
#' With a cache, the keys of a `mask` or a `bias` are all `n` positions. Gradients reach the earlier
#' tokens that ran under the same tape. [saveRDS()] keeps what is cached, for the same model.
#'
#' @section Methods:
#' * `$positions(count = 1, base = 1)`: the positions that the next `count` tokens will have,
#'   counted from `base`, for a table of positions. Call it before the blocks.
#' * `$reset()`: forgets the tokens. The batch may then change. Compiled plans stay, whereas a new
#'   cache needs new ones.
#' * `$length()`: the number of tokens so far.
#'
#' @param n The most tokens that it holds, the prompt included. More are a `vulkgrad_index_error`,
#'   which leaves the cache as it was.
#' @return A cache.
#' @examples
#' model <- ag_eval(ag_module(
#'   function(self, ids, cache = NULL) {
#'     at <- if (is.null(cache)) seq_len(NROW(ids)) else cache$positions(NROW(ids))
#'     self$body$forward(self$tokens$forward(ids) + self$places$forward(at), cache = cache)
#'   },
#'   tokens = ag_embedding(5, 8, base = 1, keep_shape = TRUE),
#'   places = ag_embedding(12, 8, base = 1),
#'   body = ag_sequential(ag_transformer_block(8, 2, causal = TRUE), ag_linear(8, 5))
#' ))
#' cache <- ag_cache(12)
#' following <- ag_compile(function(ids) ag_sample(model$forward(ids, cache)[, nrow(ids), ]))
#' text <- c(3, 1, 4)
#' text <- c(text, as.integer(following(text)))
#' for (i in 1:8) text <- c(text, as.integer(following(matrix(tail(text, 1)))))
#' text
#' cache
#' following
#' @export
ag_cache <- function(n) {
  # No watch looks into this. Its tensors keep their identity, and host calls keep its counts.
  contents <- new.env(parent = emptyenv())
  contents$size <- check_whole(n, "n", max = 2^24)
  contents$entries <- list()
  new_object(
    "ag_cache",
    list(size = contents$size, .contents = contents, .work = new_cache_work(state$recorder))
  )
}

# The layers that own the entries, in order, and the recording that made the cache. A cache that was
# read from a file gives its entries to the layers in the order in which they come.
new_cache_work <- function(recorder = NULL) {
  unsaved(list2env(list(layers = list(), recorder = recorder), parent = emptyenv()))
}

cache_work <- function(cache) {
  if (is.null(member_of(cache, ".work"))) {
    assign(".work", new_cache_work(), cache)
  }
  member_of(cache, ".work")
}

check_cache <- function(cache) {
  if (!inherits(cache, "ag_cache") || !is_own_object(cache)) {
    refuse(cache, "cache", "NULL or a result of ag_cache()", FALSE)
  }
  cache
}

# A cache that a compiled function makes starts anew in each run, so its counts are constants.
has_live_counts <- function(cache) {
  !is.null(state$recorder) && !identical(cache_work(cache)$recorder, state$recorder)
}

with_counts <- function(cache, call) {
  if (has_live_counts(cache)) at_each_run(call) else eval(call, topenv())
}

cache_positions <- function(self, count = 1, base = 1) {
  contents <- .subset2(self, ".contents")
  count <- check_whole(count, "count", min = 0)
  positions <- with_counts(self, call("next_positions", contents, count, check_base(base)))
  if (is_fed(positions)) {
    set_field(positions, "was_vector", TRUE)
  }
  positions
}

reset_cache <- function(self) {
  with_counts(self, call("forget_tokens", .subset2(self, ".contents")))
  invisible(self)
}

cache_length <- function(self) {
  if (has_live_counts(self)) {
    refuse_replay("it reads a cache's length", "A cache's length was read", "Use `$positions()`.")
  }
  tokens_in(.subset2(self, ".contents"))
}

#' @export
`$.ag_cache` <- function(x, name) member_of(x, name)

#' @export
`[[.ag_cache` <- `$.ag_cache`

#' @export
.DollarNames.ag_cache <- function(x, pattern = "") .DollarNames.ag_layer(x, pattern)

#' @export
format.ag_cache <- function(x, ...) {
  contents <- .subset2(x, ".contents")
  layers <- counted(length(contents$entries), "layer")
  sprintf("<ag_cache: %d of %s, in %s>", tokens_in(contents), counted(x$size, "token"), layers)
}

#' @export
print.ag_cache <- function(x, ...) {
  writeLines(format(x))
  invisible(x)
}

# The next five run on the host, in replays too. `x` is the contents, or one layer's entry.

tokens_in <- function(x) x$filled %||% max(0L, vapply(x$entries, tokens_in, 0L))

next_positions <- function(x, count, base = 1L) {
  filled <- tokens_in(x)
  if (count > x$size - filled) {
    abort(
      "index",
      "The cache is too full for %s: it holds %d of its %d. Call `$reset()`, or make a larger one.",
      counted(count, "more token"),
      filled,
      x$size
    )
  }
  filled + base - 1L + seq_len(count)
}

# Where each place gets its value, among the old places, the new tokens and then one of zeros. Free
# places are cleared, since a NaN from before a reset would get past the mask.
place_sources <- function(entry, count) {
  c(seq_len(entry$filled), entry$size + pmin(seq_len(entry$size - entry$filled), count + 1L))
}

# For each place, which of the new tokens goes there: under 1 if it is taken, over `count` if none.
claim_places <- function(entry, count) {
  tokens <- seq_len(entry$size) - entry$filled
  entry$filled <- max(next_positions(entry, count))
  entry$recorded <- NULL
  tokens
}

forget_tokens <- function(contents) {
  for (entry in contents$entries) {
    entry$filled <- 0L
    entry$recorded <- NULL
  }
  0
}

# The layer's part of the cache, ready for keys and values like these.
entry_for <- function(cache, layer, keys, values) {
  contents <- .subset2(cache, ".contents")
  work <- cache_work(cache)
  number <- Position(function(owner) identical(owner, layer), work$layers)
  if (is.na(number)) {
    number <- length(work$layers) + 1L
    work$layers[[number]] <- layer
  }
  if (number > length(contents$entries)) {
    counts <- list(size = contents$size, filled = 0L)
    contents$entries[[number]] <- list2env(counts, parent = emptyenv())
  }
  entry <- contents$entries[[number]]
  fit_store(cache, entry, "keys", keys)
  fit_store(cache, entry, "values", values)
  entry
}

fit_store <- function(cache, entry, name, new) {
  store <- entry[[name]]
  wanted <- replace(dim_of(new), 2L, entry$size)
  if (!is.null(store) && same_extents(dim_of(store), wanted)) {
    if (identical(placement_of(store), placement_of(new))) {
      return()
    }
  }
  if (entry$filled > 0L) {
    abort(
      "shape",
      "The cache holds %s, but was now given %s. Call `$reset()` first.",
      store_title(store),
      store_title(new)
    )
  }
  if (has_live_counts(cache)) {
    note_setting_up()
  }
  zeros <- filled_like(new, 0, wanted)
  if (is.null(store)) entry[[name]] <- zeros else prim_assign(store, zeros)
}

store_title <- function(x) {
  extents <- padded_dim(dim_of(x))
  sprintf(
    "a batch of %d, with %s of width %d in %s on the %s",
    extents[[4L]],
    counted(extents[[3L]], "head"),
    extents[[1L]],
    dtype_of(x),
    toupper(device_of(x))
  )
}

# Adds the keys and values in `heads` to the entry, and attends to all that it then holds.
cached_attention <- function(cache, entry, heads, causal, mask, dropout, bias) {
  q <- heads[[1L]]
  count <- dim_of(q)[[2L]]
  before <- entry$filled
  on.exit(entry$filled <- before)
  sources <- with_counts(cache, call("place_sources", entry, count))
  sources <- prim_convert(sources, device_of(heads[[2L]]), "i32")
  keys <- with_tokens(entry, "keys", heads[[2L]], sources)
  values <- with_tokens(entry, "values", heads[[3L]], sources)
  token <- exact_positions(with_counts(cache, call("claim_places", entry, count)), q, "x")
  if (!is.null(mask)) {
    check_mask(mask)
  }
  first_query <- if (causal) token else ag_where(token <= count, 1, token)
  seen <- seen_from(first_query, mask, score_dim(q, keys, values))
  out <- ag_attention(q, keys, values, NULL, FALSE, seen, dropout, bias)
  prim_assign(entry$keys, keys)
  prim_assign(entry$values, values)
  if (is.null(state$tape)) {
    prim_release(list(keys, values, seen))
  } else {
    entry$recorded <- list(keys = keys, values = values)
  }
  on.exit()
  out
}

# The entry's own tensors are on no tape, so under one the last result takes their place.
with_tokens <- function(entry, name, new, sources) {
  old <- entry$recorded[[name]]
  if (is.null(old) || is.null(state$tape) || !is_on_tape(old, state$tape)) {
    old <- entry[[name]]
  }
  all <- join(list(old, new, filled_like(new, 0, replace(dim_of(new), 2L, 1L))), 2L)
  on.exit(prim_release(all))
  gather(all, 2L, sources)
}
