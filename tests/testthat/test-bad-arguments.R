# For each export, a function that makes a list of arguments that it takes.
good_arguments <- function(folder) {
  kernel <- readRDS(test_path("fixtures", "format-1.rds"))$kernel
  onnx <- system.file("extdata", "cnn.onnx", package = "vulkgrad")
  x <- function() ag_tensor(matrix(1:6 / 7, 2))
  image <- function() ag_ones(c(4, 4, 2, 1))
  model <- function() ag_sequential(ag_linear(2, 2))
  optimizer <- function() optimizer_sgd(model())
  saved <- function(write, ...) write(..., tempfile(tmpdir = folder))
  each <- function(names, make) structure(rep(list(make), length(names)), names = names)
  ops <- function(...) paste0("ag_", c(...))
  listed <- c(
    each(ops("matmul", "bmm"), function() list(x(), t(x()))),
    each(ops("pow", "scale"), function() list(x(), 2)),
    each(ops("max_pool2d", "avg_pool2d", "upsample2d"), function() list(image(), 2)),
    each(
      ops("interpolate", "adaptive_avg_pool2d", "adaptive_max_pool2d"),
      function() list(image(), 3)
    ),
    each(
      ops("max_pool1d", "avg_pool1d", "adaptive_avg_pool1d", "adaptive_max_pool1d"),
      function() list(x(), 2)
    ),
    each(ops("conv1d", "conv_transpose1d"), function() list(x(), ag_ones(c(2, 2, 2)))),
    each(ops("temporal_conv", "temporal_conv_transpose", "conv_transpose"), \() list(1, 2, 3)),
    each(ops("rms_norm", "instance_norm", "resize"), function() list(2)),
    each(ops("group_norm", "embedding_bag"), function() list(2, 2)),
    each(ops("zeros", "ones", "rand", "randn", "batch_norm", "layer_norm", "threads"), function() {
      list(2)
    }),
    each(
      ops(
        "linear",
        "embedding",
        "lstm",
        "gru",
        "multihead_attention",
        "transformer_block",
        "sc_dense"
      ),
      function() list(2, 2)
    ),
    each(
      c(
        ops("eval", "train", "state", "inference", "sequential", "freeze", "unfreeze"),
        paste0("optimizer_", c("sgd", "adam", "adamw", "rmsprop", "muon", "lbfgs"))
      ),
      function() list(model())
    ),
    each(paste0("lr_scheduler_", c("step", "cosine", "one_cycle")), function() {
      list(optimizer(), 5)
    }),
    lapply(
      FUN = function(call) as.function(list(call), environment(x)),
      alist(
        ag_activation = list("relu"),
        ag_cache = list(2),
        ag_cast = list(x(), "f16"),
        ag_cat = list(list(x(), x()), 1),
        ag_channel_dropout = list(0.5),
        ag_compile = list(exp),
        ag_conv = list(1, 2, 3),
        ag_conv2d = list(image(), ag_ones(c(3, 3, 2, 1))),
        ag_conv_transpose2d = list(image(), ag_ones(c(3, 3, 1, 2))),
        ag_device = list(ag_default_device()),
        ag_dropout = list(0.5),
        ag_dtype = list("f32"),
        ag_einsum = list("ij,kj", x(), x()),
        ag_eigen = list(ag_tensor(diag(2), "cpu")),
        ag_feedforward = list(c(2, 2), list(diag(2)), list(1:2), "relu"),
        ag_fit = list(model(), x(), x(), ag_mse_loss, epochs = 1),
        ag_function = list(exp, function(grad, output, x) grad * output),
        ag_gather = list(x(), matrix(2:1)),
        ag_grad = local({
          w <- ag_param(1)
          list(with_grad_tape(w * w), w)
        }),
        ag_hessian = list(sum, 1:2),
        ag_jacobian = list(sum, 1:2),
        ag_jvp = list(sum, 1:2, 1:2),
        ag_gradcheck = list(function(p) sum(p$w), list(w = ag_param(1)), quiet = TRUE),
        ag_inference_stats = list(ag_inference(model())),
        ag_kernel = list(kernel$code),
        ag_launch = list(kernel, 1, x(), x(), 6L, 1),
        ag_lift = list(exp),
        ag_load_model = list(saved(ag_save_model, model()), model),
        ag_load_pytorch = list(
          model(),
          saved(ag_write_safetensors, list("0.weight" = diag(2), "0.bias" = array(1:2 / 2)))
        ),
        ag_load_state = list(model(), ag_state(model())),
        ag_matrix_exp = list(ag_tensor(diag(2), "cpu")),
        ag_mlp = list(mpg ~ wt, mtcars, hidden = 2, epochs = 1),
        ag_module = list(function(self, x) x),
        ag_objective = list(sum, 1),
        ag_onnx_cut = list(ag_read_onnx(onnx), "x"),
        ag_onnx_values = list(ag_read_onnx(onnx)),
        ag_read_onnx = list(onnx),
        ag_pad = list(x(), 1, 2),
        ag_permute = list(x(), 2:1),
        ag_plans = list(ag_compile(exp)),
        ag_read_safetensors = list(saved(ag_write_safetensors, list(a = 1))),
        ag_reshape = list(x(), 3, 2),
        ag_save_model = list(model(), tempfile(tmpdir = folder)),
        ag_scatter_add = list(x(), matrix(2:1), x()),
        ag_tabular = list(mpg ~ wt, mtcars, effort = 0.001, folds = 2),
        ag_to_device = list(x(), "cpu"),
        ag_topk = list(x(), 1),
        ag_triangular_solve = list(diag(2), x()),
        ag_write_onnx = list(model(), tempfile(tmpdir = folder), x()),
        ag_write_safetensors = list(list(a = 1), tempfile(tmpdir = folder)),
        backward = list(with_grad_tape(sum(ag_param(1)))),
        clip_grad_norm = list(model(), NULL, 1),
        lr_scheduler_plateau = list(optimizer()),
        dp_train = list(model, list(x()), function(out, y) sum(out), n_iter = 1, verbose = FALSE)
      )
    )
  )
  # Any other export gets a tensor for each argument that has no default.
  others <- lapply(setNames(nm = setdiff(getNamespaceExports("vulkgrad"), names(listed))), get)
  c(listed, lapply(others, function(fn) {
    required <- vapply(formals(fn), function(default) is.name(default) && default == "", NA)
    function() replicate(sum(required), x(), simplify = FALSE)
  }))
}

