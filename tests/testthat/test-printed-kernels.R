# The kernels run under whichever driver is in use, so Vulkan checks the references too.
inputs <- seq(-2.45, by = 0.125, length.out = 40)

case_results <- function(source, count, x = inputs, optimized = FALSE) {
  outputs <- ag_zeros(c(length(x), count))
  ag_launch(ag_kernel(spirv_of(source, optimized)), 1, ag_tensor(x), outputs)
  outputs$data
}

# `cases` has the expected numbers, named by their GLSL.
expect_cases <- function(cases, declarations = character(), x = inputs, tolerance = 0) {
  source <- cases_source(names(cases), declarations, length(x))
  results <- tryCatch(case_results(source, length(cases), x), vulkgrad_device_error = function(e) {
    if (grepl("which this GPU lacks", conditionMessage(e))) skip(conditionMessage(e)) else stop(e)
  })
  for (k in seq_along(cases)) {
    expected <- rep_len(as.double(cases[[k]]), length(x))
    expect_equal(results[, k], expected, tolerance = tolerance, label = names(cases)[[k]])
  }
}

test_kernels("loops, switches, calls and indexed variables give R's numbers", {
  expected <- t(vapply(0:39, FUN.VALUE = numeric(length(flow_cases)), function(i) {
    n <- i - 20
    below <- function(end) seq_len(max(end, 0)) - 1
    pairs <- expand.grid(a = below(i %% 4), b = below(i %% 5))
    v <- replace(1:4, i %% 4 + 1, 0)
    a <- replace((0:99)^2, i + 1, 1)
    c(
      sum(setdiff(below(min(n, 10)), 3)),
      max(1, ceiling(n / 4)),
      c(0, 1, 1, 2, 3, 5, 8, 13, 21)[[i %% 9 + 1]],
      7 * (i %% 2),
      sum((pairs$a * pairs$b + 1)[pairs$b >= pairs$a]),
      c(3, 2, 8, 12, 8)[[n %% 5 + 1]],
      c(7, 6, 4, 6)[[i %% 4 + 1]],
      sum(below(i) %% 3 == 1),
      2 * if (n %in% 0:5) n else 6,
      1000,
      which((i + 2) %% 1:41 == 0)[[2]],
      if (n > 0) 5 else 2,
      v[[(i + 1) %% 4 + 1]] + v[[1]],
      a[[2 * i + 1]] + a[[4]],
      5 - 2 * (i %% 3) + if (i %% 6 == 1) 0 else 4,
      19 - i - 19
    )
  }))
  for (optimized in c(FALSE, TRUE)) {
    results <- case_results(flow_source, length(flow_cases), optimized = optimized)
    # GLSL leaves the remainder of a negative number open.
    results[1:20, 6] <- expected[1:20, 6]
    expect_identical(results, expected)
  }
})

test_kernels("integers wrap, divide, shift and count their bits", {
  i <- 0:39
  n <- i - 20
  highest <- function(x) ifelse(x == 0, -1, floor(log2(x)))
  expect_cases(list(
    "n / 3" = trunc(n / 3),
    "100 / (2 * n + 1)" = trunc(100 / (2 * n + 1)),
    "(i - 8u) / 4u % 1024u" = (i - 8) %/% 4 %% 1024,
    "(i + 12u) % 6u + (i + 12u) / 6u" = i %% 6 + i %/% 6 + 2,
    "(i + 3u) * 0x80000001u >> 24" = 128 * ((i + 3) %% 2),
    "n >> 2" = n %/% 4,
    "~n ^ 5" = bitwXor(bitwNot(n), 5),
    "abs(n) * sign(n - 3)" = abs(n) * sign(n - 3),
    "clamp(n, -3, 4) + max(i, 7u)" = pmin(pmax(n, -3), 4) + pmax(i, 7),
    "findMSB(n)" = highest(ifelse(n < 0, -n - 1, n)),
    "findLSB(i)" = highest(bitwAnd(i, -i)),
    "bitCount(i)" = colSums(matrix(as.integer(intToBits(i)), 32)),
    "bitfieldReverse(i) >> 26" = colSums(matrix(as.integer(intToBits(i)), 32)[1:6, ] * 2^(5:0)),
    "bitfieldExtract(n, 1, 3)" = (n %/% 2 + 4) %% 8 - 4,
    "bitfieldInsert(255u, i, 2, 3)" = 227 + 4 * (i %% 8),
    "uint carry; uaddCarry(0xffffffe0u, i, carry); y = carry;" = i >= 32,
    "int high, low; imulExtended(n, 1 << 30, high, low); y = high;" = n %/% 4,
    "int(3 * x)" = trunc(3 * inputs),
    "any(lessThan(ivec2(n, 5), ivec2(0, n)))" = n < 0 | n > 5
  ))
})

