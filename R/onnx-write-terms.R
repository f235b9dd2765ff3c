# The variables of a fit's formula, from the columns of R/onnx-write-columns.R.
#
# A variable is a tensor with a column for each row, or else a choice: the `values` that it can
# have, which R works out, and for each row their position `at`. Text is always a choice.

# Named lists of the `predictors` and of the `offsets`.
fit_variables <- function(fit, columns) {
  design <- fit$design
  if (is_whole_matrix(columns)) {
    return(list(predictors = list(columns[[1L]]$x)))
  }
  variable <- function(label) {
    code <- design$calls[[label]]
    if (!is.null(code)) {
      return(term_variable(code, label, columns, fit))
    }
    column <- columns[[label]]
    if (column$kind == "text") {
      list(values = column$values, at = column$x)
    } else if (plain_per_unit(column) == 1) {
      column$x
    } else {
      column$x / (1 / plain_per_unit(column))
    }
  }
  list(
    predictors = lapply(stats::setNames(nm = design$variables), variable),
    offsets = lapply(design$offsets, function(label) numbers_of_variable(variable(label)))
  )
}

# `table` has a column for each position.
chosen_columns <- function(table, at) {
  gather(ag_tensor(rbind(table) + 0), 2L, prim_convert(at, "cpu", "i32"))
}

numbers_of_variable <- function(x) {
  if (is_ag_tensor(x)) x else chosen_columns(plain_column(x$values, ""), x$at)
}

# As findInterval(), by halving. The first of the `edges` is -Inf, and NaN counts as that.
interval_among <- function(x, edges) {
  x <- ag_where(is.na(x), -Inf, x)
  found <- ag_tensor(1)
  for (step in rev(doubling_shifts(length(edges)))) {
    tried <- ag_minimum(found + step, length(edges))
    found <- ag_where(chosen_columns(edges, tried) <= x, tried, found)
  }
  found
}

scope_of_fit <- function(fit) fit$design$scope %||% baseenv()

columns_in <- function(code, fit) intersect(names_looked_up(code)$values, fit$columns)

# The places in a call of the arguments that read a column.
reading_places <- function(code, fit) {
  reads <- function(i) length(columns_in(as.call(c(quote(c), as.list(code)[i])), fit)) > 0L
  if (is.call(code)) Filter(reads, seq_along(code)[-1L])
}

# The values of the parts of `code` that read no column.
constants_in <- function(code, fit) {
  if (length(columns_in(code, fit)) == 0L) {
    value <- tryCatch(eval(code, scope_of_fit(fit)), error = function(unused) NULL)
    return(if (is.atomic(value)) list(value))
  }
  parts <- if (is.call(code)) as.list(code)[-1L]
  do.call(c, lapply(parts[nzchar(as.character(parts))], constants_in, fit))
}

term_variable <- function(code, label, columns, fit) {
  levels <- known_levels(fit, label)
  value <- tryCatch(suppressWarnings(term_value(code, columns, fit, levels)), error = identity)
  has_failed <- inherits(value, "error")
  if (has_failed || length(state$trace$lacking) > 0L) {
    abort_with(
      list(lacking = label),
      c("unsupported", "file"),
      "The fit cannot be written as ONNX, which has no counterpart of `%s`. %s%s",
      label,
      "Compute it as a column first.",
      if (has_failed) paste0("\n", conditionMessage(value)) else ""
    )
  }
  value
}

term_value <- function(code, columns, fit, levels = NULL) {
  read <- columns_in(code, fit)
  if (length(read) == 1L && has_few_values(code, columns[[read]], fit)) {
    return(term_choice(code, read, columns[[read]], fit, levels))
  }
  if (is_call_to(code, c("ns", "bs"))) {
    return(spline_basis(code, columns, fit))
  }
  operands <- list()
  # Puts tensors in the place of columns and of choices, with a row for each row as in R.
  with_operands <- function(code) {
    x <- term_operand(code, columns, fit)
    if (!is.null(x)) {
      name <- paste0(".column", length(operands))
      operands[[name]] <<- t(x)
      return(as.name(name))
    }
    for (i in reading_places(code, fit)) {
      code[[i]] <- with_operands(code[[i]])
    }
    if (is_call_to(code, "as.integer")) call("trunc", code[[2L]]) else code
  }
  body <- with_operands(code)
  fn <- as.function(c(operands, list(body)), scope_of_fit(fit))
  t(call_with(ag_lift(fn), operands))
}

# The numbers that `code` stands for, or NULL if it is computed from others.
term_operand <- function(code, columns, fit) {
  column_of <- function(code) if (is.name(code)) columns[[as.character(code)]]
  kinds <- vapply(as.list(code)[-1L], function(part) column_of(part)$kind %||% "", "")
  read <- columns_in(code, fit)
  if (is_call_to(code, number_makers) && length(kinds) == 1L && kinds %in% timed_kinds) {
    column_of(code[[2L]])$x
  } else if (is_call_to(code, "-") && identical(unname(kinds), c("date", "date"))) {
    column_of(code[[2L]])$x - column_of(code[[3L]])$x
  } else if (is.name(code)) {
    if (column_of(code)$kind %in% c("text", timed_kinds)) {
      abort("type", "It computes with %s.", kind_words[[column_of(code)$kind]])
    }
    column_of(code)$x
  } else if (length(read) == 1L && has_few_values(code, columns[[read]], fit)) {
    choice <- term_choice(code, read, columns[[read]], fit, NULL)
    if (column_kind(choice$values) != "text") numbers_of_variable(choice)
  }
}

