# Code that any version can run, so tools/write-objects-fixture.R uses it too.

activation_names <- paste0(
  "ag_",
  c("relu", "sigmoid", "tanh", "leaky_relu", "gelu", "silu", "softplus", "softmax", "log_softmax")
)

# One of each kind of object, named after its constructor.
every_object <- function() {
  users <- function(code) utils::removeSource(eval(substitute(code), baseenv()))
  dense <- function() ag_linear(4, 2, "tanh")
  trained <- function(make, ...) {
    optimizer <- make(dense()$parameters(), 0.1, ...)
    use_object(optimizer)
    optimizer
  }
  list(
    ag_tensor = ag_tensor(matrix(1:4, 2, dimnames = list(c("a", "b"), NULL))),
    ag_param = ag_param(c(0.1, 0.2), dtype = "bf16"),
    ag_linear = dense(),
    ag_sequential = ag_sequential(c(
      list(dense()),
      unname(mget(activation_names, asNamespace("vulkgrad"))),
      list(ag_exp, ag_transpose, ag_detach, dense_of_3 = ag_linear(3, 1)$forward)
    )),
    ag_module = ag_module(
      users(function(self, x) {
        self$acts[[1]](self$act(self$inner$forward(x))) * self$gain + self$mu
      }),
      inner = dense(),
      act = ag_gelu,
      acts = list(ag_silu),
      gain = ag_param(2),
      mu = ag_tensor(3)
    ),
    ag_dropout = ag_dropout(0.3),
    ag_batch_norm = ag_batch_norm(4),
    ag_layer_norm = ag_layer_norm(4),
    ag_embedding = ag_embedding(5, 2),
    ag_multihead_attention = ag_multihead_attention(4, 2),
    ag_transformer_block = ag_transformer_block(4, 2, 4, dropout = 0.1, causal = TRUE),
    # What is cached belongs to a layer, so the two are saved together.
    ag_cache = local({
      writer <- ag_module(
        users(function(self, x) self$inner$forward(x, causal_mask = TRUE, cache = self$cache)),
        inner = ag_multihead_attention(4, 2),
        cache = ag_cache(20)
      )
      writer$forward(diag(4))
      writer
    }),
    ag_conv = ag_conv(1, 2, 2, activation = "relu"),
    ag_pool = ag_pool("avg"),
    ag_conv_transpose = ag_conv_transpose(1, 2, 2, 2),
    ag_temporal_conv = ag_temporal_conv(4, 2, 2, padding = "causal"),
    ag_temporal_conv_transpose = ag_temporal_conv_transpose(4, 2, 2),
    ag_temporal_pool = ag_temporal_pool(),
    ag_adaptive_pool = ag_adaptive_pool("avg", 2),
    ag_global_pool = ag_global_pool(),
    ag_resize = ag_resize(5),
    ag_group_norm = ag_group_norm(2, 4),
    ag_rms_norm = ag_rms_norm(4),
    ag_prelu = ag_prelu(4),
    ag_channel_dropout = ag_channel_dropout(0.3),
    ag_embedding_bag = ag_embedding_bag(5, 2, padding_id = 0),
    ag_augment = ag_augment(TRUE, 1, 1),
    ag_flatten = ag_flatten(),
    ag_activation = ag_activation("leaky_relu", 0.2),
    ag_lstm = ag_lstm(4, 2),
    ag_gru = ag_gru(4, 2),
    ag_sc_dense = ag_sc_dense(4, 2, 40),
    ag_feedforward = ag_feedforward(c(4, 2), list(matrix(1:8 / 8, 2)), NULL, list(ag_gelu)),
    optimizer_sgd = trained(optimizer_sgd, momentum = 0.9),
    optimizer_adam = trained(optimizer_adam),
    optimizer_adamw = trained(optimizer_adamw),
    optimizer_rmsprop = trained(optimizer_rmsprop, momentum = 0.5),
    optimizer_muon = trained(optimizer_muon),
    optimizer_lbfgs = trained(optimizer_lbfgs, max_iter = 2),
    lr_scheduler_step = lr_scheduler_step(trained(optimizer_sgd), 1),
    lr_scheduler_plateau = lr_scheduler_plateau(trained(optimizer_sgd), patience = 0),
    lr_scheduler_cosine = lr_scheduler_cosine(trained(optimizer_sgd), 4),
    lr_scheduler_one_cycle = lr_scheduler_one_cycle(trained(optimizer_sgd), 9),
    ag_dataloader = ag_dataloader(matrix(1:12, 2), factor(c(1, 2, 1, 2, 3, 3)), 2),
    ag_inference = ag_inference(ag_sequential(dense(), ag_batch_norm(2), ag_gelu)),
    ag_compile = local({
      compiled <- ag_compile(dense()$forward)
      compiled(matrix(1, 4, 3))
      compiled
    }),
    ag_function = ag_function(ag_abs, users(function(grad, output, x) 3 * grad)),
    ag_objective = ag_objective(users(function(p) sum(p^3)), c(a = 1, b = 2))
  )
}

# Plain numbers that depend on all that an object holds.
use_object <- function(object) {
  set.seed(1)
  x <- matrix(abs(sin(1:12)), 4)
  if (is_ag_tensor(object)) {
    list(object$data, object$dtype, object$requires_grad)
  } else if (inherits(object, "ag_layer")) {
    use_layer(object, x)
  } else if (inherits(object, "ag_optimizer_lbfgs")) {
    list(object$step(function() sum(object$params$W^4)), object$params$W$data)
  } else if (inherits(object, "ag_optimizer")) {
    object$step(backward(with_grad_tape(sum(object$params$W^3))))
    object$zero_grad()
    list(object$params$W$data, object$params$W$grad, object$t)
  } else if (inherits(object, "lr_scheduler_plateau")) {
    c(object$step(1), object$step(2), object$get_lr())
  } else if (inherits(object, "lr_scheduler")) {
    c(object$step(), object$step(), object$get_lr())
  } else if (inherits(object, "ag_dataloader")) {
    first <- list(object$has_next(), object$next_batch()$x$data, object$n_batches())
    object$reset()
    c(first, lapply(object$epoch(), function(batch) levels(batch$y)[batch$y$data]))
  } else if (inherits(object, "ag_inference")) {
    lapply(1:3, function(i) predict(object, x))
  } else if (is.function(object)) {
    w <- ag_param(x)
    backward(with_grad_tape(sum(object(w))))
    list(w$grad, lapply(1:3, function(i) object(x * i)$data))
  } else {
    list(object$fn(3:4), object$gr(3:4), round(object$he(3:4), 3))
  }
}

use_layer <- function(layer, x) {
  if (inherits(layer, "ag_embedding")) {
    x <- c(0, 4)
  } else if (inherits(layer, c("ag_conv", "ag_conv_transpose", "ag_pool", "ag_augment"))) {
    x <- array(x, c(4, 3, 1, 1))
  }
  list(
    layer$forward(x)$data,
    predict(layer, x),
    lapply(layer$parameters(), as.array),
    names(layer$params()),
    layer$running_mean
  )
}
