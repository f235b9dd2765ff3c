# A lifted value stands for an R vector or array. It is an environment, which R's compiled code
# refuses and so cannot misread. It has:
# - `count`, and `shape`: the attributes of the R value, or NULL.
# - `type`: "double", or "logical" or "whole" for what has no gradient.
# - `tensor`, of any extents, with the elements in order; or `codes` that say where each element is
#   among the `sources` of a `run`; or both. R's own functions move codes about, which gives R's
#   rules for free, and records nothing until the elements are used.
# - `born`: the number of the lifted call that made it.
# - `recipe`, if an elementwise function made it. See R/lift-elementwise.R.
# - `fixed`, if the data alone settles some elements. See R/lift-fixed.R.
# - `alike`, if neither codes nor a recipe say how it was made. See R/lift-alike.R.

new_lifted <- function(tensor, count, shape = NULL, type = "double", recipe = NULL) {
  force(tensor)
  force(count)
  force(shape)
  force(type)
  force(recipe)
  born <- lifting$calls # nolint: object_usage_linter. The frame is the value.
  codes <- run <- fixed <- NULL # nolint: object_usage_linter. The frame is the value.
  `oldClass<-`(environment(), "ag_lifted")
}

is_lifted <- function(x) is.environment(x) && inherits(x, "ag_lifted")

is_traced <- function(x) is.environment(x) && inherits(x, c("ag_lifted", "ag_tensor"))

holds_lifted <- function(x) {
  if (typeof(x) != "list") {
    return(is_lifted(x))
  }
  for (part in unclass(x)) {
    if (is.recursive(part) && holds_lifted(part)) {
      return(TRUE)
    }
  }
  FALSE
}

type_of <- function(x) {
  if (is_lifted(x)) .subset2(x, "type") else if (is.logical(x)) "logical" else "whole"
}

is_discrete <- function(x) type_of(x) != "double"

count_of <- function(x) if (is_lifted(x)) .subset2(x, "count") else length(x)

shape_of <- function(x) if (is_lifted(x)) .subset2(x, "shape") else attributes(x)

with_shape <- function(x, shape) if (length(shape) == 0L) x else `attributes<-`(x, shape)

# `like` is an R value with as many elements.
lifted_like <- function(tensor, like, type = "double") {
  new_lifted(tensor, length(like), attributes(like), type)
}

lifted_array <- function(tensor, extents, labels = NULL) {
  has_labels <- !all(vapply(labels, is.null, NA))
  shape <- c(list(dim = as.integer(extents)), if (has_labels) list(dimnames = labels))
  new_lifted(tensor, length(tensor), shape)
}

lifted_vector <- function(tensor, labels = NULL, type = "double") {
  new_lifted(tensor, length(tensor), if (!is.null(labels)) list(names = labels), type)
}

from_tensor <- function(x) {
  if (!is_ag_tensor(x)) {
    return(x)
  }
  shape <- r_shape_of(x)
  if (dtype_of(x) != "i32") {
    type <- if (is_mask(x)) "logical" else "double"
    return(new_lifted(x, length(x), if (length(shape) > 0L) shape, type))
  }
  factor <- if (!is.null(levels_of(x))) list(levels = levels_of(x), class = "factor")
  with_shape(as.integer(decided(x)), c(shape, factor))
}

# An R value of the same type and shape, whose elements mean nothing.
stand_in <- function(x) {
  if (!is_lifted(x)) {
    return(x)
  }
  count <- count_of(x)
  elements <- if (type_of(x) == "logical") logical(count) else as.double(seq_len(count))
  with_shape(elements, shape_of(x))
}

# The R value, for a choice that depends on it.
plain <- function(x) {
  if (!is_traced(x)) {
    return(x)
  }
  x <- from_tensor(x)
  if (!is_lifted(x)) {
    return(x)
  }
  values <- as.vector(decided(dense(x)), if (type_of(x) == "logical") "logical" else "double")
  with_shape(values, shape_of(x))
}

as_index <- function(x) {
  if (missing(x)) {
    return(TRUE)
  }
  if (is.character(x)) {
    check_not_key(x)
  }
  if (is_lifted(x)) plain(if (is_discrete(x)) x else lifted_math("trunc", x)) else x
}

elements_of <- function(x) if (is_lifted(x)) as.list.ag_lifted(x) else x

# A code is the number of a source times this, plus a position in it. The code 0 is a zero.
source_span <- 2^31

