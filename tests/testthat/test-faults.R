inject_fault <- function(site, countdown) .Call(C_inject_fault, site, countdown)

used_bytes <- function() {
  gc()
  vapply(c("cpu", if (has_gpu) "gpu"), function(device) .Call(C_memory_stats, device)$used, 0)
}

# Makes each allocation of `job(fresh)` fail in turn, where `fresh` is what `prepare()` gives.
# Nothing may leak, and afterwards the same objects must give what they give without a fault.
expect_survives_each_failure <- function(job, prepare = list) {
  outcome <- function(fresh) withr::with_seed(2, values_of(job(fresh)))
  made <- function() withr::with_seed(1, prepare())
  expected <- outcome(made())
  before <- used_bytes()
  for (countdown in seq_len(1e4)) {
    fresh <- made()
    inject_fault("allocation", countdown)
    result <- tryCatch(outcome(fresh), vulkgrad_memory_error = function(error) NULL)
    if (inject_fault("allocation", 0) > 0) {
      break
    }
    # A failed request to the driver is tried again, and so may go unnoticed.
    testthat::expect_identical(result %||% outcome(fresh), expected)
  }
  rm(fresh)
  testthat::expect_gt(countdown, 5)
  testthat::expect_identical(used_bytes(), before)
}

gradients_of <- function(model, loss) {
  values_of(gradients_in(differentiate(loss, FALSE, FALSE), unname(model$parameters())))
}

test_devices("each allocation of an image net's gradient may fail", {
  skip_on_cran()
  model <- ag_sequential(
    ag_conv(1, 2, 2, activation = "relu"),
    ag_pool(),
    ag_flatten(),
    ag_dropout(0.5),
    ag_linear(8, 3)
  )
  x <- normal(5, 5, 1, 2)
  expect_survives_each_failure(function(unused) {
    gradients_of(model, with_grad_tape(ag_softmax_cross_entropy_loss(model$forward(x), c(0, 2))))
  })
})

test_devices("each allocation of a sequence net's gradient may fail", {
  skip_on_cran()
  model <- ag_sequential(
    ag_embedding(5, 4),
    ag_layer_norm(4),
    ag_multihead_attention(4, 2),
    ag_activation("sigmoid"),
    ag_sc_dense(4, 2, 32)
  )
  expect_survives_each_failure(function(unused) {
    model$layers[[5]]$W$data <- model$layers[[5]]$W
    gradients_of(model, with_grad_tape(max(cbind(model$forward(c(0, 4, 4)), ag_ones(2)))))
  })
})

test_devices("each allocation of a recording, of its first replay and of saving may fail", {
  skip_on_cran()
  x <- normal(3, 4)
  job <- function(fresh) {
    ag_load_state(fresh$model, fresh$state)
    losses <- replicate(2, fresh$step(x, x[1:2, ]))
    list(losses, weights_of(unserialize(serialize(fresh$model, NULL))))
  }
  expect_survives_each_failure(job, function() {
    model <- ag_sequential(ag_linear(3, 2, "relu"))
    optimizer <- optimizer_sgd(model)
    step <- function(x, y) {
      optimizer$zero_grad()
      train_step(model, optimizer, x, y)
    }
    list(model = model, state = ag_state(model), step = ag_compile(step))
  })
})

test_that("each allocation of opening the GPU and of its first kernels may fail", {
  skip_without_gpu()
  errors <- in_new_process(bquote({
    library(vulkgrad)
    inject <- function(countdown) .Call(vulkgrad:::C_inject_fault, "allocation", countdown)
    kernel <- readRDS(.(normalizePath(test_path("fixtures", "format-1.rds"))))$kernel
    stages <- list(function() ag_device("gpu"), function() ag_profile(exp(ag_ones(3))), function() {
      ag_launch(kernel, 1, ag_ones(3), ag_ones(3), 3L, 1)
    })
    classes <- lapply(stages, function(stage) {
      seen <- NULL
      for (countdown in 1:200) {
        inject(countdown)
        seen <- c(
          seen,
          tryCatch(stage(), condition = function(problem) list(class(problem)[[1]]))[1]
        )
        if (inject(0) > 0) break
      }
      intersect(unlist(seen), c("vulkgrad_warning", "vulkgrad_memory_error", "simpleError"))
    })
    list(
      classes,
      ag_default_device(),
      c((ag_ones(2) + 1)$data),
      .Call(vulkgrad:::C_validation_messages)
    )
  }))
  classes <- list("vulkgrad_warning", "vulkgrad_memory_error", "vulkgrad_memory_error")
  expect_identical(errors, list(classes, "gpu", c(2, 2), character()))
})

test_that("a GPU that is lost at a submit or a wait gives errors, and the CPU still works", {
  skip_without_gpu()
  for (site in c("submit", "wait")) {
    for (prepare in c("identity", "ag_compile")) {
      found <- in_new_process(bquote({
        library(vulkgrad)
        x <- ag_ones(3, "gpu")
        twice <- .(as.name(prepare))(function(x) 2 * x)
        twice(x)$data
        .Call(vulkgrad:::C_inject_fault, .(site), 1)
        messages <- replicate(2, tryCatch(twice(x)$data, vulkgrad_device_error = conditionMessage))
        rm(x, twice)
        ag_empty_cache()
        history <- ag_fit(ag_linear(1, 1), 1:9, 1:9, ag_mse_loss, epochs = 2)
        ag_profile(ag_synchronize())
        list(messages, nrow(history), ag_gpu_available())
      }))
      expect_match(found[[1]], "lost.*CPU still works")
      expect_identical(found[2:3], list(2L, FALSE))
    }
  }
})

