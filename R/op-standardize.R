# Batch and group norm. Their statistics are in f32 beside halves.

# The mean, the variance and 1 / sqrt(variance + eps), for each place on the axes from kept[[1]] to
# kept[[2]].
moments_of <- function(x, kept, eps) {
  found <- run_primitive("moments", list(x = x), c(kept, eps))
  list(mean = found[[1L]], variance = found[[2L]], scale = found[[3L]])
}

# A layer may lack either weight, and then has a number in its place.
spread_weight <- function(weight, extents, reshape) {
  if (is_ag_tensor(weight)) reshape(weight, extents) else weight
}

recorded_standardize <- function(x, gamma, beta, form) {
  others <- setdiff(seq_along(dim_of(x)), form$kept[[1L]]:form$kept[[2L]])
  average <- function(x) divided_sum(x, others, prod(dim_of(x)[others]))
  deviation <- x - average(x)
  weight <- function(weight) spread_weight(weight, form$weight_dim, reshape)
  deviation / ag_sqrt(average(deviation * deviation) + form$eps) * weight(gamma) + weight(beta)
}

standardize_rule <- function(g, saved, needs) {
  form <- saved$form
  x <- saved$x
  first_weighted <- min(form$kept[[1L]], which(form$weight_dim > 1L))
  sums <- run_primitive(
    "moments_gradient",
    list(x = x, g = g),
    c(first_weighted, form$kept[[2L]]),
    wide = list(saved$mean, saved$scale)
  )
  values <- c(
    saved[c("x", "mean", "scale")],
    list(gamma = spread_weight(saved$gamma, form$weight_dim, prim_reshape)),
    list(total = sums[[1L]], overlap = sums[[2L]], share = length(saved$mean) / length(x))
  )
  slope <- quote(narrow((g - (total + (x - mean) * scale * overlap) * share) * scale * gamma))
  if (first_weighted < form$kept[[1L]]) {
    # A group's channels differ in their weights.
    weighted <- lapply(sums, function(sum) prim_map(quote(sum * gamma), c(values, sum = sum)))
    values[c("total", "overlap")] <- lapply(weighted, sum_along, first_weighted)
    slope <- quote(narrow((g * gamma - (total + (x - mean) * scale * overlap) * share) * scale))
  }
  of_weight <- function(sum, extents) {
    prim_reshape(sum_along(sum, which(padded_dim(form$weight_dim) == 1L)), extents)
  }
  list(
    if (needs[[1L]]) prim_map_gradient(slope, values, g),
    if (needs[[2L]]) of_weight(sums[[2L]], dim_of(saved$gamma)),
    if (needs[[3L]]) of_weight(sums[[1L]], dim_of(saved$beta))
  )
}

standardizing_formula <- quote(narrow((x - mean) * scale * gamma + beta))

# `moments` are those of `x`. `form` has the `kept` and `eps` that they were found with, and
# `weight_dim`, the extents with which gamma and beta broadcast against `x`.
standardize <- define_op(
  "standardize",
  function(x, gamma, beta, moments, form) {
    weights <- list(gamma = gamma, beta = beta)
    weights <- lapply(weights, spread_weight, form$weight_dim, prim_reshape)
    prim_map(standardizing_formula, c(list(x = x), moments, weights))
  },
  inputs = list(x, gamma, beta),
  saves = c(list(x = x, gamma = gamma, beta = beta, form = form), moments[c("mean", "scale")]),
  rule = function(g, saved, needs) {
    is_tensor <- vapply(saved[1:3], is_ag_tensor, NA)
    twin <- function(...) {
      do.call(recorded_standardize, c(replace(saved[1:3], is_tensor, list(...)), saved["form"]))
    }
    found <- through_twin(saved[1:3][is_tensor], widened(g), needs[is_tensor], twin)
    replace(vector("list", 3L), is_tensor, found)
  },
  fused = standardize_rule
)

# For a layer with the fields `gamma`, `beta` and `eps`. Gives the result and the moments.
standardized_by <- function(layer, x, kept, weight_dim) {
  form <- list(kept = kept, weight_dim = weight_dim, eps = .subset2(layer, "eps"))
  gamma <- .subset2(layer, "gamma")
  if (!is.null(gamma) && dtype_of(x) != dtype_of(gamma)) {
    x <- widened(x)
  }
  moments <- moments_of(x, kept, form$eps)
  list(standardize(x, gamma %||% 1, .subset2(layer, "beta") %||% 0, moments, form), moments)
}
