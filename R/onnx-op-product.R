# ONNX's products; see R/onnx-run.R. With the dimensions reversed, A B is our B A.

product_of_values <- function(A, B) {
  is_vector <- c(length(A$shape), length(B$shape)) == 1L
  if (is_vector[[1L]]) {
    A <- reshaped(A, c(1, A$shape))
  }
  if (is_vector[[2L]]) {
    B <- reshaped(B, c(B$shape, 1))
  }
  rank <- highest_rank(A, B)
  out <- ranked(matmul(B$x, A$x), rank, A$type)
  if (any(is_vector)) reshaped(out, without(out$shape, rank - which(rev(is_vector)) + 1L)) else out
}

einsum_of_values <- function(..., equation) {
  operands <- list(...)
  sides <- strsplit(gsub("...", ".", gsub(" ", "", equation), fixed = TRUE), "->", fixed = TRUE)[[
    1L
  ]]
  letters <- strsplit(strsplit(paste0(sides[[1L]], ","), ",", fixed = TRUE)[[1L]], "")
  named <- unlist(letters)
  result <- if (grepl("->", equation, fixed = TRUE)) {
    strsplit(c(sides, "")[[2L]], "")[[1L]]
  } else {
    once <- setdiff(named, c(".", named[duplicated(named)]))
    c(intersect(".", named), sort(once, method = "radix"))
  }
  spare <- setdiff(c(base::letters, LETTERS), named)
  unnamed <- lengths(lapply(operands, `[[`, "shape")) - lengths(letters) + 1L
  # Ours come in the other order, and all get a letter.
  spelled <- function(letters, count) {
    dots <- paste(spare[seq_len(max(count, 0L))], collapse = "")
    paste(replace(rev(letters), rev(letters) == ".", dots), collapse = "")
  }
  has_dots <- vapply(letters, is.element, NA, el = ".")
  result <- spelled(result, max(0L, unnamed[has_dots]))
  equation <- paste0(paste(unlist(Map(spelled, letters, unnamed)), collapse = ","), "->", result)
  out <- call_with(ag_einsum, c(list(equation), lapply(operands, `[[`, "x")))
  ranked(out, nchar(result), operands[[1L]]$type)
}

onnx_products <- list(
  MatMul = product_of_values,
  Gemm = function(A, B, C = NULL, alpha = 1, beta = 1, transA = 0, transB = 0) {
    x <- (if (transA == 1) with_last_two_swapped(A) else A)$x
    weight <- (if (transB == 1) with_last_two_swapped(B) else B)$x
    if (alpha == 1 && beta == 1 && identical(C$shape, as.double(dim_of(weight)[[1L]]))) {
      return(ranked(affine(weight, x, C$x, NULL), 2L, A$type))
    }
    out <- matmul(weight, x) * alpha
    ranked(if (is.null(C) || beta == 0) out else out + C$x * beta, 2L, A$type)
  },
  MatMulInteger = function(A, B, Zero_of_a = NULL, Zero_of_b = NULL) {
    centered <- function(X, Zero, axis) onnx_value(X$x - per_axis(Zero, X, axis), X$shape, "I32")
    product_of_values(centered(A, Zero_of_a, -2), centered(B, Zero_of_b, -1))
  },
  Einsum = einsum_of_values,
  Det = function(X) onnx_value(det(X$x), utils::head(X$shape, -2L), X$type)
)
