# Runs a function and notes each call to C that depends on its inputs or on a parameter.
#
# A step has a `name`, its `arguments`, and the `extents` and `dtypes` of its results, which are
# numbered in turn after the inputs. Among the arguments, a tensor is replaced by a reference: to
# the result at a `place`, to a `parameter`, or to a `constant`.

# These see no element of a tensor and make none.
inspecting_entries <- c(
  "dim",
  "placement",
  "id_of",
  "requires_grad",
  "set_requires_grad",
  "is_empty",
  "is_fed",
  "release",
  "identical",
  "record",
  "is_recorded",
  "carries_gradient",
  "set_field",
  "member",
  "method",
  "visible_method",
  "stored",
  "references_in",
  "leads_in",
  "is_additive_mask",
  "replay"
)

# `fn` takes the list of tensors `inputs`, and gives a list of them. `labels` has the ids of the
# tensors that have names.
traced_steps <- function(fn, inputs, labels) {
  trace <- list2env(list(
    steps = list(),
    places = utils::hashtab(),
    varies = logical(),
    labels = labels,
    writers = names(step_writers()),
    lacking = character()
  ))
  number_results(trace, inputs, TRUE)
  seed <- random_state()
  outputs <- while_observed(trace, fn(inputs))
  if (!identical(seed, random_state())) {
    trace$lacking <- c(trace$lacking, "uniform")
  }
  refuse_lacking(trace$lacking)
  list(steps = trace$steps, outputs = referenced(outputs, trace, new.env()))
}

while_observed <- function(trace, code) {
  on.exit({
    .Call(C_observe, FALSE)
    state$trace <- NULL
  })
  state$trace <- trace
  .Call(C_observe, TRUE)
  code
}

# For a result that is better written as one operator than as the steps that made it.
as_one_step <- function(name, result, arguments) {
  if (!is.null(state$trace)) {
    .Call(C_observe, FALSE)
    note_entry(c(list(name, result), arguments))
    .Call(C_observe, TRUE)
  }
  result
}

# A file has no loop over the samples, so an ONNX graph for one sample is traced on all at once.
# check_read_back() finds out if that changes its results.
as_one_batch <- function(samples, code) {
  trace <- state$trace
  trace$samples <- samples
  on.exit(trace$samples <- NULL)
  code
}

# Such a graph's Reshape spells the batch as 1.
shape_for_batch <- function(X, shape) {
  samples <- state$trace$samples
  if (is.null(samples) || !isTRUE(shape[1L] == 1)) {
    return(shape)
  }
  has_batch <- if (all(shape > 0)) {
    prod(X$shape) == samples * prod(shape)
  } else {
    X$shape[1L] == samples
  }
  if (isTRUE(has_batch)) replace(shape, 1L, samples) else shape
}

# src/r/observer.c calls this with the name, the result and the arguments. It raises nothing, since
# the model might catch that.
note_entry <- function(entry) {
  name <- entry[[1L]]
  if (name %in% inspecting_entries) {
    return()
  }
  arguments <- entry[-(1:2)]
  if (name == "primitive") {
    name <- arguments[[1L]]
    arguments <- arguments[2:3]
  } else if (name %in% c("map", "apply")) {
    name <- "map"
    arguments[[2L]] <- arguments[[2L]][all.vars(arguments[[1L]])]
  }
  results <- if (is.list(entry[[2L]])) entry[[2L]] else entry[2L]
  note_step(state$trace, name, arguments, Filter(is_ag_tensor, results))
}

note_step <- function(trace, name, arguments, results) {
  seen <- list2env(list(is_traced = FALSE, varies = FALSE))
  arguments <- referenced(arguments, trace, seen)
  if (!seen$is_traced || (name == "read" && !seen$varies)) {
    lapply(tensor_ids(results), utils::remhash, h = trace$places)
  } else if (!name %in% trace$writers) {
    trace$lacking <- c(trace$lacking, name)
  } else {
    trace$steps[[length(trace$steps) + 1L]] <- list(
      name = name,
      arguments = arguments,
      extents = lapply(results, dim_of),
      dtypes = vapply(results, dtype_of, "")
    )
    number_results(trace, results, seen$varies)
  }
}

tensor_ids <- function(tensors) .Call(C_id_of, tensors)

number_results <- function(trace, tensors, varies) {
  for (id in tensor_ids(tensors)) {
    trace$varies[[length(trace$varies) + 1L]] <- varies
    utils::sethash(trace$places, id, length(trace$varies))
  }
}

# Notes in `seen` whether any of `x` is traced, and whether any depends on an input.
referenced <- function(x, trace, seen) {
  if (is.list(x)) {
    return(lapply(x, referenced, trace, seen))
  }
  if (!is_ag_tensor(x) || is_empty(x)) {
    return(x)
  }
  id <- tensor_ids(list(x))
  place <- utils::gethash(trace$places, id)
  label <- names(trace$labels)[match(id, trace$labels)]
  reference <- if (!is.null(place)) {
    seen$varies <- isTRUE(seen$varies) || trace$varies[[place]]
    list(place = place)
  } else if (is_parameter(x) && !is.na(label) || requires_grad(x)) {
    list(parameter = x, label = label)
  } else {
    # The tensor itself may be freed or written later.
    list(constant = prim_convert(x), label = label)
  }
  seen$is_traced <- isTRUE(seen$is_traced) || is.null(reference$constant)
  structure(reference, class = "reference")
}

# What users know these steps as.
lacking_labels <- c(
  uniform = "random numbers",
  assign = "assignment to a tensor that is kept",
  launch = "ag_launch()",
  lu = "solve() or det()",
  permute_rows = "solve() or det()",
  cholesky = "chol()",
  triangular_solve = "backsolve() or forwardsolve()",
  eigen = "ag_eigen()",
  matrix_exp = "ag_matrix_exp()",
  log_tail = "pgamma() or pbeta()",
  normal_quantile = "qnorm()",
  stream_product = "a product of bit streams",
  tape_of = "ag_grad()",
  start_walk = "backward()"
)

refuse_lacking <- function(names) {
  if ("read" %in% names) {
    refuse_to_write(
      "it reads the value of a tensor that depends on the input, which a file cannot follow. %s",
      "Keep to tensor operations, and choose with ag_where() in place of `if`"
    )
  }
  if (length(names) > 0L) {
    lacking <- unique(ifelse(names %in% names(lacking_labels), lacking_labels[names], names))
    abort_with(
      list(lacking = lacking),
      c("unsupported", "file"),
      "The model cannot be written as ONNX, which has no counterpart of: %s.",
      toString(lacking)
    )
  }
}

refuse_to_write <- function(format, ...) {
  abort(c("unsupported", "file"), "The model cannot be written as ONNX: %s.", sprintf(format, ...))
}
