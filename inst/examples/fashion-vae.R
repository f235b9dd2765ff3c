# Trains a variational autoencoder on Fashion-MNIST, and draws its codes in fashion-vae.pdf.
# usage: Rscript fashion-vae.R [FOLDER]
library(vulkgrad)
source(system.file("examples", "fashion-data.R", package = "vulkgrad"))

if (ag_gpu_available()) {
  ag_device("gpu")
}
cat("Device:", ag_device_info()$name, "\n")
train <- read_fashion("train", folder = commandArgs(trailingOnly = TRUE)[1])

set.seed(1)
# The encoder gives the mean of a two-number code, then the log of its variance.
encoder <- ag_sequential(ag_linear(784, 256, "relu"), ag_linear(256, 64, "relu"), ag_linear(64, 4))
decoder <- ag_sequential(ag_linear(2, 64, "relu"), ag_linear(64, 256, "relu"), ag_linear(256, 784))
optimizer <- optimizer_adam(list(encoder, decoder), lr = 2e-3)
loader <- ag_dataloader(train$x, batch_size = 128)

negative_elbo <- function(x) {
  encoded <- encoder$forward(x)
  center <- encoded[1:2, ]
  log_variance <- encoded[3:4, ]
  code <- center + exp(log_variance / 2) * ag_randn(dim(center))
  mismatch <- ag_bce_with_logits_loss(decoder$forward(code), x, reduction = "sum")
  divergence <- sum(center^2 + exp(log_variance) - log_variance - 1) / 2
  (mismatch + divergence) / ncol(x)
}

train_step <- ag_compile(function(x) {
  loss <- with_grad_tape(negative_elbo(x))
  optimizer$step(backward(loss))
  optimizer$zero_grad()
  loss
})

for (epoch in 1:8) {
  loader$reset()
  total <- 0
  while (loader$has_next()) {
    total <- total + train_step(loader$next_batch()$x)
  }
  cat(sprintf("Epoch %d: %.1f nats an image\n", epoch, as.numeric(total) / loader$n_batches()))
}

side <- 12
steps <- qnorm(ppoints(side))
garments <- ag_sigmoid(decoder$forward(t(expand.grid(steps, rev(steps)))))$data
pdf("fashion-vae.pdf", 7, 7)
par(mfrow = c(side, side), mar = rep(0, 4))
for (i in seq_len(side^2)) {
  show_garment(garments[, i])
}
invisible(dev.off())
cat("fashion-vae.pdf shows what the decoder makes of a grid of codes.\n")
