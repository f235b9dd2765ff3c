# Predicts MovieLens ratings from two inputs, a user and a film. The data comes with the package
# dslabs, which is r-cran-dslabs in Debian.
# usage: Rscript recommender.R
library(vulkgrad)
data(movielens, package = "dslabs")

if (ag_gpu_available()) {
  ag_device("gpu")
}
set.seed(1)
inputs <- list(user = factor(movielens$userId), film = factor(movielens$movieId))
rating <- movielens$rating
test <- sample(length(rating), 10000)
average <- mean(rating[-test])

# The first row of an embedding is a bias, and the others are tastes.
model <- ag_module(
  function(self, x) {
    user <- self$user$forward(x$user)
    film <- self$film$forward(x$film)
    average + user[1, ] + film[1, ] + ag_sum(user[-1, ] * film[-1, ], along = 1)
  },
  user = ag_embedding(nlevels(inputs$user), 33),
  film = ag_embedding(nlevels(inputs$film), 33)
)
for (weight in model$parameters()) {
  weight$data <- 0.05 * ag_randn(dim(weight))
}
print(summary(model, inputs))

print(ag_fit(
  model,
  lapply(inputs, `[`, -test),
  rating[-test],
  ag_mse_loss,
  optimizer_adam(model, lr = 0.01, weight_decay = 2e-4),
  epochs = 30,
  batch_size = 512,
  validation = 0.03,
  patience = 3,
  ema = 0.995
))

# The baseline adds a film's and a user's mean residual, each shrunk towards zero.
effect <- function(residual, group) {
  (tapply(residual[-test], group[-test], sum, default = 0) / (table(group[-test]) + 5))[group]
}
baseline <- average + effect(rating - average, inputs$film)
baseline <- baseline + effect(rating - baseline, inputs$user)
rmse <- function(predicted) sqrt(mean((c(predicted) - rating[test])^2))
cat(sprintf(
  "Test RMSE %.3f; with film and user effects %.3f; with the mean rating %.3f.\n",
  rmse(predict(model, lapply(inputs, `[`, test))),
  rmse(baseline[test]),
  rmse(average)
))
