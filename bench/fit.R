# Times five epochs of ag_fit() on Fashion-MNIST beside as many bare compiled steps of the same net.
# usage: Rscript bench/fit.R [cpu|gpu [FOLDER]]
library(vulkgrad)
source("bench/workloads.R")
source(system.file("examples", "fashion-data.R", package = "vulkgrad"))
arguments <- commandArgs(trailingOnly = TRUE)
choose_device(arguments)

train <- read_fashion("train", folder = arguments[2])
test <- read_fashion("t10k", folder = arguments[2])
x <- ag_tensor(train$x)
y <- ag_tensor(train$y, dtype = "i32")
steps <- 5 * ceiling(ncol(x) / 128)

seconds <- function(code) {
  began <- Sys.time()
  force(code)
  ag_synchronize()
  as.numeric(Sys.time() - began, units = "secs")
}

# Both times include the recording. The first turn also compiles the GPU's pipelines.
turns <- vapply(0:5, FUN.VALUE = numeric(3), function(seed) {
  step <- training_step("mlp", ag_compile)
  bare <- seconds(
    for (i in seq_len(steps)) {
      step()
    }
  )
  set.seed(seed)
  model <- ag_sequential(dense_layers(784, 256, 128, 10))
  fit <- seconds(ag_fit(model, x, y, ag_softmax_cross_entropy_loss, epochs = 5, batch_size = 128))
  c(bare, fit, mean(max.col(t(predict(model, test$x))) - 1 == test$y))
})[, -1]

cat(sprintf(
  "%s: ag_fit() %.3f s, the bare loop %.3f s, ratio %.3f. Test accuracy by seed: %s\n",
  ag_device_info()$name,
  median(turns[2, ]),
  median(turns[1, ]),
  median(turns[2, ] / turns[1, ]),
  toString(sprintf("%.2f%%", 100 * turns[3, ]))
))
