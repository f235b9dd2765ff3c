#' See where the time goes
#'
#' Evaluates `expr` and times each kernel that it runs: on a GPU with the device's own timestamps,
#' and on the CPU with a clock. Compiled functions show their fused kernels. Indexing, resizing,
#' adaptive pooling and most padding show as `gather`, and their gradients as `scatter_add`.
#'
#' While it profiles, a GPU runs one kernel at a time and a plan is not replayed as a whole, so the
#' wall time is longer than usual. The first use of a kernel also compiles it: run the code twice
#' before. If the device is busy for a small share of the time, R is the limit, and [ag_compile()]
#' or larger batches will help.
#'
#' @param expr The code to run, in the caller's frame.
#' @param by_shape Whether a kernel gets a row for each set of shapes, which tells layers apart.
#' @param x A profile.
#' @param n How many of the costliest kernels to show.
#' @param ... For `plot()`, passed to [graphics::barplot()].
#' @return A data frame with a row for each kind of kernel, the costliest first:
#' * `kernel`: its name, with the elementwise steps that it includes, and its `device`.
#' * `calls`, and `seconds` on the device: `NA` if that has no timer.
#' * `gb_per_second`: of the bytes that it must read and write, each counted once.
#' * `gflop_per_second`: a multiply-add counts as two operations and an elementwise step as one.
#'   `NA` for kernels that have no customary count.
#' * `share`: its part of the wall time.
#' * `shapes`, with `by_shape`: of its result, and then of its first two inputs.
#'
#' The attributes are `wall_seconds`, `busy` (the sum of the shares) and `transfer_seconds` (of
#' copies to and from the GPU, which are in no row).
#' @examples
#' model <- ag_sequential(ag_linear(100, 200, "relu"), ag_linear(200, 10))
#' x <- ag_randn(c(100, 64))
#' profile <- ag_profile(for (i in 1:20) backward(with_grad_tape(sum(model$forward(x)^2))))
#' profile
#' plot(profile)
#' ag_profile(model$forward(x), by_shape = TRUE)
#' @export
ag_profile <- function(expr, by_shape = FALSE) {
  by_shape <- check_flag(by_shape, "by_shape")
  refuse_in_recording("ag_profile() cannot be used", "Profile a call of the compiled function.")
  if (isTRUE(state$profiling)) {
    abort("value", "ag_profile() cannot be used inside another ag_profile().")
  }
  transfers_before <- gpu_transfer_seconds()
  on.exit({
    state$profiling <- FALSE
    .Call(C_stop_profile)
  })
  state$profiling <- TRUE
  .Call(C_start_profile, by_shape)
  began <- .Call(C_seconds)
  force(expr)
  ag_synchronize()
  wall_seconds <- .Call(C_seconds) - began
  rows <- .Call(C_profile_rows)
  rows$shapes <- if (by_shape) rows$shapes
  new_profile(rows, wall_seconds, gpu_transfer_seconds() - transfers_before)
}

# Also waits for the GPU.
gpu_transfer_seconds <- function() {
  tryCatch(
    .Call(C_perf_stats, "gpu", FALSE)$transfer_seconds,
    vulkgrad_device_error = function(unused) 0
  )
}

new_profile <- function(rows, wall_seconds, transfer_seconds) {
  rate <- function(amount) ifelse(rows$seconds > 0, amount / rows$seconds / 1e9, NA) + 0
  profile <- data.frame(
    rows[c("kernel", "device", "calls", "seconds")],
    gb_per_second = rate(rows$bytes),
    gflop_per_second = rate(rows$operations),
    share = rows$seconds / wall_seconds
  )
  profile$shapes <- rows$shapes
  profile <- profile[order(profile$seconds, decreasing = TRUE), ]
  structure(
    profile,
    row.names = seq_len(nrow(profile)),
    class = c("ag_profile", "data.frame"),
    wall_seconds = wall_seconds,
    busy = sum(profile$share),
    # The counter may have been reset meanwhile.
    transfer_seconds = if (isTRUE(transfer_seconds >= 0)) transfer_seconds else NA_real_
  )
}

