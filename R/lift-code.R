# Makes the copy of a function that runs on lifted values. The copy has the same enclosure, so its
# variables and `<<-` are the original's. What differs is that `f(x)` becomes `user_callee(f)(x)`,
# and that conditions and indices are read with plain(). Our functions are put into the code as
# values, so no name can hide them or be hidden by them.

# Starts each copy. It also keeps R's compiler away, which takes longer than the copy will run.
copy_mark <- call("if", FALSE, call("browser"))

is_copy <- function(fn) {
  code <- body(fn)
  is.call(code) && length(code) == 3L && identical(code[[2L]], copy_mark)
}

# `find` is user_callee() or package_callee().
lifted_copy <- function(fn, find) {
  key <- list(formals(fn), body(fn), identical(find, user_callee))
  if (is.null(lifting$code) || utils::numhash(lifting$code) > most_kept_copies) {
    lifting$code <- utils::hashtab()
  }
  code <- utils::gethash(lifting$code, key) %||%
    utils::sethash(lifting$code, key, rewritten_function(formals(fn), body(fn), find))
  eval(`[[<-`(code, 1L, `function`), environment(fn))
}

most_kept_copies <- 500L

rewritten_function <- function(arguments, body, find) {
  context <- list(find = find, arguments = names(arguments), stored = stored_names(body))
  defaults <- as.pairlist(rewritten_all(as.list(arguments), context))
  code <- rewritten(body, context)
  kept <- if (length(context$stored) > 0L) kept_paths(names(arguments), body)
  if (length(kept) > 0L) {
    code <- call("{", as.call(list(note_kept, kept)), code)
  }
  call("function", defaults, call("{", copy_mark, code), NULL)
}

rewritten_all <- function(parts, context, wrapper = NULL) {
  for (i in seq_along(parts)) {
    if (is.call(parts[[i]])) {
      parts[i] <- list(rewritten(parts[[i]], context))
    }
    if (!is.null(wrapper) && is.language(parts[[i]]) && !is_left_open(parts[i])) {
      parts[[i]] <- as.call(list(wrapper, parts[[i]]))
    }
  }
  parts
}

is_left_open <- function(boxed) is.name(boxed[[1L]]) && as.character(boxed[[1L]]) %in% c("", "...")

rewritten <- function(code, context) {
  if (!is.call(code)) {
    return(code)
  }
  head <- code[[1L]]
  parts <- as.list(code)[-1L]
  with_first <- function(wrapper, at = 1L) {
    wrapped <- seq_along(parts) %in% at
    parts[wrapped] <- rewritten_all(parts[wrapped], context, wrapper)
    parts[!wrapped] <- rewritten_all(parts[!wrapped], context)
    as.call(c(head, parts))
  }
  switch(
    if (is.name(head)) as.character(head) else "a value",
    "~" = , quote = , bquote = , substitute = , expression = , alist = , missing = , "::" = ,
    ":::" = code,
    "{" = , "(" = , "repeat" = , "return" = , "break" = , "next" = , on.exit = , "$" = ,
    "@" = with_first(NULL),
    "if" = , "while" = , switch = with_first(plain),
    "&&" = , "||" = with_first(plain, 1:2),
    "for" = with_first(elements_of, 2L),
    "[" = , "[[" = rewritten_subscript(code, context),
    "function" = rewritten_function(code[[2L]], code[[3L]], context$find),
    "<-" = , "=" = , "<<-" = rewritten_assignment(head, code[[2L]], code[[3L]], context),
    forceAndCall = rewritten(as.call(parts[-1L]), context),
    UseMethod = rewritten_dispatch(code, context),
    .Internal = rewritten_internal(code, context),
    identical = , all.equal = , "==" = , "!=" = rewritten_comparison(code, context),
    exists = , get = , get0 = rewritten_lookup(code, context),
    rewritten_call(code, context)
  )
}

rewritten_call <- function(code, context) {
  as.call(c(callee_code(code[[1L]], context), rewritten_all(as.list(code)[-1L], context)))
}

callee_code <- function(head, context) {
  as.call(list(context$find, if (is.name(head)) as.character(head) else rewritten(head, context)))
}

