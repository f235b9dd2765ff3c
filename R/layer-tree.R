# Finds the layers within a model: in its fields, and in the variables that its functions name.

# Calls `visit(layer, path)` once on each layer within `x`, even if layers refer to each other. The
# path has the names on the way down.
visit_layers <- function(x, visit, sublayers = own_sublayers) {
  seen <- utils::hashtab("address")
  walk <- function(x, path) {
    if (is.environment(x)) {
      if (is_ag_tensor(x) || !is.null(utils::gethash(seen, x))) {
        return()
      }
      utils::sethash(seen, x, TRUE)
    }
    is_visited <- is_layer(x)
    if (is_visited) {
      visit(x, path[-1L])
    }
    if (if (is_visited) !is_plain_leaf(x) else may_hold_layers(x, is_root = length(path) == 1L)) {
      members <- sublayers(x)
      labels <- names_or_positions(members)
      for (i in seq_along(members)) {
        walk(members[[i]], c(path, labels[[i]]))
      }
    }
  }
  walk(x, "model")
}

may_hold_layers <- function(x, is_root) is.list(x) || (is_root && is.environment(x))

# Whether a layer is a built-in one that holds only tensors, as most are. Walks then stop early.
is_plain_leaf <- function(layer) {
  if (!is.environment(layer) || !is_own_object(layer) || !is.null(.subset2(layer, "forward"))) {
    return(FALSE)
  }
  for (name in .subset2(layer, ".members")) {
    member <- .subset2(layer, name)
    if (!is.null(member) && !inherits(member, "ag_tensor")) {
      return(FALSE)
    }
  }
  !inherits(layer, c("ag_module", "ag_sequential"))
}

layers_within <- function(model, sublayers = own_sublayers) {
  found <- list()
  visit_layers(model, function(layer, path) found[[length(found) + 1L]] <<- layer, sublayers)
  found
}

# A layer that has parameters which `x` does not list, such as a teacher, is only borrowed.
own_sublayers <- function(x) {
  enclosed <- enclosed_layers(x)
  if (length(enclosed) > 0L) {
    keys_of <- function(layer) gradient_key(parameter_list(parameters_of(layer) %||% list()))
    own <- keys_of(x)
    enclosed <- Filter(function(layer) all(keys_of(layer) %in% own), enclosed)
  }
  c(layer_members(x), enclosed)
}

all_sublayers <- function(x) c(layer_members(x), enclosed_layers(x))

# The layers that a layer's own code names, directly or through the functions that it names.
enclosed_layers <- function(x) {
  code <- if (is_kind(x, "ag_module")) {
    c(member_of(x, ".forward"), layer_members(x))
  } else if (is_kind(x, "ag_sequential")) {
    member_of(x, "layers")
  } else if (is_layer(x)) {
    list(.subset2(x, "forward"))
  }
  code <- code[vapply(code, is.function, NA)]
  if (length(code) == 0L) {
    return(NULL)
  }
  found <- list()
  seen <- utils::hashtab("address")
  follow <- function(value, name) {
    references <- references_in(value)
    for (i in seq_along(references)) {
      part <- references[[i]]
      if (is_ag_tensor(part) || identical(part, x) || !is.null(utils::gethash(seen, part))) {
        next
      }
      utils::sethash(seen, part, TRUE)
      label <- if (length(references) > 1L) paste0(name, "_", i) else name
      if (is_layer(part)) {
        found[[length(found) + 1L]] <<- structure(list(part), names = label)
      } else {
        inner <- if (is.function(part)) variables_named_by(part) else plain_fields(part)
        Map(follow, inner, names_or_positions(inner))
      }
    }
  }
  lapply(code, follow, "forward")
  unlist(found, FALSE)
}

# Without running any code, and not of a workspace or a package.
plain_fields <- function(environment) {
  if (identical(environment, topenv(environment)) || isS4(environment)) {
    return(list())
  }
  settled_values(environment)
}

# The values of the variables outside packages that a function names. A method names its object.
variables_named_by <- function(fn) {
  if (is_package_code(fn)) {
    return(references_in(body(fn)))
  }
  found <- list()
  for (name in names_used_by(fn)) {
    home <- home_of(name, environment(fn))
    if (!is.null(home) && !bindingIsActive(name, home)) {
      found[[name]] <- tryCatch(get(name, home), error = function(unused) NULL)
    }
  }
  found
}

# All the names in a function's code but those of its arguments.
names_used_by <- function(fn) {
  parts <- parts_of_code(list(formals(fn), body(fn)))
  setdiff(c(parts$called, parts$others), c(names(formals(fn)), "..."))
}

# The environment that holds a variable, or NULL if that is a package's or there is none.
home_of <- function(name, environment) {
  repeat {
    if (isNamespace(environment) || identical(environment, baseenv())) {
      return(NULL)
    }
    if (exists(name, environment, inherits = FALSE)) {
      return(environment)
    }
    if (identical(environment, globalenv()) || identical(environment, emptyenv())) {
      return(NULL)
    }
    environment <- parent.env(environment)
  }
}
