history_frame <- function(fit, rows) {
  columns <- if (length(rows) > 0L) names(rows[[1L]])
  columns <- columns %||% c("epoch", "loss", metric_columns(fit))
  values <- matrix(
    as.double(unlist(rows)),
    ncol = length(columns),
    byrow = TRUE,
    dimnames = list(NULL, columns)
  )
  frame <- as.data.frame(values)
  frame$epoch <- as.integer(frame$epoch)
  frame
}

new_history <- function(fit, ending) {
  structure(
    history_frame(fit, fit$progress$rows),
    class = c("ag_history", "data.frame"),
    ending = ending,
    restored_epoch = if (
      !is.null(fit$progress$best_state) && !ending %in% c("interrupted", "diverged")
    ) {
      fit$progress$best_epoch
    }
  )
}

#' @export
as.data.frame.ag_history <- function(x, ...) plain_frame(x)

#' @export
`[.ag_history` <- function(x, ...) plain_frame(x)[...]

measured_columns <- function(history) {
  Filter(function(column) !all(is.na(column)), as.data.frame(history))
}

#' @export
print.ag_history <- function(x, digits = 4, ...) {
  endings <- c(
    finished = "",
    patience = ", stopped early",
    callback = ", stopped by a callback",
    interrupted = ", interrupted",
    diverged = ", diverged"
  )
  restored <- attr(x, "restored_epoch")
  cat(sprintf(
    "<ag_history of %s%s%s>\n",
    counted(nrow(x), "epoch"),
    endings[[attr(x, "ending")]],
    if (is.null(restored)) "" else sprintf("; the model is that of epoch %d", restored)
  ))
  if (nrow(x) > 0L) {
    shown <- sort(unique(c(round(seq(1, nrow(x), length.out = 10L)), restored)))
    print(measured_columns(x)[shown, ], digits = digits, row.names = FALSE)
  }
  invisible(x)
}

#' @export
plot.ag_history <- function(x, ...) {
  if (nrow(x) == 0L) {
    abort("value", "This history has no epoch to plot.")
  }
  frame <- measured_columns(x)
  panels <- setdiff(names(frame), c("epoch", paste0("val_", names(frame))))
  restored <- attr(x, "restored_epoch")
  previous <- graphics::par(mfrow = rev(grDevices::n2mfrow(length(panels))), mar = c(4, 4, 1.5, 1))
  on.exit(graphics::par(previous))
  colours <- c("grey35", "#D55E00")
  for (name in panels) {
    curves <- frame[intersect(c(name, paste0("val_", name)), names(frame))]
    settings <- list(
      type = if (nrow(x) > 1L) "l" else "p",
      lty = 1,
      lwd = 2,
      pch = 16,
      col = colours,
      xlab = "epoch",
      ylab = name
    )
    do.call(graphics::matplot, c(list(frame$epoch, curves), utils::modifyList(settings, list(...))))
    if (!is.null(restored)) {
      graphics::abline(v = restored, lty = 3)
      graphics::mtext("best", at = restored, cex = 0.8)
    }
    if (ncol(curves) == 2L) {
      falls <- isTRUE(curves[[1L]][[nrow(x)]] <= curves[[1L]][[1L]])
      graphics::legend(
        if (falls) "topright" else "bottomright",
        c("training", "validation"),
        col = colours,
        lwd = 2,
        cex = 0.85,
        inset = 0.05,
        bty = "n"
      )
    }
  }
  invisible(x)
}
