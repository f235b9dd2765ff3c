# Which of a file's modules goes into which of a model's slots. The result is a list of pairs, each
# with its `slot`, its `module` and whether it `is_guess`.

new_pair <- function(slot, module, is_guess = FALSE) {
  list(slot = slot, module = module, is_guess = is_guess)
}

pair_as_listed <- function(slots, modules, listed, strict) {
  labels <- vapply(modules, `[[`, "", "name")
  if (!strict) {
    return(pair_some_as_listed(slots, modules, listed, labels))
  }
  chosen <- if (is.character(listed)) match(listed, labels) else NA
  is_complete <- !anyNA(chosen) && all(held_by(modules) %in% held_by(modules[chosen]))
  if (!is_complete || anyDuplicated(chosen)) {
    abort(
      "value",
      "`modules` must name each of the file's modules once: %s.",
      toString(labels, width = 200)
    )
  }
  slots <- without_repeats(slots, length(chosen))
  paired <- seq_len(min(length(slots), length(chosen)))
  Map(new_pair, slots[paired], modules[chosen[paired]])
}

held_by <- function(items) unlist(lapply(items, `[[`, "holds"), use.names = FALSE)

# Leaves out slots or modules whose tensors others hold too, the last first, until `count` remain.
without_repeats <- function(items, count = 0L) {
  if (!anyDuplicated(held_by(items))) {
    return(items)
  }
  for (i in rev(seq_along(items))) {
    if (length(items) > count && all(items[[i]]$holds %in% held_by(items[-i]))) {
      items <- items[-i]
    }
  }
  items
}

# Splits both sides into groups by what their names have in common, and those again, until names
# tell no more. If the load is `strict`, a name makes a group only if both sides have as many of it.
pair_by_name <- function(slots, modules, strict) {
  if (length(slots) == 0L || length(modules) == 0L) {
    return(list())
  }
  words <- lapply(list(slots, modules), lapply, `[[`, "words")
  ways <- c(whole_names, first_shared_words, if (!strict) words_of_a_part, numerals_as_names)
  for (keys_of in ways) {
    keys <- keys_of(words)
    usable <- Filter(x = intersect(keys[[1L]], keys[[2L]]), function(key) {
      !strict || are_as_many(slots[keys[[1L]] == key], modules[keys[[2L]] == key])
    })
    keys <- lapply(keys, function(side) replace(side, !side %in% usable, ""))
    groups <- unique(unlist(keys))
    if (length(groups) > 1L) {
      return(do.call(c, lapply(groups, function(key) {
        pair_by_name(slots[keys[[1L]] == key], modules[keys[[2L]] == key], strict)
      })))
    }
  }
  pair <- if (strict) pair_in_order else pair_some_in_order
  pair(without_repeats(slots, length(modules)), without_repeats(modules, length(slots)))
}

are_as_many <- function(slots, modules) {
  length(without_repeats(slots, length(modules))) == length(without_repeats(modules, length(slots)))
}

# What torch.compile(), DataParallel, Lightning and their like put into a module's name.
wrapper_words <- c(
  "_orig_mod",
  "module",
  "model",
  "_fsdp_wrapped_module",
  "_checkpoint_wrapped_module"
)

is_numeral <- function(words) grepl("^[0-9]+$", words)

# These three take the words of each name on both sides, and give a key for each name.
whole_names <- function(words) {
  lapply(words, vapply, FUN.VALUE = "", function(name) {
    paste(name[!is_numeral(name) & !name %in% wrapper_words], collapse = ".")
  })
}

first_shared_words <- function(words) {
  telling <- lapply(words, function(side) setdiff(unlist(side), Reduce(intersect, side)))
  shared <- intersect(telling[[1L]], telling[[2L]])
  first_words_among(words, shared[!is_numeral(shared)])
}

# A list's names may be numerals. They are the file's only if all of them agree, since a list that
# is named from 1 shares most of them with one that is numbered from 0.
numerals_as_names <- function(words) {
  keys <- first_words_among(words, Filter(is_numeral, unlist(words)))
  if (setequal(keys[[1L]], keys[[2L]])) keys else first_words_among(words, NULL)
}

first_words_among <- function(words, wanted) {
  lapply(words, vapply, function(name) c(name[name %in% wanted], "")[[1L]], "")
}

