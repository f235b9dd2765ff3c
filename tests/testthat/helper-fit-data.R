# A model of two inputs and two outputs, and samples for it.
two_way_net <- function(..., seed = 2) {
  withr::with_seed(seed, ag_module(
    function(self, x) {
      hidden <- self$mix$forward(self$who$forward(x$who) + self$what$forward(x$what))
      list(size = self$size$forward(hidden), kind = self$kind$forward(hidden))
    },
    who = ag_embedding(4, 5),
    what = ag_linear(3, 5),
    mix = ag_sequential(ag_tanh, ...),
    size = ag_linear(5, 1),
    kind = ag_linear(5, 2)
  ))
}

two_way_data <- function(count = 23) {
  what <- normal(3, count)
  list(
    x = list(who = factor(rep_len(letters[1:4], count)), what = what),
    y = list(kind = factor(what[1, ] > 0, c(FALSE, TRUE)), size = colSums(what))
  )
}

two_way_loss <- function(out, y) {
  ag_mse_loss(out$size, y$size) + ag_softmax_cross_entropy_loss(out$kind, y$kind)
}

# These samples of arrays, vectors or lists of those.
taken <- function(data, i) {
  if (is.list(data)) {
    return(lapply(data, taken, i))
  }
  if (is.matrix(data)) data[, i, drop = FALSE] else data[i]
}

# A function for ag_fit(), which gives the samples in their order.
yielding <- function(data, count, size) {
  batches <- split(seq_len(count), (seq_len(count) - 1) %/% size)
  function(number) if (number <= length(batches)) taken(data, batches[[number]])
}

# The history and the state after a fit by SGD, which shows any error in a gradient's scale.
fitted_by_sgd <- function(model, x, y, loss, ..., epochs = 2, lr = 0.05) {
  optimizer <- optimizer_sgd(model, lr, momentum = 0.5)
  history <- withr::with_seed(3, ag_fit(model, x, y, loss, optimizer, epochs, ...))
  c(unlist(as.data.frame(history)), unlist(ag_state(model)))
}

seeded_net <- function(...) withr::with_seed(2, small_net(...))
