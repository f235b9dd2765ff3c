#' Base R's generics on tensors
#'
#' These work on tensors, and all that return a tensor are differentiable:
#'
#' * `+ - * / ^`, and `%*%` from R 4.3 on.
#' * `== != < <= > >=`, `& | !` and `is.na()`, which give 1 and 0 in a float tensor. A comparison
#'   with `NaN` gives `NaN`.
#' * `exp()`, `expm1()`, `log()`, `log2()`, `log10()`, `log1p()`, `sqrt()`, `abs()`, `sign()`,
#'   `tanh()`, `sin()`, `cos()` and `lgamma()`.
#' * `sum()`, `mean()`, `max()` and `min()`, which give a 1 x 1 tensor and accept `na.rm`.
#' * `t()`, `aperm()`, `rbind()` and `cbind()`, and [indexing][tensor-indexing].
#' * `dim()`, `dimnames()`, `length()`, `levels()`, `as.array()`, `as.matrix()`, `as.numeric()`,
#'   `as.integer()`, `as.logical()`, `as.vector()`, `all.equal()`, `summary()`, `str()` and
#'   `print()`.
#'
#' `if` needs an R value: write `if (as.numeric(loss) < 1)`.
#'
#' Other functions, such as `sd()`, `apply()` or `solve()`, fail or turn the tensor into plain
#' numbers, which have no gradient. Under a tape that gives a warning; see [with_grad_tape()].
#'
#' @name tensor-generics
#' @examples
#' x <- ag_tensor(matrix(1:6, 2))
#' log(x + 1) / max(x)
#' as.matrix(t(x))
#' mean(x > 2)
NULL

unsupported <- function(generic) {
  abort("type", "`%s` does not work on tensors. Use it on `$data`, which has no gradient.", generic)
}

#' @export
Ops.ag_tensor <- function(e1, e2) {
  generic <- .Generic # nolint: object_usage_linter. Dispatch defines it.
  if (generic == "^") {
    return(ag_pow(e1, e2))
  }
  if (nargs() == 2L) {
    return(apply_op(ops[[generic]] %||% unsupported(generic), list(A = e1, B = e2)))
  }
  switch(
    generic,
    "+" = e1,
    "-" = apply_op(ops$negate, list(x = e1)),
    "!" = apply_op(ops[["=="]], list(A = e1, B = 0)),
    unsupported(generic)
  )
}

formula_op("negate", -x, x = -g)

#' @export
Math.ag_tensor <- function(x, ...) {
  generic <- .Generic # nolint: object_usage_linter. Dispatch defines it.
  switch(
    generic,
    log = if (...length() == 0L) ag_log(x) else ag_div(ag_log(x), log(..1)),
    log2 = ag_div(ag_log(x), log(2)),
    log10 = ag_div(ag_log(x), log(10)),
    apply_op(ops[[generic]] %||% unsupported(generic), list(x = x))
  )
}

formula_op("sign", sign(x), x = 0 * g)
formula_op("expm1", expm1(x), x = g * exp(x))
formula_op("log1p", log1p(x), x = g / (1 + x))
formula_op("sin", sin(x), x = g * cos(x))
formula_op("cos", cos(x), x = -g * sin(x))
formula_op("lgamma", lgamma(x), x = g * digamma(x))

#' @export
Summary.ag_tensor <- function(..., na.rm = FALSE) {
  generic <- .Generic # nolint: object_usage_linter. Dispatch defines it.
  way <- switch(
    generic,
    sum = list(reduce = ag_sum, join = ag_add, neutral = 0),
    max = list(reduce = ag_max, join = ag_maximum, neutral = -Inf),
    min = list(reduce = ag_min, join = ag_minimum, neutral = Inf),
    unsupported(generic)
  )
  parts <- list(...)
  if (check_flag(na.rm, "na.rm")) {
    parts <- lapply(parts, function(x) ag_where(is.na(x), way$neutral, x))
  }
  if (length(parts) == 1L) {
    return(way$reduce(parts[[1L]]))
  }
  Reduce(
    way$join,
    lapply(parts, function(x) if (is.environment(x) || length(x) != 1L) way$reduce(x) else x)
  )
}

