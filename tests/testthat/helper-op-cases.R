# The table of op cases. `op` runs on tensors and `reference` on R arrays; without a reference, the
# same code runs on both. Every input is differentiated unless `gradient` is FALSE.
op_case <- function(op, inputs, reference = op, gradient = TRUE) {
  list(op = op, inputs = inputs, reference = reference, gradient = gradient)
}

unary_cases <- function() {
  wide <- list(rounded(3 * normal(37, 3)))
  positive <- list(rounded(exp(2 * normal(37, 3))))
  list(
    op_case(function(x) ag_scale(x, -2.5), wide, function(x) -2.5 * x),
    op_case(function(x) ag_pow(x, 2), wide, function(x) x^2),
    op_case(function(x) ag_pow(x, 3), wide, function(x) x^3),
    op_case(function(x) ag_pow(x, -0.7), positive, function(x) x^-0.7),
    op_case(function(x) ag_clamp(x, -1, 2), wide, function(x) pmin(pmax(x, -1), 2)),
    op_case(function(x) ag_exp(x), wide, exp),
    op_case(function(x) ag_log(x), positive, log),
    op_case(function(x) ag_sqrt(x), positive, sqrt),
    op_case(function(x) ag_abs(x), wide, abs),
    op_case(function(x) ag_relu(x), wide, function(x) pmax(x, 0)),
    op_case(function(x) ag_sigmoid(x), wide, stats::plogis),
    op_case(function(x) ag_tanh(x), wide, tanh),
    op_case(function(x) ag_leaky_relu(x, 0.2), wide, function(x) ifelse(x > 0, x, 0.2 * x)),
    op_case(function(x) ag_gelu(x), wide, function(x) x * stats::pnorm(x)),
    op_case(function(x) ag_gelu(x, TRUE), wide, function(x) {
      x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2
    }),
    op_case(function(x) ag_silu(x), wide, function(x) x * stats::plogis(x)),
    op_case(function(x) ag_softplus(x), wide, function(x) log1p(exp(x))),
    op_case(function(x) -x + (+x) * 3, wide),
    op_case(function(x) exp(x) * abs(x), wide),
    op_case(function(x) expm1(x / 4), wide),
    op_case(function(x) log1p(x), positive),
    op_case(function(x) log(x, 3) + log2(x) + log10(x) + sqrt(x), positive),
    op_case(function(x) sin(x), wide),
    op_case(function(x) cos(x), wide),
    op_case(function(x) tanh(x) * sign(x), wide),
    op_case(function(x) lgamma(x), positive),
    op_case(function(x) lgamma(x), list(between(-4.9, -4.1, 9, 1) + 0:8 %/% 2)),
    op_case(
      function(x) ag_cast(x, ag_default_dtype()) * ag_detach(x),
      wide,
      function(x) x^2,
      gradient = FALSE
    )
  )
}

binary_cases <- function() {
  shapes <- list(
    list(c(33, 5), c(33, 5)),
    list(c(7, 1), c(7, 9)),
    list(c(4, 3, 2), c(1, 3)),
    list(c(2, 1, 3, 1, 2, 1), c(1, 3, 1, 2, 1, 2))
  )
  each_shape <- lapply(shapes, function(shape) {
    pair <- list(normal(shape[[1]]), between(0.5, 2, shape[[2]]))
    list(
      op_case(function(a, b) ag_add(a, b), pair, broadcasting(`+`)),
      op_case(function(a, b) ag_sub(a, b), pair, broadcasting(`-`)),
      op_case(function(a, b) ag_mul(a, b), pair, broadcasting(`*`)),
      op_case(function(a, b) ag_div(a, b), pair, broadcasting(`/`)),
      op_case(
        function(a, b) ag_where(a > 0, a, b),
        pair,
        broadcasting(function(a, b) ifelse(a > 0, a, b))
      )
    )
  })
  pair <- list(between(0.1, 3, 9, 5), between(0.1, 3, 9, 5))
  whole <- list(round(normal(9, 5)), round(normal(9, 5)))
  c(
    do.call(c, each_shape),
    list(
      op_case(function(a, b) ag_maximum(a, b), pair, pmax),
      op_case(function(a, b) ag_minimum(a, b), pair, pmin),
      op_case(function(a, b) a^b + 2^a - 1 / b, pair),
      op_case(function(a, b) ag_scale(a, b), pair, `*`),
      op_case(function(a, b) ag_clamp(a, b - 0.5, b + 0.5), pair, function(a, b) {
        pmin(pmax(a, b - 0.5), b + 0.5)
      }),
      op_case(
        function(a, b) (a == b) + 2 * (a != b) + 4 * (a < b) + 8 * (a <= b),
        whole,
        gradient = FALSE
      ),
      op_case(
        function(a, b) (a > b) + 2 * (a >= b) + 4 * (a & b) + 8 * (a | b) + 16 * !a,
        whole,
        gradient = FALSE
      ),
      op_case(function(a) is.na(a), list(matrix(c(1, NaN, Inf, NA))), gradient = FALSE)
    )
  )
}

