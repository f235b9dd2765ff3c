in_f64 <- c(cpu = "f64")

test_devices("ordinary R has its value, attributes and gradient", placements = in_f64, {
  for (code in lift_expressions) {
    expect_lifts(function_of(code), lift_inputs(), deparse1(code))
  }
})

test_devices("random expressions agree with plain R", placements = in_f64, {
  checked <- 0L
  while (checked < 40L) {
    code <- random_expression(3L)
    fn <- function_of(code)
    expected <- tryCatch(do.call(fn, lift_inputs()), condition = function(condition) NULL)
    if (!is.null(expected)) {
      expect_identical(do.call(ag_lift(fn), lift_inputs()), expected)
      expect_lifts(fn, lift_inputs(), deparse1(code))
      checked <- checked + 1L
    }
  }
})

test_devices("a model runs on each device, and compiled", {
  design <- cbind(1, c(-1, 0, 2))
  fn <- function(p) {
    eta <- drop(design %*% p[1:2])
    out <- numeric(4)
    for (i in 1:3) out[i + 1] <- out[i] * p[3] + eta[i]
    sum(ifelse(out > 0, out^2, -out), c(1, p))
  }
  expect_lifts(fn, list(c(0.3, 0.5, 0.7)), tolerance = 1e-5)
  compiled <- ag_compile(ag_lift(fn))
  for (p in list(1:3 / 4, 3:1 / 5, c(-1, 1, 2))) {
    expect_equal(c(compiled(ag_tensor(p))$data), fn(p), tolerance = 1e-5)
  }
  expect_gt(sum(ag_plans(compiled)$replays), 0)
})

test_devices("assignment and loops follow R", placements = in_f64, {
  blocks <- expression(
    {
      root <- diag(3)
      root[lower.tri(root)] <- x[1:3]
      diag(root)[2] <- a
      colnames(root) <- c("i", "j", "k")
      root
    },
    {
      out <- NULL
      for (v in x) out <- c(out, v^2)
      out[9] <- a
      names(out)[1] <- "first"
      out
    },
    {
      parts <- list(w = numeric(2))
      parts$w[2] <- a
      parts[["z"]] <- x
      parts[3:4] <- x[1:2]
      unlist(parts)
    },
    {
      table <- data.frame(k = 1:6, z = 0)
      table$mu <- unname(x) * table$k
      table$z[2] <- a
      table[3, "z"] <- a^2
      with(table[table$k > 1, ], mu + z)
    },
    {
      while (a < 20) a <- a * 2
      x[x > 1] <- 0
      x[[1]] <- a
      x
    }
  )
  for (code in blocks) expect_lifts(function_of(code), lift_inputs(), deparse1(code))
})

test_devices("helpers are lifted wherever they are, and left as they were", placements = in_f64, {
  pad <- function(v) c(1, v)
  kept <- pad
  links <- list(pad = pad, density = stats::dnorm)
  rev <- function(v) 2 * v
  size <- function(v, ...) UseMethod("size")
  size.default <- function(v, ...) sum(c(1, v))
  size.matrix <- function(v, ...) max(c(0, v))
  calls <- 0
  fn <- function(p, kind = c("one", "two")) {
    kind <- match.arg(kind)
    calls <<- calls + 1
    c(links$pad(p), links$density(p), sapply(p, "pad"), rev(p), size(p), size(cbind(p)))
  }
  expect_lifts(fn, list(c(0.2, 0.9)))
  expect_identical(calls, 4)
  expect_identical(pad, kept)
  lifted <- ag_lift(function(p) sum(pad(p)))
  expect_equal(c(lifted(ag_tensor(2))$data), 3)
  pad <- function(v) c(5, v)
  expect_equal(c(lifted(ag_tensor(2))$data), 7)
  expect_equal(c(unserialize(serialize(lifted, NULL))(ag_tensor(2))$data), 7)
})

test_devices("`<<-` carries a gradient inside, and leaves numbers outside", placements = in_f64, {
  best <- Inf
  fn <- function(p) {
    total <- 0
    lapply(p, function(v) total <<- total + v^2)
    if (total < best) best <<- total
    total
  }
  ag_lift(fn)(ag_tensor(c(1, 2)))
  expect_identical(best, 5)
  expect_lifts(fn, list(c(0.2, 0.9)))
})

test_devices("an objective follows branches, data and helpers that change", placements = in_f64, {
  weight <- 2
  penalty <- function(p) sum(c(0, p)^2)
  fn <- function(p) if (p[1] > 0) weight * penalty(p) else p[which.max(p)]
  objective <- ag_objective(ag_lift(fn), c(1, 2, 3))
  expect_gradient <- function(p, expected) expect_equal(unname(objective$gr(p)), expected)
  expect_gradient(c(1, 2, 3), c(4, 8, 12))
  expect_gradient(c(-1, 2, 3), c(0, 0, 1))
  expect_gradient(c(-1, 5, 3), c(0, 1, 0))
  weight <- 1
  expect_gradient(c(1, 2, 4), c(2, 4, 8))
  penalty <- function(p) sum(c(0, p))
  expect_gradient(c(1, 2, 5), c(1, 1, 1))
})

test_devices("lists go in and out, and tensor functions can be called", placements = in_f64, {
  weight <- ag_param(2)
  fn <- function(p) list(total = ag_sum(p$b) * weight, label = "fit", each = p$b * p$scale)
  out <- ag_lift(fn)(list(b = ag_tensor(c(i = 1, j = 2)), scale = 3))
  expect_equal(c(out$total$data), 6)
  expect_identical(out$label, "fit")
  expect_identical(r_shape_of(out$each), list(names = c("i", "j")))
})

test_devices("what is not taken leaves the gradient finite", placements = in_f64, {
  seen <- c(1, NA, 3)
  quietly <- function(code) function_of(bquote(suppressWarnings(.(code))), parent.frame())
  for (code in expression(
    ifelse(x > 1, sqrt(x - 1), 0), ifelse(is.na(seen), 0, (seen - a)^2),
    sum((seen - a)^2, na.rm = TRUE), dnorm(seen, a)[!is.na(seen)]
  )) {
    expect_lifts(quietly(code), lift_inputs(), deparse1(code))
  }
})

test_devices("what cannot be lifted is an error that names the call", placements = in_f64, {
  params <- lapply(lift_inputs(), ag_param)
  for (code in expression(
    svd(m), qr(m), fft(x), besselJ(x, 1), integrate(function(t) t * a, 0, 1), as.character(x),
    spline(1:6, x), optimize(function(t) (t - a)^2, 0:1), lm(x ~ 1), eigen(root), rnorm(1, a),
    as.numeric(format(a)), structure(a, class = "difftime")
  )) {
    lifted <- ag_lift(function_of(code))
    error <- expect_error(do.call(lifted, params), class = "vulkgrad_lift_error")
    expect_identical(conditionCall(error)[[1L]], code[[1L]])
  }
  hiding <- function(p) tryCatch(besselJ(p, 1), error = function(error) 0)
  expect_error(ag_lift(hiding)(params$a), "besselJ\\(p, 1\\)", class = "vulkgrad_lift_error")
  expect_error(ag_lift(function(p) stopifnot(p > 1))(params$a), "p > 1 is not TRUE")
  expect_error(ag_lift(function(p) stop("bad ", p))(params$a), "^bad 0.77")
  expect_error(ag_lift(1), class = "vulkgrad_type_error")
})
