passes <- c(
  dead = 1L,
  clipping = 2L,
  maps = 4L,
  products = 8L,
  in_place = 16L,
  schedule = 32L,
  reuse = 64L,
  scalars = 256L,
  constants = 512L,
  pairs = 1024L,
  norms = 2048L
)

without <- function(skipped, code) {
  state$skipped_passes <- sum(passes[skipped])
  on.exit(state$skipped_passes <- 0L)
  code
}

busy_scenario <- function(prepare) {
  model <- small_net(ag_batch_norm(5), ag_dropout(0.2), ag_linear(5, 5), ag_gelu)
  optimizer <- optimizer_adam(model$parameters(), 0.1)
  step <- prepare(function(x, y) {
    ag_softmax(x)
    loss <- with_grad_tape(ag_huber_loss(model$forward(x), y))
    grads <- backward(loss)
    clip_grad_norm(model$parameters(), grads, 0.1)
    optimizer$step(grads)
    optimizer$zero_grad()
    loss
  })
  list(steps(step), model$parameters(), model$layers[[2]]$running_var)
}

test_devices("no pass changes a result, alone or among the others", {
  full <- expect_equals_eager(busy_scenario)
  bare <- without(names(passes), expect_equals_eager(busy_scenario))
  expect_identical(bare$kernels, bare$recorded)
  lacking <- lapply(stats::setNames(nm = names(passes)), function(pass) {
    without(setdiff(names(passes), pass), expect_equals_eager(busy_scenario))
    without(pass, expect_equals_eager(busy_scenario))
  })
  for (pass in c("dead", "clipping", "maps", "products")) {
    expect_gt(lacking[[pass]]$kernels, full$kernels)
  }
  expect_gt(lacking$reuse$bytes, full$bytes)
  if (device == "gpu") {
    expect_gt(lacking$schedule$stages, full$stages)
    expect_gt(lacking$in_place$bytes, full$bytes)
  }
})

test_devices("a batch norm's gradient takes over that of its activation, with the same bits", {
  scenario <- function(activation, dtype, affine = TRUE) {
    function(prepare) {
      before <- ag_dtype(dtype)
      on.exit(ag_dtype(before))
      norm <- ag_batch_norm(3, affine = affine)
      model <- ag_sequential(ag_conv(2, 3, 3), norm, activation, ag_conv(3, 2, 1))
      x <- ag_tensor(normal(9, 7, 2, 5))
      gradients <- prepare(function(x, y) {
        loss <- with_grad_tape(sum(model$forward(x) * y))
        list(loss, ag_grad(loss, model$parameters()))
      })
      y <- ag_tensor(normal(7, 5, 2, 5))
      lapply(1:3, function(i) gradients(x * i, y))
    }
  }
  for (dtype in c("f32", "bf16")) {
    fused <- expect_equals_eager(scenario(ag_relu, dtype))
    apart <- without("norms", expect_equals_eager(scenario(ag_relu, dtype)))
    expect_identical(apart$kernels - fused$kernels, if (device == "gpu") 1 else 0)
  }
  expect_equals_eager(scenario(ag_relu, "f32", affine = FALSE))
  expect_equals_eager(scenario(ag_silu, "f32"))
  expect_equals_eager(scenario(ag_tanh, "f32"))
})

test_devices("chains, layers and updates each become one kernel", {
  kernels <- function(fn, ...) {
    compiled <- ag_compile(fn)
    compiled(...)
    expect_identical(values_of(compiled(...)), values_of(fn(...)))
    ag_plans(compiled)$kernels
  }
  x <- ag_tensor(normal(4, 6))
  w <- ag_param(normal(3, 4))
  b <- ag_param(normal(3, 1))
  expect_identical(kernels(function(x) tanh(2 * t(x) + 1) / 3, x), 1)
  expect_identical(kernels(function(x) ag_silu(ag_matmul(w, x) + b), x), 1)
  expect_identical(kernels(function(x) ag_silu(ag_matmul(w, x) + b), ag_reshape(x, 4, 3, 2)), 1)
  members <- ag_param(normal(3, 4, 5))
  biases <- ag_param(normal(3, 1, 5))
  for (input in list(x, ag_tensor(normal(4, 7, 5)))) {
    expect_identical(kernels(function(x) ag_relu(ag_matmul(members, x) + biases), input), 1)
  }
  optimizer <- optimizer_adam(list(w, b))
  update <- ag_compile(function() {
    clip_grad_norm(list(w, b), NULL, 1)
    optimizer$step()
    optimizer$zero_grad()
  })
  w$grad <- w$data
  b$grad <- b$data
  update()
  expect_identical(ag_plans(update)$kernels, 2)
})

