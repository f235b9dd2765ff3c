# Which variables the right side of a formula uses. terms() would tell, but it builds a matrix of
# variables by terms, so it sees only the interactions, which are small.

interaction_operators <- c("*", ":", "^", "/", "%in%")

# Stands for all the columns of `.` that the formula does not name, since those fare alike.
unnamed_columns <- ".vulkgrad.others"

is_call_to <- function(code, names) {
  if (!is.call(code)) {
    return(FALSE)
  }
  head <- code[[1L]]
  if (is.call(head) && identical(head[[1L]], quote(`::`))) {
    head <- head[[3L]]
  }
  is.name(head) && as.character(head) %in% names
}

code_label <- function(code) if (is.name(code)) as.character(code) else deparse1(code)

with_code_labels <- function(codes) stats::setNames(codes, vapply(codes, code_label, ""))

# The `parts` of a sum, and whether each is `added`. A loop, as a sum may have thousands.
formula_summands <- function(code) {
  parts <- list()
  added <- logical()
  while (is_call_to(code, c("+", "-"))) {
    parts[[length(parts) + 1L]] <- code[[length(code)]]
    added[[length(parts)]] <- is_call_to(code, "+")
    code <- if (length(code) == 3L) code[[2L]] else 0
  }
  list(parts = c(list(code), rev(parts)), added = c(TRUE, rev(added)))
}

# The names and calls between the operators, in the order written.
formula_leaves <- function(code) {
  if (is_call_to(code, c("+", "-"))) {
    unlist(lapply(formula_summands(code)$parts, formula_leaves))
  } else if (is_call_to(code, c("(", "^"))) {
    formula_leaves(code[[2L]])
  } else if (is_call_to(code, interaction_operators)) {
    c(formula_leaves(code[[2L]]), formula_leaves(code[[3L]]))
  } else if (is.language(code)) {
    list(code)
  } else if (!is.numeric(code)) {
    abort("value", "`formula` holds %s. Write a column's name without quotes.", describe(code))
  }
}

# A list with the labels of each term's variables. `dot` is the columns that `.` stands for.
formula_terms <- function(code, dot) {
  if (is_call_to(code, c("+", "-"))) {
    sum <- formula_summands(code)
    if (any(vapply(unlist(lapply(sum$parts[!sum$added], formula_leaves)), is_offset, NA))) {
      abort("value", "An offset cannot be subtracted. Write `+ offset(-k)` for `- offset(k)`.")
    }
    parts <- lapply(sum$parts, formula_terms, dot)
    terms <- unlist(parts, recursive = FALSE)
    terms[rep(sum$added, lengths(parts)) & !duplicated(terms, fromLast = TRUE)]
  } else if (is_call_to(code, "(")) {
    formula_terms(code[[2L]], dot)
  } else if (is_call_to(code, interaction_operators)) {
    interaction_terms(code, dot)
  } else if (identical(code, quote(.))) {
    as.list(dot)
  } else if (is.language(code)) {
    list(code_label(code))
  }
}

interaction_terms <- function(code, dot) {
  columns <- if ("." %in% all.names(code)) list2DF(lapply(stats::setNames(nm = dot), `[`, 0L))
  terms <- stats::terms(stats::as.formula(call("~", code)), data = columns)
  labels <- vapply(as.list(attr(terms, "variables"))[-1L], code_label, "")
  uses <- attr(terms, "factors")
  lapply(seq_along(attr(terms, "term.labels")), function(term) sort(labels[uses[, term] > 0L]))
}

is_offset <- function(code) is_call_to(code, "offset") && length(code) == 2L

# The labels of the `variables` and of the `offsets`, the `calls` that compute those that are no
# plain names, and all the `leaves` that were written.
formula_design <- function(right, columns) {
  leaves <- with_code_labels(formula_leaves(right) %||% list())
  is_named <- columns %in% names(leaves)
  used <- unlist(formula_terms(right, c(columns[is_named], if (!all(is_named)) unnamed_columns)))
  if (unnamed_columns %in% used) {
    used <- c(used, columns[!is_named])
  }
  leaves <- leaves[!duplicated(names(leaves))]
  written <- unlist(lapply(names(leaves), function(label) if (label == ".") columns else label))
  offsets <- Filter(is_offset, leaves)
  variables <- as.character(setdiff(intersect(written, used), names(offsets)))
  calls <- Filter(is.call, leaves[names(leaves) %in% variables])
  for (label in names(Filter(function(code) is_call_to(code, c("|", "||")), calls))) {
    warn("value", "`%s` is a logical \"or\", not a grouping. Write `+`, or wrap it in I().", label)
  }
  list(
    variables = variables,
    offsets = as.character(names(offsets)),
    calls = c(calls, lapply(offsets, function(code) call("(", code[[2L]]))),
    leaves = leaves[names(leaves) != "."]
  )
}

outcome_expressions <- function(code) {
  if (is_call_to(code, c("cbind", "+"))) {
    do.call(c, lapply(unname(as.list(code)[-1L]), outcome_expressions))
  } else {
    list(code)
  }
}
