# What the ops of linear algebra share.

# Runs `fn` on the operands, of which the first is square, with halves and integers as f32. It also
# gets a function that rounds a result to the dtype that they share, and the dtype to compute in.
on_matrices <- function(operands, fn) {
  extents <- dim_of(operands[[1L]], names(operands)[[1L]])
  if (extents[[1L]] != extents[[2L]]) {
    abort("shape", "`%s` must be square, not %s.", names(operands)[[1L]], format_dim(extents))
  }
  is_placed <- vapply(operands, function(x) is_ag_tensor(x) && !is_fed(x), NA)
  dtypes <- vapply(operands[is_placed], dtype_of, "")
  if (any(dtypes == "i32") || length(dtypes) == 0L) {
    return(on_matrices(as_floats(operands, dtypes), fn))
  }
  wide <- if ("f64" %in% dtypes) "f64" else "f32"
  dtype <- if (all(dtypes == dtypes[[1L]])) dtypes[[1L]] else wide
  operands[is_placed] <- lapply(operands[is_placed], widened)
  narrowed <- if (dtype %in% half_dtypes) function(y) convert(y, NULL, dtype) else identity
  fn(operands, narrowed, wide)
}

# Gives integers, or failing any tensor the first array, the dtype that arithmetic would.
as_floats <- function(operands, dtypes) {
  if (length(dtypes) == 0L) {
    operands[[1L]] <- placed_like(operands[[1L]], ag_zeros(1), names(operands)[[1L]])
    return(operands)
  }
  dtype <- c(dtypes[dtypes != "i32"], ag_default_dtype())[[1L]]
  integers <- names(dtypes)[dtypes == "i32"]
  replace(operands, integers, lapply(operands[integers], ag_cast, dtype))
}

transposed <- function(x) permute(x, 2:1)

# For each element of a square matrix like `x`, its column less its row.
diagonal_offsets <- function(x) {
  rows <- placed_like(matrix(seq_len(dim_of(x)[[1L]])), x, "x")
  transposed(rows) - rows
}

# One triangle of `x` with its diagonal, and zeros.
triangle_of <- function(x, upper) {
  ag_where(if (upper) diagonal_offsets(x) >= 0 else diagonal_offsets(x) <= 0, x, 0)
}

# The same, with half of the diagonal.
halved_triangle_of <- function(x, upper) {
  triangle_of(x, upper) * (1 - 0.5 * (diagonal_offsets(x) == 0))
}

# The gradient of the one triangle that a symmetric matrix was read from.
folded <- function(gradient, upper) halved_triangle_of(gradient + transposed(gradient), upper)
