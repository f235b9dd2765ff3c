pytorch <- utils::read.csv(test_path("fixtures", "pytorch-layers.csv"), colClasses = "character")

numbers_in <- function(text) as.double(strsplit(text, " ")[[1]])

weighted_sums <- function(x) vapply(1:3, function(k) sum(c(x) * c(wave(length(x), k / 7))^k), 0)

test_that("layers and losses have PyTorch's values and gradients", {
  local_defaults("cpu", "f64")
  corners <- c(-30, -6, -3, -1, -0.5, 0, 0.5, 1, 3, 6, 30)
  at_corners <- activation_cases(bquote(x - ag_detach(x) + .(corners)), 11)
  cases <- c(torch_cases(), stats::setNames(at_corners, paste(names(at_corners), "corners")))
  expect_setequal(names(cases), pytorch$name)
  for (name in names(cases)) {
    shapes <- cases[[name]]$shapes
    inputs <- Map(function(shape, phase) ag_param(wave(shape, phase)), shapes, seq_along(shapes))
    backward(with_grad_tape({
      out <- do.call(cases[[name]]$op, inputs)
      sum(out * wave(dim(out), 0.5))
    }))
    expected <- pytorch[pytorch$name == name, ]
    expect_equal(dim(out)[dim(out) != 1], numbers_in(expected$extents), label = name)
    found <- lapply(c(list(out$data), lapply(inputs, `[[`, "grad")), weighted_sums)
    # PyTorch's hard sigmoid has its slope in f32.
    tolerance <- if (startsWith(name, "hardsigmoid")) 1e-7 else 1e-9
    expect_close(unlist(found), numbers_in(expected$sums), tolerance, label = name)
  }
})
