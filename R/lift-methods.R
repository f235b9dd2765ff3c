# The methods of a lifted value. Subscripts always come here, and the rest serves code that is not
# copied. What would give plain numbers is refused.

#' @export
`[.ag_lifted` <- function(x, ...) subscripted(`[`, x, ...)

#' @export
`[[.ag_lifted` <- function(x, ...) subscripted(`[[`, x, ...)

subscripted <- function(fn, x, ...) {
  out <- moved(fn, x, ...)
  if (!is_lifted(out) || count_of(out) == 1L || !isTRUE(.subset2(x, "recipe")$has_missing)) {
    return(out)
  }
  # Elements that are left out because their data is NA must not put NaN in the gradient.
  is_kept <- as.double(codes_of(x, .subset2(out, "run")) %in% .subset2(out, "codes"))
  moved(fn, gated(x, is_kept), ...)
}

#' @export
`[<-.ag_lifted` <- function(x, ..., value) assign_elements(x, ..., value = value)

#' @export
`[[<-.ag_lifted` <- function(x, ..., value) assign_element(x, ..., value = value)

#' @export
`$.ag_lifted` <- function(x, name) stop("$ operator is invalid for atomic vectors")

#' @export
`$<-.ag_lifted` <- function(x, name, value) `[[<-`(as.list.ag_lifted(x), name, value)

#' @export
length.ag_lifted <- function(x) count_of(x)

#' @export
dim.ag_lifted <- function(x) shape_of(x)[["dim"]]

#' @export
dimnames.ag_lifted <- function(x) shape_of(x)[["dimnames"]]

#' @export
names.ag_lifted <- function(x) {
  if (length(dim(x)) == 1L) dimnames(x)[[1L]] else shape_of(x)[["names"]]
}

#' @export
`dim<-.ag_lifted` <- function(x, value) relabelled(`dim<-`, x, value)

#' @export
`dimnames<-.ag_lifted` <- function(x, value) relabelled(`dimnames<-`, x, value)

#' @export
`names<-.ag_lifted` <- function(x, value) relabelled(`names<-`, x, value)

#' @export
is.numeric.ag_lifted <- function(x) type_of(x) != "logical"

#' @export
is.matrix.ag_lifted <- function(x) length(dim(x)) == 2L

#' @export
is.array.ag_lifted <- function(x) !is.null(dim(x))

#' @export
is.na.ag_lifted <- function(x) each_element(is.na, list(x), kept_shape(x), "logical")

#' @export
rep.ag_lifted <- function(x, ...) moved(rep, x, ...)

#' @export
t.ag_lifted <- function(x) {
  if (length(dim(x)) != 2L || is.null(.subset2(x, "tensor")) || !is.null(fixed_of(x))) {
    return(moved(t, x))
  }
  out <- lifted_like(permute(shaped(x), 2:1), t(stand_in(x)), type_of(x))
  with_alike(out, alike_as_in(x, TRUE))
}

#' @export
c.ag_lifted <- function(..., recursive = FALSE, use.names = TRUE) {
  lifted_unlist(list(...), recursive, use.names)
}

#' @export
as.list.ag_lifted <- function(x, ...) {
  run <- current_run()
  lapply(codes_of(x, run), from_codes, type_of(x), run)
}

#' @export
as.data.frame.ag_lifted <- function(x, ...) {
  moved(as.data.frame, x, ...)
}

#' @export
Ops.ag_lifted <- function(e1, e2) {
  generic <- .Generic # nolint: object_usage_linter. Dispatch defines it.
  if (missing(e2)) lifted_unary(generic, e1) else lifted_binary(generic, e1, e2)
}

#' @export
Math.ag_lifted <- function(x, ...) {
  callee_of(r_function(.Generic))(x, ...) # nolint: object_usage_linter. Dispatch defines it.
}

#' @export
Summary.ag_lifted <- function(..., na.rm = FALSE) {
  generic <- .Generic # nolint: object_usage_linter. Dispatch defines it.
  callee_of(r_function(generic))(..., na.rm = na.rm)
}

#' @export
mean.ag_lifted <- function(x, ...) lifted_mean(x, ...)

#' @export
print.ag_lifted <- function(x, ...) {
  print(plain(x), ...)
  invisible(x)
}

#' @export
format.ag_lifted <- function(x, ...) format(plain(x), ...)

# Serves the messages of stop() and warning().
#' @export
as.character.ag_lifted <- function(x, ...) {
  makes_message <- function(frame) identical(sys.function(frame), .makeMessage)
  if (!any(vapply(seq_len(sys.nframe()), makes_message, NA))) {
    compiled_argument(x, "as.character")
  }
  as.character(plain(x))
}

#' @export
as.double.ag_lifted <- function(x, ...) as.double(compiled_argument(x, "as.double"))

#' @export
as.vector.ag_lifted <- function(x, mode = "any") as.vector(compiled_argument(x, "as.vector"), mode)
