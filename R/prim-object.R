# What only C can see of tensors and other objects, or set in them.

placement_of <- function(x) .Call(C_placement, x)

is_empty <- function(x) .Call(C_is_empty, x)

is_recorded <- function(x) .Call(C_is_recorded, x)

requires_grad <- function(x) .Call(C_requires_grad, x)

is_same_object <- function(a, b) .Call(C_identical, a, b)

set_field <- function(x, name, value) .Call(C_set_field, x, name, value)

references_in <- function(value) .Call(C_references_in, value)

settled_values <- function(environment) .Call(C_settled_values, environment)

parts_of_code <- function(pieces) .Call(C_parts_of_code, pieces)

# The function of `self` that `x$name` would call, or NULL if that is a field or `x` is not ours.
visible_method <- function(x, name) .Call(C_visible_method, x, name)
