# R's Summary group on tensors, and mean().

#' @export
Summary.ag_tensor <- function(..., na.rm = FALSE) {
  generic <- .Generic # nolint: object_usage_linter. Dispatch defines it.
  dropped <- if (check_flag(na.rm, "na.rm")) is.na
  parts <- list(...)
  if (generic != "range") {
    return(summarized(parts, generic, dropped))
  }
  if (check_flag(parts[["finite"]] %||% FALSE, "finite")) {
    dropped <- Negate(is.finite)
  }
  parts[["finite"]] <- NULL
  join(list(summarized(parts, "min", dropped), summarized(parts, "max", dropped)), 1L)
}

# `dropped` is NULL, or a function that tells which elements to leave out.
summarized <- function(parts, generic, dropped) {
  way <- switch(
    generic,
    sum = list(reduce = ag_sum, join = ag_add, neutral = 0),
    prod = list(reduce = ag_prod, join = ag_mul, neutral = 1),
    max = list(reduce = ag_max, join = ag_maximum, neutral = -Inf),
    min = list(reduce = ag_min, join = ag_minimum, neutral = Inf),
    any = list(reduce = any_true, join = `|`, neutral = FALSE),
    all = list(reduce = function(x) !any_true(!x), join = `&`, neutral = TRUE)
  )
  reduced <- function(x) {
    if (is.environment(x)) {
      return(way$reduce(if (is.null(dropped)) x else ag_where(dropped(x), way$neutral, x)))
    }
    dim_of(x %||% numeric())
    numbers <- as.vector(unclass(x), typeof(way$neutral))
    kept <- if (is.null(dropped)) numbers else numbers[!dropped(numbers)]
    get(generic, baseenv())(kept, way$neutral)
  }
  if (length(parts) == 1L) reduced(parts[[1L]]) else Reduce(way$join, lapply(parts, reduced))
}

# The second sum is NaN if any element is, which only a true element overrules.
any_true <- function(x) ag_sum(apply_op(ops$is_true, list(x = x))) | ag_sum(x != 0)

#' @export
mean.ag_tensor <- function(x, trim = 0, na.rm = FALSE, ...) {
  check_number(trim, "trim", 0, 0)
  if (check_flag(na.rm, "na.rm")) sum(x, na.rm = TRUE) / sum(!is.na(x)) else ag_mean(x)
}
