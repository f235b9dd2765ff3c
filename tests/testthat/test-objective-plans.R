work_in <- function(objective) objective_work(environment(objective$fn)$self)
paths_of <- function(objective, runner = "gradient") length(work_in(objective)[[runner]]$plans)
replays_in <- function(objective, runner = "gradient") replays_of(work_in(objective)[[runner]])

test_devices("an objective replays, and sees new data", placements = full_placements, {
  x <- normal(5, 2)
  objective <- ag_objective(function(p) sum(exp(ag_matmul(x, p))), ag_param(c(0, 0)))
  for (i in 1:6) {
    if (i == 4) x <- normal(7, 2)
    par <- c(a = i / 10, b = -0.2)
    weights <- c(exp(x %*% par))
    expect_close(objective$fn(par), sum(weights))
    expect_close(objective$gr(par), c(weights %*% x))
    expect_close(objective$he(par), crossprod(x, weights * x))
    expect_named(objective$gr(par), c("a", "b"))
  }
  for (runner in c("value", "gradient", "curvature")) {
    expect_identical(paths_of(objective, runner), 1L)
    expect_gte(replays_in(objective, runner), 2)
  }
})

test_that("the Hessian is exact, and zero where nothing curves", {
  objective <- ag_objective(
    function(p) exp(p$a * p$b[1]) + 3 * p$b[2],
    list(a = 0, b = c(0, 0), unused = 0)
  )
  expected <- matrix(0, 4, 4)
  expected[1:2, 1:2] <- exp(6) * c(9, 7, 7, 4)
  for (i in 1:2) expect_close(objective$he(c(2, 3, 1, 1)), expected, 1e-14)
  expect_identical(ag_objective(sum, 1:2)$he(1:2), matrix(0, 2, 2))
})

test_that("a function with effects has them at every call, and draws no warning", {
  calls <- 0
  last <- NULL
  log_file <- tempfile()
  total <- ag_zeros(1, "cpu", "f64")
  effects <- list(
    count = function(p) calls <<- calls + 1,
    read = function(p) last <<- p$data,
    draw = function(p) stats::runif(1),
    print = function(p) print("called"),
    write = function(p) cat("called\n", file = log_file, append = TRUE),
    tell = function(p) message("called"),
    add = function(p) total$data <- total + ag_detach(p)
  )
  set.seed(1)
  expected_draw <- stats::runif(13)[[13]]
  set.seed(1)
  for (name in names(effects)) {
    objective <- ag_objective(function(p) {
      effects[[name]](p)
      p^2
    }, 0)
    run <- evaluate_promise(vapply(1:6, function(i) objective$fn(i) + objective$gr(i), 0))
    expect_identical(run$result, (1:6)^2 + 2 * (1:6))
    expect_length(run$warnings, 0)
    expect_length(run$messages, if (name == "tell") 12 else 0)
    expect_length(strsplit(run$output, "\n")[[1]], if (name == "print") 12 else 0)
  }
  expect_identical(c(calls, last, total$data), c(12, 6, 42))
  expect_length(readLines(log_file), 12)
  expect_identical(stats::runif(1), expected_draw)
})

test_devices("each path through a decision has its own plan", placements = full_placements, {
  table <- ag_tensor(c(2, 3, 5))
  objective <- ag_objective(
    function(p) if (decided(p[1] > 0)) table[ag_cast(p[2], "i32")] * p[1]^2 else sum(p^3),
    ag_param(c(1, 1))
  )
  for (i in 1:4) {
    expect_close(objective$gr(c(i, 2)), c(6 * i, 0))
    # The first path would fail here, on its index.
    expect_close(objective$gr(c(-i, 9)), 3 * c(i^2, 81))
  }
  expect_identical(paths_of(objective), 2L)
  expect_gte(replays_in(objective), 5)
  expect_error(objective$fn(c(1, 9)), class = "vulkgrad_index_error")
  expect_error(ag_compile(decided)(table), class = "vulkgrad_compile_error")
})

test_that("paths that never repeat are soon no longer recorded", {
  objective <- ag_objective(function(p) p * c(decided(p)), 0)
  expect_no_warning(slopes <- vapply(1:60, objective$gr, 0))
  expect_identical(slopes, as.double(1:60))
  expect_lt(paths_of(objective), most_paths)
})

test_that("an error that the function catches is caught at every call", {
  table <- ag_tensor(c(2, 3), "cpu", "f64")
  look_up <- function(p) tryCatch(table[ag_cast(p, "i32")] * p, error = function(error) -p)
  objective <- ag_objective(look_up, 1)
  at <- c(7, 7, 1, 2, 1, 2, 1, 2, 7, 1)
  expect_identical(vapply(at, objective$fn, 0), c(-7, -7, 2, 6, 2, 6, 2, 6, -7, 2))
})

