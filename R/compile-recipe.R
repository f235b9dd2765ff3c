# A recipe tells src/r/call_replay.c how to build a value that holds a recording's tensors. It is
# list(kind, base, parts, attributes).

recipe_kinds <- list(fixed = 0L, tensor = 1L, list = 2L)

# `use` says what the function does with the value, in case no replay could build it.
recipe_of <- function(value, recorder, use) {
  if (!is.null(recorder$obstacle) || !holds_anything_new(value, recorder)) {
    return(list(recipe_kinds$fixed, value, NULL, NULL))
  }
  recipes_of <- function(values) lapply(values, recipe_of, recorder, use)
  if (is_ag_tensor(value) && is_new(value, recorder)) {
    return(tensor_recipe(value, recorder, use, recipes_of))
  }
  if (!typeof(value) %in% c("list", "logical", "integer", "double", "character", "S4")) {
    return(give_up_on_value(use))
  }
  attributes <- attributes(value)
  changing <- attributes[vapply(attributes, holds_anything_new, NA, recorder)]
  parts <- NULL
  if (is.list(value)) {
    parts <- recipes_of(`attributes<-`(value, NULL))
    value <- `attributes<-`(vector("list", length(parts)), attributes)
  }
  for (name in names(changing)) {
    attr(value, name) <- FALSE
  }
  list(recipe_kinds$list, value, parts, as.pairlist(recipes_of(changing)))
}

give_up_on_value <- function(use) give_up(paste(use, "a new function, environment or parameter"))

holds_anything_new <- function(value, recorder) {
  any(vapply(.Call(C_references_in, value), is_new, NA, recorder))
}

# Whether a function or an environment may have been made by this call.
is_new <- function(x, recorder) {
  if (is_ag_tensor(x)) {
    return(.Call(C_origin_of, x) != "outside")
  }
  home <- if (is.function(x)) environment(x) else x
  !is_known(recorder, x) && !identical(home, topenv(home, NULL)) && !identical(home, emptyenv())
}

# The fields of a tensor that are not part of its value.
tensor_internals <- c("handle", "was_vector", "was_logical")

tensor_recipe <- function(x, recorder, use, recipes_of) {
  recipe <- utils::gethash(recorder$recipes, x)
  if (!is.null(recipe)) {
    return(recipe)
  }
  if (is_parameter(x) || .Call(C_is_empty, x)) {
    return(give_up_on_value(use))
  }
  # A tensor may be its own field.
  recipe <- list(recipe_kinds$tensor, .Call(C_record_result, x), NULL, NULL)
  utils::sethash(recorder$recipes, x, recipe)
  fields <- fields_of(x, tensor_internals)
  attributes <- attributes(x)
  if (identical(attributes$class, "ag_tensor")) {
    attributes$class <- NULL
  }
  recipe[3:4] <- list(as.pairlist(recipes_of(fields)), as.pairlist(recipes_of(attributes)))
  utils::sethash(recorder$recipes, x, recipe)
}
