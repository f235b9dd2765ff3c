# Saved objects are data, and open whole by every route and from every version.

read_fixture <- function(version) readRDS(test_path("fixtures", sprintf("objects-%d.rds", version)))

routes <- list(
  version_3 = function(x) unserialize(serialize(x, NULL)),
  version_2 = function(x) unserialize(serialize(x, NULL, version = 2)),
  text = function(x) unserialize(serialize(x, NULL, ascii = TRUE, version = 2)),
  workspace = function(x) {
    path <- withr::local_tempfile()
    save(x, file = path, version = 2)
    get(load(path))
  },
  lazy_database = function(x) {
    path <- withr::local_tempfile()
    withr::defer(unlink(paste0(path, c(".rdb", ".rdx"))))
    utils::getFromNamespace("makeLazyLoadDB", "tools")(list2env(list(saved = x)), path)
    home <- new.env()
    lazyLoad(path, home)
    home$saved
  }
)

test_devices("every object opens whole by every route into the serializer", {
  objects <- every_object()
  copies <- lapply(routes, function(route) route(objects))
  expected <- lapply(objects, use_object)
  for (name in names(routes)) {
    expect_identical(lapply(copies[[name]], use_object), expected, label = name)
  }
})

test_that("every constructor has such an object", {
  kinds <- c(names(class_methods()), paste0("optimizer_", c("sgd", "adam", "adamw")))
  expect_setequal(
    setdiff(intersect(kinds, getNamespaceExports("vulkgrad")), names(every_object())),
    character()
  )
})

test_devices("version 2 keeps the present value, and opens in a process that has loaded nothing", {
  w <- ag_param(1:2)
  layer <- ag_dropout(0.5)
  path <- withr::local_tempfile()
  saveRDS(w, path, version = 2)
  optimizer_sgd(list(w), 1)$step(backward(with_grad_tape(sum(w))))
  for (object in list(w, layer)) {
    saveRDS(object, path, version = 2)
    found <- in_new_process(env = no_driver, bquote({
      object <- readRDS(.(path))
      list(c(object$data), is.function(object$forward))
    }))
    expect_identical(found, list(c(object$data), !is_ag_tensor(object)))
  }
  expect_identical(c(w$data), c(0, 1))
})

test_devices("a tensor that is first used in a recording is an outside tensor", {
  w <- routes$version_2(ag_tensor(2))
  f <- ag_compile(function(x) x * w)
  expect_close(f(ag_tensor(1)), 2)
  f(ag_tensor(1))
  w$data <- 5
  expect_close(f(ag_tensor(1)), 5)
})

test_devices("hashes and comparisons see the contents", {
  made <- function(seed) withr::with_seed(seed, ag_sequential(ag_linear(2, 2), ag_gelu))
  for (version in 2:3) {
    bytes <- function(x) serialize(x, NULL, version = version)
    model <- made(1)
    before <- bytes(model)
    model$forward(1:2)
    expect_identical(bytes(model), before)
    expect_identical(bytes(made(1)), before)
    expect_false(identical(bytes(made(2)), before))
  }
  expect_success(expect_equal(made(1), made(1)))
  expect_failure(expect_equal(made(1), made(2)))
  expect_failure(expect_equal(ag_tensor(1), ag_tensor(2)))
  expect_failure(expect_equal(ag_tensor(1:2), ag_tensor(t(1:2))))
})

test_that("a saved object holds none of the package's code", {
  objects <- every_object()
  lapply(objects, use_object)
  # These are functions, and so hold a call of one entry point.
  entry_points <- c(
    "compiled_call",
    "function_call",
    paste0("objective_", c("value", "gradient", "hessian"))
  )
  internals <- Filter(
    function(name) is.function(get(name)) && grepl("_", name),
    setdiff(ls(asNamespace("vulkgrad")), c(getNamespaceExports("vulkgrad"), entry_points))
  )
  words <- strsplit(rawToChar(serialize(objects, NULL, ascii = TRUE)), "\n")[[1]]
  expect_identical(intersect(words, internals), character())
  copy <- routes$version_2(objects)
  expect_identical(copy$ag_sequential$layers[[6]], ag_gelu)
  expect_identical(copy$ag_module$acts, list(ag_silu))
})

