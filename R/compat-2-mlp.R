# A fit of ag_mlp() in format 2 has one of its `encoders` for each predictor. Its net learnt from
# their inputs, so it keeps them in place of format 3's `encoder`.
upgrade_mlp_2 <- function(fit) {
  fit$predictors <- names(fit$encoders)
  fit$format <- 3L
  fit
}

format_2_inputs <- function(predictors, encoders) {
  columns <- predictors[names(encoders)]
  do.call(rbind, lapply(seq_along(encoders), function(i) {
    encode <- if (is.null(encoders[[i]]$levels)) format_2_numbers else format_2_levels
    encode(columns[[i]], encoders[[i]], names(encoders)[[i]])
  }))
}

format_2_levels <- function(x, encoder, name) {
  x <- as.character(x)
  warn_of_unseen_levels(x[!x %in% encoder$seen], name)
  level <- match(x, encoder$levels)
  inputs <- matrix(0, length(encoder$levels), length(x))
  inputs[, is.na(level)] <- encoder$shares
  inputs[cbind(level, seq_along(x))[!is.na(level), , drop = FALSE]] <- 1
  inputs
}

format_2_numbers <- function(x, encoder, name) {
  if (is.character(x) && !all(is.na(x))) {
    refuse_other_kind(name, "number", "text")
  }
  x <- as.double(x)
  present <- is.finite(x)
  scaled <- if (encoder$spread > 0) {
    replace((x - encoder$center) / encoder$spread, !present, 0)
  } else {
    numeric(length(x))
  }
  matrix(c(scaled, if (encoder$flags_gaps) !present), 1L + encoder$flags_gaps, byrow = TRUE)
}
