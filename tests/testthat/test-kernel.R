test_that("a kernel comes from text, either kind of file or bytes, and prints its interface", {
  skip_without_glslc()
  kernel <- ag_kernel(axpy_source, "axpy")
  expect_identical(
    capture.output(kernel),
    c(
      "<ag_kernel \"axpy\": groups of 32 x 1 x 1 threads>",
      "  binding 0 (x): f32, only read",
      "  binding 1 (y): f32, written",
      "  push constants: uint n, float a"
    )
  )
  folder <- withr::local_tempdir("it's $(odd) ; name")
  writeLines(axpy_source, file.path(folder, "axpy.comp"))
  writeBin(kernel$code, file.path(folder, "axpy.spv"))
  expect_identical(ag_kernel(paste(axpy_source, collapse = "\r\n"), "axpy"), kernel)
  expect_identical(ag_kernel(file.path(folder, "axpy.comp")), kernel)
  expect_identical(ag_kernel(file.path(folder, "axpy.spv")), kernel)
  expect_identical(ag_kernel(kernel$code, "axpy"), kernel)
})

test_that("an included file is read afresh each time", {
  skip_without_glslc()
  folder <- withr::local_tempdir("a b")
  path <- file.path(folder, "k.comp")
  writeLines(glsl(c("#include \"size.glsl\"", buffers("x")), "x[i] = 1;", "local_size_x = N"), path)
  for (size in c(4, 8)) {
    writeLines(paste("#define N", size), file.path(folder, "size.glsl"))
    expect_output(print(ag_kernel(path)), sprintf("groups of %d x", size))
  }
})

test_that("compiled text is cached by content, and other text then needs the compiler", {
  skip_without_glslc()
  withr::local_envvar(R_USER_CACHE_DIR = withr::local_tempdir())
  kernel <- ag_kernel(axpy_source)
  withr::local_envvar(PATH = withr::local_tempdir(), VULKAN_SDK = NA)
  expect_identical(ag_kernel(axpy_source), kernel)
  expect_refusal(ag_kernel(c(axpy_source, "// changed")), "compile", "needs glslc")
  writeBin(rev(kernel$code), dir(kernel_cache_folder(), full.names = TRUE))
  expect_refusal(ag_kernel(axpy_source), "compile", "needs glslc")
})

test_that("a compile error shows the line", {
  skip_without_glslc()
  expect_refusal(
    ag_kernel(glsl(buffers("x"), "x[i] = 100 % nowhere;")),
    "compile",
    "line 6: error: 'nowhere'[^\n]*\n +x\\[i\\] = 100 % nowhere;"
  )
})

test_that("a capability with no number is refused", {
  skip_without_glslc()
  code <- append(ag_kernel(axpy_source)$code, as.raw(c(17, 0, 1, 0)), 20)
  expect_refusal(ag_kernel(code), "file", "capability is cut short")
})

test_that("what is no kernel is refused", {
  path <- withr::local_tempfile(fileext = ".spv")
  expect_refusal(ag_kernel(path), "file", "no file")
  for (content in list(raw(), charToRaw(strrep("not SPIR-V at all", 4)))) {
    writeBin(content, path)
    expect_refusal(ag_kernel(path), "file", "not valid SPIR-V")
  }
  expect_refusal(ag_kernel(raw(5 * 2^20)), "file", "4 MiB")
  for (source in list(NULL, 1, list("a"))) {
    expect_refusal(ag_kernel(source), "type", "`source`")
  }
  expect_refusal(ag_kernel(NA_character_), "value", "`source`")
  expect_refusal(ag_launch("kernel", 1), "type", "ag_kernel")
})

test_that("an interface that a launch cannot fill is refused", {
  skip_without_glslc()
  refused <- function(declarations, pattern, body = "") {
    expect_refusal(ag_kernel(glsl(declarations, body)), "value", pattern)
  }
  refused(character(), "must have buffers")
  refused("layout(binding = 32) buffer B { float x[]; };", "from 0 to 31")
  refused("layout(set = 1, binding = 0) buffer B { float x[]; };", "set 0")
  refused("layout(binding = 0) uniform U { float x; };", "uniform block")
  refused("layout(binding = 0, r32f) uniform image2D picture;", "an image")
  refused("layout(binding = 0) buffer B { float x[]; } several[2];", "array of buffers")
  refused(c(buffers("x"), constants("float many[33];")), "128 bytes")
  refused(c(buffers("x"), constants("float many[100000000];")), "128 bytes")
  refused(c(buffers("x"), constants("layout(offset = 128) float far;")), "128 bytes")
})

