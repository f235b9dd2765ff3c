# Cases and base R references for the ops that work along a dimension, and for ag_einsum().

# `fn` maps each line along the axis to a vector.
on_lines <- function(x, along, fn) {
  others <- seq_along(dim(x))[-along]
  lines <- apply(x, others, fn)
  extents <- c(length(lines) / prod(dim(x)[others]), dim(x)[others])
  aperm(array(lines, extents), order(c(along, others)))
}

# An index matrix for the elements that `index` names.
named_elements <- function(index, along) {
  places <- arrayInd(seq_along(index), dim(index))
  places[, along] <- index
  places
}

scatter_reference <- function(x, index, src, along) {
  to <- named_elements(index, along)
  values <- src[arrayInd(seq_along(index), dim(index))]
  for (i in seq_along(values)) {
    x[to[i, , drop = FALSE]] <- x[to[i, , drop = FALSE]] + values[[i]]
  }
  x
}

# One term for each combination of all the letters.
einsum_reference <- function(inputs, output, operands) {
  inputs <- strsplit(inputs, "")
  output <- strsplit(output, "")[[1]]
  extents <- unlist(Map(function(l, x) stats::setNames(dim(x)[seq_along(l)], l), inputs, operands))
  grid <- as.matrix(expand.grid(lapply(extents[unique(names(extents))], seq_len)))
  place <- function(l) {
    1 + c((grid[, l, drop = FALSE] - 1) %*% cumprod(c(1, extents[l]))[seq_along(l)])
  }
  terms <- Reduce(`*`, Map(function(l, x) x[place(l)], inputs, operands))
  shape <- unname(c(extents[output], 1, 1)[seq_len(max(2, length(output)))])
  array(rowsum(terms, place(output)), shape)
}

line_cases <- function() {
  cube <- list(normal(3, 5, 2))
  # Apart by more than any dtype's rounding.
  distinct <- list(array(sample(70) / 16 - 2, c(2, 35)))
  factors <- list(replace(between(0.6, 1.4, 3, 5, 2), c(4, 10, 17, 30), 0))
  index <- array(sample(5, 28, replace = TRUE), c(2, 7, 2))
  list(
    op_case(function(x) ag_cumsum(x, 2), cube, function(x) on_lines(x, 2, cumsum)),
    op_case(function(x) ag_cumprod(x, 2), factors, function(x) on_lines(x, 2, cumprod)),
    op_case(function(x) ag_cumprod(x), list(between(0.9, 1.1, 37, 2)), \(x) apply(x, 2, cumprod)),
    op_case(function(x) ag_cummax(x, 2), distinct, function(x) on_lines(x, 2, cummax)),
    op_case(function(x) ag_cummin(x), distinct, function(x) on_lines(x, 1, cummin)),
    op_case(function(x) ag_prod(x, dim = 2), factors, function(x) reduce_along(x, c(1, 3), prod)),
    op_case(function(x) ag_sort(x, 2), distinct, function(x) on_lines(x, 2, sort)),
    op_case(function(x) rev(sort(x)), distinct, function(x) matrix(rev(sort(x)))),
    op_case(
      function(x) ag_argsort(x, 2, TRUE),
      distinct,
      function(x) on_lines(-x, 2, order),
      gradient = FALSE
    ),
    op_case(function(x) ag_topk(x, 3, 2)$values, distinct, \(x) -on_lines(-x, 2, sort)[, 1:3]),
    op_case(function(x) ag_gather(x, index, 2), cube, function(x) {
      array(x[named_elements(index, 2)], dim(index))
    }),
    op_case(function(x) ag_gather(x, c(5, 1, 5), 2), cube, function(x) x[, c(5, 1, 5), ]),
    op_case(
      function(x, src) ag_scatter_add(x, index, src, 2),
      c(cube, list(normal(3, 7, 2))),
      function(x, src) scatter_reference(x, index, src, 2)
    ),
    op_case(
      function(x, src) ag_scatter_add(x, c(2, 1, 2), src, 2),
      list(normal(3, 4), normal(3, 3)),
      function(x, src) x + src %*% diag(4)[c(2, 1, 2), ]
    ),
    op_case(function(x) ag_pad(x, 1, c(0, 2), 3), distinct, function(x) rbind(3, cbind(x, 3, 3))),
    op_case(function(x) ag_pad(x, c(2, 1), 1, mode = "reflect"), cube, function(x) {
      x[c(3, 2, 1:3, 2), c(2, 1:5), ]
    }),
    op_case(function(x) ag_pad(x, 2, 1, mode = "replicate"), cube, \(x) x[c(1, 1, 1:3, 3), , ]),
    op_case(function(x) ag_pad(x, 1, 4, mode = "circular"), cube, \(x) x[c(3, 1:3, 1:3, 1), , ])
  )
}

einsum_cases <- function() {
  list(
    op_case(function(a, b) ag_einsum("ij,jk", a, b), list(normal(3, 4), normal(4, 2)), `%*%`),
    op_case(function(a) ag_einsum("ii", a), list(normal(3, 3)), function(a) matrix(sum(diag(a)))),
    op_case(
      function(a, b, v) ag_einsum("jib,jkb,k->bi", a, b, v),
      list(normal(3, 4, 2), normal(3, 5, 2), normal(5, 1)),
      function(...) einsum_reference(c("jib", "jkb", "k"), "bi", list(...))
    ),
    op_case(
      function(a, b) ag_einsum("ij...,jk...", a, b),
      list(normal(2, 3, 1, 2), normal(3, 2, 3)),
      batched_product
    )
  )
}