test_kernels("the built-in functions of floats, vectors and matrices agree with R", {
  x <- inputs
  t <- pmin(pmax((x + 1) / 3, 0), 1)
  matrices <- lapply(x, function(x) matrix(c(x, 1, 0, 2, 5, x, 1, 0, 9), 3))
  m <- "mat3(x, 1, 0, 2, 5, x, 1, 0, 9)"
  of_matrices <- list(
    vapply(matrices, det, 0),
    vapply(matrices, function(m) solve(m)[2, 3], 0),
    vapply(matrices, function(m) (c(1, 2, 3) %*% m %*% t(m))[[2]], 0)
  )
  names(of_matrices) <- sprintf(
    c("determinant(%s)", "inverse(%s)[2][1]", "(vec3(1, 2, 3) * (%1$s * transpose(%1$s))).y"),
    m
  )
  cases <- list(
    "sin(x) + 2 * cos(x) + tanh(x)" = sin(x) + 2 * cos(x) + tanh(x),
    "atan(x, -0.5) + asin(x / 3) + asinh(x)" = atan2(x, -0.5) + asin(x / 3) + asinh(x),
    "exp(x) - log(x + 3) + exp2(x) * log2(x + 4)" = exp(x) - log(x + 3) + 2^x * log2(x + 4),
    "pow(x + 3, x) + sqrt(x + 3) - inversesqrt(x + 3)" = (x + 3)^x + (x + 2) / sqrt(x + 3),
    "floor(x) + 10 * ceil(x) + 100 * roundEven(x)" = floor(x) + 10 * ceiling(x) + 100 * round(x),
    "fract(x) + mod(x, 0.75) * sign(x)" = x %% 1 + x %% 0.75 * sign(x),
    "mix(2, x, 0.25) + step(1, x) + smoothstep(-1, 2, x)" =
      1.5 + x / 4 + (x >= 1) + t^2 * (3 - 2 * t),
    "int e; y = frexp(x, e); y = ldexp(y, e + 1) + e;" = 2 * x + floor(log2(abs(x))) + 1,
    "float whole; y = modf(x, whole) - whole;" = x - 2 * trunc(x),
    "isnan(uintBitsToFloat(0x7f7ffffeu + i))" = 0:39 > 2,
    "isinf(uintBitsToFloat(0x7f7ffffeu + i))" = 0:39 == 2,
    "distance(vec2(x, 1), vec2(2)) + normalize(vec2(x, 2)).y" =
      sqrt((x - 2)^2 + 1) + 2 / sqrt(x^2 + 4),
    "cross(vec3(x, 1, 2), vec3(3, x, 4)).z" = x^2 - 3,
    "reflect(vec2(x, 1), vec2(0.6, 0.8)).x" = x - 1.2 * (0.6 * x + 0.8),
    "unpackUnorm4x8(packUnorm4x8(vec4(0, 0, x, 1))).z" = round(255 * pmin(pmax(x, 0), 1)) / 255,
    "unpackSnorm2x16(packSnorm2x16(vec2(1, x))).y" = pmin(pmax(x, -1), 1)
  )
  expect_cases(c(cases, of_matrices), tolerance = 2e-4)
})