test_kernels("a launch runs in order with other work, and spares earlier values and views", {
  x <- normal(7, 11)
  y <- ag_tensor(x)^2
  earlier <- list(y$data, ag_reshape(y, 11, 7), t(y), y[, 2:3], ag_detach(y))
  expected <- values_of(earlier)
  axpy(ag_tensor(x) + 1, y, 0.5)
  expect_close(3 * y, 3 * (x^2 + 0.5 * (x + 1)))
  expect_identical(values_of(earlier), expected)
})

test_kernels("views that are turned or start anywhere bind as their elements, and stay apart", {
  x <- normal(5, 9)
  whole <- ag_tensor(x)
  part <- whole[, 2:4]
  axpy(t(whole)[1:5, 1:3], part, 2)
  expect_close(part, x[, 2:4] + 2 * t(x)[1:5, 1:3])
  expect_identical(whole$data, x)
})

test_kernels("a tensor that nobody shares is written with no copy", {
  x <- ag_ones(40)
  y <- ag_zeros(40)
  ag_perf_stats(reset = TRUE)
  for (i in 1:700) {
    ag_launch(if (i == 1) kernel <- ag_kernel(axpy_source) else kernel, 2, x, y, 40L, as.double(i))
  }
  expect_identical(ag_perf_stats()$kernel_launches, 700)
  expect_identical(c(y$data), rep(700 * 701 / 2, 40))
})

test_kernels("one tensor may fill two bindings", {
  y <- ag_tensor(1:5)
  kept <- ag_detach(y)
  expect_identical(c(axpy(y, y, 2)$data), 3 * 1:5)
  expect_identical(c(kept$data), 1 * 1:5)
})

test_kernels("a write through an atomic or a built-in's output is noticed", {
  kernel <- ag_kernel(glsl(
    c(buffers("n", type = "int"), "layout(binding = 1) buffer F { float f[]; };"),
    "atomicAdd(n[0], 1); if (i == 0) modf(2.5, f[0]);"
  ))
  tensors <- list(ag_tensor(2e9 + 1, dtype = "i32"), ag_zeros(1))
  kept <- lapply(tensors, ag_detach)
  ag_launch(kernel, 3, tensors[[1]], tensors[[2]])
  expect_identical(vapply(c(tensors, kept), as.double, 0), c(2e9 + 97, 2, 2e9 + 1, 0))
})

test_kernels("groups span three axes, and zero of them do nothing", {
  kernel <- ag_kernel(glsl(
    buffers("x"),
    "uvec3 p = gl_GlobalInvocationID; x[p.x + 4 * p.y + 24 * p.z] = p.x + 10 * p.y + 100 * p.z;",
    "local_size_x = 2, local_size_y = 2"
  ))
  x <- ag_zeros(c(4, 6, 5))
  ag_launch(kernel, c(2, 0, 5), x)
  expect_identical(sum(x$data), 0)
  ag_launch(kernel, c(2, 3, 5), x)
  expect_identical(x$data, outer(outer(0:3, 10 * 0:5, `+`), 100 * 0:4, `+`))
})

test_kernels("push constants fill vectors, arrays and matrices, with or without their padding", {
  kernel <- ag_kernel(glsl(
    c(buffers("x"), constants("int k; vec2 v; bool b; float a[2]; layout(row_major) mat2 m;")),
    "if (i == 0) { x[0] = k; x[1] = v.y; x[2] = b ? 1 : 0; x[3] = a[1]; x[4] = m[1][0]; }"
  ))
  launched <- function(...) {
    x <- ag_zeros(5)
    ag_launch(kernel, 1, ..., x)
    c(x$data)
  }
  rest <- list(c(1.5, 2.5), TRUE, c(3, 4))
  expect_identical(do.call(launched, c(-7L, rest, list(c(5, 6, 7, 8)))), c(-7, 2.5, 1, 4, 6))
  padded <- c(list(writeBin(-7L, raw()), raw(4)), rest, list(raw(4), c(5, 6, 7, 8)))
  expect_identical(do.call(launched, padded), c(-7, 2.5, 1, 4, 6))
})

test_kernels("halves can be reached as words, and a parameter's master follows", {
  kernel <- ag_kernel(glsl(
    buffers("x", type = "uint"),
    "if (i < x.length()) x[i] = packHalf2x16(2 * unpackHalf2x16(x[i]));"
  ))
  x <- ag_param(1:5, dtype = "f16")
  ag_launch(kernel, 1, x)
  expect_identical(c(x$data, (x + 0)$data), rep(2 * 1:5, 2))
})

test_kernels("an index past the end harms no other tensor", {
  paths <- ag_device_info()$fast_paths
  skip_if_not(paths$on[paths$name == "kernel_bounds_checks"])
  tensors <- replicate(21, ag_zeros(64))
  ag_launch(ag_kernel(glsl(buffers("x"), "x[i] = 1;")), 2000, tensors[[11]])
  expect_identical(vapply(tensors, function(x) sum(x$data), 0), 64 * (1:21 == 11))
})

