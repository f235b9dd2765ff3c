# What the cases of helper-layer-cases.R do not show: edges, refusals and whole models.

test_that("sequences convolve as images of height 1 do, at any geometry", {
  withr::local_seed(1)
  for (trial in 1:20) {
    k <- sample(5, 1)
    d <- sample(3, 1)
    s <- sample(3, 1)
    x <- normal(4, sample(1:9, 1), 2)
    w <- normal(k, 2, 6)
    padded <- ag_pad(x, c(0, d * (k - 1)), 0)$data
    image <- array(aperm(padded, c(2, 1, 3)), c(ncol(padded), 1, 4, 2))
    expected <- reference_conv2d(image, array(w, c(k, 1, 2, 6)), 0, c(s, 1), 0, c(d, 1), 2)
    expected <- aperm(array(expected, dim(expected)[-2]), c(2, 1, 3))
    expect_close(ag_conv1d(x, w, NULL, s, "causal", d, 2), expected)
    expect_close(ag_conv1d(matrix(x[, , 2], 4), w, NULL, s, "causal", d, 2), c(expected[, , 2]))
  }
})

test_that("a transposed convolution is the adjoint of a convolution", {
  withr::local_seed(1)
  local_defaults("cpu", "f64")
  for (padding in c("same", "causal")) {
    for (k in 1:4) {
      x <- normal(3, 5, 2)
      y <- normal(2, 5, 2)
      w <- normal(k, 3, 2)
      expect_close(
        sum(ag_conv_transpose1d(y, w, padding = padding, dilation = 3) * x),
        sum(ag_conv1d(x, w, padding = padding, dilation = 3) * y),
        1e-12
      )
      expect_identical(dim(ag_conv_transpose1d(y, w, NULL, 3, padding)), c(3L, 15L, 2L))
    }
  }
})

test_devices("an empty batch gives an empty result", {
  images <- ag_zeros(c(5, 4, 2, 0))
  series <- ag_zeros(c(2, 6, 0))
  expect_equal(dim(ag_conv_transpose(2, 3, 2, 2)$forward(images)), c(10, 8, 3, 0))
  expect_equal(dim(ag_temporal_conv(2, 3, 2, padding = "same")$forward(series)), c(3, 6, 0))
  expect_equal(dim(ag_temporal_pool()$forward(series)), c(2, 3, 0))
  expect_equal(dim(ag_resize(3)$forward(images)), c(3, 3, 2, 0))
  expect_equal(dim(ag_global_pool("max")$forward(images)), c(2, 0))
  expect_equal(dim(ag_group_norm(1, 2)$forward(images)), dim(images))
  expect_equal(dim(ag_rms_norm(2)$forward(series)), dim(series))
  expect_equal(dim(ag_embedding_bag(3, 2)$forward(list())), c(2, 0))
  expect_close(ag_embedding_bag(3, 2, "max")$forward(list(NULL, integer())), matrix(0, 2, 2))
})

test_that("operands of a transposed convolution are promoted together", {
  w <- ag_param(array(1 + 2^-30, c(1, 1, 1, 1)), "cpu", "f64")
  out <- with_grad_tape(ag_conv_transpose2d(ag_ones(c(1, 1, 1, 1), "cpu", "f32"), w))
  expect_identical(c(out$data), 1 + 2^-30)
  expect_identical(c(ag_conv_transpose2d(array(1L, c(1, 1, 1, 1)), w)$data), 1 + 2^-30)
})

test_that("the first of equal values gets a pool's gradient, and infinities stay in their place", {
  x <- array(c(0, 1, 1, 1, 0, 0), c(3, 2, 1, 1))
  expect_close(gradient_of(ag_global_pool("max")$forward, x), c(0, 1, 0, 0, 0, 0))
  expect_close(gradient_of(\(x) ag_adaptive_max_pool2d(x, c(2, 1)), x), c(0, 2, 0, 0, 0, 0))
  expect_close(ag_interpolate(t(c(Inf, 1, 3)), 5, align_corners = TRUE), c(Inf, Inf, 1, 2, 3))
  expect_close(ag_adaptive_avg_pool1d(t(c(Inf, 1, 2, 3, 4)), 3), c(Inf, 2, 3.5))
})

