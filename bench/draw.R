# Ten families of nets, whose sizes a seed draws on a log scale, and four fixed nets.
#
# A description is lines of words. The first gives the dtype, the batch and the samples to serve,
# the second one sample of the input, the third one of the target, and each other a layer. `keep`
# puts the value aside, `swap` trades it with the last one kept, and `add` and `join` use that up.

drawn <- function(low, high, count = 1) round(exp(stats::runif(count, log(low), log(high))))

one_of <- function(...) sample(c(...), 1)

# 4096, or a power of 2 that keeps the inputs and outputs to 2^24 numbers.
served_count <- function(input, target) {
  sizes <- as.numeric(input[-1])
  inputs <- switch(input[[1]], ids = length(sizes), tokens = sizes[[2]], prod(sizes))
  2^min(12, floor(24 - log2(inputs + prod(as.numeric(target[-1])))))
}

described <- function(dtype, batch, input, target, layers) {
  heads <- list(c(dtype, batch, served_count(input, target)), input, target)
  c(vapply(heads, paste, "", collapse = " "), layers)
}

# `between` gives the lines that follow a hidden layer of that width.
dense_lines <- function(widths, between = NULL, kind = "linear") {
  unlist(lapply(seq_along(widths)[-1], function(i) {
    is_hidden <- i < length(widths)
    activation <- if (is_hidden && is.null(between)) "relu" else "none"
    c(paste(kind, widths[[i - 1]], widths[[i]], activation), if (is_hidden && !is.null(between)) {
      between(widths[[i]])
    })
  }))
}

dense_net <- function(between = NULL) {
  widths <- c(drawn(16, 1024, 1 + one_of(2:4)), one_of(1, drawn(2, 20)))
  outputs <- widths[[length(widths)]]
  target <- if (outputs == 1) c("values", 1) else c("classes", outputs, 1)
  described("f32", drawn(32, 1024), c("values", widths[[1]]), target, dense_lines(widths, between))
}

normed_conv <- function(from, to, size, stride = 1, groups = 1) {
  c(paste("conv", from, to, size, stride, groups, "none"), paste("batch_norm", to))
}

# Three stages, each twice as wide as the last and half as large.
staged_cnn <- function(pair) {
  width <- drawn(32, 128)
  pairs <- round(drawn(6, 18) / 2)
  widths <- width * 2^c(0, (3 * (seq_len(pairs) - 1)) %/% pairs)
  layers <- c(
    normed_conv(3, width, 3),
    "relu",
    unlist(Map(pair, widths[-(pairs + 1)], widths[-1])),
    "mean_pool",
    paste("linear", widths[[pairs + 1]], 10, "none")
  )
  side <- drawn(28, 64)
  described("bf16", drawn(64, 512), c("values", side, side, 3), c("classes", 10, 1), layers)
}

unet_lines <- function(from, width, levels) {
  pair <- function(from) {
    block <- function(from) {
      c(paste("conv", from, width, 3, 1, 1, "none"), paste("group_norm", 4, width), "silu")
    }
    c(block(from), block(width))
  }
  if (levels == 1) {
    return(pair(from))
  }
  inner <- unet_lines(width, 2 * width, levels - 1)
  c(pair(from), "keep", "max_pool", inner, paste("up", 2 * width, width), "join", pair(2 * width))
}

