# Groups of parameters with settings of their own. Such a setting of the optimizer is a vector, with
# a number for each group, so schedules and checkpoints need know nothing of groups.

# Any other list with an element `params` is one of parameters.
is_group <- function(x) {
  is.list(x) &&
    !is_layer(x) &&
    "params" %in% names(x) &&
    all(vapply(x[names(x) != "params"], function(value) is.null(value) || is.atomic(value), NA))
}

# NULL if `params` has none. Beside groups, anything else is a group without settings.
groups_in <- function(params) {
  if (!is.list(params) || is_layer(params)) {
    return(NULL)
  }
  if (is_group(params) && length(params) > 1L) {
    return(list(params))
  }
  if (any(vapply(params, is_group, NA))) {
    lapply(params, function(group) if (is_group(group)) group else list(params = group))
  }
}

check_share <- function(x, name) check_number(x, name, 0, 1, open = "max")

check_setting <- function(x, name) {
  switch(
    name,
    beta1 = ,
    beta2 = check_share(x, name),
    alpha = check_number(x, name, 0, 1),
    muon = check_flag(x, name),
    check_nonnegative(x, name)
  )
}

numeric_settings <- c("lr", "momentum", "alpha", "beta1", "beta2", "eps", "weight_decay")

# The optimizer's `fields`, with a vector for the rate, the decay and all else that a group sets.
with_group_settings <- function(fields, groups) {
  given <- lapply(groups, function(group) names_or_positions(group))
  own <- setdiff(unlist(given), "params")
  if (length(own) == 0L) {
    return(fields)
  }
  allowed <- intersect(c(numeric_settings, "muon"), names(fields))
  for (name in setdiff(own, allowed)) {
    abort("value", "A group cannot set `%s`. This optimizer's can set %s.", name, toString(allowed))
  }
  for (name in union(own, c("lr", "weight_decay"))) {
    fields[[name]] <- unlist(lapply(groups, function(group) {
      check_setting(group[[name]] %||% fields[[name]], name)
    }))
  }
  c(fields, list(.group_count = length(groups)))
}

# The number of each parameter's group, or NULL if they all have the same settings.
group_numbers <- function(self, parameters) {
  count <- .subset2(self, ".group_count")
  if (is.null(count)) {
    return(NULL)
  }
  groups <- groups_in(.subset2(self, "params"))
  if (length(groups) != count) {
    abort("value", "`$params` must keep its %s. Make a new optimizer.", counted(count, "group"))
  }
  keys <- lapply(groups, function(group) gradient_key(parameter_list(group[["params"]])))
  numbers <- rep(seq_along(keys), lengths(keys))
  keys <- unlist(keys)
  again <- anyDuplicated(keys)
  if (again > 0L) {
    first <- numbers[[match(keys[[again]], keys)]]
    abort("value", "Groups %d and %d hold the same parameter.", first, numbers[[again]])
  }
  numbers[match(gradient_key(parameters), keys)]
}

# A list of these settings, each with a number for each group.
settings_of_groups <- function(self, names) {
  count <- .subset2(self, ".group_count") %||% 1L
  lapply(stats::setNames(nm = names), function(name) {
    values <- .subset2(self, name)
    if (length(values) == 1L || length(values) != count) {
      return(rep(check_setting(values, name), count))
    }
    unlist(lapply(unname(values), check_setting, name))
  })
}

# What src/r/call_settings.c makes of one group, as if that were the whole optimizer.
group_step_settings <- function(self, group, reached) {
  settings <- settings_of_groups(self, intersect(numeric_settings, names(self)))
  view <- list2env(lapply(settings, `[[`, group))
  steps <- view$t <- .subset2(self, "t")
  view$.counts <- .subset2(self, ".counts")
  # After `$t` is assigned, only the first group may clear the counts of skipped steps.
  if (group > 1L && is.numeric(steps) && !isTRUE(view$.counts[1L] == steps)) {
    view$.counts <- rep(as.integer(steps), length(reached) + 1L)
  }
  .Call(C_step_settings, structure(view, class = class(self)), reached)
}

count_step <- function(self, reached) {
  .Call(C_count_step, self, reached)
  0
}

# A kernel for each group.
step_groups <- function(self, slots, gradients) {
  groups <- seq_len(.subset2(self, ".group_count"))
  own <- lapply(groups, function(group) replace(gradients, slots$groups != group, list(NULL)))
  settings <- lapply(groups, function(group) {
    at_each_run(call("group_step_settings", self, group, reached_by(own[[group]])))
  })
  guard <- overflow_guard(slots, gradients)
  for (group in groups) {
    .Call(C_update, slots$state, own[[group]], settings[[group]], guard, slots$skips)
  }
  at_each_run(call("count_step", self, reached_by(gradients)))
}
