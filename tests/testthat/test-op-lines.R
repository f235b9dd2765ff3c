test_devices("scans match base R across the lengths at which they are cut", {
  for (extents in list(c(1, 1, 1), c(1, 32, 2), c(70, 33, 1), c(3, 1025, 2), c(1, 33000, 1))) {
    x <- between(0.99, 1.01, extents)
    weights <- normal(extents)
    expect_close(ag_cumsum(weights, 2), on_lines(weights, 2, cumsum), 1e-6)
    expect_close(ag_cumprod(x, 2), on_lines(x, 2, cumprod), 1e-6)
    expect_close(ag_cummax(weights, 2), on_lines(weights, 2, cummax), 0)
    expect_close(ag_cummin(weights, 2), on_lines(weights, 2, cummin), 0)
    from_end <- function(x) on_lines(x, 2, function(line) rev(cumsum(rev(line))))
    expect_close(gradient_of(function(x) ag_cumsum(x, 2) * weights, x), from_end(weights))
    expect_close(
      gradient_of(function(x) ag_cumprod(x, 2), x),
      from_end(on_lines(x, 2, cumprod)) / x,
      3e-5
    )
  }
})

test_devices("a long running sum keeps its digits", {
  x <- rounded(rep(0.1, 2^20 + 7))
  expect_close(ag_cumsum(x), matrix(cumsum(x)), 1e-7)
})

test_devices("scans treat NaN, infinities and extreme factors as R does", {
  scans <- list(cumsum = ag_cumsum, cumprod = ag_cumprod, cummax = ag_cummax, cummin = ag_cummin)
  for (odd in list(NaN, Inf, c(Inf, -Inf), c(0, Inf))) {
    x <- c(rep(1, 40), odd, rep(-1, 40))
    for (name in names(scans)) {
      expect_close(scans[[name]](x), matrix(get(name)(x)), label = name)
    }
  }
  expect_close(ag_cumprod(c(0, rep(1e30, 99))), matrix(0, 100))
  expect_identical(as.numeric(ag_prod(rep(c(2^-100, 2^100), each = 40))), 1)
})

test_devices("products have exact first and second derivatives at zeros", {
  for (values in list(c(2, 0, 3, 5), c(0, 2, 0, 5), c(0, 0, 0, 5))) {
    x <- ag_param(values)
    with_grad_tape({
      slope <- ag_grad(ag_prod(x), x, create_graph = TRUE)
      expect_identical(c(slope$data), vapply(1:4, function(i) prod(values[-i]), 0))
      expect_identical(
        as.numeric(ag_grad(slope[1], x)),
        c(0, vapply(2:4, function(i) prod(values[-c(1, i)]), 0))
      )
    })
  }
})

test_devices("sorting is stable with NaN last, at any length", {
  pool <- c(-Inf, -2, -0, 0, 1:20 / 4, Inf, NaN)
  for (extents in list(c(2, 1, 2), c(3, 32, 1), c(2, 49, 3), c(1, 64, 1), c(2, 4099, 2))) {
    x <- array(sample(pool, prod(extents), replace = TRUE), extents)
    for (decreasing in c(FALSE, TRUE)) {
      expected <- on_lines(x, 2, function(line) order(line, decreasing = decreasing))
      expect_identical(as.integer(ag_argsort(x, 2, decreasing)), c(expected))
    }
    expect_close(ag_sort(x, 2), on_lines(x, 2, function(line) sort(line, na.last = TRUE)), 0)
  }
  x <- ag_tensor(matrix(c(2, NaN, 1, 3), 2))
  for (na_last in c(TRUE, FALSE, NA)) {
    expect_close(sort(x, na.last = na_last), matrix(sort(x$data, na.last = na_last)))
  }
})

test_devices("top-k breaks ties by position, and does not hide NaN", {
  x <- c(1, 3, NaN, 3, 1)
  expect_identical(as.integer(ag_topk(x, 3)$indices), c(3L, 2L, 4L))
  expect_identical(as.integer(ag_topk(x, 3, largest = FALSE)$indices), c(1L, 5L, 2L))
  expect_identical(dim(ag_topk(x, 0)$values), 0:1)
  expect_refusal(ag_topk(x, 6), "value", "from 0 to 5")
})

test_devices("i32 tensors stay exact", {
  values <- c(.Machine$integer.max - sample(40L), -.Machine$integer.max + sample(40L), 0L)
  x <- ag_tensor(values, dtype = "i32")
  expect_identical(as.integer(ag_sort(x)), sort(values))
  expect_identical(as.integer(ag_cummax(x)), cummax(values))
  expect_identical(as.integer(ag_gather(x, ag_argsort(x))), sort(values))
  expect_identical(as.integer(ag_pad(x, 1, 0, 16777217)), c(16777217L, values))
})

test_devices("positions are exact past 2^24 elements", {
  skip_on_cran()
  zeros <- ag_zeros(c(2^23 + 2, 2))
  index <- matrix(2^23 + c(1, 2, 1, 1), 2)
  sums <- ag_scatter_add(zeros, index, matrix(1:4, 2))
  expect_close(ag_gather(sums, matrix(2^23 + 0:2, 3, 2)), cbind(c(0, 1, 2), c(0, 7, 0)))
})

