#' Move, cast and detach tensors
#'
#' Under a tape, a gradient flows back through a move or a cast. Outside one, moving or casting a
#' parameter makes a new parameter.
#'
#' @param tensor A tensor, or a model, which is moved in place.
#' @param x A tensor or an array.
#' @inheritParams ag_tensor
#' @param dtype A dtype of [ag_dtype()], or `"i32"`. A cast to `"i32"` drops fractions, as
#'   [as.integer()] does, and refuses `NaN` and what is too large.
#' @return A tensor: the same one if it is already on that device or of that dtype. For a model,
#'   the model, invisibly. `ag_detach()` gives the same value without a gradient.
#' @examples
#' w <- ag_param(c(1.5, -2.5))
#' ag_cast(w, "f64")
#' ag_cast(w, "i32")
#' ag_detach(w)$requires_grad
#' identical(ag_to_device(w, "cpu"), w)
#' @export
ag_to_device <- function(tensor, device) {
  device <- usable_device(device)
  if (is_layer(tensor)) {
    return(invisible(move_model(tensor, device)))
  }
  if (!is_ag_tensor(tensor)) {
    refuse(tensor, "tensor", "a tensor or a model", FALSE)
  }
  if (device_of(tensor) == device) tensor else converted(tensor, device, NULL)
}

#' @rdname ag_to_device
#' @export
ag_cast <- function(x, dtype) {
  dtype <- check_choice(dtype, "dtype", all_dtypes)
  if (!is_ag_tensor(x)) {
    if (dtype == "i32" && is.double(x)) {
      x <- trunc(x)
    }
    return(with_labels_of(.Call(C_convert, x, NULL, dtype, "x"), x))
  }
  if (dtype_of(x) == dtype) x else converted(x, NULL, dtype)
}

#' @rdname ag_to_device
#' @export
ag_detach <- function(x) {
  if (!is.null(state$rule_tape)) {
    refuse_constant("calls ag_detach()", x)
  }
  with_labels_of(prim_convert(x), x)
}

converted <- function(x, device, dtype) {
  dtype <- dtype %||% dtype_of(x)
  if (!is.null(state$tape)) {
    return(with_labels_of((if (dtype == "i32") prim_convert else convert)(x, device, dtype), x))
  }
  out <- with_labels_of(prim_convert(master_of(x), device, dtype), x)
  if (dtype != "i32" && requires_grad(x)) as_parameter(out, x) else out
}

# Halves as f32, on the tape if there is one; anything else as it is.
widened <- function(x) if (is_half(x)) convert(x, NULL, "f32") else x

# Runs `fn` in f32 if `x` is halves, and gives the result that dtype again.
through_f32 <- function(x, fn) {
  if (is_half(x)) convert(fn(widened(x)), NULL, dtype_of(x)) else fn(x)
}

# Everything is copied before anything changes, so a failure leaves the model where it was.
move_model <- function(model, device) {
  tensors <- c(parameters_of(model), model_buffers(model))
  companions <- function(x) list(held_gradient(x), .subset2(x, "master"), .subset2(x, "loss_scale"))
  tensors <- c(tensors, unlist(lapply(tensors, companions)))
  moved <- lapply(tensors, function(x) .Call(C_convert, x, device, NULL, "tensor"))
  for (i in seq_along(tensors)) {
    .Call(C_assign, tensors[[i]], moved[[i]])
  }
  .Call(C_release, moved)
  model
}
