# Trains a character-level GPT on a text file, then lets it write with a cache. The default text is
# R's own news.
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
if (length(points) <= 20 * context) {
  stop(path, " must hold more than ", 20 * context, " characters.", call. = FALSE)
}
symbols <- sort(unique(points))
text <- match(points, symbols)
cat(sprintf(
  "Device: %s. %d characters of %d kinds.\n",
  ag_device_info()$name,
  length(text),
  length(symbols)
))

# The last twentieth is held out.
trained_on <- floor(0.95 * length(text))
windows <- function(starts) outer(seq_len(context) - 1, starts, "+")

set.seed(1)
block <- function() ag_transformer_block(size$width, 4, dropout = 0.1, causal = TRUE, rotary = TRUE)
model <- ag_sequential(c(
  ag_embedding(length(symbols), size$width, base = 1, keep_shape = TRUE),
  replicate(size$depth, block()),
  ag_layer_norm(size$width),
  ag_linear(size$width, length(symbols))
))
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
  places <- windows(sample(trained_on - context, size$batch, TRUE))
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

held_out <- windows(seq(trained_on, length(text) - context, context))
logits <- predict(model, matrix(text[held_out], context))
loss <- ag_softmax_cross_entropy_loss(logits, matrix(text[held_out + 1], context), base = 1)

# The baseline counts what follows each pair of characters.
triples <- embed(c(1, 1, text), 3)
times_seen <- function(runs) {
  kind <- as.integer(factor(do.call(paste, data.frame(runs))))
  tabulate(kind[seq_len(trained_on)], max(kind))[kind[held_out + 1]]
}
shares <- (times_seen(triples) + 0.01) / (times_seen(triples[, -1]) + 0.01 * length(symbols))
cat(sprintf(
  "Held-out bits for each character: %.2f. Trigram counts: %.2f.\n",
  as.numeric(loss) / log(2),
  -mean(log2(shares))
))

# One plan reads a prompt, and one writes each character. When the cache is full, its second half is
# the next prompt.
ag_eval(model)
cache <- ag_cache(context)
next_symbol <- ag_compile(function(ids) {
  ag_sample(model$forward(ids, cache = cache)[, nrow(ids), ], temperature = 0.8, top_k = 10)
})
written <- text[seq_len(context / 2)]
for (i in 1:600) {
  if (cache$length() == context) cache$reset()
  unread <- tail(written, if (cache$length() == 0) context / 2 else 1)
  written <- c(written, as.integer(next_symbol(matrix(unread))))
}
cat("\n", intToUtf8(symbols[tail(written, 600)]), "\n", sep = "")
