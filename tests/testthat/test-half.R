only_halves <- half_placements[half_placements != "f32"]
gpu_halves <- only_halves[names(only_halves) == "gpu"]

# Every finite value that the dtype holds, from zero up.
all_halves <- function(dtype) {
  digits <- c(f16 = 10, bf16 = 7)[[dtype]]
  # A GPU may flush what is subnormal in f32.
  exponents <- if (dtype == "f16") -14:15 else -126:127
  normal <- outer(2^digits + seq_len(2^digits) - 1, 2^(exponents - digits))
  c(if (dtype == "f16") 0:1023 * 2^-24, normal)
}

test_devices(
  "rounding is to the nearest half, and ties go to the even one",
  placements = only_halves,
  {
    values <- all_halves(dtype)
    low <- values[-length(values)]
    high <- values[-1]
    even <- ifelse(seq_along(low) %% 2 == 1, low, high)
    given <- c(values, low + (high - low) * rep(c(0.49, 0.5, 0.51), each = length(low)))
    expected <- c(values, low, even, high)
    for (sign in c(1, -1)) {
      expect_identical(
        c(ag_cast(ag_tensor(sign * given, dtype = "f32"), dtype)$data),
        sign * expected
      )
    }
    expect_identical(c(ag_cast(ag_tensor(values), "f32")$data), values)
    beyond <- ag_tensor(c(NaN, Inf, -Inf, 65519, 65520), dtype = "f32")
    expect_close(
      ag_cast(beyond, dtype),
      c(NaN, Inf, -Inf, if (dtype == "f16") c(65504, Inf) else c(65536, 65536)),
      0
    )
    expect_close(ag_tensor(c(1L, NA)), c(1, NaN))
  }
)

test_devices("halves take two bytes an element", placements = only_halves, {
  ag_empty_cache()
  before <- ag_memory_stats()$used
  x <- ag_zeros(c(1024, 64))
  expect_identical(ag_memory_stats()$used - before, 2 * length(x))
})

test_devices("sums of halves are taken in f32", placements = only_halves, {
  column <- c(rep(16, 2048), rep(-16, 2047), 0)
  expect_close(ag_matmul(ag_tensor(matrix(16, 1, 4096)), column), 256, 0)
  expect_close(
    ag_matmul(ag_tensor(matrix(16, 24, 4096)), matrix(column, 4096, 24)),
    rep(256, 576),
    0
  )
  expect_close(mean(ag_ones(c(300, 300))), 1, 0)
  expect_close(ag_logsumexp(ag_zeros(70000)), log(70000), precisions[[dtype]])
  loss <- ag_mse_loss(ag_tensor(c(512, 0)), c(0, 0.001))
  expect_identical(loss$dtype, "f32")
  expect_close(loss, (512^2 + 1e-6) / 2)
})

test_devices("bf16 has the range of f32", {
  expect_close(ag_tensor(1e10, dtype = "bf16") * 1e10, 1e20, 0.01)
})

test_devices(
  "misaligned views of halves are read and written apart from their neighbours",
  placements = only_halves,
  {
    x <- ag_tensor(1:5)
    expect_close(x[2:4] * 2, c(4, 6, 8), 0)
    expect_close(rbind(x[2:4], x[5], x[1:3]), c(2:5, 1:3), 0)
    m <- matrix(1:35, 5)
    expect_close(rbind(ag_tensor(m)[2:4, ], t(ag_tensor(t(m))[, c(5, 1)])), m[c(2:5, 1), ], 0)
    doubled <- ag_compile(function(x) x * 2)
    for (first in c(1, 2, 3)) {
      expect_close(doubled(x[first + 0:2]), 2 * (first + 0:2), 0)
    }
  }
)

test_devices(
  "products of halves are right in every form, at any alignment",
  placements = only_halves,
  {
    sizes <- list(c(40, 72, 1040), c(67, 45, 701), c(12, 200, 900))
    if (device == "gpu" && has_real_gpu) {
      sizes <- c(sizes, list(c(1536, 1544, 72), c(1531, 1543, 37), c(256, 256, 16384)))
    }
    for (size in sizes) {
      # Small whole numbers, so that the only error is the last rounding.
      a <- matrix(sample(-3:3, size[[1]] * size[[3]], TRUE), size[[1]])
      b <- matrix(sample(-3:3, size[[3]] * size[[2]], TRUE), size[[3]])
      expected <- ag_tensor(a %*% b)$data
      for (left in list(ag_tensor(a), t(ag_tensor(t(a))))) {
        for (right in list(ag_tensor(b), t(ag_tensor(t(b))))) {
          expect_identical(ag_matmul(left, right)$data, expected)
        }
      }
    }
  }
)

