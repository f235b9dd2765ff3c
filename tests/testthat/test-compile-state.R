# A compiled function reads and writes R's state as the function itself would.

test_that("a change is seen at once, however the number is held", {
  holders <- state_holders()
  for (name in names(holders)) {
    held <- holders[[name]](2)
    f <- ag_compile(function(x) x * held$get())
    messages <- warnings_of({
      found <- after_each_change(f, held$set(3), held$set(5), held$set(2), x = ag_tensor(1))
    })
    expect_identical(unlist(found), rep(c(2, 3, 5, 2), each = 9), label = name)
    expect_length(messages, as.integer(name == "environment_variable"))
    expect_identical(sum(ag_plans(f)$replays) > 20, name != "environment_variable", label = name)
  }
})

test_that("random functions of random state equal their uncompiled selves", {
  holders <- state_holders()
  actions <- list(
    read = function(a, b, k) function(x) x * a$get() + k,
    branch = function(a, b, k) function(x) if (a$get() > 2) x * b$get() else x - k,
    write = function(a, b, k) function(x) list(a$set(k), x)[[2]],
    copy = function(a, b, k) function(x) list(a$set(b$get()), x)[[2]],
    count = function(a, b, k) function(x) list(a$set(a$get() %% 4 + 1), x)[[2]]
  )
  run <- function(seed, prepare) {
    set.seed(seed)
    held <- lapply(sample(holders, 3), function(make) make(2))
    steps <- lapply(sample(actions, 3, TRUE, c(4, 2, 2, 1, 0.5)), function(make) {
      do.call(make, list(sample(held, 1)[[1]], sample(held, 1)[[1]], sample(4, 1) + 0))
    })
    f <- prepare(function(x) Reduce(function(x, step) step(x), steps, x))
    lapply(1:24, function(call) {
      if (stats::runif(1) < 0.25) sample(held, 1)[[1]]$set(sample(4, 1) + 0)
      list(f(ag_tensor(call))$data, lapply(held, function(one) one$get()))
    })
  }
  withr::local_preserve_seed()
  for (seed in seq_len(as.integer(Sys.getenv("VULKGRAD_TEST_FUNCTIONS", 40)))) {
    messages <- warnings_of(found <- run(seed, ag_compile))
    expect_identical(found, run(seed, identity), label = paste("seed", seed))
    expect_lte(length(messages), 1)
  }
})

test_that("reads are seen wherever the code puts them", {
  plans <- expect_equals_eager(function(prepare) {
    k <- weight <- 1
    layer <- ag_linear(2, 2)
    loss <- function(x) x * weight
    chain <- function(...) function(x) list(...)[[1]]$forward(x)
    through_dots <- chain(layer)
    f <- prepare(function(x) {
      for (i in NULL) k <- 1
      loss <- x * k
      loss <- loss + loss(x)
      through_dots(loss)
    })
    after_each_change(f, k <- 2, weight <- 3, layer$W <- ag_param(diag(2)), {
      layer$forward <- function(x) -x
    })
  })
  expect_identical(plans$replays, rep(8, 5))
})

test_that("a helper that a package has wrapped is followed", {
  skip_if_not_installed("purrr")
  expect_equals_eager(function(prepare) {
    dial <- local({
      k <- 1
      list(helper = function(x, shift) x * k + shift, set = function(value) k <<- value)
    })
    wrapped <- purrr::compose(purrr::partial(dial$helper, shift = 1), tanh)
    after_each_change(prepare(function(x) wrapped(x)), dial$set(4))
  })
})

test_that("a method of R's own generic is followed to its variables", {
  dial <- local({
    k <- 1
    .S3method("mean", "vulkgrad_test_dial", function(x, ...) k)
    list(object = structure(1, class = "vulkgrad_test_dial"), set = function(value) k <<- value)
  }, new.env(parent = baseenv()))
  object <- dial$object
  found <- after_each_change(ag_compile(function(x) sum(x) * mean(object)), dial$set(2))
  expect_identical(unlist(found), rep(c(3, 6), each = 9))
})

test_that("a data.table that is changed in place is seen", {
  skip_if_not_installed("data.table")
  table <- data.table::data.table(k = 1)
  f <- ag_compile(function(x) sum(x) * table$k)
  found <- after_each_change(f, data.table::set(table, 1L, "k", 2))
  expect_identical(unlist(found), rep(c(3, 6), each = 9))
})

