# A weight for each sample, with any loss.

# A row, which is never of halves.
sample_weights <- function(weights, count, device) {
  values <- if (is_ag_tensor(weights)) read_data(weights) else weights
  if (!is.numeric(values) || !all(is.finite(values) & values >= 0)) {
    refuse(weights, "weights", "finite numbers, none negative", is.numeric(values))
  }
  if (length(values) != count) {
    abort("shape", "`weights` has %.0f numbers, but there are %d samples.", length(values), count)
  }
  prim_convert(matrix(as.double(values), 1L), device, total_dtype(), "weights")
}

# NULL if it is not known.
mean_weight <- function(samples) {
  if (is_streamed(samples)) {
    return(NULL)
  }
  average <- mean(read_data(samples$data$weights)[samples$positions])
  if (average == 0) {
    abort("value", "The `weights` of the training samples are all 0.")
  }
  average
}

# Some of the `size` samples of a batch. What is not of the samples, such as a penalty, stays whole.
some_samples <- function(parts, first, count, size) {
  map_parts(parts, function(part) {
    if (!has_samples_last(part, size)) {
      return(part)
    }
    each <- sample_count(part) %/% size
    with_levels_of(slice(part, length(dim_of(part)), (first - 1L) * each + 1L, count * each), part)
  })
}

# The ways to a row with each sample's loss. The last works for any loss, at a call for each sample.
sample_losses <- list(
  as_given = function(loss, out, y, size) by_sample(loss(out, y), size, ag_mean),
  mean_of_terms = function(loss, out, y, size) {
    by_sample(loss(out, y, reduction = "none"), size, ag_mean)
  },
  sum_of_terms = function(loss, out, y, size) {
    by_sample(loss(out, y, reduction = "none"), size, ag_sum)
  },
  one_by_one = function(loss, out, y, size) {
    values <- lapply(seq_len(size), function(i) {
      checked_loss(loss(some_samples(out, i, 1L, size), some_samples(y, i, 1L, size)))
    })
    in_row <- function(tensors) widened(reshape(join(tensors, 1L), c(1L, size)))
    divisors <- lapply(values, divisor_of)
    list(losses = in_row(values), divisors = if (is.environment(divisors[[1L]])) in_row(divisors))
  }
)

by_sample <- function(terms, size, reduce) {
  if (!has_samples_last(terms, size) || is.list(terms)) {
    abort("shape", "`loss` gave %s, which is not a loss for each sample.", describe(terms))
  }
  list(losses = reduce(reshape(widened(terms), c(length(terms) / size, size)), along = 1L))
}

# A list of the `value` to report and the `objective` to descend. A batch is divided by the mean
# weight of all the samples and not by its own, or else a heavy sample would count for less in a
# small batch.
weighted_loss <- function(weighing, loss, out, y, weights) {
  size <- sample_count(weights)
  found <- sample_losses[[weighing$way]](loss, out, y, size)
  shares <- if (is.null(found$divisors)) weights else ag_mul(weights, found$divisors)
  total <- ag_sum(apply_op(ops$weighted, list(loss = found$losses, share = shares)))
  if (weighing$is_sum) {
    return(list(value = as_sum(total), objective = total))
  }
  sums <- list(total = total, weight = ag_sum(shares))
  value <- as_weighted_mean(apply_op(ops$weighted_mean, sums), sums$weight)
  is_by_batch <- is.null(weighing$mean) || !is.null(found$divisors)
  list(value = value, objective = if (is_by_batch) value else ag_div(total, size * weighing$mean))
}

max_probed_samples <- 7L

# The `way` to each sample's loss, and whether the loss `is_sum` of those. It is found once, on some
# samples of this batch, as the first that gives the loss itself when all weights are 1.
weighing_of <- function(fit, batch) {
  if (is.null(fit$weighing)) {
    size <- min(max_probed_samples, sample_count(batch))
    batch <- some_samples(batch, 1L, size, sample_count(batch))
    fit$weighing <- leaving_no_trace(fit, with_mode(fit$model, FALSE, {
      find_weighing(fit$loss, map_parts(fit$model$forward(batch$x), widened), batch$y, size)
    }))
  }
  fit$weighing
}

find_weighing <- function(loss, out, y, size) {
  whole <- loss(out, y)
  if (is_ag_tensor(whole) && length(whole) > 1L) {
    return(list(way = "as_given", is_sum = FALSE))
  }
  divisor <- divisor_of(checked_loss(whole))
  has_terms <- "reduction" %in% names(formals(loss)) && !is.environment(divisor)
  ones <- prim_convert(matrix(1, 1L, size), state$device, total_dtype())
  for (way in c(if (has_terms) c("mean_of_terms", "sum_of_terms"), "one_by_one")) {
    for (is_sum in c(if (!identical(divisor, NA)) FALSE, TRUE)) {
      weighing <- list(way = way, is_sum = is_sum)
      again <- tryCatch(weighted_loss(weighing, loss, out, y, ones)$value, error = function(e) NULL)
      if (is_same_loss(again, whole)) {
        return(weighing)
      }
    }
  }
  abort(
    "value",
    "`weights` cannot be used, since `loss` is neither a mean nor a sum over its samples. %s",
    "Make it give each sample's loss, along the last dimension."
  )
}

# A loss that is not finite shows nothing, and is for the fit to report.
is_same_loss <- function(again, whole) {
  whole <- as.double(whole)
  tolerance <- if (state$dtype %in% half_dtypes) 0.02 else 1e-4
  !is.null(again) &&
    (!is.finite(whole) || isTRUE(abs(as.double(again) - whole) <= tolerance * abs(whole) + 1e-6))
}