#' @export
`[.ag_profile` <- function(x, ...) plain_frame(x)[...]

format_seconds <- function(seconds) {
  unit <- findInterval(seconds, c(1e-3, 1)) + 1L
  text <- paste(signif(seconds * c(1e6, 1e3, 1)[unit], 3L), c("us", "ms", "s")[unit])
  ifelse(is.na(seconds), "NA", text)
}

kernel_labels <- function(x, width) {
  # Long chains differ most at their ends.
  sizes <- nchar(x$kernel)
  cut <- paste0(strtrim(x$kernel, width - 15L), "...", substring(x$kernel, sizes - 11L))
  labels <- ifelse(sizes > width, cut, x$kernel)
  if (length(unique(x$device)) > 1L) paste(x$device, labels) else labels
}

#' @rdname ag_profile
#' @export
print.ag_profile <- function(x, n = 15, ...) {
  transfers <- attr(x, "transfer_seconds")
  cat(sprintf(
    "<ag_profile: %s in %s, the device busy for %.0f%% of it%s>\n",
    counted(sum(x$calls), "kernel"),
    format_seconds(attr(x, "wall_seconds")),
    100 * attr(x, "busy"),
    if (isTRUE(transfers > 0)) paste("; transfers", format_seconds(transfers)) else ""
  ))
  top <- x[seq_len(min(check_whole(n, "n"), nrow(x))), ]
  rate <- function(rates) ifelse(is.na(rates), "", formatC(rates, 3L, format = "fg", width = 1L))
  if (nrow(top) > 0L) {
    labels <- format(c("kernel", kernel_labels(top, 38L)))
    shown <- list2DF(list(
      labels[-1L],
      format(top$calls, scientific = FALSE),
      format_seconds(top$seconds),
      rate(top$gb_per_second),
      rate(top$gflop_per_second),
      sprintf("%.1f%%", 100 * top$share)
    ))
    names(shown) <- c(labels[[1L]], "calls", "time", "GB/s", "GFLOP/s", "share")
    if (!is.null(top$shapes)) {
      shapes <- format(c("shapes", top$shapes))
      shown[[shapes[[1L]]]] <- shapes[-1L]
    }
    print(shown, row.names = FALSE)
  }
  if (nrow(x) > nrow(top)) {
    cat(sprintf(" and %d more\n", nrow(x) - nrow(top)))
  }
  invisible(x)
}

#' @rdname ag_profile
#' @export
plot.ag_profile <- function(x, n = 15, ...) {
  if (anyNA(x$seconds)) {
    abort("value", "The device has no timer, so there are no times to plot.")
  }
  top <- x[seq_len(min(check_whole(n, "n"), nrow(x))), ]
  seconds <- c(
    structure(top$seconds, names = kernel_labels(top, 32L)),
    "other kernels" = if (nrow(x) > nrow(top)) sum(x$seconds) - sum(top$seconds),
    "R and waiting" = max(0, attr(x, "wall_seconds") - sum(x$seconds))
  )
  margins <- graphics::par("mai")
  on.exit(graphics::par(mai = margins))
  room <- max(graphics::strwidth(names(seconds), "inches")) + 0.3
  left <- min(room, graphics::par("fin")[[1L]] / 2)
  graphics::par(mai = replace(margins, 2:3, c(left, min(margins[[3L]], 0.4))))
  defaults <- list(
    height = rev(1e3 * seconds),
    horiz = TRUE,
    xlim = range(pretty(c(0, 1e3 * seconds))),
    las = 1L,
    border = NA,
    col = c("grey70", rep("steelblue", length(seconds) - 1L)),
    xlab = "milliseconds"
  )
  do.call(graphics::barplot, utils::modifyList(defaults, list(...)))
  invisible(x)
}
