# Trains a character-level GPT on a text file, then lets it write. The default text is R's own news.
# usage: Rscript char-gpt.R [FILE [STEPS]]
library(vulkgrad)
arguments <- commandArgs(trailingOnly = TRUE)
path <- c(arguments, file.path(R.home("doc"), "NEWS"))[[1]]

on_gpu <- ag_gpu_available()
if (on_gpu) {
  ag_device("gpu")
  ag_dtype("bf16")
}
# The CPU gets a smaller net, so that it too is done in a minute or two.
size <- if (on_gpu) {
  list(width = 256, depth = 4, context = 256, batch = 32, steps = 2000)
} else {
  list(width = 128, depth = 2, context = 64, batch = 16, steps = 2000)
}
steps <- if (length(arguments) > 1) as.integer(arguments[[2]]) else size$steps
context <- size$context

if (!file.exists(path)) {
  stop(path, " is missing. Name a text file.", call. = FALSE)
}
lines <- iconv(readLines(path, warn = FALSE), "UTF-8", "UTF-8", sub = "?")
points <- utf8ToInt(paste(lines, collapse = "\n"))
if (length(points) <= context) {
  stop(path, " must hold more than ", context, " characters.", call. = FALSE)
}
symbols <- sort(unique(points))
text <- match(points, symbols)
cat(sprintf(
  "Device: %s. %d characters of %d kinds.\n",
  ag_device_info()$name,
  length(text),
  length(symbols)
))

set.seed(1)
blocks <- replicate(size$depth, ag_transformer_block(size$width, 4, dropout = 0.1, causal = TRUE))
model <- ag_module(
  function(self, ids) self$body$forward(self$tokens$forward(ids) + self$positions),
  tokens = ag_embedding(length(symbols), size$width, base = 1, keep_shape = TRUE),
  positions = ag_param(ag_randn(c(size$width, context)) * 0.1),
  body = ag_sequential(c(blocks, ag_layer_norm(size$width), ag_linear(size$width, length(symbols))))
)
optimizer <- optimizer_adamw(model$parameters(), lr = 3e-3)
scheduler <- lr_scheduler_one_cycle(optimizer, steps)

train_step <- ag_compile(function(ids, following) {
  loss <- with_grad_tape(ag_softmax_cross_entropy_loss(model$forward(ids), following, base = 1))
  grads <- backward(loss)
  clip_grad_norm(model$parameters(), grads, 1)
  optimizer$step(grads)
  optimizer$zero_grad()
  scheduler$step()
  loss
})

began <- Sys.time()
for (step in seq_len(steps)) {
  places <- outer(seq_len(context) - 1, sample(length(text) - context, size$batch, TRUE), "+")
  loss <- train_step(matrix(text[places], context), matrix(text[places + 1], context))
  if (step %% 200 == 0 || step == steps) {
    cat(sprintf(
      "Step %d: loss %.3f, %.0f s\n",
      step,
      as.numeric(loss),
      difftime(Sys.time(), began, units = "secs")
    ))
  }
}

ag_eval(model)
next_symbol <- ag_compile(function(ids) {
  ag_sample(model$forward(ids)[, context, ], temperature = 0.8, top_k = 10)
})
written <- text[seq_len(context)]
for (i in 1:600) {
  written <- c(written, as.integer(next_symbol(tail(written, context))))
}
cat("\n", intToUtf8(symbols[written[-seq_len(context)]]), "\n", sep = "")
