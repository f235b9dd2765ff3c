# Turns each SPIR-V file of a folder into a C initializer: its count of words, then each word seven
# bits at a time, lowest first. Most words are small, so this takes under half of the room.
for (file in dir(commandArgs(trailingOnly = TRUE), "\\.spv$", full.names = TRUE)) {
  bytes <- as.integer(readBin(file, "raw", file.size(file)))
  words <- colSums(matrix(bytes, 4) * 256^(0:3))
  rest <- outer(128^(0:4), c(length(words), words), function(unit, word) word %/% unit)
  packed <- (rest %% 128 + 128 * (rest >= 128))[rest > 0 | row(rest) == 1]
  cat("{", paste0(as.integer(packed), ","), "}", file = sub("spv$", "inc", file), fill = 100)
  unlink(file)
}