product_cases <- function() {
  sizes <- list(c(1, 1, 1), c(3, 33, 5), c(67, 19, 1), c(1, 40, 9), c(16, 32, 24), c(70, 130, 37))
  each_size <- lapply(sizes, function(s) {
    list(
      op_case(function(a, b) ag_matmul(a, b), list(normal(s[1:2]), normal(s[2:3])), `%*%`),
      op_case(
        function(a, b) ag_matmul(t(a), t(b)),
        list(normal(s[2:1]), normal(s[3:2])),
        function(a, b) t(b %*% a)
      )
    )
  })
  c(
    do.call(c, each_size),
    list(
      op_case(function(a, b) ag_bmm(a, b), list(normal(5, 3, 4), normal(3, 6, 4)), batched_product),
      op_case(
        function(a, b) ag_matmul(a, b),
        list(normal(5, 3), normal(3, 6, 2, 3)),
        batched_product
      ),
      op_case(function(a, b) ag_matmul(a, b), list(normal(5, 3, 2), normal(3, 6)), batched_product),
      op_case(
        function(a, b) ag_matmul(a, b),
        list(normal(2, 3, 2, 1, 2, 1), normal(3, 2, 1, 3, 1, 2)),
        batched_product
      ),
      op_case(
        function(a, b) ag_matmul(aperm(a), b),
        list(normal(2, 3, 5), normal(3, 4, 2)),
        function(a, b) batched_product(aperm(a), b)
      )
    )
  )
}

reduction_cases <- function() {
  cube <- list(normal(7, 33, 5))
  each_axes <- lapply(list(1, 2, 3, 1:2, c(1, 3)), function(along) {
    by <- function(fn) function(x) reduce_along(x, along, fn)
    list(
      op_case(function(x) ag_sum(x, along = along), cube, by(sum)),
      op_case(function(x) ag_mean(x, dim = setdiff(1:3, along)), cube, by(mean)),
      op_case(function(x) ag_max(x, along = along), cube, by(max)),
      op_case(function(x) ag_min(x, along = along), cube, by(min)),
      op_case(function(x) ag_logsumexp(x, along = along), cube, by(log_sum_exp))
    )
  })
  each_axis <- lapply(1:3, function(along) {
    list(
      op_case(function(x) ag_softmax(x, along), cube, function(x) exp(log_softmax_along(x, along))),
      op_case(function(x) ag_log_softmax(x, along), cube, function(x) log_softmax_along(x, along)),
      op_case(
        function(x) ag_argmax(x, along),
        cube,
        function(x) reduce_along(x, along, which.max),
        gradient = FALSE
      )
    )
  })
  long <- list(between(0, 1, 1501, 2))
  c(
    do.call(c, c(each_axes, each_axis)),
    list(
      op_case(function(x) sum(x) + mean(x) * max(x, 0.5) - min(x), long),
      op_case(function(x) ag_sum(t(x), 1), long, function(x) matrix(colSums(x))),
      op_case(function(x) ag_softmax(x), long, function(x) exp(log_softmax_along(x))),
      op_case(function(x) ag_logsumexp(x), cube, log_sum_exp)
    )
  )
}