without_numbers <- function(names) gsub("[0-9]+", "#", names)

pair_in_order <- function(slots, modules) {
  table <- pairing_table(slots, modules)
  taken <- integer()
  for (i in seq_len(min(length(slots), length(modules)))) {
    # Where none fits, the first, for the error to name.
    taken[[i]] <- c(due_modules(table, i, taken), setdiff(seq_along(modules), taken))[[1L]]
  }
  pairs_of(slots[seq_along(taken)], modules[taken], table$fits[seq_along(taken), taken])
}

pairs_of <- function(slots, modules, fits) {
  fits <- matrix(fits, length(slots))
  Map(new_pair, slots, modules, are_guesses(slots, modules, fits & t(fits)))
}

pairing_table <- function(slots, modules) {
  by_form <- function(test) table_by_form(slots, modules, test)
  fits <- by_form(function(slot, module) is.null(misfit_of(slot, module)))
  list(
    fits = fits,
    of_kind = fits | by_form(\(slot, module) inherits(slot$layer, kinds_of_module(module$entries))),
    # A PReLU's slopes would also fit a norm.
    lacks_shift = by_form(function(slot, module) {
      inherits(slot$layer, scaling_kinds) && length(module$entries) < length(slot$tensors)
    }),
    words = lapply(modules, `[[`, "words"),
    series = without_numbers(vapply(modules, `[[`, "", "name"))
  )
}

# The modules that slot `i` may take, the likeliest first.
due_modules <- function(table, i, taken) {
  due <- setdiff(which(table$of_kind[i, ]), taken)
  # Numbers give an order, which a shape does not overrule.
  due <- due[!duplicated(table$series[due])]
  previous <- table$words[utils::tail(taken[table$of_kind[i, taken]], 1L)]
  nearness <- vapply(table$words[due], FUN.VALUE = 0L, function(words) {
    if (length(previous) > 0L) first_difference(words, previous[[1L]]) else 0L
  })
  due[order(!table$fits[i, due], table$lacks_shift[i, due], -nearness)]
}

# A matrix of `test(slot, module)`, which is asked once for each pair of forms.
table_by_form <- function(slots, modules, test) {
  forms <- lapply(list(slots, modules), vapply, `[[`, "", "form")
  first <- lapply(forms, function(side) match(side, side))
  answers <- matrix(NA, length(slots), length(modules))
  for (i in unique(first[[1L]])) {
    for (j in unique(first[[2L]])) {
      answers[i, j] <- test(slots[[i]], modules[[j]])
    }
  }
  answers[first[[1L]], first[[2L]], drop = FALSE]
}

first_difference <- function(a, b) {
  both <- seq_len(min(length(a), length(b)))
  c(which(a[both] != b[both]), length(both) + 1L)[[1L]]
}

# Pairs that could swap their modules are guesses, unless both sides give them an order.
are_guesses <- function(slots, modules, can_swap) {
  guesses <- vapply(seq_along(slots), function(i) is_renumbered(slots[[i]], modules[[i]]), NA)
  for (i in seq_along(slots)) {
    j <- which(can_swap[i, ] & seq_along(slots) > i)[1L]
    if (!is.na(j) && !is_settled(slots[c(i, j)], modules[c(i, j)])) {
      guesses <- guesses | can_swap[i, ]
    }
  }
  guesses
}

is_settled <- function(slots, modules) {
  if (identical(modules[[1L]]$holds, modules[[2L]]$holds)) {
    return(TRUE)
  }
  words <- lapply(modules, `[[`, "words")
  stems <- without_numbers(vapply(words, `[`, "", first_difference(words[[1L]], words[[2L]])))
  parting <- first_difference(slots[[1L]]$path, slots[[2L]]$path)
  isTRUE(stems[[1L]] == stems[[2L]] && slots[[1L]]$is_ordered[parting])
}

# As when names have paired `fc1` and `fc2`, which leaves the model's `fc3` with the file's `fc0`.
is_renumbered <- function(slot, module) {
  last <- c(utils::tail(slot$words, 1L), utils::tail(module$words, 1L))
  length(last) == 2L &&
    !any(is_numeral(last)) &&
    last[[1L]] != last[[2L]] &&
    without_numbers(last[[1L]]) == without_numbers(last[[2L]])
}
