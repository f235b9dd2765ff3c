# Finding and opening the process's GPU. A driver is not loaded until the search reaches it.

# Titles under their names, in the order in which they are tried and numbered.
gpu_backends <- function() .Call(C_gpu_backends)

# A driver's devices, or why it has none.
ask_driver <- function(backend) .Call(C_list_gpus, backend)

gpus_of <- function(backend) {
  gpus <- ask_driver(backend)
  if (is.character(gpus)) {
    return(list())
  }
  Map(function(gpu, place) c(gpu, backend = backend, place = place), gpus, seq_along(gpus))
}

gpus_under <- function(backends) do.call(c, c(list(list()), lapply(backends, gpus_of)))

index_of_gpu <- function(gpu) {
  earlier <- seq_len(match(gpu$backend, names(gpu_backends())) - 1L)
  length(gpus_under(names(gpu_backends())[earlier])) + gpu$place
}

gpu_in_use <- function() {
  open <- .Call(C_gpu_in_use)
  if (!is.null(open)) gpus_of(open$backend)[[open$place]]
}

name_gpus <- function(gpus) {
  name <- function(gpu) sprintf("%d (%s, %s)", index_of_gpu(gpu), gpu$name, gpu$backend)
  paste(vapply(gpus, name, ""), collapse = ", ")
}

# Returns NULL, or why there is no GPU.
open_gpu <- function(index = NULL, backend = NULL) {
  check_gpu_index(index)
  obstacle <- .Call(C_gpu_obstacle)
  if (!is.null(obstacle) || is_satisfied(index, backend)) {
    return(obstacle)
  }
  if (!is.null(backend) && !is_satisfied(NULL, backend)) {
    refuse_second_gpu()
  }
  known <- names(gpu_backends())
  backends <- backend %||% if (is_number_of_gpu(index)) known else allowed_backends()
  if (length(backends) == 0L) {
    setting <- Sys.getenv("VULKGRAD_BACKEND")
    return(sprintf("VULKGRAD_BACKEND is \"%s\", not one of %s", setting, toString(known)))
  }
  failures <- start_first_gpu(backends, index %||% Sys.getenv("VULKGRAD_GPU"))
  if (is.null(failures)) {
    return(NULL)
  }
  limit <- if (is.null(backend) && length(backends) == 1L) " that VULKGRAD_BACKEND allows"
  paste0("there is no usable GPU", limit, ".\n", why_no_gpu(backends, failures, index))
}

check_gpu_index <- function(index) {
  if (!is.null(index) && !(is.character(index) && is_single(index))) {
    check_whole(index, "index")
  }
}

# Returns NULL, or under its driver's name what was wrong with each device that suited.
start_first_gpu <- function(backends, wish) {
  failures <- character()
  for (backend in backends) {
    for (gpu in gpus_matching(gpus_of(backend), wish)) {
      failure <- gpu$unusable %||% start_gpu(gpu)
      if (is.null(failure)) {
        return(NULL)
      }
      failure <- sprintf("%s is unusable: %s", gpu$name, failure)
      failures <- c(failures, stats::setNames(failure, backend))
    }
  }
  failures
}

is_satisfied <- function(index, backend) {
  open <- .Call(C_gpu_in_use)
  !is.null(open) &&
    (is.null(backend) || backend == open$backend) &&
    (is.null(index) || length(gpus_matching(list(gpu_in_use()), index)) == 1L)
}

is_number_of_gpu <- function(wish) is.numeric(wish) || isTRUE(grepl("^[0-9]+$", wish))

allowed_backends <- function() {
  setting <- tolower(trimws(Sys.getenv("VULKGRAD_BACKEND")))
  if (nzchar(setting)) intersect(setting, names(gpu_backends())) else names(gpu_backends())
}

# The best first.
gpus_matching <- function(gpus, wish) {
  types <- vapply(gpus, `[[`, "", "type")
  fits <- if (is_number_of_gpu(wish)) {
    vapply(gpus, index_of_gpu, 0) == as.numeric(wish)
  } else if (nzchar(wish)) {
    grepl(tolower(wish), tolower(vapply(gpus, `[[`, "", "name")), fixed = TRUE)
  } else {
    types != "software"
  }
  ranking <- order(
    match(types, c("discrete", "integrated", "virtual", "other", "software")),
    -vapply(gpus, `[[`, 0, "memory")
  )
  gpus[ranking[fits[ranking]]]
}

refuse_second_gpu <- function() {
  open <- gpu_in_use()
  if (!is.null(open)) {
    name <- name_gpus(list(open))
    abort("device", "This process already uses GPU %s. Restart R to use another.", name)
  }
}

# Returns NULL, or what went wrong.
start_gpu <- function(gpu) {
  refuse_second_gpu()
  .Call(C_open_gpu, gpu$backend, gpu$place, pipeline_cache_folder())
}

why_no_gpu <- function(backends, failures, index) {
  wish <- index %||% Sys.getenv("VULKGRAD_GPU")
  gpus <- gpus_under(backends)
  is_mistaken <- !is.null(index) && length(failures) == 0L && length(gpus) > 0L
  if (is_mistaken) {
    abort("index", "`index` is %s, but the devices are %s.", describe(index), name_gpus(gpus))
  }
  reason_of <- function(backend) {
    answer <- ask_driver(backend)
    if (is.character(answer)) {
      return(answer)
    }
    if (backend %in% names(failures)) {
      return(failures[[backend]])
    }
    devices <- name_gpus(gpus_of(backend))
    if (nzchar(wish)) {
      setting <- if (is.null(index)) "VULKGRAD_GPU" else "`index`"
      return(sprintf("%s is \"%s\", but the devices are %s", setting, wish, devices))
    }
    paste0(
      "its only devices are software ones: ", devices, ". Install your GPU's ",
      gpu_backends()[[backend]], " driver, or choose one of these with `index` or VULKGRAD_GPU"
    )
  }
  paste0("* ", gpu_backends()[backends], ": ", vapply(backends, reason_of, ""), collapse = ".\n")
}

# The indices of the real GPUs of one driver, so that none is counted twice.
hardware_gpus <- function() {
  for (backend in allowed_backends()) {
    gpus <- Filter(function(gpu) gpu$type != "software" && is.null(gpu$unusable), gpus_of(backend))
    if (length(gpus) > 0L) {
      return(vapply(gpus, index_of_gpu, 0L))
    }
  }
  integer()
}

pipeline_cache_folder <- function() {
  folder <- tools::R_user_dir("vulkgrad", "cache")
  dir.create(folder, showWarnings = FALSE, recursive = TRUE)
  if (file.access(folder, 2L) == 0L) path.expand(folder) else ""
}
