# `brief` leaves out the names of the main settings, so that a summary's row fits on a line.
#' @export
format.ag_layer <- function(x, brief = FALSE, ...) {
  main <- Filter(Negate(is.null), mget(.subset2(x, ".shown") %||% character(), x))
  settings <- c(main, changed_settings(x))
  labels <- names(settings) %||% character(length(settings))
  if (brief) {
    labels[seq_along(main)] <- ""
  }
  values <- vapply(settings, function(value) paste(format(value), collapse = " x "), "")
  sprintf("%s(%s)", class(x)[[1]], toString(paste0(sub("(.)$", "\\1 = ", labels), values)))
}

# The other settings, where they are not the constructor's defaults.
changed_settings <- function(layer) {
  constructor <- get0(class(layer)[[1L]], topenv(), mode = "function", inherits = FALSE)
  defaults <- if (!is.null(constructor)) as.list(formals(constructor))
  optional <- setdiff(as.character(names(defaults)), layer$.shown)
  fields <- mget(optional[optional %in% names(layer)], layer)
  is_changed <- function(name) {
    is.atomic(defaults[[name]]) &&
      is.atomic(fields[[name]]) &&
      isTRUE(any(fields[[name]] != defaults[[name]]))
  }
  changed <- fields[Filter(is_changed, names(fields))]
  if (inherits(layer, "ag_activation")) layer$arguments else changed
}

#' @export
print.ag_layer <- function(x, ...) {
  print_layer_heading(x)
  members <- layer_members(x)
  for (name in names(members)) {
    cat(sprintf("  %s: %s\n", name, member_summary(members[[name]])))
  }
  invisible(x)
}

print_layer_heading <- function(x) {
  cat(sprintf(
    "<%s: %s, %s mode>\n",
    format(x),
    counted_parameters(count_parameters(x), count_frozen(x)),
    if (isTRUE(x$training)) "training" else "evaluation"
  ))
}

member_summary <- function(x, brief = FALSE) {
  if (inherits(x, "ag_layer")) {
    return(format(x, brief = brief))
  }
  if (is_layer(x)) {
    return("a user's layer")
  }
  known <- Filter(function(fn) identical(fn, x) && !identical(fn, identity), activations)
  if (length(known) > 0L) paste0("ag_", names(known)) else describe(x)
}
