#' Gradients as tensors
#'
#' Finds the gradient of `output` for some of the tensors that it was computed from. `$grad` and the
#' tape stay as they were, so it can be called any number of times, before [backward()].
#'
#' With `create_graph` the result is itself recorded, and can be differentiated again, to any order.
#' From then on the results of its tape are no constants to other tapes, so the work may go on in
#' another `with_grad_tape()`. The one op without a second derivative is an [ag_function()] whose
#' `backward` leaves the tape; that is a `vulkgrad_derivative_error`.
#'
#' @param output A tensor that was computed inside [with_grad_tape()].
#' @param inputs A parameter or a result of that tape, or a list of them.
#' @param create_graph Whether to record the result.
#' @param grad_output The weight of each element of `output`, as a tensor or an array of its shape.
#'   The result is then the gradient of `sum(grad_output * output)`, with the weights held fixed.
#'   Without it, `output` must be 1 x 1.
#' @return A tensor with the shape of the input, or a list of them with the names of `inputs`. It is
#'   zero where `output` does not depend on the input, and f32 for a parameter of halves.
#' @seealso [ag_jacobian()] for whole matrices of derivatives.
#' @examples
#' x <- ag_param(c(1, 2, 3))
#' with_grad_tape({
#'   slope <- ag_grad(sum(x^3), x, create_graph = TRUE)
#'   ag_grad(sum(slope), x)
#' })
#'
#' # A penalty on the gradient of a net for its input
#' net <- ag_sequential(ag_linear(3, 8, "tanh"), ag_linear(8, 1))
#' backward(with_grad_tape(sum(ag_grad(sum(net$forward(x)), x, create_graph = TRUE)^2)))
#' @export
ag_grad <- function(output, inputs, create_graph = FALSE, grad_output = NULL) {
  # Arguments may be ops that have yet to be recorded.
  check_tensor(output, "output")
  wanted <- check_grad_inputs(inputs)
  force(grad_output)
  if (!is_recorded(output)) {
    abort(
      c("unrecorded", "value"),
      "`output` was not recorded. Compute it inside with_grad_tape(), from at least one parameter."
    )
  }
  tape <- .Call(C_tape_of, output)
  outer <- state$tape
  on.exit(.Call(C_set_field, state, "tape", outer))
  if (check_flag(create_graph, "create_graph")) {
    .Call(C_share_tape, tape)
    tape <- .Call(C_share_tape, outer %||% tape)
  }
  state$tape <- if (create_graph) tape
  ids <- .Call(C_id_of, wanted)
  distinct <- wanted[!duplicated(ids)]
  walk_back <- if (create_graph) recorded_gradients else fused_gradients
  found <- walk_back(tape, output, distinct, seed_for(output, grad_output))
  found <- Map(finished_gradient, found[match(ids, unique(ids))], wanted)
  if (is_ag_tensor(inputs)) found[[1L]] else stats::setNames(found, names(inputs))
}

check_grad_inputs <- function(inputs) {
  wanted <- if (is_ag_tensor(inputs)) list(inputs) else inputs
  if (!is.list(wanted) || !all(vapply(wanted, is_ag_tensor, NA))) {
    refuse(inputs, "inputs", "a tensor or a list of tensors", FALSE)
  }
  is_constant <- !vapply(wanted, requires_grad, NA)
  if (any(is_constant)) {
    abort(
      "value",
      "%s needs no gradient, so no tape has followed it. Make it with ag_param().",
      if (is.list(inputs)) {
        sprintf("Element `%s` of `inputs`", names_or_positions(inputs)[is_constant][[1L]])
      } else {
        "`inputs`"
      }
    )
  }
  unname(wanted)
}

seed_for <- function(output, grad_output) {
  extents <- dim_of(output)
  if (is.null(grad_output)) {
    if (prod(extents) != 1) {
      abort(
        "shape",
        "`output` is %s. Reduce it to 1 x 1 with sum(), or give `grad_output`.",
        format_dim(extents)
      )
    }
    return(filled_like(output, 1))
  }
  given <- dim_of(grad_output, "grad_output")
  fills <- is_plain_vector(grad_output) && given[[1L]] == prod(extents)
  if (!fills && !same_extents(given, extents)) {
    abort(
      "shape",
      "`grad_output` is %s, but `output` is %s.",
      format_dim(given),
      format_dim(extents)
    )
  }
  reshape(convert(grad_output, device_of(output), dtype_of(output), "grad_output"), extents)
}

# A tensor of the caller's own. Under a tape it is recorded even if it is a constant.
finished_gradient <- function(gradient, input) {
  gradient <- gradient %||% filled_like(master_of(input), 0)
  out <- if (carries_gradient(gradient)) copy_of(gradient) else constant_in(gradient, input)
  with_labels_of(out, input)
}

constant_in <- define_op(
  "constant",
  function(value, x) prim_convert(value),
  inputs = list(x),
  rule = function(g, saved, needs) list(filled_like(g, 0, 1L))
)