test_that("the objects of every version open whole", {
  for (version in 1:2) {
    saved <- read_fixture(version)
    expect_equal(lapply(saved$objects, use_object), saved$results, tolerance = 1e-5)
    saved <- read_fixture(version)
    expect_close(saved$methods[[1]](matrix(abs(sin(1:12)), 4)), saved$results$ag_gru[[1]])
    expect_named(saved$methods[[2]](), saved$results$ag_gru[[4]])
    expect_identical(saved$methods[[3]](), 0.1)
    copy <- routes$version_2(saved$objects)
    expect_equal(lapply(copy, use_object), saved$results, tolerance = 1e-5)
  }
})

test_that("an old object loses its closures, and keeps those that were the user's", {
  layer <- read_fixture(1)$objects$ag_sequential
  layer$parameters()
  expect_false(any(c("forward", "parameters") %in% names(layer)))
  expect_false(grepl("apply_op", rawToChar(serialize(layer, NULL, ascii = TRUE))))
  layer <- read_fixture(1)$objects$ag_flatten
  original <- get("forward", layer)
  assign("forward", function(x) -original(x), layer)
  expect_close(layer$forward(1:2), -1:-2)
})

test_that("a saved copy of an op, a loss or a constructor finds all that it calls", {
  for (version in 1:2) {
    exports <- read_fixture(version)$exports
    for (name in setdiff(names(exports), c("ag_fit", "ag_mlp", "ag_load_pytorch", "ag_plans"))) {
      old <- exports[[name]]
      used <- codetools::findGlobals(old)
      expect_identical(used[!vapply(used, exists, NA, environment(old))], character(), label = name)
    }
    for (name in names(exports)) {
      arguments <- setdiff(names(formals(exports[[name]])), "...")
      expect_identical(intersect(names(formals(name)), arguments), arguments, label = name)
    }
    for (name in c(activation_names, "ag_exp", "ag_sum", "ag_mean", "ag_max", "ag_transpose")) {
      x <- normal(3, 2)
      expect_identical(exports[[name]](x)$data, get(name)(x)$data)
      expect_identical(gradient_of(exports[[name]], x), gradient_of(get(name), x))
    }
  }
})

test_that("an object of a later format is an error", {
  objects <- every_object()
  for (object in Filter(function(x) is.environment(x) && !is_ag_tensor(x), objects)) {
    object$.format <- 99L
    expect_refusal(use_object(object), "file", "newer version")
  }
  model <- ag_sequential(ag_linear(2, 2))
  assign(".format", 99, model$layers[[1]])
  for (use in c(function(m) m$forward(1:2), ag_state, print, function(m) predict(m, 1:2))) {
    expect_refusal(utils::capture.output(use(model)), "file", "newer version")
  }
  for (fn in objects[c("ag_compile", "ag_function")]) {
    assign(".format", 99L, as.list(environment(fn))[[1]])
    expect_refusal(fn(1), "file", "newer version")
  }
})

test_that("others' objects with our class names are left alone", {
  for (class in c("ag_layer", "ag_optimizer", "lr_scheduler")) {
    for (other in list(list(value = 1), list2env(list(value = 1)))) {
      class(other) <- c("theirs", class)
      other$value <- other[["value"]] + 1
      other[["more"]] <- 3
      expect_identical(list(other$value, other$more, other$step), list(2, 3, NULL))
    }
  }
})

test_devices("the library can be unloaded and loaded again", {
  skip_on_cran()
  found <- in_new_process(bquote({
    library(vulkgrad)
    ag_device(.(device))
    ag_threads(2)
    layer <- ag_linear(300, 300)
    x <- matrix(1, 300, 300)
    compiled <- ag_compile(function(x) layer$forward(x))
    before <- compiled(x)$data
    w <- ag_param(1)
    path <- getNamespaceInfo("vulkgrad", "path")
    unloadNamespace("vulkgrad")
    library(vulkgrad)
    backward(with_grad_tape(sum(compiled(x))))
    unloadNamespace("vulkgrad")
    library.dynam.unload("vulkgrad", path)
    rm(w)
    gc()
    library(vulkgrad)
    list(
      identical(layer$forward(x)$data, before),
      unique(c(layer$b$grad)),
      tryCatch(compiled(x), vulkgrad_error = conditionMessage)
    )
  }))
  expect_identical(found[1:2], list(TRUE, 300))
  expect_match(found[[3]], "unloaded")
})
