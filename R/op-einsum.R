#' Sums of products, in Einstein's notation
#'
#' Each operand has a letter for each of its dimensions, in R's order. Dimensions with one letter
#' must have one extent, and are walked together. The result has the letters after `->`, and all
#' others are summed over. Operands are multiplied two at a time, the cheapest pair first.
#'
#' * Without `->`, the result has the letters that occur once, in alphabetical order with capitals
#'   first.
#' * Last extents of 1 need no letter, so a single column takes one, and a single number none.
#' * `...` stands for the dimensions that have no letter. These broadcast, lined up from the first.
#'   Without `->` they come last in the result, or first if an operand's letters follow them.
#'
#' @param equation A string such as `"ij,jk->ik"`. Spaces are ignored.
#' @param ... Tensors or arrays, one for each group of letters before `->`.
#' @return A tensor. With one letter it is a column, and with none it is 1 x 1.
#' @examples
#' a <- matrix(1:4, 2)
#' ag_einsum("ij,jk->ik", a, a)
#' ag_einsum("ii", a) # the trace
#' ag_einsum("i,ij,j", c(1, -1), a, c(2, 1))
#' dim(ag_einsum("ij...,kj...->ik...", ag_ones(c(2, 3, 5)), ag_ones(c(4, 3, 5))))
#' @export
ag_einsum <- function(equation, ...) {
  operands <- list(...)
  names(operands) <- sprintf("..%d", seq_along(operands))
  parsed <- parse_einsum(equation, Map(dim_of, operands, names(operands)))
  extents <- parsed$extents
  terms <- Map(first_term, placed_together(operands), parsed$inputs, parsed$shapes)
  kept_beside <- function(taken) c(parsed$output, unlist(lapply(terms[-taken], `[[`, "labels")))
  for (i in seq_along(terms)) {
    terms[[i]] <- summed_term(terms[[i]], kept_beside(i), extents)
  }
  while (length(terms) > 1L) {
    pair <- cheapest_pair(lapply(terms, `[[`, "labels"), extents)
    product <- contracted(terms[[pair[[1L]]]], terms[[pair[[2L]]]], kept_beside(pair), extents)
    terms <- c(terms[-pair], list(product))
  }
  last <- terms[[1L]]
  values <- grouped(last, as.list(intersect(parsed$output, last$labels)), extents)
  reshape(values, padded_dim(unname(extents[parsed$output]), max(length(parsed$output), 2L)))
}

# A term has `labels`, all different, and `values` whose elements are in the order of an array with
# those dimensions. The tensor's own shape is free, as a term may have more than six. Extents of 1
# have no label, which is what makes them broadcast.
first_term <- function(values, labels, shape) {
  strides <- cumprod(c(1, shape))[seq_along(shape)]
  distinct <- unique(labels[shape != 1L])
  if (length(distinct) < sum(shape != 1L)) {
    diagonal <- 1
    for (label in distinct) {
      steps <- seq_len(shape[[match(label, labels)]]) - 1
      diagonal <- outer(diagonal, steps * sum(strides[labels == label]), `+`)
    }
    values <- gather(values, 0L, as.integer(diagonal))
  }
  list(values = values, labels = distinct)
}

# A term's values with one dimension for each group of labels.
grouped <- function(term, groups, extents) {
  wanted <- unlist(groups)
  values <- term$values
  labels <- term$labels
  if (length(labels) > 6L) {
    # Too many for one permutation, so each in turn goes to the end.
    for (label in wanted) {
      at <- match(label, labels)
      around <- list(labels[seq_len(at - 1L)], label, labels[-seq_len(at)])
      values <- permute(shaped_as(values, around, extents), c(1L, 3L, 2L))
      labels <- c(labels[-at], label)
    }
  } else if (any(wanted != labels)) {
    values <- permute(shaped_as(values, as.list(labels), extents), match(wanted, labels))
  }
  shaped_as(values, groups, extents)
}

# A reshape would copy a permuted view, which a product can read as it is.
shaped_as <- function(values, groups, extents) {
  shape <- vapply(groups, function(group) prod(extents[group]), 0)
  if (all(padded_dim(shape) == padded_dim(dim_of(values)))) {
    return(values)
  }
  reshape(values, padded_dim(shape, max(length(shape), 2L)))
}

summed_term <- function(term, kept, extents) {
  is_kept <- term$labels %in% kept
  if (all(is_kept)) {
    return(term)
  }
  values <- shaped_as(term$values, as.list(term$labels), extents)
  list(values = ag_sum(values, along = which(!is_kept)), labels = term$labels[is_kept])
}

# The pair whose product takes the fewest steps. Those that share no label come last.
cheapest_pair <- function(labels, extents) {
  pairs <- utils::combn(length(labels), 2L, simplify = FALSE)
  met <- lapply(pairs, function(pair) unlist(labels[pair]))
  is_outer <- vapply(met, anyDuplicated, 0L) == 0L
  pairs[[order(is_outer, vapply(met, function(both) prod(extents[unique(both)]), 0))[[1L]]]]
}

contracted <- function(a, b, kept, extents) {
  shared <- intersect(a$labels, b$labels)
  batch <- intersect(shared, kept)
  summed <- setdiff(shared, kept)
  rows <- setdiff(a$labels, shared)
  columns <- setdiff(b$labels, shared)
  # A batch of 1 x 1 products is slow, but only a product keeps the terms of halves in f32.
  is_dots <- length(batch) > 0L && length(c(rows, columns)) == 0L
  if (is_dots && length(shared) <= 6L && !is_half(a$values)) {
    each <- as.list(a$labels)
    values <- ag_mul(grouped(a, each, extents), grouped(b, each, extents))
    return(summed_term(list(values = values, labels = a$labels), kept, extents))
  }
  multiply <- if (length(summed) == 0L) ag_mul else ag_matmul
  values <- multiply(
    grouped(a, list(rows, summed, batch), extents),
    grouped(b, list(summed, columns, batch), extents)
  )
  list(values = values, labels = c(rows, columns, batch))
}
