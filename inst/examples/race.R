# Trains a convolutional net past 93.5% test accuracy on Fashion-MNIST, as quickly as it can. It
# takes seconds on a large GPU, and hours on a CPU.
# usage: Rscript race.R [FOLDER]
library(vulkgrad)
source(system.file("examples", "fashion-data.R", package = "vulkgrad"))

recipe <- list(epochs = 6, batch = 512, rate = 0.01, decay = 0.3, warmup = 0.2)

# Pooling comes before the norm, which then has a quarter of the pixels.
normed_conv <- function(from, to, pools = FALSE) {
  c(
    list(ag_conv(from, to, 3, padding = 1, bias = FALSE)),
    if (pools) list(ag_pool("max")),
    list(ag_batch_norm(to), ag_activation("relu"))
  )
}

# From arrays in R to the test accuracy.
race <- function(train, test) {
  model <- ag_sequential(c(
    normed_conv(1, 32),
    normed_conv(32, 64, pools = TRUE),
    normed_conv(64, 64),
    normed_conv(64, 128, pools = TRUE),
    normed_conv(128, 128),
    normed_conv(128, 256, pools = TRUE),
    list(ag_flatten(), ag_linear(3 * 3 * 256, 10))
  ))
  optimizer <- optimizer_adamw(model, recipe$rate, beta2 = 0.99, weight_decay = recipe$decay)
  steps <- recipe$epochs * (length(train$y) %/% recipe$batch)
  ag_fit(
    model,
    ag_dataloader(train$x, train$y, batch_size = recipe$batch, drop_last = TRUE),
    function(scores, y) ag_softmax_cross_entropy_loss(scores, y, label_smoothing = 0.1),
    epochs = recipe$epochs,
    scheduler = lr_scheduler_one_cycle(optimizer, steps, recipe$warmup),
    augment = ag_augment(flip = TRUE)
  )
  mean(max.col(t(predict(model, test$x)), "first") - 1 == test$y)
}

if (sys.nframe() == 0) {
  folder <- commandArgs(trailingOnly = TRUE)[1]
  train <- read_fashion("train", c(28, 28, 1), folder)
  test <- read_fashion("t10k", c(28, 28, 1), folder)
  ag_device("gpu")
  ag_dtype("bf16")
  set.seed(1)
  seconds <- system.time(accuracy <- race(train, test))[["elapsed"]]
  cat(sprintf("%s: %.2f%% after %.1f s.\n", ag_device_info()$name, 100 * accuracy, seconds))
}