test_devices("channel dropout drops whole channels, in training only", {
  layer <- ag_channel_dropout(0.25)
  planes <- matrix(layer$forward(ag_ones(c(3, 2, 20, 20)))$data, 6)
  expect_close(planes, matrix(rep(planes[1, ], each = 6), 6))
  expect_close(range(planes), c(0, 4 / 3))
  expect_close(mean(planes == 0), 0.25, 0.3)
  rows <- layer$forward(ag_ones(c(20, 3, 20)))$data
  expect_identical(rows[, 1, ], rows[, 3, ])
  expect_false(identical(rows[, 1, 1], rows[, 1, 2]))
  expect_close(ag_eval(layer)$forward(ag_ones(c(2, 3, 4))), rep(1, 24))
})

test_that("a padding id starts at zero and is not trained, also as a factor's level", {
  table <- ag_embedding(3, 2, padding_id = 1)
  expect_close(table$weight$data[, 2], c(0, 0))
  table$weight$data <- matrix(1:6, 2)
  for (ids in list(c(1, 0, 1), factor(c("b", "a", "b"), c("a", "b", "c")))) {
    table$weight$grad <- NULL
    backward(with_grad_tape(sum(out <- table$forward(ids))))
    expect_close(out, c(3, 4, 1, 2, 3, 4))
    expect_close(table$weight$grad, c(1, 1, 0, 0, 0, 0))
  }
})

test_that("ragged bags equal padded ones, compiled too, and one long bag pads no other", {
  bags <- ag_embedding_bag(9, 2, padding_id = 0)
  expected <- bags$forward(cbind(c(4, 2, 8), c(7, 0, 0)))
  compiled <- ag_compile(function(x) bags$forward(x))
  compiled(list(c(1, 1, 1), c(1, 1)))
  expect_close(compiled(list(c(4, 2, 8), c(7, 0))), expected)
  expect_identical(ag_plans(compiled)$replays, 1)
  expect_close(bags$forward(list(ag_tensor(c(4, 2, 8), dtype = "i32"), 7)), expected)
  # Padded alike, these would be past the limit of a tensor.
  skewed <- c(list(rep(7, 1e5)), rep(list(7), 3e4))
  expect_close(bags$forward(skewed)[, c(1, 3e4)], expected[, c(2, 2)], 1e-3)
})

test_devices("losses and activations stay finite at the extremes, to second order", {
  x <- ag_param(matrix(c(-200, 0, 200, 200, 0, -200), 3))
  losses <- list(
    function(x) ag_focal_loss(x, cbind(c(0, 1, 1), c(0, 0, 1)), gamma = 0.5),
    function(x) ag_softmax_focal_loss(x, c(2, 2), gamma = 0.5),
    function(x) sum(ag_mish(x) + ag_elu(x) + ag_log_sigmoid(x)),
    function(x) sum(ag_normalize(x * 0)^2) + ag_cosine_loss(x * 0, x)
  )
  for (loss in if (device == "cpu") losses else losses[1]) {
    with_grad_tape({
      first <- ag_grad(loss(x), x, create_graph = TRUE)
      second <- ag_grad(sum(first), x)
    })
    expect_true(all(is.finite(c(loss(x)$data, first$data, second$data))))
  }
})

