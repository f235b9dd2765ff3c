# What each column was in training, and new columns made the same or refused.

has_columns <- function(x) length(dim(x)) == 2L

inner_columns <- function(x) {
  if (is.data.frame(x)) {
    return(as.list(x))
  }
  cells <- if (inherits(x, "Surv")) unclass(x) else x
  stats::setNames(lapply(seq_len(ncol(x)), function(j) cells[, j, drop = TRUE]), colnames(x))
}

# The values that SPSS declares to be missing, which haven keeps in attributes.
missing_codes <- function(x) {
  codes <- list(values = attr(x, "na_values", TRUE), range = attr(x, "na_range", TRUE))
  if (any(lengths(codes) > 0L)) codes
}

# A column whose storage means what it seems to, with NA for every missing value.
decoded_column <- function(x, codes = NULL) {
  if (is.data.frame(x)) {
    return(list2DF(lapply(x, decoded_column), nrow(x)))
  }
  if (inherits(x, "integer64")) {
    require_package("bit64", "A column of class <integer64>")
    # Its warning is of digits that no net could use.
    x <- structure(suppressWarnings(as.double(x)), dim = dim(x), dimnames = dimnames(x))
  }
  codes <- missing_codes(x) %||% codes
  if (is.null(codes) || is.factor(x)) {
    return(x)
  }
  values <- as.vector(unclass(x))
  values[values %in% codes$values] <- NA
  values[which(values >= codes$range[1L] & values <= codes$range[2L])] <- NA
  `attributes<-`(values, attributes(x))
}

column_kind <- function(x) {
  if (is.factor(x) || is.character(x)) {
    "text"
  } else if (inherits(x, "Date")) {
    "date"
  } else if (inherits(x, "POSIXt")) {
    "time"
  } else if (inherits(x, "difftime")) {
    "duration"
  } else {
    switch(typeof(x), logical = "logical", integer = , double = "number", "other")
  }
}

kind_words <- c(
  text = "text",
  date = "dates",
  time = "date-times",
  duration = "durations",
  logical = "logicals",
  number = "numbers",
  binary = "numbers",
  timed = "dates, times or durations",
  other = "other objects"
)

# For each kind in training, those that mean the same in new data. Text is matched by its labels.
accepted_kinds <- list(
  text = c("text", "number", "logical"),
  date = c("date", "time"),
  time = c("date", "time"),
  duration = "duration",
  logical = "logical",
  number = "number",
  binary = c("number", "logical"),
  timed = c("date", "time", "duration")
)

is_binary <- function(x) all(as.vector(unclass(x)) %in% c(0, 1, NA))

# A call may read a factor's codes, so for a column `in_call` their order is kept.
column_type <- function(x, in_call = FALSE) {
  if (is.data.frame(x)) {
    return(c(column_shape(x), list(inner = lapply(x, column_type, in_call))))
  }
  kind <- column_kind(x)
  if (kind == "logical" && all(is.na(x))) {
    kind <- "other"
  } else if (kind == "number" && is_binary(x)) {
    kind <- "binary"
  }
  c(
    list(kind = kind),
    column_shape(x),
    if (kind == "duration") list(units = units(x), class = class(x)),
    if (kind == "time") list(zone = attr(as.POSIXct(x), "tzone"), is_list = is.list(x)),
    if (is.factor(x) && in_call) list(levels = levels(x), is_ordered = is.ordered(x)),
    if (!is.null(missing_codes(x))) list(codes = missing_codes(x))
  )
}

column_shape <- function(x) if (has_columns(x)) list(width = ncol(x), names = colnames(x))

columns_as_in_training <- function(columns, types) {
  labels <- names(columns)
  for (i in seq_along(columns)) {
    x <- columns[[i]]
    type <- types[[i]]
    # Plain numbers and factors skip the checks, which would be most of the time for one row.
    kind <- if (length(type) == 1L && is.null(attr(x, "dim"))) c(type$kind, "")[[1L]] else ""
    if (kind == "text" && identical(oldClass(x), "factor")) {
      columns[[i]] <- attr(x, "levels")[x]
    } else if (!(kind %in% c("number", "binary") && is.null(attributes(x)) && is.numeric(x))) {
      columns[[i]] <- as_in_training(x, type, labels[[i]])
    }
  }
  columns
}

as_in_training <- function(x, type, name) {
  if (isTRUE(type$as_cells)) {
    return(if (is.data.frame(x)) matrix(unlist(x), nrow(x), ncol(x)) else decoded_column(x))
  }
  x <- with_training_shape(x, type, name)
  if (!is.null(type$inner)) {
    labels <- sprintf("%s$%s", name, names(type$inner))
    inner <- columns_as_in_training(stats::setNames(inner_columns(x), labels), type$inner)
    return(list2DF(stats::setNames(inner, names(type$inner)), nrow(x)))
  }
  if (is.data.frame(x)) {
    # Checked one by one, since as.matrix() would make text of them all.
    cells <- lapply(x, as_in_training, type[!names(type) %in% c("width", "names")], name)
    return(matrix(unlist(cells), nrow(x), ncol(x), dimnames = list(NULL, names(x))))
  }
  with_training_kind(decoded_column(x, type$codes), type, name)
}