test_devices("a long product of halves in many tiles is right", placements = gpu_halves, {
  paths <- ag_device_info()$fast_paths
  skip_if_not(paths$on[paths$name == paste0("tensor_cores_", dtype)], "no tensor cores")
  size <- if (has_real_gpu) c(2043, 2037, 1061) else c(1021, 1019, 1029)
  a <- ag_tensor(matrix(sample(-3:3, size[[1]] * size[[3]], TRUE), size[[1]]))
  b <- ag_tensor(matrix(sample(-3:3, size[[3]] * size[[2]], TRUE), size[[3]]))
  expected <- ag_tensor(ag_matmul(ag_tensor(a, "cpu", "f32"), ag_tensor(b, "cpu", "f32"))$data)$data
  expect_identical(ag_matmul(a, b)$data, expected)
  if (has_real_gpu) {
    expect_identical(ag_matmul(t(b), t(a))$data, t(expected))
    expect_identical(ag_matmul(t(ag_tensor(t(a$data))), b)$data, expected)
    expect_identical(ag_matmul(a, t(ag_tensor(t(b$data))))$data, expected)
  }
})

test_devices(
  "what lies beside an odd operand stays out of a product, in a plan too",
  placements = only_halves,
  {
    framed <- ag_tensor(cbind(rbind(matrix(1, 131, 133), matrix(NaN, 5, 133)), Inf))
    chain <- function(x) {
      inner <- x[1:131, 1:133]
      shifted <- x[2:130, 1:133]
      square <- ag_matmul(t(inner), inner) + ag_matmul(t(shifted), shifted)
      ag_matmul(square / 260, ag_ones(c(133, 61, 2)))
    }
    compiled <- ag_compile(chain)
    for (run in list(chain, compiled, compiled)) {
      ag_free(ag_zeros(c(136, 133)) + NaN)
      expect_identical(run(framed)$data, array(133, c(133, 61, 2)))
    }
  }
)

test_devices(
  "a large dense layer of halves has its bias and activation, batched or not",
  placements = only_halves,
  {
    check_large_case(
      op_case(
        function(x, w, b) with_fields(ag_linear(136, 72, "tanh"), W = w, b = b)$forward(x),
        list(normal(136, 75, 3), normal(72, 136) / 16, normal(72, 1))
      ),
      "dense"
    )
    check_large_case(op_case(ag_bmm, list(normal(40, 130, 9), normal(130, 50, 9))), "batch")
  }
)

test_devices("dtypes promote, and the two halves together give f32", {
  of <- function(dtype) ag_tensor(1 + 2^-7, dtype = dtype)
  expect_identical((of("f16") * 2 + matrix(1))$dtype, "f16")
  expect_identical(ag_matmul(of("bf16"), of("f32"))$dtype, "f32")
  mixed <- of("f16") * of("bf16")
  expect_identical(mixed$dtype, "f32")
  expect_close(mixed, (1 + 2^-7)^2, 0)
})

test_devices(
  "a parameter of halves keeps an f32 master, gradient and moments",
  placements = only_halves,
  {
    w <- ag_param(c(1, 1 + 2^-12))
    expect_identical(w$dtype, dtype)
    expect_identical(c(w$data), c(1, 1 + 2^-12))
    expect_identical(c((w + 0)$data), c(1, 1))
    optimizer <- optimizer_sgd(list(w), lr = 2^-14)
    for (i in 1:128) {
      optimizer$step(backward(with_grad_tape(sum(w))))
    }
    expect_identical(c(w$grad), c(128, 128))
    expect_identical(c(w$data), c(1, 1 + 2^-12) - 2^-7)
    expect_identical(c((w + 0)$data), rep(1 - 2^-7, 2))
    w[1] <- 3 + 2^-12
    restored <- unserialize(serialize(ag_to_device(w, "cpu"), NULL))
    expect_identical(c(restored$data), c(3 + 2^-12, 1 + 2^-12 - 2^-7))
    expect_identical(c((restored + 0)$data), c(3, 1 - 2^-7))
    weight <- ag_param(1)
    backward(with_grad_tape(sum(ag_matmul(weight, ag_ones(c(1, 2049))))))
    expect_identical(c(weight$grad), 2049)
  }
)

