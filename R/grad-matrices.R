#' Jacobians, Hessians and directional derivatives
#'
#' The exact derivatives of a function at a point.
#'
#' Given R numbers, `fn` is an ordinary R function. It goes through [ag_lift()], runs in f64 on the
#' CPU, and the result is R numbers. Given a tensor, `fn` is written in tensor operations and the
#' result is a tensor, which under a tape can be differentiated in turn.
#'
#' Inside a lifted function the result is lifted too, so derivatives can be nested. Under a tape of
#' your own, R numbers are constants: if `fn` uses a parameter, that is a
#' `vulkgrad_gradient_warning`, and the point should be a tensor.
#'
#' A Jacobian takes a pass over the computation for each element of `x` or of `fn(x)`, whichever
#' are fewer, and a Hessian one for each element of `x`. For many points, use [ag_objective()].
#'
#' @param fn A function of `x`. For `ag_hessian()` it gives one number.
#' @param x The point: a numeric vector or array, a tensor, or a list of either.
#' @param v The direction, with as many numbers as `x`.
#' @return `ag_jacobian()` gives a matrix with a row for each element of `fn(x)` and a column for
#'   each element of `x`, in the order of `unlist()`. `ag_hessian()` gives a symmetric matrix with
#'   both for each element of `x`. `ag_jvp()` gives the Jacobian times `v`, in the shape of `fn(x)`.
#' @examples
#' rosenbrock <- function(p) 100 * (p[2] - p[1]^2)^2 + (1 - p[1])^2
#' ag_hessian(rosenbrock, c(a = 1, b = 1))
#'
#' polar <- function(p) p[1] * c(cos(p[2]), sin(p[2]))
#' ag_jacobian(polar, c(2, pi / 3))
#' ag_jvp(polar, c(2, pi / 3), c(1, 0))
#' @export
ag_jacobian <- function(fn, x) {
  at_point(fn, x, function(point) {
    as_derivatives(jacobian_of(point$out, point$inputs, point$keep), point, point$out_names)
  })
}

#' @rdname ag_jacobian
#' @export
ag_hessian <- function(fn, x) {
  at_point(fn, x, function(point) {
    if (length(point$out) != 1L) {
      abort("shape", "`fn` must give one number, not %.0f. Use ag_jacobian().", length(point$out))
    }
    slope <- in_one_column(ag_grad(point$out, point$inputs, create_graph = TRUE))
    second <- rows_of_jacobian(slope, point$inputs, point$keep)
    # The two halves differ by rounding, and chol() and eigen() want them equal.
    as_derivatives(ag_mul(ag_add(second, permute(second, 2:1)), 0.5), point, point$names)
  })
}

#' @rdname ag_jacobian
#' @export
ag_jvp <- function(fn, x, v) {
  force(v)
  at_point(fn, x, function(point) {
    along <- forward_mode(point$out, point$inputs, point$keep)
    out <- along(direction_for(lowered(v), point$inputs))
    if (point$is_plain) {
      return(`attributes<-`(as.double(ag_no_grad(read_data(out))), point$out_shape))
    }
    set_r_shape(out, point$out_shape)
  })
}

# Records `fn` at `x`, and gives `use` a description of that.
at_point <- function(fn, x, use) {
  check_function(fn, "fn")
  labels <- names(unlist(map_leaves(x, function(x) if (is_ag_tensor(x)) 0 else stand_in(x))))
  if (!is.null(lifting$run)) {
    # `fn` may use the values of the lifted function around it, so the result must be one of them.
    point_pieces(x)
    point <- as_result(map_leaves(x, as_point), lifting$run$model)
    return(from_tensor(recorded_at(fn, point, use, labels)))
  }
  is_plain <- !any(vapply(point_pieces(x), is_ag_tensor, NA))
  if (is_plain && !is.null(state$tape) && uses_parameter(fn, x)) {
    warn_of_loss(
      sys.call(-1L),
      "gives plain numbers, so no gradient flows back to the parameters that `fn` uses.",
      "Give the point as a tensor, or use ag_no_grad() if you mean a constant."
    )
  }
  recorded_at(fn, x, use, if (is_plain) labels)
}

as_point <- function(x) if (is_traced(x)) x else with_shape(as.double(x), kept_shape(x))

uses_parameter <- function(fn, x) {
  seed <- random_state()
  on.exit(restore_random_state(seed))
  with_placement(c("cpu", "f64"), {
    constants <- map_leaves(x, function(piece) with_r_shape(ag_tensor(as_point(piece)), piece))
    carries_gradient(suppressWarnings(ag_lift(fn)(constants)))
  })
}

