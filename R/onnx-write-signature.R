# The inputs and outputs of a model that is written, as flat named lists of tensors.

flatly_named <- function(x, stem) {
  parts <- parts_in(x)
  labels <- if (has_parts(x)) gsub("$", ".", names(parts), fixed = TRUE) else stem
  stats::setNames(parts, make.unique(sub("^([0-9])", paste0(stem, "\\1"), labels)))
}

checked_example <- function(model, example) {
  if (inherits(model, "ag_onnx")) {
    graph <- .subset2(model, ".graph")
    return(listed_inputs(graph, with_batch_axes(graph, example)))
  }
  if (length(lapply(parts_in(check_samples(example)), dim_of, "example")) == 0L) {
    refuse(example, "example", "an array, a tensor or a list of them", FALSE)
  }
  example
}

# As predict() would give them to the model.
example_tensors <- function(example, intake, dynamic) {
  if (dynamic && has_parts(example)) {
    example <- paired_samples(example, NULL, TRUE)$x
  }
  if (dynamic && sample_count(example) == 0L) {
    abort("shape", "`example` must have at least one sample.")
  }
  lapply(flatly_named(example, "input"), function(x) {
    is_codes <- is.factor(x) || (is_ag_tensor(x) && dtype_of(x) == "i32")
    dtype <- if (is_codes) "i32" else dtype_of(intake$like)
    tensor <- with_levels_of(prim_convert(x, state$device, dtype, "example"), x)
    lacks_batch <- dynamic && !has_parts(example) && length(dim_of(x)) < intake$least_rank
    if (lacks_batch) reshape(tensor, c(dim_of(x), 1L)) else tensor
  })
}

# Each batch size starts at another sample, so that what was taken from the data shows as a change.
batch_for_tracing <- function(count, inputs) {
  positions <- as.integer((seq_len(count) + count) %% sample_count(inputs) + 1)
  lapply(inputs, function(x) with_levels_of(gather(x, length(dim_of(x)), positions), x))
}

runner_for_writing <- function(model, example) {
  forward <- if (is.function(model)) model else member_of(model, "forward")
  labels <- if (has_parts(example) && !inherits(model, "ag_onnx")) names(example)
  is_spread <- length(labels) > 1L && all(labels[-1L] %in% further_arguments(model))
  is_by_name <- all(labels %in% names(formals(args(forward))))
  function(inputs) {
    taken <- 0L
    x <- map_parts(example, function(unused) inputs[[taken <<- taken + 1L]])
    out <- if (length(labels) > 1L && is_by_name) {
      call_with(forward, x)
    } else if (is_spread) {
      call_with(forward, c(unname(x[1L]), x[-1L]))
    } else {
      forward(x)
    }
    checked_outputs(model, out)
  }
}

checked_outputs <- function(model, out) {
  parts <- parts_in(out)
  if (length(parts) == 0L || !all(vapply(parts, \(x) is_ag_tensor(x) || is.numeric(x), NA))) {
    abort("type", "The model must give a tensor or a list of them, not %s.", describe(out))
  }
  out <- lapply(flatly_named(out, "output"), as_tensor)
  if (inherits(model, "ag_onnx")) names(out) <- output_names(.subset2(model, ".graph"))
  out
}

# Whether each input is to be of integers: if all of it serves as ids, or some of R's integers do.
inputs_of_ids <- function(model, example, trace) {
  given <- unname(parts_in(example))
  if (inherits(model, "ag_onnx")) {
    return(vapply(.subset2(model, ".graph")$inputs, `[[`, "", "type") %in% onnx_integer_types)
  }
  sources <- wholes <- as.list(seq_along(given))
  partly <- wholly <- integer()
  for (step in trace$steps) {
    from <- unique(unlist(sources[places_in(step$arguments)]))
    whole <- unlist(wholes[places_in(step$arguments[1L])])
    if (step$name == "checked_ids") {
      partly <- c(partly, unlist(sources[places_in(step$arguments[1L])]))
      wholly <- c(wholly, whole)
    }
    keeps_all <- step$name %in%
      c("reshape", "permute") ||
      identical(step$name, "convert") &&
        step$dtypes != "i32"
    sources[length(sources) + seq_along(step$dtypes)] <- list(from)
    wholes[length(wholes) + seq_along(step$dtypes)] <- list(if (keeps_all) whole)
  }
  is_codes <- vapply(given, \(x) is.factor(x) || (is_ag_tensor(x) && dtype_of(x) == "i32"), NA)
  is_codes |
    seq_along(given) %in% wholly |
    (seq_along(given) %in% partly & vapply(given, is.integer, NA))
}

# An output that was a vector in the file that a model was read from is one again.
output_shaper <- function(model) {
  declared <- if (inherits(model, "ag_onnx")) .subset2(model, ".graph")$outputs
  vectors <- unlist(lapply(declared, function(output) if (length(output$shape) == 1L) output$name))
  function(graph, X, name) if (name %in% vectors) as_vector_value(graph, X) else X
}
