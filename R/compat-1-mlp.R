# A fit of ag_mlp() in format 1 has `terms` where format 2 has a `design`, and no `types`.
upgrade_mlp_1 <- function(fit) {
  design <- list(variables = fit$columns, offsets = character(), calls = list())
  classes <- character()
  if (!is.null(fit$terms)) {
    classes <- attr(fit$terms, "dataClasses")
    codes <- stats::setNames(as.list(attr(fit$terms, "predvars"))[-1L], names(classes))
    design$variables <- names(codes)
    design$calls <- Filter(is.call, codes)
    design$scope <- environment(fit$terms)
    # Vectors from outside the data were saved with the terms, but new rows need their own.
    saved <- Filter(function(x) is.atomic(x) && NROW(x) == fit$rows, as.list(design$scope))
    outside <- intersect(names(saved), values_looked_up(design$calls))
    fit$columns <- unique(c(fit$columns, names(Filter(is.name, codes)), outside))
    scope <- list2env(as.list(stats::setNames(nm = fit$columns)))
    design$outside <- names(Filter(function(x) length(columns_read(x, scope)) == 0L, design$calls))
  }
  # The terms tell numbers from dates and the like. Of other columns nothing is known.
  kinds <- c(numeric = "binary", other = "timed")[classes[fit$columns]]
  fit$types <- lapply(stats::setNames(kinds, fit$columns), function(kind) {
    if (is.na(kind)) list(as_cells = TRUE) else list(kind = kind)
  })
  fit$design <- design
  fit$terms <- NULL
  fit$format <- 2L
  fit
}
