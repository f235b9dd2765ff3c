test_devices("random selections and replacements match base R", {
  random_index <- function(n) {
    switch(sample(4, 1), sample(n, 3, TRUE), -sample(n, 1), runif(n) < 0.5, seq_len(n))
  }
  for (trial in 1:25) {
    x <- normal(4, 5, 3)
    index <- lapply(dim(x), random_index)
    expected <- do.call(`[`, c(list(x), index, drop = FALSE))
    expect_identical(do.call(`[`, c(list(ag_tensor(x)), index))$data, expected)
    value <- list(value = normal(dim(expected)))
    expect_identical(
      do.call(`[<-`, c(list(ag_tensor(x)), index, value))$data,
      do.call(`[<-`, c(list(x), index, value))
    )
  }
})

test_devices("many repeated ids are all summed", {
  ids <- sample(50, 5000, replace = TRUE)
  expect_close(gradient_of(function(x) x[ids], numeric(60)), tabulate(ids, 60), 0)
})

test_devices("few ids among many places are summed, or the last of them wins", {
  for (count in c(1, 7, 400)) {
    ids <- sample(c(1, 1, 1, 1, 2000, sample(2000, 5)), count, replace = TRUE)
    weights <- array(sample(9, 6 * count, replace = TRUE), c(3, count, 2))
    summed <- replaced <- array(0, c(3, 2000, 2))
    for (i in seq_len(count)) {
      summed[, ids[[i]], ] <- summed[, ids[[i]], ] + weights[, i, ]
    }
    expect_close(gradient_of(function(x) x[, ids, ] * weights, replaced), summed, 0)
    x <- ag_tensor(replaced)
    x[, ids, ] <- replaced[, ids, ] <- weights
    expect_close(x$data, replaced, 0)
  }
})

test_devices("i32 values stay exact through every rearrangement", {
  big <- matrix(c(2147483647L, -2147483647L, 16777217L, 2139095041L, -1L, 5L), 2)
  x <- ag_tensor(big, dtype = "i32")
  expect_identical(ag_reshape(t(x), 6)$data, matrix(t(big)))
  expect_identical(cbind(x, x)[2:1, c(6, 2)]$data, big[2:1, c(3, 2)])
  x[1, 1] <- 16777219
  expect_identical(x$data, replace(big, 1, 16777219L))
})

test_devices("names, levels and missing indices work", {
  x <- ag_tensor(matrix(1:4, 2, dimnames = list(c("a", "b"), NULL)))
  expect_close(x["b", ], t(c(2, 4)))
  expect_close(x[], matrix(1:4, 2))
  expect_close(x[x$data > 2], matrix(3:4))
  expect_identical(dim(x[0, ]), c(0L, 2L))
  expect_identical(dim(x[NULL, ]), c(0L, 2L))
  expect_identical(levels(ag_tensor(factor(c("u", "v")))[2:1]), c("u", "v"))
})

test_devices("replacement makes a new tensor, but changes a parameter in place", {
  x <- ag_tensor(1:3)
  y <- x
  y[2] <- 9
  expect_close(x, 1:3)
  layer <- ag_linear(2, 2)
  before <- layer$W
  layer$W[1, ] <- 0
  expect_identical(layer$W, before)
  expect_close(before[1, ], c(0, 0))
})

test_devices("bad indices and shapes are refused", {
  x <- ag_tensor(matrix(1:6, 2))
  for (index in list(3, NA, c(1, -1), c(TRUE, TRUE, TRUE), "a", Inf, ag_tensor(0, dtype = "i32"))) {
    expect_refusal(x[index, ], "index")
  }
  expect_refusal(x[1, 1, 1], "index")
  expect_refusal(x[x * 0 + 1], "type", "ag_where")
  expect_refusal(x[1, ] <- 1:2, "shape")
  expect_refusal(ag_reshape(x, 4, 2), "shape", "2 x 3.*4 x 2")
  expect_refusal(ag_reshape(x, 4, -1), "shape")
  expect_refusal(ag_reshape(x, c(1, 1, 1, 1, 1, 2, 3)), "shape", "at most 6")
  expect_refusal(ag_permute(x, c(1, 1)), "index")
  expect_refusal(ag_cat(list(x, t(x)), 1), "shape", "2 x 3 and 3 x 2")
  expect_close(x, matrix(1:6, 2))
})

test_devices("an i32 tensor with a column for each dimension indexes as a matrix does", {
  for (extents in list(c(3, 4), c(5, 1), c(2, 5, 3))) {
    x <- normal(extents)
    draw <- function() sapply(extents, sample, size = 7, replace = TRUE)
    pick <- function(x, index) x[index]
    put <- function(x, index) `[<-`(x, index, value = 11:17)
    for (wrap in list(identity, ag_compile)) {
      picker <- wrap(pick)
      putter <- wrap(put)
      for (rows in list(draw(), draw())) {
        for (index in list(ag_tensor(rows, dtype = "i32"), rows)) {
          expect_close(picker(ag_tensor(x), index), matrix(x[rows]), 0)
          expect_close(putter(ag_tensor(x), index), put(x, rows), 0)
        }
      }
      for (bad in c(0, -1, extents[[1]] + 1)) {
        index <- ag_tensor(replace(rows, 2, bad), dtype = "i32")
        expect_refusal(picker(ag_tensor(x), index), "index", "from 1 to")
        expect_refusal(putter(ag_tensor(x), index), "index", "from 1 to")
      }
    }
    index <- ag_tensor(rows, dtype = "i32")
    counts <- tabulate(array(seq_along(x), extents)[rows], length(x))
    expect_close(gradient_of(function(x) x[index], x), array(counts, extents), 0)
  }
  other_width <- matrix(c(6L, 1L, 2L), 1)
  expect_close(ag_tensor(matrix(11:16, 2))[ag_tensor(other_width, dtype = "i32")], c(16, 11, 12))
  expect_identical(dim(ag_tensor(diag(2))[ag_tensor(matrix(0L, 0, 2), dtype = "i32")]), c(0L, 1L))
})

test_devices("an index matrix reaches positions that f32 cannot count", {
  skip_on_cran()
  x <- ag_tensor(1:4099) + ag_zeros(c(1, 4099))
  expect_close(x[ag_tensor(cbind(4096:4099, 4099L), dtype = "i32")], 4096:4099, 0)
})

test_devices("a few elements are picked from any view", placements = half_placements, {
  x <- array(sample(-100:100, 3 * 200 * 2, TRUE), c(3, 200, 2))
  view <- aperm(ag_tensor(x)[2:3, , ], c(3, 2, 1))
  expected <- aperm(x[2:3, , ], c(3, 2, 1))
  expect_close(view[, c(200, 3, 3), ], expected[, c(200, 3, 3), ], 0)
  expect_close(view[c(800, 1, 402)], expected[c(800, 1, 402)], 0)
  expect_close(view[5:7], expected[5:7], 0)
})
