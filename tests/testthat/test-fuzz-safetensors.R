test_that("damaged safetensors files are read or refused, and nothing else", {
  path <- test_path("fixtures", "dtypes.safetensors")
  sound <- readBin(path, "raw", file.size(path))
  size <- readBin(sound, "integer", endian = "little")
  header <- rawToChar(sound[8 + seq_len(size)])
  tokens <- regmatches(header, gregexpr("\"[^\"]*\"|[0-9]+|.", header))[[1]]
  odd <- c(
    "null",
    "true",
    "[]",
    "{}",
    "[[1]]",
    "-1",
    "0.5",
    "1e400",
    "4294967296",
    "\"\"",
    "\"\\u0000\"",
    "\"__metadata__\""
  )
  # Most changes of single bytes break the JSON, so half the cases change whole tokens.
  reworded <- function() {
    at <- sample(grep("^[\"0-9]", tokens), sample(2, 1))
    text <- charToRaw(paste(
      replace(tokens, at, sample(c(odd, odd, tokens[at - 2]), length(at))),
      collapse = ""
    ))
    c(writeBin(c(length(text), 0L), raw(), endian = "little"), text, sound[-seq_len(8 + size)])
  }
  path <- withr::local_tempfile()
  expect_survives_fuzzing(function() {
    bytes <- if (runif(1) < 0.5) {
      reworded()
    } else {
      damaged(sound, 8 + size, c(sound[8 + seq_len(size)], as.raw(c(0, 255))))
    }
    writeBin(bytes, path)
    ag_read_safetensors(path)
  })
})
