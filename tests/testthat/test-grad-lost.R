square <- matrix(c(0.9, 0.2, 0.35, 0.7), 2)

test_devices("a base function that takes a tensor's numbers under its tape is named, once", {
  calls <- alist(
    sd(w), stats::sd(w), scale(w), apply(w, 1, sum), sapply(w, exp), matrix(w, 1),
    array(w), as.vector(w), as.numeric(w), as.double(w), as.matrix(w), as.array(w), as.list(w),
    summary(w), IQR(w), svd(w), dist(w), kronecker(w, w), Reduce(`+`, w),
    sweep(square, 1, w[, 1]), sapply(list(w, w), sd), ag_tensor(w), ag_param(w),
    do.call(sd, list(w))
  )
  parameter <- ag_param(square)
  for (call in calls) {
    fn <- eval(bquote(function(w) .(call)))
    expect_one_warning(with_grad_tape(fn(parameter)), "gradient", deparse1(call))
    expect_one_warning(with_grad_tape(fn(parameter * 2)), "gradient", deparse1(call))
    expect_no_warning(fn(parameter))
    expect_no_warning(with_grad_tape(fn(ag_detach(parameter))))
  }
  loss <- expect_one_warning(with_grad_tape(sum(parameter^2) + sd(parameter)), "gradient", "$data")
  expect_close(loss, sum(square^2) + sd(square))
})

test_devices("any other base function is right, fails or warns", {
  calls <- alist(
    var(w), cor(w, w), as.data.frame(w), unlist(w), outer(w, w), ifelse(w > 0.5, w, 0),
    pmax(w, 0.5), pmin(0.5, w), median(w), quantile(w), rev(w), sort(w), diag(w), crossprod(w),
    rowSums(w), colMeans(w), norm(w), dnorm(w), cumsum(w), mapply(exp, w), square %*% w, det(w),
    prop.table(w), sweep(w, 1, 1:2), weighted.mean(w), rep(w, 2), diff(w), prod(w), range(w),
    replace(w, 1, 0), sum(1, w), drop(w), head(w, 1)
  )
  for (call in calls) {
    fn <- function(inputs) sum(eval(call, inputs)^2)
    is_loud_or_right <- tryCatch(
      ag_gradcheck(fn, list(w = ag_param(square)), atol = 1e-3, quiet = TRUE),
      vulkgrad_gradient_warning = function(warning) TRUE,
      error = function(error) TRUE
    )
    expect_true(is_loud_or_right, label = deparse1(call))
  }
})

test_devices("each call warns once on each tape", {
  w <- ag_param(square)
  spread <- function() for (i in 1:3) sd(w) + IQR(w)
  found <- caught_warnings(for (i in 1:2) with_grad_tape(spread()))
  expect_identical(lapply(found, conditionCall), rep(alist(sd(w), IQR(w)), 2))
})

test_devices("what is meant to be a constant is silent", {
  w <- ag_param(square)
  frozen <- ag_param(square)
  frozen$requires_grad <- FALSE
  total <- ag_zeros(c(2, 2))
  earlier <- with_grad_tape(w * 2)
  spread <- ag_function(function(x) ag_tensor(sd(x)), function(grad, output, x) x * sd(grad))
  expect_no_warning(with_grad_tape({
    h <- w * 2
    list(h$data, w[["data"]], ag_no_grad(sd(h)), sd(frozen), sd(earlier), as.logical(h > 1))
    list(format(h), paste(h), capture.output(print(h), str(h)), all.equal(h, w), spread(h))
    with_grad_tape(sd(h))
    total$data <- total + h
    expect_type(c(h, w), "list")
    loss <- sum(h)
    if (is.finite(as.numeric(loss)) && as.numeric(loss) > 0) sprintf("%f", round(sd(h), 2))
    backward(loss)
    list(as.vector(loss), w$grad)
  }))
  both <- function(h) if (sd(h) > 0) sum(h) / sd(h)
  expect_one_warning(with_grad_tape(both(w)), "gradient", "sd(h)")
})

test_devices("predict() says that its input gets no gradient", {
  model <- ag_linear(2, 1)
  w <- ag_param(square)
  for (served in list(model, ag_inference(model, 2))) {
    expect_one_warning(with_grad_tape(predict(served, w * 2)), "gradient", "predict(served, w * 2)")
    expect_no_warning(with_grad_tape(predict(served, square)))
  }
})

test_devices("a penalty on a gradient says that it has none", {
  x <- ag_param(1:2)
  inner <- function() backward(with_grad_tape(sum(x^3)))
  expect_one_warning(kind = "gradient", text = "x$grad", with_grad_tape({
    inner()
    sum(x^2) + sum(x$grad^2)
  }))
  expect_one_warning(with_grad_tape(x[["grad"]]), "gradient", "x[[\"grad\"]]")
  expect_one_warning(
    with_grad_tape(sum(x) + sum(get0(as.character(x$id), envir = inner()))),
    "gradient",
    "reads a gradient"
  )
  for (retain in c(TRUE, FALSE)) {
    expect_one_warning(kind = "gradient", text = "x$grad", with_grad_tape({
      backward(sum(x^3), retain)
      penalty <- sum(x$grad^2)
      sum(x^2) + penalty
    }))
  }
  expect_no_warning(list(inner(), x$grad, with_grad_tape(sum(x * ag_no_grad(x$grad)))))
})

test_devices("the functions that open a tape themselves say so too", {
  x <- normal(5, 2)
  objective <- ag_objective(
    function(p) sum((as.vector(ag_matmul(x, p$b)) - 1)^2) + sum(p$s^2),
    list(b = c(0, 0), s = 0)
  )
  expect_one_warning(objective$gr(objective$par), "gradient", "as.vector(ag_matmul(x, p$b))")
  expect_one_warning(objective$he(objective$par), "gradient", "as.vector(ag_matmul(x, p$b))")
  leaky <- function(inputs) sum(inputs$w^2) + sd(inputs$w)
  inputs <- list(w = ag_param(square))
  expect_false(expect_one_warning(ag_gradcheck(leaky, inputs, quiet = TRUE), "gradient", "sd("))
  expect_one_warning(kind = "gradient", text = "sd(out)", dp_train(
    function() ag_linear(2, 1),
    list(t(x)),
    function(out, target) mean(out^2) + sd(out),
    n_gpu = 1,
    n_iter = 1,
    verbose = FALSE
  ))
  model <- ag_sequential(ag_linear(2, 2), scale, ag_linear(2, 1))
  expect_one_warning(with_grad_tape(model$forward(square)), "gradient", "plain numbers")
  expect_no_warning(with_grad_tape({
    ag_objective(function(p) sum(p^2), 1:2)$gr(1:2)
    ag_gradcheck(function(inputs) sum(inputs$w^2), inputs, quiet = TRUE)
  }))
})

test_devices("a launch says that it has no gradient", placements = c(gpu = "f32"), {
  kernel <- readRDS(test_path("fixtures", "format-1.rds"))$kernel
  w <- ag_param(1:2)
  launch <- function(x) ag_launch(kernel, 1, x, ag_ones(2), 2L, 4)
  expect_one_warning(with_grad_tape(launch(w * 2)), "gradient", "ag_launch(kernel")
  expect_no_warning(with_grad_tape(launch(ag_detach(w))))
})
