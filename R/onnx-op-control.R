# ONNX's constants, branches, loops and sequences; see R/onnx-run.R. A sequence has `items`.

# As nodes of their own, so that host values stay so.
concatenated_items <- function(items, axis, new_axis, run) {
  run_one <- function(op, inputs, ...) {
    run_onnx_node(onnx_node(op, character(), "out", list(...)), inputs, run)[[1L]]
  }
  if (new_axis == 1) {
    items <- lapply(items, function(X) run_one("Unsqueeze", list(X), axes = axis))
  }
  run_one("Concat", items, axis = axis)
}

# The body takes the turn, the condition and the state. It gives the next condition and state, and
# then what is stacked.
run_loop <- function(Count = NULL, Condition = NULL, ..., body, .outputs, .run) {
  count <- if (is.null(Count)) Inf else numbers_of(Count)
  carried <- list(Condition %||% host_value(1, numeric(), "BOOL"), ...)
  stacked <- list()
  while (length(stacked) < count && (is.null(Condition) || numbers_of(carried[[1L]]) != 0)) {
    bind_inputs(body, c(list(host_value(length(stacked), numeric(), "I64")), carried), .run)
    found <- run_onnx_nodes(body, .run)
    carried <- found[seq_along(carried)]
    stacked[[length(stacked) + 1L]] <- found[-seq_along(carried)]
  }
  stack <- function(i) concatenated_items(lapply(stacked, `[[`, i), 0, 1, .run)
  c(carried[-1L], lapply(seq_len(length(.outputs) - ...length()), stack))
}

# These are in no file. They are part of the saved format of a layer, with their arguments.
own_operators <- c("Weight", "Statistic", "FusedAttention", "ConvRelu")

onnx_control <- list(
  Constant = function(value, .run) value,
  Weight = function(name, shape, type, .run) {
    onnx_value(.subset2(.run$layer, "weights")[[name]], shape, type)
  },
  # It stays f32 beside halves.
  Statistic = function(name, shape, type, .run) {
    buffer <- .subset2(.run$layer, ".buffers")[[name]]
    list(x = buffer, shape = shape, type = type, is_buffer = TRUE)
  },
  If = function(condition, then_branch, else_branch, .outputs, .run) {
    run_onnx_nodes(if (condition != 0) then_branch else else_branch, .run)
  },
  Loop = run_loop,
  SequenceEmpty = function(dtype = 1, .run) list(items = list()),
  SequenceConstruct = function(..., .run) list(items = list(...)),
  SequenceLength = function(S, .run) host_value(length(S$items), numeric(), "I64"),
  SequenceInsert = function(S, X, position = length(S$items), .run) {
    list(items = append(S$items, list(X), position + length(S$items) * (position < 0)))
  },
  SequenceAt = function(S, position, .run) S$items[[axis_positions(position, length(S$items))]],
  SplitToSequence = function(X, Split = NULL, axis = 0, keepdims = 1, .run) {
    position <- position_in(X, axis)
    sizes <- if (is.null(Split)) 1 else numbers_of(Split)
    if (length(Split$shape) == 0L) {
      sizes <- even_sizes(X$shape[[position]], sizes)
    }
    parts <- split_value(X, position, sizes)
    keeps_axis <- keepdims == 1 || !is.null(Split)
    list(items = if (keeps_axis) parts else lapply(parts, reshaped, X$shape[-position]))
  },
  ConcatFromSequence = function(S, axis, new_axis = 0, .run) {
    concatenated_items(S$items, axis, new_axis, .run)
  }
)
