# Models to write as ONNX. tools/check-written-onnx.R gives the same ones to onnxruntime.
#
# A case has a `model`, and `input(n)`, which draws a batch. `run(x)` is its result, where that is
# not what predict() gives.
written_case <- function(model, input, run = NULL) {
  layer <- if (is.function(model)) ag_sequential(model) else model
  if (is.numeric(input)) {
    extents <- input
    input <- function(n) normal(extents, n)
  }
  # Fresh biases and statistics would hide a misplaced one.
  for (x in vulkgrad:::named_tensors(model)) {
    x$data <- x$data + stats::runif(length(x), 0, 0.2)
  }
  list(model = model, input = input, run = run %||% function(x) predict(layer, x))
}

drawn_ids <- function(ids, ...) array(sample(ids, prod(...), TRUE), c(...))

one_of <- function(...) sample(list(...), 1)[[1]]

random_activation <- function() sample(names(vulkgrad:::activations), 1)

random_dense_net <- function() {
  widths <- sample(1:6, sample(2:4, 1), TRUE)
  layers <- lapply(seq_along(widths)[-1], function(i) {
    width <- widths[[i]]
    list(
      ag_linear(widths[[i - 1]], width, random_activation(), bias = one_of(TRUE, FALSE)),
      one_of(ag_batch_norm(width), ag_layer_norm(width), ag_rms_norm(width), ag_dropout(0.5))
    )
  })
  written_case(ag_sequential(do.call(c, layers)), widths[[1]])
}

random_image_net <- function() {
  groups <- sample(2, 1)
  sizes <- function(from) sample(from, 2, TRUE)
  model <- ag_sequential(
    ag_conv(
      2,
      4,
      sizes(1:3),
      sizes(1:2),
      sizes(0:1),
      random_activation(),
      dilation = sizes(1:2),
      groups = groups,
      bias = one_of(TRUE, FALSE),
      padding_mode = one_of("zeros", "reflect", "replicate", "circular")
    ),
    one_of(
      ag_batch_norm(4),
      ag_batch_norm(4, affine = FALSE),
      ag_group_norm(2, 4),
      ag_instance_norm(4)
    ),
    one_of(
      ag_pool(one_of("max", "avg"), sizes(2:3), sizes(1:2), sizes(0:1), one_of(TRUE, FALSE)),
      ag_conv_transpose(4, 4, sizes(2:3), 2, sizes(0:1), sizes(0:1), groups = groups),
      ag_conv(4, 4, sizes(2:4), padding = "same")
    ),
    one_of(
      function(x) ag_upsample2d(x, 2:3),
      function(x) ag_interpolate(x, c(5, 3)),
      function(x) ag_adaptive_max_pool2d(x, 2),
      function(x) ag_adaptive_avg_pool2d(x, 1),
      ag_flatten()
    )
  )
  written_case(model, c(sizes(9:11), 2))
}

random_sequence_net <- function() {
  flag <- function() one_of(TRUE, FALSE)
  recurrent <- function(make, both) make(8, 8 / (1 + both), sample(2, 1), both, bias = flag())
  stage <- function() {
    one_of(
      recurrent(ag_lstm, flag()),
      recurrent(ag_gru, flag()),
      ag_transformer_block(
        8,
        2,
        6,
        causal = flag(),
        norm_first = flag(),
        qkv_bias = flag(),
        rotary = flag()
      ),
      ag_temporal_conv(8, 8, sample(3, 1), padding = one_of("same", "causal")),
      ag_sequential(
        ag_batch_norm(8),
        ag_group_norm(2, 8),
        ag_temporal_pool(one_of("max", "avg"), 2, 1)
      )
    )
  }
  base <- sample(0:1, 1)
  model <- ag_sequential(ag_embedding(9, 8, base, TRUE), stage(), stage(), ag_linear(8, 3))
  time <- sample(4:6, 1)
  written_case(model, function(n) drawn_ids(0:8 + base, time, n))
}

random_written_cases <- function(count) {
  makers <- list(random_dense_net, random_image_net, random_sequence_net)
  lapply(seq_len(count), function(seed) withr::with_seed(seed, makers[[seed %% 3 + 1]]()))
}

