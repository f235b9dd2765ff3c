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
ag_matmul <- function(A, B) matmul(A, B)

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

product_rule <- function(g, saved, needs) {
  turned <- function(x) permute(placed_with(as_operand(x, g, "x"), g), 2:1)
  list(
    if (needs[[1L]] && length(dim_of(saved$A)) == 2L) {
      matmul(as_matrix(g), turned(as_matrix(as_operand(saved$B, g, "B"))))
    } else if (needs[[1L]]) {
      matmul(g, turned(saved$B))
    },
    if (needs[[2L]]) matmul(turned(saved$A), g)
  )
}

# With its batch joined to its columns.
as_matrix <- function(x) {
  extents <- dim_of(x)
  if (length(extents) == 2L) x else reshape(x, c(extents[[1L]], prod(extents[-1L])))
}

matmul_rule <- function(g, saved, needs) {
  # One matrix that met a whole batch gets its gradient from one long product.
  form <- transpose_second + if (length(dim_of(saved$A)) == 2L) join_batch else 0L
  wide <- stay_wide * (needs == wide_gradient)
  list(
    if (needs[[1L]]) prim_matmul(g, saved$B, form + wide[[1L]]),
    if (needs[[2L]]) prim_matmul(saved$A, g, transpose_first + wide[[2L]])
  )
}

matmul <- define_op(
  "matmul",
  function(A, B) prim_matmul(A, B),
  inputs = list(A, B),
  saves = list(A = A, B = B),
  rule = product_rule,
  fused = matmul_rule
)

# An activation whose gradient needs only its result runs inside a product's kernel.
fused_activation <- function(activation) {
  list(
    value = do.call(substitute, list(activation$value, list(x = quote(product + b)))),
    slope = activation$gradients$x
  )
}

fused_activations <- lapply(
  c(list(none = formula_op("identity", x, x = g)), mget(c("relu", "sigmoid", "tanh"), ops)),
  fused_activation
)

# A new tensor with the value of `x`, and a position of its own on the tape.
copy_of <- function(x) apply_op(ops$identity, list(x = x))

activated_product <- define_op(
  "affine",
  function(W, x, b, activation) prim_matmul(W, x, 0L, activation$value, list(b = b)),
  inputs = list(W, x, b),
  saves = list(A = W, B = x, y = y, slope = activation$slope),
  rule = function(g, saved, needs) {
    inner <- recorded_formula(saved$slope, list(y = saved$y, g = g))
    c(product_rule(inner, saved, needs), inner)
  },
  fused = function(g, saved, needs) {
    inner <- prim_map_gradient(saved$slope, saved, g)
    c(matmul_rule(inner, saved, needs), inner)
  }
)

# A dense layer's product, bias and activation.
affine <- function(W, x, b, activation) {
  fused <- fused_activations[[if (is.null(activation)) "none" else activation]]
  if (!is.null(fused)) {
    return(activated_product(W, x, b, fused))
  }
  inner <- affine(W, x, b, NULL)
  out <- activations[[activation]](inner)
  if (!is_same_object(out, inner)) {
    prim_release(inner)
  }
  out
}