test_kernels("64-bit numbers keep their precision", {
  n <- -20:19
  expect_cases(
    list(
      "(double(n) + 1e12lf) - 1e12lf" = n,
      "sqrt(double(n * n) * 1e60lf) / 1e30lf" = abs(n),
      "(int64_t(n) << 40) / (int64_t(3) << 38)" = trunc(4 * n / 3),
      "unpackUint2x32(uint64_t(i) * 0x180000000ul).y" = floor(1.5 * 0:39),
      "int64_t(double(n) * 1e15lf) / 1000000000000000l" = n
    ),
    extensions("EXT_shader_explicit_arithmetic_types"),
    tolerance = 1e-6
  )
})

test_kernels("8- and 16-bit numbers wrap and round", {
  n <- -20:19
  expect_cases(
    list(
      "int8_t(n) * int8_t(20)" = (20 * n + 128) %% 256 - 128,
      "uint16_t(n) / uint16_t(3)" = n %% 65536 %/% 3,
      "int16_t(n) >> 1" = n %/% 2,
      "unpack8(i * 0x01020304u).z" = (0:39 * 0x01020304) %/% 65536 %% 256,
      "float16_t(n) * float16_t(0.5) + float16_t(100)" = n / 2 + 100
    ),
    extensions("EXT_shader_explicit_arithmetic_types")
  )
})

test_kernels("subgroups vote, exchange and scan, also when some threads stay out", {
  used <- extensions(paste0("KHR_shader_subgroup_", c("vote", "ballot", "arithmetic", "shuffle")))
  # The second fills no whole number of warps.
  for (threads in c(64, 40)) {
    i <- seq_len(threads) - 1
    ids <- case_results(cases_source("gl_SubgroupID", used, threads), 1, i)[, 1]
    within <- function(f, x = i, among = TRUE) ave(x, paste(ids, among), FUN = f) * among
    some <- i %% 3 != 0
    cases <- list(
      "subgroupAdd(x)" = within(sum),
      "subgroupMin(ivec2(0, n)).y" = within(min) - 20,
      "subgroupInclusiveAdd(i)" = within(cumsum),
      "subgroupExclusiveMul(i % 8 == 0 ? 2.0 : 1.0)" =
        within(function(x) cumprod(x) / x, 1 + (i %% 8 == 0)),
      "subgroupElect()" = !duplicated(ids),
      "subgroupAny(i == 35)" = ids == ids[[36]],
      "subgroupAll(i != 35)" = ids != ids[[36]],
      "subgroupAllEqual(i / 36)" = within(function(x) all(x == x[[1]]), i %/% 36),
      "subgroupBallotExclusiveBitCount(subgroupBallot(i % 3 != 0))" = within(cumsum, +some) - some,
      "subgroupShuffle(x, 0)" = within(min),
      "if (i % 3 != 0) y = subgroupMax(x);" = within(max, among = some),
      "if (i % 3 != 0) y = subgroupExclusiveAdd(x);" = within(cumsum, among = some) - i * some,
      "if (i % 3 != 0) y = subgroupBroadcastFirst(x);" = within(min, among = some)
    )
    expect_cases(cases, used, i)
  }
})

test_kernels("atomics in shared memory see every thread", {
  each <- function(start, call) {
    sprintf("barrier(); if (i == 0) s = %s; barrier(); %s; barrier(); y = s;", start, call)
  }
  cases <- list(-20, 19, 63, 40, 5)
  names(cases) <- each(
    c(0, -99, 0, 0, 3),
    c(
      "atomicMin(s, n)",
      "atomicMax(s, n)",
      "atomicOr(s, int(i))",
      "atomicAdd(s, 1)",
      "atomicCompSwap(s, n, n == 3 ? 5 : n)"
    )
  )
  expect_cases(cases, "shared int s;")
})