test_that("on the CPU, a convolution takes the activation that follows it", {
  local_defaults("cpu", "f32")
  withr::local_seed(1)
  x <- ag_tensor(normal(11, 9, 18, 3))
  bias <- ag_tensor(normal(18, 1))
  for (kernel in list(c(1, 1, 18), c(3, 3, 18), c(3, 3, 1), c(2, 5, 6))) {
    w <- ag_tensor(normal(c(kernel, 18)))
    fn <- function(x) {
      ag_clamp(ag_conv2d(x, w, bias, padding = 1, groups = 18 / kernel[[3]]), -0.5, 2)
    }
    compiled <- ag_compile(fn)
    compiled(x)
    expect_identical(values_of(compiled(x)), values_of(fn(x)))
    expect_identical(ag_plans(compiled)$kernels, 1)
  }
})

# A function that applies random ops to a growing pool of square tensors, and returns a few.
random_graph <- function(size) {
  moves <- list(
    function(a, b) a + b,
    function(a, b) a * tanh(b),
    function(a, b) t(a) - 0.5,
    function(a, b) ag_relu(a),
    function(a, b) ag_matmul(tanh(a), ag_softmax(b)),
    function(a, b) a - ag_mean(b, 1),
    function(a, b) a / (1 + sum(b^2)),
    function(a, b) cbind(a[, 1:2], b[, 3:5]),
    function(a, b) ag_reshape(t(a), 25)[25:1] |> ag_reshape(5, 5),
    function(a, b) ag_where(a > b, a, b[2, ] * 2),
    function(a, b) a + ag_rand(c(1, 5))
  )
  script <- lapply(seq_len(size), function(i) {
    list(moves[[sample(length(moves), 1)]], sample(max(1, i - 2):(i + 1), 2, TRUE))
  })
  kept <- sample(size + 2, 3)
  function(x, w) {
    pool <- list(x, w)
    for (line in script) {
      pool <- c(pool, do.call(line[[1]], pool[line[[2]]]))
    }
    list(Reduce(`+`, utils::tail(pool, 3)) + w, lapply(pool[kept], ag_detach))
  }
}

test_devices("random graphs replay as they run", {
  for (trial in seq_len(if (device == "gpu") 6 else 40)) {
    graph <- random_graph(12)
    plans <- expect_equals_eager(function(prepare) {
      w <- ag_param(normal(5, 5))
      optimizer <- optimizer_sgd(list(w), momentum = 0.5)
      step <- prepare(function(x) {
        optimizer$zero_grad()
        optimizer$step(backward(with_grad_tape(mean((outputs <- graph(x, w))[[1]]))))
        outputs
      })
      list(lapply(1:3, function(i) step(ag_tensor(normal(5, 5)))), w, w$grad)
    })
    expect_identical(plans$replays, 2)
  }
})

test_devices("a plan too long for one submission runs whole", {
  x <- ag_tensor(matrix(1, 4096, 2048))
  chain <- ag_compile(function(x) Reduce(function(y, i) y + ag_max(y), 1:8, x)[1:2, 1])
  for (i in 1:2) {
    expect_close(chain(x), c(256, 256))
  }
})

test_devices("large scratch memory lies in a plan's gaps", placements = c(gpu = "f32"), {
  # Each layer's gradient needs its weights turned round, which takes over 8 MiB.
  scenario <- function(prepare) {
    model <- ag_lstm(2, 727, layers = 2)
    gradients <- prepare(function(x) {
      loss <- with_grad_tape(sum(model$forward(x)^2))
      lapply(ag_grad(loss, model$parameters()), function(gradient) sum(gradient^2))
    })
    lapply(1:3, function(i) gradients(ag_tensor(normal(2, 2, 1))))
  }
  expect_equals_eager(scenario)
})
