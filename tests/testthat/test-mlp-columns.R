skip_if_not_installed("hardhat")
withr::local_seed(1)
d <- small_table()
new <- small_table(5)
with_column <- function(table, x) `[[<-`(table, "x", value = x)

test_that("numbers and dates that were read as text warn, with the column and a value", {
  numbers <- round(1000 + 5000 * d$u, 2)
  text <- format(numbers, nsmall = 2)
  days <- as.Date("2021-03-01") + 9 * (1:40)
  cases <- list(
    "n/a" = replace(text, 7, "n/a"),
    "-" = replace(text, 1:25, "-"),
    "#DIV/0!" = replace(text, 3, "#DIV/0!"),
    "see note" = replace(text, 3, "see note"),
    "<5" = replace(text, 3, "<5"),
    "\\?" = replace(as.character(rep(1:4, 10)), 3, "?")
  )
  for (value in names(cases)) {
    for (x in list(cases[[value]], factor(cases[[value]]))) {
      pattern <- sprintf("`x` looks like numbers.*\"%s\"", value)
      warned_once(quick_mlp(y ~ x, with_column(d, x)), pattern)
    }
  }
  marked <- function(big, point) format(numbers, nsmall = 2, big.mark = big, decimal.mark = point)
  spellings <- list(
    text, marked("", ","), marked(",", "."), marked(".", ","), marked("\u00a0", ","),
    marked("'", "."), paste0("$", text), paste(marked("", ","), "\u20ac"), paste0(text, "%"),
    paste0(" ", text, " "), paste0("(", text, ")"), paste0("\u2212", text), paste(text, "kg"),
    paste0("\xa3", text), factor(text), rep(c("0,5", "1,0", "1,5", "2,0"), 10)
  )
  for (x in spellings) {
    warned_once(quick_mlp(data.frame(x = x), d$y), "`x` looks like numbers")
    warned_once(quick_mlp(x ~ u, with_column(d, x)), "outcome `x` looks like numbers")
  }
  withr::local_locale(c(LC_TIME = "C"))
  formats <- c(
    "%F", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%FT%TZ", "%F %R", "%Y/%m/%d"
  )
  for (format in formats) {
    warned_once(quick_mlp(y ~ x, with_column(d, format(days, format))), "`x` looks like dates")
  }
  warned_once(quick_mlp(y ~ x, with_column(d, factor(days))), "dates.*2021-03-10")
  warned_once(quick_mlp(as.matrix(d[c("u", "g")]), d$y), "`u` looks like numbers")
})

test_that("categories draw no warning, even if their names are numbers", {
  categories <- list(
    factor(rep(1:20, 2)), rep(c("4", "6", "8", "10"), 10), rep(c("1", "2", "3", "4+"), 10),
    sprintf("%05d", 1:40), sprintf("S%d", 1:40), rep(c("18-24", "25-34", "35-44", "45+"), 10),
    factor(rep(c("5%", "10%", "20%", "50%"), 10)), rep(c("+", "-"), 20), rep(c("yes", ""), 20)
  )
  for (x in categories) {
    expect_silent(quick_mlp(y ~ x, with_column(d, x)))
  }
  expect_silent(quick_mlp(y ~ factor(x), with_column(d, format(d$u))))
  expect_silent(quick_mlp(factor(round(u, 2)) ~ z, d))
})

test_that("stray spaces, blank classes and too many levels warn", {
  warned_once(quick_mlp(y ~ x, with_column(d, replace(d$g, 1, "a "))), "differ only by spaces")
  warned_once(quick_mlp(x ~ u, with_column(d, replace(d$g, 1, ""))), "has the class \"\"")
  ids <- data.frame(id = sprintf("id%d", 1:257), y = 1:257)
  warned_once(quick_mlp(y ~ id, ids), "`id` has 257 levels")
  expect_silent(quick_mlp(y ~ id, ids[-1, ]))
})

