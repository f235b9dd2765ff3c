# The `$forward()` of an ag_sequential(). Each further argument goes to the layers that have one of
# its name, so that a chain of blocks takes a mask, a memory and a cache as one block does.
chain_forward <- function(self, x, ...) {
  if (...length() == 0L) {
    return(sequential_forward(self, x))
  }
  given <- list(...)
  if (!all(nzchar(names(given) %||% ""))) {
    abort("value", "A chain passes further arguments on by name, so each needs one.")
  }
  layers <- member_of(self, "layers")
  taken <- lapply(layers, function(layer) intersect(names(given), further_arguments(layer)))
  for (name in setdiff(names(given), unlist(taken))) {
    abort("value", "No layer of this chain takes `%s`.", name)
  }
  if (!is.null(given[["cache"]])) {
    refuse_repeats(layers[vapply(taken, is.element, NA, el = "cache")])
  }
  for (i in seq_along(layers)) {
    forward <- if (is.function(layers[[i]])) layers[[i]] else member_of(layers[[i]], "forward")
    x <- call_with(forward, c(list(x), given[taken[[i]]]))
  }
  x
}

# The names of the arguments that a layer or a function takes after its input.
further_arguments <- function(layer) {
  is_stock <- is.environment(layer) && is.null(.subset2(layer, "forward"))
  if (is_stock && inherits(layer, "ag_sequential")) {
    return(unlist(lapply(member_of(layer, "layers"), further_arguments)))
  }
  if (is_stock && inherits(layer, "ag_module")) {
    return(names(formals(member_of(layer, ".forward")))[-(1:2)])
  }
  names(formals(if (is.function(layer)) layer else member_of(layer, "forward")))[-1L]
}

refuse_repeats <- function(layers) {
  if (anyDuplicated(Filter(is.environment, layers))) {
    abort("value", "This chain runs one layer several times, which needs a cache for each time.")
  }
}

# Whether it runs its layers in turn: its `$forward` may be replaced.
is_plain_chain <- function(model) {
  inherits(model, "ag_sequential") && is.null(.subset2(model, "forward"))
}

# The layers of a model, through the chains within it that it `opens()`.
chain_of <- function(model, opens = function(layer) inherits(layer, "ag_sequential")) {
  if (!opens(model)) {
    return(list(model))
  }
  c(list(), do.call(c, lapply(unname(member_of(model, "layers")), chain_of, opens)))
}

# These keep neither their input nor their result.
forgetful_layers <- c(
  "ag_linear", "ag_conv", "ag_conv_transpose", "ag_temporal_conv", "ag_batch_norm",
  "ag_group_norm", "ag_layer_norm", "ag_activation", "ag_pool", "ag_flatten", "ag_dropout"
)

# A model's `$forward()` for use with no tape. What passes between those layers is freed at once.
freeing_forward <- function(model) {
  links <- chain_of(model, is_plain_chain)
  forgets <- vapply(links, is_stock, NA, forgetful_layers)
  forwards <- lapply(links, function(link) {
    if (is.function(link)) link else member_of(link, "forward")
  })
  function(x) {
    is_ours <- FALSE
    for (i in seq_along(links)) {
      out <- forwards[[i]](x)
      is_new <- forgets[[i]] && !identical(out, x)
      if (is_ours && is_new) prim_release(x)
      is_ours <- is_new || (is_ours && forgets[[i]])
      x <- out
    }
    x
  }
}
