# Between the user's arrays or tensors and the values of an ONNX graph.

onnx_forward <- function(self, x) {
  graph <- .subset2(self, ".graph")
  is_training <- .subset2(self, "training")
  with_onnx_placement(self, {
    inputs <- onnx_inputs(graph, x)
    samples <- c(unlist(lapply(inputs, function(X) X$shape[1L])), 1)[[1L]]
    found <- if (!is_for_one_sample(graph) || samples <= 1) {
      run_onnx(self, inputs, is_training, is_training)
    } else if (is.null(state$trace)) {
      sample_by_sample(inputs, function(one) run_onnx(self, one, is_training, FALSE))
    } else {
      as_one_batch(samples, run_onnx(self, inputs, is_training, FALSE))
    }
    is_row <- function(X) isTRUE(X$shape == samples) && has_batch_axis(graph)
    outputs <- lapply(found, function(X) {
      x <- with_tensor(X)$x
      as_mask(reshape(x, if (is_row(X)) c(1L, samples) else dim_of(x)), X$type == "BOOL")
    })
    if (length(outputs) == 1L) outputs[[1L]] else stats::setNames(outputs, output_names(graph))
  })
}

with_onnx_placement <- function(self, code) {
  weights <- .subset2(self, "weights")
  placement <- if (length(weights) > 0L) placement_of(weights[[1L]]) else model_placement(self)
  with_placement(placement, code)
}

first_extents <- function(values) vapply(values, function(value) c(value$shape, -1)[[1L]], 0)

# An exporter may lose track of an output's extents, which are then `NA`.
is_for_one_sample <- function(graph, allowed = c(1, NA)) {
  ranks <- lengths(lapply(graph$inputs, `[[`, "shape"))
  outputs <- Filter(function(output) !is.null(output$shape), graph$outputs)
  any(ranks > 1L) &&
    all(first_extents(graph$inputs) %in% 1) &&
    all(first_extents(outputs) %in% allowed)
}

has_batch_axis <- function(graph) {
  inputs <- graph$inputs
  labels <- vapply(inputs, function(input) c(input$labels, "")[[1L]], "")
  is_image <- length(inputs) == 1L && length(inputs[[1L]]$shape) == 4L
  is_named <- all(grepl("batch|^[nb]$|^samples$", labels, ignore.case = TRUE))
  is_dynamic <- length(inputs) > 0L && all(is.na(first_extents(inputs)))
  outputs <- Filter(function(output) !is.null(output$shape), graph$outputs)
  # A recurrent state has its batch second.
  is_kept <- all(is.na(first_extents(outputs)))
  is_for_one_sample(graph, 1) || (is_dynamic && is_kept && (is_image || is_named))
}

sample_by_sample <- function(inputs, run) {
  counts <- unique(first_extents(inputs))
  if (length(counts) > 1L) {
    abort("shape", "The inputs have different numbers of samples: %s.", toString(counts))
  }
  each <- lapply(seq_len(counts), function(i) run(lapply(inputs, at_places, 1L, i)))
  if (!all(first_extents(do.call(c, each)) == 1)) {
    abort("shape", "The model's outputs have no batch, so it takes one sample at a time.")
  }
  lapply(seq_along(each[[1L]]), function(i) {
    joined_values(lapply(each, function(found) with_tensor(found[[i]])), 1L)
  })
}

# In our order, with the labels of dynamic extents.
declared_label <- function(declared) {
  labels <- sub("^$|.*_dim_[0-9]+$|^unk__.*", "any", declared$labels)
  extents <- ifelse(is.na(declared$shape), labels, sprintf("%.0f", declared$shape))
  if (length(extents) == 0L) "one number" else paste(rev(extents), collapse = " x ")
}