rewritten_subscript <- function(code, context, is_target = FALSE) {
  parts <- as.list(code)
  is_field <- as.character(code[[1L]]) %in% c("$", "@")
  indices <- if (is_field) parts[-(1:2)] else rewritten_all(parts[-(1:2)], context, as_index)
  object <- (if (is_target) rewritten_target else rewritten)(code[[2L]], context)
  if (!is_target && identical(code[[1L]], quote(`[`))) {
    object <- as.call(list(subscriptable, object, call("quote", code)))
  }
  as.call(c(parts[1L], list(object), indices))
}

rewritten_target <- function(code, context) {
  if (is_subscript(code)) rewritten_subscript(code, context, TRUE) else rewritten(code, context)
}

is_subscript <- function(code) {
  is.call(code) && is.name(code[[1L]]) && as.character(code[[1L]]) %in% c("[", "[[", "$", "@")
}

is_subscript_chain <- function(code) {
  !is.call(code) || (is_subscript(code) && is_subscript_chain(code[[2L]]))
}

# R dispatches an assignment on its target alone. So a lifted value takes the long way, through the
# replacement functions, and any other is assigned in place as it was written.
rewritten_assignment <- function(arrow, target, value, context) {
  value <- rewritten(value, context)
  if (identical(arrow, quote(`<<-`))) {
    value <- as.call(list(note_outside, value, all.vars(target)[1L]))
  }
  if (!is.call(target)) {
    return(as.call(list(arrow, target, value)))
  }
  held <- quote(.assigned_value)
  assignment <- spelled_out(arrow, target, held, context)
  if (is_subscript_chain(target)) {
    in_place <- as.call(list(arrow, rewritten_target(target, context), held))
    assignment <- call("if", as.call(list(is_traced, held)), assignment, in_place)
  }
  call("{", call("<-", held, value), assignment, as.call(list(invisible, held)))
}

spelled_out <- function(arrow, target, value, context) {
  if (!is.call(target)) {
    return(as.call(list(arrow, target, value)))
  }
  setter <- target[[1L]]
  if (is.call(setter)) {
    setter[[3L]] <- as.name(paste0(setter[[3L]], "<-"))
  } else {
    setter <- as.name(paste0(setter, "<-"))
  }
  parts <- as.list(rewritten_target(target, context))[-1L]
  changed <- as.call(c(callee_code(setter, context), parts, list(value = value)))
  spelled_out(arrow, target[[2L]], changed, context)
}

# R would dispatch on the class of a lifted value, and to a method that is not lifted.
rewritten_dispatch <- function(code, context) {
  arguments <- context$arguments
  if (length(arguments) == 0L) {
    return(code)
  }
  first <- as.name(if (arguments[[1L]] == "...") "..1" else arguments[[1L]])
  subject <- if (length(code) > 2L) rewritten(code[[3L]], context) else first
  object <- as.call(list(stand_in, subject))
  found <- as.call(list(method_call, code[[2L]], object, arguments))
  call(
    "if",
    call("is.null", call("<-", quote(.method_call), found)),
    call("UseMethod", code[[2L]], object),
    quote(return(eval(.method_call)))
  )
}

# The call into R's own C code stays as it is, but for a check of each argument.
rewritten_internal <- function(code, context) {
  inner <- code[[2L]]
  check <- function(x) compiled_argument(x, as.character(inner[[1L]]))
  code[[2L]] <- as.call(c(inner[[1L]], rewritten_all(as.list(inner)[-1L], context, check)))
  if (!"..." %in% all.names(inner)) {
    return(code)
  }
  call("{", as.call(list(lapply, quote(list(...)), check)), code)
}

# Undoes the rewriting, for messages.
unrewritten <- function(code) {
  if (!is.call(code)) {
    return(code)
  }
  head <- code[[1L]]
  if (identical(head, subscriptable) || identical(head, cache_aware)) {
    return(unrewritten(code[[2L]]))
  }
  if (is.function(head) && length(code) == 2L) {
    is_named <- is.character(code[[2L]])
    return(if (is_named) as.name(code[[2L]]) else unrewritten(code[[2L]]))
  }
  if (length(code) == 3L && identical(code[[2L]], copy_mark)) {
    return(unrewritten(code[[3L]]))
  }
  parts <- as.list(code)
  nested <- vapply(parts, is.call, NA)
  parts[nested] <- lapply(parts[nested], unrewritten)
  as.call(parts)
}