f16_placements <- c(cpu = "f16", gpu = "f16")

test_devices("loss scaling keeps gradients that f16 would lose", placements = f16_placements, {
  w <- ag_param(1)
  tiny <- function() backward(with_grad_tape(ag_mse_loss(w * 3, 2) * 1e-9))[[as.character(w$id)]]
  expect_identical(c(tiny()), 0)
  optimizer <- optimizer_sgd(list(w), lr = 0)
  for (i in 1:10) {
    optimizer$step(backward(with_grad_tape(ag_mse_loss(w * 3, 2) * 1e-9)))
  }
  expect_close(tiny(), 6e-9, 1e-3)
})

test_devices(
  "a step that overflows changes nothing, with no read, and training goes on",
  placements = f16_placements,
  {
    scenario <- function(prepare) {
      model <- small_net()
      optimizer <- optimizer_adam(model$parameters(), lr = 0.01)
      step <- prepare(function(x, y) {
        grads <- backward(with_grad_tape(ag_mse_loss(model$forward(x), y)))
        optimizer$step(grads)
        optimizer$zero_grad()
      })
      x <- ag_tensor(normal(3, 6))
      target <- function(size) ag_tensor(size * normal(2, 6), dtype = "f32")
      step(x, target(1))
      before <- weights_of(model)
      ag_perf_stats(reset = TRUE)
      step(x, target(1e6))
      expect_identical(ag_perf_stats()$bytes_from_device, 0)
      expect_identical(weights_of(model), before)
      for (i in 1:6) {
        step(x, target(1e4))
      }
      after <- weights_of(model)
      expect_true(all(is.finite(unlist(after))) && !identical(after, before))
      after
    }
    expect_identical(expect_equals_eager(scenario)$replays, 7)
  }
)

test_devices("fused chains of halves round where the separate ops do", placements = only_halves, {
  plans <- expect_equals_eager(function(prepare) {
    model <- ag_sequential(
      ag_linear(3, 5, "gelu"),
      ag_dropout(0.3),
      ag_batch_norm(5),
      ag_linear(5, 2)
    )
    optimizer <- optimizer_adamw(model$parameters(), lr = 0.01)
    step <- prepare(function(x, y) {
      loss <- with_grad_tape(mean((exp(model$forward(x) / 3) * 1.1 - y)^2))
      grads <- backward(loss)
      clip_grad_norm(model$parameters(), grads, 0.1)
      optimizer$step(grads)
      optimizer$zero_grad()
      loss
    })
    list(steps(step, 4), weights_of(model))
  })
  expect_lt(plans$kernels, plans$recorded)
})

test_devices(
  "random halves are those of f32, rounded, and dropout's mask is the same",
  placements = only_halves,
  {
    seeded <- function(fn, dtype) withr::with_seed(2, fn(c(50, 100), dtype = dtype))
    expect_identical(seeded(ag_randn, dtype)$data, ag_cast(seeded(ag_randn, "f32"), dtype)$data)
    expect_lt(max(seeded(ag_rand, dtype)$data), 1)
    kept <- function(dim, dtype) ag_dropout(0.3)$forward(ag_ones(dim, dtype = dtype)) > 0
    expect_identical(seeded(kept, dtype)$data, seeded(kept, "f32")$data)
  }
)

test_devices(
  "ids that halves would round are refused, and a loader keeps them exact",
  placements = only_halves,
  {
    layer <- ag_embedding(3000, 2)
    expect_refusal(layer$forward(ag_tensor(2999)), "type", "i32")
    expect_refusal(ag_embedding(5, 2)$forward(ag_tensor(1.5)), "index", "holds 1.5")
    batch <- ag_dataloader(c(2999, 2049), batch_size = 2, shuffle = FALSE)$next_batch()
    expect_close(layer$forward(batch$x), layer$weight$data[, c(3000, 2050)], precisions[[dtype]])
  }
)

test_that("the device says whether it has tensor cores, and if not, why", {
  skip_without_gpu()
  local_defaults("gpu")
  paths <- ag_device_info()$fast_paths
  wanted <- paste0(c("tensor_cores_", "tensor_core_attention_"), rep(c("f16", "bf16"), each = 2))
  cores <- paths[match(wanted, paths$name), ]
  expect_identical(is.na(cores$reason), cores$on)
  expect_true(all(cores$on[1:2]) || !nzchar(Sys.getenv("VULKGRAD_TEST_NEEDS_TENSOR_CORES")))
})
