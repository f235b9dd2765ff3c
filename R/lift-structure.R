# Functions that ask about a value's shape, or only move its elements.

# Runs `fn` on the codes of `parts`.
rearranged <- function(parts, fn) {
  run <- current_run()
  types <- vapply(parts[!vapply(parts, is.null, NA)], type_of, "")
  type <- if (any(types == "double")) "double" else if (all(types == "logical")) "logical"
  from_codes(fn(lapply(parts, codes_of, run)), type %||% "whole", run)
}

# Runs `fn` on the codes of its first argument.
moved <- function(fn, x, ...) {
  run <- current_run()
  as_old_as(from_codes(fn(codes_of(x, run), ...), type_of(x), run), x)
}

# For an `fn` that changes only attributes.
relabelled <- function(fn, x, ...) {
  if (!is_lifted(x)) {
    return(fn(x, ...))
  }
  like <- fn(stand_in(x), ...)
  check_lifted_class(setdiff(oldClass(like), c("ts", "mts", "dist", "AsIs", "table")))
  if (is.null(.subset2(x, "tensor"))) {
    return(moved(fn, x, ...))
  }
  out <- new_lifted(dense(x), count_of(x), attributes(like), type_of(x), .subset2(x, "recipe"))
  as_old_as(with_alike(with_fixed(out, fixed_of(x)), alike_as_in(x)), x)
}

# R's primitives dispatch on the lifted value, and would pass over such methods in silence.
check_lifted_class <- function(classes) {
  generics <- c("Ops", "Math", "Summary", "+", "-", "*", "/", "^", "[", "[[", "length", "mean", "c")
  home <- environment(lifting$run$fn %||% identity) %||% globalenv()
  for (class in classes) {
    methods <- paste0(generics, ".", class)
    is_defined <- vapply(methods, exists, NA, home) |
      methods %in% names(baseenv()[[".__S3MethodsTable__."]])
    if (any(is_defined)) {
      cannot_lift("numbers of class \"%s\" have arithmetic of their own.", class)
    }
  }
}

asking_versions <- function() {
  names <- c(
    "is.numeric", "is.double", "is.integer", "is.logical", "is.character", "is.complex", "is.list",
    "is.atomic", "is.recursive", "is.vector", "is.matrix", "is.array", "is.object", "is.pairlist",
    "is.environment", "is.call", "is.symbol", "is.language", "is.expression", "is.raw", "isS4",
    "typeof", "mode", "storage.mode", "class", "oldClass", "inherits", "attributes", "attr",
    "seq_along", "lower.tri", "upper.tri", "row", "col", "levels"
  )
  asking <- function(name) {
    fn <- r_function(name)
    function(x, ...) fn(stand_in(x), ...)
  }
  c(versions_of(names, asking), versions_of(c("length", "dim", "names", "dimnames"), r_function))
}

# A version whose data is the argument `data`, or else the first without a name. The others are
# counts and positions.
on_data <- function(how, data = "x") {
  function(name) {
    fn <- r_function(name)
    function(...) {
      values <- given_arguments(...)
      labels <- ...names() %||% character(length(values))
      at <- c(which(labels == data), which(labels == ""), 1L)[[1L]]
      others <- lapply(replace(values, at, list(NULL)), as_index)
      for (i in seq_along(others)) {
        if (eval(call("missing", as.name(paste0("..", i))))) others[i] <- formals(identity)
      }
      names(others) <- labels
      apply_to <- function(x) do.call(fn, `[<-`(others, at, list(x)))
      if (is_lifted(values[[at]])) how(apply_to, values[[at]]) else apply_to(values[[at]])
    }
  }
}

picking_versions <- function() {
  relabelling <- c(
    "drop", "unname", "unclass", "dim<-", "names<-", "dimnames<-", "rownames<-", "colnames<-",
    "as.array", "class<-", "oldClass<-", "attributes<-"
  )
  c(
    versions_of(c("rep", "rep_len", "rep.int", "length<-", "split"), on_data(moved)),
    versions_of(c("matrix", "array"), on_data(moved, "data")),
    versions_of(relabelling, on_data(relabelled)),
    list(
      t = t.ag_lifted,
      t.default = t.ag_lifted,
      aperm = function(a, ...) moved(aperm, a, ...),
      diag = lifted_diag,
      as.vector = lifted_as_vector,
      as.list = as.list.ag_lifted,
      as.integer = function(x, ...) as.integer(as_index(x)),
      as.logical = function(x, ...) relabelled(as.vector, truth_of(x)),
      `attr<-` = lifted_set_attribute,
      `storage.mode<-` = lifted_set_mode,
      `mode<-` = lifted_set_mode,
      structure = function(.Data, ...) {
        if (is_lifted(.Data)) relabelled(structure, .Data, ...) else structure(.Data, ...)
      },
      seq = lifted_seq,
      seq.int = lifted_seq
    )
  )
}