test_that("values that SPSS declares missing are missing", {
  spss <- function(x, ...) {
    class <- c("haven_labelled_spss", "haven_labelled", "vctrs_vctr", typeof(x))
    structure(x, labels = c(refused = x[[2]]), ..., class = class)
  }
  plain <- d
  plain$u[2] <- plain$z[2:3] <- plain$g[2] <- plain$y[5] <- NA
  coded <- d
  coded$u <- spss(replace(d$u, 2, 99), na_values = 99)
  coded$z <- spss(replace(d$z, 2:3, c(-9, -1)), na_range = c(-Inf, -1))
  coded$g <- spss(replace(d$g, 2, "X"), na_values = "X")
  coded$y <- spss(replace(d$y, 5, 999), na_values = 999)
  fit_to <- function(...) suppressMessages(quick_mlp(...))
  for (formula in c(y ~ ., log(unclass(y)) ~ sqrt(unclass(u)))) {
    fit <- fit_to(formula, coded)
    expect_identical(fit$rows, 39L)
    expect_equal(mlp_values(fit, coded), mlp_values(fit_to(formula, plain), plain))
  }
  expect_identical(expect_silent(fit_to(coded$y ~ k, d))$rows, 39L)
  fit <- fit_to(coded[1:4], coded$y)
  expect_equal(mlp_values(fit, coded), mlp_values(fit_to(y ~ ., plain), plain))
  expect_equal(mlp_values(fit, transform(new, u = 99)), mlp_values(fit, transform(new, u = NA)))
  expect_identical(fit_to(g ~ k, coded)$decoder$levels, c("a", "b", "c"))
})

test_that("the columns within a column are matched by name", {
  inner <- function(table) as.matrix(table[c("u", "z")])
  fits <- list(
    quick_mlp(y ~ x, with_column(d, inner(d))),
    quick_mlp(y ~ log(x) + x[, 1], with_column(d, inner(d))),
    quick_mlp(with_column(d["k"], d[c("u", "z")]), d$y)
  )
  for (fit in fits) {
    right <- mlp_values(fit, with_column(new, inner(new)))
    for (x in list(inner(new)[, 2:1], new[c("z", "k", "u")], unname(inner(new)))) {
      expect_equal(mlp_values(fit, with_column(new, x)), right)
    }
    expect_refusal(predict(fit, with_column(new, new[c("u", "k")])), "value", "`x` lacks.*`z`")
    expect_refusal(predict(fit, with_column(new, matrix(1, 5, 3))), "shape", "2 columns")
  }
  fit <- quick_mlp(y ~ x, with_column(d, d[c("u", "g")]))
  expect_equal(
    mlp_values(fit, with_column(new, new[c("g", "u")])),
    mlp_values(quick_mlp(y ~ u + g, d), new)
  )
  expect_refusal(predict(quick_mlp(unname(inner(d)), d$y), matrix(1, 2, 3)), "shape", "no names")
})

test_that("a column of another kind than in training is refused", {
  kinds <- list(
    number = d$k,
    logical = d$u > 0.5,
    date = as.Date("2020-01-01") + 1:40,
    time = as.POSIXct("2020-01-01", tz = "UTC") + 86400 * (1:40),
    duration = as.difftime(d$k, units = "hours"),
    factor = factor(d$g)
  )
  for (before in names(kinds)) {
    table <- with_column(d, kinds[[before]])
    fits <- list(
      quick_mlp(y ~ x, table),
      quick_mlp(table["x"], d$y),
      quick_mlp(y ~ as.numeric(x), table)
    )
    for (here in names(kinds)) {
      changed <- with_column(d, kinds[[here]])
      for (fit in fits) {
        if (before == here || all(c(before, here) %in% c("date", "time"))) {
          expect_equal(mlp_values(fit, changed), mlp_values(fit, table))
        } else if (before == "factor" && here %in% c("number", "logical")) {
          warned_once(predict(fit, changed), "did not see")
        } else {
          expect_refusal(predict(fit, changed), "type", "`x` held")
        }
      }
    }
    expect_true(all(is.finite(mlp_values(fits[[3]], with_column(d, NA)))))
  }
})

test_that("the same values, stored another way, predict the same", {
  expect_same <- function(x, other, formula = y ~ x + as.numeric(x)) {
    fit <- quick_mlp(formula, with_column(d, x))
    expect_equal(mlp_values(fit, with_column(d, other)), mlp_values(fit, with_column(d, x)))
  }
  expect_same(as.difftime(d$k, units = "hours"), as.difftime(60 * d$k, units = "mins"))
  clock <- .difftime(60 * d$k, "secs", c("hms", "difftime"))
  expect_same(clock, as.difftime(d$k, units = "mins"))
  expect_same(as.difftime(d$k, units = "mins"), clock)
  expect_same(as.POSIXlt(.POSIXct(1e4 * (1:40))), .POSIXct(1e4 * (1:40)), y ~ I(x$hour))
  expect_same(d$u > 0.5, as.numeric(d$u > 0.5))
  expect_same(as.integer(d$u > 0.5), d$u > 0.5)
  expect_same(factor(d$g), factor(d$g, c("c", "b", "a")))
  expect_same(factor(d$g), d$g)
  expect_same(factor(rep(c(4, 6), 20)), rep(c(4, 6), 20))
  seconds <- 1e4 * (1:40)
  expect_same(.POSIXct(seconds, "UTC"), .POSIXct(seconds, "Asia/Tokyo"), y ~ format(x, "%p"))
  skip_if_not_installed("bit64")
  expect_same(1e10 + 1:40, bit64::as.integer64(1e10 + 1:40))
  table <- data.frame(x = bit64::as.integer64(1:40), y = bit64::as.integer64(40:1))
  there <- in_new_process(bquote({
    table <- unserialize(.(serialize(table, NULL)))
    fit <- vulkgrad::ag_mlp(y ~ x, table, epochs = 1)
    c(fit$encoder$center, fit$decoder$center)
  }))
  expect_equal(unname(there), c(21, 20.5))
})

