# The small nets of tools/pytorch-losses.py, with the same weights and data.

# Numbers in (-1, 1) that both languages compute alike.
wave <- function(extents, phase) array(sin(seq_len(prod(extents))^2 * 0.37 + phase), extents)

wave_ids <- function(extents, phase, count) floor((wave(extents, phase) + 1) / 2 * count)

small_nets <- list(
  cnn = function() {
    model <- ag_sequential(
      ag_conv(2, 4, 3, padding = 1, bias = FALSE),
      ag_batch_norm(4),
      ag_activation("relu"),
      ag_pool("max"),
      ag_conv(4, 6, 3, stride = 2, padding = 1, activation = "tanh", groups = 2),
      ag_pool("avg", 2, 1),
      ag_flatten(),
      ag_linear(12, 3)
    )
    list(model = model, x = ag_tensor(wave(c(11, 9, 2, 5), 0.5)), y = wave_ids(c(1, 5), 0.7, 3))
  },
  gpt = function() {
    model <- ag_module(
      function(self, x) self$body$forward(self$tokens$forward(x) + self$positions),
      tokens = ag_embedding(11, 12, keep_shape = TRUE),
      positions = ag_param(matrix(0, 12, 7)),
      body = ag_sequential(
        ag_transformer_block(12, 3, 20, causal = TRUE),
        ag_transformer_block(12, 3, 20, causal = TRUE),
        ag_layer_norm(12),
        ag_linear(12, 11)
      )
    )
    list(model = model, x = wave_ids(c(7, 3), 0.5, 11), y = wave_ids(c(7, 3), 0.7, 11))
  },
  lstm = function() {
    model <- ag_sequential(ag_lstm(3, 5), ag_gru(5, 4), ag_linear(4, 3))
    list(model = model, x = ag_tensor(wave(c(3, 6, 4), 0.5)), y = wave_ids(c(6, 4), 0.7, 3))
  }
)

small_net_losses <- function(name, prepare = identity, count = 10) {
  net <- small_nets[[name]]()
  parameters <- net$model$parameters()
  for (i in seq_along(parameters)) {
    parameters[[i]]$data <- 0.4 * wave(dim(parameters[[i]]), i)
  }
  optimizer <- optimizer_adam(parameters, lr = 0.01, eps = 1e-4)
  step <- prepare(function(x, y) {
    train_step(net$model, optimizer, x, y, ag_softmax_cross_entropy_loss)
  })
  vapply(seq_len(count), function(i) as.numeric(step(net$x, net$y)), 0)
}