shape_cases <- function() {
  cube <- list(normal(5, 6, 3))
  table <- list(normal(5, 7))
  pair <- list(normal(5, 7), normal(2, 3))
  replacing <- function(...) function(x, v) `[<-`(x, ..., value = v)
  list(
    op_case(function(x) ag_reshape(x, 9, -1), cube, function(x) matrix(x, 9)),
    op_case(function(x) ag_reshape(t(x), c(5, 1, 7)), table, function(x) array(t(x), c(5, 1, 7))),
    op_case(function(x) ag_transpose(x), cube, function(x) aperm(x, c(2, 1, 3))),
    op_case(function(x) ag_permute(x, c(3, 1, 2)), cube, function(x) aperm(x, c(3, 1, 2))),
    op_case(function(x) aperm(x) * 2, list(normal(2, 3, 2, 3, 2, 3))),
    op_case(function(x) ag_cat(list(x, 2 * x), 3), table, function(x) {
      array(c(x, 2 * x), c(5, 7, 2))
    }),
    op_case(function(x, y) rbind(x[, 1:3], y, 7), pair, function(x, y) {
      unname(rbind(x[, 1:3], y, 7))
    }),
    op_case(function(x, y) cbind(t(y), x[1:3, ], 1:3), pair),
    op_case(function(x) x[2:4, -1, , drop = FALSE], cube),
    op_case(function(x) x[c(5, 1, 1), c(TRUE, FALSE), 3, drop = FALSE], cube),
    op_case(function(x) x[c(35, 2, 2)], table),
    op_case(function(x) x[cbind(c(1, 5), c(7, 2))], table),
    op_case(function(x) x[, ag_tensor(c(7, 1, 7), dtype = "i32")], table, function(x) {
      x[, c(7, 1, 7)]
    }),
    op_case(replacing(2:3, c(7, 1, 4)), pair),
    op_case(replacing(c(4, 4), c(1, 2, 1)), pair),
    op_case(replacing(c(1, 35, 9, 8, 9, 3)), pair),
    op_case(function(x, v) `[<-`(x, -1, , value = v), list(normal(5, 7), normal(1, 1))),
    op_case(
      function(x, v) `[<-`(x, ag_tensor(c(4, 4), dtype = "i32"), 1:3, value = v),
      pair,
      replacing(c(4, 4), 1:3)
    )
  )
}

loss_cases <- function() {
  pair <- list(normal(3, 11), normal(3, 11))
  soft <- list(rounded(3 * normal(5, 9)), between(0, 0.4, 5, 9))
  ids <- c(1, 5, 3, 3, 2, 4, 1, 5, 2)
  weights <- c(0.5, 2, 1, 3, 0.25)
  huber <- function(d) ifelse(abs(d) < 0.7, d^2 / 2, 0.7 * (abs(d) - 0.35))
  list(
    op_case(function(p, t) ag_mse_loss(p, t), pair, function(p, t) mean((p - t)^2)),
    op_case(function(p, t) ag_mse_loss(p, t, "none"), pair, function(p, t) (p - t)^2),
    op_case(function(p) ag_mse_loss(p, 1:4), list(normal(1, 4)), function(p) mean((p - 1:4)^2)),
    op_case(function(p, t) ag_l1_loss(p, t, "sum"), pair, function(p, t) sum(abs(p - t))),
    op_case(function(p, t) ag_huber_loss(p, t, 0.7), pair, function(p, t) mean(huber(p - t))),
    op_case(function(x, t) ag_bce_with_logits_loss(x, t), soft, function(x, t) {
      -mean(t * stats::plogis(x, log.p = TRUE) + (1 - t) * stats::plogis(-x, log.p = TRUE))
    }),
    op_case(
      function(p, t) ag_cross_entropy_loss(p, t),
      list(between(0.1, 0.9, 5, 9), soft[[2]]),
      function(p, t) -sum(t * log(p)) / 9
    ),
    op_case(function(x, t) ag_softmax_cross_entropy_loss(x, t), soft, function(x, t) {
      -sum(t * log_softmax_along(x)) / 9
    }),
    op_case(
      function(x, t) ag_softmax_cross_entropy_loss(x, t, weights = weights),
      soft,
      function(x, t) -sum(weights * t * log_softmax_along(x)) / 9
    ),
    op_case(function(x) ag_softmax_cross_entropy_loss(x, ids - 1), soft[1], function(x) {
      mean(class_losses(x, ids))
    }),
    op_case(
      function(x) ag_softmax_cross_entropy_loss(x, factor(ids), reduction = "none"),
      soft[1],
      function(x) t(class_losses(x, ids))
    ),
    op_case(
      function(x) {
        ag_softmax_cross_entropy_loss(x, ag_tensor(matrix(ids, 3)), base = 1, reduction = "sum")
      },
      list(normal(37, 3, 3)),
      function(x) sum(class_losses(x, ids))
    ),
    op_case(
      function(x) ag_softmax_cross_entropy_loss(x, ids, 1, weights, ignore = 3),
      soft[1],
      function(x) stats::weighted.mean(class_losses(x, ids), weights[ids] * (ids != 3))
    ),
    op_case(
      function(x) ag_softmax_cross_entropy_loss(x, replace(ids - 1, 2:3, -100), ignore = -100),
      soft[1],
      function(x) mean(class_losses(x, ids)[-(2:3)])
    ),
    op_case(
      function(x, w) ag_softmax_cross_entropy_loss(x, ids, 1, w),
      list(soft[[1]], matrix(weights)),
      function(x, w) stats::weighted.mean(class_losses(x, ids), w[ids])
    )
  )
}

