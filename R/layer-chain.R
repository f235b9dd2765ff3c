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
