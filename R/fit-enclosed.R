# What a model and a loss consist of: their settings, their code and the variables that it names.
# This is a reading of code, so it misses what is reached through get(), options or S3 methods.

# Gives the `values` within the list `roots`, named by the way to them, and the `bindings` of
# variables and fields on those ways, each a list of an environment and a name.
enclosed_in <- function(roots) {
  found <- list2env(list(values = list(), bindings = list(), seen = utils::hashtab("address")))
  for (name in names(roots)) {
    note_enclosed(found, roots[[name]], name)
  }
  mget(c("values", "bindings"), found)
}

note_enclosed <- function(found, x, label) {
  x <- unwrapped(x)
  found$values[label] <- list(x)
  if (is_opaque(x) || is_all_plain(x)) {
    return()
  }
  if (!is.list(x)) {
    if (!is.null(utils::gethash(found$seen, x))) {
      return()
    }
    utils::sethash(found$seen, x, TRUE)
  }
  if (is.function(x)) {
    for (path in outside_paths(x)) {
      note_variable(found, environment(x), path, label)
    }
    return()
  }
  parts <- parts_of(found, x)
  labels <- make.unique(names_or_positions(parts))
  for (i in seq_along(parts)) {
    note_enclosed(found, parts[[i]], paste0(label, "$", labels[[i]]))
  }
}

# What a compiled function runs, or the layer from which a method was taken.
unwrapped <- function(x) {
  if (inherits(x, "ag_compiled")) {
    return(unwrapped(work_of(cache_of(x))$fn))
  }
  code <- if (is.function(x)) body(x)
  if (is.call(code) && length(code) > 1L && inherits(code[[2L]], "ag_layer")) code[[2L]] else x
}

is_all_plain <- function(x) {
  if (is.list(x)) all(vapply(unclass(x), is_all_plain, NA)) else is.null(x) || is.atomic(x)
}

# Nothing within these belongs to a model or a loss.
is_opaque <- function(x) {
  if (is.function(x)) {
    return(is.primitive(x) || isNamespace(environment(x)))
  }
  if (!is.environment(x)) {
    return(!is.list(x))
  }
  inherits(x, c("ag_tensor", "ag_optimizer", "lr_scheduler", "ag_dataloader")) ||
    nzchar(environmentName(x)) ||
    identical(x, state)
}

is_built_in <- function(x) inherits(x, "ag_layer") && !inherits(x, "ag_module")

parts_of <- function(found, x) {
  if (is.list(x)) {
    return(as.list(unclass(x)))
  }
  if (is_built_in(x)) {
    return(c(layer_settings(x), layer_members(x)))
  }
  # The first is a mode, and the rest are the methods that an object's system adds.
  fields <- setdiff(names(x), c("training", "clone", "initialize", "getClass", "show"))
  fields <- sort(fields[!startsWith(fields, ".")], method = "radix")
  if (inherits(x, "ag_module")) {
    fields <- c(".forward", setdiff(fields, c("forward", "parameters", "params")))
  }
  lapply(stats::setNames(nm = fields), function(name) noted_field(found, x, name))
}

# A `seed` is drawn along with the initial weights.
layer_settings <- function(layer) {
  constructor <- get0(class(layer)[[1L]], topenv(), mode = "function", inherits = FALSE)
  given <- c(if (!is.null(constructor)) names(formals(constructor)), "arguments")
  mget(setdiff(intersect(given, names(layer)), c("seed", names(layer_members(layer)))), layer)
}

# NULL for an argument that is missing, or that fails.
bound_value <- function(home, name) {
  tryCatch(get0(name, home, inherits = FALSE), error = function(unused) NULL)
}

noted_field <- function(found, home, name) {
  found$bindings[[length(found$bindings) + 1L]] <- list(home, name)
  if (is_own_object(home)) member_of(home, name) else bound_value(home, name)
}

# Follows a path such as `config$weight`, since the other fields of `config` are not the function's.
note_variable <- function(found, home, path, label) {
  name <- path[[1L]]
  while (!identical(home, emptyenv()) && !is_bound(home, name, isTRUE(attr(path, "is_called")))) {
    home <- parent.env(home)
  }
  if (name == "..." && !identical(home, emptyenv())) {
    dots <- tryCatch(eval(quote(list(...)), home), error = function(unused) NULL)
    return(note_enclosed(found, dots, paste0(label, " > ...")))
  }
  if (identical(home, emptyenv()) || is_from_package(bound_value(home, name), name)) {
    return()
  }
  x <- noted_field(found, home, name)
  for (field in path[-1L]) {
    if (!can_follow(x, field)) {
      break
    }
    x <- if (is.list(x)) .subset2(x, field, exact = FALSE) else noted_field(found, x, field)
    name <- paste0(name, "$", field)
  }
  note_enclosed(found, x, paste(label, ">", name))
}

is_bound <- function(home, name, is_called) {
  exists(name, home, inherits = FALSE) && (!is_called || is.function(bound_value(home, name)))
}

is_from_package <- function(x, name) {
  home <- if (typeof(x) == "closure") environment(x) else if (is.primitive(x)) baseenv()
  home <- if (isNamespace(home) || is.primitive(x)) home else topenv()
  !is.null(x) && identical(x, bound_value(home, name))
}

can_follow <- function(x, field) {
  if (inherits(x, "ag_layer")) {
    return(!field %in% c("forward", "parameters", "params", "training") && field %in% names(x))
  }
  # A reference class binds a method only at its first use.
  is_unbound <- isS4(x) && is.environment(x) && !field %in% names(x)
  (is.list(x) || is.environment(x)) && !is_opaque(x) && !is_unbound
}

bound_values <- function(bindings) lapply(bindings, function(at) bound_value(at[[1L]], at[[2L]]))

changed_bindings <- function(bindings, values) {
  which(!as.logical(Map(identical, bound_values(bindings), values)))
}

# Takes back what a call that should not have counted has assigned.
restore_bindings <- function(bindings, values) {
  for (i in changed_bindings(bindings, values)) {
    # An active binding may be for reading only.
    try(assign(bindings[[i]][[2L]], values[[i]], bindings[[i]][[1L]]), silent = TRUE)
  }
}

# The bindings of the user's own code in a fit. The package's layers and losses have none.
users_bindings <- function(model, loss) {
  enclosed_in(uniquely_named(users_parts(model, loss)))$bindings
}

users_parts <- function(model, loss) {
  Filter(function(x) !is_opaque(x) && !is_built_in(x), c(chain_of(model), list(loss)))
}
