families <- c(op_cases(), list(rule = rule_cases()))

check_family <- function(family, share = 1) {
  cases <- families[[family]]
  for (i in seq(1, length(cases), by = 1 / share)) {
    if (cases[[i]]$gradient) {
      check_second_order(cases[[i]], paste(family, i))
    } else {
      do.call(cases[[i]]$op, lapply(cases[[i]]$inputs, ag_tensor))
    }
  }
}

test_that("every row of the table has a case, and is right to second order", {
  withr::local_seed(1)
  reached <- rows_reached_by(with_placement(c("cpu", "f64"), {
    lapply(names(families), check_family)
    # A count has no differences, so it is held to the product that is its mean.
    layer <- with_placement(c("cpu", "f32"), ag_sc_dense(2, 1, weights = matrix(c(0.25, 0.5), 1)))
    x <- ag_param(c(0.5, 0.75), dtype = "f32")
    slope <- with_grad_tape(sum(ag_grad(layer$forward(x), x, create_graph = TRUE)^2))
    expect_close(ag_grad(slope, layer$W), matrix(c(0.5, 1), 1), 1e-6)
  }))
  expect_identical(setdiff(names(ops), reached), character())
})

for (family in names(families)) {
  test_devices(
    sprintf("%s ops have the second derivatives that they have in f64", family),
    placements = c(cpu = "f32", cpu = "bf16", gpu = "f32"),
    # A software device is slow to compile.
    check_family(family, if (ag_default_device() == "cpu" || has_real_gpu) 1 else 1 / 6)
  )
}

test_that("the check of second order fails on a rule that leaves the tape", {
  row <- ops$exp
  rule <- row$rule
  withr::defer(row$rule <- rule)
  case <- op_case(function(x) exp(x), list(matrix(c(0.5, 1, 2))))
  with_placement(c("cpu", "f64"), {
    check_second_order(case, "right")
    row$rule <- function(g, saved, needs) list(g * ag_detach(saved$y))
    expect_error(check_second_order(case, "wrong"), class = "expectation_failure")
  })
})
