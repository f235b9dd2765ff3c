# Builds our net from a description; see draw.R.
library(vulkgrad)

activation_or_null <- function(name) if (name != "none") name

member_layer <- function(members, from, to, activation) {
  start <- function(...) ag_param(ag_randn(c(..., members)) / sqrt(from))
  ag_module(
    function(self, x) {
      x <- ag_matmul(self$W, x) + self$b
      if (activation == "relu") ag_relu(x) else x
    },
    W = start(to, from),
    b = start(to, 1)
  )
}

table_layer <- function(...) {
  sizes <- matrix(c(...), 2)
  ag_module(
    function(self, x) {
      ag_cat(lapply(seq_along(self$tables), function(i) self$tables[[i]]$forward(x[i, ])), 1)
    },
    tables = Map(ag_embedding, sizes[1, ], sizes[2, ])
  )
}

layer_makers <- list(
  linear = function(from, to, activation) ag_linear(from, to, activation_or_null(activation)),
  members = member_layer,
  tables = table_layer,
  relu = function() ag_activation("relu"),
  silu = function() ag_activation("silu"),
  gelu = function() ag_activation("gelu"),
  dropout = ag_dropout,
  batch_norm = ag_batch_norm,
  layer_norm = ag_layer_norm,
  group_norm = ag_group_norm,
  lstm = ag_lstm,
  gru = ag_gru,
  last = function() ag_module(function(self, x) ag_reshape(x[, ncol(x), ], nrow(x), dim(x)[[3]])),
  temporal = function(from, to, size, dilation) {
    ag_temporal_conv(from, to, size, padding = "causal", dilation = dilation, activation = "relu")
  },
  conv = function(from, to, size, stride, groups, bias) {
    ag_conv(from, to, size, stride, size %/% 2, groups = groups, bias = bias == "bias")
  },
  up = function(from, to) ag_conv_transpose(from, to, 2, 2),
  max_pool = function() ag_pool("max"),
  mean_pool = function() ag_global_pool("avg"),
  flatten = ag_flatten,
  tokens = function(words, width, count) {
    ag_module(
      function(self, x) self$words$forward(x) + self$places,
      words = ag_embedding(words, width, keep_shape = TRUE),
      places = ag_param(matrix(0, width, count))
    )
  },
  block = function(width, heads, mask) ag_transformer_block(width, heads, causal = mask == "causal")
)

described_model <- function(rows) {
  kinds <- vapply(rows, `[[`, "", 1)
  is_padded <- vapply(rows, function(row) identical(row[[length(row)]], "padded"), NA)
  layers <- lapply(rows, function(row) {
    if (row[[1]] %in% names(layer_makers)) do.call(layer_makers[[row[[1]]]], row[-1]) else list()
  })
  forward <- function(self, x) {
    mask <- if (any(is_padded)) ag_reshape(x > 0, nrow(x), 1, 1, ncol(x))
    kept <- list()
    for (i in seq_along(kinds)) {
      other <- if (kinds[[i]] %in% c("swap", "add", "join")) kept[[1]]
      kept <- c(if (kinds[[i]] %in% c("keep", "swap")) x, if (is.null(other)) kept else kept[-1])
      layer <- self$layers[[i]]
      x <- switch(
        kinds[[i]],
        keep = x,
        swap = other,
        add = x + other,
        join = ag_cat(list(x, other), 3),
        if (is_padded[[i]]) layer$forward(x, mask = mask) else layer$forward(x)
      )
    }
    x
  }
  ag_module(forward, layers = layers)
}

random_batch <- function(row, batch) {
  sizes <- unlist(row[-1])
  ids <- function(values) ag_tensor(values, dtype = "i32")
  switch(
    row[[1]],
    values = ag_randn(c(sizes, batch)),
    members = ag_randn(c(1, batch, sizes)),
    classes = ids(matrix(sample(sizes[[1]], sizes[[2]] * batch, TRUE) - 1, sizes[[2]])),
    ids = ids(do.call(rbind, lapply(sizes, function(rows) sample(rows, batch, TRUE) - 1))),
    tokens = {
      words <- matrix(sample(sizes[[1]] - 1, sizes[[2]] * batch, TRUE), sizes[[2]])
      lengths <- round(sizes[[2]] * stats::runif(batch, 0.5, 1))
      ids(words * (row(words) <= rep(lengths, each = sizes[[2]])))
    }
  )
}

words_of <- function(lines) {
  lapply(strsplit(lines, " "), lapply, utils::type.convert, as.is = TRUE)
}

# A model and a random batch, under the default device and dtype.
described_net <- function(lines, batch = words_of(lines)[[1]][[2]]) {
  rows <- words_of(lines)
  set.seed(1)
  list(
    model = described_model(rows[-(1:3)]),
    x = random_batch(rows[[2]], batch),
    y = random_batch(rows[[3]], batch)
  )
}
