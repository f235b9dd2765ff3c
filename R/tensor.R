#' Tensors and parameters
#'
#' A tensor is an array of 2 to 6 dimensions on a device. A parameter is a tensor that
#' [backward()] finds gradients for. Both are reference objects: assigning a field changes the
#' tensor for everyone who holds it. [saveRDS()] and [serialize()] keep them whole; a GPU tensor
#' opens on the CPU in a process that has no GPU.
#'
#' @section Fields:
#' * `$data`: the value, as an R array with the dimnames that it was given. Assignable; a value
#'   read, or a tensor computed, earlier never changes.
#' * `$grad`: the gradient gathered so far, as an R array, or `NULL`. Assignable.
#' * `$requires_grad`: assignable, to freeze or thaw a parameter.
#' * `$device`, `$dtype`.
#' * `$id`: a number that is unique within the process.
#'
#' @param data A numeric or logical array, a vector (which becomes one column), a factor or a
#'   tensor. `NA` becomes `NaN`, and is an error in an `"i32"` tensor. No gradient flows
#'   back to a tensor that is given here; see [with_grad_tape()].
#' @param device `"cpu"` or `"gpu"`.
#' @param dtype `"f32"`, `"f16"`, `"bf16"`, `"f64"` or `"i32"`; see [ag_dtype()]. A factor is
#'   `"i32"` unless told otherwise, holds its codes, and keeps its [levels()].
#' @param x Any object; for `ag_free()`, a tensor.
#' @return `ag_tensor()` and `ag_param()` return a tensor. `ag_free()` releases a tensor's memory
#'   now, after which using it is an error, and returns `NULL` invisibly.
#' @examples
#' w <- ag_param(matrix(1:6, 2))
#' w
#' w$data <- 2 * w$data
#' is_ag_tensor(w)
#' ag_tensor(factor(c("a", "b", "a")))
#' ag_free(w)
#' @export
ag_tensor <- function(data, device = ag_default_device(), dtype = ag_default_dtype()) {
  if (missing(dtype) && !is.null(levels_of(data))) {
    dtype <- "i32"
  }
  dtype <- check_choice(dtype, "dtype", all_dtypes)
  if (dtype != "i32") {
    note_new_leaf(data)
  }
  with_labels_of(.Call(C_convert, master_of(data), usable_device(device), dtype, "data"), data)
}

#' @rdname ag_tensor
#' @export
ag_param <- function(data, device = ag_default_device(), dtype = ag_default_dtype()) {
  note_new_leaf(data)
  as_parameter(ag_tensor(data, device, dtype), data)
}

# `exact` is the value before it was rounded to the dtype of `x`.
as_parameter <- function(x, exact) {
  if (is_half(x)) {
    assign("master", .Call(C_convert, master_of(exact), device_of(x), "f32", "data"), x)
  }
  set_requires_grad(x, TRUE)
}

# The f32 tensor behind a parameter of halves; anything else itself.
master_of <- function(x) if (is.environment(x)) .subset2(x, "master") %||% x else x

#' @rdname ag_tensor
#' @export
is_ag_tensor <- function(x) is.environment(x) && inherits(x, "ag_tensor")

#' @rdname ag_tensor
#' @export
ag_free <- function(x) {
  .Call(C_release, list(check_tensor(x, "x"), gradient_cell(x), master_of(x)))
  invisible(NULL)
}

dim_of <- function(x, name = "x") .Call(C_dim, x, name)

device_of <- function(x) .Call(C_placement, x)[[1]]

dtype_of <- function(x) .Call(C_placement, x)[[2]]

tensor_bytes <- function(x) length(x) * switch(dtype_of(x), f64 = 8, f16 = , bf16 = 2, 4)

is_half <- function(x) is_ag_tensor(x) && dtype_of(x) %in% half_dtypes

as_tensor <- function(x) if (is_ag_tensor(x)) x else .Call(C_convert, x, NULL, NULL, "x")

# A new tensor with the value of `x`, and the device and dtype of `model`.
placed_like <- function(x, model, name) {
  placement <- .Call(C_placement, model)
  .Call(C_convert, x, placement[[1]], placement[[2]], name)
}

# An array as the tensor that it would become in an op with `partner`.
as_operand <- function(x, partner, name) {
  keep <- (is_ag_tensor(x) && !is_fed(x)) || !is_ag_tensor(partner) || dtype_of(partner) == "i32"
  if (keep) x else placed_like(x, partner, name)
}

filled_like <- function(model, value, dim = dim_of(model)) {
  placement <- .Call(C_placement, model)
  .Call(C_fill, dim, placement[[1]], placement[[2]], value)
}

levels_of <- function(x) {
  if (is.environment(x)) {
    .subset2(x, "levels")
  } else if (is.factor(x)) {
    levels(x)
  }
}

with_levels_of <- function(tensor, source) {
  levels <- levels_of(source)
  if (!is.null(levels) && dtype_of(tensor) == "i32") {
    assign("levels", levels, tensor)
  }
  numbering <- if (is.environment(source)) .subset2(source, "numbering")
  if (!is.null(numbering)) {
    assign("numbering", numbering, tensor)
  }
  as_mask(tensor, is_mask(source))
}

with_labels_of <- function(tensor, source) {
  labels <- dimnames(source) %||%
    if (is.atomic(source) && !is.null(names(source))) list(names(source))
  if (length(labels) == 1L) {
    labels <- c(labels, list(NULL))
  }
  if (!is.null(labels) || !is.null(.subset2(tensor, "dimnames"))) {
    assign("dimnames", labels, tensor)
  }
  with_levels_of(tensor, source)
}

