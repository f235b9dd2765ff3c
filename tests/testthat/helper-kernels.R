skip_without_glslc <- function() {
  if (!nzchar(Sys.getenv("VULKGRAD_TEST_NEEDS_GPU"))) {
    testthat::skip_if_not(nzchar(vulkgrad:::find_tool("glslc")), "no glslc")
  }
}

test_kernels <- function(description, code) {
  code <- bquote({
    skip_without_glslc()
    .(substitute(code))
  })
  eval(bquote(test_devices(.(description), .(code), c(gpu = "f32"))), parent.frame())
}

# `body` sees the thread's number as `i`.
glsl <- function(declarations, body, size = "local_size_x = 32") {
  c(
    "#version 450",
    declarations,
    sprintf("layout(%s) in;", size),
    "void main() {",
    "  uint i = gl_GlobalInvocationID.x;",
    body,
    "}"
  )
}

buffers <- function(..., type = "float") {
  names <- c(...)
  sprintf("layout(binding = %d) buffer B%s { %s %s[]; };", seq_along(names) - 1, names, type, names)
}

constants <- function(members) sprintf("layout(push_constant) uniform P { %s };", members)

axpy_source <- glsl(
  c(buffers("x", "y"), constants("uint n; float a;")),
  "if (i < n) y[i] += a * x[i];"
)

axpy <- function(x, y, a) {
  ag_launch(ag_kernel(axpy_source), ceiling(length(y) / 32), x, y, length(y), a)
  y
}
