# Fourteen public tables, from modeldata, mlbench and MASS, and how a learner is scored on them.

# A function that gives the predictors `x`, the outcome `y`, and the rows to `train` on.
public_table <- function(package, name, outcome, without = NULL, scale = identity, most = 6000) {
  function() {
    home <- new.env()
    utils::data(list = name, package = package, envir = home)
    whole <- as.data.frame(home[[name]])
    set.seed(1)
    rows <- droplevels(whole[sample(nrow(whole), min(nrow(whole), most)), ])
    list(
      x = rows[!names(rows) %in% c(outcome, without)],
      y = scale(rows[[outcome]]),
      train = seq_len(0.75 * nrow(rows))
    )
  }
}

public_tables <- list(
  ames = public_table("modeldata", "ames", "Sale_Price", scale = log10),
  concrete = public_table("modeldata", "concrete", "compressive_strength"),
  Boston = public_table("MASS", "Boston", "medv"),
  Sacramento = public_table("modeldata", "Sacramento", "price", scale = log10),
  credit_data = public_table("modeldata", "credit_data", "Status"),
  credit_small = public_table("modeldata", "credit_data", "Status", most = 1000),
  mlc_churn = public_table("modeldata", "mlc_churn", "churn"),
  cells = public_table("modeldata", "cells", "class", without = "case"),
  attrition = public_table("modeldata", "attrition", "Attrition"),
  hpc_data = public_table("modeldata", "hpc_data", "class"),
  Satellite = public_table("mlbench", "Satellite", "classes"),
  Vehicle = public_table("mlbench", "Vehicle", "Class"),
  Pima = public_table("MASS", "Pima.te", "type"),
  Sonar = public_table("mlbench", "Sonar", "Class")
)

# On the rows that were not trained on: the RMSE, or the log loss of a column for each class.
held_out_loss <- function(predicted, table) {
  y <- table$y[-table$train]
  predicted <- as.matrix(predicted)
  if (is.factor(y)) {
    -mean(log(pmax(predicted[cbind(seq_along(y), as.integer(y))], 1e-15)))
  } else {
    sqrt(mean((predicted - y)^2))
  }
}

# A few test rows have levels that are new.
quietly <- function(code) suppressWarnings(code, classes = "vulkgrad_data_warning")