timed_kinds <- c("date", "time", "duration")
number_makers <- c("as.numeric", "as.double")
label_makers <- c("factor", "as.factor", "ordered", "as.ordered", "as.character")
label_tests <- c("==", "!=", "%in%", "is.na")
rank_tests <- c("<", "<=", ">", ">=")

# Whether `code` gives the same for all unseen texts, or for all numbers between two that it names.
has_few_values <- function(code, column, fit) {
  keepers <- c(label_makers, label_tests, "relevel", "(", "I", "ifelse", "!", "&", "|")
  takers <- if (column$kind == "text") {
    has_codes <- !is.null(column$levels)
    c(
      keepers,
      if (has_codes) c(number_makers, "as.integer"),
      if (isTRUE(column$is_ordered)) rank_tests
    )
  } else if (!column$kind %in% timed_kinds && is.null(column$width)) {
    c(label_makers, label_tests, rank_tests, "cut", "findInterval")
  }
  is_kept <- function(code) {
    all(vapply(as.list(code)[reading_places(code, fit)], FUN.VALUE = NA, function(part) {
      if (is.name(part)) is_call_to(code, takers) else is_call_to(code, keepers) && is_kept(part)
    }))
  }
  is.call(code) && is_kept(code)
}

# `levels` are those that the term had in training.
term_choice <- function(code, name, column, fit, levels) {
  numbers <- suppressWarnings(as.double(levels))
  choice <- if (column$kind == "text") {
    list(values = column$values, at = column$x)
  } else {
    named <- suppressWarnings(as.double(unlist(lapply(constants_in(code, fit), as.vector))))
    # A level has only 15 digits of its number.
    inexact <- numbers[which(numbers %% 1 != 0)]
    reach <- 10^(floor(log10(abs(inexact))) - 14) / 2
    stretch_choice(column$x, c(0, 1, named, numbers, inexact - reach, inexact + reach))
  }
  given <- list(if (column$kind == "logical") as.logical(choice$values) else choice$values)
  names(given) <- name
  values <- list(value = eval(code, given, scope_of_fit(fit)))
  if (probe_calls(list(code), values, given, scope_of_fit(fit), length(given[[1L]])) != "own") {
    abort("value", "Its value depends on the other rows.")
  }
  choice$values <- values$value
  if (column$kind != "text" && length(levels) > 0L) {
    # R spells the integer 100000 otherwise than the double.
    text <- as.character(choice$values)
    same <- match(suppressWarnings(as.double(text)), numbers, incomparables = NA)
    choice$values <- ifelse(text %in% levels | is.na(same), text, levels[same])
  }
  choice
}

# Tells each of the `edges`, each stretch between two of them, and NaN apart.
stretch_choice <- function(x, edges) {
  edges <- sort(unique(edges[is.finite(edges)]))
  around <- c(2 * edges[[1L]] - 1, edges, 2 * edges[[length(edges)]] + 1)
  between <- around[-1L] / 2 + utils::head(around, -1L) / 2
  edges <- c(-Inf, edges, Inf)
  found <- interval_among(x, edges)
  at <- ag_where(is.na(x), 2 * length(edges), 2 * found - (chosen_columns(edges, found) == x))
  list(values = c(rbind(edges, c(between, NA))), at = at)
}

# ns() and bs() are polynomials between their knots and beyond them, so a few points fix each piece.
spline_basis <- function(code, columns, fit) {
  x <- numbers_of_variable(term_value(code[[2L]], columns, fit))
  basis_at <- function(points) eval(`[[<-`(code, 2L, points), scope_of_fit(fit))
  knots <- sort(unique(unname(c(code[["knots"]], code[["Boundary.knots"]]))))
  span <- diff(range(knots))
  starts <- c(knots[[1L]] - span, knots)
  widths <- c(diff(starts), span)
  powers <- 0:attr(basis_at(knots), "degree")
  shares <- (powers + 0.5) / length(powers)
  terms <- lapply(seq_along(starts), function(i) {
    basis <- unclass(basis_at(starts[[i]] + widths[[i]] * shares))
    zapsmall(solve(outer(shares, powers, `^`), basis), 12L)
  })
  piece <- interval_among(x, c(-Inf, knots))
  share <- (x - chosen_columns(starts, piece)) / chosen_columns(widths, piece)
  factor_of <- function(k) chosen_columns(do.call(cbind, lapply(terms, \(m) m[k + 1L, ])), piece)
  Reduce(function(sum, k) sum * share + factor_of(k), rev(powers), 0)
}
