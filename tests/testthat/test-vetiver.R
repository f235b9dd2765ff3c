skip_on_cran()
skip_if_not_installed("vetiver")
skip_if_not_installed("plumber")

served_table <- function(count = 60) {
  table <- small_table(count)
  table$day <- as.Date("2020-01-01") + seq_len(count)
  table$at <- as.POSIXct("2020-01-01", "America/New_York") + 25000 * seq_len(count)
  table$wait <- as.difftime(stats::runif(count), units = "hours")
  table$flag <- table$u > 0.5
  table$y <- table$y + as.POSIXlt(table$at)$hour / 10 + as.double(table$wait)
  table
}

# The address of a new process that serves the pin, and has not been told to load vulkgrad.
local_server <- function(folder, name, frame = parent.frame()) {
  port <- httpuv::randomPort()
  server <- callr::r_bg(args = list(folder, name, port), function(folder, name, port) {
    model <- vetiver::vetiver_pin_read(pins::board_folder(folder), name)
    plumber::pr_run(vetiver::vetiver_api(plumber::pr(), model), "127.0.0.1", port)
  })
  withr::defer(server$kill(), frame)
  address <- sprintf("http://127.0.0.1:%d", port)
  httr::RETRY("GET", paste0(address, "/ping"), times = 60, pause_cap = 1, quiet = TRUE)
  address
}

test_that("a pinned fit answers requests from a new process", {
  table <- served_table()
  fit <- ag_tabular(y ~ ., table, effort = 0.1, folds = 2)
  folder <- withr::local_tempdir()
  model <- vetiver::vetiver_model(fit, "table")
  suppressMessages(vetiver::vetiver_pin_write(pins::board_folder(folder), model))
  address <- local_server(folder, "table")
  endpoint <- vetiver::vetiver_endpoint(paste0(address, "/predict"))
  rows <- table[1:4, ]
  rows[2, c("u", "g", "day", "at", "wait", "flag")] <- NA
  for (chosen in list(1:4, 1, 2)) {
    request <- transform(rows[chosen, ], wait = as.double(wait))
    expect_equal(predict(endpoint, request), predict(fit, rows[chosen, ]), tolerance = 1e-3)
  }
  expect_error(predict(endpoint, rows["u"]), "Failed to predict")
  get <- function(path) httr::content(httr::GET(paste0(address, path)))
  expect_named(get("/prototype"), fit$columns)
  expect_true("/predict" %in% names(get("/openapi.json")$paths))
})

test_that("a request may hold new levels, matrices and times in any zone", {
  table <- served_table()[c("y", "g", "at")]
  table$m <- cbind(a = stats::runif(60), b = stats::runif(60))
  fit <- quick_mlp(factor(y > 5) ~ ., table)
  handler <- vetiver::handler_predict(vetiver::vetiver_model(fit, "net"), type = "prob")
  answer <- function(g, at) {
    json <- sprintf('[{"g": "%s", "at": "%s", "m": [0.5, 0.25]}]', g, at)
    handler(list(body = jsonlite::fromJSON(json)))
  }
  row <- data.frame(g = "a", at = as.POSIXct("2020-01-05", "America/New_York"))
  row$m <- cbind(a = 0.5, b = 0.25)
  same <- c("2020-01-05", "2020-01-05 00:00", "2020-01-05T05:00:00.0Z", "2020-01-05T06:00+01:00")
  for (at in same) {
    expect_equal(answer("a", at), predict(fit, row, type = "prob"))
  }
  warned_once(answer("new", same[[1]]), "new")
  expect_refusal(answer("a", "noon"), "value", "ISO 8601")
})

test_that("a workflow and a recipe predict the same after a pin", {
  skip_if_not_installed("workflows")
  spec <- parsnip::set_engine(parsnip::bag_mlp("regression"), "vulkgrad", effort = 0.05)
  recipe <- recipes::step_log(recipes::recipe(mpg ~ wt + hp, mtcars), hp)
  fits <- list(
    parsnip::fit(workflows::workflow(recipe, spec), mtcars),
    ag_tabular(recipe, mtcars, effort = 0.05)
  )
  board <- pins::board_temp()
  for (fit in fits) {
    suppressMessages(vetiver::vetiver_pin_write(board, vetiver::vetiver_model(fit, "cars")))
    model <- vetiver::vetiver_pin_read(board, "cars")
    expect_true(all(c("vulkgrad", "recipes") %in% model$metadata$required_pkgs))
    expect_named(model$prototype, c("wt", "hp"))
    expect_equal(predict(model, mtcars), predict(fit, mtcars))
  }
})
