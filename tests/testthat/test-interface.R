# The arguments that scripts rely on. A function may add others after them, and defaults.
signatures <- alist(
  ag_device(device, index = NULL),
  ag_to_device(tensor, device),
  ag_tensor(data, device, dtype),
  ag_param(data, device, dtype),
  ag_cast(x, dtype),
  ag_gradcheck(fn, inputs, eps = 1e-05, atol = 1e-04, verbose = FALSE, quiet = FALSE),
  ag_objective(fn, params),
  ag_function(forward, backward),
  ag_launch(kernel, groups, ...),
  ag_add(A, B),
  ag_where(cond, A, B),
  ag_scale(x, scalar),
  ag_pow(x, p),
  ag_clamp(x, lo = -Inf, hi = Inf),
  ag_leaky_relu(x, alpha = 0.01),
  ag_gelu(x, approximate = FALSE),
  ag_softmax(x, along = 1),
  ag_log_softmax(x, along = 1),
  ag_matmul(A, B),
  ag_bmm(A, B),
  ag_sum(x, dim = NULL, keepdim = FALSE, along = NULL),
  ag_argmax(x, along = 1, base = 1),
  ag_sample(logits, temperature = 1, top_k = NULL, base = 1),
  ag_reshape(x, nrow, ncol, ...),
  ag_permute(x, perm),
  ag_cat(tensors, along),
  ag_conv2d(x, weight, bias = NULL, stride = 1, padding = 0, dilation = 1, groups = 1),
  ag_max_pool2d(x, size, stride = size, padding = 0),
  ag_upsample2d(x, factor),
  ag_attention(q, k, v, scale = NULL, causal = FALSE, mask = NULL),
  ag_mse_loss(pred, target),
  ag_huber_loss(pred, target, delta = 1),
  ag_bce_with_logits_loss(logits, target),
  ag_cross_entropy_loss(pred, target),
  ag_softmax_cross_entropy_loss(logits, target, base = 0, weights = NULL, ignore = NULL),
  ag_linear(in_features, out_features, activation = NULL),
  ag_module(forward, ...),
  ag_temporal_conv(in_channels, out_channels, kernel_size, stride, padding, dilation, groups),
  ag_conv_transpose(in_channels, out_channels, kernel_size, stride, padding, output_padding),
  ag_group_norm(groups, channels, eps = 1e-05),
  ag_batch_norm(num_features, eps = 1e-05, momentum = 0.1),
  ag_layer_norm(num_features, eps = 1e-05),
  ag_embedding(vocab_size, dim, base = 0, keep_shape = FALSE),
  ag_multihead_attention(d_model, n_heads, dropout = 0, bias = TRUE),
  ag_transformer_block(d_model, n_heads, d_ff = 4 * d_model, dropout = 0, causal = FALSE),
  ag_conv(in_channels, out_channels, kernel_size, stride = 1, padding = 0, activation = NULL, ...),
  ag_pool(type = c("max", "avg"), size = 2, stride = size),
  ag_activation(name, ...),
  ag_lstm(input_size, hidden_size),
  ag_gru(input_size, hidden_size),
  ag_sc_dense(n_inputs, n_neurons, length = 1024, seed = NULL, weights = NULL),
  optimizer_sgd(params, lr = 0.01, momentum = 0, weight_decay = 0),
  optimizer_adam(params, lr = 0.001, beta1 = 0.9, beta2 = 0.999, eps = 1e-08, weight_decay = 0),
  lr_scheduler_step(optimizer, step_size, gamma = 0.1),
  lr_scheduler_cosine(optimizer, T_max, lr_min = 0, restart = FALSE),
  lr_scheduler_one_cycle(optimizer, steps, warmup = 0.1),
  clip_grad_norm(params, grads, max_norm),
  ag_dataloader(x, y = NULL, batch_size = 32, shuffle = TRUE, col_major = TRUE, drop_last = TRUE),
  ag_fit(
    model, x, y, loss, optimizer = NULL, epochs = 10, batch_size = 32, validation = NULL,
    metrics = NULL, patience = NULL, min_delta = 0, scheduler = NULL, max_norm = Inf,
    checkpoint = NULL, callbacks = NULL, verbose = interactive()
  ),
  ag_mlp(formula, data, hidden = c(64, 64), ...),
  dp_train(
    make_model, data, loss_fn = NULL, forward_fn = NULL, target_fn = NULL, n_gpu = NULL,
    n_iter = 10, lr = 0.001, max_norm = Inf, verbose = 10
  ),
  ag_feedforward(sizes, weights, biases, activations),
  ag_inference(
    model, input_shape = NULL, batch_size = 256, dtype = NULL, device = NULL, name = NULL
  ),
  ag_save_model(model, path, model_fn = NULL),
  ag_load_model(path, model_fn = NULL, device = NULL),
  ag_load_state(model, state),
  ag_write_safetensors(tensors, path),
  ag_load_pytorch(model, path)
)

test_that("arguments keep their names, order and defaults", {
  for (signature in signatures) {
    wanted <- as.list(signature)[-1]
    has_default <- nzchar(c(names(wanted), character(length(wanted)))[seq_along(wanted)])
    labels <- ifelse(has_default, names(wanted), as.character(wanted))
    actual <- as.list(formals(eval(signature[[1]])))[seq_along(wanted)]
    expect_identical(names(actual), labels, label = deparse1(signature[[1]]))
    expect_equal(unname(actual[has_default]), unname(wanted[has_default]), label = toString(labels))
  }
})

test_that("results keep their fields", {
  columns <- c("index", "name", "type", "memory", "api_version", "driver", "backend")
  expect_named(ag_devices(), columns)
  expect_named(ag_memory_stats(), c("total", "free", "used", "cached", "peak", "allocations"))
  expect_named(ag_perf_stats(), c(
    "kernel_launches", "submissions", "bytes_to_device", "bytes_from_device", "kernel_seconds",
    "transfer_seconds"
  ))
  expect_named(ag_objective(sum, 1), c("par", "fn", "gr", "he"))
  expect_named(ag_inference_stats(ag_inference(ag_linear(1, 1))), c(
    "total_inferences", "total_batches", "avg_batch_size", "total_time_us", "avg_time_per_sample_us"
  ))
})

test_that("every layer has its constructor's class, named parameters, a mode and a printout", {
  makers <- alist(
    ag_linear(2, 2), ag_sequential(), ag_module(function(self, x) x), ag_dropout(0.1),
    ag_batch_norm(2), ag_layer_norm(2), ag_embedding(3, 2), ag_multihead_attention(2, 1),
    ag_transformer_block(2, 1), ag_conv(1, 1, 1), ag_pool(), ag_flatten(), ag_activation("relu"),
    ag_lstm(2, 2), ag_gru(2, 2), ag_sc_dense(2, 2)
  )
  for (maker in makers) {
    layer <- eval(maker)
    expect_identical(class(layer), c(deparse(maker[[1]]), "ag_layer"))
    expect_type(names(layer$parameters()), "character")
    expect_false(expect_invisible(ag_eval(layer))$training)
    expect_output(print(layer), sprintf("^<%s\\(.*evaluation mode>", class(layer)[[1]]))
  }
})

test_that("predict() takes its data by the names that other methods use", {
  model <- ag_linear(2, 3)
  x <- normal(2, 4)
  for (object in list(model, ag_inference(model))) {
    expect_close(predict(object, newdata = x), model$W$data %*% x)
    expect_close(predict(object, new_data = x), model$W$data %*% x)
    expect_refusal(predict(object), "value", "the data")
  }
})
