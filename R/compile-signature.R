# Sorts a call's arguments into inputs and signature. src/r/guards.c reads the patterns.

argument_kind <- function(x) {
  if (is_ag_tensor(x)) {
    return(if (is.null(gradient_cell(x))) "tensor" else "fixed")
  }
  if (is.list(x)) {
    return(if (is.object(x) || is.array(x) || is.pairlist(x)) "fixed" else "list")
  }
  if (is_input_array(x)) "array" else "fixed"
}

is_input_array <- function(x) {
  if (is.numeric(x)) {
    is.array(x) || length(x) > 1L
  } else {
    is.factor(x) || (is.logical(x) && is.array(x))
  }
}

pattern_of <- function(x) {
  switch(
    argument_kind(x),
    fixed = list(0L, x),
    tensor = list(
      1L,
      c(match(device_of(x), c("cpu", "gpu")), match(dtype_of(x), all_dtypes)) - 1L,
      dim_of(x),
      levels_of(x),
      oldClass(x)
    ),
    array = list(
      2L,
      vector(typeof(x)),
      length(x),
      attr(x, "dim", TRUE),
      attr(x, "levels", TRUE),
      oldClass(x)
    ),
    list = list(3L, names(x), lapply(unname(x), pattern_of))
  )
}

# What the function sees while it is recorded.
with_stand_ins <- function(x, recorder) {
  kind <- argument_kind(x)
  if (kind == "fixed") {
    return(x)
  }
  if (kind == "list") {
    recorder$has_attributes <- isTRUE(recorder$has_attributes) || length(own_attributes(x)) > 0L
    return(`attributes<-`(lapply(x, with_stand_ins, recorder), attributes(x)))
  }
  stand_in <- .Call(C_record_input, x)
  if (kind == "array") {
    list2env(list(was_vector = is_plain_vector(x), was_logical = is.logical(x)), stand_in)
    with_levels_of(stand_in, x)
  } else {
    list2env(fields_of(x, c(tensor_internals, "dimnames")), stand_in)
    oldClass(stand_in) <- oldClass(x)
    recorder$stand_ins[[length(recorder$stand_ins) + 1L]] <- list(stand_in, x)
  }
  for (name in names(own_attributes(x))) {
    attr(stand_in, name) <- attr(x, name, TRUE)
    recorder$has_attributes <- TRUE
  }
  stand_in
}

fields_of <- function(tensor, left_out) {
  fields <- .Call(C_settled_values, tensor)
  fields[!names(fields) %in% left_out]
}

own_attributes <- function(x) {
  all <- attributes(x)
  all[!names(all) %in% c("dim", "dimnames", "names", "levels", "class", "tsp")]
}

# Passes on to the arguments what the function did to their stand-ins.
settle_stand_ins <- function(recorder) {
  if (!.Call(C_settle_arguments)) {
    give_up("it changes `$requires_grad`")
  }
  for (pair in recorder$stand_ins) {
    if (!is.null(recorder$obstacle) || is_parameter(pair[[1L]])) {
      give_up("it makes an argument a parameter")
      list2env(fields_of(pair[[1L]], "handle"), pair[[2L]])
    }
  }
  if (isTRUE(recorder$has_attributes) && any(c("attr", "attributes") %in% recorder$mentioned)) {
    give_up("it may read the attributes of an argument")
  }
}

has_array_input <- function(x) {
  switch(argument_kind(x), array = TRUE, list = any(vapply(x, has_array_input, NA)), FALSE)
}

# Whether `x` stands for an R array in a recording. Like one, it takes the dtype and the device of
# the tensors that it meets.
is_fed <- function(x) !is.null(state$recorder) && is.environment(x) && .Call(C_is_fed, x)

fixed_arguments <- function(x) {
  switch(argument_kind(x), fixed = list(x), list = do.call(c, lapply(unname(x), fixed_arguments)))
}

pattern_label <- function(pattern) {
  switch(
    pattern[[1L]] + 1L,
    if (is.environment(pattern[[2L]])) class(pattern[[2L]])[[1L]] else describe(pattern[[2L]]),
    paste(
      format_dim(pattern[[3L]]),
      all_dtypes[[pattern[[2L]][[2L]] + 1L]],
      c("cpu", "gpu")[[pattern[[2L]][[1L]] + 1L]]
    ),
    paste(
      format_dim(pattern[[4L]] %||% pattern[[3L]]),
      if ("factor" %in% pattern[[6L]]) "factor" else typeof(pattern[[2L]])
    ),
    sprintf("list(%s)", signature_label(pattern))
  )
}

signature_label <- function(signature) toString(vapply(signature[[3L]], pattern_label, ""))
