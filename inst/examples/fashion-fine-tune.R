# Trains a net on Fashion-MNIST, then fine-tunes it for mirrored photos, in which shoes point the
# other way, from 20 of each kind: first only the head, on a frozen body; then both, at two rates.
# usage: Rscript fashion-fine-tune.R [FOLDER]
library(vulkgrad)
source(system.file("examples", "fashion-data.R", package = "vulkgrad"))
folder <- commandArgs(trailingOnly = TRUE)[1]

if (ag_gpu_available()) {
  ag_device("gpu")
}
train <- read_fashion("train", c(28, 28, 1), folder)
test <- read_fashion("t10k", c(28, 28, 1), folder)
mirrored <- function(set, i) list(x = set$x[28:1, , , i, drop = FALSE], y = set$y[i])
test <- mirrored(test, TRUE)

new_body <- function() {
  stage <- function(from, to) {
    ag_sequential(ag_conv(from, to, 3, 2, padding = 1, bias = FALSE), ag_batch_norm(to), ag_relu)
  }
  ag_sequential(stage(1, 16), stage(16, 32), stage(32, 64), ag_flatten())
}
fit <- function(model, data, ...) ag_fit(model, data$x, data$y, ag_softmax_cross_entropy_loss, ...)
accuracy <- function(model) 100 * mean(max.col(t(predict(model, test$x))) - 1 == test$y)

set.seed(1)
body <- new_body()
head <- ag_linear(1024, 10)
model <- ag_sequential(body, head)
print(fit(model, train, epochs = 1, batch_size = 64))
found <- c("before fine-tuning" = accuracy(model))

few <- mirrored(train, sapply(0:9, function(kind) sample(which(train$y == kind), 20)))
optimizer <- optimizer_adamw(list(
  body = list(params = body$parameters(), lr = 1e-4),
  head = list(params = head$parameters(), lr = 1e-3)
))
jitter <- ag_augment(shift = 1)
ag_freeze(body)
history <- fit(model, few, optimizer, epochs = 20, augment = jitter)
found[["with the body frozen"]] <- accuracy(model)
ag_unfreeze(body)
history <- fit(model, few, optimizer, epochs = 20, augment = jitter)
found[["with both at two rates"]] <- accuracy(model)

scratch <- ag_sequential(new_body(), ag_linear(1024, 10))
history <- fit(scratch, few, epochs = 80, augment = jitter)
found[["from scratch (the baseline)"]] <- accuracy(scratch)
cat(sprintf("Test accuracy %.1f%% %s.\n", found, names(found)), sep = "")