read_data <- function(x) {
  if (!is.null(state$rule_tape)) {
    refuse_constant("reads the numbers of a tensor", x)
  }
  data <- .Call(C_read, master_of(x))
  labels <- .subset2(x, "dimnames")
  if (!is.null(labels)) {
    dimnames(data) <- labels
  }
  data
}

write_data <- function(x, value) {
  master <- .subset2(x, "master")
  replacement <- placed_like(master_of(value), master %||% x, "data")
  if (!identical(dim_of(replacement), dim_of(x))) {
    .Call(C_release, gradient_cell(x))
  }
  if (is.null(master)) {
    .Call(C_assign, x, replacement)
  } else {
    .Call(C_assign, x, placed_like(replacement, x, "data"))
    .Call(C_assign, master, replacement)
  }
  .Call(C_release, replacement)
  with_labels_of(x, value)
}

# A tensor that is empty while there is no gradient; NULL for one that never required it.
gradient_cell <- function(x) .subset2(x, "gradient")

ensure_gradient_cell <- function(x) {
  if (is.null(gradient_cell(x))) {
    assign("gradient", .Call(C_empty), x)
    if (is_half(x) && is.null(.subset2(x, "master"))) {
      assign("master", .Call(C_convert, x, NULL, "f32", "x"), x)
    }
  }
  gradient_cell(x)
}

held_gradient <- function(x) {
  cell <- gradient_cell(x)
  if (!is.null(cell) && !.Call(C_is_empty, cell)) cell
}

read_gradient <- function(cell, parameter) {
  if (is.null(cell) || .Call(C_is_empty, cell)) {
    return(NULL)
  }
  data <- .Call(C_read, cell)
  if (!is.null(state$tape)) {
    note_gradient_read(sys.parent())
  }
  labels <- .subset2(parameter, "dimnames")
  if (!is.null(labels) && identical(dim(data), dim_of(parameter))) {
    dimnames(data) <- labels
  }
  data
}

write_gradient <- function(cell, parameter, value) {
  if (is.null(value)) {
    .Call(C_note_edit, gradient_cell(parameter), cell, FALSE)
    return(.Call(C_release, cell))
  }
  if (!same_extents(dim_of(value, "grad"), dim_of(parameter))) {
    abort(
      "shape",
      "The gradient is %s, but its parameter is %s.",
      format_dim(dim_of(value)),
      format_dim(dim_of(parameter))
    )
  }
  value <- placed_like(value, master_of(parameter), "grad")
  .Call(C_note_edit, gradient_cell(parameter), cell, FALSE)
  .Call(C_assign, cell, .Call(C_reshape, value, dim_of(parameter)))
}

padded_dim <- function(dim, rank = 6L) c(dim, rep.int(1L, rank - length(dim)))

same_extents <- function(a, b) .Call(C_identical, a, b) || identical(padded_dim(a), padded_dim(b))

set_requires_grad <- function(x, flag) {
  if (check_flag(flag, "requires_grad")) {
    if (.Call(C_is_recorded, x)) {
      return(x)
    }
    if (dtype_of(x) == "i32") {
      abort("type", "An i32 tensor cannot have a gradient. Use a float dtype.")
    }
    ensure_gradient_cell(x)
  }
  .Call(C_set_requires_grad, x, flag)
  x
}

#' @export
`$.ag_tensor` <- function(x, name) {
  switch(
    name,
    data = read_data(x),
    grad = read_gradient(gradient_cell(x), x),
    requires_grad = .Call(C_requires_grad, x),
    device = device_of(x),
    dtype = dtype_of(x),
    id = .Call(C_id_of, list(x)),
    field_of_tensor(x, name)
  )
}

field_of_tensor <- function(x, name) {
  if (!is.null(state$recorder)) {
    note_tensor_field(x, name)
  }
  .subset2(x, name)
}

#' @export
`$<-.ag_tensor` <- function(x, name, value) {
  switch(
    name,
    data = write_data(x, value),
    grad = write_gradient(ensure_gradient_cell(x), x, value),
    requires_grad = set_requires_grad(x, value),
    device = abort("value", "`$device` cannot be assigned. Use ag_to_device()."),
    dtype = abort("value", "`$dtype` cannot be assigned. Use ag_cast()."),
    id = ,
    handle = ,
    gradient = ,
    master = ,
    loss_scale = ,
    levels = ,
    dimnames = abort("value", "`$%s` cannot be assigned.", name),
    {
      if (!is.null(state$recorder)) note_tensor_field(x, name, is_written = TRUE)
      assign(name, value, x)
    }
  )
  x
}

check_field_name <- function(name) {
  if (!is.character(name) || !is_single(name)) {
    abort("index", "`[[` takes a field's name, not %s. Use `[` to select elements.", describe(name))
  }
  name
}

#' @export
`[[.ag_tensor` <- function(x, i, ...) `$.ag_tensor`(x, check_field_name(i))

#' @export
`[[<-.ag_tensor` <- function(x, i, value) `$<-.ag_tensor`(x, check_field_name(i), value)

#' @importFrom utils .DollarNames
#' @export
.DollarNames.ag_tensor <- function(x, pattern = "") {
  grep(pattern, c("data", "grad", "requires_grad", "device", "dtype", "id"), value = TRUE)
}
