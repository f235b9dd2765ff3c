# Turns R's kinds of index into checked positions.

# The indices, with NULL for each that was left out.
given_indices <- function(...) {
  indices <- vector("list", ...length())
  for (i in seq_along(indices)) {
    left_out <- eval(call("missing", as.name(paste0("..", i))))
    if (!left_out) indices[[i]] <- ...elt(i) %||% integer()
  }
  indices
}

# For each index: NULL for everything, or positions that are known to be in range.
selection_of <- function(x, indices) {
  extents <- dim_of(x)
  if (length(indices) == 1L && !is.null(indices[[1]])) {
    index <- indices[[1]]
    if (is_ag_tensor(index) && is_index_matrix(index, extents)) {
      return(list(prim_element_positions(index, x)))
    }
    return(list(positions_of(linear_index(index, extents), x, length(x), NULL)))
  }
  if (length(indices) <= 1L) {
    return(vector("list", length(extents)))
  }
  if (length(indices) != length(extents)) {
    abort(
      "index",
      "A %s tensor takes %d indices, or one, not %d.",
      format_dim(extents),
      length(extents),
      length(indices)
    )
  }
  lapply(seq_along(extents), function(axis) {
    if (!is.null(indices[[axis]])) {
      positions_of(indices[[axis]], x, extents[[axis]], dimnames(x)[[axis]])
    }
  })
}

# Whether a tensor has a row of positions for each element to pick.
is_index_matrix <- function(index, extents) {
  holds_positions <- if (is_fed(index)) !isTRUE(index$was_logical) else dtype_of(index) == "i32"
  holds_positions && identical(dim_of(index)[-1L], length(extents))
}

linear_index <- function(index, extents) {
  if (is_ag_tensor(index) || !is.numeric(index) || !identical(dim(index)[-1L], length(extents))) {
    return(index)
  }
  if (anyNA(index) || any(index < 1 | index >= rep(extents, each = nrow(index)) + 1)) {
    abort(
      "index",
      "The index matrix has a row that lies outside the %s tensor.",
      format_dim(extents)
    )
  }
  drop((trunc(index) - 1) %*% cumprod(c(1, extents[-length(extents)]))) + 1
}

positions_of <- function(index, x, extent, labels) {
  if (is_ag_tensor(index)) {
    if (!is_mask(index) || is_fed(index)) {
      return(tensor_positions(index, x, extent))
    }
    index <- decided(index) != 0
  }
  if (is.character(index)) {
    positions <- match(index, labels)
    if (anyNA(positions)) {
      abort("index", "The index \"%s\" is not among the dimnames.", index[is.na(positions)][[1]])
    }
    return(positions)
  }
  if (!typeof(index) %in% c("logical", "integer", "double")) {
    refuse(index, "index", "numeric, logical, character or an i32 tensor", FALSE)
  }
  index <- as.vector(unclass(index))
  check_index(index, extent)
  seq_len(extent)[index]
}

check_index <- function(index, extent) {
  if (anyNA(index)) {
    abort("index", "The index holds NA.")
  }
  if (is.logical(index)) {
    if (length(index) > max(extent, 1L) || (extent == 0L && any(index))) {
      abort(
        "index",
        "The logical index has length %.0f, but the extent is %d.",
        length(index),
        extent
      )
    }
  } else if (any(index >= extent + 1 | is.infinite(index))) {
    abort(
      "index",
      "The index holds %s, but positions are from 1 to %d.",
      index[which.max(abs(index))],
      extent
    )
  } else if (any(index <= -1) && any(index >= 1)) {
    abort("index", "The index mixes positive and negative positions.")
  }
}

tensor_positions <- function(index, x, extent) {
  if (is_fed(index) && (isTRUE(index$was_logical) || !is_plain_vector(index))) {
    refuse_in_recording(
      "A logical or matrix argument cannot be an index",
      "Pass a vector of positions, or use ag_where()."
    )
  }
  if (dtype_of(index) != "i32" && !is_fed(index)) {
    abort(
      "type",
      "A tensor index must hold i32 positions, not %s values. %s",
      dtype_of(index),
      "Use ag_cast() for positions; for a condition, use a comparison or ag_where()."
    )
  }
  checked_ids(index, x, 1L, extent, NULL)
}