test_that("an audit finds a change that no watch sees", {
  hidden <- "VULKGRAD_TEST_FACTOR"
  on.exit(Sys.unsetenv(hidden))
  read_factor <- eval(quote(function() as.numeric(Sys.getenv("VULKGRAD_TEST_FACTOR"))), baseenv())
  objective <- ag_objective(function(p) p * read_factor(), 0)
  Sys.setenv(VULKGRAD_TEST_FACTOR = 2)
  for (i in 1:4) objective$gr(1)
  Sys.setenv(VULKGRAD_TEST_FACTOR = 3)
  .Call(C_delay_audit, work_in(objective)$gradient$plans[[1]]$pointer, 0)
  expect_identical(expect_one_warning(objective$gr(1), "compile", "stale"), 3)
  expect_identical(objective$fn(2), 6)
})

test_that("a function for plain numbers is told to be lifted", {
  plain <- function(p) -sum(stats::dnorm(1:3, p[["mean"]], log = TRUE))
  objective <- ag_objective(plain, c(mean = 0))
  expect_error(suppressWarnings(objective$fn(1)), "ag_lift(fn)", fixed = TRUE)
  error <- expect_error(ag_objective(function(p) stop("broken"), 0)$fn(1))
  expect_identical(conditionMessage(error), "broken")
})

test_that("a lifted function is recorded when its objective is made, and sees plain shapes", {
  y <- c(1.5, 2, 4)
  plain <- function(p) -sum(dnorm(y, p[["mean"]], exp(p[["spread"]]), log = TRUE))
  objective <- ag_objective(ag_lift(plain), c(mean = 0, spread = 0))
  expect_identical(c(paths_of(objective, "value"), paths_of(objective)), c(1L, 1L))
  before <- replays_in(objective)
  for (i in 1:5) expect_close(objective$gr(c(i, 0))[[1]], sum(i - y), 1e-14)
  expect_identical(replays_in(objective), before + 5)
  expect_close(objective$fn(c(2, 1)), plain(c(mean = 2, spread = 1)), 1e-14)
  expect_close(objective$he(c(2.5, 0)), diag(c(3, 7)), 1e-14)

  shapes <- function(p) if (is.null(dim(p$v)) && nrow(p$m) == 2) sum(p$m %*% p$v^2)
  objective <- ag_objective(ag_lift(shapes), list(m = matrix(1, 2, 1), v = 3))
  expect_identical(objective$gr(c(1, 1, 3)), c(9, 9, 12))

  expect_identical(ag_objective(ag_lift(identity), 2)$gr(5), 1)
  broken <- ag_objective(ag_lift(function(p) stop("broken")), 0)
  expect_error(broken$gr(1), "broken")
})

test_that("outside its domain an objective gives NaN, and goes on working", {
  correlated <- function(p) log(p[1]) + 2 * sum(log(diag(chol(matrix(c(1, p[2], p[2], 1), 2)))))
  for (start in list(c(1, 0), c(1, 2))) {
    objective <- ag_objective(ag_lift(correlated), start)
    for (i in 1:3) {
      expect_identical(suppressWarnings(objective$fn(c(-1, 0))), NaN)
      expect_identical(objective$fn(c(1, 2)), NaN)
      expect_identical(objective$gr(c(1, 2)), c(NaN, NaN))
      expect_identical(objective$he(c(1, 2)), matrix(NaN, 2, 2))
      expect_close(objective$gr(c(2, 0.5)), c(0.5, -4 / 3), 1e-14)
    }
  }
  guarded <- function(p) tryCatch(correlated(p), error = function(error) 1e10)
  objective <- ag_objective(ag_lift(guarded), c(1, 2))
  values <- vapply(rep(c(2, 0, 0, 0), 3), function(r) objective$fn(c(1, r)), 0)
  expect_identical(values, rep(c(1e10, 0, 0, 0), 3))
})

test_that("`if` and `while` on a parameter's value are followed at every call", {
  winding <- function(p) {
    if (p < 0) {
      return(Inf)
    }
    while (p < 10) p <- p * 2
    p^2
  }
  objective <- ag_objective(ag_lift(winding), 1)
  for (p in rep(c(1, 3, -1, 12, 1.1, 6), 2)) {
    expect_identical(objective$fn(p), winding(p))
    expect_close(objective$gr(p), if (p < 0) NaN else 2 * winding(p) / p, 1e-14)
  }
  expect_identical(paths_of(objective), 5L)
})

test_that("without a second derivative, the Hessian comes from differences", {
  cube <- ag_function(function(x) x^3, function(grad, output, x) grad * 3 * x$data^2)
  objective <- ag_objective(function(p) sum(cube(p)), 1:2)
  expect_close(objective$he(c(1, 2)), diag(c(6, 12)), 1e-8)
})
