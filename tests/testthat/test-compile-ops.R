test_devices("every op's case replays as it ran", is_table = TRUE, {
  cases <- do.call(c, op_cases())
  # A software device is slow to compile, so it takes every other case.
  for (case in share_of(cases[c(TRUE, device == "cpu" || has_real_gpu)])) {
    if ("with_seed" %in% all.names(body(case$op))) {
      next
    }
    inputs <- lapply(case$inputs, ag_param)
    run <- function() {
      out <- with_grad_tape(do.call(case$op, inputs))
      if (case$gradient) {
        backward(with_grad_tape(sum(do.call(case$op, inputs) * 3)))
      }
      out
    }
    observe <- function(fn) {
      for (p in inputs) {
        p$grad <- NULL
      }
      list(fn()$data, lapply(inputs, function(p) p$grad))
    }
    compiled <- ag_compile(run)
    observe(compiled)
    for (p in inputs) {
      p$data <- p$data * 1.01
    }
    expect_identical(observe(compiled), observe(run), label = deparse1(body(case$op)))
    expect_identical(ag_plans(compiled)$replays, 1, label = deparse1(body(case$op)))
  }
})