test_devices("assignments are repeated, of tensors too", {
  plans <- expect_equals_eager(function(prepare) {
    acts <- new.env()
    key <- "hidden"
    dirty <- TRUE
    module <- ag_module(function(self, x) self$last <- tanh(x))
    f <- prepare(function(x) {
      acts[[key]] <- x * 2
      dirty <<- TRUE
      module$forward(x)
    })
    lapply(1:12, function(i) {
      out <- f(ag_tensor(i))
      found <- list(acts$hidden, dirty, module$last, identical(out, module$last))
      dirty <<- FALSE
      found
    })
  })
  expect_identical(sum(plans$replays), 11)
})

test_devices("tensors in attributes and in fields are those of this call", {
  plans <- expect_equals_eager(function(prepare) {
    f <- prepare(function(x) {
      out <- structure(x * 2, extra = x + 1, unit = "m")
      out$half <- x / 2
      list(out, structure(list(), loss = sum(x)), structure(1:2, inner = list(-x)))
    })
    lapply(1:6, function(i) {
      out <- f(ag_tensor(i))
      list(out[[1]], out[[1]]$half, lapply(out, attributes))
    })
  })
  expect_identical(plans$replays, 5)
})

test_devices("an argument can be given a gradient", {
  expect_runs_uncompiled("requires_grad", function(prepare) {
    f <- prepare(function(x) {
      x$requires_grad <- TRUE
      backward(with_grad_tape(sum(x * x)))
      NULL
    })
    lapply(1:6, function(i) {
      x <- ag_tensor(i)
      f(x)
      list(x$grad, x$requires_grad)
    })
  })
})

test_that("an argument's class, fields and attributes are there", {
  tagged <- function(i) {
    x <- structure(ag_tensor(1), k = i)
    x$k <- i
    x
  }
  expect_runs_uncompiled("field `\\$k`", function(prepare) {
    f <- prepare(function(x) x * x$k)
    lapply(1:6, function(i) f(tagged(i)))
  })
  expect_runs_uncompiled("attributes", function(prepare) {
    f <- prepare(function(x) x * attr(x, "k"))
    lapply(1:6, function(i) f(tagged(i)))
  })
  expect_equals_eager(function(prepare) {
    f <- prepare(function(x) x * inherits(x, "special"))
    lapply(rep(c("ag_tensor", "special"), each = 5), function(class) {
      f(structure(ag_tensor(2), class = union(class, "ag_tensor")))
    })
  })
})

test_devices("what feeds on itself runs uncompiled, with one warning", {
  expect_runs_uncompiled("assigns `i`", function(prepare) {
    i <- 0
    f <- prepare(function(x) x * (i <<- i + 1))
    list(lapply(1:70, function(call) f(ag_tensor(1))), i)
  })
  expect_runs_uncompiled("assigns `total`", function(prepare) {
    total <- ag_tensor(0)
    f <- prepare(function(x) total <<- total + x)
    lapply(1:20, function(call) f(c(call, 1)))
  })
  expect_runs_uncompiled("`scale` has changed", function(prepare) {
    f <- prepare(function(x) x * scale)
    found <- list()
    for (scale in 1:50) found[[scale]] <- f(ag_tensor(1))
    found
  })
})

test_that("a function that settles is compiled, and one that sets itself up draws no warning", {
  warmed <- 0
  f <- ag_compile(function(x) x * if (warmed < 5) warmed <<- warmed + 1 else 7)
  warnings_of(found <- vapply(1:30, function(i) as.numeric(f(ag_tensor(1))), 0))
  expect_identical(found, c(1:5, rep(7, 25)))
  expect_gt(sum(ag_plans(f)$replays), 15)

  w <- NULL
  lazy <- ag_compile(function(x) {
    if (is.null(w)) w <<- ag_param(2)
    x * w
  })
  expect_identical(vapply(1:6, function(i) as.numeric(lazy(ag_tensor(i))), 0), 2 * 1:6)
  expect_identical(ag_plans(lazy)$replays, 4)
})

test_devices("a read that the function would catch gives the value", {
  catchers <- list(
    function(x) tryCatch(as.numeric(sum(x)), error = function(error) 1),
    function(x) try(x * as.numeric(sum(x)), silent = TRUE)
  )
  for (catcher in catchers) {
    expect_runs_uncompiled("reads a tensor's value", function(prepare) {
      f <- prepare(catcher)
      lapply(1:9, function(i) f(ag_tensor(c(i, 5))))
    })
  }
})

test_that("arrays reach a function as tensors even when it runs uncompiled", {
  calls <- 0
  f <- ag_compile(function(x) x * (calls <<- calls + 1))
  warnings_of(found <- lapply(1:9, function(i) f(1:2)))
  expect_identical(values_of(found), lapply(1:9, function(i) matrix(c(1, 2) * i)))
})

