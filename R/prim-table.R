# Runs a primitive that has an op in src/core/primitives.def. `operands` is a list of tensors or
# arrays, named for messages, and `settings` up to six numbers. `wide` lists further operands,
# which stay f32 beside halves. Gives a list of tensors.
run_primitive <- function(name, operands, settings = NULL, wide = NULL) {
  .Call(C_primitive, name, operands, settings, wide)
}
