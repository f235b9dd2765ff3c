# Runs a model once while its layers report their calls, for summary() and plot().

# A named list of layers, functions and parameters. Containers are opened to this `depth`.
traced_members <- function(model, depth) {
  is_deep <- depth > 1
  open <- function(layer, depth, around) {
    members <- listed_members(if (is_deep) own_sublayers(layer) else layer_members(layer))
    # A layer may have a field and also be named by code.
    members <- members[inherits(layer, "ag_sequential") | !repeats_layer(members)]
    concatenated(lapply(seq_along(members), function(i) {
      member <- members[[i]]
      is_cycle <- any(vapply(around, identical, NA, member))
      inner <- if (depth > 1 && !is_cycle && is_container(member)) {
        open(member, depth - 1, c(around, list(member)))
      }
      if (length(inner) == 0L) {
        return(if (!is_cycle) members[i])
      }
      stats::setNames(inner, paste0(names(members)[[i]], "_", names(inner)))
    }))
  }
  members <- open(model, depth, list(model))
  if (any(vapply(members, is_layer, NA))) members else list(self = model)
}

repeats_layer <- function(members) vapply(members, is.environment, NA) & duplicated(members)

# A chain, or a user's layer that has others. Our other layers are shown whole.
is_container <- function(x) {
  is_layer(x) &&
    (inherits(x, "ag_sequential") ||
      !is_built_in(x) && any(vapply(listed_members(own_sublayers(x)), is_layer, NA)))
}

# Layers, functions and parameters, with lists of them opened up.
listed_members <- function(members) {
  found <- list()
  labels <- names_or_positions(members)
  for (i in seq_along(members)) {
    member <- members[[i]]
    if (is_layer(member) || is.function(member) || is_ag_tensor(member)) {
      found[[labels[[i]]]] <- member
    } else if (is.list(member)) {
      inner <- listed_members(member)
      found[sprintf("%s_%s", labels[[i]], names(inner))] <- inner
    }
  }
  found
}

is_shape <- function(input) is.null(dim(input)) && !is.list(input) && !is.factor(input)

made_up_sample <- function(shape, model) {
  first_id <- max(0, unlist(lapply(layers_within(model), .subset2, "base")))
  array(first_id, c(check_extents(shape, "input_shape"), 1L))
}

max_traced_samples <- 8L

# A list of the batch `x`, as predict() would give it to the model, and its `size`.
example_batch <- function(model, input) {
  x <- if (is_shape(input)) made_up_sample(input, model) else check_samples(input)
  if (is.list(x) || is.factor(x)) {
    x <- paired_samples(x, NULL, TRUE)$x
  }
  intake <- intake_of(model, model_placement(model))
  count <- sample_count(x)
  if (count == 0L) {
    abort("shape", "`input` has no samples.")
  }
  is_single <- !is.list(x) && length(dim_of(x)) < intake$least_rank
  size <- if (is_single) count else min(count, max_traced_samples)
  list(x = batch_of(x, 1L, size, intake$like), size = if (is_single) 1L else size)
}

# The extents of one sample's share.
shape_label <- function(x, size) {
  # A recurrent layer's state does not have its samples last.
  if (is.list(x) && identical(names(x), c("output", "state"))) {
    x <- x$output
  }
  labels <- vapply(Filter(is_ag_tensor, parts_in(x)), FUN.VALUE = "", function(part) {
    extents <- dim_of(part)
    last <- extents[[length(extents)]]
    share <- if (last %% size > 0L) last else setdiff(last / size, 1)
    format_dim(c(utils::head(extents, -1L), share))
  })
  if (length(labels) > 0L) toString(labels) else NA_character_
}

# An R6 object's methods are locked.
is_traceable <- function(x) {
  is.environment(x) && is_layer(x) && !("forward" %in% names(x) && bindingIsLocked("forward", x))
}

# Evaluates `code` in evaluation mode. Meanwhile a call of member `i` is `report(i, forward, ...)`.
# The first two of its arguments start with a dot, so that no layer's own match them.
with_reports <- function(model, members, report, code) {
  chains <- Filter(function(layer) is_kind(layer, "ag_sequential"), layers_within(model))
  calls <- integer(length(members))
  # A member that stands in several places takes them in turn.
  reporting <- function(member, forward) {
    places <- which(vapply(members, identical, NA, member))
    force(forward)
    named <- setdiff(as.character(further_arguments(member)), "...")
    reporter <- function(...) {
      given <- c(list(...), mget(named[named %in% names(match.call())], environment()))
      turn <- calls[[places[[1L]]]] <<- calls[[places[[1L]]]] + 1L
      call_with(report, c(list(places[[min(turn, length(places))]], forward), given))
    }
    # A chain passes on only the arguments that it sees a layer take.
    formals(reporter) <- c(formals(reporter), sapply(named, function(name) NULL, simplify = FALSE))
    reporter
  }
  # A function or a list has no field to replace, so its chain gets another in its place.
  stand_in <- function(link) {
    if (is.environment(link) || !any(vapply(members, identical, NA, link))) {
      link
    } else if (is.function(link)) {
      reporting(link, link)
    } else {
      replace(link, "forward", list(reporting(link, link$forward)))
    }
  }
  layers <- unique(unname(Filter(is_traceable, members)))
  changes <- c(
    lapply(layers, \(x) list(x, "forward", reporting(x, member_of(x, "forward")))),
    lapply(chains, \(x) list(x, "layers", lapply(member_of(x, "layers"), stand_in)))
  )
  preserving_seed(with_mode(model, FALSE, with_changed_fields(changes, code)))
}

# Each change is a list of an environment, a name and a value.
with_changed_fields <- function(changes, code) {
  originals <- lapply(changes, function(change) .subset2(change[[1L]], change[[2L]]))
  on.exit(for (i in seq_along(changes)) {
    home <- changes[[i]][[1L]]
    name <- changes[[i]][[2L]]
    original <- originals[[i]]
    if (is.null(original)) rm(list = name, envir = home) else assign(name, original, home)
  })
  for (change in changes) {
    assign(change[[2L]], change[[3L]], change[[1L]])
  }
  code
}
