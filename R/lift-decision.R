# The value of a tensor as an R array, for R code to branch on or to take positions from. No
# gradient flows through such a choice.
decided <- function(x) read_data(x)