test_that("a censored outcome, or another whose columns belong together, is refused", {
  skip_if_not_installed("survival")
  d$s <- survival::Surv(d$k, d$u > 0.5)
  for (formula in c(survival::Surv(k, u > 0.5) ~ z, s ~ z, cbind(s, y) ~ z)) {
    expect_refusal(quick_mlp(formula, d), "type", "censoring")
  }
  expect_refusal(quick_mlp(d[1:2], d$s), "type", "censoring")
  expect_refusal(quick_mlp(d[1:2], d["s"]), "type", "censoring")
  expect_refusal(quick_mlp(d[1:2], structure(cbind(d$k, 1), class = "Hist")), "type", "unclass")
  expect_named(predict(quick_mlp(d[1:2], I(cbind(a = d$k, b = d$y))), d), c(".pred_a", ".pred_b"))
})

test_that("a loss of the user's is told that outcomes are standardised, or gets them as they are", {
  poisson <- function(out, y) mean(exp(out) - y * out)
  counts <- data.frame(u = d$u, y = stats::rpois(40, 20))
  fit <- warned_once(quick_mlp(y ~ u, counts, loss = poisson), "standardised", "fit")
  kept <- expect_silent(quick_mlp(y ~ u, counts, loss = poisson, scale_outcome = TRUE))
  expect_identical(predict(fit, d), predict(kept, d))
  fit <- ag_mlp(
    y ~ u, counts, 4,
    loss = poisson, scale_outcome = FALSE, learn_rate = 0.05, penalty = 0, verbose = FALSE
  )
  expect_equal(mean(exp(mlp_values(fit, d))), mean(counts$y), tolerance = 0.05)
  expect_silent(quick_mlp(y ~ u, d, loss = ag_huber_loss))
  expect_silent(quick_mlp(g ~ u, d, loss = function(...) ag_softmax_cross_entropy_loss(...)))
  expect_refusal(
    quick_mlp(y ~ u + offset(k), d, loss = poisson, scale_outcome = FALSE),
    "value",
    "offset"
  )
})

test_devices("metrics are in the outcome's units", {
  fit <- quick_mlp(k ~ u, d, metrics = list("rmse", miss = "mae", top = function(out, y) max(y)))
  errors <- mlp_values(fit, d) - d$k
  expect_equal(
    unlist(fit$history[2, c("rmse", "miss", "top")]),
    c(rmse = sqrt(mean(errors^2)), miss = mean(abs(errors)), top = max(d$k)),
    tolerance = 1e-5
  )
})

test_that("predict() names the arguments that it ignores", {
  fit <- quick_mlp(y ~ u, d)
  right <- expect_silent(predict(fit, newdata = new))
  expect_identical(warned_once(predict(fit, new, interval = "p"), "`interval`", "value"), right)
  warned_once(predict(fit, newdata = new, se.fit = TRUE), "ignores `se.fit`:", "value")
  warned_once(predict(fit, new, newdata = d), "`newdata`", "value")
  warned_once(predict(fit, new, "numeric", 0.9), "unnamed", "value")
})

test_that("conditions name the user's call", {
  fit <- quick_mlp(y ~ log(u) + g, d)
  call_of <- function(code) conditionCall(tryCatch(code, condition = identity))[[1]]
  for (changed in list(list(u = 0), list(u = "a"), list(g = "new"))) {
    expect_identical(call_of(predict(fit, replace(new, names(changed), changed))), quote(predict))
  }
  for (formula in c(y ~ log(g), y ~ y + u, y ~ rank(u), y ~ x)) {
    expect_identical(call_of(ag_mlp(formula, with_column(d, format(d$u)))), quote(ag_mlp))
  }
})
