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
