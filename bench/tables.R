# Compares ag_mlp(), with its defaults and on the CPU, with nnet on three data sets of MASS and
# survival. Errors are from five-fold cross-validation: the RMSE, or the share of wrong classes.
# The defaults were chosen on eight small tables, among them the first two here.
# usage: Rscript bench/tables.R
library(vulkgrad)

tasks <- list(
  Boston = list(data = MASS::Boston, outcome = "medv"),
  fgl = list(data = MASS::fgl, outcome = "type"),
  flchain = list(
    data = transform(
      stats::na.omit(survival::flchain[c("age", "sex", "kappa", "lambda", "creatinine", "death")]),
      death = factor(death)
    ),
    outcome = "death"
  )
)

by_vulkgrad <- function(formula, train, test) {
  predict(ag_mlp(formula, train, verbose = FALSE), test)[[1]]
}

# nnet needs its numbers standardised, and gets a size and a decay that suit such tables.
by_nnet <- function(formula, train, test) {
  y <- train[[all.vars(formula)[[1]]]]
  for (name in names(Filter(is.numeric, train))) {
    test[[name]] <- (test[[name]] - mean(train[[name]])) / sd(train[[name]])
    train[[name]] <- c(scale(train[[name]]))
  }
  fit <- nnet::nnet(
    formula,
    train,
    size = 16,
    decay = 0.1,
    maxit = 500,
    linout = is.numeric(y),
    trace = FALSE
  )
  if (is.numeric(y)) predict(fit, test) * sd(y) + mean(y) else predict(fit, test, type = "class")
}

cross_validate <- function(task, method) {
  set.seed(1)
  folds <- sample(rep_len(1:5, nrow(task$data)))
  formula <- reformulate(".", task$outcome)
  began <- Sys.time()
  errors <- unlist(lapply(1:5, function(fold) {
    test <- task$data[folds == fold, ]
    predicted <- method(formula, task$data[folds != fold, ], test)
    truth <- test[[task$outcome]]
    if (is.numeric(truth)) (predicted - truth)^2 else predicted != truth
  }))
  c(
    error = if (is.logical(errors)) mean(errors) else sqrt(mean(errors)),
    seconds = as.numeric(Sys.time() - began, units = "secs") / 5
  )
}

invisible(loadNamespace("hardhat"))
results <- vapply(tasks, FUN.VALUE = numeric(5), function(task) {
  c(
    rows = nrow(task$data),
    vulkgrad = cross_validate(task, by_vulkgrad),
    nnet = cross_validate(task, by_nnet)
  )
})
print(round(t(results), 3))
