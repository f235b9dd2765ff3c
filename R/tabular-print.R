#' @export
print.ag_tabular <- function(x, ...) {
  fit <- current_tabular(x)
  cat(sprintf(
    "<ag_tabular, family %s, from %s and %s>\nCross-validated %s: %.4g (linear %.4g, constant %.4g)\n",
    fit$decoder$family,
    counted(length(fit$predictors), "predictor"),
    counted(fit$rows, "row"),
    fit$metric,
    fit$scores[["ensemble"]],
    fit$scores[["linear"]],
    fit$scores[["constant"]]
  ))
  invisible(x)
}
