# Ctrl-C ends ag_fit() with a warning and a history. It must still end whatever makes many fits.

# For a function whose result would hide that its fit is only half done.
pass_on_interrupt <- function(history) {
  if (identical(attr(history, "ending"), "interrupted")) {
    raise_interrupt()
  }
}

# As R does it: handlers see the condition, and if none takes it the top-level call ends.
raise_interrupt <- function() {
  state$interrupted_at <- NULL
  signalCondition(structure(list(), class = c("interrupt", "condition")))
  invokeRestart("abort")
}

# A loop shows itself by coming back to the same place within one top-level call. To source(), knitr
# and notebooks, a top-level call is one call of eval().
place_of_call <- function(frame) {
  frames <- seq_len(frame)
  evaluations <- Filter(function(i) identical(sys.function(i), eval), frames)
  list(calls = sys.calls()[frames], evaluations = sys.frames()[evaluations])
}

note_interrupt <- function(frame) {
  state$interrupted_at <- place_of_call(frame)
  addTaskCallback(function(...) {
    state$interrupted_at <- NULL
    FALSE
  })
}

end_interrupted_loop <- function(frame) {
  if (!is.null(state$interrupted_at) && identical(state$interrupted_at, place_of_call(frame))) {
    raise_interrupt()
  }
}
