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
      levels_of(x)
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
with_stand_ins <- function(x) {
  kind <- argument_kind(x)
  if (kind == "fixed") {
    return(x)
  }
  if (kind == "list") {
    return(lapply(x, with_stand_ins))
  }
  stand_in <- with_levels_of(.Call(C_record_input, x), x)
  if (kind == "array") {
    list2env(list(was_vector = is_plain_vector(x), was_logical = is.logical(x)), stand_in)
  }
  stand_in
}

# Whether `x` stands for an R array in a recording. Like one, it takes the dtype and the device of
# the tensors that it meets.
is_fed <- function(x) !is.null(state$recorder) && is.environment(x) && .Call(C_is_fed, x)

fixed_arguments <- function(x) {
  switch(argument_kind(x), fixed = list(x), list = do.call(c, lapply(unname(x), fixed_arguments)))
}

signature_label <- function(arguments) {
  labels <- vapply(
    arguments,
    function(x) {
      switch(
        argument_kind(x),
        tensor = paste(format_dim(dim_of(x)), dtype_of(x), device_of(x)),
        array = paste(format_dim(dim(x) %||% length(x)), if (is.factor(x)) "factor" else typeof(x)),
        list = sprintf("list(%s)", signature_label(x)),
        fixed = if (is.environment(x)) class(x)[[1]] else describe(x)
      )
    },
    ""
  )
  paste(labels, collapse = ", ")
}
