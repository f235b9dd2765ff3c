#' Draw a model
#'
#' Draws a box for each layer that runs, with its name and the shape of its output for one sample,
#' and a line wherever one feeds another. Where your own code joins two results, as a residual sum
#' does, there is a small box for that op. Layers that learn are blue, and frozen ones grey. A deep
#' net continues in further columns.
#'
#' @param x A layer.
#' @param input As for [summary.ag_layer()]. If there is none, and none can be worked out, only the
#'   order within chains is drawn.
#' @param depth How many levels of chains and modules to open.
#' @param ... Arguments of [title()], such as `main`.
#' @return `x`, invisibly.
#' @examples
#' residual <- function() {
#'   ag_module(function(self, x) x + self$inner$forward(x), inner = ag_linear(8, 8, "relu"))
#' }
#' plot(ag_sequential(ag_linear(4, 8), residual(), residual(), ag_linear(8, 1)))
#' @export
plot.ag_layer <- function(x, input = NULL, depth = Inf, ...) {
  titles <- list(...)
  input <- input %||% titles$input_shape %||% table_shape(x)
  titles$input_shape <- NULL
  members <- traced_members(x, check_number(depth, "depth", min = 1))
  nodes <- if (is.null(input)) {
    chain_graph(x)
  } else {
    with_placement(model_placement(x), model_graph(x, members, input))
  }
  previous <- graphics::par(mar = c(0.3, 0.3, 2, 0.3))
  on.exit(graphics::par(previous))
  graphics::plot.new()
  draw_graph(nodes, graph_layout(nodes, graphics::par("pin")))
  main <- counted_parameters(count_parameters(x), count_frozen(x))
  do.call(graphics::title, utils::modifyList(list(main = main, cex.main = 1), titles))
  invisible(x)
}

# In rows, whose pitch is the unit of length.
box_size <- list(width = 4, height = 0.68, gap = 0.25, lane = 0.16, most_inches = 0.62)

# Each node comes after all that it takes, and just before its first use, so branches end level.
graph_ranks <- function(edges, count) {
  rank <- rep(1L, count)
  for (i in seq_len(nrow(edges))) {
    rank[[edges$to[[i]]]] <- max(rank[[edges$to[[i]]]], rank[[edges$from[[i]]]] + 1L)
  }
  for (node in sort(unique(edges$from), decreasing = TRUE)) {
    rank[[node]] <- min(rank[edges$to[edges$from == node]]) - 1L
  }
  rank
}

# An edge that skips ranks runs beside them, in the innermost lane that is free. Others have lane 0.
edge_lanes <- function(first, last) {
  lane <- integer(length(first))
  for (i in Filter(function(i) last[[i]] > first[[i]] + 1L, order(last - first))) {
    taken <- lane[first + 1L < last[[i]] & last > first[[i]] + 1L]
    lane[[i]] <- min(setdiff(seq_len(length(taken) + 1L), taken))
  }
  lane
}

# `inches` is the room that there is.
graph_layout <- function(nodes, inches) {
  from <- lapply(nodes, `[[`, "from")
  edges <- data.frame(from = as.integer(unlist(from)), to = rep(seq_along(nodes), lengths(from)))
  rank <- graph_ranks(edges, length(nodes))
  edges$lane <- edge_lanes(rank[edges$from], rank[edges$to])
  pitch <- box_size$width + box_size$gap
  offset <- numeric(length(nodes))
  for (row in split(seq_along(nodes), rank)) {
    above <- vapply(from[row], function(sources) mean(offset[sources]), 0)
    offset[row[order(above)]] <- (seq_along(row) - (length(row) + 1) / 2) * pitch
  }
  breadth <- tabulate(rank) * pitch
  lanes <- (max(0L, edges$lane) + 1L) * box_size$lane
  folded <- function(count) {
    rows <- ceiling(length(breadth) / count)
    column <- (seq_along(breadth) - 1L) %/% rows + 1L
    widths <- vapply(split(breadth, column), max, 0)
    rights <- cumsum(widths + 2 * lanes) - 2 * lanes
    size <- c(sum(widths + 2 * lanes), rows + 2 * lanes)
    scale <- min(inches / size, box_size$most_inches)
    list(rows = rows, column = column, widths = widths, rights = rights, size = size, scale = scale)
  }
  choices <- lapply(seq_len(min(length(breadth), 12L)), folded)
  # A further column must make the boxes clearly larger.
  best <- choices[[which.max(vapply(choices, `[[`, 0, "scale") * 0.85^seq_along(choices))]]
  heights <- -((seq_along(breadth) - 1L) %% best$rows)
  centres <- (best$rights - best$widths / 2)[best$column]
  places <- list(x = centres[rank] + offset, y = heights[rank], heights = heights, lanes = lanes)
  c(best, places, list(edges = edges, rank = rank, inches = inches))
}

