# The two walks of ag_grad(). Each gives a gradient or NULL for each input, and spares the tape.

fused_gradients <- function(tape, output, inputs, seed) {
  started <- .Call(C_start_grad, tape, output, inputs, seed)
  walk <- started[[1L]]
  entries <- walk[[1L]]
  gradients <- walk[[2L]]
  found <- vector("list", length(inputs))
  for (i in rev(which(lengths(entries) > 0L))) {
    entry <- entries[[i]]
    input <- started[[2L]][[i]]
    if (input > 0L) {
      found[[input]] <- added(found[[input]], prim_convert(gradients[[i]]))
    }
    if (!is.environment(entry)) {
      needs <- entry[[3L]]
      results <- if (any(needs > 0L)) entry[[1L]]$fused(gradients[[i]], entry[[2L]], needs)
      .Call(C_propagate, walk, i, results, TRUE)
    }
  }
  found
}

added <- function(total, term) if (is.null(total)) term else ag_add(total, term)

# `tape` must be the current one.
recorded_gradients <- function(tape, output, inputs, seed) {
  started <- .Call(C_start_grad, tape, output, inputs, NULL)
  entries <- started[[1L]][[1L]]
  spent <- started[[1L]][[3L]]
  gradients <- parts <- links <- vector("list", length(entries))
  gradients[[length(entries)]] <- seed
  found <- vector("list", length(inputs))
  for (i in rev(which(lengths(entries) > 0L))) {
    g <- gradients[[i]]
    if (!is.null(parts[[i]])) {
      g <- added(g, assemble(unchained(parts[[i]]), links[[i]]$dim, links[[i]]$placement))
    }
    gradients[i] <- parts[i] <- list(NULL)
    input <- started[[2L]][[i]]
    if (input > 0L) {
      found[[input]] <- added(found[[input]], g)
    }
    entry <- entries[[i]]
    if (is.environment(entry) || all(entry[[3L]] == 0L)) {
      next
    }
    results <- entry[[1L]]$rule(g, .Call(C_relink, tape, entry[[2L]]), entry[[3L]])
    for (j in which(entry[[3L]] > 0L)) {
      link <- .Call(C_link, entry, j)
      to <- link$position - spent
      if (is.list(results[[j]])) {
        parts[[to]] <- list(results[[j]], parts[[to]])
        links[[to]] <- link
      } else {
        gradients[[to]] <- added(gradients[[to]], fitted_to(results[[j]], link))
      }
    }
  }
  found
}

# Parts wait in a chain of pairs, since a list that grew would be copied for each.
unchained <- function(chain) {
  items <- list()
  while (!is.null(chain)) {
    items[[length(items) + 1L]] <- chain[[1L]]
    chain <- chain[[2L]]
  }
  items
}

fitted_to <- function(g, link) {
  fits <- identical(dim_of(g), link$dim) && identical(placement_of(g), link$placement)
  if (fits) g else sum_to(g, link$dim, link$placement)
}

# The rule of a fused op that `twin` also computes, from the same inputs, in plainer ops.
through_twin <- function(inputs, g, needs, twin) {
  # Copies keep apart inputs that are one tensor, or of which one was computed from another.
  copies <- lapply(unname(inputs), convert, device_of(g), dtype_of(g))
  out <- do.call(twin, copies)
  found <- vector("list", length(needs))
  found[needs > 0L] <- recorded_gradients(
    state$tape,
    out,
    copies[needs > 0L],
    sum_to(g, dim_of(out), placement_of(out))
  )
  found
}
