# Writes fits of ag_tabular() in the installed version's format, with new rows and their
# predictions. Never rewrite a released one.
# usage: Rscript tools/write-tabular-fixture.R
library(vulkgrad)
set.seed(1)

rows <- function(count) {
  table <- data.frame(
    u = replace(runif(count), 2, NA),
    g = sample(c("a", "b", "c"), count, TRUE),
    shop = sprintf("shop %d", sample(40, count, TRUE)),
    grade = ordered(sample(3, count, TRUE), 1:3),
    moment = as.POSIXct("2020-01-01", tz = "UTC") + sample(1e6, count),
    exposure = runif(count, 1, 2)
  )
  table$y <- rpois(count, table$exposure * exp(3 * abs(replace(table$u, 2, 0) - 0.5) + 1))
  table
}
train <- rows(200)
new <- rows(4)

# Nets of four units keep the file small.
recipe <- vulkgrad:::net_recipe
assignInNamespace(ns = "vulkgrad", "net_recipe", function(...) {
  modifyList(recipe(...), list(shape = list(hidden = c(4L, 4L, 4L))))
})

case <- function(formula, family, ...) {
  fit <- ag_tabular(formula, train, family, folds = 2)
  list(fit = fit, new = new, arguments = list(...), predicted = as.matrix(predict(fit, new, ...)))
}
cases <- list(
  gaussian = case(y ~ ., NULL, interval = "prediction"),
  classes = case(cut(y, 3) ~ u + g, NULL, type = "prob"),
  counts = case(y ~ u + offset(log(exposure)), "negative_binomial", interval = "prediction"),
  quantiles = case(y ~ u, "quantile"),
  censored = case(survival::Surv(y + 1, exposure > 1.2) ~ u, NULL, interval = "prediction")
)
stopifnot(!is.null(cases$gaussian$fit$ensemble$members$net))
path <- sprintf("tests/testthat/fixtures/tabular-%d.rds", cases$gaussian$fit$format)
stopifnot(!file.exists(path))
saveRDS(cases, path, compress = "xz")
