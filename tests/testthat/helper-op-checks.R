value_tolerances <- c(f64 = 1e-12, f32 = 1e-5, f16 = 4e-3, bf16 = 3e-2)

# The inputs as the default dtype holds them, so that both sides start from the same numbers.
held_inputs <- function(case) {
  lapply(case$inputs, function(x) array(ag_tensor(x, "cpu")$data, dim(x)))
}

# Compares the value, and each gradient along a few random directions, with the reference.
check_op_case <- function(case, label) {
  dtype <- ag_default_dtype()
  if (dtype %in% half_dtypes) {
    case$inputs <- held_inputs(case)
  }
  label <- paste(label, deparse1(body(case$op)))
  tensors <- lapply(case$inputs, ag_param)
  out <- with_grad_tape(do.call(case$op, tensors))
  expected <- do.call(case$reference, case$inputs)
  expect_close(out, expected, value_tolerances[[dtype]], label = label)
  if (!case$gradient) {
    return()
  }
  weights <- normal(dim(out))
  # A loss's one weight must not be so small that its gradient underflows.
  if (length(weights) == 1L) {
    weights <- weights + sign(weights)
  }
  backward(with_grad_tape(ag_sum(do.call(case$op, tensors) * weights)))
  for (i in seq_along(tensors)) {
    weighted <- function(x) {
      sum(c(weights) * do.call(case$reference, replace(case$inputs, i, list(x))))
    }
    directions <- replicate(4, normal(dim(case$inputs[[i]])), simplify = FALSE)
    gradient <- tensors[[i]]$grad
    testthat::expect_identical(dim(gradient), dim(case$inputs[[i]]))
    slope_along <- function(d) directional_slope(weighted, case$inputs[[i]], d)
    slopes <- vapply(directions, slope_along, 0)
    found <- vapply(directions, function(d) sum(d * gradient), 0)
    tolerance <- c(f64 = 1e-6, f32 = 3e-5, f16 = 4e-3, bf16 = 3e-2)[[dtype]]
    # About the norm of the true gradient, known without the gradient under test. Four slopes may
    # all be small by chance, so a failure is judged by more.
    norm <- sqrt(mean(slopes^2))
    if (!isTRUE(all(abs(found - slopes) <= tolerance * norm))) {
      norm <- sqrt(mean(replicate(30, slope_along(normal(dim(gradient))))^2))
    }
    expect_close(
      found,
      slopes,
      tolerance,
      floor = norm,
      label = paste(label, "gradient", i)
    )
  }
}

# For sizes at which differences take too long. The reference is the same op in f64 on the CPU,
# which smaller cases hold to base R.
check_large_case <- function(case, label) {
  inputs <- held_inputs(case)
  found <- function(device, dtype) {
    tensors <- lapply(inputs, ag_param, device, dtype)
    loss <- with_grad_tape({
      out <- do.call(case$op, tensors)
      sum(out * array(seq_len(length(out)) %% 7 - 3, dim(out)))
    })
    backward(loss)
    c(list(out$data), lapply(tensors, `[[`, "grad"))
  }
  actual <- found(ag_default_device(), ag_default_dtype())
  expected <- found("cpu", "f64")
  for (i in seq_along(actual)) {
    tolerance <- value_tolerances[[ag_default_dtype()]]
    expect_close(
      actual[[i]],
      expected[[i]],
      tolerance,
      max(abs(expected[[i]])) / 2,
      paste(label, i)
    )
  }
}

# Each dtype has a file that calls this, so that they run side by side.
test_op_table <- function(placements) {
  cases <- op_cases()
  for (family in names(cases)) {
    test_devices(
      sprintf("%s ops match base R in value and gradient", family),
      placements = placements,
      is_table = TRUE,
      {
        numbers <- seq_along(cases[[family]])
        # A software device is slow to compile, so there the two halves take the cases in turn.
        dtype <- ag_default_dtype()
        if (ag_default_device() == "gpu" && !has_real_gpu && dtype %in% half_dtypes) {
          numbers <- numbers[numbers %% 2 == (dtype == "f16")]
        }
        numbers <- share_of(numbers)
        testthat::skip_if(length(numbers) == 0, "no case is in this share")
        for (i in numbers) {
          check_op_case(cases[[family]][[i]], paste(family, i))
        }
      }
    )
  }
}
