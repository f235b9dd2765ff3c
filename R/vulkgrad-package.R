#' vulkgrad: tensors, gradients and small neural nets on any GPU
#'
#' Tensors, automatic differentiation and neural nets, on GPUs and on the CPU. The manual
#' starts at `vignette("vulkgrad")`.
#'
#' @eval source("man/roxygen/topics.R", local = TRUE)$value
#'
#' @section Conventions:
#' **Layout** is R's: column-major, with samples along the last dimension. A plain vector becomes
#' one column. Extents of zero are legal.
#'
#' **Broadcasting** aligns from the first dimension. An extent of 1, or a missing trailing one,
#' stretches; nothing is recycled.
#'
#' **Operands** may be tensors, arrays or numbers. An op runs on the GPU if one operand is there,
#' and in the widest float dtype among its tensors. Arithmetic and comparisons on `"i32"` tensors
#' are done in that float dtype, which for `"f32"` is exact up to `2^24`. See [ag_dtype()] for
#' half precision.
#'
#' **Randomness** follows [set.seed()]. A seed gives the same weights and masks on both devices.
#'
#' @section Limits:
#' Past one of these, a call is refused before it allocates anything large.
#'
#' | What | Limit |
#' |---|---|
#' | A tensor | 2 to 6 dimensions, and `2^31 - 1` elements |
#' | A tensor on a GPU | 4 GiB, or the device's own limit; see [ag_device_info()] |
#' | An attention head | 256 wide |
#' | The header of a safetensors file | 100,000,000 bytes |
#' | A kernel | 4 MiB of SPIR-V, 32 buffers, 128 bytes of push constants |
#' | CPU threads | 256 |
#'
#' A compiled function keeps 16 to 256 plans. A tape is limited by memory alone, and
#' takes about 2.5 kB for each op besides the tensors that it saves.
#'
#' **Ctrl-C** stops long work within about a second, and leaves the engine usable. A GPU still
#' finishes what was queued, and a step that was under way may be partly done.
#'
#' **Running out of memory** is a `vulkgrad_memory_error`, after a collection and a second try. If
#' the driver loses the GPU, its tensors are gone until R restarts, and the CPU still works.
#'
#' @section Errors:
#' Every error has the class `vulkgrad_error` and one of `vulkgrad_shape_error`,
#' `vulkgrad_type_error`, `vulkgrad_index_error`, `vulkgrad_value_error`, `vulkgrad_device_error`,
#' `vulkgrad_memory_error`, `vulkgrad_file_error` and `vulkgrad_compile_error`. Some have a
#' narrower class too: `vulkgrad_singular_error` for a singular or indefinite matrix,
#' `vulkgrad_derivative_error` for an op that has no second derivative, `vulkgrad_lift_error` for
#' what [ag_lift()] cannot lift, `vulkgrad_unsupported_error` for what ONNX and we do not share, and
#' `vulkgrad_unrecorded_error` in [ag_grad()]. Every warning has
#' the class `vulkgrad_warning` and one of `vulkgrad_gradient_warning`, `vulkgrad_shape_warning`,
#' `vulkgrad_value_warning`, `vulkgrad_data_warning`, `vulkgrad_fit_warning`,
#' `vulkgrad_device_warning`, `vulkgrad_file_warning` and `vulkgrad_compile_warning`. Messages have
#' the class `vulkgrad_message`.
#'
#' @section Environment variables:
#' * `VULKGRAD_GPU`: the GPU to open, by index or by part of its name.
#' * `VULKGRAD_BACKEND`: the one driver to try: `vulkan`, `cuda` or `opencl`.
#' * `VULKGRAD_NVRTC`: the file or folder of NVRTC, which CUDA needs; see [ag_device()].
#' * `VULKGRAD_TENSOR_CORES`: if `0`, tensor cores are neither used nor asked after. If `khr`,
#'   Vulkan reaches them without NVIDIA's own extension, and CUDA without Hopper's instructions.
#' * `VULKGRAD_CUBLAS`: if `0`, CUDA never uses cuBLASLt; if `1`, also for small products of halves.
#' * `VULKGRAD_THREADS`: the initial number of CPU threads.
#' * `VULKGRAD_SESSION`: set by the package, so that workers find the session's device and threads.
#' * `VULKGRAD_CPU_ISA`: the widest instruction set to use: `portable`, `avx2` or `avx512`.
#' * `VULKGRAD_VALIDATE`: if set, Vulkan runs under the Khronos validation layer.
#' * `VULKGRAD_GUARD`: if set, checks that each GPU kernel leaves the bytes round its result alone.
#' * `R_USER_CACHE_DIR`: where compiled GPU kernels are kept, at most 32 MB for each device; see
#'   [tools::R_user_dir()].
#'
#' @importFrom stats fitted predict residuals
#' @useDynLib vulkgrad, .registration = TRUE, .fixes = "C_"
#' @keywords internal
"_PACKAGE"

# The defaults, and whatever is being recorded.
state <- new.env(parent = emptyenv())

.onLoad <- function(libname, pkgname) {
  earlier <- .Call(C_set_namespace, topenv())
  # Functions that were made before a reload belong to the earlier namespace.
  if (!is.null(earlier)) {
    assign("state", earlier$state, topenv())
  }
  register_methods()
  state$tape <- NULL
  state$recorder <- NULL
  # Bits for src/plan/optimize.c; the tests of the passes set them.
  state$skipped_passes <- 0L
  set_defaults("cpu", "f32", reference_mode = FALSE)
  .Call(C_choose_kernels, Sys.getenv("VULKGRAD_CPU_ISA"))
  start_session()
  when_loaded("parsnip", register_with_parsnip)
  when_loaded("mlr3", register_with_mlr3)
}

# As they unload, mlr3's extensions look for `pkgname` in the scope of every hook.
when_loaded <- function(package, register, pkgname = "vulkgrad") {
  if (isNamespaceLoaded(package)) {
    register()
  }
  setHook(packageEvent(package, "onLoad"), function(...) register())
}

# To fetch a lazily loaded function later would load the package again.
.onUnload <- function(libpath) {
  eapply(topenv(), force)
  invisible()
}

# Once the library is unloaded, this namespace's functions cannot run. All look at the tape first.
retire_namespace <- function(unused) {
  rm("tape", envir = state)
  retired <- function(value) {
    abort("value", "This function was made before vulkgrad was unloaded. Make it again.")
  }
  makeActiveBinding("tape", retired, state)
}
