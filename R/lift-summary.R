# Sums, moments and running totals of lifted values.

summary_versions <- function() {
  total <- function(reduce) {
    function(..., na.rm = FALSE) reduced(reduce, pooled(list(...), na.rm))
  }
  running <- function(name) {
    fn <- r_function(name)
    function(x) {
      lifted_vector(fn(one_column(x)), names(x), if (is_discrete(x)) "whole" else "double")
    }
  }
  list_of <- function(fn) function(..., na.rm = FALSE) fn(list(...), na.rm)
  c(
    versions_of(c("cumsum", "cumprod", "cummax", "cummin"), running),
    list(
      sum = total(sum),
      prod = total(prod),
      max = total(max),
      min = total(min),
      range = function(..., na.rm = FALSE) {
        x <- pooled(list(...), na.rm)
        c.ag_lifted(reduced(min, x), reduced(max, x))
      },
      all = list_of(lifted_all),
      any = list_of(lifted_any),
      anyNA = function(x, ...) plain(lifted_any(list(is.na(x)), FALSE)),
      mean = lifted_mean,
      rowSums = margin_version(TRUE, FALSE),
      rowMeans = margin_version(TRUE, TRUE),
      colSums = margin_version(FALSE, FALSE),
      colMeans = margin_version(FALSE, TRUE),
      rowsum = lifted_rowsum,
      diff = lifted_diff,
      var = function(x, y = NULL, na.rm = FALSE, use = "everything") {
        lifted_cov(if (na.rm && is.null(y) && is.null(dim(x))) pooled(list(x), TRUE) else x, y, use)
      },
      cov = lifted_cov,
      cor = lifted_cor,
      filter = lifted_filter
    )
  )
}

# All the elements of the parts, as one value.
pooled <- function(parts, na.rm) {
  x <- if (length(parts) == 1L) unframed(parts[[1L]]) else lifted_unlist(parts, use.names = FALSE)
  if (!na.rm) {
    return(x)
  }
  is_known <- !plain(is.na(x))
  if (all(is_known)) x else gated(x, is_known)[as.vector(is_known)]
}

reduced <- function(reduce, x) {
  if (!is_lifted(x)) {
    return(reduce(x))
  }
  out <- new_lifted(reduce(dense(x)), 1L, NULL, if (is_discrete(x)) "whole" else "double")
  with_fixed(out, fixed_summary(x, reduce))
}

lifted_any <- function(parts, na.rm) {
  mask <- dense(lifted_unlist(lapply(parts, truth_of), use.names = FALSE))
  found <- ag_sum(mask == 1) > 0
  new_lifted(if (na.rm) found else ag_where(found, 1, ag_sum(mask)), 1L, NULL, "logical")
}

lifted_all <- function(parts, na.rm) !lifted_any(lapply(parts, `!`), na.rm)

lifted_mean <- function(x, trim = 0, na.rm = FALSE, ...) {
  x <- pooled(list(x), na.rm)
  if (trim > 0) {
    dropped <- min(floor(count_of(x) * trim), (count_of(x) - 1L) %/% 2L)
    x <- lifted_sort(x)[seq(dropped + 1L, count_of(x) - dropped)]
  }
  reduced(mean, x)
}

margin_version <- function(keeps_rows, is_mean) {
  original <- if (keeps_rows) rowSums else colSums
  function(x, na.rm = FALSE, dims = 1L) {
    x <- unframed(x)
    like <- original(stand_in(x), dims = dims)
    rows <- prod(dim(x)[seq_len(dims)])
    extents <- c(rows, count_of(x) / rows)
    along <- if (keeps_rows) 2L else 1L
    total <- function(x) ag_sum(shaped(x, extents), along = along)
    is_known <- if (na.rm) !is.na(x)
    out <- total(if (na.rm) chosen(is_known, gated(x, is_known), 0, NULL) else x)
    if (is_mean) {
      out <- out / if (na.rm) total(is_known) else extents[[along]]
    }
    sums <- function(values) original(array(values, extents))
    fixed <- if (!na.rm) fixed_summary(x, function(v) sums(v) / extents[[along]]^is_mean, sums)
    with_fixed(lifted_like(out, like, if (is_discrete(x)) "whole" else "double"), fixed)
  }
}

