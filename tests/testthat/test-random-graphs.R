# Each step makes a tensor from `a`, and perhaps `b`, using the random numbers `r`. Values stay near
# 1 and the steps are smooth, so that errors neither grow nor jump.
axis_of <- function(x, r) ceiling(r * length(dim(x)))

along_axis <- function(x, axis, positions) {
  do.call(`[`, c(list(x), replace(rep(list(TRUE), length(dim(x))), axis, list(positions))))
}

# Some elements of `b`, in a shape that broadcasts against `a`.
fitted_to <- function(a, b, r) {
  extents <- ifelse(r[seq_along(dim(a))] < 0.3, 1, dim(a))
  ag_reshape(ag_reshape(b, -1, 1)[rep_len(seq_len(length(b)), prod(extents)), ], extents)
}

graph_steps <- list(
  function(a, b, r) tanh(a),
  function(a, b, r) ag_silu(a) - 0.25,
  function(a, b, r) log1p(a^2),
  function(a, b, r) (a + fitted_to(a, b, r)) / 2,
  function(a, b, r) fitted_to(a, tanh(b), r) * a,
  function(a, b, r) a / (1 + fitted_to(a, b, r)^2),
  function(a, b, r) aperm(a, order(r[seq_along(dim(a))])),
  function(a, b, r) ag_reshape(a, c(dim(a)[[1]], length(a) / dim(a)[[1]])),
  function(a, b, r) {
    axis <- axis_of(a, r[[1]])
    along_axis(a, axis, seq(ceiling(r[[2]] * dim(a)[[axis]] / 2), dim(a)[[axis]]))
  },
  function(a, b, r) {
    along_axis(a, axis_of(a, r[[1]]), ceiling(r[2:5] * dim(a)[[axis_of(a, r[[1]])]]))
  },
  function(a, b, r) if (length(a) < 500) ag_cat(list(a, ag_sigmoid(a)), axis_of(a, r[[1]])) else a,
  function(a, b, r) ag_mean(a, along = axis_of(a, r[[1]])),
  function(a, b, r) ag_softmax(a, axis_of(a, r[[1]])),
  function(a, b, r) ag_logsumexp(a, along = axis_of(a, r[[1]])) / 2,
  function(a, b, r) tanh(ag_matmul(ag_transpose(a), a) / nrow(a))
)

# A function of three tensors that gives a value and their gradients.
random_graph <- function(size) {
  steps <- sample(graph_steps, size, replace = TRUE)
  draws <- replicate(size, runif(8), simplify = FALSE)
  function(inputs) {
    loss <- with_grad_tape({
      values <- inputs
      for (i in seq_len(size)) {
        picked <- ceiling(sqrt(draws[[i]][7:8]) * length(values))
        values <- c(values, steps[[i]](values[[picked[[1]]]], values[[picked[[2]]]], draws[[i]]))
      }
      Reduce(`+`, lapply(values, function(x) mean(widened(x)^2)))
    })
    gradients <- gradients_in(differentiate(loss, FALSE, FALSE), inputs)
    c(values[[length(values)]], loss, lapply(gradients, ag_detach))
  }
}

test_that("random graphs agree across devices and dtypes with f64, and compiled with eager", {
  skip_on_cran()
  withr::local_seed(1)
  for (trial in 1:30) {
    dtype <- c("f32", "f16", "bf16")[[trial %% 3 + 1]]
    graph <- random_graph(8)
    arrays <- replicate(3, simplify = FALSE, {
      extents <- sample(c(1, 2, 3, 5, 8, 9), sample(2:4, 1), replace = TRUE)
      ag_tensor(normal(extents), dtype = dtype)$data
    })
    exact <- values_of(graph(lapply(arrays, ag_param, dtype = "f64")))
    # A software device is slow to compile, so it takes only the first few.
    for (device in c("cpu", if (has_real_gpu || (has_gpu && trial <= 6)) "gpu")) {
      inputs <- lapply(arrays, ag_param, device, dtype)
      eager <- values_of(graph(inputs))
      for (i in seq_along(exact)) {
        label <- sprintf("graph %d on the %s in %s, result %d", trial, device, dtype, i)
        expect_close(
          eager[[i]],
          exact[[i]],
          3 * value_tolerances[[dtype]],
          max(abs(exact[[i]]), 0.01),
          label
        )
      }
      compiled <- ag_compile(function() graph(inputs))
      compiled()
      expect_identical(values_of(compiled()), eager)
      expect_identical(ag_plans(compiled)$replays, 1)
    }
  }
})