test_that("an enclosing function's arguments are evaluated when R would", {
  make <- function(k, unused) function(x) if (k > 0) x * k else unused
  f <- ag_compile(make(2, stop("forced")))
  expect_identical(unlist(after_each_change(f, x = ag_tensor(1))), rep(2, 9))

  plans <- expect_equals_eager(function(prepare) {
    late <- function(layer, scale) function(x) layer$forward(x) * scale + ag_rand(2)
    after_each_change(prepare(late(ag_linear(2, 2), as.numeric(ag_tensor(3)))))
  })
  expect_identical(plans$replays, 7)

  asks <- function(rate = 1) {
    f <- ag_compile(function(x) x * rate)
    after_each_change(f)
    list(missing(rate), substitute(rate))
  }
  expect_identical(list(asks(), asks(1 + 1)), list(list(TRUE, 1), list(FALSE, quote(1 + 1))))
})

test_that("a recording leaves every variable as it was, also after an error", {
  home <- list2env(list(k = 2, unused = 1:3, fails = FALSE))
  f <- ag_compile(local(function(x) if (fails) stop(Sys.time()) else x * k, home))
  before <- serialize(mget(c("k", "unused"), home), NULL)
  f(ag_tensor(1))
  home$fails <- TRUE
  expect_error(f(ag_tensor(1)))
  expect_setequal(names(home), c("k", "unused", "fails"))
  expect_identical(eval(quote(substitute(list(k, unused))), home), call("list", 2, 1:3))
  expect_identical(serialize(mget(c("k", "unused"), home), NULL), before)
})

test_that("variables that are not read cause no new recording", {
  log <- new.env()
  f <- ag_compile(function(x) {
    with_grad_tape(loss <- sum(t(x)))
    for (i in 1:2) loss <- loss * i
    loss
  })
  for (t in 1:20) {
    i <- t
    loss <- x <- log[[paste(t)]] <- f(ag_tensor(c(t, 1)))
  }
  expect_close(loss, 42)
  expect_identical(ag_plans(f)$replays, 19)
})

test_that("code of any length compiles", {
  terms <- Reduce(function(sum, i) call("+", sum, call("*", quote(x), i)), 2:500, quote(x))
  f <- ag_compile(as.function(c(formals(identity), terms)))
  expect_identical(unlist(after_each_change(f, x = ag_tensor(1))), rep(125250, 9))
})

test_that("audits are calls 2, 4, 8 and so on", {
  f <- ag_compile(function(x) {
    cat("ran\n")
    x + 1
  })
  ran <- vapply(1:40, function(i) length(utils::capture.output(y <- f(ag_tensor(i)))) > 0, NA)
  expect_identical(which(ran), c(1L, 2L, 4L, 8L, 16L, 32L))
})

test_devices("an audit catches what no watch sees, and compiling then stops", {
  path <- withr::local_tempfile()
  unseen <- function() base::readRDS(path)
  environment(unseen) <- list2env(list(path = path), parent = baseenv())
  lockEnvironment(environment(unseen))
  uses <- list(
    constant = function(x) x * unseen(),
    array = function(x) x * c(1, unseen()),
    shape = function(x) x[seq_len(unseen())],
    result = function(x) list(x, unseen())
  )
  for (use in uses) {
    saveRDS(1, path)
    f <- ag_compile(use)
    x <- ag_tensor(3:4)
    for (i in 1:7) f(x)
    saveRDS(2, path)
    messages <- warnings_of(found <- f(x))
    expect_match(messages, "from now on.*stale")
    expect_identical(values_of(found), values_of(use(x)))
    saveRDS(1, path)
    expect_identical(values_of(f(x)), values_of(use(x)))
  }
})

test_that("the clock and set.seed() are never replayed", {
  f <- ag_compile(function(x) x * as.numeric(Sys.time() > 0))
  messages <- warnings_of(after_each_change(f))
  expect_match(messages, "the clock")
  f <- ag_compile(function(x) x * base::sum(sapply("VULKGRAD_UNSET", base::Sys.getenv) == ""))
  messages <- warnings_of(after_each_change(f))
  expect_match(messages, "environment variable")
  quiet <- ag_compile(function(x) if (FALSE) Sys.time() else x)
  expect_length(warnings_of(after_each_change(quiet)), 0)
  expect_runs_uncompiled("set.seed", function(prepare) {
    f <- prepare(function(x) list(set.seed(1), x))
    lapply(1:6, function(i) list(set.seed(1), f(ag_tensor(i))))
  })
})

test_that("more than 16 signatures in turn all come to be replayed", {
  f <- ag_compile(function(x) sum(x))
  for (n in rep(1:25, 6)) expect_identical(as.numeric(f(ag_ones(n))), n + 0)
  expect_identical(nrow(ag_plans(f)), 25L)
  expect_gte(min(ag_plans(f)$replays), 4)
})
