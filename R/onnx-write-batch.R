# Joins the traces of one model at several batch sizes, and finds what follows the batch.
#
# A writer is a function in one of the lists below. It gets the graph, the value `Out` that it is to
# make (with no name yet), and a step's arguments. One with a capital gets values
# (R/onnx-write-graph.R), one with a dot is unused, and those in `varying_settings` get a number for
# each batch size. Any other must not change with the batch.
step_writers <- function() c(list(map = write_map), shape_writers, line_writers, network_writers)

varying_settings <- c("first", "divisor")

# Two fix a line and the third tests it. Halving or rounding them gives no line.
traced_batches <- c(3, 4, 7)

refuse_changing <- function(what) {
  refuse_to_write(
    "%s with the batch, in a way that a file cannot follow. %s",
    what,
    "`dynamic = FALSE` writes it for the example's batch alone"
  )
}

is_same_in_all <- function(each) all(vapply(each, identical, NA, each[[1L]]))

same_in_all <- function(each, what) if (is_same_in_all(each)) each[[1L]] else refuse_changing(what)

# A matrix with a column for each batch size.
extents_by_batch <- function(each) {
  matrix(as.double(unlist(each)), same_in_all(lengths(each), "its tensors change their rank"))
}

# `values` are those of the inputs. Gives those of the outputs.
write_traces <- function(graph, traces, values) {
  parts <- function(x, name) lapply(x, `[[`, name)
  all_steps <- parts(traces, "steps")
  same_in_all(lapply(all_steps, parts, "name"), "its operations change")
  counts <- lengths(parts(all_steps[[1L]], "extents"))
  firsts <- length(values) + cumsum(counts) - counts
  writers <- step_writers()
  for (i in needed_steps(
    traces[[1L]],
    c(integer(length(values)), rep(seq_along(counts), counts))
  )) {
    steps <- parts(all_steps, i)
    name <- steps[[1L]]$name
    results <- lapply(seq_len(counts[[i]]), function(k) {
      dims <- extents_by_batch(parts(parts(steps, "extents"), k))
      list(dims = dims, type = written_type(graph, steps[[1L]]$dtypes[[k]]))
    })
    graph$float <- if (results[[1L]]$type == "F64") "F64" else "F32"
    formal <- names(formals(writers[[name]]))[-(1:2)]
    arguments <- lapply(seq_along(formal), function(k) {
      joined_argument(graph, parts(parts(steps, "arguments"), k), formal[[k]], name, values)
    })
    found <- call_with(writers[[name]], c(list(graph, results[[1L]]), arguments))
    found <- if (is.null(names(found))) found else list(found)
    for (k in seq_along(found)) {
      values[[firsts[[i]] + k]] <- reshaped_to(graph, found[[k]], results[[k]]$dims)
    }
  }
  joined_operand(graph, parts(traces, "outputs"), values)
}

# `makers` has the step that made each result, or 0.
needed_steps <- function(trace, makers) {
  is_needed <- logical(length(trace$steps))
  is_needed[makers[places_in(trace$outputs)]] <- TRUE
  for (i in rev(seq_along(is_needed))) {
    if (is_needed[[i]]) is_needed[makers[places_in(trace$steps[[i]]$arguments)]] <- TRUE
  }
  which(is_needed)
}

places_in <- function(x) {
  if (inherits(x, "reference")) {
    x$place
  } else if (is.list(x)) {
    unlist(lapply(x, places_in))
  }
}

joined_argument <- function(graph, each, formal, step, values) {
  if (takes_value(formal)) {
    joined_operand(graph, each, values)
  } else if (formal %in% varying_settings) {
    unlist(each)
  } else if (!startsWith(formal, ".")) {
    same_in_all(each, sprintf("the `%s` of a %s changes", formal, step))
  }
}

# `each` has one reference, array or list of those for each batch size.
joined_operand <- function(graph, each, values) {
  first <- each[[1L]]
  is_constant <- function(x) !is.null(x) && (!is.list(x) || !is.null(x[["constant"]]))
  if (is.list(first) && !inherits(first, "reference")) {
    same_in_all(lengths(each), "its operations change")
    inner <- lapply(seq_along(first), \(i) joined_operand(graph, lapply(each, `[[`, i), values))
    stats::setNames(inner, names(first))
  } else if (all(vapply(each, is_constant, NA))) {
    joined_constant(graph, each)
  } else if (!is.null(same_in_all(each, "its operations change"))) {
    if (is.null(first$place)) parameter_value(graph, first) else values[[first$place]]
  }
}

joined_constant <- function(graph, each) {
  given <- lapply(each, function(x) if (is.list(x)) x$constant else x)
  dims <- extents_by_batch(lapply(given, dim_of))
  numbers <- lapply(given, function(x) as.double(if (is_ag_tensor(x)) read_data(x) else unclass(x)))
  if (is_static(dims) && is_same_in_all(numbers)) {
    label <- if (is.list(each[[1L]])) each[[1L]]$label
    return(list(numbers = numbers[[1L]], dims = dims, label = label))
  }
  found <- constant_by_batch(graph, numbers, dims) %||% refuse_changing("a constant changes")
  reshaped_to(graph, found, dims)
}