# A matrix of points, from the bottom of one box to the top of another.
edge_path <- function(layout, from, to, lane, heights) {
  ranks <- layout$rank[[from]]:layout$rank[[to]]
  columns <- layout$column[ranks]
  x <- layout$rights[columns] + lane * box_size$lane
  x[c(1L, length(x))] <- layout$x[c(from, to)]
  y <- layout$heights[ranks]
  half <- c(heights[[from]], rep(box_size$height, length(ranks) - 2L), heights[[to]]) / 2
  reach <- 0.6 + lane * box_size$lane
  do.call(rbind, lapply(seq_len(length(ranks) - 1L), function(k) {
    ends <- cbind(x[k + 0:1], y[k + 0:1] + c(-1, 1) * half[k + 0:1])
    if (columns[[k]] == columns[[k + 1L]]) {
      return(ends)
    }
    gutter <- layout$rights[[columns[[k]]]] + 2 * layout$lanes - (lane + 0.5) * box_size$lane
    turns <- rep(y[k + 0:1] + c(-1, 1) * reach, each = 2L)
    around <- cbind(c(x[[k]], gutter, gutter, x[[k + 1L]]), turns)
    rbind(ends[1L, ], around, ends[2L, ])
  }))
}

node_colours <- c(
  learns = "#CFE3F5",
  frozen = "grey85",
  plain = "#FBF1D5",
  end = "#D9EFD5",
  join = "white"
)

least_text_height <- 0.12

# Leaves out a layer's last settings, rather than shrink its title until nobody can read it.
shortened <- function(titles, widths) {
  repeat {
    shorter <- sub(", [^,]*(, \\.{3})?\\)$", ", ...)", titles)
    is_cut <- graphics::strwidth(titles) > widths & shorter != titles
    if (!any(is_cut)) {
      return(titles)
    }
    titles[is_cut] <- shorter[is_cut]
  }
}

draw_graph <- function(nodes, layout) {
  half <- layout$inches / layout$scale / 2
  graphics::plot.window(
    layout$size[[1L]] / 2 + c(-1, 1) * half[[1L]],
    (1 - layout$rows) / 2 + c(-1, 1) * half[[2L]],
    xaxs = "i",
    yaxs = "i"
  )
  field <- function(name) vapply(nodes, function(node) node[[name]] %||% "", "")
  is_join <- field("kind") == "join"
  heights <- box_size$height * ifelse(is_join, 0.65, 1)
  widths <- box_size$width * ifelse(is_join, 0.1 + 0.035 * pmin(nchar(field("title")), 20), 1)
  thickness <- min(1, 3 * layout$scale)
  for (i in seq_len(nrow(layout$edges))) {
    edge <- layout$edges[i, ]
    path <- edge_path(layout, edge$from, edge$to, edge$lane, heights)
    colour <- if (edge$lane > 0L) "#D55E00" else "grey30"
    graphics::lines(path, col = colour, lwd = thickness, xpd = NA)
    tip <- path[nrow(path), ]
    back <- path[nrow(path) - 1L, ] - tip
    back <- 0.16 * back / sqrt(sum(back^2))
    side <- 0.4 * c(back[[2L]], -back[[1L]])
    graphics::polygon(rbind(tip, tip + back + side, tip + back - side), col = colour, border = NA)
  }
  x <- layout$x
  y <- layout$y
  graphics::rect(
    x - widths / 2, y - heights / 2, x + widths / 2, y + heights / 2,
    col = node_colours[field("kind")], border = "grey30", lwd = thickness
  )
  write <- function(text, y, height, ...) {
    by_width <- 0.92 * widths / pmax(graphics::strwidth(text), 1e-9)
    graphics::text(x, y, text, cex = pmin(by_width, height / graphics::strheight("M")), ...)
  }
  titles <- shortened(field("title"), 0.92 * widths * graphics::strheight("M") / least_text_height)
  write(titles, y + ifelse(is_join, 0, 0.15), 0.2)
  write(field("note"), y - 0.17, 0.17, col = "grey25")
}
