# The primitives that move, copy or free elements. None of them is recorded.

# NULL keeps the device or the dtype.
prim_convert <- function(x, device = NULL, dtype = NULL, name = "x") {
  .Call(C_convert, x, device, dtype, name)
}

# What is freed here need not wait for a collection.
prim_release <- function(tensors) .Call(C_release, tensors)

prim_reshape <- function(x, extents) .Call(C_reshape, x, extents)

# A tensor that stands for an array still does.
prim_reshape_operand <- function(x, extents) .Call(C_reshape_operand, x, extents)

prim_permute <- function(x, perm) .Call(C_permute, x, perm)

# Reshapes and then permutes, in place, a tensor that no user has seen.
prim_rearrange <- function(x, extents = NULL, perm = NULL) .Call(C_rearrange, x, extents, perm)

prim_expand <- function(x, extents) .Call(C_expand, x, extents)

# Sums or stretches each axis to its extent.
prim_sum_to <- function(x, extents, placement) {
  .Call(C_sum_to, x, extents, placement[[1L]], placement[[2L]])
}

prim_slice <- function(x, axis, first, length) .Call(C_slice, x, axis, first, length)

prim_pad <- function(x, axis, first, extent) .Call(C_pad, x, axis, first, extent)

prim_concatenate <- function(tensors, along) .Call(C_concatenate, tensors, along)

prim_gather <- function(x, axis, ids, base) .Call(C_gather, x, axis, ids, base)

# The sum of some results of gradient_part().
prim_assemble <- function(parts, extents, placement) {
  .Call(C_assemble, parts, extents, placement[[1L]], placement[[2L]])
}

# `index` has a row of positions for each element of `x` to pick.
prim_element_positions <- function(index, x) .Call(C_element_positions, index, x)

prim_last_position <- function(ids, extent) .Call(C_last_position, ids, extent)

# An i32 tensor on the device where an op on `ids` and `partner` would run.
checked_ids <- function(ids, partner, base, count, name, ignore = NA) {
  .Call(C_checked_ids, ids, partner, c(base, count), ignore, name)
}
