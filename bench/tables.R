# Compares ag_tabular() and ag_mlp() with CatBoost, where that is installed, on 14 public tables.
# Each has its defaults. The seconds are for fitting and predicting; CatBoost stays on the CPU.
# Then measures how often ag_tabular()'s prediction intervals hold the outcome.
# usage: Rscript bench/tables.R [cpu|gpu] [SEED]
library(vulkgrad)
source("bench/public-tables.R")
arguments <- commandArgs(trailingOnly = TRUE)
device <- c(arguments, "cpu")[[1]]
seed <- as.integer(c(arguments[-1], 1)[[1]])

by_vulkgrad <- function(learner) {
  function(table) {
    fit <- learner(x = table$x[table$train, ], y = table$y[table$train], device = device)
    quietly(predict(fit, table$x[-table$train, ], if (is.factor(table$y)) "prob" else "numeric"))
  }
}

# The gaps get the training rows' median or commonest level.
without_gaps <- function(x, train) {
  if (is.numeric(x)) {
    return(as.double(replace(x, is.na(x), median(x[train], na.rm = TRUE))))
  }
  factor(replace(x, is.na(x), names(which.max(table(x[train])))), ordered = FALSE)
}

by_catboost <- function(table) {
  x <- list2DF(lapply(table$x, without_gaps, table$train))
  classes <- nlevels(table$y)
  labels <- as.double(table$y[table$train]) - (classes > 0)
  fit <- catboost::catboost.train(
    catboost::catboost.load_pool(x[table$train, ], labels),
    params = list(
      loss_function = if (classes == 0) "RMSE" else if (classes == 2) "Logloss" else "MultiClass",
      logging_level = "Silent",
      allow_writing_files = FALSE
    )
  )
  predicted <- catboost::catboost.predict(
    fit,
    catboost::catboost.load_pool(x[-table$train, ]),
    prediction_type = if (classes > 0) "Probability" else "RawFormulaVal"
  )
  if (classes == 2) cbind(1 - predicted, predicted) else predicted
}

learners <- list(ag_tabular = by_vulkgrad(ag_tabular), ag_mlp = by_vulkgrad(ag_mlp))
if (requireNamespace("catboost", quietly = TRUE)) {
  learners$catboost <- by_catboost
}

tables <- lapply(public_tables, function(load) load())
results <- lapply(learners, function(learner) {
  vapply(tables, FUN.VALUE = c(loss = 0, seconds = 0), function(table) {
    set.seed(seed)
    seconds <- system.time(predicted <- learner(table))[["elapsed"]]
    c(held_out_loss(predicted, table), seconds)
  })
})
losses <- sapply(results, function(result) result["loss", ])
seconds <- sapply(results, function(result) result["seconds", ])

cat("Test loss\n")
print(signif(losses, 4))
if (!is.null(learners$catboost)) {
  cat("\nLoss over CatBoost's\n")
  ratios <- losses / losses[, "catboost"]
  print(round(rbind(ratios, "geometric mean" = exp(colMeans(log(ratios)))), 3))
}
cat("\nSeconds\n")
print(round(rbind(seconds, all = colSums(seconds)), 2))

# One quarter of a small table would give a share to only three points, so each takes its turn.
coverage <- function(table, levels = c(0.5, 0.8, 0.9, 0.95)) {
  set.seed(seed)
  quarters <- split(seq_along(table$y), cut(seq_along(table$y), 4))
  inside <- lapply(quarters, function(rows) {
    fit <- ag_tabular(x = table$x[-rows, ], y = table$y[-rows], device = device)
    vapply(stats::setNames(nm = levels), FUN.VALUE = 0, function(level) {
      ends <- quietly(predict(fit, table$x[rows, ], interval = "prediction", level = level))
      sum(table$y[rows] >= ends$.pred_lower & table$y[rows] <= ends$.pred_upper)
    })
  })
  Reduce(`+`, inside) / length(table$y)
}

cat("\nShare of the test rows within the prediction interval of each level\n")
print(round(t(sapply(Filter(function(table) is.numeric(table$y), tables), coverage)), 3))
