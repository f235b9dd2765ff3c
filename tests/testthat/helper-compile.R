values_of <- function(x) {
  if (is_ag_tensor(x)) {
    x$data
  } else if (is.list(x)) {
    lapply(x, values_of)
  } else {
    x
  }
}

# Runs `scenario(prepare)` with its functions left as they are and with them compiled, under one
# seed. Both must give the same bits and leave R's generator in the same state. Returns the compiled
# functions' plans.
expect_equals_eager <- function(scenario) {
  run <- function(prepare) withr::with_seed(11, list(values_of(scenario(prepare)), stats::runif(1)))
  compiled <- list()
  keeping <- function(fn) {
    compiled[[length(compiled) + 1]] <<- ag_compile(fn)
    compiled[[length(compiled)]]
  }
  # Arguments that draw numbers must do so first on both sides.
  forcing <- function(fn) function(...) do.call(fn, list(...))
  testthat::expect_identical(run(keeping), run(forcing))
  invisible(do.call(rbind, lapply(compiled, ag_plans)))
}

small_net <- function(...) ag_sequential(ag_linear(3, 5, "relu"), ..., ag_linear(5, 2))

stepper <- function(model, optimizer) function(x, y) train_step(model, optimizer, x, y)

# The losses of some steps on fresh batches.
steps <- function(step, count = 3, batch = 6) {
  lapply(seq_len(count), function(i) step(ag_tensor(normal(3, batch)), ag_tensor(normal(2, batch))))
}

# The messages of the warnings of this kind that the code draws.
warnings_of <- function(code, kind = "compile") {
  messages <- character()
  withCallingHandlers(code, warning = function(warning) {
    if (inherits(warning, sprintf("vulkgrad_%s_warning", kind))) {
      messages <<- c(messages, conditionMessage(warning))
      invokeRestart("muffleWarning")
    }
  })
  messages
}

# As expect_equals_eager(), for functions that must say once why they are not replayed.
expect_runs_uncompiled <- function(reason, scenario) {
  messages <- warnings_of(expect_equals_eager(scenario))
  testthat::expect_length(messages, 1)
  testthat::expect_match(messages, reason)
}

# Calls `f` past its audits at 2, 4 and 8, and after each change makes a call that is no audit.
after_each_change <- function(f, ..., x = ag_tensor(1:2)) {
  caller <- parent.frame()
  lapply(c(list(NULL), eval(substitute(alist(...)))), function(change) {
    eval(change, caller)
    lapply(1:9, function(i) values_of(f(x)))
  })
}