#' @export
mean.ag_tensor <- function(x, trim = 0, na.rm = FALSE, ...) {
  check_number(trim, "trim", 0, 0)
  if (check_flag(na.rm, "na.rm")) sum(x, na.rm = TRUE) / sum(!is.na(x)) else ag_mean(x)
}

#' @export
is.na.ag_tensor <- function(x) apply_op(ops$is_nan, list(x = x))

formula_op("is_nan", is_nan(x))

#' @rawNamespace if (getRversion() >= "4.3.0") S3method("%*%", ag_tensor)
`%*%.ag_tensor` <- function(x, y) ag_matmul(x, y)

#' @export
t.ag_tensor <- function(x) ag_transpose(x)

#' @export
aperm.ag_tensor <- function(a, perm = NULL, ...) ag_permute(a, perm %||% rev(seq_along(dim_of(a))))

#' @export
rbind.ag_tensor <- function(..., deparse.level = 1) bind(list(...), 1L)

#' @export
cbind.ag_tensor <- function(..., deparse.level = 1) bind(list(...), 2L)

# As in base R, a vector is one row or column, and a single number fills one.
bind <- function(parts, along) {
  parts <- Filter(Negate(is.null), parts)
  across <- dim_of(Find(Negate(is_plain_vector), parts) %||% parts[[1]])[[3L - along]]
  ag_cat(
    lapply(parts, function(x) {
      if (!is_plain_vector(x)) {
        return(x)
      }
      if (length(x) == 1L && !is_fed(x)) {
        x <- rep(x, across)
      }
      if (along == 1L) t(x) else x
    }),
    along
  )
}

is_plain_vector <- function(x) {
  if (is_fed(x)) isTRUE(.subset2(x, "was_vector")) else is.atomic(x) && length(dim(x)) < 2L
}

#' @export
dim.ag_tensor <- function(x) .Call(C_dim, x, "x")

#' @export
dimnames.ag_tensor <- function(x) label_of(x, "dimnames")

# An argument's levels are part of its signature.
label_of <- function(x, name) {
  if (!is.null(state$recorder) && .Call(C_origin_of, x) == "outside") {
    watch_field(state$recorder, x, name)
  }
  .subset2(x, name)
}

#' @export
`dimnames<-.ag_tensor` <- function(x, value) {
  abort("type", "A tensor has the names of its data. Assign to `dimnames(x$data)`.")
}

# Setting the attribute on the tensor's environment would corrupt it for all who hold it.
#' @export
`dim<-.ag_tensor` <- function(x, value) ag_reshape(x, value %||% length(x))

#' @export
length.ag_tensor <- function(x) if (.Call(C_is_empty, x)) 0L else as.integer(prod(dim_of(x)))

#' @export
levels.ag_tensor <- function(x) label_of(x, "levels")

#' @export
as.array.ag_tensor <- function(x, ...) plain_numbers(x)

#' @export
as.matrix.ag_tensor <- function(x, ...) as.matrix(plain_numbers(x))

#' @export
as.double.ag_tensor <- function(x, ...) as.double(plain_numbers(x))

#' @export
as.integer.ag_tensor <- function(x, ...) as.integer(plain_numbers(x))

#' @export
as.logical.ag_tensor <- function(x, ...) as.logical(plain_numbers(x))

#' @export
as.vector.ag_tensor <- function(x, mode = "any") {
  # Text is for printing, as in paste().
  as.vector(if (identical(mode, "character")) read_data(x) else plain_numbers(x), mode)
}

#' @method all.equal ag_tensor
#' @export
all.equal.ag_tensor <- function(target, current, tolerance = NULL, ...) {
  precision_of <- function(x) if (is_ag_tensor(x)) precisions[[dtype_of(x)]] else 0
  precision <- max(precision_of(target), precision_of(current), sqrt(.Machine$double.eps))
  plain <- function(x) {
    if (!is_ag_tensor(x)) {
      x
    } else if (!.Call(C_is_empty, x)) {
      read_data(x)
    }
  }
  all.equal(plain(target), plain(current), tolerance = tolerance %||% precision, ...)
}
