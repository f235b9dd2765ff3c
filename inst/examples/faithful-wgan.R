# Trains a Wasserstein GAN with a gradient penalty (Gulrajani et al., 2017) on the eruptions of Old
# Faithful, and draws its samples in faithful-wgan.pdf.
library(vulkgrad)

set.seed(1)
eruptions <- t(scale(faithful))
held_out <- sample(ncol(eruptions), 100)
train <- eruptions[, -held_out]
test <- eruptions[, held_out]

net <- function(inputs, outputs) {
  ag_sequential(ag_linear(inputs, 64, "silu"), ag_linear(64, 64, "silu"), ag_linear(64, outputs))
}
generator <- ag_init_kaiming(net(4, 2))
critic <- ag_init_kaiming(net(2, 1))
generator_optimizer <- optimizer_adam(generator, lr = 5e-4, beta1 = 0.5, beta2 = 0.9)
critic_optimizer <- optimizer_adam(critic, lr = 1e-3, beta1 = 0.5, beta2 = 0.9)
generate <- function(count) generator$forward(ag_randn(c(4, count)))

critic_step <- ag_compile(function(real) {
  fake <- generate(ncol(real))
  between <- real + ag_rand(c(1, ncol(real))) * (fake - real)
  between$requires_grad <- TRUE
  loss <- with_grad_tape({
    # The penalty is on a gradient, so its own gradient is a second derivative.
    slope <- ag_grad(sum(critic$forward(between)), between, create_graph = TRUE)
    penalty <- mean((sqrt(ag_sum(slope^2, along = 1) + 1e-12) - 1)^2)
    mean(critic$forward(fake)) - mean(critic$forward(real)) + 0.1 * penalty
  })
  critic_optimizer$zero_grad()
  critic_optimizer$step(backward(loss))
})
generator_step <- ag_compile(function(count) {
  loss <- with_grad_tape(-mean(critic$forward(generate(count))))
  generator_optimizer$zero_grad()
  generator_optimizer$step(backward(loss))
})

rounds <- 3000
schedule <- lr_scheduler_cosine(generator_optimizer, rounds)
real <- ag_tensor(train)
for (round in seq_len(rounds)) {
  for (i in 1:5) critic_step(real)
  generator_step(256)
  schedule$step()
}

# It is zero, on average, only between samples of one distribution.
energy_distance <- function(a, b) {
  distances <- as.matrix(dist(t(cbind(a, b))))
  in_a <- seq_len(ncol(a))
  2 * mean(distances[in_a, -in_a]) - mean(dist(t(a))) - mean(dist(t(b)))
}
drawn <- generate(2000)$data
normal <- rowMeans(train) + t(chol(cov(t(train)))) %*% matrix(rnorm(4000), 2)
cat(sprintf(
  "Energy distance to held-out eruptions: %.4f. A fitted normal has %.4f, the training set %.4f.\n",
  energy_distance(drawn, test),
  energy_distance(normal, test),
  energy_distance(train, test)
))

pdf("faithful-wgan.pdf", 6, 6)
plot(t(drawn), col = "grey70", pch = 20, xlab = "Duration (scaled)", ylab = "Wait (scaled)")
points(t(eruptions), pch = 20)
invisible(dev.off())
cat("faithful-wgan.pdf shows the generator's samples in grey, and the eruptions in black.\n")
