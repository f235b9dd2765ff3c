#' List and describe devices
#'
#' @return `ag_devices()`: a data frame with `index`, `name`, `type`, `memory` (bytes),
#'   `api_version`, `driver` and `backend`. Vulkan's devices come first, then CUDA's, then OpenCL's;
#'   a GPU has a row for each driver that sees it. There are no rows where there are no devices.
#'
#'   `ag_device_info()`: a list for the default device, with its `name`, its `backend` (`"cpu"`,
#'   `"vulkan"`, `"cuda"` or `"opencl"`), a list of `limits`, and `fast_paths`, a data frame with
#'   each one's `name`, whether it is `on` and, if not, the `reason`.
#' @examples
#' ag_device_info()
#' if (interactive()) ag_devices()
#' @export
ag_devices <- function() {
  gpus <- gpus_under(names(gpu_backends()))
  text <- function(field) vapply(gpus, `[[`, "", field)
  data.frame(
    index = seq_along(gpus),
    name = text("name"),
    type = text("type"),
    memory = vapply(gpus, `[[`, 0, "memory"),
    api_version = text("api_version"),
    driver = trimws(text("driver")),
    backend = text("backend")
  )
}

#' @rdname ag_devices
#' @export
ag_device_info <- function() {
  facts <- lapply(.Call(C_describe_device, state$device), function(part) rev(as.list(part)))
  reasons <- unlist(facts[[3]])
  fast_paths <- data.frame(
    name = names(reasons),
    on = is.na(reasons),
    reason = reasons,
    row.names = NULL
  )
  structure(
    c(facts[[1]], list(limits = facts[[2]], fast_paths = fast_paths)),
    class = c("ag_device_info", "list")
  )
}

#' @export
print.ag_device_info <- function(x, ...) {
  section <- function(title, labels, values) {
    writeLines(c(title, sprintf("  %s  %s", format(labels), values)))
  }
  paths <- x$fast_paths
  cat(sprintf("<ag_device_info: %s, %s backend>\n", x$name, x$backend))
  section("Limits", names(x$limits), with_commas(unlist(x$limits)))
  section("Fast paths", paths$name, ifelse(paths$on, "on", paste("off:", paths$reason)))
  invisible(x)
}

#' Memory, counters and threads
#'
#' Memory that a tensor no longer needs is cached for the next one. R's collector cannot see that
#' memory, so vulkgrad starts a collection itself when much has piled up: no script needs `gc()`.
#'
#' @param reset Whether to set the counters to zero after reading them.
#' @param n The number of CPU threads, up to 256. Initially it is `VULKGRAD_THREADS`, or else the
#'   least of the cores that the process may use, a container's quota and `OMP_NUM_THREADS`;
#'   `OMP_THREAD_LIMIT` caps either. It also limits the compiling of GPU kernels. A forked process
#'   has one. Results do not depend on it. Workers follow it; see [vulkgrad-tidymodels].
#' @return
#' `ag_memory_stats()`: for the default device, the bytes that it has (`total`) and has `free`,
#' that tensors have `used`, that are `cached`, the `peak` of `used` since the cache was last
#' emptied, and the number of `allocations`.
#'
#' `ag_perf_stats()`: for the default device, `kernel_launches`, `submissions`, `bytes_to_device`,
#' `bytes_from_device`, `kernel_seconds` and `transfer_seconds`. It waits for queued work. To time a
#' transfer of up to 2 MiB adds much to its time, so only the first 64 after each call are
#' timed apart from the kernels. Likewise, after 64 waits for a little work on an idle GPU, the
#' host's clock times such work. In both lists, what a device cannot tell is `NA`.
#'
#' `ag_threads()`: the number of threads; when setting it, the previous number, invisibly.
#'
#' `ag_synchronize()`, which waits for queued work, and `ag_empty_cache()`, which returns cached
#' memory to the system: `NULL`, invisibly.
#' @examples
#' invisible(ag_perf_stats(reset = TRUE))
#' x <- ag_exp(ag_zeros(c(100, 100)))
#' ag_synchronize()
#' ag_perf_stats()$kernel_launches
#' ag_memory_stats()$used
#' ag_empty_cache()
#' ag_threads()
#' @export
ag_memory_stats <- function() .Call(C_memory_stats, state$device)

#' @rdname ag_memory_stats
#' @export
ag_perf_stats <- function(reset = FALSE) {
  .Call(C_perf_stats, state$device, check_flag(reset, "reset"))
}

#' @rdname ag_memory_stats
#' @export
ag_synchronize <- function() invisible(.Call(C_synchronize))

#' @rdname ag_memory_stats
#' @export
ag_empty_cache <- function() {
  collect_garbage(full = TRUE)
  invisible(.Call(C_empty_cache))
}

#' @rdname ag_memory_stats
#' @export
ag_threads <- function(n = NULL) {
  if (is.null(n)) {
    return(.Call(C_threads, NULL))
  }
  previous <- .Call(C_threads, check_whole(n, "n", max = 256))
  note_choices(threads = as.integer(n))
  invisible(previous)
}

collect_garbage <- function(full) gc(verbose = FALSE, full = full)

initial_threads <- function() {
  number <- function(text) suppressWarnings(as.numeric(text))
  wished <- number(Sys.getenv("VULKGRAD_THREADS"))
  if (is.na(wished)) {
    wished <- min(.Call(C_available_cores), container_cores())
  }
  checking <- any(nzchar(Sys.getenv(c("_R_CHECK_LIMIT_CORES_", "_R_CHECK_PACKAGE_NAME_"))))
  max(1, min(wished, number(Sys.getenv("OMP_THREAD_LIMIT")), if (checking) 2, 256, na.rm = TRUE))
}

# A container may see every core and be allowed the time of a few.
container_cores <- function(path = "/sys/fs/cgroup/cpu.max") {
  if (file.access(path, 4L) != 0L) {
    return(Inf)
  }
  quota <- suppressWarnings(as.numeric(scan(path, "", quiet = TRUE)))
  if (length(quota) == 2L && !anyNA(quota)) ceiling(quota[[1]] / quota[[2]]) else Inf
}
