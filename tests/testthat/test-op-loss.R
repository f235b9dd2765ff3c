test_devices("cross-entropy is exact for extreme scores", {
  for (target in list(0, c(1, 0, 0))) {
    loss <- function(x) ag_softmax_cross_entropy_loss(x, target)
    expect_close(loss(c(-400, 300, 400)), 800)
    expect_close(gradient_of(loss, c(-400, 300, 400)), c(-1, 0, 1))
  }
  expect_close(ag_softmax_cross_entropy_loss(c(0, -Inf), c(1, 0)), 0)
  expect_close(ag_bce_with_logits_loss(c(-500, 500), c(1, 1), "none"), c(500, 0))
  expect_close(ag_cross_entropy_loss(c(0, 1), c(1, 0)), -log(1e-7))
})

test_devices("losses never stretch their operands", {
  expect_refusal(ag_mse_loss(normal(3, 1), normal(1, 3)), "shape", "3 x 1 and `target` is 1 x 3")
  expect_refusal(ag_l1_loss(normal(2, 3), 1:2), "shape")
  expect_refusal(ag_mse_loss(normal(1, 2), factor(1:2)), "type")
  expect_refusal(ag_mse_loss(1, 1, "median"), "value")
  expect_refusal(ag_softmax_cross_entropy_loss(normal(3, 4), 0:2), "shape", "3 x 4")
  expect_refusal(ag_softmax_cross_entropy_loss(normal(3, 4, 2), matrix(0, 2, 4)), "shape")
  expect_refusal(ag_softmax_cross_entropy_loss(normal(3, 1), 0, weights = 1:2), "shape")
})

test_devices("ids are checked wherever they come from", {
  table <- ag_embedding(3, 2)
  uses <- list(table$forward, function(ids) ag_softmax_cross_entropy_loss(normal(3, 2), ids))
  for (use in uses) {
    for (bad in c(3, -1, 0.5, NA, Inf)) {
      expect_refusal(use(c(0, bad)), "index", "from 0 to 2")
      expect_refusal(use(ag_tensor(c(0, bad))), "index", "from 0 to 2")
    }
    expect_refusal(use(ag_tensor(c(1, 3), dtype = "i32")), "index", "holds 3.*`base = 1`")
    expect_refusal(use(ag_tensor(1:2) + 1), "index", "holds 3")
    expect_refusal(use(cbind(ag_tensor(9), ag_tensor(0))), "index", "holds 9")
    expect_refusal(suppressWarnings(use(ag_argmax(diag(3)[, 2:3]))), "index", "holds 3")
    expect_s3_class(use(ag_tensor(c(0, 2, 9))[1:2]), "ag_tensor")
  }
})

test_devices("a factor is right with either base, and a level can be ignored", {
  logits <- normal(3, 3)
  classes <- factor(c("c", "a", "b"))
  losses <- class_losses(logits, c(3, 1, 2))
  for (base in 0:1) {
    expect_close(ag_softmax_cross_entropy_loss(logits, ag_tensor(classes), base), mean(losses))
    expect_close(
      ag_softmax_cross_entropy_loss(logits, classes, base, ignore = base),
      mean(losses[-2])
    )
  }
  expect_close(ag_softmax_cross_entropy_loss(logits, classes, ignore = "c"), mean(losses[-1]))
})

test_devices("samples that weigh nothing give a gradient of zeros", {
  logits <- normal(3, 2)
  losses <- list(
    function(x) ag_softmax_cross_entropy_loss(x, c(2L, 2L), ignore = 2),
    function(x) ag_softmax_cross_entropy_loss(x, c(-100, -100), ignore = -100)^2,
    function(x) ag_softmax_cross_entropy_loss(x, 0:1, weights = c(0, 0, 1)),
    function(x) ag_softmax_cross_entropy_loss(x, 0:1, weights = c(0, 1, 1), ignore = 1),
    function(x) ag_softmax_cross_entropy_loss(x, 0:1, weights = c(1, -1, 1))
  )
  for (loss in losses) {
    for (x in list(logits, replace(logits, c(1, 6), c(-Inf, NaN)))) {
      expect_close(gradient_of(loss, x), 0 * logits, 0)
    }
  }
  expect_close(losses[[1]](logits), NaN)
  of_weights <- function(w) ag_softmax_cross_entropy_loss(logits, 0:1, weights = w)
  expect_close(gradient_of(of_weights, c(0, 0, 1)), c(0, 0, 0), 0)
})

test_devices("the scores of a position without weight do not matter", {
  good <- normal(3, 1)
  for (bad in list(c(0, 0, -Inf), c(Inf, 0, 1), rep(-Inf, 3), c(NaN, 1, 2))) {
    for (how in list(list(ignore = 2), list(weights = c(1, 1, 0)))) {
      loss <- function(x) do.call(ag_softmax_cross_entropy_loss, c(list(x, c(0, 2)), how))
      expect_close(loss(cbind(good, bad)), class_losses(good, 1))
      expected <- cbind(exp(log_softmax_along(good)) - c(1, 0, 0), 0)
      expect_close(gradient_of(loss, cbind(good, bad)), expected)
    }
  }
  roots <- function(x) sqrt(ag_softmax_cross_entropy_loss(x, 2, ignore = 2, reduction = "none"))
  expect_close(gradient_of(roots, good), c(0, 0, 0), 0)
  expect_close(ag_softmax_cross_entropy_loss(c(NaN, 1, 2), 1, weights = c(1, 1, 0)), NaN)
})
