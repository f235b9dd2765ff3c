new_layer <- function(class, ...) new_object(c(class, "ag_layer"), list(training = TRUE, ...))

# The fields that hold a layer's parameters and sublayers, by name.
layer_members <- function(self) UseMethod("layer_members")

#' @export
layer_members.ag_layer <- function(self) {
  members <- members_of(self, .subset2(self, ".members") %||% character())
  members[!vapply(members, is.null, NA)]
}

# A user's own layer may keep others in any field.
#' @export
layer_members.default <- function(self) {
  fields <- if (is.environment(self)) as.list.environment(self, sorted = TRUE) else unclass(self)
  Filter(function(x) is.list(x) || is_layer(x), fields)
}

member_parameters <- function(self) named_parameters(layer_members(self))

is_layer <- function(x) {
  if (inherits(x, "ag_layer")) {
    is_own_object(x)
    return(TRUE)
  }
  (is.list(x) || is.environment(x)) &&
    !is_ag_tensor(x) &&
    is.function(.subset2(x, "forward")) &&
    !is.null(.subset2(x, "parameters") %||% .subset2(x, "params"))
}

parameters_of <- function(layer) {
  parameters <- member_of(layer, "parameters") %||% .subset2(layer, "params")
  if (is.function(parameters)) parameters() else parameters
}

is_parameter <- function(x) is_ag_tensor(x) && !is.null(gradient_cell(x))

is_constant <- function(x) is_ag_tensor(x) && is.null(gradient_cell(x)) && !is_empty(x)

named_parameters <- function(members) {
  flattened(members, function(member) {
    if (is_parameter(member)) {
      member
    } else if (is_layer(member)) {
      parameters_of(member)
    } else if (is.list(member)) {
      named_parameters(member)
    }
  })
}

# One list of what `find` gives for each member: a tensor or a list of them. The names on the way
# down are joined with underscores.
flattened <- function(members, find) {
  labels <- names_or_positions(members)
  found <- lapply(seq_along(members), function(i) {
    inner <- find(.subset2(members, i))
    if (is_ag_tensor(inner)) {
      structure(list(inner), names = labels[[i]])
    } else if (length(inner) > 0L) {
      structure(inner, names = paste0(labels[[i]], "_", names_or_positions(inner)))
    }
  })
  concatenated(found)
}

# One named list from a list of them.
concatenated <- function(lists) unlist(lists, FALSE) %||% structure(list(), names = character())

# Warns when an assignment to a layer's field loses what the user would expect to keep.
note_new_member <- function(self, name, before, value) {
  if (is_demoted(before, value)) {
    warn(
      "value",
      paste(
        "`$%s` held a parameter, but its new value is none, so it will not be trained. Assign to",
        "`$data` to change a parameter's numbers, or set `$requires_grad` to freeze it."
      ),
      name
    )
  }
  if (is_kind(self, "ag_module") && !is_ag_tensor(before) && is_constant(value)) {
    note_late_constant(self, name)
  }
}

is_demoted <- function(before, value) {
  if (is.list(before) && is.list(value) && length(before) == length(value)) {
    return(any(unlist(Map(is_demoted, unclass(before), unclass(value)))))
  }
  # A weight that is computed under a tape passes its gradient on.
  is_parameter(before) &&
    (is.numeric(value) || is_ag_tensor(value) && !is_parameter(value)) &&
    !(is_ag_tensor(value) && !is.null(state$tape))
}

names_or_positions <- function(x) {
  labels <- names(x) %||% character(length(x))
  replace(labels, !nzchar(labels), which(!nzchar(labels)))
}

count_parameters <- function(model) {
  parameters <- parameters_of(model)
  sum(vapply(parameters[!duplicated(gradient_key(parameters))], length, 0))
}
