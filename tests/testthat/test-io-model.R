normed_net <- function() ag_sequential(ag_linear(3, 4, "tanh"), ag_batch_norm(4), ag_linear(4, 2))

test_devices("a saved model opens in another process, which has no GPU", {
  model <- normed_net()
  model$forward(normal(3, 9))
  make <- normed_net
  environment(make) <- globalenv()
  paths <- replicate(3, withr::local_tempfile(.local_envir = environment(normed_net)))
  expect_identical(ag_save_model(model, paths[[1]], make), paths[[1]])
  ag_write_safetensors(model, paths[[2]])
  saveRDS(ag_inference(model), paths[[3]])
  found <- in_new_process(
    env = no_driver,
    bquote({
      library(vulkgrad)
      loaded <- ag_load_model(.(paths[[1]]))
      filled <- ag_load_state(readRDS(.(paths[[1]]))$model_fn(), ag_read_safetensors(.(paths[[2]])))
      list(
        loaded$training,
        loaded$forward(1:3)$data,
        predict(filled, 1:3),
        predict(readRDS(.(paths[[3]])), 1:3)
      )
    })
  )
  expect_false(found[[1]])
  for (prediction in found[-1]) {
    expect_close(prediction, predict(model, 1:3))
  }
})

test_devices("loading keeps the dtype, goes to the device asked for, and draws no numbers", {
  path <- withr::local_tempfile()
  make <- function() ag_linear(2, 2)
  model <- with_placement(c("cpu", "bf16"), make())
  ag_save_model(model, path)
  seed <- .Random.seed
  loaded <- with_placement(c("cpu", "f32"), ag_load_model(path, make, device))
  expect_identical(.Random.seed, seed)
  expect_identical(c(loaded$W$device, loaded$W$dtype), c(device, "bf16"))
  expect_identical(ag_state(loaded), ag_state(model))
  expect_output(print(readRDS(path)), "ag_state, version 2: 2 arrays")
})

test_devices("ggmlR's files, and ours of each version, open", {
  for (name in c("ggmlr-model.rds", "model-1.rds", "model-2.rds")) {
    model <- ag_load_model(test_path("fixtures", name), normed_net)
    expect_close(model$forward(1:3), c(1.2225377, 1.1856513))
  }
})

test_that("saving and loading name what is wrong", {
  path <- withr::local_tempfile()
  expect_refusal(ag_save_model(1, path), "type", "ag_sequential")
  ag_save_model(normed_net(), path)
  expect_refusal(ag_load_model(path), "value", "model_fn")
  expect_refusal(ag_load_model(path, function() ag_linear(3, 4)), "value", "mismatch")
  expect_refusal(ag_load_model(path, function() 1), "type", "ag_sequential")
  saveRDS(replace(readRDS(path), "version", 3L), path)
  expect_refusal(ag_load_model(path, normed_net), "file", "version 3.*Update")
  saveRDS(list(1), path)
  expect_refusal(ag_load_model(path, normed_net), "file", "container")
  writeLines("text", path)
  expect_refusal(ag_load_model(path, normed_net), "file", "container")
})

test_devices("a state goes in whole or not at all", {
  model <- ag_module(function(self, x) x, parts = list(first = normed_net()), gain = ag_param(2))
  state <- ag_state(model)
  expect_identical(
    names(state)[c(1, 7, 9)],
    c("parts_first_layer1_W", "gain", "parts_first_layer2_running_var")
  )
  changed <- lapply(state, `+`, 1)
  expect_refusal(
    ag_load_state(model, replace(changed, 9, list(1:5))),
    "shape",
    "mismatch.*running_var.*5 x 1"
  )
  expect_refusal(ag_load_state(model, replace(changed, 9, "text")), "type", "running_var")
  expect_refusal(ag_load_state(model, changed[-2]), "value", "lacks")
  expect_refusal(ag_load_state(model, c(changed, other = 1)), "value", "`other`")
  expect_identical(ag_state(model), state)
  expect_equal(ag_state(ag_load_state(model, rev(changed))), changed, tolerance = 1e-6)
})

test_that("any flipped bit in a file is an error", {
  path <- withr::local_tempfile()
  make <- function() ag_linear(2, 2)
  ag_save_model(make(), path)
  sound <- readBin(path, "raw", file.size(path))
  for (at in unique(c(seq(1, length(sound), 5), length(sound) - 0:50))) {
    writeBin(replace(sound, at, xor(sound[[at]], as.raw(2^(at %% 8)))), path)
    expect_refusal(ag_load_model(path, make), "file", "damaged")
  }
})

test_that("a large variable that comes along with `model_fn` is named", {
  path <- withr::local_tempfile()
  save_beside <- function(rows) {
    training_data <- matrix(0, rows, 10)
    make <- function() ag_module(function(self, x) self$inner$forward(x), inner = ag_linear(2, 2))
    ag_save_model(make(), path, make)
  }
  environment(save_beside) <- list2env(list(path = path), parent = asNamespace("vulkgrad"))
  expect_warning(save_beside(5e4), "`training_data`", class = "vulkgrad_file_warning")
  expect_silent(save_beside(5))
})

test_devices("a model's other tensors are saved, and a state without them still loads", {
  make <- function() {
    ag_module(
      function(self, x) self$last <- self$inner$forward(x - self$mu) * self$more[[1]],
      inner = ag_linear(2, 1),
      mu = ag_tensor(0),
      more = list(ag_tensor(1), ids = ag_tensor(1:2, dtype = "i32")),
      later = NULL
    )
  }
  model <- make()
  model$mu$data <- c(5, 7)
  model$more <- list(ag_tensor(3), ids = ag_tensor(c(2^24 + 1, 1), dtype = "i32"))
  model$later <- ag_tensor(9)
  expected <- predict(model, 1:2)
  expect_named(ag_state(model), c("inner_W", "inner_b", "mu", "more_1", "more_ids"))
  path <- withr::local_tempfile()
  ag_save_model(model, path)
  expect_silent(loaded <- ag_load_model(path, make))
  expect_null(loaded$last)
  expect_identical(predict(loaded, 1:2), expected)
  expect_identical(c(loaded$later$data, loaded$more$ids$data), c(9, 2^24 + 1, 1))
  expect_message(ag_load_state(make(), ag_state(model)[1:2]), "`mu`", class = "vulkgrad_message")
})