# Users' code, in which the batch shows.
handmade_written_cases <- function() {
  withr::local_seed(1)
  cell <- ag_linear(5, 3, "tanh")
  scale <- ag_param(2)
  block <- ag_transformer_block(4, 2, dropout = 0.5)
  lstm <- ag_lstm(2, 3, bidirectional = TRUE)
  with_nan <- function(n) replace(normal(3, n), 2, NaN)
  masked <- function(n) list(x = normal(4, 3, n), mask = drawn_ids(c(0, 1), 3, 1, 1, n))
  list(
    unrolled = written_case(
      function(x) {
        h <- matrix(0, 3, dim(x)[[3]])
        for (t in 1:4) {
          h <- cell$forward(ag_cat(list(ag_reshape(x[, t, ], 2, -1), h), 1))
        }
        h * scale
      },
      c(2, 4)
    ),
    indexing = written_case(
      function(x) {
        x[2, ] <- x[c(3, 1, 1), ][2, ] %% 0.7
        x[x < 0] <- 0.5
        rbind(x[-1, ], ag_sum(x, along = 1), log1p(x[, rev(seq_len(ncol(x)))][1, ]))
      },
      3
    ),
    over_the_batch = written_case(
      function(x) (x - ag_mean(x, along = 2)) * sum(x) / (ncol(x) + 1) + t(x)[ncol(x), 1],
      3
    ),
    pairs = written_case(function(x) ag_softmax(ag_matmul(t(x), x)) + t(seq_len(ncol(x))), 3),
    picking = written_case(
      function(x) {
        best <- ag_topk(x, 2)
        own <- x[cbind(2, seq_len(ncol(x)))]
        list(top = best$values, at = best$indices, own = t(own), class = ag_argmax(x))
      },
      4
    ),
    gaps = written_case(function(x) ag_where(x > 0, 1, 2) + (is.na(x) | x < 1), with_nan),
    lifted = written_case(function(x) t(ag_lift(function(z) outer(z, 1:3, "^"))(t(x))), 1),
    one_sided = written_case(
      function(x) ag_cummax(ag_max_pool2d(ag_pad(x, 1, c(0, 2), 3), c(4, 2), 2:3, 1, TRUE)),
      c(7, 5, 2)
    ),
    compiled = written_case(ag_compile(function(x) exp(x) * scale), 2),
    positions = written_case(
      ag_module(
        function(self, x) self$words$forward(x) + self$places$forward(rep(0:2, ncol(x))),
        words = ag_embedding(5, 2, padding_id = 0),
        places = ag_embedding(3, 2)
      ),
      function(n) drawn_ids(0:4, 3, n)
    ),
    bags = written_case(ag_embedding_bag(5, 2, "max", padding_id = 0), \(n) drawn_ids(0:4, 3, n)),
    parts = written_case(
      ag_module(
        function(self, x) list(mean = self$user$forward(x$user) * x$price, price = list(x$price)),
        user = ag_embedding(3, 2)
      ),
      function(n) list(user = factor(sample(3, n, TRUE), 1:3), price = normal(1, n))
    ),
    masked = written_case(block, masked, \(x) ag_eval(block)$forward(x$x, mask = x$mask)$data),
    lengths = written_case(
      function(x, lengths) {
        lstm$forward(x, list(h = ag_ones(c(3, 1, 2)), c = ag_ones(c(3, 1, 2))), lengths, TRUE)
      },
      function(n) list(x = normal(2, 4, n), lengths = drawn_ids(0:4, 1, n)),
      function(x) {
        start <- ag_ones(c(3, 1, 2))
        vulkgrad:::read_output(lstm$forward(x$x, list(start, start), x$lengths, TRUE))
      }
    )
  )
}

# As the file takes them.
as_file_inputs <- function(x) {
  vulkgrad:::map_parts(x, function(part) if (is.factor(part)) t(as.integer(part)) else part)
}

# The function of an op case that takes its inputs as one list.
on_list <- function(op) function(inputs) do.call(op, unname(inputs))
