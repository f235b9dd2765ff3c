# The columns that a fit reads, as the inputs of a file.
#
# A port is the type of a column (R/mlp-types.R). One for text also has the `keys` that the file
# knows, and the `values` that those and then any other text stand for.

whole_matrix <- "a column for each predictor"

fit_ports <- function(fit, example) {
  ports <- map_named(stats::setNames(fit$types, fit$columns), column_port, fit, example)
  width <- fit$design$unnamed_width
  is_plain <- vapply(ports, function(port) port$kind %in% c("number", "binary", "logical"), NA)
  if (!is.null(width) && all(is_plain)) {
    list(input = list(kind = "number", width = width, unit = whole_matrix))
  } else {
    ports
  }
}

is_whole_matrix <- function(ports) identical(ports[[1L]][["unit"]], whole_matrix)

column_port <- function(type, name, fit, example) {
  if (isTRUE(type$as_cells) || identical(type$kind, "timed")) {
    if (is.null(example)) {
      abort(
        "value",
        "This fit is too old to know what `%s` holds. Give some rows as `example`.",
        name
      )
    }
    example <- as_table(example, "example")
    require_columns(names(example), name, "example")
    type <- column_type(decoded_column(example[[name]]), in_call = TRUE)
  }
  if (!is.null(type$inner) || (type$kind == "text" && !is.null(type$width))) {
    refuse_lacking(sprintf("the table in the column `%s`. Fit on its columns", name))
  }
  type$unit <- switch(type$kind, date = date_unit, time = time_unit, type$units)
  if (type$kind != "text") {
    return(type)
  }
  calls <- Filter(function(code) name %in% names_looked_up(code)$values, fit$design$calls)
  spelled <- lapply(calls, function(code) lapply(constants_in(code, fit), as.character))
  levels <- lapply(c(name, names(calls)), known_levels, fit = fit)
  seen <- setdiff(as.character(unlist(c(type$levels, levels, spelled))), NA)
  keys <- union(seen, c(missing_text, ""))
  unseen <- utils::tail(make.unique(c(keys, "unseen")), 1L)
  c(type, list(keys = keys, values = as_training_text(c(seen[seq_along(keys)], unseen), type)))
}

known_levels <- function(fit, label) {
  encoder <- fit[["encoder"]]
  c(
    encoder$indicated[[label]]$levels,
    encoder$embedded[[label]]$levels,
    encoder$traits[[label]]$ranks,
    fit[["encoders"]][[label]]$levels
  )
}

# What a port is traced with.
port_placeholder <- function(port, count) {
  ag_tensor(matrix(1, port$width %||% 1L, count), dtype = if (port$kind == "text") "i32" else "f64")
}

# Declares the input `X`, and gives it as the placeholder is.
port_value <- function(graph, X, port) {
  dims <- X$dims
  if (is.null(port$width)) {
    X$dims <- dims[2L, , drop = FALSE]
  }
  X$unit <- port$unit
  X <- declared_input(graph, X, if (port$kind == "text") "STRING" else "F64")
  if (port$kind == "text") {
    codes <- list(
      keys_strings = I(port$keys),
      values_int64s = I(seq_along(port$keys)),
      default_int64 = length(port$keys) + 1L
    )
    X <- c(written_node(graph, "LabelEncoder", list(X), codes, "I64"), X["dims"])
  }
  reshaped_to(graph, X, dims)
}

# Each port with its tensor `x`, in which the codes that SPSS declares as missing are NaN.
port_columns <- function(inputs, ports) {
  Map(
    function(port, x) {
      codes <- port[["codes"]]
      if (port$kind == "text") {
        port$values[port$values %in% codes$values] <- NA
      } else if (!is.null(codes)) {
        for (range in without_null(c(lapply(codes$values, rep, 2L), list(codes$range)))) {
          x <- ag_where(x >= range[[1L]] & x <= range[[2L]], NaN, x)
        }
      }
      c(port, list(x = x))
    },
    ports,
    inputs
  )
}

# By what plain_column() multiplies the numbers that the file takes.
plain_per_unit <- function(port) {
  switch(
    port$kind,
    time = 1 / 86400,
    duration = plain_column(.difftime(1, port$units, port$class), ""),
    1
  )
}
