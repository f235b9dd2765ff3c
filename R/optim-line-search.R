# The search for a length that meets the strong Wolfe conditions (Nocedal and Wright, Numerical
# Optimization, algorithms 3.5 and 3.6). A point has a `length`, and the `loss` and `slope` there.

has_fallen <- function(point, start) {
  isTRUE(point$loss <= start$loss + 1e-4 * point$length * start$slope)
}

has_levelled <- function(point, start) abs(point$slope) <= -0.9 * start$slope

# Goes further until the minimum is enclosed. `tries` counts the points after the first.
wolfe_point <- function(point_at, start, length, tries, least_width) {
  force(tries)
  before <- start
  point <- point_at(length)
  for (done in seq_len(max(0L, tries)) - 1L) {
    is_too_far <- !has_fallen(point, start) || (done > 1L && point$loss >= before$loss)
    if (!is_too_far && has_levelled(point, start)) {
      return(point)
    }
    if (is_too_far || point$slope >= 0) {
      return(narrowed(point_at, start, by_loss(before, point), tries - done, least_width))
    }
    reach <- c(point$length + 0.01 * (point$length - before$length), 10 * point$length)
    length <- cubic_minimum(before, point, reach)
    before <- point
    point <- point_at(length)
  }
  by_loss(start, point)$low
}

by_loss <- function(a, b) {
  if (isTRUE(b$loss < a$loss)) list(low = b, high = a) else list(low = a, high = b)
}

narrowed <- function(point_at, start, ends, tries, least_width) {
  was_near_end <- FALSE
  for (try in seq_len(tries)) {
    span <- range(ends$low$length, ends$high$length)
    if (diff(span) < least_width) {
      break
    }
    length <- cubic_minimum(ends$low, ends$high, span)
    # A point in the outer tenths gains little, so it is allowed only every other time.
    inner <- min(max(length, span[[1L]] + 0.1 * diff(span)), span[[2L]] - 0.1 * diff(span))
    was_near_end <- inner != length && !was_near_end && !length %in% span
    point <- point_at(if (was_near_end) length else inner)
    if (!has_fallen(point, start) || point$loss >= ends$low$loss) {
      ends <- by_loss(ends$low, point)
    } else if (has_levelled(point, start)) {
      return(point)
    } else {
      is_past <- point$slope * (ends$high$length - ends$low$length) >= 0
      ends <- list(low = point, high = if (is_past) ends$low else ends$high)
    }
  }
  ends$low
}

# Where the cubic through two points is least, within `limits`; without a minimum, their middle.
cubic_minimum <- function(a, b, limits) {
  width <- b$length - a$length
  bend <- a$slope + b$slope - 3 * (b$loss - a$loss) / width
  square <- bend^2 - a$slope * b$slope
  root <- if (isTRUE(square >= 0)) sign(width) * sqrt(square) else NaN
  least <- b$length - width * (b$slope + root - bend) / (b$slope - a$slope + 2 * root)
  if (is.na(least)) mean(limits) else min(max(least, limits[[1L]]), limits[[2L]])
}
