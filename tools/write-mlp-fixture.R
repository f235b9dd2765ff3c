# Writes fits of ag_mlp() in the installed version's format, with new rows and their predictions.
# Never rewrite a released one.
# usage: Rscript tools/write-mlp-fixture.R
library(vulkgrad)
set.seed(1)

rows <- function(count) {
  table <- data.frame(
    u = replace(runif(count), 2, NA),
    z = runif(count, 1, 2),
    g = sample(c("a", "b", "c"), count, TRUE),
    flag = runif(count) < 0.5,
    day = as.Date("2020-01-01") + sample(300, count),
    moment = as.POSIXct("2020-01-01", tz = "UTC") + sample(1e6, count),
    wait = as.difftime(runif(count), units = "hours")
  )
  table$m <- cbind(a = runif(count), b = runif(count))
  table$y <- table$z + table$m[, 1]^2
  table
}
train <- rows(20)
new <- rows(4)
nested <- function(table) {
  table$inner <- table[c("z", "moment")]
  table[c("u", "inner")]
}

quick <- function(...) ag_mlp(..., hidden = 2, epochs = 2, activation = "tanh")
with_locals <- function(degree, halved) {
  quick(log(y) ~ poly(z, degree) + log(z) + scale(m) + halved(u) + factor(flag), train)
}
cases <- list(
  formula = list(fit = quick(y ~ ., train), new = new),
  calls = list(fit = with_locals(2, eval(quote(function(x) x / 2), baseenv())), new = new),
  several = list(fit = quick(cbind(y, z) ~ day + wait + g * u, train), new = new),
  xy = list(fit = quick(train[c("u", "flag", "day", "moment", "m")], train$g), new = new),
  matrix = list(fit = quick(unname(train$m), train$y), new = unname(new$m)),
  nested = list(fit = quick(nested(train), train$y), new = nested(new))
)
format <- cases$formula$fit$format
if (format >= 2) {
  cases$offset <- list(fit = quick(y ~ u + as.numeric(day) + offset(log(z)), train), new = new)
}
if (format >= 3) {
  # Only a large table has enough levels.
  shops <- data.frame(shop = sprintf("s%d", 1:260), grade = ordered(1:2), y = rnorm(520))
  cases$embedded <- list(fit = quick(y ~ ., shops), new = shops[1:4, ])
}
cases <- lapply(cases, function(case) {
  type <- if (!is.null(case$fit$decoder$levels)) "prob"
  c(case, list(type = type, predicted = as.matrix(predict(case$fit, case$new, type))))
})
path <- sprintf("tests/testthat/fixtures/mlp-%d.rds", format)
stopifnot(!file.exists(path))
saveRDS(cases, path, compress = "xz")
