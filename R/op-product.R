#' Matrix products
#'
#' Multiplies over the first two dimensions. `ag_matmul()` broadcasts any others; `ag_bmm()` insists
#' that they are equal. Sums are taken in the operands' own precision, never in a lower one.
#'
#' @param A,B Tensors or arrays, `[m, k, ...]` and `[k, n, ...]`.
#' @return A `[m, n, ...]` tensor.
#' @examples
#' ag_matmul(matrix(1:6, 2), c(1, 0, -1))
#' dim(ag_bmm(ag_ones(c(2, 3, 5)), ag_ones(c(3, 4, 5))))
#' @export
ag_matmul <- function(A, B) {
  record(.Call(C_matmul, A, B, 0L, NULL, NULL), matmul_rule, list(A, B), list(A = A, B = B))
}

#' @rdname ag_matmul
#' @export
ag_bmm <- function(A, B) {
  if (!same_extents(dim_of(A, "A")[-(1:2)], dim_of(B, "B")[-(1:2)])) {
    abort(
      "shape",
      "`A` is %s and `B` is %s, but their extents past the first two must be equal. %s",
      format_dim(dim_of(A)),
      format_dim(dim_of(B)),
      "ag_matmul() broadcasts them."
    )
  }
  ag_matmul(A, B)
}

# The bits of a product's form.
transpose_first <- 1L
transpose_second <- 2L
join_batch <- 4L
stay_wide <- 8L

matmul_rule <- function(g, saved, needs) {
  # One matrix that met a whole batch gets its gradient from one long product.
  form <- transpose_second + if (length(.Call(C_dim, saved$A, "A")) == 2L) join_batch else 0L
  wide <- stay_wide * (needs == wide_gradient)
  list(
    if (needs[[1L]]) .Call(C_matmul, g, saved$B, form + wide[[1L]], NULL, NULL),
    if (needs[[2L]]) .Call(C_matmul, saved$A, g, transpose_first + wide[[2L]], NULL, NULL)
  )
}

# An activation whose gradient needs only its result runs inside a product's kernel.
fused_activation <- function(activation) {
  list(
    value = do.call(substitute, list(activation$value, list(x = quote(product + b)))),
    slope = activation$gradients$x,
    affine_rule = function(g, saved, needs) {
      inner <- .Call(C_map_gradient, activation$gradients$x, saved, g)
      c(matmul_rule(inner, saved, needs), inner)
    }
  )
}

fused_activations <- lapply(
  c(list(none = formula_op("identity", x, x = g)), mget(c("relu", "sigmoid", "tanh"), ops)),
  fused_activation
)

# A dense layer's product, bias and activation.
affine <- function(W, x, b, activation) {
  op <- fused_activations[[if (is.null(activation)) "none" else activation]]
  if (is.null(op)) {
    inner <- affine(W, x, b, NULL)
    out <- activations[[activation]](inner)
    if (!.Call(C_identical, out, inner)) {
      .Call(C_release, inner)
    }
    return(out)
  }
  out <- .Call(C_matmul, W, x, 0L, op$value, list(b = b))
  if (is.null(state$tape)) {
    return(out)
  }
  .Call(C_record, out, state$tape, list(fused = op$affine_rule), list(W, x, b), list(A = W, B = x, y = out))
}
