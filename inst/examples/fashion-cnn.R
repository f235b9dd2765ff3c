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
seconds <- system.time(ag_fit(
  model,
  train$x,
  train$y,
  ag_softmax_cross_entropy_loss,
  epochs = 5,
  batch_size = 128,
  callbacks = function(row) cat(sprintf("Epoch %d: loss %.4f\n", row$epoch, row$loss))
))[["elapsed"]]
predicted <- max.col(t(predict(model, test$x)), "first") - 1
cat(sprintf("Test accuracy %.2f%% after %.1f s.\n", 100 * mean(predicted == test$y), seconds))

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