test_that("what a loss leaves out may hold anything", {
  logits <- cbind(c(1, 2, 3), NaN)
  smoothed <- \(x, y) ag_softmax_cross_entropy_loss(x, y, ignore = -1, label_smoothing = 0.1)
  expect_close(smoothed(logits, c(0, -1)), smoothed(logits[, 1], 0))
  expect_close(gradient_of(\(x) smoothed(x, c(0, -1)), logits)[, 2], numeric(3))
  expect_close(ag_kl_div_loss(log(c(1, 0)), c(1, 0)), 0)
  expect_close(ag_nll_loss(log(c(0.5, 0.5, 0)), 0), log(2))
  expect_close(ag_bce_loss(c(0, 1), c(1, 1)), 50)
  expect_close(gradient_of(\(v) ag_gaussian_nll_loss(0, 0, v, eps = 0.5), 0), 1)
  expect_close(ag_gaussian_nll_loss(0, 0, ag_tensor(-1)), NaN)
})

test_that("a compiled loss takes its quantiles and signs as arguments", {
  pred <- normal(2, 3)
  target <- normal(2, 3)
  loss <- function(q, s) ag_quantile_loss(pred, target, q) + ag_cosine_loss(pred, target, s)
  compiled <- ag_compile(loss)
  compiled(c(0.5, 0.5), c(1, 1, 1))
  expect_close(compiled(c(0.1, 0.8), c(1, -1, 1)), loss(c(0.1, 0.8), c(1, -1, 1)))
  expect_identical(ag_plans(compiled)$replays, 1)
})

test_that("initialisers draw with the stated spread", {
  withr::local_seed(1)
  kernels <- ag_param(ag_zeros(c(3, 2, 20, 80)))
  spread <- function(x) stats::sd(x$data)
  expect_close(spread(ag_init_xavier(kernels, 2)), 2 * sqrt(2 / 600), 0.03)
  expect_close(max(kernels), 2 * sqrt(6 / 600), 0.01)
  expect_close(spread(ag_init_kaiming(kernels, 1, "normal", "fan_out")), sqrt(1 / 480), 0.03)
  expect_close(spread(ag_init_kaiming(ag_linear(200, 50))$W), 0.1, 0.03)
  expect_close(spread(ag_init_kaiming(ag_embedding(200, 50))$weight), 0.2, 0.03)
  expect_close(range(ag_init_uniform(kernels, 2, 3)$data), c(2, 3), 0.01)
  expect_close(spread(ag_init_normal(kernels, 1, 2, -3, 5)), 2 * 0.8796, 0.03)
  expect_close(mean(ag_init_normal(kernels, lo = 10)), 10.098, 1e-3)
  expect_close(crossprod(matrix(ag_init_orthogonal(kernels, 2)$data, 120)), diag(4, 80), floor = 1)
  expect_close(tcrossprod(ag_init_orthogonal(ag_zeros(c(3, 7)))$data), diag(3), floor = 1)
})

test_that("initialising a model sets its weights and nothing else", {
  model <- ag_module(
    function(self, x) x,
    body = ag_sequential(ag_embedding(3, 2, padding_id = 0), ag_linear(2, 1), ag_layer_norm(1)),
    mixing = ag_param(diag(2)),
    offset = ag_param(c(1, 2))
  )
  expect_identical(expect_invisible(ag_init_constant(model, 7)), model)
  expect_close(unlist(weights_of(model)), c(0, 0, 7, 7, 7, 7, 7, 7, 0, 1, 0, 7, 7, 7, 7, 1, 2))
  expect_refusal(ag_init_xavier(ag_layer_norm(2)), "value", "no weights")
})

models_of_new_layers <- list(
  images = function() {
    list(x = normal(5, 4, 2, 8), model = ag_sequential(
      ag_conv(2, 4, 2, padding = "same", bias = FALSE), ag_group_norm(2, 4), ag_prelu(4),
      ag_channel_dropout(0.1), ag_conv_transpose(4, 3, 2, 2), ag_resize(c(7, 5)),
      ag_adaptive_pool("max", 3), ag_global_pool(), ag_linear(3, 1, bias = FALSE)
    ))
  },
  series = function() {
    list(x = normal(2, 9, 8), model = ag_sequential(
      ag_temporal_conv(2, 4, 3, padding = "causal"), ag_batch_norm(4, affine = FALSE),
      ag_activation("mish"), ag_temporal_pool(), ag_temporal_conv_transpose(4, 3, 2, 2),
      ag_rms_norm(3), ag_global_pool(), ag_linear(3, 1)
    ))
  },
  bags = function() {
    model <- ag_sequential(ag_embedding_bag(600, 3, padding_id = 0), ag_linear(3, 1))
    list(x = matrix(c(0, 0, 557:599, 0, 0, 0), 6), model = model)
  }
)

