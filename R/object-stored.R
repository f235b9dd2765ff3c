# Keeps the package's code out of saved objects. A field that holds one of our functions, such as
# ag_gelu, is saved with that function's name in its place, and `$` gives the function itself.

stored <- function(value) {
  if (!is.recursive(value) || !any(vapply(.Call(C_references_in, value), is_package_code, NA))) {
    return(value)
  }
  .Call(C_stored, saved_form(value), value)
}

# For what can be made again. Once the object has been saved and read, `$` gives NULL.
unsaved <- function(value) .Call(C_stored, NULL, value)

is_package_code <- function(x) {
  home <- if (is.function(x)) environment(x)
  !is.null(home) && isNamespace(home) && getNamespaceName(home) == "vulkgrad"
}

with_each <- function(x, change) `attributes<-`(lapply(unclass(x), change), attributes(x))

saved_form <- function(value) {
  if (is.list(value) && !is.pairlist(value)) {
    return(with_each(value, saved_form))
  }
  if (!is_package_code(value)) {
    return(value)
  }
  code <- body(value)
  if (is.call(code) && is.call(code[[1L]]) && identical(code[[1L]][[1L]], quote(method_of))) {
    return(structure(list(name = code[[1L]][[3L]], self = code[[2L]]), class = "ag_function_name"))
  }
  package <- topenv()
  is_same <- function(name) identical(value, package[[name]], ignore.environment = TRUE)
  name <- Find(is_same, getNamespaceExports(package))
  if (is.null(name)) value else structure(list(name = name), class = "ag_function_name")
}

from_stored <- function(field) from_saved_form(.subset2(field, 1L))

from_saved_form <- function(form) {
  if (!inherits(form, "ag_function_name")) {
    return(if (is.list(form) && !is.pairlist(form)) with_each(form, from_saved_form) else form)
  }
  if (!is.null(form$self)) {
    return(method_bound_to(form$self, form$name))
  }
  if (!form$name %in% getNamespaceExports(topenv())) {
    abort("file", "This object uses %s(), of a newer version. Update vulkgrad.", form$name)
  }
  topenv()[[form$name]]
}

# The class's own method, even where a field hides it.
method_bound_to <- function(self, name) {
  arguments <- formals(method_of(self, name))[-1L]
  passing_on <- c(call("method_of", self, name), self, lapply(names(arguments), as.name))
  as.function(c(arguments, as.call(passing_on)), topenv())
}
