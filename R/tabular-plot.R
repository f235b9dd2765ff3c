#' Draw an ensemble for a data frame
#'
#' Draws any of four things, on one page. All but the last come from the held-out rows.
#'
#' * `"curves"`: the metric of each net as it trained, with a dot where it was stopped. Those in the
#'   ensemble are blue. Level lines mark the ensemble, a linear model and a constant.
#' * `"calibration"`: the mean outcome against the mean prediction, in bins of the prediction. For
#'   quantiles, it is the share of outcomes below each. For censored times, it is the share that
#'   outlives the median time, by Kaplan and Meier; only censoring on the right has this.
#' * `"importance"`: the rise of the metric when a predictor is shuffled, for the 20 that matter
#'   most. Very wide tables have none.
#' * `"dependence"`: the mean prediction when a column is set to each of its quantiles or commonest
#'   levels. Two classes show the probability of the second, and censored times their median. An
#'   offset that was given as a vector is 0. After a recipe, the columns are its results.
#'
#' Of many classes or outcomes, the eight that vary most are drawn. [tidy.ag_tabular()] gives the
#' numbers behind each.
#'
#' @param x A result of [ag_tabular()].
#' @param which Any of the four names, or their numbers. `NULL` draws all that the fit has.
#' @param predictors The columns whose dependence is drawn. `NULL` takes the six that matter most, or
#'   three beside the other plots.
#' @param data Rows over which the dependence is averaged; at most 200 are used. A fit holds none, so
#'   with `NULL` the other columns vary independently, each as it did in training. Give `data` if
#'   they are strongly related.
#' @param ... Graphical parameters for [par()], such as `cex`, and a `main` title for the page.
#' @return `x`, invisibly.
#' @examplesIf requireNamespace("hardhat", quietly = TRUE)
#' fit <- ag_tabular(Ozone ~ ., airquality, effort = 0.2)
#' plot(fit)
#' plot(fit, "dependence", predictors = c("Temp", "Wind"), data = airquality)
#' @export
plot.ag_tabular <- function(x, which = NULL, predictors = NULL, data = NULL, ...) {
  fit <- current_tabular(x)
  which <- plots_wanted(fit, which, predictors, data)
  panels <- do.call(c, lapply(which, function(kind) {
    switch(
      kind,
      curves = list(function() draw_curves(fit)),
      calibration = calibration_panels(fit),
      importance = list(function() draw_importance(fit)),
      dependence = {
        most <- if (is.null(predictors) && length(which) > 1L) 3L else Inf
        predictors <- utils::head(dependence_predictors(fit, predictors), most)
        dependence_panels(partial_dependence(fit, predictors, data), fit$decoder)
      }
    )
  }))
  draw_panels(panels, list(...))
  invisible(x)
}

plots_wanted <- function(fit, which, predictors, data) {
  has_rows <- !is.null(data) || all(fit$columns %in% names(fit$grids))
  is_there <- c(
    curves = TRUE,
    calibration = !is.null(fit$calibration),
    importance = !is.null(fit$importance),
    dependence = !is.null(predictors) || (has_rows && length(varying_columns(fit)) > 0L)
  )
  kinds <- names(is_there)
  if (is.null(which)) {
    return(kinds[is_there])
  }
  if (is.numeric(which) && all(which %in% seq_along(kinds))) {
    which <- kinds[which]
  }
  if (!is.character(which) || length(which) == 0L || !all(which %in% kinds)) {
    refuse(which, "which", paste("any of", toString(sprintf('"%s"', kinds))), is.character(which))
  }
  unique(which)
}

# A single panel takes its place in the user's own layout.
draw_panels <- function(panels, settings) {
  main <- settings[["main"]]
  settings$main <- NULL
  style <- list(mar = c(3.4, 3.8, 2, 1), mgp = c(2.2, 0.6, 0), tcl = -0.3, cex.main = 1, bty = "l")
  previous <- graphics::par(c("mfrow", "cex", "mex", "oma", names(style), names(settings)))
  if (length(panels) > 1L) {
    size <- grDevices::dev.size()
    columns <- if (size[[1L]] > size[[2L]]) ceiling else round
    columns <- max(1, min(length(panels), columns(sqrt(length(panels)))))
    graphics::par(mfrow = c(ceiling(length(panels) / columns), columns))
  } else {
    previous <- previous[!names(previous) %in% c("mfrow", if (is.null(main)) "oma")]
  }
  on.exit(graphics::par(previous))
  if (!is.null(main)) {
    graphics::par(oma = c(0, 0, 2, 0))
  }
  # Text shrinks, so that the margins of small panels leave room to draw.
  style$cex <- min(graphics::par("cex"), min(graphics::par("fin")) / 3)
  style <- utils::modifyList(style, settings)
  for (draw in panels) {
    graphics::par(style)
    draw()
  }
  if (!is.null(main)) {
    graphics::title(main, outer = TRUE, cex.main = 1.3)
  }
}

