# The cases of tools/pytorch-layers.py. test-layer-pytorch.R holds their results in f64 to
# PyTorch's, and those are then the reference in the table of op cases.

torch_case <- function(op, ...) list(op = op, shapes = list(...))

sliding_cases <- function() {
  images <- c(7, 5, 4, 2)
  series <- c(4, 11, 3)
  list(
    "conv same" = torch_case(function(x, w, b) {
      with_fields(ag_conv(4, 3, c(4, 2), 1, "same", dilation = c(3, 1)), W = w, b = b)$forward(x)
    }, images, c(4, 2, 4, 3), 3),
    "time" = torch_case(function(...) {
      ag_conv1d(..., stride = 2, padding = 3, groups = 2)
    }, series, c(5, 2, 6), 6),
    "time same" = torch_case(function(...) ag_conv1d(..., padding = "same"), c(4, 11), c(4, 4, 3)),
    "time causal" = torch_case(function(x, w, b) {
      with_fields(
        ag_temporal_conv(4, 3, 4, 2, "causal", 3, activation = "tanh"),
        W = w,
        b = b
      )$forward(x)
    }, series, c(4, 4, 3), 3),
    "time transposed" = torch_case(function(x, w, b) {
      layer <- with_fields(ag_temporal_conv_transpose(4, 6, 4, 3, 2, 1, groups = 2), W = w, b = b)
      (layer$forward(x) + ag_conv_transpose1d(x, w, b, 3, 2, 1, groups = 2)) / 2
    }, series, c(4, 3, 4), 6),
    "transposed" = torch_case(function(x, w, b) {
      ag_conv_transpose2d(x, w, b, c(3, 2), c(1, 0), c(2, 1), groups = 2)
    }, images, c(3, 2, 3, 4), 6),
    "transposed dilated" = torch_case(function(x, w) {
      ag_conv_transpose2d(x, w, padding = 3, output_padding = c(2, 1), dilation = 3)
    }, images, c(2, 3, 1, 4)),
    "transposed same" = torch_case(function(x, w) {
      with_fields(
        ag_conv_transpose(4, 2, c(3, 1), 2, "same", bias = FALSE, activation = "elu"),
        W = w
      )$forward(x)
    }, images, c(3, 1, 2, 4)),
    "time max pool" = torch_case(function(x) ag_temporal_pool("max", 3, 2, 1)$forward(x), series),
    "time avg pool" = torch_case(function(x) ag_avg_pool1d(ag_max_pool1d(x, 1), 4, 3, 2), c(4, 11)),
    "time max ceiling" = torch_case(function(x) {
      ag_temporal_pool("max", 4, 3, ceil_mode = TRUE)$forward(x)
    }, series),
    "avg ceiling" = torch_case(function(x) ag_pool("avg", 4:3, 2:3, 1, TRUE)$forward(x), images),
    "max ceiling" = torch_case(function(x) ag_max_pool2d(x, c(4, 2), 2:3, 1, TRUE), images),
    "reflected" = torch_case(function(x, w) {
      with_fields(
        ag_conv(4, 3, c(4, 2), padding = "same", bias = FALSE, padding_mode = "reflect"),
        W = w
      )$forward(x)
    }, images, c(4, 2, 4, 3)),
    "time circular" = torch_case(function(x, w) {
      with_fields(
        ag_temporal_conv(4, 2, 3, 2, 2, bias = FALSE, padding_mode = "circular"),
        W = w
      )$forward(x)
    }, series, c(3, 4, 2)),
    "time adaptive avg" = torch_case(function(x) ag_adaptive_avg_pool1d(x, 4), series),
    "time adaptive max" = torch_case(function(x) ag_adaptive_max_pool1d(x, 13), series),
    "time global" = torch_case(function(x) ag_global_pool("max")$forward(x), series),
    "adaptive avg" = torch_case(function(x) ag_adaptive_avg_pool2d(x, c(4, 7)), images),
    "adaptive max" = torch_case(function(x) ag_adaptive_max_pool2d(x, 3), images),
    "global" = torch_case(function(x) ag_adaptive_pool()$forward(x), images),
    "bilinear" = torch_case(function(x) ag_interpolate(x, c(4, 9)), images),
    "bilinear factor" = torch_case(function(x) ag_resize(factor = 1.7)$forward(x), images),
    "corners" = torch_case(function(x) ag_interpolate(x, c(12, 1), align_corners = TRUE), images),
    "nearest" = torch_case(function(x) ag_interpolate(x, NULL, c(2.3, 0.7), "nearest"), images),
    "rotary" = torch_case(function(x) ag_rotary(x, base = 50), c(6, 5, 2, 3)),
    "time linear" = torch_case(function(x) ag_interpolate(x, 17), series)
  )
}

