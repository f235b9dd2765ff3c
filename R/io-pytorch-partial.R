# Loading part of a model: which pairs are made, and the report of the rest.

pair_some_as_listed <- function(slots, modules, listed, labels) {
  chosen <- if (is.character(listed)) match(listed, labels) else NA
  given <- which(!is.na(listed))
  if (!is.character(listed) || anyNA(chosen[given]) || anyDuplicated(chosen[given])) {
    abort(
      "value",
      "`modules` must hold NA, or once each the names of the file's modules: %s.",
      toString(labels, width = 200)
    )
  }
  slots <- without_repeats(slots, length(listed))
  given <- given[given <= length(slots)]
  Map(new_pair, slots[given], modules[chosen[given]])
}

# A word that all of one side has, as when the model is the file's `decoder`.
words_of_a_part <- function(words) {
  shared <- intersect(unlist(words[[1L]]), unlist(words[[2L]]))
  shared <- setdiff(shared, c(Reduce(intersect, unlist(words, FALSE)), wrapper_words))
  first_words_among(words, shared[!is_numeral(shared)])
}

pair_some_in_order <- function(slots, modules) {
  table <- pairing_table(slots, modules)
  taken <- rep(NA_integer_, length(slots))
  for (i in seq_along(slots)) {
    due <- due_modules(table, i, taken[!is.na(taken)])
    # A numbered module keeps its turn though it does not fit. Another waits for a layer that fits.
    is_wanted_later <- colSums(table$fits[-seq_len(i), due, drop = FALSE]) > 0
    is_numbered <- grepl("#", table$series[due], fixed = TRUE)
    taken[[i]] <- due[table$fits[i, due] | is_numbered | !is_wanted_later][1L]
  }
  paired <- which(!is.na(taken))
  taken <- taken[paired]
  pairs <- pairs_of(slots[paired], modules[taken], table$fits[paired, taken])
  for (i in seq_along(pairs)) {
    rivals <- setdiff(which(table$fits[paired[[i]], ]), taken)
    if (any(table$series[rivals] != table$series[taken[[i]]])) {
      pairs[[i]]$is_guess <- TRUE
    }
  }
  pairs
}

# 1 if the words of one name are among the other's, -1 if each has one of its own, else 0.
agreement_of <- function(pair) {
  words <- lapply(list(pair$slot$words, pair$module$words), function(words) {
    words[!is_numeral(words) & !words %in% wrapper_words]
  })
  if (any(lengths(words) == 0L)) {
    return(0L)
  }
  if (all(words[[1L]] %in% words[[2L]]) || all(words[[2L]] %in% words[[1L]])) 1L else -1L
}

# The pairs that are `fitting`, and a sentence for each of the `misfits`.
sorted_pairs <- function(pairs, by_name, path) {
  agreement <- vapply(pairs, agreement_of, 0L)
  if (by_name && any(agreement > 0L)) {
    pairs <- pairs[agreement >= 0L]
  }
  misfits <- lapply(pairs, function(pair) {
    misfit <- misfit_of(pair$slot, pair$module)
    if (!is.null(misfit)) sub("^a", "A", misfit_sentence(pair$slot, misfit))
  })
  if (all(lengths(misfits) > 0L)) {
    first <- c(unlist(misfits), "Name the layers as the file does, or give `modules`.")[[1L]]
    abort("value", "Architecture mismatch: nothing in \"%s\" fits the model. %s", path, first)
  }
  list(fitting = pairs[lengths(misfits) == 0L], misfits = unlist(misfits))
}

report_skipped <- function(model, modules, assigned, loads, misfits) {
  tensors <- uniquely_named(c(model_parameters(model), model_buffers(model)))
  missing <- names(tensors)[!gradient_key(tensors) %in% loaded_keys(assigned)]
  entries <- do.call(c, lapply(modules, `[[`, "entries"))
  is_used <- part_of_each(entries, "source") %in% part_of_each(loads, "source")
  unused <- unique(part_of_each(entries[!is_used], "name"))
  if (length(missing) + length(unused) == 0L) {
    return()
  }
  listing <- function(names, lead) {
    if (length(names) > 0L) {
      sprintf(lead, counted(length(names), "tensor"), toString(sprintf("`%s`", names), 400))
    }
  }
  lines <- c(
    listing(missing, "Skipped %s of the model: %s."),
    listing(unused, "Skipped %s of the file: %s."),
    utils::head(misfits, 5L)
  )
  message(structure(
    list(message = paste0(lines, "\n", collapse = ""), missing = missing, unused = unused),
    class = c("vulkgrad_message", "message", "condition")
  ))
}
