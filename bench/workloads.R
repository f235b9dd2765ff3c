# The benchmark's workloads. Each gives named jobs, with their error against f64.

# The median of runs of about so many seconds, each ended by a wait. Garbage collection counts.
# A GPU that has been idle takes about 0.2 s of work to raise its clock.
time_job <- function(job, seconds = 0.1, runs = 7, warm_up = 2 * seconds) {
  seconds_per_call <- function(calls) {
    began <- Sys.time()
    for (i in seq_len(calls)) {
      job()
    }
    vulkgrad::ag_synchronize()
    as.numeric(Sys.time() - began, units = "secs") / calls
  }
  seconds_per_call(3)
  warm <- Sys.time() + warm_up
  while (Sys.time() < warm) {
    seconds_per_call(3)
  }
  calls <- max(1, round(seconds / seconds_per_call(3)))
  1e6 * median(replicate(runs, seconds_per_call(calls)))
}

relative_error <- function(value, exact) sqrt(sum((value - exact)^2) / sum(exact^2))

# Makes the first argument the device, or else the GPU if there is one.
choose_device <- function(arguments) {
  device <- c(arguments, if (vulkgrad::ag_gpu_available()) "gpu" else "cpu")[[1]]
  withCallingHandlers(vulkgrad::ag_device(device), warning = function(w) {
    stop(conditionMessage(w), call. = FALSE)
  })
  invisible(device)
}

on_gpu <- function() vulkgrad::ag_default_device() == "gpu"

# Rows of workload, mode and value. PYTHON names an interpreter that has torch.
ask_pytorch <- function(workloads) {
  command <- c("bench/pytorch.py", vulkgrad::ag_default_device(), vulkgrad::ag_threads(), workloads)
  rows <- system2(Sys.getenv("PYTHON", "python3"), shQuote(command), stdout = TRUE)
  if (!is.null(attr(rows, "status"))) {
    stop("PyTorch did not run. Set PYTHON to an interpreter that has it.", call. = FALSE)
  }
  utils::read.csv(text = rows, header = FALSE, col.names = c("workload", "mode", "value"))
}

labels <- function(classes, ...) {
  vulkgrad::ag_tensor(array(sample(classes, prod(...), TRUE) - 1, c(...)), dtype = "i32")
}

dense_layers <- function(...) {
  widths <- c(...)
  depth <- length(widths) - 1
  lapply(seq_len(depth), function(i) {
    vulkgrad::ag_linear(widths[[i]], widths[[i + 1]], if (i < depth) "relu")
  })
}

# Each makes a model and a random batch; `gpu` says which device the sizes are for.
nets <- list(
  tabular = function(gpu) {
    list(
      model = vulkgrad::ag_sequential(dense_layers(32, 64, 64, 1)),
      x = vulkgrad::ag_randn(c(32, 64)),
      y = vulkgrad::ag_randn(c(1, 64))
    )
  },
  mlp = function(gpu) {
    list(
      model = vulkgrad::ag_sequential(dense_layers(784, 256, 128, 10)),
      x = vulkgrad::ag_randn(c(784, 128)),
      y = labels(10, 1, 128)
    )
  },
  cnn = function(gpu) {
    stage <- function(from, to) {
      list(
        vulkgrad::ag_conv(from, to, 3, padding = 1, activation = "relu"),
        vulkgrad::ag_pool("max")
      )
    }
    layers <- c(stage(1, 32), stage(32, 64), vulkgrad::ag_flatten(), dense_layers(3136, 128, 10))
    list(
      model = vulkgrad::ag_sequential(layers),
      x = vulkgrad::ag_randn(c(28, 28, 1, 128)),
      y = labels(10, 1, 128)
    )
  },
  gpt = function(gpu) {
    blocks <- replicate(4, vulkgrad::ag_transformer_block(256, 4, causal = TRUE))
    model <- vulkgrad::ag_module(
      function(self, x) self$body$forward(self$tokens$forward(x) + self$positions),
      tokens = vulkgrad::ag_embedding(96, 256, keep_shape = TRUE),
      positions = vulkgrad::ag_param(matrix(0, 256, 256)),
      body = vulkgrad::ag_sequential(c(
        blocks,
        vulkgrad::ag_layer_norm(256),
        vulkgrad::ag_linear(256, 96)
      ))
    )
    batch <- if (gpu) 32 else 4
    list(model = model, x = labels(96, 256, batch), y = labels(96, 256, batch))
  }
)

dtype_for <- function(workload) if (on_gpu() && workload %in% c("cnn", "gpt")) "bf16" else "f32"

with_defaults <- function(device, dtype, code) {
  previous <- list(device = vulkgrad::ag_device(device), dtype = vulkgrad::ag_dtype(dtype))
  on.exit({
    vulkgrad::ag_device(previous$device)
    vulkgrad::ag_dtype(previous$dtype)
  })
  code
}

# A function that does one Adam step on a fixed random batch and returns the loss.
training_step <- function(workload, prepare = identity, gpu = on_gpu()) {
  set.seed(1)
  step_of(nets[[workload]](gpu), prepare)
}

