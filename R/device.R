#' Choose the device and the precision
#'
#' New tensors go to the default device and have the default dtype.
#'
#' `ag_device("gpu")` opens the best GPU, discrete before integrated, once for the process. It tries
#' Vulkan, then CUDA, then OpenCL, and takes the first of them that has a real GPU. A software
#' device such as llvmpipe or PoCL is used only when `index` or the environment variable
#' `VULKGRAD_GPU` chooses it. With no usable device there is a warning that says why for each
#' driver, and the device stays `"cpu"`; `device = "gpu"` in any other function does the same.
#'
#' @section Drivers:
#' All three run the same kernels, and what is saved under one opens under another.
#'
#' * Vulkan needs version 1.2, from the GPU's driver or from MoltenVK 1.3.0 or later. Tensor cores
#'   stay off before RDNA 3 under AMD's own driver, and before Intel's Xe2.
#' * CUDA serves NVIDIA's GPUs where Vulkan is missing, as in Docker, WSL2, Colab and most clusters.
#'   Besides the driver it needs NVRTC, which is looked for where the CUDA toolkit, conda and pip
#'   put it; PyTorch and JAX bring one. `VULKGRAD_NVRTC` may name its file or folder. On an H100 its
#'   compiled steps are faster than Vulkan's, so ask for it where both are present. Large products
#'   of halves go to cuBLASLt, if that is found in the same places.
#' * OpenCL needs shared virtual memory, from version 2.0. It has no tensor cores, and each launch
#'   costs more. NVIDIA's also takes as much of the host's memory as of the GPU's.
#'
#' @section Half precision:
#' `"f16"` and `"bf16"` take two bytes an element, on every device. Arithmetic and sums are done in
#' f32 and rounded once. Products, convolutions and attention use a GPU's tensor cores where they
#' can; see [ag_device_info()]. On the CPU halves save memory, not time. f16 has about three digits
#' and reaches 65504; bf16 has about two and the range of f32. Mixing the two gives f32.
#'
#' A parameter computes in halves but keeps an f32 master copy, which optimizers update and `$data`
#' shows. Its gradient, the optimizer's state, running statistics and all losses are f32. Keep ids
#' in `"i32"`: f16 rounds whole numbers above 2048, and bf16 above 256.
#'
#' Once f16 parameters have an optimizer, [backward()] scales the loss so that small gradients do
#' not vanish, and returns them unscaled. The scale starts at 128 and adapts. A step whose gradients
#' are not finite changes no parameter and lowers the scale; Adam's `$t` counts it, but its bias
#' correction does not.
#'
#' @param device `"cpu"` (initially) or `"gpu"`.
#' @param index Which GPU: its `index` in [ag_devices()], or a part of its name.
#' @param backend `"vulkan"`, `"cuda"` or `"opencl"`, to try that driver alone. The environment
#'   variable `VULKGRAD_BACKEND` does the same, unless `index` is a number.
#' @param dtype `"f32"` (initially), `"f16"`, `"bf16"` or `"f64"`. The GPU has no `"f64"`.
#' @return `ag_device()` and `ag_dtype()` return the previous default, invisibly.
#'   `ag_gpu_available()` tells whether `ag_device("gpu")` would succeed, and never warns.
#' @examples
#' ag_default_device()
#' ag_default_dtype()
#' previous <- ag_dtype("f64")
#' ag_tensor(pi)$dtype
#' ag_dtype(previous)
#' if (interactive() && ag_gpu_available()) ag_device("gpu")
#' @export
ag_device <- function(device, index = NULL, backend = NULL) {
  previous <- state$device
  set_defaults(device = usable_device(device, index, backend))
  is_gpu <- state$device == "gpu"
  note_choices(device = state$device, index = if (is_gpu) index, backend = if (is_gpu) backend)
  invisible(previous)
}

#' @rdname ag_device
#' @export
ag_dtype <- function(dtype) {
  previous <- state$dtype
  set_defaults(dtype = check_choice(dtype, "dtype", float_dtypes))
  invisible(previous)
}

#' @rdname ag_device
#' @export
ag_default_device <- function() state$device

#' @rdname ag_device
#' @export
ag_default_dtype <- function() state$dtype

#' @rdname ag_device
#' @export
ag_gpu_available <- function() is.null(open_gpu())

half_dtypes <- c("f16", "bf16")
# In the order of vg_dtype.
float_dtypes <- c("f32", "f64", half_dtypes)
all_dtypes <- c(float_dtypes, "i32")

# The relative error that a few ops in each dtype may add up to.
precisions <- list(f32 = 1e-5, f64 = 0, f16 = 4e-3, bf16 = 3e-2, i32 = 0)

set_defaults <- function(
  device = state$device,
  dtype = state$dtype,
  reference_mode = state$reference_mode
) {
  .Call(C_set_defaults, device, dtype, reference_mode)
  state$device <- device
  state$dtype <- dtype
  state$reference_mode <- reference_mode
}

usable_device <- function(device, index = NULL, backend = NULL) {
  if (!is.null(backend)) {
    check_choice(backend, "backend", names(gpu_backends()))
  }
  if (is.character(device) && isTRUE(device %in% names(gpu_backends()))) {
    abort("value", '`device` must be "cpu" or "gpu". Use ag_device("gpu", backend = "%s").', device)
  }
  if (check_choice(device, "device", c("cpu", "gpu")) == "cpu") {
    return("cpu")
  }
  if (is.null(index) && is.null(backend) && state$device == "gpu") {
    return("gpu")
  }
  problem <- open_gpu(index, backend)
  if (is.null(problem)) {
    return("gpu")
  }
  warn("device", "Using the CPU, because %s.", problem)
  "cpu"
}

device_for_restored <- function(device) {
  if (identical(device, "gpu") && ag_gpu_available()) "gpu" else "cpu"
}