test_that("a GPU that is really full says so, after dead tensors have made room", {
  skip_without_gpu()
  local_defaults("gpu")
  total <- ag_memory_stats()$total
  skip_if(
    gpu_in_use()$type != "discrete" && total > 2^32,
    "it shares the host's memory"
  )
  skip_if(
    has_real_gpu && !nzchar(Sys.getenv("VULKGRAD_TEST_FILLS_GPU")),
    "other tests share the GPU"
  )
  elements <- min(total / 8, ag_device_info()$limits$max_tensor_bytes / 2) / 4
  fill <- function() {
    held <- list()
    error <- expect_error(
      repeat {
        held <- c(held, ag_zeros(elements))
      },
      class = "vulkgrad_memory_error"
    )
    expect_match(
      conditionMessage(error),
      "[0-9.]+ MiB were needed, and tensors hold [0-9.]+ MiB of its [0-9]+"
    )
    expect_close(ag_ones(2, "cpu") + 1, c(2, 2))
    length(held)
  }
  counts <- c(fill(), fill())
  expect_gte(min(counts) * elements * 4, total / 2)
  ag_empty_cache()
  expect_close(sum(ag_ones(1000)), 1000)
})

test_that("guard bytes catch a kernel that writes past its tensor", {
  skip_without_gpu()
  skip_without_glslc()
  # A buffer is bound in whole words, so this reaches the half after an odd number of them.
  source <- glsl(buffers("x", type = "uint"), "if (i < x.length()) x[i] = 0;")
  found <- in_new_process(
    env = c(VULKGRAD_GUARD = "1"),
    bquote({
      launch <- function(count) {
        x <- vulkgrad::ag_ones(count, "gpu", "f16")
        tryCatch(
          vulkgrad::ag_launch(vulkgrad::ag_kernel(.(source)), 1, x),
          error = conditionMessage
        )
      }
      list(launch(4), launch(3))
    })
  )
  expect_identical(found, list(NULL, "A kernel wrote past its buffer of 6 bytes."))
})

test_that("guard bytes do not count as transfers", {
  skip_without_gpu()
  moved <- in_new_process(
    env = c(VULKGRAD_GUARD = "1"),
    quote({
      vulkgrad::ag_device("gpu")
      x <- vulkgrad::ag_ones(3)
      vulkgrad::ag_perf_stats(reset = TRUE)
      as.matrix(x + x)
      unlist(vulkgrad::ag_perf_stats()[c("bytes_to_device", "bytes_from_device")])
    })
  )
  expect_identical(moved, c(bytes_to_device = 0, bytes_from_device = 12))
})

test_that("a save that is killed half way, or finds no room, leaves the old file whole", {
  skip_on_os("windows")
  folder <- withr::local_tempdir()
  paths <- file.path(folder, c("model.rds", "tensors.safetensors"))
  ag_save_model(ag_linear(2, 2), paths[[1]])
  ag_write_safetensors(list(a = 1), paths[[2]])
  before <- tools::md5sum(paths)
  # Past this limit on a file's size, a process is killed, unless it ignores the signal.
  run <- function(save, ignoring) {
    code <- deparse1(
      bquote(tryCatch(.(save), vulkgrad_file_error = function(error) quit(status = 7))),
      "\n"
    )
    command <- shQuote(c(file.path(R.home("bin"), "Rscript"), withr::local_tempfile(lines = code)))
    withr::local_envvar(R_LIBS = paste(.libPaths(), collapse = ":"), R_TESTS = "")
    shell <- paste(
      c(if (ignoring) "trap '' XFSZ;", "ulimit -c 0; ulimit -f 200;", command),
      collapse = " "
    )
    system2("sh", c("-c", shQuote(shell)), stdout = FALSE, stderr = FALSE)
  }
  saves <- c(
    bquote(vulkgrad::ag_save_model(vulkgrad::ag_linear(400, 400), .(paths[[1]]))),
    bquote(vulkgrad::ag_write_safetensors(list(a = diag(400)), .(paths[[2]])))
  )
  expect_identical(vapply(saves, run, 0L, ignoring = TRUE), c(7L, 7L))
  expect_setequal(dir(folder, all.files = TRUE, no.. = TRUE), basename(paths))
  expect_true(all(vapply(saves, run, 0L, ignoring = FALSE) > 128))
  expect_identical(tools::md5sum(paths), before)
})

test_that("fifty scripts that quit holding GPU work all exit cleanly", {
  skip_without_gpu()
  skip_on_cran()
  skip_on_os("windows")
  endings <- expression(NULL, ag_compile(tanh)(x), gc(), unloadNamespace("vulkgrad"), {
    unloadNamespace("vulkgrad")
    library(vulkgrad)
    x <- x + ag_ones(3, "gpu")
  })
  scripts <- rep_len(endings, if (has_real_gpu) 50 else 5)
  done <- parallel::mclapply(mc.cores = min(8, parallel::detectCores()), scripts, function(ending) {
    in_new_process(bquote({
      library(vulkgrad)
      assign("x", ag_ones(3, "gpu") + 1, globalenv())
      .(ending)
      "done"
    }))
  })
  expect_identical(unique(done), list("done"))
})