lifted_rowsum <- function(x, group, reorder = TRUE, ...) {
  if (...length() > 0L) {
    cannot_lift("rowsum() takes only `x`, `group` and `reorder` here.")
  }
  group <- compiled_argument(group, "the groups of rowsum")
  like <- rowsum(stand_in(x), group, reorder)
  values <- shaped(x)
  rows <- match(group, if (reorder) sort(unique(group), na.last = TRUE) else unique(group))
  lifted_like(ag_scatter_add(filled_like(values, 0, dim(like)), rows, values), like)
}

lifted_diff <- function(x, lag = 1L, differences = 1L, ...) {
  if (lag * differences >= NROW(x)) {
    return(diff(stand_in(x), lag, differences))
  }
  rows <- function(x, kept) if (length(dim(x)) == 2L) x[kept, , drop = FALSE] else x[kept]
  for (turn in seq_len(differences)) {
    earlier <- seq_len(NROW(x) - lag)
    x <- rows(x, earlier + lag) - rows(x, earlier)
  }
  x
}

unframed <- function(x) if (is.data.frame(x)) lifted_as_matrix(x) else x

centred <- function(x) {
  x <- shaped(x)
  if (is_ag_tensor(x)) x - ag_mean(x, along = 1L) else scale(as.matrix(x), scale = FALSE)
}

# `finish` gets the sums of products, and the two sets of centred columns.
second_moments <- function(x, y, use, method, finish) {
  if (use != "everything" || method != "pearson") {
    cannot_lift("only `use = \"everything\"` and `method = \"pearson\"` have a derivative.")
  }
  x <- unframed(x)
  y <- unframed(y)
  like <- stats::cov(stand_in(x), stand_in(y %||% x))
  a <- centred(x)
  b <- if (is.null(y)) a else centred(y)
  lifted_like(finish(ag_matmul(t(a), b), a, b), like)
}

lifted_cov <- function(x, y = NULL, use = "everything", method = "pearson") {
  second_moments(x, y, use, method, function(products, a, b) products / (nrow(a) - 1))
}

lifted_cor <- function(x, y = NULL, use = "everything", method = "pearson") {
  sizes <- function(x) sqrt(if (is_ag_tensor(x)) ag_sum(x * x, along = 1L) else t(colSums(x * x)))
  second_moments(x, y, use, method, function(products, a, b) products / t(sizes(a)) / sizes(b))
}

lifted_filter <- function(x, filter, method = c("convolution", "recursive"), sides = 2L,
                          circular = FALSE, init = NULL) {
  if (NCOL(x) > 1L) {
    cannot_lift("filter() takes one series here.")
  }
  count <- count_of(x)
  lags <- seq_len(count_of(filter))
  times <- attributes(stats::as.ts(stand_in(x)))[c("tsp", "class")]
  weights <- lapply(lags, function(lag) filter[[lag]])
  if (match.arg(method) == "recursive") {
    values <- c(rev(as.list(init %||% numeric(length(lags)))), unname(as.list(x)))
    for (i in seq_len(count) + length(lags)) {
      values[[i]] <- Reduce(`+`, Map(`*`, weights, values[i - lags]), values[[i]])
    }
    out <- lifted_unlist(values[-lags])
  } else {
    at <- outer(seq_len(count) + if (sides == 2L) length(lags) %/% 2L else 0L, lags - 1L, `-`)
    at <- if (circular) (at - 1L) %% count + 1L else replace(at, at < 1L | at > count, NA)
    is_whole <- !is.na(rowSums(at))
    terms <- lapply(lags, function(lag) weights[[lag]] * x[at[is_whole, lag]])
    out <- assign_elements(rep(NA_real_, count), is_whole, value = Reduce(`+`, terms))
  }
  relabelled(`attributes<-`, out, times)
}
