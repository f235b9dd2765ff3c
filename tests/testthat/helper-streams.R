# The stochastic layer's generator in plain R. Unsigned words are doubles.
word_op <- function(op) {
  function(a, b) op(a %/% 65536, b %/% 65536) * 65536 + op(a %% 65536, b %% 65536)
}
word_xor <- word_op(bitwXor)
word_and <- word_op(bitwAnd)
word_or <- word_op(bitwOr)

word_times <- function(a, b) ((a %/% 65536 * b) %% 65536 * 65536 + a %% 65536 * b) %% 2^32

word_hash <- function(x, twist = 0) {
  x <- x %% 2^32
  x <- word_xor(word_times(word_xor(x, x %/% 2^16), 0x7feb352d), twist)
  x <- word_times(word_xor(x, x %/% 2^15), 0x846ca68b)
  word_xor(x, x %/% 2^16)
}

# A logical array: elements by bits.
reference_streams <- function(chances, bits, seed, for_weights) {
  golden <- 0x9e3779b9
  salt <- word_hash(word_xor(seed %% 2^32, word_hash(golden * (1:2 + 2 * for_weights))))
  start <- word_hash(word_xor(seq_along(chances) - 1, salt[[1]]))
  twist <- word_hash(start + salt[[2]])
  words <- lapply(seq_len(ceiling(bits / 32)) - 1, function(number) {
    draw <- function(i) word_hash(start + (9 * number + i) * golden, twist)
    level <- (floor(c(chances) * 2^31) + draw(0) %/% 2^9) %/% 2^23
    word <- 0
    for (digit in 0:7) {
      has_digit <- level %/% 2^digit %% 2 == 1
      word <- ifelse(has_digit, word_or(word, draw(digit + 1)), word_and(word, draw(digit + 1)))
    }
    outer(word, 2^(0:31), `%/%`) %% 2 == 1 | level == 256
  })
  do.call(cbind, words)[, seq_len(bits), drop = FALSE]
}

reference_counts <- function(weights, x, bits, weight_seed, input_seed) {
  by_column <- function(chances, ...) {
    streams <- array(reference_streams(chances, bits, ...), c(dim(chances), bits))
    matrix(aperm(streams, c(1, 3, 2)), ncol = ncol(chances))
  }
  crossprod(by_column(t(weights), weight_seed, TRUE), by_column(x, input_seed, FALSE))
}
