# Asks an installed copy for the GPU, and trains a net on the device that it gets.
# usage: Rscript tools/train-installed.R LIBRARY EXPECTED_DEVICE [EXPECTED_WARNING]
arguments <- commandArgs(trailingOnly = TRUE)
library(vulkgrad, lib.loc = arguments[[1]])
reason <- tryCatch(ag_device("gpu"), vulkgrad_warning = conditionMessage)
stopifnot(ag_default_device() == arguments[[2]], is.na(arguments[3]) || grepl(arguments[3], reason))

set.seed(1)
x <- t(scale(iris[1:4]))
model <- ag_sequential(ag_linear(4, 16, "relu"), ag_linear(16, 3))
optimizer <- optimizer_adam(model, lr = 0.05)
history <- ag_fit(model, x, iris$Species, ag_softmax_cross_entropy_loss, optimizer, batch_size = 50)
accuracy <- mean(max.col(t(predict(model, x))) == as.integer(iris$Species))
cat(sprintf("%s on %s: accuracy %.2f\n", arguments[[1]], ag_device_info()$name, accuracy))
stopifnot(accuracy > 0.9)
