residual <- function() {
  ag_module(function(self, x) x + self$inner$forward(x), inner = ag_linear(4, 4))
}

test_devices("a summary of samples opens every module, and leaves the model as it was", {
  model <- two_way_net(ag_batch_norm(5), ag_dropout(0.5))
  x <- two_way_data()$x
  before <- list(ag_state(model), names(model$what), model$mix$layers, .Random.seed)
  rows <- summary(ag_sequential(model), x)
  expect_identical(rows$name[c(1, 4)], c("layer1_who", "layer1_mix_layer2"))
  expect_identical(rows$output, c("5", "5", "5", "5", "5", "1", "2"))
  expect_identical(rows$parameters, c(20, 20, 0, 10, 0, 6, 12))
  expect_identical(summary(ag_sequential(model), input = x, depth = 1)$output, "1, 2")
  expect_refusal(summary(model, lapply(x, rev)[1]), "type")
  expect_identical(list(ag_state(model), names(model$what), model$mix$layers, .Random.seed), before)
  ag_freeze(model$who)
  expect_output(print(summary(model, x)), "68 parameters (20 frozen)", fixed = TRUE)
})

test_that("a layer in two places has the shape of each", {
  pool <- ag_pool()
  rows <- summary(ag_sequential(pool, ag_relu, pool, ag_relu), array(0, c(8, 4, 3, 20)))
  expect_identical(rows$output, rep(c("4 x 2 x 3", "2 x 1 x 3"), each = 2))
})

# The titles and the arrows that plot() draws.
drawn <- function(...) {
  withr::local_pdf(NULL)
  grDevices::dev.control("enable")
  plot(...)
  calls <- lapply(grDevices::recordPlot()[[1]], `[[`, 2)
  named <- function(name) Filter(function(call) identical(call[[1]]$name, name), calls)
  list(titles = named("C_text")[[1]][[3]], arrows = length(named("C_polygon")))
}

test_devices("a plot has each layer, and a line for each use of a result", {
  expect_identical(
    expect_silent(drawn(ag_sequential(ag_linear(3, 4), residual(), ag_freeze(residual())))),
    list(
      titles = c("input", "linear(3, 4)", rep(c("linear(4, 4)", "+"), 2), "output"),
      arrows = 8L
    )
  )
  branches <- drawn(two_way_net(), two_way_data()$x)
  expect_identical(branches$titles[c(1, 2, 5, 9, 10)], c("who", "what", "+", "size", "kind"))
  expect_identical(branches$arrows, 9L)
})

test_that("a deep net, and one whose input is unknown, are drawn", {
  deep <- ag_sequential(replicate(30, residual()))
  expect_identical(drawn(deep, 4)$arrows, 91L)
  expect_identical(drawn(deep), list(titles = rep("module()", 30), arrows = 29L))
  expect_refusal(drawn(deep, 5), "shape")
})

test_that("a chain still passes its named arguments on while it is traced", {
  repeated <- function(x, times = 1) ag_cat(rep(list(x), times), 1)
  chain <- ag_sequential(ag_linear(2, 3), repeated, ag_module(\(self, x, times) repeated(x, times)))
  model <- ag_module(function(self, x) self$chain$forward(x, times = 2), chain = chain)
  expect_identical(summary(model, diag(2))$output, c("3", "6", "12"))
  expect_identical(drawn(model, 2)$arrows, 4L)
})

test_that("a long title loses its last settings, and a recurrent layer shows its output", {
  block <- ag_transformer_block(4, 2, norm_first = FALSE, activation = "relu", qkv_bias = TRUE)
  title <- drawn(ag_sequential(block), c(4, 3))$titles[[2]]
  expect_match(title, "^transformer_block\\(4, 2, .*\\.{3}\\)$")
  model <- ag_module(
    function(self, x) self$memory$forward(x, return_state = TRUE)$state$h,
    memory = ag_lstm(2, 5, layers = 3)
  )
  expect_identical(summary(model, array(0, c(2, 6, 8)))$output, "5 x 6")
})
