# The primitives of arithmetic. None of them is recorded.

prim_map <- function(formula, operands) .Call(C_map, formula, operands)

# For a fused rule's result. The formula also has the variable `g`.
prim_map_gradient <- function(formula, operands, g) .Call(C_map_gradient, formula, operands, g)

# `finish` is a formula in `product` and `extras`. A `form` is only for a fused rule's result.
prim_matmul <- function(A, B, form = 0L, finish = NULL, extras = NULL) {
  .Call(C_matmul, A, B, form, finish, extras)
}

# The bits of a product's form.
transpose_first <- 1L
transpose_second <- 2L
join_batch <- 4L
stay_wide <- 8L

reductions <- list(sum = 0L, max = 1L, min = 2L)

# NULL axes are all of them. With `wide`, a sum of halves stays f32.
prim_reduce <- function(x, kind, axes, divisor = 1, wide = FALSE) {
  .Call(C_reduce, x, kind, axes, divisor, wide)
}

sum_along <- function(x, axes) .Call(C_reduce, x, 0L, axes, 1, FALSE)

wide_sum <- function(x, axes) .Call(C_reduce, x, 0L, axes, 1, TRUE)

prim_argmax <- function(x, along, base) .Call(C_argmax, x, along, base)

prim_softmax <- function(x, along, take_log) .Call(C_softmax, x, along, take_log)

# The loss at each position, and its slope. With a `base` the target is checked ids.
prim_cross_entropy <- function(logits, target, base = NULL, ignore = NA) {
  .Call(C_cross_entropy, logits, target, base, ignore)
}