lifted_set_attribute <- function(x, which, value) {
  if (is_lifted(x)) relabelled(`attr<-`, x, which, value) else `attr<-`(x, which, value)
}

lifted_set_mode <- function(x, value) {
  relabelled(with_shape, lifted_as_vector(x, value), shape_of(x))
}

lifted_as_vector <- function(x, mode = "any") {
  switch(
    mode,
    any = relabelled(as.vector, x),
    numeric = ,
    double = relabelled(as.vector, if (type_of(x) == "logical") x + 0 else x),
    list = as.list.ag_lifted(x),
    cannot_lift("a value of mode \"%s\" has no gradient.", mode)
  )
}

lifted_as_double <- function(x, ...) {
  x <- from_tensor(x)
  if (is.character(x) && any(x %in% lifting$run$texts)) {
    cannot_lift("a number that has been text has no gradient.")
  }
  if (!holds_lifted(x)) {
    return(as.double(x, ...))
  }
  if (is.list(x) && any(lengths(x) != 1L)) {
    stop("'list' object cannot be coerced to type 'double'")
  }
  lifted_as_vector(lifted_unlist(x), "double")
}

lifted_diag <- function(x = 1, ...) {
  if (count_of(x) == 1L && ...length() == 0L && is.null(dim(x))) {
    return(diag(compiled_argument(x, "the size of diag")))
  }
  moved(diag, x, ...)
}

lifted_seq <- function(from = 1, to, by, length.out = NULL, along.with = NULL, ...) {
  if (nargs() == 1L && !missing(from) && count_of(from) > 1L) {
    return(seq_len(count_of(from)))
  }
  count <- if (is.null(along.with)) ceiling(plain(length.out %||% NA)) else count_of(along.with)
  if (missing(by)) {
    by <- if (missing(to) || missing(from)) 1 else step_across(to - from, count)
  }
  if (is.na(count)) {
    count <- as_index((to - from) / by + 1e-10) + 1
  } else if (missing(from) && !missing(to)) {
    from <- to - (count - 1) * by
  }
  from + (seq_len(count) - 1) * by
}

step_across <- function(span, count) {
  if (is.na(count)) 1 - 2 * (span < 0) else span / max(count - 1, 1)
}

# Those that also look inside lists.
list_versions <- function() {
  shown <- function(name) {
    fn <- r_function(name)
    function(...) {
      text <- call_with(fn, map_leaves(list(...), plain))
      run <- current_run()
      run$texts <- c(run$texts, if (is.character(text)) text)
      if (is.character(text) && name != "all.equal" && holds_gradient(list(...))) {
        run$keys <- c(run$keys, text)
      }
      text
    }
  }
  c(
    list(c = c.ag_lifted, identical = lifted_identical),
    list(unlist = function(x, ...) as_old_as(lifted_unlist(x, ...), x)),
    list(as.matrix = lifted_as_matrix),
    versions_of(c("cat", "message", "paste", "paste0", "sprintf", "format", "all.equal"), shown)
  )
}

lifted_unlist <- function(x, recursive = TRUE, use.names = TRUE) {
  if (is_lifted(x)) {
    return(x)
  }
  if (!recursive && any(vapply(x, is.list, NA))) {
    return(unlist(lapply(x, elements_of), FALSE, use.names))
  }
  flat <- lapply(x, function(part) if (is.list(part)) lifted_unlist(part) else part)
  rearranged(flat, function(codes) {
    nested <- vapply(x, is.list, NA)
    out <- unlist(codes, use.names = use.names)
    if (use.names && any(nested)) names(out) <- names(unlist(map_leaves(x, stand_in)))
    out
  })
}

