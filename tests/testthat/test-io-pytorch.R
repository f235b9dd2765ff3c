# A file of dense modules, each filled with its position in `names`.
dense_file <- function(names, shapes = list(c(2, 2)), metadata = NULL, without = NULL) {
  shapes <- rep_len(shapes, length(names))
  arrays <- list()
  for (i in seq_along(names)) {
    arrays[[paste0(names[[i]], ".weight")]] <- array(as.double(i), shapes[[i]])
    arrays[[paste0(names[[i]], ".bias")]] <- rep(as.double(i), shapes[[i]][[1]])
  }
  path <- withr::local_tempfile(.local_envir = parent.frame())
  ag_write_safetensors(arrays[setdiff(names(arrays), without)], path, metadata)
}

dense_layers <- function(count) replicate(count, ag_linear(2, 2))

holder <- function(...) ag_module(function(self, x) x, ...)

fillings <- function(layers, field = "W") vapply(layers, function(x) x[[field]]$data[[1]], 0)

# `build` makes a model of a list of layers, of which the i-th must get the i-th of `names`.
expect_loaded_in_turn <- function(names, build) {
  layers <- dense_layers(length(names))
  testthat::expect_silent(ag_load_pytorch(build(layers), dense_file(names)))
  testthat::expect_identical(fillings(layers), as.double(seq_along(names)))
}

test_that("numbered modules go in order into lists and chains, at any depth and with gaps", {
  for (numbers in list(0:2, 1:3, c(0, 2, 4), c(1, 3, 10), 0:11)) {
    expect_loaded_in_turn(paste0("layers.", numbers), function(l) holder(layers = l))
    expect_loaded_in_turn(paste0("net.", numbers), function(l) holder(net = ag_sequential(l)))
    expect_loaded_in_turn(as.character(numbers), ag_sequential)
  }
  expect_loaded_in_turn(c("b.0.0", "b.0.2", "b.1.0", "b.1.2", "a.0"), function(l) {
    holder(b = list(ag_sequential(l[[1]], ag_relu, l[[2]]), ag_sequential(l[3:4])), a = l[5])
  })
  expect_loaded_in_turn(c("h.0.up", "h.0.down", "h.1.up", "h.1.down"), function(l) {
    holder(h = list(holder(up = l[[1]], down = l[[2]]), holder(up = l[[3]], down = l[[4]])))
  })
  expect_loaded_in_turn(paste0("h.", 0:2), function(l) holder(h = setNames(l, 1:3)))
  expect_loaded_in_turn(c("h.16", "h.8"), function(l) holder(h = setNames(l, c(16, 8))))
  expect_loaded_in_turn(c("layer1", "layer2"), function(l) ag_sequential(c(ag_flatten(), l)))
  expect_loaded_in_turn(c("fc2", "fc10"), ag_sequential)
  expect_loaded_in_turn(c("0", "2"), function(l) ag_sequential(z = l[[1]], a = l[[2]]))
})

test_that("names match past wrappers, at any depth and on either side", {
  named <- function(l) holder(encoder = l[[1]], decoder = l[[2]])
  for (prefix in c("_orig_mod.", "module.", "model.", "module._orig_mod.", "net.")) {
    expect_loaded_in_turn(paste0(prefix, c("encoder", "decoder")), named)
  }
  expect_loaded_in_turn(c("encoder._orig_mod", "decoder.module"), named)
  expect_loaded_in_turn(c("encoder", "decoder"), function(l) holder(body = named(l)))
  expect_loaded_in_turn(c("z._orig_mod.encoder", "z._orig_mod.decoder", "a"), function(l) {
    holder(z = named(l), a = l[[3]])
  })
  expect_loaded_in_turn(c("model.model", "model.head"), function(l) {
    holder(model = l[[1]], head = l[[2]])
  })
  expect_loaded_in_turn(c("model.fc", "fc"), function(l) {
    holder(model = holder(fc = l[[1]]), fc = l[[2]])
  })
})

