sizes <- c(5, 300, 40)
ids_by_row <- function(count) do.call(rbind, lapply(sizes, sample, count, TRUE)) - 1

test_devices("ids with a table for each row are checked without a read", {
  tables <- lapply(sizes, ag_embedding, 2)
  look_up <- function(x) ag_cat(lapply(1:3, function(i) tables[[i]]$forward(x[i, ])), 1)
  ids <- ag_tensor(ids_by_row(50), dtype = "i32")
  for (fn in list(look_up, ag_compile(look_up))) {
    ag_perf_stats(reset = TRUE)
    for (columns in list(1:4, 7:10, c(50, 2, 2, 31), 5, 6)) fn(ids[, columns])
    expect_identical(ag_perf_stats()$bytes_from_device, 0)
  }
})

test_devices("an id is refused if only another row's table has it, in any view", {
  values <- ids_by_row(6)
  values[2, ] <- 299
  ids <- ag_tensor(values, dtype = "i32")
  table <- ag_embedding(sizes[[1]], 2)
  views <- list(
    function(x) x[2, ],
    function(x) x[1:2, 3],
    function(x) x[c(2, 1, 3), ][1, ],
    function(x) x[3:1, ][2, ],
    function(x) ag_reshape(x, 2, 9)[1, ],
    function(x) ag_reshape(ag_reshape(x, 18, 1)[2:16, ], 3, 5)[1, ],
    function(x) ag_reshape(t(x), 3, 6)[1, ]
  )
  for (view in views) {
    look_up <- function(x) table$forward(view(x))
    expect_error(look_up(ids), "ids are whole numbers from 0 to 4")
    compiled <- ag_compile(look_up)
    compiled(ag_tensor(0 * values, dtype = "i32"))
    expect_error(compiled(ids), "ids are whole numbers from 0 to 4")
  }
})

test_devices("among many ids, one past either end is refused wherever it stands", {
  for (turn in 1:12) {
    rows <- sample(c(1, 2, 7, 32, 33), 1)
    values <- matrix(sample(0:8, rows * sample(30:300, 1), TRUE), rows)
    dtype <- sample(c("i32", "f32", "bf16"), 1)
    table <- ag_embedding(9, 1)
    ag_perf_stats(reset = TRUE)
    table$forward(ag_tensor(values, dtype = dtype))
    expect_identical(ag_perf_stats()$bytes_from_device, 0)
    place <- sample(c(length(values), sample(length(values), 2)), 1)
    for (wrong in c(-1, 9)) {
      ids <- ag_tensor(replace(values, place, wrong), dtype = dtype)
      expect_refusal(table$forward(ids), "index", paste("holds", wrong))
      expect_refusal(table$forward(ids[row(values)[[place]], ]), "index", paste("holds", wrong))
    }
  }
})

test_devices("an ignored id hides none that lies between it and the classes", {
  scores <- ag_zeros(c(3, 700))
  for (ignored in c(-5, 9)) {
    for (place in c(1, 256, 257, 700)) {
      ids <- replace(sample(c(0:2, ignored), 700, TRUE), place, sign(ignored) * 4)
      target <- ag_tensor(t(ids), dtype = "i32")
      expect_refusal(ag_softmax_cross_entropy_loss(scores, target, ignore = ignored), "index", "4")
    }
  }
})

test_devices("large arrays of integers, logicals and doubles keep their values and their ranges", {
  table <- ag_embedding(9, 1)
  for (rows in c(1, 3, 32, 45)) {
    values <- matrix(sample(0:8, rows * (5000 %/% rows), TRUE), rows)
    place <- sample(length(values), 1)
    for (x in list(values, values > 4, values + 0)) {
      for (dtype in c("f32", "bf16", "f16")) {
        expect_identical(ag_tensor(x, dtype = dtype)$data, x + 0)
      }
      gap <- ag_tensor(replace(x, place, NA), dtype = "f32")
      expect_identical(gap$data, replace(x + 0, place, NaN))
      expect_refusal(table$forward(gap), "index", "holds NA")
    }
    for (wrong in list(9L, -1L, 9, 0.5, 2^31, -Inf)) {
      ids <- ag_tensor(replace(values, place, wrong), dtype = "f32")
      expect_refusal(table$forward(ids[row(values)[[place]], ]), "index", "holds")
    }
  }
})