lifted_as_matrix <- function(x, ...) {
  if (is.data.frame(x)) {
    rearranged(as.list(x), function(codes) as.matrix(with_parts(x, codes), ...))
  } else if (!is_lifted(x)) {
    as.matrix(x, ...)
  } else if (is.null(shape_of(x)[["class"]])) {
    relabelled(as.matrix, x)
  } else {
    moved(as.matrix, x)
  }
}

lifted_identical <- function(x, y, ...) {
  if (!is_lifted(x) && !is_lifted(y)) {
    cannot_lift("it compares lists of values that have a gradient.")
  }
  is_alike <- identical(typeof(stand_in(x)), typeof(stand_in(y))) &&
    count_of(x) == count_of(y) &&
    identical(shape_of(x), shape_of(y))
  is_alike && isTRUE(plain(lifted_all(list(x == y | is.na(x) & is.na(y)), FALSE)))
}

# `code` is that of the arguments, as a symbol names its row or column.
bound <- function(fn, parts, code, deparse.level) {
  if (!any(vapply(parts, is_traced, NA)) || any(vapply(parts, is.data.frame, NA))) {
    join_all <- function(parts) do.call(fn, c(parts, deparse.level = 0), quote = TRUE)
    return(join_all(with_symbol_names(parts, code, deparse.level)))
  }
  rearranged(with_symbol_names(raised(parts), code, deparse.level), function(codes) {
    do.call(fn, c(codes, deparse.level = 0))
  })
}

with_symbol_names <- function(parts, code, deparse.level) {
  labels <- names(parts) %||% character(length(parts))
  code <- as.list(code)[-1L]
  is_vector <- vapply(parts, function(x) length(dim(x)) < 2L, NA)
  named <- labels == "" & is_vector & vapply(code, is.name, NA) & deparse.level > 0
  labels[named] <- as.character(code[named])
  if (any(labels != "")) names(parts) <- labels
  parts
}

assigning_versions <- function() {
  binding <- function(name) {
    fn <- r_function(name)
    function(..., deparse.level = 1) bound(fn, list(...), substitute(list(...)), deparse.level)
  }
  c(
    versions_of(c("cbind", "rbind"), binding),
    list(`[<-` = assign_elements, `[[<-` = assign_element, as.double = lifted_as_double)
  )
}

overwritten <- function(fn, x, ..., value) {
  rearranged(list(x, value), function(codes) fn(codes[[1L]], ..., value = codes[[2L]]))
}

# A replacement function that is called by name may get its value by position.
with_last_as_value <- function(fn, x, ...) {
  parts <- list(x, ...)
  call_with(fn, c(parts[-length(parts)], list(value = parts[[length(parts)]])))
}

assign_elements <- function(x, ..., value) {
  if (missing(value)) {
    return(with_last_as_value(assign_elements, x, ...))
  }
  value <- from_tensor(value)
  if (!is_lifted(value) && !is_lifted(x) || is.environment(x) && !is_lifted(x)) {
    `[<-`(x, ..., value = lowered(value))
  } else if (is.data.frame(x)) {
    assign_in_data_frame(x, ..., value = value)
  } else if (is.list(x)) {
    `[<-`(x, ..., value = as.list.ag_lifted(value))
  } else {
    overwritten(`[<-`, x, ..., value = value)
  }
}

assign_element <- function(x, ..., value) {
  if (missing(value)) {
    with_last_as_value(assign_element, x, ...)
  } else if (is_lifted(x) || is_lifted(value) && is.atomic(x) && !is.null(x)) {
    overwritten(`[[<-`, x, ..., value = value)
  } else {
    `[[<-`(x, ..., value = value)
  }
}

assign_in_data_frame <- function(x, ..., value) {
  run <- current_run()
  is_number <- function(column) is_lifted(column) || is.numeric(column)
  before <- x
  before[] <- lapply(x, function(column) if (is_number(column)) codes_of(column, run) else column)
  after <- unclass(`[<-`(before, ..., value = codes_of(value, run)))
  for (j in seq_along(after)) {
    if (j <= length(x) && identical(after[[j]], before[[j]])) {
      after[[j]] <- x[[j]]
    } else if (j > length(x) || is_number(x[[j]]) || all(is.na(x[[j]]))) {
      after[[j]] <- from_codes(after[[j]], "double", run)
    } else {
      cannot_lift("the column `%s` is not numeric.", names(x)[[j]])
    }
  }
  `oldClass<-`(after, oldClass(x))
}