recorded_at <- function(fn, x, use, labels) {
  pieces <- point_pieces(x)
  is_plain <- !any(vapply(pieces, is_ag_tensor, NA))
  is_lifted <- is_plain || !is.null(.subset2(Find(is_ag_tensor, pieces), "r_shape"))
  keep <- !is_plain && !is.null(state$tape)
  record_and_use <- function() {
    inputs <- lapply(pieces, watched)
    out <- (if (is_lifted) ag_lift(fn) else fn)(refilled(x, inputs))
    point <- list(inputs = inputs, keep = keep, is_plain = is_plain, is_lifted = is_lifted)
    point$names <- labels
    use(c(point, point_output(out, inputs[[1L]], is_lifted)))
  }
  if (keep) {
    return(record_and_use())
  }
  out <- if (is_plain) {
    with_placement(c("cpu", "f64"), with_grad_tape(record_and_use()))
  } else {
    with_grad_tape(record_and_use())
  }
  if (is_plain) out else set_r_shape(prim_convert(out), .subset2(out, "r_shape"))
}

point_pieces <- function(x, name = "x") {
  is_nested <- is.list(x) && !is.data.frame(x)
  pieces <- if (is_nested) unlist(lapply(unname(x), point_pieces, name), FALSE) else list(x)
  is_numbers <- function(piece) is_traced(piece) || is.numeric(piece)
  if (length(pieces) == 0L || !all(vapply(pieces, is_numbers, NA))) {
    refuse(x, name, "numbers, a tensor, or a list of those", FALSE)
  }
  pieces
}

# `x` with these in place of its pieces.
refilled <- function(x, pieces) {
  used <- 0L
  fill <- function(x) {
    if (is.list(x)) {
      return(lapply(x, fill))
    }
    used <<- used + 1L
    pieces[[used]]
  }
  fill(x)
}

# A tensor that the current tape follows apart from any other use of `x`.
watched <- function(x) {
  if (!is_ag_tensor(x)) {
    return(with_r_shape(ag_param(x), x))
  }
  out <- if (carries_gradient(x)) copy_of(x) else set_requires_grad(prim_convert(x), TRUE)
  with_labels_of(set_r_shape(out, .subset2(x, "r_shape")), x)
}

point_output <- function(out, input, is_lifted) {
  if (!is_ag_tensor(out) && !is.numeric(out) && !is.logical(out)) {
    refuse(out, "fn(x)", "numbers or a tensor", FALSE)
  }
  shape <- if (!is_ag_tensor(out)) attributes(out) else if (is_lifted) r_shape_of(out)
  if (!carries_gradient(out)) {
    out <- constant_in(placed_like(out, input, "fn(x)"), input)
  } else if (!is_recorded(out)) {
    out <- copy_of(out)
  }
  list(out = out, out_shape = shape, out_names = shape$names)
}

in_one_column <- function(tensors) join(lapply(tensors, as_column), 1L)

unit_vectors <- function(count, like, use) {
  one <- filled_like(like, 1, 1L)
  lapply(seq_len(count), function(i) use(prim_pad(one, 1L, i, count)))
}

rows_of_jacobian <- function(out, inputs, keep) {
  columns <- unit_vectors(length(out), out, function(unit) {
    in_one_column(ag_grad(out, inputs, keep, reshape(unit, dim_of(out))))
  })
  permute(side_by_side(columns, sum(lengths(inputs)), out), 2:1)
}

side_by_side <- function(columns, rows, like) {
  if (length(columns) == 0L) filled_like(like, 0, c(rows, 0L)) else join(columns, 2L)
}

jacobian_of <- function(out, inputs, keep) {
  count <- sum(lengths(inputs))
  along <- if (2 * count < length(out)) {
    tryCatch(forward_mode(out, inputs, keep), vulkgrad_derivative_error = function(error) NULL)
  }
  if (is.null(along)) {
    return(rows_of_jacobian(out, inputs, keep))
  }
  side_by_side(unit_vectors(count, out, function(unit) as_column(along(unit))), length(out), out)
}

# Gives the function from a column `v` to `J v`. A gradient is `t(J) u` for the weights `u` of the
# output, so its own gradient for `u`, with the weights `v`, is that.
forward_mode <- function(out, inputs, keep) {
  weights <- set_requires_grad(filled_like(out, 1), TRUE)
  slope <- in_one_column(ag_grad(out, inputs, create_graph = TRUE, grad_output = weights))
  function(v) ag_grad(slope, weights, keep, v)
}

direction_for <- function(v, inputs) {
  pieces <- point_pieces(v, "v")
  if (sum(lengths(pieces)) != sum(lengths(inputs))) {
    abort(
      "shape",
      "`v` has %.0f numbers, but `x` has %.0f.",
      sum(lengths(pieces)),
      sum(lengths(inputs))
    )
  }
  in_one_column(lapply(pieces, as_operand, inputs[[1L]], "v"))
}

as_derivatives <- function(tensor, point, row_names) {
  force(tensor)
  labels <- if (!is.null(row_names) || !is.null(point$names)) list(row_names, point$names)
  if (!point$is_plain) {
    shape <- c(list(dim = dim_of(tensor)), if (!is.null(labels)) list(dimnames = labels))
    return(if (point$is_lifted) set_r_shape(tensor, shape) else tensor)
  }
  structure(ag_no_grad(read_data(tensor)), dimnames = labels)
}

set_r_shape <- function(tensor, shape) {
  set_field(tensor, "r_shape", shape)
  tensor
}
