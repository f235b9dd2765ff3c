#' Choose the device and the precision
#'
#' New tensors go to the default device and have the default dtype.
#'
#' `ag_device("gpu")` opens the best Vulkan device, discrete before integrated, once for the
#' process. A software device such as llvmpipe is used only when `index` or the environment
#' variable `VULKGRAD_GPU` chooses it. With no usable device there is a warning that says why, and
#' the device stays `"cpu"`; `device = "gpu"` in any other function does the same.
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
ag_device <- function(device, index = NULL) {
  previous <- state$device
  set_defaults(device = usable_device(device, index))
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

usable_device <- function(device, index = NULL) {
  if (check_choice(device, "device", c("cpu", "gpu")) == "cpu") {
    return("cpu")
  }
  if (is.null(index) && state$device == "gpu") {
    return("gpu")
  }
  problem <- open_gpu(index)
  if (is.null(problem)) {
    return("gpu")
  }
  warn("device", "Using the CPU, because %s.", problem)
  "cpu"
}

device_for_restored <- function(device) {
  if (identical(device, "gpu") && ag_gpu_available()) "gpu" else "cpu"
}

list_gpus <- function() .Call(C_list_gpus, nzchar(Sys.getenv("VULKGRAD_VALIDATE")))

# Returns NULL, or why there is no GPU.
open_gpu <- function(index = NULL) {
  if (!is.null(index) && !(is.character(index) && is_single(index))) {
    check_whole(index, "index")
  }
  gpus <- list_gpus()
  if (is.character(gpus)) {
    return(gpus)
  }
  open <- .Call(C_gpu_index)
  if (open > 0L && is.null(index)) {
    return(NULL)
  }
  chosen <- choose_gpu(gpus, index)
  if (is.character(chosen)) {
    return(chosen)
  }
  if (open == chosen) {
    return(NULL)
  }
  if (open > 0L) {
    abort(
      "device",
      "This process already uses GPU %d (%s). Restart R to use another.",
      open,
      gpus[[open]]$name
    )
  }
  .Call(C_open_gpu, chosen, pipeline_cache_folder())
}

# Returns an index, or why there is none.
choose_gpu <- function(gpus, index) {
  wish <- index %||% Sys.getenv("VULKGRAD_GPU")
  listing <- paste0(seq_along(gpus), " (", vapply(gpus, `[[`, "", "name"), ")", collapse = ", ")
  candidates <- gpus_matching(gpus, wish)
  if (length(candidates) == 0L) {
    if (!is.null(index)) {
      abort("index", "`index` is %s, but the devices are %s.", describe(index), listing)
    }
    if (nzchar(wish)) {
      return(sprintf("VULKGRAD_GPU is \"%s\", but the devices are %s", wish, listing))
    }
    return(paste0(
      "the only Vulkan devices are software ones: ",
      listing,
      ". Install your GPU's Vulkan ",
      "driver, or choose one of these with `index` or VULKGRAD_GPU"
    ))
  }
  for (i in candidates) {
    if (is.null(gpus[[i]]$unusable)) return(i)
  }
  best <- gpus[[candidates[[1]]]]
  sprintf("%s is unusable: %s. Update its driver", best$name, best$unusable)
}

gpus_matching <- function(gpus, wish) {
  if (is.numeric(wish) || grepl("^[0-9]+$", wish)) {
    return(which(seq_along(gpus) == as.numeric(wish)))
  }
  names <- vapply(gpus, `[[`, "", "name")
  types <- vapply(gpus, `[[`, "", "type")
  fits <- if (nzchar(wish)) {
    grepl(tolower(wish), tolower(names), fixed = TRUE)
  } else {
    types != "software"
  }
  ranking <- order(
    match(types, c("discrete", "integrated", "virtual", "other", "software")),
    -vapply(gpus, `[[`, 0, "memory")
  )
  ranking[fits[ranking]]
}

pipeline_cache_folder <- function() {
  folder <- tools::R_user_dir("vulkgrad", "cache")
  dir.create(folder, showWarnings = FALSE, recursive = TRUE)
  if (file.access(folder, 2L) == 0L) path.expand(folder) else ""
}
