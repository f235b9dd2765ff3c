# Gives a tensor another value, of any shape and placement. Plans that hold the tensor see it.
prim_assign <- function(x, value) .Call(C_assign, x, value)
