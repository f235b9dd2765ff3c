# Against what tools/write-pytorch-layers.py wrote.
recorded <- ag_read_safetensors(test_path("fixtures", "pytorch-layers.safetensors"))

group_of <- function(case, group) {
  prefix <- paste0(case, "/", group, "/")
  found <- recorded[startsWith(names(recorded), prefix)]
  structure(found, names = substring(names(found), nchar(prefix) + 1))
}

file_of <- function(case, group = "state", envir = parent.frame()) {
  path <- withr::local_tempfile(.local_envir = envir)
  ag_write_safetensors(group_of(case, group), path)
  path
}

# `run` takes the model and the inputs by name. `turn` gives an array our layout.
expect_pytorch <- function(case, build, run = function(model, x) model$forward(x), turn = aperm) {
  model <- ag_eval(testthat::expect_silent(ag_load_pytorch(build(), file_of(case))))
  inputs <- lapply(group_of(case, "input"), turn)
  slopes <- lapply(group_of(case, "input_slope"), turn)
  inputs[names(slopes)] <- lapply(inputs[names(slopes)], ag_param)
  total <- with_grad_tape({
    outputs <- unlist(list(do.call(run, c(model, inputs))))
    Reduce(`+`, lapply(outputs, function(y) sum(sin(y))))
  })
  expect_all <- function(found, expected, what) {
    testthat::expect_length(found, length(expected))
    for (i in seq_along(expected)) {
      label <- paste(case, what, names(expected)[[i]])
      expect_close(found[[i]], expected[[i]], 2e-4, max(abs(expected[[i]]), 0.01), label)
    }
  }
  expect_all(outputs, lapply(group_of(case, "output"), turn), "output")
  if (length(slopes) > 0) {
    backward(total)
    expect_all(lapply(inputs[names(slopes)], `[[`, "grad"), slopes, "gradient of")
    # Gradients have the layout of the weights.
    expected <- ag_state(ag_load_pytorch(build(), file_of(case, "slope")))
    expect_all(lapply(model$parameters(), `[[`, "grad"), expected, "gradient of")
  }
}

within_lengths_of <- function(lengths, time) {
  array(outer(seq_len(time), lengths, `<=`), c(time, 1, 1, length(lengths)))
}

torch_block <- function(...) {
  ag_transformer_block(4, 2, 3, norm_first = FALSE, activation = "relu", qkv_bias = TRUE, ...)
}

torch_stack <- function(count, ...) {
  settings <- list(...)
  ag_sequential(c(replicate(count, do.call(torch_block, settings)), ag_layer_norm(4)))
}

parts <- function(...) ag_module(function(self, x) x, ...)

test_that("attention gives PyTorch's values and gradients", {
  expect_pytorch(
    "attention",
    function() ag_multihead_attention(6, 2, qkv_bias = TRUE),
    function(model, x, bias) model$forward(x, bias = bias)
  )
  expect_pytorch(
    "cross",
    function() ag_multihead_attention(3, 3, bias = FALSE, kdim = 5, vdim = 2),
    function(model, q, k, v) model$forward(q, k, v, mask = within_lengths_of(c(7, 2), 7))
  )
})

test_that("transformers give PyTorch's values and gradients", {
  expect_pytorch("encoder", function() {
    ag_transformer_block(6, 3, 5, causal = TRUE, qkv_bias = TRUE, eps = 1e-2)
  })
  expect_pytorch(
    "decoder",
    function() {
      ag_transformer_block(3, 1, 2, activation = "relu", cross_attention = TRUE, bias = FALSE)
    },
    function(model, x, memory) model$forward(x, memory = memory)
  )
  expect_pytorch(
    "transformer",
    function() {
      decoder <- torch_stack(2, causal = TRUE, cross_attention = TRUE)
      parts(encoder = torch_stack(2), decoder = decoder)
    },
    function(model, source, target) {
      seen <- within_lengths_of(c(5, 3, 1), 5)
      memory <- model$encoder$forward(source, mask = seen)
      model$decoder$forward(target, memory = memory, memory_mask = seen)
    },
    function(x) aperm(x, c(3, 1, 2))
  )
})

test_that("recurrent layers give PyTorch's values and gradients, packed and from a state", {
  packed <- function(model, x, ...) model$forward(x, list(...), c(2, 5, 1), return_state = TRUE)
  expect_pytorch("lstm", function() ag_lstm(2, 3, 2, TRUE), function(model, x, h, c) {
    packed(model, x, h = h, c = c)
  })
  expect_pytorch("gru", function() ag_gru(5, 2, layers = 3, bidirectional = TRUE), packed)
  expect_pytorch("plain_gru", function() ag_gru(1, 3, 2, bias = FALSE), function(model, x) {
    model$forward(x, return_state = TRUE)
  })
})

