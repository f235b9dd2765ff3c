# A case's gradient, and its Hessian times a direction, for a loss that is curved in the result.
# `recorded` chooses, for each of the two walks, the rules or their fused twins.
derivatives_of <- function(case, inputs, directions, recorded, placement = c("cpu", "f64")) {
  withr::local_seed(1)
  with_placement(placement, {
    tensors <- lapply(inputs, ag_param)
    with_grad_tape({
      out <- do.call(case$op, tensors)
      weights <- array(cos(seq_len(length(out))), dim(out))
      first <- ag_grad(sum(weights * out * (1 + 0.25 * out)), tensors, recorded[[1]])
      second <- if (recorded[[1]]) {
        along <- Reduce(`+`, Map(function(g, d) sum(g * d), first, directions))
        ag_grad(along, tensors, recorded[[2]])
      }
    })
  })
  numbers <- function(found) unlist(lapply(found, function(x) c(x$data)))
  list(first = numbers(first), second = numbers(second))
}

expect_derivatives <- function(actual, expected, tolerance, label) {
  expect_close(actual, expected, tolerance, max(abs(expected), 1e-3), label)
}

# In f64 the reference is differences of the fused gradient, which check_op_case() holds to base R.
# Elsewhere it is the result in f64.
check_second_order <- function(case, label) {
  label <- paste(label, deparse1(body(case$op)))
  placement <- c(ag_default_device(), ag_default_dtype())
  inputs <- if (placement[[2]] == "f64") case$inputs else held_inputs(case)
  directions <- lapply(inputs, function(x) normal(dim(x)))
  exact <- derivatives_of(case, inputs, directions, c(TRUE, FALSE))
  found <- derivatives_of(case, inputs, directions, c(TRUE, TRUE), placement)
  tolerance <- c(f64 = 1e-9, f32 = 1e-4, f16 = 2e-2, bf16 = 1e-1)[[placement[[2]]]]
  expect_derivatives(found$first, exact$first, tolerance, paste(label, "first"))
  expect_derivatives(found$second, exact$second, tolerance, paste(label, "second"))
  if (placement[[2]] != "f64") {
    return()
  }
  fused_at <- function(step) {
    moved <- Map(function(x, d) x + step * d, inputs, directions)
    derivatives_of(case, moved, directions, FALSE)$first
  }
  expect_derivatives(exact$first, fused_at(0), 1e-9, paste(label, "fused twin"))
  slope <- (fused_at(1e-7) - fused_at(-1e-7)) / 2e-7
  floor <- max(abs(slope), abs(exact$first), 1e-3)
  expect_close(exact$second, slope, 1e-5, floor, paste(label, "differences"))
}

# Runs `code`, and gives the names of the rows whose rule it ran, or that it applied if they have
# no gradient.
rows_reached_by <- function(code) {
  reached <- new.env()
  note <- function(row) assign(row$name, TRUE, reached)
  rules <- lapply(ops, `[[`, "rule")
  withr::defer(for (row in as.list(ops)) row$rule <- rules[[row$name]])
  lapply(ops, function(row) {
    row$rule <- function(g, saved, needs) {
      note(row)
      rules[[row$name]](g, saved, needs)
    }
  })
  home <- asNamespace("vulkgrad")
  tracer <- bquote(if (length(op$gradients) == 0L) .(note)(op))
  suppressMessages(trace("apply_op", tracer, where = home, print = FALSE))
  withr::defer(suppressMessages(untrace("apply_op", where = home)))
  code
  names(reached)
}

# For the rows that no case with a reference in base R can reach.
rule_cases <- function() {
  cube <- ag_function(function(x) x^3, function(grad, output, x) 3 * output / x * grad)
  keyed <- list(normal(3, 4, 2, 2), normal(3, 300, 2), normal(2, 300, 1, 2))
  list(
    op_case(function(x) cube(x), list(between(1, 2, 4, 3))),
    op_case(function(q, k, v) ag_attention(q, k, v, dropout = 0.4), keyed),
    op_case(function(x) ag_dropout(0.3)$forward(x), list(normal(9, 5))),
    op_case(function(x) apply_op(ops$pnorm_excess, list(x = x)), list(3 * normal(9, 2))),
    op_case(function(x) constant_in(ag_ones(2), x) * x, list(normal(2, 3))),
    op_case(function(x) held(x^2, c(0, 0)) * x, list(normal(2, 3))),
    op_case(function(x) x[2, 3] * x[5:6, 1] * x[c(9, 1), 2] * x[7], list(normal(40, 3)))
  )
}