norm_cases <- function() {
  images <- c(7, 5, 4, 2)
  series <- c(4, 11, 3)
  list(
    "group norm" = torch_case(function(x, g, b) {
      with_fields(ag_group_norm(2, 4), gamma = g, beta = b)$forward(x)
    }, images, 4, 4),
    "time group norm" = torch_case(function(x, g) {
      with_fields(ag_group_norm(2, 4, bias = FALSE), gamma = g)$forward(x)
    }, series, 4),
    "instance norm" = torch_case(function(x) ag_instance_norm(4)$forward(x), images),
    "time batch norm" = torch_case(function(x, g) {
      with_fields(ag_batch_norm(4, bias = FALSE), gamma = g)$forward(x)
    }, series, 4),
    "plain batch norm" = torch_case(\(x) ag_batch_norm(4, affine = FALSE)$forward(x), images),
    "layer norm" = torch_case(function(x, g) {
      with_fields(ag_layer_norm(4, bias = FALSE), gamma = g)$forward(x)
    }, series, 4),
    "rms norm" = torch_case(function(x, g) {
      with_fields(ag_rms_norm(4, 1e-3), gamma = g)$forward(x)
    }, series, 4),
    "linear" = torch_case(function(x, w) {
      with_fields(ag_linear(4, 3, "tanh", bias = FALSE), W = w)$forward(x)
    }, series, c(3, 4)),
    "prelu" = torch_case(function(x, a) with_fields(ag_prelu(4), alpha = a)$forward(x), images, 4),
    "glu" = torch_case(function(x) ag_glu(x, 3), images)
  )
}

activation_calls <- alist(
  elu = ag_elu(x, 0.7),
  celu = ag_celu(x, 1.5),
  selu = ag_selu(x),
  mish = ag_mish(x),
  hardtanh = ag_hardtanh(x, -0.5, 3),
  relu6 = ag_relu6(x),
  hardsigmoid = ag_hardsigmoid(x),
  hardswish = ag_hardswish(x),
  log_sigmoid = ag_log_sigmoid(x),
  softsign = ag_softsign(x),
  tanhshrink = ag_tanhshrink(x),
  hardshrink = ag_hardshrink(x),
  softshrink = ag_softshrink(x, 1)
)

# `input` is code in `x`.
activation_cases <- function(input = quote(8 * x), shape = c(5, 7)) {
  lapply(activation_calls, function(call) {
    call[[2]] <- input
    torch_case(eval(bquote(function(x) .(call))), shape)
  })
}

bag_cases <- function() {
  ids <- c(3, 1, 3, 0, 6, 2, 2, 5, 4, 1, 6, 2)
  ragged <- split(ids, factor(rep(1:5, c(3, 0, 1, 7, 1)), 1:5))
  in_bags <- function(mode) {
    force(mode)
    torch_case(function(w) {
      with_fields(ag_embedding_bag(7, 3, mode, padding_id = 2), weight = w)$forward(ragged)
    }, c(3, 7))
  }
  list(
    # Differences would move the padding's vector, which has no gradient.
    "padding id" = torch_case(function(w) {
      w <- w * t(0:6 != 2)
      with_fields(ag_embedding(7, 3, base = 1, padding_id = 3), weight = w)$forward(ids + 1)
    }, c(3, 7)),
    "bag sum" = in_bags("sum"),
    "bag mean" = in_bags("mean"),
    "bag max" = in_bags("max"),
    "bag weights" = torch_case(function(w, s) {
      with_fields(ag_embedding_bag(7, 3, "sum"), weight = w)$forward(matrix(ids, 4), s)
    }, c(3, 7), c(4, 3))
  )
}

