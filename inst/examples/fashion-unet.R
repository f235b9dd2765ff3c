# Trains a U-Net to take noise out of Fashion-MNIST, and draws its work in fashion-unet.pdf.
# usage: Rscript fashion-unet.R [FOLDER]
library(vulkgrad)
source(system.file("examples", "fashion-data.R", package = "vulkgrad"))

if (ag_gpu_available()) {
  ag_device("gpu")
}
cat("Device:", ag_device_info()$name, "\n")
folder <- commandArgs(trailingOnly = TRUE)[1]
train <- read_fashion("train", c(28, 28, 1), folder)$x[, , , 1:20000, drop = FALSE]
test <- read_fashion("t10k", c(28, 28, 1), folder)$x[, , , 1:2000, drop = FALSE]

set.seed(1)
with_noise <- function(x) x + rnorm(length(x), sd = 0.3)
block <- function(from, to, stride = 1) {
  ag_sequential(ag_conv(from, to, 3, stride, 1, bias = FALSE), ag_group_norm(4, to), ag_silu)
}
model <- ag_module(
  function(self, x) {
    fine <- self$fine$forward(x)
    middle <- self$middle$forward(fine)
    # On the way up, each level also gets what it had on the way down.
    middle <- ag_cat(list(middle, self$coarse$forward(middle)), along = 3)
    fine <- ag_cat(list(fine, self$up$forward(middle)), along = 3)
    self$out$forward(fine)
  },
  fine = block(1, 16),
  middle = block(16, 32, stride = 2),
  coarse = ag_sequential(block(32, 32, stride = 2), block(32, 32), ag_resize(factor = 2)),
  up = ag_sequential(block(64, 32), ag_conv_transpose(32, 16, 2, stride = 2, activation = "silu")),
  out = ag_conv(32, 1, 3, padding = "same", activation = "sigmoid")
)
history <- ag_fit(
  model,
  with_noise(train),
  train,
  ag_mse_loss,
  optimizer_adam(model, lr = 3e-3),
  epochs = 2,
  callbacks = function(row) cat(sprintf("Epoch %d: loss %.4f\n", row$epoch, row$loss))
)

noisy <- with_noise(test)
cleaned <- predict(model, noisy)
blurred <- function(sd) {
  bell <- dnorm(-3:3, sd = sd)
  kernel <- array(outer(bell, bell) / sum(bell)^2, c(7, 7, 1, 1))
  ag_clamp(ag_conv2d(noisy, kernel, padding = "same"), 0, 1)$data
}
psnr <- function(x) -10 * log10(mean((x - test)^2))
cat(sprintf(
  "Peak signal to noise on test images: %.1f dB. The best Gaussian blur has %.1f, and none %.1f.\n",
  psnr(cleaned),
  max(sapply(seq(0.4, 1.6, 0.1), function(sd) psnr(blurred(sd)))),
  psnr(noisy)
))

pdf("fashion-unet.pdf", 10, 3)
par(mfrow = c(3, 10), mar = rep(0.2, 4))
for (images in list(pmin(pmax(noisy, 0), 1), cleaned, test)) {
  for (i in 1:10) show_garment(images[, , 1, i])
}
invisible(dev.off())
cat("fashion-unet.pdf shows noisy images, the net's answers and the originals.\n")
