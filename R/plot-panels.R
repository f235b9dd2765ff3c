# A page of panels in base graphics, whose text fits whatever the names and the device.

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

# Shortens each text until it is no wider than `inches`.
fitted_text <- function(text, inches, font = 1L) {
  vapply(as.character(text), USE.NAMES = FALSE, FUN.VALUE = "", function(one) {
    most <- min(200L, nchar(one, keepNA = FALSE))
    while (most > 5L && graphics::strwidth(elided(one, most), "inches", font = font) > inches) {
      most <- most - 1L
    }
    elided(one, most)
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
draw_legend <- function(labels, x, y, colours = series_colours, width = 0.45, ...) {
  labels <- fitted_text(labels, width * graphics::par("pin")[[1L]])
  legend <- function(corner, plot) {
    graphics::legend(
      corner,
      legend = labels,
      col = colours,
      lwd = 2,
      seg.len = 1.5,
      cex = 0.85,
      box.lty = 0,
      bg = "white",
      inset = 0.01,
      plot = plot,
      ...
    )
  }
  corners <- c("topleft", "topright", "bottomright", "bottomleft", "right", "left")
  hidden <- vapply(corners, FUN.VALUE = 0, function(corner) {
    box <- legend(corner, FALSE)$rect
    sum(x >= box$left & x <= box$left + box$w & y <= box$top & y >= box$top - box$h, na.rm = TRUE)
  })
  legend(corners[[which.min(hidden)]], TRUE)
}

draw_legend_alone <- function(labels) {
  graphics::plot.new()
  draw_legend(labels, NA, NA, width = 0.9)
}

# Starts a plot with a place for each level. Names that do not fit side by side are turned upright.
draw_level_axis <- function(labels, limits) {
  pitch <- graphics::par("pin")[[1L]] / length(labels)
  width <- max(graphics::strwidth(labels, "inches")) / 0.85
  is_upright <- width > max(pitch, graphics::par("csi"))
  size <- max(0.5, min(1, pitch / if (is_upright) graphics::par("csi") else width))
  if (is_upright) {
    labels <- fitted_text(labels, 0.3 * graphics::par("fin")[[2L]] / size)
    depth <- size * max(graphics::strwidth(labels, "inches")) + 0.2
    graphics::par(mai = replace(graphics::par("mai"), 1L, depth))
  }
  graphics::plot(NA, xlim = c(0.5, length(labels) + 0.5), ylim = limits, xaxt = "n", ann = FALSE)
  graphics::abline(v = seq_along(labels), col = "grey92")
  turn <- if (is_upright) 2L else 1L
  graphics::axis(1L, seq_along(labels), labels, las = turn, cex.axis = size, gap.axis = 0)
}
