cases <- do.call(c, op_cases())

test_that("every instruction set gives the right results", {
  skip_on_cran()
  withr::local_seed(1)
  for (isa in c("portable", "avx2")) {
    local_instruction_set(isa)
    for (dtype in c("f32", "f64", "f16")) {
      local_defaults("cpu", dtype)
      for (case in cases[dtype == "f32" | in_share(seq_along(cases))]) {
        withr::with_seed(2, check_op_case(case, paste(isa, dtype)))
      }
    }
  }
})

test_that("pooling is right at every width, stride and instruction set", {
  withr::local_seed(2)
  for (isa in c("portable", "avx2", "")) {
    local_instruction_set(isa)
    for (trial in 1:30) {
      local_defaults("cpu", sample(c("f32", "f64"), 1))
      size <- sample(4, 2, TRUE)
      window <- list(size, stride = sample(3, 2, TRUE), padding = size %/% 2 * sample(0:1, 1))
      shape <- c(size + c(sample(0:70, 1), sample(0:3, 1)), 2, 1)
      # Few values, so that most windows have a tie.
      x <- array(sample(c(-Inf, -2, -1, 3, NaN), prod(shape), TRUE, c(4, 6, 6, 3, 1)), shape)
      pooled <- function(f, x, ...) do.call(f, c(list(x, ...), window))
      expect_close(pooled(ag_avg_pool2d, x), pooled(reference_pool, x, "avg"))
      expect_close(pooled(ag_max_pool2d, x), pooled(reference_pool, x, "max"))
      preference <- array(rank(-replace(x, is.nan(x), Inf), ties.method = "first"), shape)
      wins <- tabulate(-pooled(reference_pool, -preference, "max"), length(x))[preference]
      expect_close(gradient_of(function(x) pooled(ag_max_pool2d, x), x), wins)
    }
  }
})
