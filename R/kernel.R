#' Run your own GPU kernel
#'
#' `ag_kernel()` reads a compute shader, and needs no GPU. `ag_launch()` queues it on the GPU, in
#' order with all other work, also inside [ag_compile()]. The kernel changes its tensors in place; a
#' value or a view taken from them earlier keeps what it had. A launch has no gradient:
#' [ag_function()] gives it one.
#'
#' @section What a kernel may use:
#' * Up to 32 `buffer` blocks in set 0. Each sees its tensor's elements in R's order, and
#'   `.length()` counts them. A buffer of `float`, `int` or `float16_t` takes an f32, i32 or f16
#'   tensor; one of `uint`, or of several types, takes any.
#' * One `push_constant` block of up to 128 bytes. Padding between its members may be left out.
#' * Shared memory, subgroup operations, and 8-, 16- and 64-bit numbers, as far as the device has
#'   them. [ag_device_info()] has its limits. Specialization constants keep their defaults.
#'
#' Every thread of a group must reach each `barrier()`. So guard the loads and stores with `if`, and
#' do not `return` before one: the result would be undefined, and differs between drivers.
#'
#' Under CUDA and OpenCL the SPIR-V is printed as C, and an instruction that cannot be printed is an
#' error that names it. A subgroup is a warp under CUDA, and one thread under OpenCL.
#'
#' Uniform blocks, images, buffer addresses and extensions beyond Vulkan 1.2 are refused. The driver
#' makes an index past a buffer's end harmless, if `kernel_bounds_checks` is on in
#' [ag_device_info()]. Beyond that a kernel is native code: an endless loop can cost the process its
#' GPU, and invalid SPIR-V can crash the driver. SPIR-V is validated if `spirv-val` is installed.
#'
#' GLSL needs `glslc`, on the `PATH` or in `VULKAN_SDK`. The last 200 results are kept in
#' `tools::R_user_dir("vulkgrad", "cache")`. A saved kernel holds its SPIR-V, at most 4 MiB, so it
#' runs where there is no compiler.
#'
#' @param source GLSL text, the name of a `.comp` or `.spv` file, or SPIR-V as a raw vector.
#' @param name What [ag_profile()] calls the kernel. The default is the file's name, or "kernel".
#' @param kernel A result of `ag_kernel()`.
#' @param groups The number of workgroups along x, and optionally y and z.
#' @param ... GPU tensors, for bindings 0, 1 and so on, and the push constants in order: integers
#'   and logicals for `int`, `uint` and `bool`, doubles for `float`, and raw vectors for the bytes
#'   of any type. An argument of a compiled function is a tensor if it has several numbers.
#' @return `ag_kernel()`: a kernel, which prints its buffers and constants. `ag_launch()`: `NULL`,
#'   invisibly.
#' @seealso `vignette("extending")`
#' @examples
#' if (interactive() && ag_gpu_available()) {
#'   shift <- ag_kernel("#version 450
#'     layout(local_size_x = 64) in;
#'     layout(binding = 0) buffer Values { float x[]; };
#'     layout(push_constant) uniform Settings { float by; };
#'     void main() {
#'       uint i = gl_GlobalInvocationID.x;
#'       if (i < x.length()) x[i] += by;
#'     }")
#'   x <- ag_tensor(1:100, "gpu")
#'   ag_launch(shift, ceiling(length(x) / 64), x, 0.5)
#'   x
#' }
#' @export
ag_kernel <- function(source, name = NULL) {
  if (!is.raw(source) && (!is.character(source) || length(source) == 0L || anyNA(source))) {
    refuse(source, "source", "GLSL text, a file name or a raw vector", is.character(source))
  }
  if (!is.null(name) && (!is.character(name) || !is_single(name))) {
    refuse(name, "name", "one string", is.character(name))
  }
  path <- if (is_file_name(source)) existing_file(source)
  default_name <- if (is.null(path)) "kernel" else tools::file_path_sans_ext(basename(path))
  kernel <- list(format = 1L, name = name %||% default_name, code = kernel_code(source, path))
  kernel_interface(structure(kernel, class = "ag_kernel"))
  structure(kernel, class = "ag_kernel")
}

# GLSL has a `#version` line and braces.
is_file_name <- function(source) {
  is.character(source) &&
    length(source) == 1L &&
    !grepl("\n", source, fixed = TRUE, useBytes = TRUE) &&
    (!grepl("[#{]", source, useBytes = TRUE) || grepl("\\.(comp|spv)$", source, useBytes = TRUE))
}

kernel_code <- function(source, path) {
  if (!is.null(path)) {
    source <- read_module_file(path)
    if (!grepl("\\.spv$", path, ignore.case = TRUE) && !any(source == 0)) {
      source <- rawToChar(source)
    }
  }
  if (is.raw(source)) {
    code <- as.vector(source)
    module_interface(code)
    validate_spirv(code)
    return(code)
  }
  lines <- strsplit(paste(source, collapse = "\n"), "\r?\n", useBytes = TRUE)[[1L]]
  compile_glsl(lines, if (is.null(path)) getwd() else dirname(path))
}

# A saved kernel holds only its code, so what is read from that is kept here.
module_interface <- function(code) {
  if (length(code) > max_module_bytes) {
    abort("file", "The kernel is past the limit of %.0f MiB.", max_module_bytes / 2^20)
  }
  if (is.null(state$interfaces) || utils::numhash(state$interfaces) >= max_cached_kernels) {
    state$interfaces <- utils::hashtab()
  }
  utils::gethash(state$interfaces, code) %||%
    utils::sethash(state$interfaces, code, read_spirv(code))
}

kernel_interface <- function(kernel) {
  is_kernel <- is.list(kernel) &&
    inherits(kernel, "ag_kernel") &&
    is.raw(.subset2(kernel, "code")) &&
    is.character(.subset2(kernel, "name"))
  if (!is_kernel) {
    refuse(kernel, "kernel", "a result of ag_kernel()", FALSE)
  }
  check_format(.subset2(kernel, "format"), 1L, "kernel")
  module_interface(.subset2(kernel, "code"))
}

#' @export
print.ag_kernel <- function(x, ...) {
  interface <- kernel_interface(x)
  buffers <- interface$buffers
  cat(sprintf(
    "<ag_kernel \"%s\": groups of %s threads>\n",
    x$name,
    format_dim(interface$group_size)
  ))
  cat(
    sep = "",
    sprintf(
      "  %s: %s, %s\n",
      binding_label(buffers, seq_len(nrow(buffers))),
      ifelse(nzchar(buffers$dtype), buffers$dtype, "any dtype"),
      ifelse(buffers$written, "written", "only read")
    ),
    sprintf("  push constants: %s\n", list_constants(interface$constants))
  )
  invisible(x)
}

binding_label <- function(buffers, at) {
  names <- buffers$name[at]
  paste0("binding ", at - 1L, ifelse(nzchar(names), sprintf(" (%s)", names), ""))
}

# As in "uint count, float[4] weights".
list_constants <- function(constants) {
  runs <- rle(paste(constants$kind, constants$name))
  last <- cumsum(runs$lengths)
  counts <- ifelse(runs$lengths > 1L, sprintf("[%d]", runs$lengths), "")
  text <- trimws(paste0(constants$kind[last], counts, " ", constants$name[last]))
  if (length(last) == 0L) "none" else toString(text)
}
