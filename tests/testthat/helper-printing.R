printed <- function(code, language = "cuda", bindings = 2L) {
  text <- .Call(vulkgrad:::C_print_spirv, code, language, bindings)
  testthat::skip_if(is.null(text), "built without the GPU backend")
  text
}

# SPIR-V that ag_kernel() has not checked. Optimized code has phis where plain code has variables.
spirv_of <- function(source, optimized = FALSE) {
  files <- c(withr::local_tempfile(fileext = ".comp"), withr::local_tempfile())
  writeLines(source, files[[1]])
  flags <- c("--target-env=vulkan1.2", if (optimized) "-O", shQuote(files[[1]]), "-o")
  stopifnot(system2(vulkgrad:::find_tool("glslc"), c(flags, shQuote(files[[2]]))) == 0)
  readBin(files[[2]], "raw", file.size(files[[2]]))
}

extensions <- function(...) sprintf("#extension GL_%s : require", c(...))

# Each of 40 threads has `x`, its element of the input, and `n`, which is i - 20. It gives one
# number for each case. A case is an expression, or statements that set `y`.
cases_source <- function(cases, declarations = character(), size = 40) {
  statements <- ifelse(grepl(";", cases), cases, sprintf("y = float(%s);", cases))
  glsl(
    c(declarations, buffers("inputs", "outputs")),
    c(
      "float x = inputs[i]; int n = int(i) - 20;",
      sprintf("{ float y = 0; %s outputs[i + %d] = y; }", statements, size * (seq_along(cases) - 1))
    ),
    sprintf("local_size_x = %d", size)
  )
}

flow_cases <- c(
  "for (int k = 0; k < n; k++) { if (k == 3) continue; if (k > 9) break; y += k; }",
  "int k = n; do { y += 1; k -= 4; } while (k > 0);",
  "float b = 1; for (uint k = 0; k < i % 9; k++) { float t = y; y = b; b += t; }",
  "float b = 7; for (uint k = 0; k < i; k++) { float t = y; y = b; b = t; }",
  "for (uint a = 0; a < i % 4; a++) for (uint b = a; b < i % 5; b++) y += a * b + 1;",
  "switch (n % 5) { case 0: y += 1; case 1: y += 2; break; case 3: y += 4; default: y += 8; }",
  "switch (i % 4) { case 0: y += 1; default: y += 2; case 2: y += 4; }",
  "for (uint k = 0; k < i; k++) switch (k % 3) { case 0: continue; case 1: y += 1; break; }",
  "[[unroll]] for (int k = 0; k < 6; k++) { if (k == n) break; y += 2; }",
  "[[unroll]] for (int k = 0; k < 1000; k++) y += 1;",
  "first_divisor(i + 2)",
  "uint calls = 0; y = float(n > 0 && counted(calls) || counted(calls)) + 2 * calls;",
  "vec4 v = vec4(1, 2, 3, 4); v[i % 4] = 0; y = v[(i + 1) % 4] + v.x;",
  "float a[100]; for (int k = 0; k < 100; k++) a[k] = k * k; a[i] = 1; y = a[2 * i] + a[3];",
  "Pair a[3] = Pair[](Pair(1, vec3(2)), Pair(3, vec3(4)), Pair(5, vec3(6)));
   a[i % 3].second[i % 2] = 0; y = a[2 - i % 3].first + a[1].second.y;",
  "pairs[i] = Pair(n, vec3(1, 2, n)); barrier(); y = pairs[39 - i].second.z + pairs[1].first;"
)

flow_source <- cases_source(
  flow_cases,
  c(
    extensions("EXT_control_flow_attributes"),
    "struct Pair { int first; vec3 second; }; shared Pair pairs[40];",
    "uint first_divisor(uint m) { for (uint k = 2;; k++) if (m % k == 0) return k; }",
    "bool counted(inout uint calls) { return ++calls > 1; }"
  )
)
