# Calls `attempt()`, which makes a random case and tries it, `cases` times under a fixed seed. With
# VULKGRAD_FUZZ_SECONDS it goes on for that long, and gives a case a minute. Each case must be
# taken, or refused with one of our errors, and both must happen.
expect_survives_fuzzing <- function(attempt, cases = 300) {
  withr::local_seed(1)
  deadline <- Sys.time() + as.numeric(Sys.getenv("VULKGRAD_FUZZ_SECONDS", "0"))
  is_long <- nzchar(Sys.getenv("VULKGRAD_FUZZ_SECONDS"))
  withr::defer(setTimeLimit())
  counts <- c(taken = 0, refused = 0)
  faults <- character()
  note <- function(fault) {
    faults[[conditionMessage(fault)]] <<- sprintf("case %.0f", sum(counts) + 1)
    "refused"
  }
  while (sum(counts) < cases || Sys.time() < deadline) {
    began <- Sys.time()
    setTimeLimit(elapsed = if (is_long) 60 else Inf, transient = TRUE)
    outcome <- tryCatch(
      if (isFALSE(attempt())) "refused" else "taken",
      vulkgrad_error = function(error) "refused",
      error = note,
      warning = note
    )
    # The product may have caught the limit's error.
    if (is_long && Sys.time() > began + 60) {
      note(simpleError("A case took over a minute."))
    }
    counts[[outcome]] <- counts[[outcome]] + 1
  }
  if (is_long) {
    cat(sprintf("%.0f cases taken and %.0f refused\n", counts[[1]], counts[[2]]), file = stderr())
  }
  testthat::expect_identical(faults, character())
  testthat::expect_true(all(counts > 0))
}

# Changes a few of the first `reach` bytes, or cuts, repeats or drops a stretch.
damaged <- function(bytes, reach = length(bytes), values = as.raw(c(0:60, 127, 128, 255))) {
  at <- sample(reach, sample(3, 1))
  stretch <- seq(at[[1]], min(at[[1]] + sample(c(0, 3, 7, 40), 1), length(bytes)))
  switch(
    sample(c("change", "cut", "repeat", "drop"), 1, prob = c(17, 1, 1, 1)),
    change = replace(bytes, at, sample(values, length(at), TRUE)),
    cut = bytes[seq_len(at[[1]] - 1)],
    "repeat" = append(bytes, bytes[stretch], at[[1]]),
    drop = bytes[-stretch]
  )
}
