# Functions of the order of lifted values. Only positions are ever read, so that a compiled
# function holds for as long as the order does.

ordering_versions <- function() {
  by_ranks <- function(name) {
    fn <- r_function(name)
    function(...) call_with(fn, lapply(list(...), ranks_of))
  }
  c(
    versions_of(c("order", "sort.list", "rank", "duplicated", "is.unsorted", "max.col"), by_ranks),
    list(
      sort = lifted_sort,
      sort.int = lifted_sort,
      unique = function(x, ...) moved(function(codes) unique_codes(codes, ranks_of(x)), x),
      which = function(x, ...) which(plain(x), ...),
      which.max = position_of_largest,
      which.min = function(x) position_of_largest(-x),
      findInterval = lifted_find_interval,
      match = function(x, table, ...) {
        ranks <- ranks_of(c.ag_lifted(x, table))
        match(ranks[seq_len(count_of(x))], ranks[seq_len(count_of(table)) + count_of(x)], ...)
      }
    )
  )
}

unique_codes <- function(codes, ranks) {
  is_first <- !duplicated(ranks)
  if (is.matrix(codes)) codes[is_first, , drop = FALSE] else as.vector(codes)[is_first]
}

# Plain numbers with the order, the ties and the NAs of `x`.
ranks_of <- function(x) {
  if (!is_lifted(x)) {
    return(x)
  }
  values <- one_column(x)
  count <- count_of(x)
  positions <- as.integer(decided(ag_argsort(values)))
  sorted <- gather(values, 0L, positions)
  from <- function(first) slice(sorted, 1L, first, count - 1L)
  rises <- if (count > 1L) decided(from(2L) != from(1L))
  ranks <- replace(numeric(count), positions, cumsum(c(1, rises)))
  with_shape(replace(ranks, decided(is.na(values)) != 0, NA), kept_shape(x))
}

lifted_sort <- function(x, decreasing = FALSE, na.last = NA, index.return = FALSE, ...) {
  if (index.return) {
    positions <- order(ranks_of(x), decreasing = decreasing)
    list(x = x[positions], ix = positions)
  } else if (!is.null(names(x)) || plain(lifted_any(list(is.na(x)), FALSE))) {
    x[order(ranks_of(x), decreasing = decreasing, na.last = na.last)]
  } else {
    lifted_vector(ag_sort(one_column(x), decreasing = decreasing), type = type_of(x))
  }
}

position_of_largest <- function(x) {
  values <- one_column(x)
  is_missing <- is.na(values)
  if (decided(ag_min(is_missing)) != 0) {
    return(integer())
  }
  position <- as.integer(decided(ag_argmax(ag_where(is_missing, -Inf, values))))
  stats::setNames(position, names(x)[position])
}

lifted_find_interval <- function(x, vec, ...) {
  ranks <- ranks_of(c.ag_lifted(x, vec))
  findInterval(ranks[seq_len(count_of(x))], ranks[seq_len(count_of(vec)) + count_of(x)], ...)
}