test_devices(
  "models of these layers fit, and are saved whole",
  placements = c(cpu = "f32", cpu = "f16", cpu = "bf16", gpu = "f32"),
  # A software device is slow to compile.
  for (make in models_of_new_layers[if (device == "cpu" || has_real_gpu) 1:3 else 3]) {
    made <- make()
    model <- made$model
    y <- matrix(rep(c(0, 1), 4), 1)
    history <- expect_silent(ag_fit(
      model, made$x, y, ag_quantile_loss, optimizer_adam(model, 0.02),
      epochs = 12, batch_size = 8, verbose = FALSE
    ))
    expect_lt(history$loss[[12]], history$loss[[1]])
    expected <- predict(model, made$x)
    path <- withr::local_tempfile()
    ag_save_model(model, path)
    copies <- list(
      unserialize(serialize(model, NULL)),
      ag_load_model(path, function() make()$model),
      ag_load_state(make()$model, ag_state(model))
    )
    for (copy in copies) {
      expect_identical(predict(copy, made$x), expected)
    }
  }
)

test_that("layers print their settings", {
  expect_identical(
    vapply(FUN = format, FUN.VALUE = "", brief = TRUE, list(
      ag_temporal_conv(2, 4, 3, padding = "causal", dilation = 2),
      ag_conv_transpose(2, 4, 3, 2, 1, 1),
      ag_linear(2, 3, bias = FALSE),
      ag_instance_norm(3),
      ag_rms_norm(3),
      ag_resize(c(4, 5), align_corners = TRUE),
      ag_embedding_bag(5, 2, "max")
    )),
    c(
      "ag_temporal_conv(2, 4, 3, padding = causal, dilation = 2)",
      "ag_conv_transpose(2, 4, 3, stride = 2, padding = 1, output_padding = 1)",
      "ag_linear(2, 3, bias = FALSE)",
      "ag_group_norm(3, 3, affine = FALSE)",
      "ag_rms_norm(3)",
      "ag_resize(4 x 5, bilinear, align_corners = TRUE)",
      "ag_embedding_bag(5, 2, max)"
    )
  )
})

