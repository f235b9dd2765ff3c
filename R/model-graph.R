# Which layer feeds which. The layers run off the tape and each result is put back on it, so the
# tape holds just what the user's code does between them.

# A list of nodes in the order of their calls. Each has a `kind`, a `title`, a `note` and the
# numbers of the nodes that it takes `from`.
model_graph <- function(model, members, input) {
  batch <- example_batch(model, input)
  graph <- list2env(list(nodes = list(), sources = integer(), known = list(), size = batch$size))
  report <- function(.i, .forward, ...) {
    from <- sources_of(graph, list(...))
    if (isTRUE(graph$is_within)) {
      return(.forward(...))
    }
    graph$is_within <- TRUE
    out <- ag_no_grad(.forward(...))
    graph$is_within <- FALSE
    note <- shape_label(out, batch$size)
    add_node(graph, member_node(members[.i], from, if (!is.na(note)) note), out)
  }
  entered <- function(x, name) {
    if (is.list(x)) {
      return(Map(entered, x, names_or_positions(x)))
    }
    add_node(graph, list(kind = "end", title = name, note = shape_label(x, batch$size)), x)
  }
  suppressWarnings(classes = "vulkgrad_gradient_warning", with_grad_tape({
    graph$tape <- state$tape
    x <- entered(batch$x, "input")
    out <- with_reports(model, members, report, member_of(model, "forward")(x))
    outputs <- Filter(is_ag_tensor, parts_in(out, if (!is.list(out)) "output"))
    for (i in seq_along(outputs)) {
      node <- list(kind = "end", title = names(outputs)[[i]], from = sources_of(graph, outputs[i]))
      add_node(graph, c(node, list(note = shape_label(outputs[[i]], batch$size))))
    }
  }))
  graph$nodes
}

# `member` is a named list of one.
member_node <- function(member, from, shape = NULL) {
  layer <- member[[1L]]
  count <- if (is_layer(layer)) count_parameters(layer) else 0
  list(
    kind = if (count == 0) "plain" else if (count_frozen(layer) == count) "frozen" else "learns",
    title = sub("^ag_", "", member_summary(layer, brief = TRUE)),
    note = paste(c(names(member), shape), collapse = ": "),
    from = from
  )
}

# Gives `value` again, as something whose uses the tape will show.
add_node <- function(graph, node, value = NULL) {
  force(node)
  read_tape(graph)
  number <- length(graph$nodes) + 1L
  graph$nodes[[number]] <- node
  mark <- function(x) {
    if (is.list(x) && !is.object(x)) {
      return(lapply(x, mark))
    }
    if (is_ag_tensor(x) && dtype_of(x) != "i32" && identical(state$tape, graph$tape)) {
      zero <- filled_like(x, 0, 1L)
      x <- ag_add(x, as_parameter(zero, zero))
      read_tape(graph)
      graph$sources[[length(graph$sources)]] <- number
    }
    graph$known <- c(graph$known, if (is_ag_tensor(x)) list(list(tensor = x, node = number)))
    x
  }
  mark(value)
}

# The nodes that the tensors in a list were computed from.
sources_of <- function(graph, values) {
  is_ids <- function(x) dtype_of(x) == "i32"
  unique(unlist(lapply(Filter(is_ag_tensor, parts_in(values)), function(x) {
    known <- Filter(function(entry) identical(entry$tensor, x), graph$known)
    # Ids are on no tape, so ones that were reshaped can be placed only if there are no others.
    if (length(known) == 0L && is_ids(x)) {
      known <- Filter(function(entry) is_ids(entry$tensor), graph$known)
    }
    if (length(known) == 1L) {
      return(known[[1L]]$node)
    }
    if (identical(state$tape, graph$tape) && is_on_tape(x, graph$tape)) {
      reshape(x, dim_of(x))
      read_tape(graph)
      setdiff(graph$sources[[length(graph$sources)]], 0L)
    }
  })))
}

join_signs <- c(add = "+", sub = "-", mul = "*", div = "/", join = "cat")

# Gives each new entry of the tape its node, or 0. An op that meets two nodes is one itself.
read_tape <- function(graph) {
  done <- length(graph$sources)
  for (position in done + seq_len(.Call(C_tape_counts, graph$tape)[[1L]] - done)) {
    entry <- graph$tape[[1L]][[position]]
    from <- if (is.list(entry)) setdiff(graph$sources[input_positions(entry)], 0L)
    if (length(from) > 1L) {
      name <- entry[[1L]]$name
      title <- if (name %in% names(join_signs)) join_signs[[name]] else name
      graph$nodes <- c(graph$nodes, list(list(kind = "join", title = title, from = from)))
      from <- length(graph$nodes)
    }
    graph$sources[[position]] <- c(from, 0L)[[1L]]
  }
}

# Each r_link of src/r/tape.h starts with its position, if its input is on the tape.
input_positions <- function(entry) {
  count <- length(entry[[3L]])
  readBin(c(matrix(entry[[4L]], ncol = count)[1:4, ]), "integer", count)[entry[[3L]] != 0L]
}

# Without an input, all that is known is the order within chains.
chain_graph <- function(model) {
  links <- function(layer, name) {
    if (!inherits(layer, "ag_sequential") || length(layer_members(layer)) == 0L) {
      return(stats::setNames(list(layer), name %||% "self"))
    }
    members <- layer_members(layer)
    concatenated(unname(Map(links, members, paste0(name, if (!is.null(name)) "_", names(members)))))
  }
  members <- links(model, NULL)
  lapply(seq_along(members), function(i) member_node(members[i], if (i > 1L) i - 1L))
}