test_kernels("a launch is checked against the kernel and the device", {
  kernel <- ag_kernel(axpy_source)
  x <- ag_ones(4)
  y <- ag_zeros(4)
  expect_refusal(ag_launch(kernel, 1, x, 4L, 1), "value", "2 buffers, but was given 1")
  expect_refusal(
    ag_launch(kernel, 1, x, ag_zeros(4, "cpu"), 4L, 1),
    "device",
    "1 \\(y\\) is on the CPU"
  )
  expect_refusal(ag_launch(kernel, 1, ag_cast(x, "i32"), y, 4L, 1), "type", "is i32, .* takes f32")
  expect_refusal(ag_launch(kernel, 1, x, y, 4L), "value", "8 bytes .*uint n, float a.* given 4")
  expect_refusal(ag_launch(kernel, 1, x, y, 4, 1), "type", "`uint n`.*as.integer")
  expect_refusal(ag_launch(kernel, 1, x, y, 4L, 1L), "type", "`float a`.*as.double")
  expect_refusal(ag_launch(kernel, 1, x, y, NA_integer_, 1), "value", "NA")
  expect_refusal(ag_launch(kernel, 1, x, y, "4", 1), "type", "push constants")
  for (groups in list(-1, 1.5, NA_real_, 1:4, numeric(), 2^31)) {
    expect_refusal(ag_launch(kernel, groups, x, y, 4L, 1), "value", "`groups`")
  }
  expect_refusal(ag_launch(kernel, c(1, 2^31 - 1), x, y, 4L, 1), "value", "along y.*limit")
  launched <- function(...) ag_launch(ag_kernel(glsl(...)), 1, y)
  expect_refusal(
    launched("layout(binding = 0) buffer B { float x[5]; };", "x[0] = 1;"),
    "shape",
    "needs 20"
  )
  expect_refusal(
    launched(buffers("x"), "x[i] = 1;", "local_size_x = 128, local_size_y = 128"),
    "value",
    "16384 threads"
  )
  expect_refusal(
    launched(c(buffers("x"), "shared float s[1000000];"), "x[i] = s[i];"),
    "value",
    "shared memory"
  )
  expect_refusal(with_grad_tape(axpy(x, 2 * ag_param(1:4), 1)), "value", "ag_function")
  expect_identical(c(axpy(x, y, 3)$data), rep(3, 4))
})

test_kernels("launches replay as they run eagerly", {
  kernel <- ag_kernel(axpy_source)
  plans <- expect_equals_eager(function(prepare) {
    total <- ag_zeros(6)
    shift <- ag_ones(6)
    step <- prepare(function(x, y) {
      before <- 2 * total
      ag_launch(kernel, 1, x^2, total, 6L, 0.5)
      ag_launch(kernel, 1, shift, y, 6L, 1)
      fresh <- ag_zeros(6)
      ag_launch(kernel, 1, total, fresh, 6L, 3)
      list(before, fresh + before, ag_detach(total))
    })
    lapply(1:5, function(i) {
      # A view that starts where no descriptor may.
      shift$data <- ag_tensor(normal(6, 5))[, i]
      y <- ag_tensor(normal(6, 2))[, 2]
      c(step(ag_tensor(normal(6, 1)), y), y)
    })
  })
  expect_identical(plans$replays, 4)
})

test_kernels("a plan keeps its bindings while other launches come and go", {
  kernel <- ag_kernel(axpy_source)
  add_to <- function(y, x) ag_launch(kernel, 1, x, y, 3L, 1)
  totals <- replicate(2, ag_zeros(3))
  step <- ag_compile(function(x) add_to(totals[[1]], x))
  for (round in 1:4) {
    step(ag_ones(3))
    for (i in 1:70) {
      add_to(totals[[2]], ag_ones(3))
    }
    ag_synchronize()
  }
  expect_identical(vapply(totals, function(x) x$data[[3]], 0), c(4, 280))
})

test_kernels("a saved kernel runs in a process that has no compiler", {
  path <- withr::local_tempfile(fileext = ".rds")
  saveRDS(ag_kernel(axpy_source), path)
  result <- in_new_process(bquote({
    Sys.setenv(PATH = "", VULKAN_SDK = "")
    y <- vulkgrad::ag_tensor(1:3, "gpu")
    vulkgrad::ag_launch(readRDS(.(path)), 1, vulkgrad::ag_ones(3, "gpu"), y, 3L, 0.5)
    c(y$data)
  }))
  expect_identical(result, 1:3 + 0.5)
})
