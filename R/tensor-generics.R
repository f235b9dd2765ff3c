#' Base R's generics on tensors
#'
#' These work on tensors, and all that return a tensor are differentiable:
#'
#' * `+ - * / ^`, `%%` and `%/%`, and `%*%` from R 4.3 on.
#' * `== != < <= > >=`, `& | !`, `xor()`, `is.na()`, `is.nan()`, `is.finite()` and `is.infinite()`,
#'   which give a *mask*: a float tensor of 1 and 0 that can be an [index][tensor-indexing]. `NaN`
#'   stands for `NA`, so `NaN > 0` is `NaN` and `NaN & 0` is 0. `anyNA()` gives `TRUE` or `FALSE`.
#' * All of the [Math][groupGeneric] group, from `abs()` to `trigamma()`. Rounding has a gradient of
#'   0. `cumsum()` and its like run through all the elements, and give a column.
#' * `sum()`, `prod()`, `mean()`, `max()`, `min()`, `any()` and `all()`, which give a 1 x 1 tensor,
#'   and `range()`. They accept `na.rm`.
#' * `t()`, `aperm()`, `rbind()` and `cbind()`, and [indexing][tensor-indexing].
#' * `dim()`, `dimnames()`, `length()`, `levels()`, `as.array()`, `as.matrix()`, `as.numeric()`,
#'   `as.integer()`, `as.logical()`, `as.vector()`, `all.equal()`, `summary()`, `str()` and
#'   `print()`.
#'
#' A tensor made from a factor is compared by label with a string or another such tensor, and from
#' R 4.3 on with a factor. With a number, its codes are compared; that gives a warning if its
#' levels are other numbers.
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

#' @rawNamespace if (getRversion() >= "4.3.0") S3method("%*%", ag_tensor)
`%*%.ag_tensor` <- function(x, y) ag_matmul(x, y)

#' @export
t.ag_tensor <- function(x) as_mask(ag_transpose(x), is_mask(x))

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
