# Times large kernels beside PyTorch's, each checked against f64, and keeps the results.
# usage: Rscript bench/kernels.R [cpu|gpu]   PYTHON names an interpreter that has torch.
library(vulkgrad)
source("bench/workloads.R")
choose_device(commandArgs(trailingOnly = TRUE))

new_job <- function(run, value, exact, dtype) {
  list(run = run, dtype = dtype, error = relative_error(value, exact))
}

product_jobs <- function(dtype) {
  side <- if (on_gpu()) 4096 else 1024
  a <- ag_randn(c(side, side), dtype = dtype)
  b <- ag_randn(c(side, side), dtype = dtype)
  forms <- list(NN = list(a, b), NT = list(a, t(b)), TN = list(t(a), b), TT = list(t(a), t(b)))
  lapply(forms, function(factors) {
    run <- function() ag_matmul(factors[[1]], factors[[2]])
    picked <- sample(side, 64)
    exact <- factors[[1]][picked, ]$data %*% factors[[2]][, picked]$data
    new_job(run, run()[picked, picked]$data, exact, dtype)
  })
}

# Passes over a square of f32, whose speed is the memory's.
memory_jobs <- function() {
  side <- if (on_gpu()) 8192 else 2048
  a <- ag_rand(c(side, side))
  b <- ag_rand(c(side, side))
  picked <- sample(side, 64)
  corner <- a[, picked]$data
  list(
    add = new_job(function() a + b, (a + b)[, picked]$data, corner + b[, picked]$data, "f32"),
    softmax = new_job(
      function() ag_softmax(a),
      ag_softmax(a)[, picked]$data,
      proportions(exp(corner), 2),
      "f32"
    ),
    sum = new_job(function() sum(a), as.numeric(sum(a)), sum(a$data), "f32")
  )
}

# Causal, forward, in f16: four samples of 16 heads of 4096 positions, 64 wide.
attention_jobs <- function() {
  inputs <- replicate(3, ag_randn(c(64, 4096, 16, 4), dtype = "f16"))
  attend <- function(inputs) {
    ag_attention(inputs[[1]], inputs[[2]], inputs[[3]], causal = TRUE)
  }
  exact <- attend(lapply(inputs, function(x) ag_tensor(x[, , 16, 4], "cpu", "f64")))
  list(
    forward = new_job(function() attend(inputs), attend(inputs)[, , 16, 4]$data, exact$data, "f16")
  )
}

jobs <- list(memory = memory_jobs(), "product-f32" = product_jobs("f32"))
if (on_gpu()) {
  halves <- lapply(c("product-f16" = "f16", "product-bf16" = "bf16"), product_jobs)
  jobs <- c(jobs, halves, list(attention = attention_jobs()))
}
results <- data.frame(name = rep(names(jobs), lengths(jobs)), mode = unlist(lapply(jobs, names)))
jobs <- do.call(c, unname(jobs))
errors <- vapply(jobs, function(job) job$error, 0)
dtypes <- vapply(jobs, function(job) job$dtype, "")
if (!isTRUE(all(errors < c(f32 = 1e-4, f16 = 1e-3, bf16 = 1e-2)[dtypes]))) {
  stop("A result is wrong. Errors against f64: ", toString(errors), call. = FALSE)
}
results$ours <- round(vapply(jobs, function(job) time_job(job$run), 0), 1)
theirs <- ask_script("bench/kernels.py", unique(results$name))
results$peer <- theirs$value[match(do.call(paste, results[1:2]), do.call(paste, theirs[1:2]))]
results$error <- signif(errors, 1)
keep_results(results, "kernels", if (on_gpu()) ag_device_info()$backend else "cpu")
