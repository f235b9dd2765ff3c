test_that("a damaged saved tensor opens as a usable one or is refused, and nothing else", {
  as_text <- function(x) rawToChar(serialize(x, NULL, ascii = TRUE))
  # What follows the six lines that start every stream.
  body_of <- function(x) sub("^([^\n]*\n){6}", "", as_text(x))
  x <- ag_tensor(matrix(1:6, 2))
  sound <- list(1L, FALSE, "cpu", "f32", c(2L, 3L), writeBin(1:6 + 0, raw(), 4, endian = "little"))
  expect_match(as_text(x), body_of(sound), fixed = TRUE)
  odd <- list(
    NULL,
    NA,
    TRUE,
    1,
    -1L,
    NA_integer_,
    integer(),
    character(),
    NA_character_,
    "gpu",
    "f64",
    "bf16",
    "i32",
    "",
    c("cpu", "cpu"),
    list(),
    raw(),
    raw(12),
    raw(48)
  )
  extents <- c(0L, 1L, 2L, 3L, 6L, -1L, NA, 65536L, .Machine$integer.max)
  expect_survives_fuzzing(function() {
    state <- replace(sound, sample(6, sample(0:2, 1)), sample(odd, 1))
    if (runif(1) < 0.6) {
      state[[5]] <- sample(extents, sample(0:7, 1), TRUE)
    }
    state <- switch(sample(12, 1), head(state, sample(0:5, 1)), c(state, 1), state[[5]], state) %||%
      state
    copy <- unserialize(charToRaw(sub(body_of(sound), body_of(state), as_text(x), fixed = TRUE)))
    stopifnot(
      length(copy$data) == length(copy),
      length(t(ag_reshape(copy, -1, 1)) + 1) == length(copy)
    )
    sum(copy)$data
  })
})

test_that("so do a tensor's damaged bytes", {
  sound <- c(get("handle", ag_tensor(matrix(1:6, 2))))
  expect_survives_fuzzing(function() {
    places <- sample(32, sample(3, 1))
    bytes <- replace(sound, places, as.raw(sample(c(0:7, 127, 255), length(places), TRUE)))
    bytes <- head(bytes, if (runif(1) < 0.8) length(bytes) else sample(length(bytes), 1))
    copy <- structure(list2env(list(handle = bytes)), class = "ag_tensor")
    stopifnot(length(copy$data) == length(copy))
    sum(copy)$data
  })
})
