waits_for <- function(begins, ends, writes) {
  .Call(C_waits_for, as.numeric(begins), as.numeric(ends), writes)
}

test_that("a command waits only where it shares bytes with a write", {
  second_waits <- function(begin, end, writes) waits_for(c(10, begin), c(20, end), writes)[[2]]
  for (writes in list(c(TRUE, FALSE), c(FALSE, TRUE), c(TRUE, TRUE))) {
    expect_true(second_waits(19, 30, writes))
    expect_true(second_waits(0, 11, writes))
    expect_true(second_waits(12, 13, writes))
    expect_true(second_waits(0, 30, writes))
    expect_false(second_waits(20, 30, writes))
    expect_false(second_waits(0, 10, writes))
    expect_false(second_waits(10 + 2^32, 20 + 2^32, writes))
  }
  expect_false(second_waits(10, 20, c(FALSE, FALSE)))
})

test_that("commands that do not wait give the same memory in any order", {
  withr::local_seed(1)
  for (trial in 1:20) {
    count <- 60
    begins <- sample(0:199, count, TRUE)
    ends <- begins + sample(8, count, TRUE)
    writes <- stats::runif(count) < 0.3
    run <- function(order) {
      memory <- integer(208)
      seen <- vector("list", count)
      for (i in order) {
        bytes <- (begins[[i]] + 1):ends[[i]]
        if (writes[[i]]) memory[bytes] <- i else seen[[i]] <- memory[bytes]
      }
      list(memory, seen)
    }
    stage <- cumsum(waits_for(begins, ends, writes))
    expect_lt(max(stage), count / 3)
    expect_identical(run(order(stage, -seq_len(count))), run(seq_len(count)))
  }
})

test_that("an access is not forgotten when there are too many to keep", {
  for (count in c(150, 191:194, 500)) {
    places <- c(seq_len(count), count)
    waits <- waits_for(places, places + 1, rep(TRUE, count + 1))
    expect_true(waits[[count + 1]])
    expect_lte(sum(waits), 3)
  }
})
