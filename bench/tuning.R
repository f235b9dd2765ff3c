# Compares parsnip's mlp() with its defaults and after tune_grid() on a grid of 10 over the engine's
# ranges. Three folds of the training rows choose; the losses are on the test rows.
# usage: Rscript bench/tuning.R [MOST_ROWS [ARGUMENT ...]]
# By default it takes the public tables of at most 1,500 rows, and tunes all of mlp()'s arguments.
library(vulkgrad)
source("bench/public-tables.R")
arguments <- commandArgs(trailingOnly = TRUE)
most_rows <- as.integer(c(arguments, 1500)[[1]])
tuned <- arguments[-1]
if (length(tuned) == 0) {
  tuned <- c("hidden_units", "penalty", "dropout", "epochs", "activation", "learn_rate")
}

test_losses <- function(table) {
  set.seed(1)
  has_classes <- is.factor(table$y)
  train <- cbind(table$x, outcome = table$y)[table$train, ]
  plain <- parsnip::mlp(if (has_classes) "classification" else "regression", "vulkgrad")
  marks <- lapply(stats::setNames(nm = tuned), function(name) tune::tune())
  marked <- do.call(parsnip::set_args, c(list(plain), marks))
  metrics <- if (has_classes) {
    yardstick::metric_set(yardstick::mn_log_loss)
  } else {
    yardstick::metric_set(yardstick::rmse)
  }
  folds <- rsample::vfold_cv(train, 3)
  results <- tune::tune_grid(marked, outcome ~ ., folds, grid = 10, metrics = metrics)
  best <- tune::select_best(results, metric = if (has_classes) "mn_log_loss" else "rmse")
  specs <- list(defaults = plain, tuned = tune::finalize_model(marked, best))
  # One net's loss varies much with its seed, so each is the mean of five fits.
  vapply(specs, FUN.VALUE = 0, function(spec) {
    mean(replicate(5, {
      fit <- parsnip::fit(spec, outcome ~ ., train)
      type <- if (has_classes) "prob" else "numeric"
      held_out_loss(quietly(predict(fit, table$x[-table$train, ], type)), table)
    }))
  })
}

tables <- lapply(public_tables, function(load) load())
tables <- Filter(function(table) length(table$y) <= most_rows, tables)
losses <- t(vapply(tables, test_losses, c(defaults = 0, tuned = 0)))
ratios <- losses[, "tuned"] / losses[, "defaults"]
print(signif(cbind(losses, ratio = ratios), 3))
cat(sprintf("Geometric mean %.3f, worst %.3f\n", exp(mean(log(ratios))), max(ratios)))
