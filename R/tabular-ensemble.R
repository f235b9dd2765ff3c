# The chosen nets, on the CPU. An ensemble has `members`, each the `weights` of the chosen settings
# of one kind and the `shares` by which their outputs count; the `ramps`; and a `shift`.

ensemble_of <- function(trained, blend, ramps) {
  kinds <- names(Filter(function(shares) any(shares > 0), blend$shares))
  members <- lapply(stats::setNames(nm = kinds), function(kind) {
    shares <- blend$shares[[kind]]
    chosen <- which(shares > 0)
    list(
      weights = some_nets(placed_ensemble(trained[[kind]]$weights, "cpu"), settings = chosen),
      shares = ag_tensor(blend$slope) * by_setting(shares[chosen])
    )
  })
  list(members = members, ramps = placed_ensemble(ramps, "cpu"), shift = ag_tensor(blend$shift))
}

# As [outputs, rows, folds].
ensemble_outputs <- function(ensemble, inputs) {
  out <- ensemble$shift
  for (member in ensemble$members) {
    outputs <- net_outputs(member$weights, inputs, ensemble$ramps)
    out <- out + sum_along(outputs * member$shares, 4L)
  }
  out
}

# What a fit saves: the nets of the `folds` that predict. The shift has their constants.
kept_ensemble <- function(ensemble, folds, starts) {
  for (kind in names(ensemble$members)) {
    ensemble$members[[kind]]$weights <- some_nets(ensemble$members[[kind]]$weights, folds = folds)
  }
  ensemble$shift <- ensemble$shift + ag_tensor(rowMeans(starts[, folds, drop = FALSE]))
  ensemble
}

placed_ensemble <- function(x, device) {
  if (is.list(x)) lapply(x, placed_ensemble, device) else if (!is.null(x)) prim_convert(x, device)
}

# A GPU is worth the copying from so many rows on.
least_gpu_rows <- 4096L

# The mean of the folds' outputs for new rows, as a matrix of [outputs, rows].
predicted_outputs <- function(fit, predictors, count) {
  coded <- coded_columns(predictors, fit$encoder)
  device <- if (count >= least_gpu_rows) device_for_restored(fit$device) else "cpu"
  ensemble <- if (device == "cpu") fit$ensemble else placed_ensemble(fit$ensemble, device)
  size <- if (device == "cpu") 256L else max(256L, min(8192L, 2^20 %/% input_count(fit$encoder)))
  blocks <- on_device(device, lapply(row_blocks(count, size), function(rows) {
    inputs <- placed_block(encoded_rows(coded, fit$encoder, rows))
    as.double(ag_mean(ensemble_outputs(ensemble, inputs), along = 3L))
  }))
  matrix(as.double(unlist(blocks)), length(ensemble$shift), count)
}
