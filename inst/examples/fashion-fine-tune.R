# Trains a net on six kinds of garment, then fine-tunes it for the other four from 20 images of
# each: first only a new head on the frozen body, then both, at two rates.
# usage: Rscript fashion-fine-tune.R [FOLDER]
library(vulkgrad)
source(system.file("examples", "fashion-data.R", package = "vulkgrad"))
folder <- commandArgs(trailingOnly = TRUE)[1]

if (ag_gpu_available()) {
  ag_device("gpu")
}
train <- read_fashion("train", c(28, 28, 1), folder)
test <- read_fashion("t10k", c(28, 28, 1), folder)
some <- function(set, i) list(x = set$x[, , , i, drop = FALSE], y = factor(set$y[i]))
new_kinds <- match(c("pullover", "dress", "sandal", "boot"), fashion_classes) - 1
old <- some(train, !train$y %in% new_kinds)
few <- some(train, sapply(new_kinds, function(kind) which(train$y == kind)[1:20]))
test <- some(test, test$y %in% new_kinds)

new_body <- function() {
  stage <- function(from, to) {
    ag_sequential(ag_conv(from, to, 3, 2, padding = 1, bias = FALSE), ag_batch_norm(to), ag_relu)
  }
  ag_sequential(stage(1, 16), stage(16, 32), stage(32, 64), ag_flatten())
}
fit <- function(model, data, ...) ag_fit(model, data$x, data$y, ag_softmax_cross_entropy_loss, ...)
accuracy <- function(model) 100 * mean(max.col(t(predict(model, test$x))) == as.integer(test$y))

set.seed(1)
body <- new_body()
print(fit(ag_sequential(body, ag_linear(1024, 6)), old, epochs = 2, batch_size = 64))

head <- ag_linear(1024, 4)
model <- ag_sequential(ag_freeze(body), head)
optimizer <- optimizer_adamw(list(
  body = list(params = body$parameters(), lr = 1e-4),
  head = list(params = head$parameters(), lr = 3e-3)
))
jitter <- ag_augment(shift = 1)
invisible(fit(model, few, optimizer, epochs = 40, augment = jitter))
frozen <- accuracy(model)
invisible(fit(ag_unfreeze(model), few, optimizer, epochs = 40, augment = jitter))

scratch <- ag_sequential(new_body(), ag_linear(1024, 4))
invisible(fit(scratch, few, epochs = 80, augment = jitter))
cat(sprintf(
  "Test accuracy %.1f%% with the body frozen, %.1f%% fine-tuned, %.1f%% from scratch.\n",
  frozen,
  accuracy(model),
  accuracy(scratch)
))