test_kernels("a buffer's structures and matrices lie as its layout says", {
  kernel <- ag_kernel(glsl(
    c(
      "struct S { vec3 v; float f; mat2 m; };",
      "layout(binding = 0) buffer A { vec2 head; layout(row_major) mat2x3 r; S items[]; };",
      buffers("x", "y")[[2]]
    ),
    "S s = items[i]; y[i] = s.v.z + s.f + s.m[i][1] + r[i].z + items.length();",
    "local_size_x = 2"
  ))
  y <- ag_zeros(2)
  ag_launch(kernel, 1, ag_tensor(as.double(0:26)), y)
  expect_identical(c(y$data), c(10 + 11 + 13 + 6 + 2, 18 + 19 + 23 + 7 + 2))
})

test_kernels("outside Vulkan, no index reaches past a binding or an array", {
  skip_if(vulkgrad:::gpu_in_use()$backend == "vulkan", "Vulkan promises less")
  i <- 0:39
  expect_cases(
    list(
      "inputs[i + 30]" = c(inputs[31:40], numeric(30)),
      "inputs[n]" = c(numeric(20), inputs[1:20]),
      "inputs[i + 0x40000000u]" = 0,
      "outputs[-1 - int(i)] = 5; y = 1;" = 1,
      "float a[50]; a[49] = 3; a[(i + 1) * 10000000] += 1; y = a[49];" = 4,
      "s[i * 99999999] = 1; barrier(); y = s[3];" = 1,
      "100 / (i / 64)" = 100
    ),
    "shared float s[4];",
    tolerance = 1e-6
  )
})

test_that("constants are folded, dead code is dropped, and vectors stay whole", {
  skip_without_glslc()
  code <- spirv_of(glsl(
    c(
      extensions("EXT_control_flow_attributes"),
      "layout(constant_id = 0) const bool WAVY = false;",
      buffers("x", "y", type = "vec4")
    ),
    c(
      "vec4 parts[20]; float unused = cos(x[0].x);",
      "[[unroll]] for (int k = 0; k < 20; k++) parts[k] = x[i + k];",
      "y[i] = WAVY ? sin(parts[3]) : tanh(parts[7]);"
    )
  ))
  for (language in c("cuda", "opencl")) {
    text <- printed(code, language)
    expect_match(text, "tanh")
    expect_no_match(text, "\\b(sinf?|cosf?|for|vg_private)\\b")
    expect_length(gregexpr("vg_global(uint4", text, fixed = TRUE)[[1]], 2)
  }
})

test_that("what cannot be printed is refused by name", {
  skip_without_glslc()
  refused <- function(declarations, body, pattern, language = "cuda") {
    code <- spirv_of(glsl(c(declarations, buffers("x")), body))
    printed(spirv_of(axpy_source))
    expect_refusal(printed(code, language), "value", pattern)
  }
  refused(extensions("EXT_shader_atomic_float"), "atomicAdd(x[0], 1.0);", "OpAtomicFAddEXT")
  refused(extensions("ARB_shader_clock"), "x[i] = clock2x32ARB().x;", "OpReadClockKHR")
  refused("layout(binding = 1, r32f) uniform image2D m;", "x[i] = imageSize(m).x;", "an image")
  refused(
    extensions("KHR_shader_subgroup_quad"),
    "x[i] = subgroupQuadSwapVertical(x[i]);",
    "OpGroupNonUniformQuadSwap",
    "opencl"
  )
  refused(
    c(
      extensions("EXT_buffer_reference", "EXT_buffer_reference_uvec2"),
      "layout(buffer_reference) buffer Far { float at; };"
    ),
    "x[i] = Far(uvec2(i, 0)).at;",
    "other than through its variables"
  )
  doubling <- sprintf("float f%d(float a) { return f%2$d(a) + f%2$d(a + 1); }", 1:30, 0:29)
  refused(c("float f0(float a) { return a; }", doubling), "x[i] = f30(x[i]);", "too long")
  refused("", paste(strrep("if (x[i] > 0) ", 250), "x[i] = 1;"), "nested too deeply")
  expect_refusal(printed(raw(40)), "value", "not SPIR-V")
})