test_devices("empty tensors pass through, with their gradients", {
  x <- matrix(0, 0, 3)
  for (fn in list(ag_cumsum, ag_cumprod, ag_cummax, ag_sort)) {
    for (along in 1:2) {
      expect_identical(dim(gradient_of(function(x) fn(x, along), x)), dim(x))
    }
  }
  expect_close(ag_prod(x, along = 1), matrix(1, 1, 3))
  expect_identical(dim(ag_prod(x, along = 2)), 0:1)
  expect_close(ag_scatter_add(diag(3), x, x), diag(3))
  expect_close(ag_pad(x, 1, 1, 7), matrix(7, 2, 3))
  expect_close(ag_einsum("ki,kj", x, x), matrix(0, 3, 3))
})

test_devices("a single value that fills many places gets all their gradients", {
  expect_close(gradient_of(function(value) ag_pad(diag(2), c(1, 1), 0, value), 7), matrix(5))
  expect_close(gradient_of(function(src) ag_scatter_add(diag(2), c(1, 1, 2), src), 7), matrix(6))
})

test_devices("bad positions and margins are refused", {
  x <- ag_ones(c(3, 2))
  for (index in list(0, 4, 1.5, NA_real_, matrix(4), ag_tensor(4, dtype = "i32"))) {
    expect_refusal(ag_gather(x, index), "index")
    expect_refusal(ag_scatter_add(x, index, 1), "index")
  }
  expect_refusal(ag_gather(x, TRUE), "type")
  expect_refusal(ag_gather(x, matrix(1, 1, 3)), "shape", "1 x 3")
  expect_refusal(ag_scatter_add(x, matrix(1, 2, 2), 1:2), "shape", "2 x 2")
  expect_refusal(ag_pad(x, 3, 0, mode = "reflect"), "shape", "too few")
  expect_refusal(ag_pad(x, c(1, 1, 1), 0), "value", "before")
})

test_devices("compiled ops along a dimension give the bits of eager ones", {
  expect_equals_eager(function(prepare) {
    w <- ag_param(normal(40, 3))
    step <- prepare(function(x, index, rows) {
      loss <- with_grad_tape({
        picked <- ag_gather(ag_sort(ag_cumprod(x * w)), index)
        added <- ag_scatter_add(ag_cummax(w), index, picked) + ag_cumsum(w)
        ag_einsum("ij,ik->", ag_pad(ag_gather(added, rows), 1, 0), ag_topk(added, 3)$values)
      })
      list(loss, ag_grad(loss, w))
    })
    lapply(1:3, function(i) step(normal(40, 3), matrix(sample(40, 6), 2), sample(40, 2)))
  })
})

test_that("random equations match a sum over all their letters", {
  withr::local_seed(1)
  local_defaults("cpu", "f64")
  for (trial in 1:80) {
    extents <- setNames(sample(c(1, 2, 2, 2, 3), 8, replace = TRUE), letters[1:8])
    inputs <- replicate(sample(4, 1), sample(letters[1:8], sample(5, 1), TRUE), simplify = FALSE)
    used <- unique(unlist(inputs))
    output <- paste(sample(used, sample(0:min(6, length(used)), 1)), collapse = "")
    operands <- lapply(inputs, function(l) normal(unname(c(extents[l], if (length(l) == 1) 1))))
    inputs <- vapply(inputs, paste, "", collapse = "")
    equation <- paste(toString(inputs), "->", output)
    expected <- einsum_reference(inputs, output, operands)
    expect_close(do.call(ag_einsum, c(equation, operands)), expected, 1e-11, label = equation)
  }
  operands <- list(normal(rep(2, 5)), normal(rep(2, 5)), normal(rep(2, 5)), normal(rep(2, 5)))
  inputs <- c("abcdx", "xefgh", "aebfy", "cgdhy")
  expect_close(
    do.call(ag_einsum, c(toString(inputs), operands)),
    einsum_reference(inputs, "", operands)
  )
})

test_that("ag_einsum() reads its notation, and multiplies the cheapest pair first", {
  withr::local_seed(1)
  a <- normal(3, 4)
  expect_close(ag_einsum("ji", a), t(a))
  expect_close(ag_einsum("ij,ji->j", a, t(a) + 1), matrix(colSums(a * (a + 1))))
  expect_close(ag_einsum(",i", 2, 1:3), matrix(2 * 1:3))
  expect_close(ag_einsum("...j,j", a, 1:4), a %*% 1:4)
  expect_close(ag_einsum("i...->i", a), matrix(rowSums(a)))
  expect_close(ag_einsum("i,ii", ag_ones(3, dtype = "f64"), diag(3) / 3), matrix(1), 1e-15)
  tall <- ag_ones(c(1e5, 2))
  expect_close(ag_einsum("ij,kj,k", tall, tall, ag_ones(1e5)), matrix(2e5, 1e5))
  expect_refusal(ag_einsum("ij,jk", a, a), "shape", "`j` has extent 4 in operand 1, but 3")
  expect_refusal(ag_einsum("i", a), "shape", "3 x 4")
  expect_refusal(ag_einsum("ij,jk", a), "value", "2 operands")
  expect_refusal(ag_einsum("ij->ii", a), "value", "twice")
  expect_refusal(ag_einsum("ij->k", a), "value", "no operand")
  expect_refusal(ag_einsum("i.j", a), "value", "groups of letters")
})
