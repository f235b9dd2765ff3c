# The benchmark's workloads. Each gives named jobs, with their error against f64.

# The median of seven runs of about 0.2 s, each ended by a wait. Garbage collection counts.
time_job <- function(job) {
  seconds_per_call <- function(calls) {
    began <- Sys.time()
    for (i in seq_len(calls)) {
      job()
    }
    vulkgrad::ag_synchronize()
    as.numeric(Sys.time() - began, units = "secs") / calls
  }
  seconds_per_call(5)
  calls <- max(3, round(0.2 / seconds_per_call(10)))
  1e6 * median(replicate(7, seconds_per_call(calls)))
}

relative_error <- function(value, exact) sqrt(sum((value - exact)^2) / sum(exact^2))

nets <- list(
  tabular = list(widths = c(32, 64, 64, 1), batch = 64),
  mlp = list(widths = c(784, 256, 128, 10), batch = 128)
)

# A function that does one Adam step on a fixed random batch and returns the loss.
training_step <- function(net, prepare = identity) {
  set.seed(1)
  widths <- net$widths
  depth <- length(widths) - 1
  model <- vulkgrad::ag_sequential(lapply(seq_len(depth), function(i) {
    vulkgrad::ag_linear(widths[[i]], widths[[i + 1]], if (i < depth) "relu")
  }))
  optimizer <- vulkgrad::optimizer_adam(model$parameters())
  x <- vulkgrad::ag_tensor(matrix(rnorm(widths[[1]] * net$batch), widths[[1]]))
  outputs <- widths[[depth + 1]]
  loss_fn <- if (outputs == 1) vulkgrad::ag_mse_loss else vulkgrad::ag_softmax_cross_entropy_loss
  y <- vulkgrad::ag_tensor(
    if (outputs == 1) {
      t(rnorm(net$batch))
    } else {
      factor(sample(outputs, net$batch, TRUE), seq_len(outputs))
    }
  )
  step <- prepare(function(x, y) {
    loss <- vulkgrad::with_grad_tape(loss_fn(model$forward(x), y))
    optimizer$step(vulkgrad::backward(loss))
    optimizer$zero_grad()
    loss
  })
  function() step(x, y)
}

first_losses <- function(step) vapply(1:5, function(i) as.numeric(step()), 0)

training_jobs <- function(net) {
  previous <- list(device = vulkgrad::ag_device("cpu"), dtype = vulkgrad::ag_dtype("f64"))
  exact <- first_losses(training_step(net))
  vulkgrad::ag_device(previous$device)
  vulkgrad::ag_dtype(previous$dtype)
  lapply(list(eager = identity, compiled = vulkgrad::ag_compile), function(prepare) {
    step <- training_step(net, prepare)
    list(run = step, error = relative_error(first_losses(step), exact))
  })
}

product_jobs <- function() {
  side <- if (vulkgrad::ag_default_device() == "gpu") 4096 else 1024
  a <- vulkgrad::ag_randn(c(side, side))
  b <- vulkgrad::ag_randn(c(side, side))
  forms <- list(NN = list(a, b), NT = list(a, t(b)), TN = list(t(a), b), TT = list(t(a), t(b)))
  lapply(forms, function(factors) {
    run <- function() vulkgrad::ag_matmul(factors[[1]], factors[[2]])
    picked <- sample(side, 64)
    exact <- factors[[1]][picked, ]$data %*% factors[[2]][, picked]$data
    list(run = run, error = relative_error(run()[picked, picked]$data, exact))
  })
}

jobs_of <- function(workload) {
  if (workload == "product") product_jobs() else training_jobs(nets[[workload]])
}
