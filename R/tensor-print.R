tensor_header <- function(x) {
  if (.Call(C_is_empty, x)) {
    return("<ag_tensor, released>")
  }
  sprintf(
    "<ag_tensor %s, %s, %s, requires_grad = %s>",
    format_dim(dim_of(x)),
    dtype_of(x),
    device_of(x),
    .Call(C_requires_grad, x)
  )
}

# Reads no more than `most` elements along each dimension.
read_corner <- function(x, most) {
  labels <- dimnames(x)
  shown <- pmin(dim_of(x), padded_dim(most)[seq_along(dim_of(x))])
  for (axis in seq_along(shown)) {
    x <- .Call(C_slice, x, axis, 1L, shown[[axis]])
  }
  corner <- matrix(.Call(C_read, x)[seq_len(prod(shown))], shown[[1]], shown[[2]])
  if (!is.null(labels)) {
    dimnames(corner) <- Map(utils::head, labels[1:2], shown[1:2])
  }
  corner
}

#' @export
format.ag_tensor <- function(x, ...) tensor_header(x)

#' @export
print.ag_tensor <- function(x, digits = 4, ...) {
  cat(tensor_header(x), "\n", sep = "")
  if (length(x) == 0L) {
    return(invisible(x))
  }
  corner <- read_corner(x, c(6L, 6L))
  if (length(dim_of(x)) > 2L) {
    cat("[, ", strrep(", 1", length(dim_of(x)) - 2L), "]\n", sep = "")
  }
  print(corner, digits = digits, ...)
  if (length(corner) < length(x)) {
    writeLines(paste("... and", counted(length(x) - length(corner), "more value")))
  }
  if (!is.null(levels(x))) {
    cat("Levels:", toString(levels(x), width = 70), "\n")
  }
  invisible(x)
}

#' @importFrom utils str
#' @export
str.ag_tensor <- function(object, ...) {
  values <- if (length(object) > 0L) utils::head(signif(c(read_corner(object, c(5L, 5L))), 3), 5L)
  cat("", tensor_header(object), values, if (length(values) < length(object)) "...")
  cat("\n")
  invisible(NULL)
}

#' @export
summary.ag_tensor <- function(object, ...) summary(c(plain_numbers(object)), ...)
