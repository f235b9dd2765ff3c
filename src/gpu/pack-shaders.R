# Turns each SPIR-V file of a folder into a C initializer, in about a third of the room. It has the
# count of words and the header, then each instruction's opcode, count of operands, and operands.
# An operand is given by how it differs from that of the last instruction of its kind, with the sign
# in the lowest bit. Each number goes seven bits at a time, lowest first. pipeline.c unpacks it.
numbers_of <- function(words) {
  code <- words[-(1:5)]
  is_start <- logical(length(code))
  at <- 1
  while (at <= length(code)) {
    is_start[[at]] <- TRUE
    at <- at + code[[at]] %/% 2^16
  }
  start <- which(is_start)[cumsum(is_start)]
  kind <- as.integer(code[start] %% 256 * 8 + (seq_along(code) - start) %% 8)
  change <- numeric(length(code))
  change[!is_start] <- stats::ave(code[!is_start], kind[!is_start], FUN = function(x) diff(c(0, x)))
  change <- (change + 2^31) %% 2^32 - 2^31
  first <- ifelse(is_start, code %% 2^16, 2 * abs(change) - (change < 0))
  numbers <- rbind(first, ifelse(is_start, code %/% 2^16 - 1, NA))
  c(length(words), words[1:5], numbers[!is.na(numbers)])
}

for (file in dir(commandArgs(trailingOnly = TRUE), "\\.spv$", full.names = TRUE)) {
  bytes <- as.integer(readBin(file, "raw", file.size(file)))
  numbers <- numbers_of(colSums(matrix(bytes, 4) * 256^(0:3)))
  rest <- outer(128^(0:4), numbers, function(unit, number) number %/% unit)
  packed <- (rest %% 128 + 128 * (rest >= 128))[rest > 0 | row(rest) == 1]
  cat("{", paste0(as.integer(packed), ","), "}", file = sub("spv$", "inc", file), fill = 100)
  unlink(file)
}