test_that("the names of a chain's layers count, and so do those of its parts", {
  expect_loaded_in_turn(c("encoder", "decoder"), function(l) {
    ag_sequential(encoder = l[[1]], ag_relu, decoder = l[[2]])
  })
  expect_loaded_in_turn(c("enc.fc1", "enc.fc2", "dec.fc1", "dec.fc2"), function(l) {
    ag_sequential(enc = holder(fc2 = l[[2]], fc1 = l[[1]]), dec = ag_sequential(l[3:4]))
  })
  expect_loaded_in_turn(c("stem", "head"), function(l) holder(stem = l[[1]], out = l[[2]]))
})

test_that("a shape overrules neither a name nor a number", {
  shapes <- list(c(2, 3), c(3, 2))
  layers <- list(encoder = ag_linear(2, 3), decoder = ag_linear(3, 2))
  for (names in list(names(layers), c("0", "1"))) {
    path <- dense_file(names, shapes)
    expect_refusal(ag_load_pytorch(ag_sequential(layers), path), "shape", names[[1]])
  }
})

test_that("a guess says what it guessed, and what shapes settle is silent", {
  layers <- dense_layers(2)
  path <- dense_file(c("encoder", "decoder"))
  expect_warning(
    ag_load_pytorch(ag_sequential(layers), path),
    "`decoder` into layer1, `encoder` into layer2.*`modules`",
    class = "vulkgrad_file_warning"
  )
  expect_identical(fillings(layers), c(2, 1))
  expect_silent(ag_load_pytorch(ag_sequential(layers), path, c("encoder", "decoder")))
  expect_identical(fillings(layers), c(1, 2))
  unordered <- holder(b = layers[[1]], a = layers[[2]])
  expect_warning(ag_load_pytorch(unordered, dense_file(c("0", "1"))), "`0` into b")
  shifted <- holder(fc1 = layers[[1]], fc2 = layers[[2]])
  expect_warning(ag_load_pytorch(shifted, dense_file(c("fc0", "fc1"))), "`fc0` into fc2")

  layers <- list(ag_linear(3, 2), ag_linear(2, 3))
  path <- dense_file(c("encoder", "decoder"), list(c(2, 3), c(3, 2)))
  expect_silent(ag_load_pytorch(ag_sequential(layers), path))
  expect_identical(fillings(layers), c(1, 2))
})

test_that("an alias in the metadata is loaded, whether the model ties it or not", {
  metadata <- c(format = "pt", note = "b.weight", a.weight = "b.weight")
  path <- dense_file(c("a", "b"), metadata = metadata, without = "a.weight")
  for (is_tied in c(FALSE, TRUE)) {
    layers <- dense_layers(2)
    if (is_tied) {
      layers[[2]]$W <- layers[[1]]$W
    }
    expect_silent(ag_load_pytorch(holder(a = layers[[1]], b = layers[[2]]), path))
    expect_identical(c(fillings(layers), fillings(layers, "b")), c(2, 2, 1, 2))
  }
})

test_that("a head that is tied to an embedding may be a layer of the model, or not", {
  path <- withr::local_tempfile()
  weight <- matrix(1:6 / 2, 3)
  ag_write_safetensors(list(head.weight = weight), path, c(tokens.weight = "head.weight"))
  both <- holder(tokens = ag_embedding(3, 2), head = ag_linear(2, 3))
  for (model in list(both, ag_sequential(both$tokens, both$head), holder(tokens = both$tokens))) {
    ag_load_state(model, lapply(ag_state(model), `*`, 0))
    expect_silent(ag_load_pytorch(model, path))
    state <- unname(ag_state(model))
    expect_identical(state, list(t(weight), weight, matrix(0, 3))[seq_along(state)])
  }
})

