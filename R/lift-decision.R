# The value of a tensor as an R array, for R code to branch on or to take positions from. No
# gradient flows through such a choice. While an objective is recorded, the value becomes a guard:
# the plan holds only where it comes out the same.
decided <- function(x) {
  recorder <- state$recorder
  if (!isTRUE(recorder$is_objective) || !is.null(recorder$obstacle)) {
    return(read_data(x))
  }
  values <- .Call(C_record_guard, master_of(x))
  dim(values) <- dim_of(x)
  dimnames(values) <- .subset2(x, "dimnames")
  values
}
