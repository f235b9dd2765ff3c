# Trains a 784-256-128-10 net on Fashion-MNIST (Zalando Research), on a GPU if there is one.
# usage: Rscript fashion-mnist.R [FOLDER]   The default is where Debian's dataset-fashion-mnist is.
library(vulkgrad)
source(system.file("examples", "fashion-data.R", package = "vulkgrad"))
folder <- commandArgs(trailingOnly = TRUE)[1]

if (ag_gpu_available()) {
  ag_device("gpu")
}
cat("Device:", ag_device_info()$name, "\n")
train <- read_fashion("train", folder = folder)
test <- read_fashion("t10k", folder = folder)

set.seed(1)
epochs <- 5
model <- ag_sequential(ag_linear(784, 256, "relu"), ag_linear(256, 128, "relu"), ag_linear(128, 10))
optimizer <- optimizer_adam(model$parameters(), lr = 1e-3)
# At a constant rate the accuracy moves by half a point from epoch to epoch; a falling one settles.
scheduler <- lr_scheduler_cosine(optimizer, epochs)
loader <- ag_dataloader(train$x, train$y, batch_size = 128)
test_images <- ag_tensor(test$x)

train_step <- ag_compile(function(x, y) {
  loss <- with_grad_tape(ag_softmax_cross_entropy_loss(model$forward(x), y))
  optimizer$step(backward(loss))
  optimizer$zero_grad()
  loss
})

began <- Sys.time()
seconds <- function() as.numeric(Sys.time() - began, units = "secs")
for (epoch in seq_len(epochs)) {
  scheduler$step()
  loader$reset()
  total <- 0
  while (loader$has_next()) {
    batch <- loader$next_batch()
    total <- total + train_step(batch$x, batch$y)
  }
  accuracy <- mean(ag_argmax(model$forward(test_images), base = 0)$data == test$y)
  cat(sprintf(
    "Epoch %d of %d: loss %.4f, test accuracy %.2f%%, %.2f s\n",
    epoch,
    epochs,
    as.numeric(total) / loader$n_batches(),
    100 * accuracy,
    seconds()
  ))
}
cat(sprintf("Test accuracy %.2f%% after %.2f s.\n", 100 * accuracy, seconds()))
