shifted <- function(image, across, down) {
  padded <- array(0, dim(image) + c(4, 4, 0))
  padded[2 + seq_len(dim(image)[[1]]), 2 + seq_len(dim(image)[[2]]), ] <- image
  padded[2 + across + seq_len(dim(image)[[1]]), 2 + down + seq_len(dim(image)[[2]]), ]
}

test_devices("each image gets its own flip and shift", placements = half_placements, {
  image <- array(1:70, c(7, 5, 2))
  ways <- expand.grid(across = -2:2, down = -1:1, flip = c(FALSE, TRUE))
  allowed <- vapply(seq_len(nrow(ways)), FUN.VALUE = "", function(i) {
    toString(shifted(image[if (ways$flip[[i]]) 7:1 else 1:7, , ], ways$across[[i]], ways$down[[i]]))
  })
  augment <- ag_augment(TRUE, shift = c(2, 1))
  x <- ag_tensor(array(image, c(7, 5, 2, 400)))
  out <- withr::with_seed(2, augment$forward(x))
  expect_identical(out$dtype, dtype)
  expect_setequal(apply(out$data, 4, toString), allowed)
  compiled <- ag_compile(unserialize(serialize(augment, NULL))$forward)
  for (i in 1:3) expect_identical(withr::with_seed(2, compiled(x))$data, out$data)
  expect_identical(ag_eval(augment)$forward(x), x)
})

test_devices("a cutout is one whole rectangle, anywhere, and has no gradient", {
  x <- ag_param(array(1, c(5, 4, 200)))
  out <- with_grad_tape(ag_augment("vertical", cutout = c(3, 2))$forward(x))
  holes <- unique(apply(out$data == 0, 3, which, simplify = FALSE))
  expect_setequal(vapply(holes, min, 0), c(outer(1:3, 5 * 0:2, `+`)))
  expect_identical(unique(lapply(holes, diff)), list(c(1L, 1L, 3L, 1L, 1L)))
  backward(with_grad_tape(sum(ag_augment(cutout = 2)$forward(x))))
  expect_identical(unique(apply(x$grad, 3, sum)), 16)
})

test_devices("a fit augments in training only, and targets alike if asked", {
  x <- between(1, 2, 6, 5, 1, 12)
  fit <- function(augment, ...) {
    model <- ag_module(function(self, x) self$gain * x, gain = ag_param(1))
    fitted_by_sgd(
      model, x, x, ag_mse_loss,
      epochs = 1, batch_size = 4, validation = 0.3, augment = augment, lr = 0, ...
    )[c("loss", "val_loss")]
  }
  alone <- fit(ag_augment("both", 1))
  expect_gt(alone[["loss"]], 0.1)
  expect_identical(alone[["val_loss"]], 0)
  expect_identical(fit(ag_augment("both", 1), compile = FALSE), alone)
  expect_identical(fit(ag_augment("both", 1, targets = TRUE))[["loss"]], 0)
  both <- function(x, y) list(x + 1, y$data - 1)
  expect_close(expect_silent(fit(list(both, function(x) x + 1))), c(9, 0))
  expect_refusal(fit(function(x) x[, , , 1, drop = FALSE]), "shape", "1 samples of 4")
  expect_refusal(fit(function(x, y) x), "type", "list\\(x, y\\)")
  expect_refusal(fit("flip"), "type", "`augment`")
  expect_refusal(fit(ag_augment(cutout = 6)), "shape", "larger than")
})

test_that("an augmentation prints, and refuses a table", {
  expect_output(print(ag_augment(TRUE, 2)), "flip = horizontal, shift = 2, cutout = 0")
  expect_refusal(ag_augment(TRUE)$forward(diag(2)), "shape", "needs images")
})
