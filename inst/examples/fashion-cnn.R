# Trains a convolutional net on Fashion-MNIST, and draws some of its answers in fashion-cnn.pdf.
# usage: Rscript fashion-cnn.R [f32|bf16|f16 [FOLDER]]
library(vulkgrad)
source(system.file("examples", "fashion-data.R", package = "vulkgrad"))
arguments <- commandArgs(trailingOnly = TRUE)

if (ag_gpu_available()) {
  ag_device("gpu")
}
ag_dtype(c(arguments, "f32")[[1]])
cat("Device:", ag_device_info()$name, "in", ag_default_dtype(), "\n")
train <- read_fashion("train", c(28, 28, 1), arguments[2])
test <- read_fashion("t10k", c(28, 28, 1), arguments[2])

set.seed(1)
model <- ag_sequential(
  ag_conv(1, 32, 3, padding = 1, activation = "relu"),
  ag_pool("max"),
  ag_conv(32, 64, 3, padding = 1, activation = "relu"),
  ag_pool("max"),
  ag_flatten(),
  ag_linear(7 * 7 * 64, 128, "relu"),
  ag_linear(128, 10)
)
optimizer <- optimizer_adam(model$parameters(), lr = 1e-3)
loader <- ag_dataloader(train$x, train$y, batch_size = 128)
test_loader <- ag_dataloader(test$x, batch_size = 250, shuffle = FALSE)

train_step <- ag_compile(function(x, y) {
  loss <- with_grad_tape(ag_softmax_cross_entropy_loss(model$forward(x), y))
  optimizer$step(backward(loss))
  optimizer$zero_grad()
  loss
})
classify <- ag_compile(function(x) ag_argmax(model$forward(x), base = 0))

began <- Sys.time()
for (epoch in 1:5) {
  loader$reset()
  while (loader$has_next()) {
    batch <- loader$next_batch()
    train_step(batch$x, batch$y)
  }
  predicted <- unlist(lapply(test_loader$epoch(), function(batch) classify(batch$x)$data))
  cat(sprintf(
    "Epoch %d: test accuracy %.2f%%, %.1f s\n",
    epoch,
    100 * mean(predicted == test$y),
    difftime(Sys.time(), began, units = "secs")
  ))
}

pdf("fashion-cnn.pdf", 8, 5)
par(mfrow = c(4, 8), mar = c(0.3, 0.3, 1.6, 0.3))
for (i in 1:32) {
  show_garment(test$x[, , 1, i])
  title(
    fashion_classes[[predicted[[i]] + 1]],
    col.main = if (predicted[[i]] == test$y[[i]]) "black" else "red"
  )
}
invisible(dev.off())
cat("fashion-cnn.pdf shows 32 test images with their predicted classes, the wrong ones in red.\n")
