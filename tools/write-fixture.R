# Writes the fixtures for a new version of the saved formats. Never rewrite a released one.
# usage: Rscript tools/write-fixture.R VERSION
library(vulkgrad)
source("tests/testthat/helper-fit.R")
fixture <- function(name) {
  path <- sprintf("tests/testthat/fixtures/%s-%s.rds", name, commandArgs(trailingOnly = TRUE)[[1]])
  stopifnot(!file.exists(path))
  path
}
set.seed(1)

forward <- eval(quote(function(self, x) self$gain * self$dense$forward(x)), baseenv())
model <- ag_sequential(
  ag_embedding(5, 3),
  ag_batch_norm(3),
  ag_dropout(0),
  ag_module(forward, gain = ag_param(2), dense = ag_linear(3, 1, "tanh"))
)
optimizer <- optimizer_adamw(model$parameters(), lr = 0.1)
scheduler <- lr_scheduler_cosine(optimizer, 5)
loader <- ag_dataloader(rep(0:4, 2), runif(10), batch_size = 5)

step <- function() {
  batch <- loader$next_batch()
  grads <- backward(with_grad_tape(ag_mse_loss(model$forward(batch$x), batch$y)))
  optimizer$step(grads)
  optimizer$zero_grad()
  scheduler$step()
  grads
}

grads <- step()
key <- as.character(model$layers[[1]]$weight$id)
saved <- unserialize(serialize(
  connection = NULL,
  list(
    model = model,
    optimizer = optimizer,
    scheduler = scheduler,
    loader = loader,
    grads = grads,
    key = key,
    compiled = ag_compile(eval(quote(function(x) 2 * x), baseenv())),
    gradient = grads[[key]],
    double = ag_tensor(c(a = pi, b = NaN), dtype = "f64"),
    factor = ag_tensor(factor(c("v", "u")))
  )
))

invisible(step())
saved$next_rate <- optimizer$lr
saved$next_prediction <- ag_eval(model)$forward(0:4)$data
saved$next_mean <- model$layers[[2]]$running_mean

networks <- list(
  image = ag_sequential(
    ag_conv(1, 2, 2),
    ag_activation("leaky_relu", 0.1),
    ag_pool("avg"),
    ag_flatten()
  ),
  sequence = ag_sequential(ag_transformer_block(4, 2, causal = TRUE), ag_lstm(4, 3), ag_gru(3, 2))
)
saved$networks <- networks
saved$image_output <- networks$image$forward(array(sin(1:18), c(3, 3, 1, 2)))$data
saved$sequence_output <- networks$sequence$forward(matrix(sin(1:12), 4))$data
saved$halves <- list(ag_param(pi, dtype = "f16"), ag_tensor(pi, dtype = "bf16"))
saved$half_optimizer <- optimizer_sgd(saved$halves[1], lr = 2^-12)

source("tests/testthat/helper-kernels.R")
saved$kernel <- ag_kernel(axpy_source)
saved$op <- ag_function(abs, eval(quote(function(grad, output, x) 3 * grad), baseenv()))
saved$objective <- ag_objective(eval(quote(function(p) sum(p^3)), baseenv()), c(a = 1, b = 2))
saved$stochastic <- ag_sc_dense(3, 2, length = 50)
saved$stochastic_output <- saved$stochastic$forward(c(0.2, 0.5, 0.9), seed = 1)$data
saveRDS(saved, fixture("format"))

model <- ag_load_model("tests/testthat/fixtures/ggmlr-model.rds", function() {
  ag_sequential(ag_linear(3, 4, "tanh"), ag_batch_norm(4), ag_linear(4, 2))
})
ag_save_model(model, fixture("model"))
mlp <- ag_mlp(Species ~ ., iris, hidden = 4, epochs = 2)
fitted <- list(mlp = mlp, chances = predict(mlp, iris, "prob")[[1]], engine = ag_inference(model))
saveRDS(fitted, fixture("fitted"))
invisible(eval(resumable_fit)("cpu", "f32", fixture("checkpoint"), 2, seed = 1))