bad_values <- function() {
  freed <- ag_ones(1)
  ag_free(freed)
  list(
    null = NULL,
    na = NA,
    na_number = NA_real_,
    na_text = NA_character_,
    text = "text",
    empty = numeric(),
    empty_list = list(),
    list = list(1, "a"),
    fn = function(...) NULL,
    environment = new.env(),
    complex = 1i,
    negative = -1,
    huge = 1e300,
    infinite = Inf,
    large = 2^31,
    several = c(1, 2, 3),
    frame = data.frame(a = 1),
    fake = structure(new.env(), class = "ag_tensor"),
    freed = freed,
    empty_tensor = ag_zeros(c(0, 0))
  )
}

# What went wrong, unless the call worked or gave one of our errors.
fault_of <- function(fn, arguments) {
  tryCatch(
    {
      utils::capture.output(suppressMessages(suppressWarnings(do.call(fn, arguments))))
      NULL
    },
    vulkgrad_error = function(error) NULL,
    error = conditionMessage
  )
}

test_devices("every export takes a bad argument, or refuses it with one of our errors", {
  skip_on_cran()
  folder <- withr::local_tempdir()
  threads <- ag_threads()
  withr::defer(ag_threads(threads))
  makers <- good_arguments(folder)
  withr::local_dir(folder)
  expect_setequal(names(makers), getNamespaceExports("vulkgrad"))
  has_hardhat <- requireNamespace("hardhat", quietly = TRUE)
  usable <- c(
    ag_launch = device == "gpu",
    ag_mlp = has_hardhat,
    ag_tabular = has_hardhat && device == "cpu"
  )
  expect_match(fault_of(sqrt, list("a")), "non-numeric")
  faults <- character()
  turn <- 0
  for (name in setdiff(names(makers), names(which(!usable)))) {
    fn <- get(name)
    bad <- bad_values()
    named <- function() as.list(match.call(fn, as.call(c(quote(fn), makers[[name]]()))))[-1]
    utils::capture.output(do.call(fn, named()))
    for (formal in union(setdiff(names(formals(fn)), "..."), setdiff(names(named()), ""))) {
      turn <- turn + 1
      for (kind in names(bad)[in_share(turn + seq_along(bad))]) {
        fault <- fault_of(fn, replace(named(), formal, bad[kind]))
        faults <- c(faults, sprintf("%s(%s = %s): %s", name, formal, kind, fault))
        ag_device(device)
      }
    }
  }
  expect_identical(faults, character())
  expect_identical(c(gradient_of(function(x) x^2, 3)), 6)
})