test_that("bad settings and shapes are refused by name", {
  images <- normal(5, 4, 2, 3)
  series <- normal(2, 4, 3)
  expect_refusal(ag_conv(2, 2, 3, padding = "causal"), "value", "`padding` must be one of")
  expect_refusal(ag_temporal_conv(2, 2, 3, 2, "same"), "value", "`stride` of 1")
  expect_refusal(ag_temporal_conv(2, 2, c(3, 3)), "value", "`kernel_size`")
  expect_refusal(ag_temporal_conv(3, 2, 3, groups = 2), "shape", "must divide")
  expect_refusal(ag_temporal_conv(3, 2, 3)$forward(series), "shape", "2 x 4 x 3.*3 channels")
  expect_refusal(ag_temporal_conv(2, 2, 5)$forward(series), "shape", "covers 5 steps")
  expect_refusal(ag_temporal_conv(5, 2, 1)$forward(images), "shape", "features, time, batch")
  expect_refusal(ag_temporal_pool("max", 5)$forward(series), "shape", "covers 5 steps")
  expect_refusal(ag_conv_transpose(2, 2, 3, 2, 0, 2), "value", "`output_padding`")
  expect_refusal(ag_conv_transpose(3, 2, 3)$forward(images), "shape", "3 channels")
  expect_refusal(ag_conv_transpose(2, 2, 1, 1, 2)$forward(images), "shape", "leaves nothing")
  expect_refusal(ag_conv_transpose2d(images, normal(1, 1, 3, 2), 1:2), "shape", "`bias`")
  expect_refusal(ag_conv_transpose2d(images, normal(1, 1, 3, 2), NULL, 32767), "memory", "limit")
  expect_refusal(ag_group_norm(3, 4), "shape", "must divide")
  expect_refusal(ag_group_norm(2, 4)$forward(images), "shape", "4 features along dimension 3")
  expect_refusal(ag_instance_norm(2)$forward(normal(2, 4)), "shape", "one value")
  expect_refusal(ag_rms_norm(3)$forward(t(1:3)), "shape", "3 features")
  expect_refusal(ag_prelu(3)$forward(series), "shape", "3 features")
  expect_refusal(ag_resize(), "value", "either")
  expect_refusal(ag_resize(2, NULL, "nearest", TRUE), "value", "`align_corners`")
  expect_refusal(ag_interpolate(images, factor = 0.1), "shape", "leaves nothing")
  expect_refusal(ag_interpolate(images, 1e5), "memory", "limit")
  expect_refusal(ag_glu(images), "shape", "halved")
  expect_refusal(ag_embedding(3, 2, padding_id = 3), "value", "from 0 to 2")
  expect_refusal(ag_embedding_bag(3, 2)$forward(list(0, 3)), "index")
  expect_refusal(ag_embedding_bag(3, 2)$forward(0, 1), "value", "sum")
  expect_refusal(ag_embedding_bag(3, 2, "sum")$forward(0:1, 1), "shape", "each id")
  expect_refusal(ag_quantile_loss(series, series, 1:3 / 4), "shape", "a row for each")
  expect_refusal(ag_gaussian_nll_loss(series, series, -1), "value", "`variance`")
  expect_refusal(ag_gaussian_nll_loss(1:2, 1:2, diag(2)), "shape", "`variance`")
  expect_refusal(ag_cosine_loss(series, series, 0), "value", "`sign`")
  expect_refusal(ag_softmax_cross_entropy_loss(1:3, 0, label_smoothing = 2), "value", "smoothing")
})

test_devices("adaptive pooling and nearest resizing match plain loops, ties included", {
  for (turn in 1:12) {
    extents <- c(sample(12, 2, TRUE), 2, 1)
    size <- sample(9, 2, TRUE)
    x <- array(sample(4, prod(extents), TRUE), extents)
    span <- function(i, axis) {
      ends <- (i - 1:0) * extents[[axis]] / size[[axis]]
      (floor(ends[[1]]) + 1):ceiling(ends[[2]])
    }
    means <- maxima <- array(0, c(size, 2, 1))
    wins <- 0 * x
    for (place in asplit(arrayInd(seq_along(means), dim(means)), 1)) {
      inside <- as.matrix(expand.grid(span(place[[1]], 1), span(place[[2]], 2), place[[3]], 1))
      means[t(place)] <- mean(x[inside])
      maxima[t(place)] <- max(x[inside])
      first <- inside[which.max(x[inside]), , drop = FALSE]
      wins[first] <- wins[first] + 1
    }
    expect_close(ag_adaptive_avg_pool2d(x, size), means)
    expect_close(ag_adaptive_max_pool2d(x, size), maxima)
    largest <- ag_param(x)
    backward(with_grad_tape(sum(ag_adaptive_max_pool2d(largest, size))))
    expect_close(largest$grad, wins)
    times <- sample(c(1, 2, 4), 2, TRUE)
    sources <- Map(function(extent, times) rep(seq_len(extent), each = times), extents[1:2], times)
    resized <- ag_interpolate(x, factor = times, mode = "nearest")
    expect_close(resized, x[sources[[1]], sources[[2]], , , drop = FALSE])
  }
})