# The codes of a lifted or plain value, with its attributes.
codes_of <- function(x, run = lifting$run) {
  if (is_lifted(x) && identical(.subset2(x, "run"), run)) {
    return(.subset2(x, "codes"))
  }
  if (is.null(x)) {
    return(NULL)
  }
  if (!is_lifted(x) && !is.numeric(unclass(x)) && !is.logical(x)) {
    cannot_lift("it mixes numbers that have a gradient with %s.", describe(x))
  }
  count <- count_of(x)
  start <- add_source(run, if (is_lifted(x)) x else unclass(x)) * source_span
  codes <- with_shape(if (count > 0L) (start + 1):(start + count) else numeric(), shape_of(x))
  if (is_lifted(x)) {
    assign("codes", codes, x)
    assign("run", run, x)
  }
  codes
}

add_source <- function(run, origin) {
  source <- if (is_lifted(origin)) dense(origin) else origin
  # With one reference to a list, it grows in place.
  sources <- run$sources
  origins <- run$origins %||% list()
  run$sources <- run$origins <- NULL
  origins[[length(sources) + 1L]] <- origin
  run$origins <- origins
  sources[[length(sources) + 1L]] <- source
  run$sources <- sources
  length(sources)
}

# The value that has these codes. It is plain if it holds only constants.
from_codes <- function(codes, type, run) {
  if (is.list(codes)) {
    return(map_leaves(codes, function(part) from_codes(part, type, run)))
  }
  if (is.null(codes)) {
    return(NULL)
  }
  if (!picks_tensor(codes, run)) {
    values <- constants_at(as.double(codes), run)
    return(with_shape(if (type == "logical") as.logical(values) else values, attributes(codes)))
  }
  x <- new_lifted(NULL, length(codes), attributes(codes), type)
  assign("codes", codes, x)
  assign("run", run, x)
  delayedAssign("fixed", fixed_at_codes(codes, run), assign.env = x)
  x
}

source_numbers <- function(codes) {
  numbers <- floor(codes / source_span)
  if (anyNA(numbers)) replace(numbers, is.na(numbers), 0) else numbers
}

picks_tensor <- function(codes, run) {
  codes <- as.double(codes)
  # In a loop that fills a vector, the latest source settles it.
  latest <- floor(max(codes, 0, na.rm = TRUE) / source_span)
  latest > 0 &&
    (is.environment(run$sources[[latest]]) ||
      any(vapply(run$sources[unique(source_numbers(codes))], is.environment, NA)))
}

constants_at <- function(codes, run) {
  numbers <- source_numbers(codes)
  for (number in unique(numbers[numbers > 0])) {
    here <- numbers == number
    codes[here] <- run$sources[[number]][codes[here] - number * source_span]
  }
  codes
}

# A tensor with the elements of a lifted value in order.
dense <- function(x) {
  .subset2(x, "tensor") %||%
    assign("tensor", assembled(as.double(.subset2(x, "codes")), .subset2(x, "run")), x)
}

assembled <- function(codes, run) {
  numbers <- source_numbers(codes)
  from_source <- function(codes) {
    number <- floor(codes[[1L]] / source_span)
    picked(run$sources[[number]], as.integer(codes - number * source_span))
  }
  if (all(numbers == numbers[[1L]])) {
    return(from_source(codes))
  }
  used <- unique(numbers[numbers > 0])
  group <- match(numbers, used[vapply(run$sources[used], is.environment, NA)])
  parts <- lapply(unname(split(codes, group)), function(codes) as_extents(from_source(codes)))
  if (anyNA(group)) {
    parts <- c(parts, placed_like(constants_at(codes[is.na(group)], run), parts[[1L]], "x"))
  }
  picked(join(parts, 1L), order(order(group)))
}

picked <- function(tensor, positions) {
  if (length(positions) == length(tensor) && is_run(positions)) {
    tensor
  } else {
    select_elements(tensor, positions)
  }
}

as_extents <- function(tensor, extents = c(length(tensor), 1L)) {
  if (identical(dim_of(tensor), as.integer(extents))) tensor else reshape(tensor, extents)
}

tensor_extents <- function(x) {
  extents <- shape_of(x)[["dim"]]
  if (length(extents) %in% 2:6) unname(extents) else c(count_of(x), 1L)
}

# An operand of a tensor op. A constant that already has the extents is not copied.
shaped <- function(x, extents = tensor_extents(x)) {
  if (is_lifted(x)) {
    return(as_extents(dense(x), extents))
  }
  if (is.data.frame(x) || isS4(x)) {
    x <- as.matrix(x)
  }
  if (is.factor(x) || !is.numeric(unclass(x)) && !is.logical(x)) {
    stop("non-numeric argument to a mathematical function")
  }
  fits <- identical(dim(x) %||% c(length(x), 1L), as.integer(extents))
  if (fits && !is.object(x)) x else array(as.double(x), extents)
}

one_column <- function(x) shaped(x, c(count_of(x), 1L))