# A list with an element for each input, in their order.
listed_inputs <- function(graph, x) {
  if (isTRUE(graph$is_table) && is.data.frame(x)) {
    x <- table_inputs(graph, x)
  }
  names <- vapply(graph$inputs, `[[`, "", "name")
  given <- if (is.list(check_samples(x))) x else list(x)
  is_named <- !is.null(names(given))
  if (length(given) != length(names) || (is_named && !setequal(names(given), names))) {
    abort(
      "value",
      "This model takes %s, but `x` %s.",
      if (length(names) > 0L) paste("a list of", toString(sprintf("`%s`", names))) else "`list()`",
      if (is_named) paste("has", toString(sprintf("`%s`", names(x)))) else paste("is", describe(x))
    )
  }
  Map(
    check_kind_of_input,
    stats::setNames(if (is_named) given[names] else given, names),
    graph$inputs
  )
}

check_kind_of_input <- function(x, declared) {
  if (!is.null(levels_of(x))) {
    abort("type", "The input `%s` is a factor. Give the ids that the model knows.", declared$name)
  }
  if (declared$type %in% onnx_integer_types && is.numeric(x) && !is_whole(x)) {
    abort("value", "The input `%s` must hold whole numbers, and no NA.", declared$name)
  }
  x
}

# One sample may come without its batch, which predict() would otherwise take for a batch.
with_batch_axes <- function(graph, x) {
  completed <- Map(
    function(x, declared) {
      extents <- dim_of(x, declared$name)
      is_short <- length(extents) == length(declared$shape) - 1L
      if (is_short) in_shape(x, c(extents, 1L)) else x
    },
    listed_inputs(graph, x),
    graph$inputs
  )
  if (length(completed) == 1L) completed[[1L]] else completed
}

onnx_inputs <- function(graph, x) {
  any_batch <- is_for_one_sample(graph)
  unname(Map(onnx_input, listed_inputs(graph, x), graph$inputs, any_batch))
}

onnx_input <- function(x, declared, any_batch) {
  name <- declared$name
  extents <- dim_of(x, name)
  rank <- length(declared$shape %||% if (is_plain_vector(x)) 1 else extents)
  if (rank == 1L && sum(extents != 1L) == 1L) {
    extents <- prod(extents)
  }
  extents <- padded_dim(extents)
  shape <- rev(extents[seq_len(rank)])
  is_wrong <- (shape != declared$shape)[seq_len(rank) > any_batch]
  if (any(extents[seq_len(6L) > rank] != 1L, is_wrong, na.rm = TRUE)) {
    is_other_batch <- rank > 1L && identical(which(shape != declared$shape), 1L)
    abort(
      "shape",
      "The model's input `%s` must be %s, with ONNX's dimensions reversed, but it is %s.%s",
      name,
      declared_label(declared),
      format_dim(dim_of(x)),
      if (is_other_batch) " For other batches, export it with a dynamic one." else ""
    )
  }
  is_ids <- is_ag_tensor(x) && !is_fed(x) && dtype_of(x) == "i32"
  if (!is_ag_tensor(x) || is_fed(x)) {
    x <- prim_convert(x, state$device, dtype_for_type(declared$type), name)
  }
  c(onnx_value(x, shape, declared$type), list(ids = if (is_ids) x))
}

# Zeros for one sample, or NULL if other extents are dynamic too.
made_up_onnx_input <- function(graph) {
  shapes <- lapply(graph$inputs, function(input) {
    if (!is.null(input$shape)) {
      replace(input$shape, is.na(input$shape) & seq_along(input$shape) == 1L, 1)
    }
  })
  if (!anyNA(unlist(shapes)) && !any(vapply(shapes, is.null, NA))) {
    lapply(shapes, function(shape) ag_zeros(reversed_dim(shape)))
  }
}

takes_onnx_integers <- function(layer) {
  inputs <- if (inherits(layer, "ag_onnx")) .subset2(layer, ".graph")$inputs
  any(vapply(inputs, `[[`, "", "type") %in% onnx_integer_types)
}
