# Reads the files of R/onnx-write-fit.R, whose inputs are the columns of a table.

missing_text <- "<NA>"
date_unit <- "days since 1970"
time_unit <- "seconds since 1970"

# Tensors hold no text. So an input of text keeps its `keys` and takes the position among them, and
# an output gives its position.
with_text_as_positions <- function(graph) {
  for (i in which(vapply(graph$nodes, `[[`, "", "op") == "ai.onnx.ml.LabelEncoder")) {
    node <- graph$nodes[[i]]
    given <- node$attributes
    counts <- function(numbers, texts) identical(numbers, as.double(seq_along(texts)))
    input <- match(node$inputs[1L], vapply(graph$inputs, `[[`, "", "name"))
    output <- match(node$outputs[1L], output_names(graph))
    if (
      !is.na(input) &&
        counts(c(given$values_int64s, given$default_int64), c(given$keys_strings, ""))
    ) {
      graph$inputs[[input]][c("type", "keys")] <- list("I64", given$keys_strings)
    } else if (!is.na(output) && counts(given$keys_int64s, given$values_strings)) {
      graph$outputs[[output]]$type <- "I64"
    } else {
      next
    }
    graph$nodes[[i]] <- onnx_node("Identity", node$inputs, node$outputs)
  }
  graph
}

# A list with a matrix for each input, which has a column for each row.
table_inputs <- function(graph, table) {
  names <- vapply(graph$inputs, `[[`, "", "name")
  require_columns(names(table), names, "x")
  Map(function(x, declared) t(file_column(x, declared)), as.list(table)[names], graph$inputs)
}

file_column <- function(x, declared) {
  x <- if (is.data.frame(x)) as.matrix(x) else decoded_column(x)
  if (!is.null(declared$keys)) {
    text <- as.character(plain_column(x, declared$name))
    text[is.na(text)] <- missing_text
    found <- with_logicals_matched(match(text, declared$keys, 0L), text, declared$keys)
    return(replace(found, found == 0L, length(declared$keys) + 1L))
  }
  unit <- declared$unit %||% whole_matrix
  wanted <- if (unit == whole_matrix) {
    "binary"
  } else if (unit %in% c(date_unit, time_unit)) {
    "date"
  } else {
    "duration"
  }
  kind <- column_kind(x)
  if (!kind %in% accepted_kinds[[wanted]] && !all(is.na(x))) {
    refuse_other_kind(declared$name, wanted, kind)
  }
  numbers <- switch(
    kind,
    date = as.double(x) * if (unit == time_unit) 86400 else 1,
    time = as.double(as.POSIXct(x)) / if (unit == date_unit) 86400 else 1,
    duration = as.double(x, units = unit),
    as.double(unclass(x))
  )
  structure(numbers, dim = dim(x))
}