# Those of Okabe and Ito, which suit colour-blind readers.
series_colours <- c(
  "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "black", "grey55"
)

# The places of the series that vary most, in their own order.
shown_series <- function(spreads) sort(utils::head(order(-spreads), length(series_colours)))

# Shortens each text until it is no wider than `inches`.
fitted_text <- function(text, inches, font = 1L) {
  vapply(as.character(text), USE.NAMES = FALSE, FUN.VALUE = "", function(one) {
    most <- min(200L, nchar(one, keepNA = FALSE))
    while (most > 5L && graphics::strwidth(shortened(one, most), "inches", font = font) > inches) {
      most <- most - 1L
    }
    shortened(one, most)
  })
}

draw_titles <- function(main, xlab, ylab) {
  inches <- graphics::par("pin") + 2 * min(graphics::par("mai"))
  graphics::title(
    main = fitted_text(main, inches[[1L]], 2L),
    xlab = fitted_text(xlab, inches[[1L]]),
    ylab = fitted_text(ylab, inches[[2L]])
  )
}

# In the corner that hides the fewest of the points (x, y).
draw_legend <- function(labels, x, y, colours = series_colours, ...) {
  labels <- fitted_text(labels, 0.45 * graphics::par("pin")[[1L]])
  legend <- function(corner, plot) {
    graphics::legend(
      corner,
      legend = labels,
      col = colours,
      lwd = 2,
      seg.len = 1.5,
      cex = 0.85,
      box.lty = 0,
      bg = "#FFFFFFC0",
      inset = 0.01,
      plot = plot,
      ...
    )
  }
  corners <- c("topright", "topleft", "bottomright", "bottomleft", "right", "left")
  hidden <- vapply(corners, FUN.VALUE = 0, function(corner) {
    box <- legend(corner, FALSE)$rect
    sum(x >= box$left & x <= box$left + box$w & y <= box$top & y >= box$top - box$h, na.rm = TRUE)
  })
  legend(corners[[which.min(hidden)]], TRUE)
}

draw_curves <- function(fit) {
  nets <- fit$settings[fit$settings$kind == "net", ]
  nets <- nets[order(nets$share), ]
  curves <- fit$curves[fit$curves$setting %in% nets$setting, ]
  scores <- fit$scores[c("ensemble", "linear", "constant")]
  # A net that diverged, or a constant that is far worse, would flatten the rest.
  usual <- stats::quantile(curves$loss[is.finite(curves$loss)], 0.9, names = FALSE)
  limits <- range(scores[1:2], min(nets$loss, na.rm = TRUE), usual, finite = TRUE)
  is_shown <- scores <= limits[[2L]] + diff(limits)
  limits <- range(limits, scores[is_shown], finite = TRUE)
  limits[[2L]] <- limits[[2L]] + 0.15 * diff(limits)
  graphics::plot(NA, xlim = c(0, max(curves$step)), ylim = limits, ann = FALSE)
  colours <- ifelse(nets$share > 0, series_colours[[1L]], "grey75")
  for (i in seq_len(nrow(nets))) {
    graphics::lines(curves[curves$setting == nets$setting[[i]], c("step", "loss")], col = colours[[i]])
  }
  graphics::points(nets$step, nets$loss, pch = 16, col = colours)
  level_colours <- c(series_colours[2:3], "black")
  graphics::abline(h = scores, col = level_colours, lty = 1:3, lwd = 2)
  labels <- paste(names(scores), format(scores, digits = 3, trim = TRUE))
  draw_legend(labels, curves$step, curves$loss, level_colours, lty = 1:3)
  draw_titles("Learning curves", "step", paste("held-out", metric_words(fit$metric)))
}

calibration_of <- function(fit) {
  fit$calibration %||%
    abort("value", "This fit has no calibration: its times are not all censored on the right.")
}

calibration_panels <- function(fit) {
  table <- calibration_of(fit)
  series <- split(table, factor(table$outcome, unique(table$outcome)))
  decoder <- fit$decoder
  if (decoder$family == "quantile") {
    return(list(function() draw_calibration(series, "quantile", "share of outcomes below")))
  }
  if (!is.null(decoder$levels) && length(series) > 1L) {
    shown <- series[shown_series(vapply(series, function(x) diff(range(x$predicted)), 0))]
    return(list(function() draw_calibration(shown, "predicted probability", "observed share")))
  }
  # Outcomes have their own units, so each has its own panel.
  lapply(utils::head(names(series), 4L), function(name) {
    what <- if (is.null(decoder$levels)) name else paste("share of", name)
    function() draw_calibration(series[name], paste("predicted", what), paste("observed", what))
  })
}