layer_cases <- function() {
  dense <- function(activation, reference) {
    op_case(
      function(x, w, b) with_fields(ag_linear(9, 6, activation), W = w, b = b)$forward(x),
      list(normal(9, 5, 2), normal(6, 9) / 2, normal(6, 1)),
      function(x, w, b) reference(batched_product(w, x) + c(b))
    )
  }
  normalizing <- function(extents, axis) {
    op_case(
      function(x, gamma, beta) with_fields(ag_batch_norm(3), gamma = gamma, beta = beta)$forward(x),
      list(normal(extents), normal(3, 1), normal(3, 1)),
      function(x, gamma, beta) {
        centered <- sweep(x, axis, apply(x, axis, mean))
        sweep(
          sweep(centered, axis, c(gamma) / sqrt(apply(centered^2, axis, mean) + 1e-5), `*`),
          axis,
          c(beta),
          `+`
        )
      }
    )
  }
  ids <- matrix(sample(0:10, 70, replace = TRUE), 10)
  kept <- withr::with_seed(5, ag_rand(c(9, 7), "cpu")$data > 0.25)
  list(
    dense(NULL, identity),
    dense("relu", function(z) pmax(z, 0)),
    dense("sigmoid", stats::plogis),
    dense("tanh", tanh),
    dense("softmax", function(z) exp(log_softmax_along(z))),
    normalizing(c(3, 11), 1),
    normalizing(c(4, 5, 3, 2), 3),
    op_case(
      function(w) with_fields(ag_embedding(12, 5, keep_shape = TRUE), weight = w)$forward(ids),
      list(normal(5, 12)),
      function(w) array(w[, c(ids) + 1], c(5, 10, 7))
    ),
    op_case(
      function(x) withr::with_seed(5, ag_dropout(0.25)$forward(x)),
      list(normal(9, 7)),
      function(x) x * kept / 0.75
    ),
    op_case(
      function(x) withr::with_seed(5, ag_channel_dropout(0.25)$forward(x)),
      list(array(seq(-2, 2, length.out = 126), c(9, 2, 7))),
      function(x) sweep(x, c(1, 3), kept / 0.75, `*`)
    )
  )
}

op_cases <- function() {
  families <- list(
    unary = unary_cases,
    binary = binary_cases,
    math = math_cases,
    distribution = distribution_cases,
    product = product_cases,
    matrix = matrix_cases,
    reduction = reduction_cases,
    shape = shape_cases,
    line = line_cases,
    einsum = einsum_cases,
    loss = loss_cases,
    layer = layer_cases,
    image = image_cases,
    pytorch = torch_op_cases,
    sequence = sequence_cases
  )
  lapply(families, function(make) withr::with_seed(1, make()))
}