test_that("convolutions, norms, slopes and embeddings give PyTorch's values", {
  expect_pytorch("images", function() {
    ag_sequential(
      ag_conv_transpose(2, 6, c(3, 2), c(1, 2), c(1, 0), c(0, 1), groups = 2),
      ag_group_norm(3, 6),
      ag_prelu(6),
      ag_conv(6, 3, 1, bias = FALSE),
      ag_instance_norm(3),
      ag_conv_transpose(3, 3, 2, bias = FALSE),
      ag_instance_norm(3, affine = TRUE),
      ag_prelu()
    )
  })
  series <- function() {
    ag_sequential(
      ag_temporal_conv(2, 4, 3, 2, 2, 2, groups = 2),
      ag_group_norm(2, 4),
      ag_prelu(4),
      ag_batch_norm(4),
      ag_temporal_conv(4, 3, 1, bias = FALSE),
      ag_temporal_conv_transpose(3, 3, 3, 2, 1, 1)
    )
  }
  expect_pytorch("series", series, turn = function(x) aperm(x, c(2, 3, 1)))
  placed <- function() {
    parts(
      tokens = ag_embedding(5, 3, keep_shape = TRUE, padding_id = 0),
      places = ag_param(ag_zeros(c(3, 3))),
      norm = ag_rms_norm(3, 1e-3),
      head = ag_linear(3, 3, bias = FALSE),
      bag = ag_embedding_bag(5, 3)
    )
  }
  expect_pytorch("placed", placed, function(model, ids) {
    vectors <- model$tokens$forward(ids) + model$places
    list(model$head$forward(model$norm$forward(vectors)), model$bag$forward(ids))
  })
})

test_that("a transformer layer also loads into its parts, or by a list of modules", {
  block <- ag_load_pytorch(ag_transformer_block(6, 3, 5, qkv_bias = TRUE), file_of("encoder"), "")
  own <- parts(
    norm1 = ag_layer_norm(6),
    attention = ag_multihead_attention(6, 3, qkv_bias = TRUE),
    norm2 = ag_layer_norm(6),
    up = ag_linear(6, 5),
    down = ag_linear(5, 6)
  )
  expect_silent(ag_load_pytorch(own, file_of("encoder")))
  expect_identical(unname(ag_state(own)), unname(ag_state(block)))
})

test_that("blocks take the parts of a transformer that has names of its own", {
  arrays <- group_of("transformer", "state")
  arrays <- arrays[startsWith(names(arrays), "encoder")]
  path <- withr::local_tempfile()
  ag_write_safetensors(arrays, path)
  expected <- ag_state(ag_load_pytorch(torch_stack(2), path))
  theirs <- c(encoder.norm = "ln_f", self_attn = "attn", norm = "ln_", linear = "mlp.")
  for (name in names(theirs)) {
    names(arrays) <- sub(name, theirs[[name]], names(arrays), fixed = TRUE)
  }
  ag_write_safetensors(arrays, path)
  layers <- torch_stack(2)$layers
  model <- expect_silent(ag_load_pytorch(parts(layers = layers[1:2], ln_f = layers[[3]]), path))
  expect_identical(unname(ag_state(model)), unname(expected))
})

test_that("a cell loads as a recurrent layer", {
  source <- ag_state(ag_lstm(2, 3))
  path <- withr::local_tempfile()
  ag_write_safetensors(setNames(source, c("weight_ih", "weight_hh", "bias_ih", "bias_hh")), path)
  expect_identical(ag_state(ag_load_pytorch(ag_lstm(2, 3), path)), source)
})

test_that("a misfit names the argument that would mend it", {
  refused <- function(model, case, pattern) {
    expect_refusal(ag_load_pytorch(model, file_of(case)), "shape", pattern)
  }
  refused(ag_multihead_attention(6, 2), "attention", "`in_proj_bias`.*`qkv_bias`")
  refused(ag_multihead_attention(4, 2, qkv_bias = TRUE), "attention", "third of.*needs 4 x 4")
  refused(ag_lstm(2, 3, 2), "lstm", "`bidirectional`")
  refused(ag_gru(1, 3), "plain_gru", "_l1`.*`layers`")
  refused(parts(decoder = torch_stack(2), encoder = torch_stack(2)), "transformer", "`cross_att")
})

test_that("part of a stack loads, whichever side is the longer", {
  path <- file_of("transformer")
  whole <- parts(encoder = torch_stack(2), decoder = torch_stack(2, cross_attention = TRUE))
  expect_silent(ag_load_pytorch(whole, path, strict = FALSE))
  for (depth in c(1, 3)) {
    model <- parts(encoder = torch_stack(depth))
    report <- expect_message(ag_load_pytorch(model, path, strict = FALSE))
    for (i in seq_len(min(depth, 2))) {
      expect_identical(ag_state(model$encoder$layers[[i]]), ag_state(whole$encoder$layers[[i]]))
    }
    last_norm <- model$encoder$layers[[depth + 1]]
    expect_identical(ag_state(last_norm), ag_state(whole$encoder$layers[[3]]))
    expect_identical(report$missing, grep("layer3_", names(ag_state(model)), value = TRUE))
    theirs <- names(group_of("transformer", "state"))
    expect_setequal(report$unused, theirs[grepl(if (depth == 1) "^dec|s.1" else "^dec", theirs)])
  }
})
