# The table of ops. A row has a `name`, the function that does `apply` it, and two rules.
ops <- new.env(parent = emptyenv())

# Adds a row, and gives the function that applies it: `forward`, and then under a tape the entry.
#
# - `forward` has the op's inputs and attributes as named arguments. It calls a prim_*() function,
#   and must not use return(). Its value is `y`.
# - `inputs` is code for the list of what can have a gradient, and `saves` for the named list that
#   the rules get. `frees` is code for tensors that `forward` made only to be saved. All three run
#   in the frame of `forward`.
# - `rule(g, saved, needs)` gets the gradient of `y`, and gives a list with one for each input whose
#   `needs` is not 0. That is a tensor, which need only broadcast against its input, or a
#   gradient_part(). It is written in other ops and from the saved inputs and `y` alone, so that it
#   can itself be differentiated. It must keep no tensor, as backward() frees them all.
# - `fused` is a quicker twin for first derivatives, which may call primitives and change `g`.
define_op <- function(name, forward, inputs, saves = NULL, rule, fused = rule, frees = NULL) {
  row <- add_row(name, rule, fused)
  frees <- substitute(frees)
  steps <- list(
    call("<-", quote(y), body(forward)),
    bquote(if (!is.null(state$tape)) {
      .Call(C_record, y, state$tape, ops[[.(name)]], .(substitute(inputs)), .(substitute(saves)))
    }),
    if (!is.null(frees)) bquote(.Call(C_release, .(frees))),
    quote(y)
  )
  body(forward) <- as.call(c(as.name("{"), Filter(Negate(is.null), steps)))
  row$apply <- forward
}

# For an op that only moves, sums or stretches its input: the walk undoes that by itself.
pass_rule <- function(g, saved, needs) list(g)

# An environment, so that a tape's entry holds it by reference.
add_row <- function(name, rule, fused) {
  stopifnot(is.null(ops[[name]]))
  ops[[name]] <- list2env(list(name = name, rule = rule, fused = fused), parent = emptyenv())
}