draw_calibration <- function(series, xlab, ylab) {
  all <- do.call(rbind, unname(series))
  limits <- range(all$predicted, all$observed, finite = TRUE)
  graphics::plot(NA, xlim = limits, ylim = limits, ann = FALSE)
  graphics::abline(0, 1, col = "grey60", lty = 2)
  for (i in seq_along(series)) {
    points <- series[[i]][c("predicted", "observed")]
    graphics::lines(points, type = "o", pch = 16, col = series_colours[[i]])
  }
  if (length(series) > 1L) {
    draw_legend(names(series), all$predicted, all$observed)
  }
  draw_titles("Calibration", xlab, ylab)
}

draw_importance <- function(fit) {
  all <- importance_of(fit)
  room <- (graphics::par("pin")[[2L]] / graphics::par("csi")) %/% 1
  shown <- utils::head(all, max(3, min(20, room)))
  labels <- fitted_text(shown$predictor, 0.42 * graphics::par("fin")[[1L]])
  margins <- graphics::par("mai")
  graphics::par(mai = replace(margins, 2L, max(graphics::strwidth(labels, "inches")) + 0.2))
  graphics::barplot(
    rev(shown$importance),
    names.arg = rev(labels),
    horiz = TRUE,
    las = 1,
    xlim = range(0, pretty(shown$importance), finite = TRUE),
    col = series_colours[[1L]],
    border = NA
  )
  part <- if (nrow(shown) < nrow(all)) sprintf(", %d of %d", nrow(shown), nrow(all))
  graphics::par(mai = margins)
  draw_titles(paste0("Importance", part), paste("rise of the", metric_words(fit$metric)), "")
}

dependence_panels <- function(dependence, decoder) {
  all <- do.call(rbind, lapply(dependence, `[[`, "predicted"))
  shown <- shown_series(apply(all, 2L, function(x) diff(range(x))))
  has_own_units <- is.null(decoder$levels) && decoder$family != "quantile"
  groups <- if (has_own_units) as.list(utils::head(seq_len(ncol(all)), 4L)) else list(shown)
  panels <- lapply(groups, function(columns) {
    ylab <- dependence_words(decoder, colnames(all)[columns])
    # One scale for all, so that effects can be compared.
    limits <- range(all[, columns], finite = TRUE)
    lapply(seq_along(dependence), function(i) {
      part <- dependence[[i]]
      predicted <- part$predicted[, columns, drop = FALSE]
      function() draw_dependence(part$values, predicted, limits, names(dependence)[[i]], ylab)
    })
  })
  do.call(c, panels)
}

dependence_words <- function(decoder, labels) {
  if (!is.null(decoder$levels)) {
    if (length(labels) == 1L) paste("probability of", labels) else "probability"
  } else if (decoder$family %in% censored_families) {
    "median time"
  } else if (decoder$family == "quantile") {
    paste("quantiles of", decoder$names)
  } else {
    paste(if (decoder$family == "binomial") "share of" else "mean", labels)
  }
}

draw_dependence <- function(values, predicted, limits, name, ylab) {
  on_scale <- is_on_scale(values)
  if (on_scale) {
    at <- if (column_kind(values) %in% c("date", "time")) values else as.double(values)
    graphics::plot(at, predicted[, 1L], type = "n", ylim = limits, ann = FALSE)
    at <- as.double(at)
    graphics::rug(at, col = "grey50")
  } else {
    at <- seq_along(values)
    draw_level_axis(as.character(values), limits)
  }
  type <- if (on_scale && length(at) > 2L) "l" else "p"
  graphics::matlines(at, predicted, type = type, lty = 1, lwd = 2, pch = 16, col = series_colours)
  if (ncol(predicted) > 1L) {
    draw_legend(colnames(predicted), rep(at, ncol(predicted)), c(predicted))
  }
  draw_titles(paste("Dependence on", name), if (on_scale) name else "", ylab)
}

# Starts a plot with a place for each level. Names that do not fit side by side are turned upright.
draw_level_axis <- function(labels, limits) {
  pitch <- graphics::par("pin")[[1L]] / length(labels)
  is_upright <- max(graphics::strwidth(paste0(labels, "m"), "inches")) > pitch
  size <- if (is_upright) max(0.5, min(1, pitch / graphics::par("csi"))) else 1
  if (is_upright) {
    labels <- fitted_text(labels, 0.3 * graphics::par("fin")[[2L]] / size)
    depth <- size * max(graphics::strwidth(labels, "inches")) + 0.2
    graphics::par(mai = replace(graphics::par("mai"), 1L, depth))
  }
  graphics::plot(NA, xlim = c(0.5, length(labels) + 0.5), ylim = limits, xaxt = "n", ann = FALSE)
  graphics::abline(v = seq_along(labels), col = "grey92")
  graphics::axis(1L, seq_along(labels), labels, las = if (is_upright) 2L else 1L, cex.axis = size)
}