square_model <- function(width) vulkgrad::ag_sequential(dense_layers(width, width, width, 1))

# The same, compiled, for two square layers and one output.
square_step <- function(width, batch, model = square_model(width)) {
  net <- list(
    model = model,
    x = vulkgrad::ag_randn(c(width, batch)),
    y = vulkgrad::ag_randn(c(1, batch))
  )
  step_of(net, vulkgrad::ag_compile)
}

step_of <- function(net, prepare) {
  model <- net$model
  optimizer <- vulkgrad::optimizer_adam(model$parameters())
  loss_fn <- if (net$y$dtype == "i32") {
    vulkgrad::ag_softmax_cross_entropy_loss
  } else {
    vulkgrad::ag_mse_loss
  }
  step <- prepare(function(x, y) {
    loss <- vulkgrad::with_grad_tape(loss_fn(model$forward(x), y))
    optimizer$step(vulkgrad::backward(loss))
    optimizer$zero_grad()
    loss
  })
  x <- net$x
  y <- net$y
  function() step(x, y)
}

first_losses <- function(step) vapply(1:3, function(i) as.numeric(step()), 0)

new_job <- function(run, value, exact, dtype) {
  list(run = run, dtype = dtype, error = relative_error(value, exact))
}

training_jobs <- function(workload) {
  gpu <- on_gpu()
  dtype <- dtype_for(workload)
  exact <- with_defaults("cpu", "f64", first_losses(training_step(workload, gpu = gpu)))
  lapply(list(eager = identity, compiled = vulkgrad::ag_compile), function(prepare) {
    step <- with_defaults(vulkgrad::ag_default_device(), dtype, training_step(workload, prepare))
    new_job(step, first_losses(step), exact, dtype)
  })
}

product_jobs <- function(dtype) {
  side <- if (on_gpu()) 4096 else 1024
  a <- vulkgrad::ag_randn(c(side, side), dtype = dtype)
  b <- vulkgrad::ag_randn(c(side, side), dtype = dtype)
  forms <- list(NN = list(a, b), NT = list(a, t(b)), TN = list(t(a), b), TT = list(t(a), t(b)))
  lapply(forms, function(factors) {
    run <- function() vulkgrad::ag_matmul(factors[[1]], factors[[2]])
    picked <- sample(side, 64)
    exact <- factors[[1]][picked, ]$data %*% factors[[2]][, picked]$data
    new_job(run, run()[picked, picked]$data, exact, dtype)
  })
}

# Passes over a square of f32, whose speed is the memory's.
memory_jobs <- function() {
  side <- if (on_gpu()) 8192 else 2048
  a <- vulkgrad::ag_rand(c(side, side))
  b <- vulkgrad::ag_rand(c(side, side))
  picked <- sample(side, 64)
  corner <- a[, picked]$data
  list(
    add = new_job(function() a + b, (a + b)[, picked]$data, corner + b[, picked]$data, "f32"),
    softmax = new_job(
      function() vulkgrad::ag_softmax(a),
      vulkgrad::ag_softmax(a)[, picked]$data,
      proportions(exp(corner), 2),
      "f32"
    ),
    sum = new_job(function() sum(a), as.numeric(sum(a)), sum(a$data), "f32")
  )
}

# Causal, forward, in f16: four samples of 16 heads of 4096 positions, 64 wide.
attention_jobs <- function() {
  inputs <- replicate(3, vulkgrad::ag_randn(c(64, 4096, 16, 4), dtype = "f16"))
  attend <- function(inputs) {
    vulkgrad::ag_attention(inputs[[1]], inputs[[2]], inputs[[3]], causal = TRUE)
  }
  exact <- attend(lapply(inputs, function(x) vulkgrad::ag_tensor(x[, , 16, 4], "cpu", "f64")))
  list(
    forward = new_job(function() attend(inputs), attend(inputs)[, , 16, 4]$data, exact$data, "f16")
  )
}

# From an R array to an R array, for one sample and for 4096.
serving_jobs <- function(workload) {
  set.seed(1)
  net <- nets[[workload]](on_gpu())
  shape <- utils::head(dim(net$x), -1)
  engine <- vulkgrad::ag_inference(net$model, shape, batch_size = 1024)
  exact <- vulkgrad::ag_inference(net$model, shape, dtype = "f64", device = "cpu")
  lapply(c("batch-1" = 1, "batch-4096" = 4096), function(count) {
    x <- array(rnorm(prod(shape) * count), c(shape, count))
    new_job(function() predict(engine, x), predict(engine, x), predict(exact, x), "f32")
  })
}

all_workloads <- function() {
  c(
    names(nets),
    "serve-mlp",
    "serve-cnn",
    "memory",
    "product-f32",
    if (on_gpu()) c("product-f16", "product-bf16", "attention")
  )
}

jobs_of <- function(workload) {
  if (workload %in% names(nets)) {
    training_jobs(workload)
  } else if (startsWith(workload, "serve-")) {
    serving_jobs(sub("serve-", "", workload))
  } else if (workload == "memory") {
    memory_jobs()
  } else if (workload == "attention") {
    attention_jobs()
  } else {
    product_jobs(sub("product-", "", workload))
  }
}
