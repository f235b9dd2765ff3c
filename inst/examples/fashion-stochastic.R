# Trains a net whose first layer computes with random bits on Fashion-MNIST (Zalando Research), and
# plots its accuracy against the length of the bit streams in fashion-stochastic.pdf.
# usage: Rscript fashion-stochastic.R [FOLDER]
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
# Weights cannot be negative, so a second layer's output is taken from the first one's.
halves <- replicate(2, ag_sc_dense(784, 48, length = 256))
signed <- ag_module(
  function(self, x) self$plus$forward(x) - self$minus$forward(x),
  plus = halves[[1]],
  minus = halves[[2]]
)
model <- ag_sequential(signed, ag_batch_norm(48), ag_activation("relu"), ag_linear(48, 10))
history <- ag_fit(
  model,
  train$x,
  train$y,
  ag_softmax_cross_entropy_loss,
  optimizer_adam(model, lr = 0.02),
  epochs = 3,
  batch_size = 128,
  scheduler = function(optimizer) lr_scheduler_cosine(optimizer, 3),
  verbose = TRUE
)

lengths <- 2^(0:10)
accuracy <- vapply(lengths, FUN.VALUE = 0, function(length) {
  for (layer in halves) {
    layer$length <- length
  }
  100 * mean(max.col(t(predict(model, test$x))) - 1 == test$y)
})
print(data.frame(length = lengths, accuracy), row.names = FALSE)
pdf("fashion-stochastic.pdf", 8, 5)
plot(
  lengths,
  accuracy,
  "b",
  log = "x",
  xaxt = "n",
  las = 1,
  xlab = "bits in a stream",
  ylab = "test accuracy, %"
)
axis(1, lengths)
abline(v = 256, lty = 3)
mtext("trained here", at = 256)
invisible(dev.off())
cat("fashion-stochastic.pdf plots these.\n")
