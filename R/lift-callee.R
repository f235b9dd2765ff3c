# Chooses what to call in place of each function that lifted code calls. The choice goes by the
# function itself and not by its name, so an alias, `stats::dnorm` and a user's own `c` are right.

# `head` is a function or its name. The two differ only so that errors can find the user's call.
user_callee <- function(head) callee_of(head, parent.frame())

package_callee <- function(head) {
  frame <- parent.frame()
  callee_of(head, frame)
}

callee_of <- function(fn, frame = globalenv()) {
  if (is.character(fn)) {
    fn <- get(fn, frame, mode = "function")
  }
  if (!is.function(fn)) {
    return(fn)
  }
  found <- utils::gethash(lifting$known %||% known_callees(), fn) %||% new_callee(fn)
  if (is.function(found)) {
    return(found)
  }
  # Enclosed by the caller's frame, where match.fun() and dispatch will look.
  as.function.default(found, frame)
}

new_callee <- function(fn) {
  if (is.primitive(fn)) {
    return(utils::sethash(lifting$known, fn, primitive_callee(fn)))
  }
  if (is_copy(fn)) {
    return(fn)
  }
  kept <- current_run()$callees
  utils::gethash(kept, fn) %||% utils::sethash(kept, fn, closure_callee(fn))
}

closure_callee <- function(fn) {
  if (inherits(fn, "ag_lifted_function")) {
    return(callee_of(environment(fn)$fn))
  }
  home <- environment(fn)
  if (inherits(fn, "memoised") && is.function(home[["_f"]])) {
    return(function(...) {
      arguments <- list(...)
      do.call(if (holds_lifted(arguments)) callee_of(home[["_f"]]) else fn, arguments, quote = TRUE)
    })
  }
  top <- topenv(home, NULL)
  if (isS4(fn)) {
    s4_callee(fn)
  } else if (identical(top, topenv()) && (identical(home, top) || !is_users_package(top))) {
    if (is_lazy(fn)) fn else function(...) raised(call_with(fn, lowered(list(...))))
  } else if (!isNamespace(top) || is_users_package(top)) {
    lifted_copy(fn, user_callee)
  } else if (!identical(home, top)) {
    lifted_copy(fn, package_callee)
  } else {
    utils::sethash(lifting$known, fn, package_function_callee(fn))
  }
}

# Packages such as Matrix put a generic in front of R's function, and have no method for us.
s4_callee <- function(fn) {
  if (identical(c(attr(fn, "generic")), "expm")) {
    return(when_lifted(fn, function(x) lifted_like(ag_matrix_exp(shaped(x)), stand_in(x))))
  }
  default <- r_function(c(attr(fn, "generic"), "no generic")[[1L]])
  if (is.null(default) || isS4(default) || is_lazy(default)) {
    return(fn)
  }
  when_lifted(fn, function(...) callee_of(default)(...), holds_lifted)
}

is_users_package <- function(namespace) {
  fn <- lifting$run$fn
  !is.null(fn) &&
    identical(namespace, topenv(environment(fn) %||% baseenv(), NULL)) &&
    !getNamespaceName(namespace) %in% c("base", "stats", "utils")
}

# A package's function is copied only if it may meet a lifted value.
package_function_callee <- function(fn) {
  # integrate() looks at its call only to keep it.
  if (is_lazy(fn) && !identical(fn, stats::integrate)) {
    return(fn)
  }
  copy <- NULL
  is_masking <- masks_data(fn)
  choose <- function(...) {
    if (is_masking && starts_with_data_frame(...)) {
      return(fn)
    }
    for (x in given_arguments(...)) {
      if (is.function(x) || holds_lifted(x)) {
        return(copy <<- copy %||% lifted_copy(fn, package_callee))
      }
    }
    fn
  }
  c(formals(choose), as.call(list(as.call(list(choose, quote(...))), quote(...))))
}

starts_with_data_frame <- function(...) ...length() > 0L && !missing(..1) && is.data.frame(..1)

# Whether the arguments after a data frame may name its columns, as in subset().
masks_data <- function(fn) {
  if (!getNamespaceName(environment(fn)) %in% c("base", "stats", "utils")) {
    return(TRUE)
  }
  any(vapply(list(subset, transform, by), identical, NA, fn))
}

# Whether a function looks at its caller or at the code of its arguments, so that nothing may come
# between the two. It meets lifted values through their methods, in R/lift-methods.R.
is_lazy <- function(fn) {
  reflective <- c(
    "substitute", "match.call", "sys.call", "sys.function", "sys.parent", "sys.frame", "sys.nframe",
    "parent.frame", "as.environment", "enquo", "enquos", "enexpr", "caller_env"
  )
  code <- as.call(c(as.name("{"), as.list(formals(fn)), body(fn)))
  any(c("expr", "code") %in% names(formals(fn))) || any(reflective %in% all.names(code))
}