# Such as zeros for each sample, the size of the batch, or the samples' positions.
constant_by_batch <- function(graph, numbers, dims) {
  if (all(lengths(lapply(numbers, unique)) <= 1L)) {
    single <- numbers_by_batch(graph, rbind(vapply(numbers, function(x) c(x, 0)[[1L]], 0)))
    return(if (!is.null(single)) expanded_to(graph, single, dims))
  }
  if (is_static(dims)) {
    return(numbers_by_batch(graph, do.call(cbind, numbers)))
  }
  count <- unique(lengths(numbers) / graph$batches)
  if (length(count) > 1L || count %% 1 != 0) {
    return(NULL)
  }
  for (inner in rev(which(count %% seq_len(count) == 0))) {
    found <- steps_along_batch(graph, numbers, inner, count / inner)
    if (!is.null(found)) {
      return(found)
    }
  }
}

# NULL unless the numbers, as [inner, batch, outer], rise evenly from each sample to the next.
steps_along_batch <- function(graph, numbers, inner, outer) {
  samples <- Map(
    function(x, batch) matrix(aperm(array(x, c(inner, batch, outer)), c(1L, 3L, 2L)), ncol = batch),
    numbers,
    graph$batches
  )
  lines <- lapply(samples, function(x) line_through(x, seq_len(ncol(x)) - 1))
  slopes <- lapply(lines, `[[`, "slope")
  if (any(lengths(lines) == 0L) || !is_same_in_all(slopes)) {
    return(NULL)
  }
  starts <- do.call(cbind, lapply(lines, `[[`, "base"))
  type <- type_for_numbers(graph, numbers)
  Start <- numbers_by_batch(graph, starts, type)
  if (!is.null(Start)) {
    shape <- static_dims(graph, c(inner, 1, outer))
    Samples <- reshaped_to(graph, counting(graph, graph$batches), rbind(1, graph$batches, 1))
    Slope <- list(numbers = slopes[[1L]], dims = shape)
    Rise <- typed_node(graph, "Mul", list(Slope, Samples), type)
    Sum <- typed_node(graph, "Add", list(reshaped_to(graph, Start, shape), Rise), type)
    c(Sum, list(dims = rbind(inner, graph$batches, outer)))
  }
}

# The `base` and the `slope` of each row of `y`, or NULL unless they are straight lines in `x`.
line_through <- function(y, x) {
  is_equal <- function(a, b) (is.na(a) & is.na(b)) | (a == b) %in% TRUE
  slope <- ifelse(is_equal(y[, 1L], y[, 2L]), 0, (y[, 2L] - y[, 1L]) / (x[[2L]] - x[[1L]]))
  base <- y[, 1L] - slope * x[[1L]]
  line <- base + outer(slope, x)
  if (all(is_equal(line, y) | (abs(line / y - 1) < 1e-12) %in% TRUE)) {
    list(base = base, slope = slope)
  }
}

type_for_numbers <- function(graph, numbers) {
  numbers <- unlist(numbers)
  if (isTRUE(all(numbers %% 1 == 0 & abs(numbers) < 2^53))) "I64" else graph$float
}

# A vector from a matrix with a column for each batch size, or NULL.
numbers_by_batch <- function(graph, numbers, type = type_for_numbers(graph, numbers)) {
  dims <- static_dims(graph, nrow(numbers))
  if (is_static(numbers)) {
    return(list(numbers = unname(numbers[, 1L]), dims = dims))
  }
  line <- line_through(numbers, graph$batches)
  if (!is.null(line)) {
    part <- function(numbers) list(numbers = unname(numbers), dims = dims)
    Batch <- written_node(graph, "Shape", graph$inputs[1L], list(end = 1L), "I64")
    Rise <- typed_node(graph, "Mul", list(Batch, part(line$slope)), type)
    c(typed_node(graph, "Add", list(Rise, part(line$base)), type), list(dims = dims))
  }
}

is_static <- function(numbers) identical(c(numbers), rep(unname(numbers[, 1L]), ncol(numbers)))

static_dims <- function(graph, extents) {
  matrix(as.double(extents), length(extents), length(graph$batches))
}

# A plain vector, or a matrix with a column for each batch size.
integer_value <- function(graph, numbers) {
  numbers <- if (is.matrix(numbers)) numbers + 0 else static_dims(graph, numbers)
  found <- numbers_by_batch(graph, numbers, "I64") %||% refuse_changing("an extent changes")
  typed(graph, found, "I64")
}

# From 0 to one less than `count`, which has a number for each batch size.
counting <- function(graph, count) {
  dims <- rbind(count, deparse.level = 0L)
  if (is_static(dims)) {
    return(list(numbers = seq_len(count[[1L]]) - 1, dims = dims))
  }
  End <- reshaped_to(graph, integer_value(graph, dims), static_dims(graph, NULL))
  c(typed_node(graph, "Range", list(0, End, 1), "I64"), list(dims = dims))
}