more_loss_cases <- function() {
  ids <- c(0, 4, 2, 2, 1, 3, 4)
  w <- c(0.5, 2, 1, 3, 0.25)
  one <- function(op) torch_case(op, c(5, 7))
  two <- function(op) torch_case(op, c(5, 7), c(5, 7))
  list(
    "smoothing" = one(\(x) ag_softmax_cross_entropy_loss(x, ids, 0, NULL, NULL, "none", 0.2)),
    "smoothing weights" = one(function(x) {
      ag_softmax_cross_entropy_loss(x, ids, weights = w, ignore = 2, label_smoothing = 0.2)
    }),
    "smoothing soft" = two(function(x, t) {
      ag_softmax_cross_entropy_loss(x, ag_softmax(t), weights = w, label_smoothing = 0.3)
    }),
    "nll" = one(function(x) ag_nll_loss(x, ids + 1, 1, w, 3)),
    "bce" = two(function(p, t) ag_bce_loss(ag_sigmoid(p), ag_sigmoid(t))),
    "pos weight" = two(\(x, t) ag_bce_with_logits_loss(4 * x, ag_sigmoid(t), pos_weight = w)),
    "focal" = two(function(x, t) ag_focal_loss(4 * x, ag_sigmoid(t), 0.25, 1.5, "none")),
    "softmax focal" = one(function(x) ag_softmax_focal_loss(x, ids, weights = w, ignore = 2)),
    "soft focal" = two(\(x, t) ag_softmax_focal_loss(x, ag_softmax(t), 0.5, reduction = "sum")),
    "kl" = two(function(x, t) ag_kl_div_loss(x, ag_softmax(t), reduction = "batchmean")),
    "kl of logs" = two(function(x, t) ag_kl_div_loss(x, t, TRUE, "none")),
    "cosine" = two(function(a, b) ag_cosine_loss(a, b, ids %% 2 * 2 - 1, -0.2, "none")),
    "similarity" = torch_case(function(a, b) ag_cosine_similarity(a, b, 2), c(5, 7), c(1, 7)),
    "normalize" = one(function(x) ag_normalize(x)),
    "quantile" = torch_case(function(p, t) {
      ag_quantile_loss(p, t, c(0.1, 0.5, 0.95), "none")
    }, c(3, 7), c(1, 7)),
    "gaussian" = torch_case(function(p, t, v) {
      ag_gaussian_nll_loss(p, t, exp(v), full = TRUE, reduction = "none")
    }, c(5, 7), c(5, 7), c(1, 7)),
    "poisson" = two(function(p, t) ag_poisson_nll_loss(p, exp(t), full = TRUE)),
    "poisson rate" = two(function(p, t) ag_poisson_nll_loss(exp(p), exp(t), FALSE))
  )
}

torch_cases <- function() {
  c(sliding_cases(), norm_cases(), activation_cases(), bag_cases(), more_loss_cases())
}

# The inputs are exact in every dtype, and miss the activations' corners.
torch_op_cases <- function() {
  lapply(unname(torch_cases()), function(case) {
    inputs <- lapply(case$shapes, function(shape) {
      values <- rep_len(sample(seq(-255, 255, 2) / 256), prod(shape))
      array(values, if (length(shape) == 1) c(shape, 1) else shape)
    })
    op_case(case$op, inputs, function(...) {
      with_placement(c("cpu", "f64"), do.call(case$op, lapply(list(...), ag_tensor))$data)
    })
  })
}