# The values of those that were not left out.
given_arguments <- function(...) {
  count <- ...length()
  if (count == 1L && !missing(..1) || count == 2L && !missing(..1) && !missing(..2)) {
    return(list(...))
  }
  values <- vector("list", count)
  for (i in seq_len(count)) {
    if (!eval(call("missing", as.name(paste0("..", i))))) values[i] <- list(...elt(i))
  }
  values
}

primitive_callee <- function(fn) {
  if (typeof(fn) == "special") {
    return(fn)
  }
  name <- sub("^.Primitive\\(\"(.*)\"\\)$", "\\1", deparse(fn))
  when_lifted(fn, function(...) call_with(fn, lapply(list(...), compiled_argument, name)))
}

# A value that has no gradient, such as a count, can be read without losing one.
compiled_argument <- function(x, name) {
  if (!is_lifted(x)) {
    x
  } else if (is_discrete(x)) {
    plain(x)
  } else {
    no_derivative(name)
  }
}

# Compiled code may also get a lifted value from a function that it is given.
foreign_callee <- function(fn) {
  force(fn)
  checked <- function(x) {
    if (holds_lifted(x) && !(is_lifted(x) && is_discrete(x))) {
      cannot_lift("it gives a value with a gradient to compiled code.")
    }
    if (is.function(x)) function(...) checked(x(...)) else plain(x)
  }
  function(...) {
    twin <- if (inherits(..1, "NativeSymbolInfo")) family_routines[[..1$name]]
    if (!is.null(twin) && holds_lifted(list(...))) {
      return(call_with(lifted_copy(twin, package_callee), list(...)[-1L]))
    }
    do.call(fn, lapply(list(...), checked), quote = TRUE, envir = parent.frame())
  }
}

# Calls `version` if an argument is lifted, or with `test = holds_lifted` a list that holds one.
when_lifted <- function(original, version, test = is_lifted) {
  force(original)
  force(version)
  force(test)
  function(...) {
    for (x in given_arguments(...)) {
      if (is_ag_tensor(x)) {
        return(call_with(version, raised(list(...))))
      }
      if (test(x)) {
        return(version(...))
      }
    }
    original(...)
  }
}

r_function <- function(name) get0(name, asNamespace("stats"), mode = "function")

# Gives each function of R that is named to `make`, for a list of versions.
versions_of <- function(names, make) lapply(stats::setNames(nm = names), function(name) make(name))

known_callees <- function() {
  known <- utils::hashtab("address")
  enter <- function(versions, wrap) {
    for (name in names(versions)) {
      original <- r_function(name)
      if (!is.null(original)) utils::sethash(known, original, wrap(original, versions[[name]]))
    }
  }
  as_it_is <- function(original, version) version
  enter(versions_of(untouched_functions, r_function), as_it_is)
  foreign <- c(".Call", ".External", ".External2", ".C", ".Fortran")
  enter(versions_of(foreign, function(name) foreign_callee(r_function(name))), as_it_is)
  enter(c(operator_versions(), calling_versions(), assigning_versions()), as_it_is)
  enter(c(asking_versions(), picking_versions(), elementwise_versions()), when_lifted)
  enter(c(ordering_versions(), matrix_versions(), model_versions()), when_lifted)
  enter(c(list_versions(), summary_versions()), function(original, version) {
    when_lifted(original, version, holds_lifted)
  })
  for (own in c(ag_jacobian, ag_hessian, ag_jvp)) {
    utils::sethash(known, own, own)
  }
  lifting$known <- known
}

# These only hold a value, or must be called from the very frame that names them.
untouched_functions <- c(
  "list", "invisible", "is.null", "is.function", "nargs", "...length", "...elt", "...names",
  "environment", "parent.frame", "sys.call", "sys.function", "sys.frame", "sys.nframe",
  "sys.parent", "sys.calls", "sys.frames", "as.environment", "pos.to.env", "Recall", "NextMethod",
  "standardGeneric", "browser", "stop", "warning", "force", "identity", "withVisible", "list2env",
  "print", "lengths", "formals"
)

# The call of the lifted method, to be evaluated in the generic's frame. NULL leaves it to R.
method_call <- function(generic, object, arguments) {
  frame <- parent.frame()
  registered <- topenv(frame, NULL)[[".__S3MethodsTable__."]] %||% emptyenv()
  caller <- parent.frame(2L)
  for (name in paste0(generic, ".", c(.class2(object), "default"))) {
    method <- get0(name, caller, mode = "function") %||% get0(name, registered, inherits = FALSE)
    if (!is.null(method)) break
  }
  if (is.null(method) || any(c("NextMethod", ".Generic") %in% all.names(body(method)))) {
    return(NULL)
  }
  is_given <- function(name) name == "..." || !eval(call("missing", as.name(name)), frame)
  given <- Filter(is_given, arguments)
  labels <- ifelse(given %in% c("...", arguments[[1L]]), "", given)
  as.call(c(callee_of(method, caller), stats::setNames(lapply(given, as.name), labels)))
}
