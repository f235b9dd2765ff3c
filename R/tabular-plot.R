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
#' Of many classes the eight commonest are drawn, and of many outcomes the first four.
#' [tidy.ag_tabular()] gives the numbers for all.
#'
#' @param x A result of [ag_tabular()].
#' @param which Any of the four names, or their numbers. `NULL` draws all that the fit has.
#' @param predictors The columns whose dependence is drawn. `NULL` takes the six that matter most,
#'   or three beside the other plots.
#' @param data Rows over which the dependence is averaged; at most 200 are used. A fit holds none,
#'   so with `NULL` the other columns vary independently, each as it did in training. Give `data` if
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
        has_legend <- "calibration" %in% which && !is.null(fit$decoder$levels)
        dependence_panels(partial_dependence(fit, predictors, data), fit, has_legend)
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

# Outcomes have their own units, so each has its own panels.
most_outcomes <- 4L

# The classes that are predicted most, so that each has one colour in all plots.
shown_classes <- function(fit) {
  table <- fit$calibration
  classes <- unique(table$outcome)
  totals <- rowsum(table$predicted * table$rows, match(table$outcome, classes))
  classes[sort(utils::head(order(-totals), length(series_colours)))]
}

draw_curves <- function(fit) {
  nets <- fit$settings[fit$settings$kind == "net", ]
  nets <- nets[order(nets$share), ]
  curves <- fit$curves[fit$curves$setting %in% nets$setting, ]
  scores <- fit$scores[c("ensemble", "linear", "constant")]
  # A net that diverged, or a constant that is far worse, would flatten the rest.
  usual <- stats::quantile(curves$loss[is.finite(curves$loss)], 0.9, names = FALSE)
  usual <- min(usual, 2 * scores[["constant"]] - scores[["ensemble"]])
  limits <- range(scores[1:2], min(nets$loss, na.rm = TRUE), usual, finite = TRUE)
  is_shown <- scores <= limits[[2L]] + diff(limits)
  limits <- range(limits, scores[is_shown], finite = TRUE)
  # The legend has the top to itself.
  top <- limits[[2L]] + 0.03 * diff(limits)
  legend_share <- min(0.5, 3.2 * graphics::par("csi") / graphics::par("pin")[[2L]])
  limits[[2L]] <- limits[[1L]] + (top - limits[[1L]]) / (1 - legend_share)
  graphics::plot(NA, xlim = c(0, max(curves$step)), ylim = limits, ann = FALSE)
  level_colours <- c(series_colours[2:3], "black")
  labels <- paste(names(scores), format(scores, digits = 3, trim = TRUE))
  draw_legend(labels, NA, NA, level_colours, width = 1, lty = 1:3)
  do.call(graphics::clip, as.list(replace(graphics::par("usr"), 4L, top)))
  colours <- ifelse(nets$share > 0, series_colours[[1L]], "grey75")
  for (i in seq_len(nrow(nets))) {
    curve <- curves[curves$setting == nets$setting[[i]], c("step", "loss")]
    graphics::lines(curve, col = colours[[i]])
  }
  graphics::points(nets$step, nets$loss, pch = 16, col = colours)
  graphics::abline(h = scores, col = level_colours, lty = 1:3, lwd = 2)
  draw_titles("Learning curves", "step", paste("held-out", metric_words(fit)))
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
    shown <- series[shown_classes(fit)]
    return(list(function() draw_calibration(shown, "predicted probability", "observed share")))
  }
  lapply(utils::head(names(series), most_outcomes), function(name) {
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
  draw_titles(paste0("Importance", part), paste("rise of the", metric_words(fit)), "")
}

dependence_panels <- function(dependence, fit, has_legend) {
  all <- do.call(rbind, lapply(dependence, `[[`, "predicted"))
  groups <- if (!is.null(fit$decoder$levels)) {
    list(match(shown_classes(fit), colnames(all)))
  } else if (fit$decoder$family == "quantile") {
    list(some_of(seq_len(ncol(all)), length(series_colours)))
  } else {
    as.list(utils::head(seq_len(ncol(all)), most_outcomes))
  }
  panels <- lapply(groups, function(columns) {
    labels <- colnames(all)[columns]
    ylab <- dependence_words(fit$decoder, labels)
    # One scale for all, so that effects can be compared.
    limits <- range(all[, columns], finite = TRUE)
    has_room <- length(columns) <= 3L
    panels <- lapply(seq_along(dependence), function(i) {
      predicted <- dependence[[i]]$predicted[, columns, drop = FALSE]
      function() {
        name <- names(dependence)[[i]]
        at <- draw_dependence(dependence[[i]]$values, predicted, limits, name, ylab)
        if (has_room && length(columns) > 1L) {
          draw_legend(labels, rep(at, length(columns)), c(predicted))
        }
      }
    })
    c(panels, if (!has_room && !has_legend) function() draw_legend_alone(labels))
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

# Returns where the values lie on the axis.
draw_dependence <- function(values, predicted, limits, name, ylab) {
  on_scale <- is_on_scale(values)
  if (on_scale) {
    at <- if (column_kind(values) %in% c("date", "time")) values else as.double(values)
    graphics::plot(at, predicted[, 1L], type = "n", ylim = limits, ann = FALSE)
    at <- as.double(at)
    graphics::rug(at, col = "grey50")
  } else {
    at <- seq_along(values)
    draw_level_axis(sub("^$", '""', values), limits)
  }
  type <- if (on_scale && length(at) > 2L) "l" else "p"
  graphics::matlines(at, predicted, type = type, lty = 1, lwd = 2, pch = 16, col = series_colours)
  draw_titles(paste("Dependence on", name), if (on_scale) name else "", ylab)
  at
}