families <- list(
  dense = function() dense_net(),
  norms = function() {
    norm <- one_of("batch_norm", "layer_norm")
    activation <- one_of("silu", "gelu")
    dense_net(function(width) c(paste(norm, width), activation, "dropout 0.1"))
  },
  ensemble = function() {
    members <- drawn(8, 64)
    widths <- c(drawn(32, 256), rep(drawn(32, 256), one_of(2:3)), 1)
    layers <- dense_lines(widths, kind = paste("members", members))
    described("f32", drawn(64, 512), c("values", widths[[1]]), c("members", members), layers)
  },
  embeddings = function() {
    count <- drawn(1, 8)
    rows <- drawn(1e3, 1e6, count)
    widths <- drawn(8, 128, count)
    layers <- c(
      paste(c("tables", sprintf("%.0f", rbind(rows, widths))), collapse = " "),
      dense_lines(c(sum(widths), drawn(64, 512, 2), 1))
    )
    described("f32", drawn(256, 8192), c("ids", sprintf("%.0f", rows)), c("values", 1), layers)
  },
  recurrent = function() {
    inputs <- drawn(4, 64)
    width <- drawn(32, 256)
    layers <- c(
      paste(one_of("lstm", "gru"), inputs, width, one_of(1:2)),
      "last",
      paste("linear", width, 1, "none")
    )
    described("f32", drawn(16, 128), c("values", inputs, drawn(20, 400)), c("values", 1), layers)
  },
  temporal = function() {
    widths <- c(drawn(4, 32), rep(drawn(16, 128), drawn(3, 8)))
    count <- length(widths) - 1
    layers <- c(
      paste("temporal", widths[-(count + 1)], widths[-1], one_of(2:5), 2^(seq_len(count) - 1)),
      paste("linear", widths[[2]], 1, "none")
    )
    steps <- drawn(100, 2000)
    described("f32", drawn(16, 128), c("values", widths[[1]], steps), c("values", 1, steps), layers)
  },
  residual = function() {
    staged_cnn(function(from, to) {
      stride <- to / from
      shortcut <- if (stride > 1) c("swap", normed_conv(from, to, 1, stride))
      body <- c(normed_conv(from, to, 3, stride), "relu", normed_conv(to, to, 3))
      c("keep", body, shortcut, "add", "relu")
    })
  },
  separable = function() {
    size <- one_of(3, 3, 5)
    staged_cnn(function(from, to) {
      c(normed_conv(from, from, size, to / from, from), "relu", normed_conv(from, to, 1), "relu")
    })
  },
  unet = function() {
    levels <- one_of(2:4)
    width <- 4 * drawn(4, 16)
    side <- round(drawn(32, 128) / 2^(levels - 1)) * 2^(levels - 1)
    layers <- c(unet_lines(3, width, levels), paste("conv", width, 3, 1, 1, 1, "bias"))
    image <- c("values", side, side, 3)
    described("bf16", drawn(16, 64), image, image, layers)
  },
  transformer = function() {
    head <- drawn(16, 128)
    heads <- max(1, round(drawn(max(64, head), 512) / head))
    width <- heads * head
    tokens <- drawn(32, 1024)
    words <- drawn(64, 1024)
    layers <- c(
      paste("tokens", words, width, tokens),
      rep(paste("block", width, heads, one_of("causal", "padded")), drawn(2, 6)),
      paste("layer_norm", width),
      paste("linear", width, words, "none")
    )
    target <- c("classes", words, tokens)
    described("bf16", drawn(16, 64), c("tokens", words, tokens), target, layers)
  }
)

# On the CPU every net is in f32, and one that is in bf16 on a GPU has a sixteenth of its batch.
draw_net <- function(family, seed, gpu) {
  set.seed(1000 * seed + match(family, names(families)))
  lines <- families[[family]]()
  first <- strsplit(lines[[1]], " ")[[1]]
  if (!gpu && first[[1]] == "bf16") {
    lines[[1]] <- paste(c("f32", ceiling(as.numeric(first[-1]) / 16)), collapse = " ")
  }
  lines
}

fixed_nets <- function(gpu) {
  dtype <- if (gpu) "bf16" else "f32"
  digits <- c("classes", 10, 1)
  stage <- function(from, to) c(paste("conv", from, to, "3 1 1 bias"), "relu", "max_pool")
  cnn <- c(stage(1, 32), stage(32, 64), "flatten", dense_lines(c(3136, 128, 10)))
  blocks <- rep("block 256 4 causal", 4)
  gpt <- c("tokens 96 256 256", blocks, "layer_norm 256", "linear 256 96 none")
  gpt <- described(dtype, 32, c("tokens", 96, 256), c("classes", 96, 256), gpt)
  list(
    tabular = described("f32", 64, c("values", 32), c("values", 1), dense_lines(c(32, 64, 64, 1))),
    mlp = described("f32", 128, c("values", 784), digits, dense_lines(c(784, 256, 128, 10))),
    cnn = described(dtype, 128, c("values", 28, 28, 1), digits, cnn),
    gpt = if (gpu) gpt else c("f32 4 32", gpt[-1])
  )
}