# The columns within a column are found by name, if both sides have names.
with_training_shape <- function(x, type, name) {
  wanted <- type$names
  given <- if (has_columns(x)) colnames(x)
  if (!is.null(wanted) && !is.null(given) && !identical(wanted, given)) {
    if (anyDuplicated(wanted) || anyDuplicated(given[given %in% wanted])) {
      abort(
        "value",
        "The columns of `%s` repeat a name, so they must be as in training: %s.",
        name,
        backticked(wanted)
      )
    }
    require_columns(given, wanted, name)
    x <- x[, match(wanted, given), drop = FALSE]
  }
  if (NCOL(x) != (type$width %||% 1L)) {
    abort(
      "shape",
      "`%s` had %s in training, but has %d here.",
      name,
      counted(type$width %||% 1L, "column"),
      NCOL(x)
    )
  }
  if (is.null(type$width)) {
    return(if (has_columns(x)) inner_columns(x)[[1L]] else x)
  }
  if (!has_columns(x)) {
    dim(x) <- c(length(x), 1L)
  }
  if (is.null(given)) `colnames<-`(x, wanted) else x
}

with_training_kind <- function(x, type, name) {
  kind <- column_kind(x)
  if (type$kind == "other") {
    return(x)
  }
  if (!kind %in% accepted_kinds[[type$kind]]) {
    if (kind != "other" && all(is.na(x))) {
      x <- structure(rep(NA_real_, length(x)), dim = dim(x), dimnames = dimnames(x))
    } else if (!(type$kind == "logical" && kind == "number" && is_binary(x))) {
      refuse_other_kind(name, type$kind, kind)
    }
  }
  converted <- converted_column(x, column_kind(x), type)
  if (has_columns(x)) structure(converted, dim = dim(x), dimnames = dimnames(x)) else converted
}

refuse_other_kind <- function(name, before, here) {
  abort(
    "type",
    "The column `%s` held %s in training, but now holds %s. Convert it to %s.",
    name,
    kind_words[[before]],
    kind_words[[here]],
    kind_words[[before]]
  )
}

# The same values, stored as in training: a call such as as.numeric() reads the storage.
converted_column <- function(x, kind, type) {
  switch(
    type$kind,
    text = as_training_text(x, type),
    date = if (kind == "date") x else .Date(plain_column(x, "")),
    time = as_training_time(x, kind, type),
    duration = as_training_duration(x, kind, type),
    logical = as.logical(unclass(x)),
    x
  )
}

as_training_time <- function(x, kind, type) {
  seconds <- if (kind == "time") as.double(as.POSIXct(x)) else plain_column(x, "") * 86400
  time <- .POSIXct(seconds, type$zone)
  if (type$is_list) as.POSIXlt(time) else time
}

as_training_duration <- function(x, kind, type) {
  plain <- .difftime(as.double(unclass(x)), if (kind == "duration") units(x) else type$units)
  .difftime(as.double(plain, units = type$units), type$units, type$class)
}

as_training_text <- function(x, type) {
  if (is.character(x) && is.null(type$levels)) {
    return(x)
  }
  text <- as.character(plain_column(x, ""))
  if (is.null(type$levels)) {
    return(text)
  }
  levels <- union(type$levels, text[!is.na(text)])
  factor(text, levels, exclude = if (!anyNA(levels)) NA, ordered = type$is_ordered)
}

# A named list of columns as one of vectors: a matrix or a data frame gives each of its columns.
flat_columns <- function(columns) {
  is_wide <- lengths(lapply(columns, dim)) == 2L
  if (!any(is_wide)) {
    return(columns)
  }
  parts <- lapply(seq_along(columns), function(i) {
    if (!is_wide[[i]]) {
      return(columns[i])
    }
    inner <- inner_columns(columns[[i]])
    flat_columns(stats::setNames(inner, sprintf("%s[%d]", names(columns)[[i]], seq_along(inner))))
  })
  flat <- unlist(parts, recursive = FALSE)
  stats::setNames(flat, make.unique(as.character(names(flat))))
}

plain_columns <- function(columns) {
  map_named(flat_columns(columns), plain_column)
}

# Doubles, logicals or characters, with no attributes. Dates, times and durations are days, except
# that hms has no unit but seconds.
plain_column <- function(x, name) {
  if (is.null(attributes(x)) && (is.numeric(x) || is.character(x))) {
    return(if (is.integer(x)) as.double(x) else x)
  }
  switch(
    if (length(dim(x)) > 2L) "other" else column_kind(x),
    text = if (is.factor(x)) as.character(x) else as.vector(unclass(x)),
    time = as.double(as.POSIXct(x)) / 86400,
    duration = if (inherits(x, "hms")) as.double(unclass(x)) else as.double(x, units = "days"),
    logical = as.vector(unclass(x)),
    date = ,
    number = as.double(if (inherits(x, "vctrs_vctr")) unclass(x) else x),
    abort(
      "type",
      "The column `%s` must hold numbers, text, factors, logicals or dates, not %s.",
      name,
      describe(unclass(x))
    )
  )
}
