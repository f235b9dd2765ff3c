# Forecasts four liver tests at a patient's next visit, from all the visits so far. The Mayo Clinic
# saw each of these patients from 2 to 16 times.
# usage: Rscript ragged-forecast.R
library(vulkgrad)
tests <- c("bili", "albumin", "ast", "protime")
visits <- survival::pbcseq
visits[tests] <- scale(log(visits[tests]))
patients <- Filter(function(patient) nrow(patient) > 1, split(visits, visits$id))

# A step has a visit's tests, and the years until the next. Past a patient's last step all is NA.
steps <- vapply(patients, nrow, 0) - 1
padded <- function(find) {
  simplify2array(lapply(patients, function(p) t(find(p)[seq_len(max(steps)), ])))
}
x <- padded(function(p) cbind(head(p[tests], -1), years = diff(p$day) / 365))
y <- padded(function(p) p[-1, tests])
is_test <- seq_along(patients) %% 4 == 0

set.seed(1)
model <- ag_module(
  function(self, x, lengths) self$head$forward(self$memory$forward(x, lengths = lengths)),
  memory = ag_gru(5, 32, layers = 2, dropout = 0.2),
  head = ag_linear(32, 4)
)
optimizer <- optimizer_adamw(model$parameters(), lr = 0.01, weight_decay = 0.1)
scheduler <- lr_scheduler_one_cycle(optimizer, 300)

# One plan serves every batch, whatever its lengths.
train_step <- ag_compile(function(x, y, lengths) {
  loss <- with_grad_tape({
    forecast <- model$forward(x, lengths)
    ag_huber_loss(forecast, ag_where(is.na(y), ag_detach(forecast), y))
  })
  optimizer$step(backward(loss))
  optimizer$zero_grad()
  scheduler$step()
})
for (step in 1:300) {
  batch <- sample(which(!is_test), 32)
  train_step(x[, , batch], y[, , batch], steps[batch])
}

forecast <- ag_eval(model)$forward(x[, , is_test], steps[is_test])$data
rows <- function(a) t(matrix(a, nrow(a)))
linear <- coef(lm(rows(y[, , !is_test]) ~ rows(x[, , !is_test])))
error_of <- function(forecast) sqrt(mean((forecast - rows(y[, , is_test]))^2, na.rm = TRUE))
cat(sprintf(
  paste0(
    "Root mean squared error for %d other patients, in standard deviations: %.3f.\n",
    "Repeating the last visit: %.3f. A linear regression on the last visit: %.3f.\n"
  ),
  sum(is_test),
  error_of(rows(forecast)),
  error_of(rows(x[tests, , is_test])),
  error_of(cbind(1, rows(x[, , is_test])) %*% linear)
))