test_that("what the model ties must be in the file once, or with the same values", {
  layers <- dense_layers(2)
  repeating <- ag_sequential(layers[c(1, 1, 2)])
  before <- ag_state(repeating)
  expect_refusal(
    ag_load_pytorch(repeating, dense_file(c("0", "1", "2"))),
    "value",
    "`0.weight` and `1.weight` differ"
  )
  expect_identical(ag_state(repeating), before)
  expect_loaded_in_turn(c("0", "2"), function(l) ag_sequential(l[c(1, 1, 2)]))
  expect_loaded_in_turn(c("z", "b"), function(l) holder(a = l[[1]], z = l[[1]], b = l[[2]]))

  layers[[2]]$W <- layers[[1]]$W
  tied <- ag_sequential(layers)
  expect_refusal(ag_load_pytorch(tied, dense_file(c("0", "1"))), "value", "differ")
  expect_silent(ag_load_pytorch(tied, dense_file(c("0", "1"), without = "0.weight")))
  expect_identical(c(fillings(layers), fillings(layers, "b")), c(2, 2, 1, 2))
})

# Which module each layer took, or 0, and the report.
load_part <- function(path, build, count, ...) {
  layers <- dense_layers(count)
  report <- testthat::expect_message(
    ag_load_pytorch(build(layers), path, ..., strict = FALSE),
    class = "vulkgrad_message"
  )
  list(taken = fillings(layers, "b"), report = report)
}

test_that("a part is loaded past a head of another shape or name, and the rest is reported", {
  path <- dense_file(c("body.0", "body.2", "head"))
  found <- load_part(path, function(l) holder(body = l, head = ag_linear(2, 5)), 2)
  expect_identical(found$taken, c(1, 2))
  expect_identical(found$report$missing, c("head_W", "head_b"))
  expect_identical(found$report$unused, c("head.weight", "head.bias"))
  expect_match(
    conditionMessage(found$report),
    "2 tensors of the model: `head_W`.*2 tensors of the file: `head.weight`.*needs 5 x 2"
  )
  expect_identical(load_part(path, \(l) holder(body = l[1:2], out = l[[3]]), 3)$taken, c(1, 2, 0))
  longer <- function(l) holder(body = l[1:3], head = l[[4]])
  expect_identical(load_part(path, longer, 4)$taken, c(1, 2, 0, 3))
  expect_identical(load_part(path, \(l) holder(net = holder(head = l[[1]])), 1)$taken, 3)
  path <- dense_file(c("decoder.fc", "encoder.fc"))
  nested <- function(l) holder(net = holder(encoder = holder(fc = l[[1]])))
  expect_identical(load_part(path, nested, 1)$taken, 2)
  expect_warning(load_part(path, ag_sequential, 1), "`decoder.fc` into layer1")
})

test_that("in a part, numbered modules keep their turn, and a list can pass over layers", {
  path <- dense_file(c("0", "2", "4"))
  expect_identical(load_part(path, \(l) ag_sequential(c(ag_linear(3, 2), l)), 2)$taken, c(2, 3))
  expect_identical(load_part(path, ag_sequential, 3, c("4", NA, "0"))$taken, c(3, 0, 1))
  model <- ag_linear(3, 2)
  expect_refusal(ag_load_pytorch(model, path, strict = FALSE), "value", "nothing in.*needs 2 x 3")
  expect_refusal(ag_load_pytorch(model, path, "1", strict = FALSE), "value", "`modules`")
  expect_refusal(ag_load_pytorch(model, path, strict = NA), "value", "`strict`")
})

test_that("a module's own tensors are loaded by name, with their dimensions reversed", {
  path <- withr::local_tempfile()
  table <- array(1:6 / 2, c(1, 2, 3))
  ag_write_safetensors(list(places = table, inner.pe = 2 * table), path)
  inner <- holder(pe = ag_zeros(3:2))
  model <- ag_load_pytorch(holder(places = ag_param(ag_zeros(3:2)), inner = inner), path)
  expect_identical(unname(ag_state(model)), list(t(table[1, , ]), 2 * t(table[1, , ])))
  model$gain <- ag_param(1)
  expect_refusal(ag_load_pytorch(model, path), "type", "`gain`")
  expect_identical(expect_message(ag_load_pytorch(model, path, strict = FALSE))$missing, "gain")
})
