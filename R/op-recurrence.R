# The steps of a recurrent layer. R/layer-recurrent.R describes its cells.

evaluate_in_order <- function(formulas, values, evaluate = prim_map) {
  for (name in names(formulas)) {
    values[[name]] <- evaluate(formulas[[name]], values)
  }
  values
}

at_time <- function(x, time) prim_slice(x, 3L, time, 1L)

gates_of <- function(x, prefix, gates, cut = prim_slice) {
  rows <- dim_of(x)[[1L]] %/% gates
  parts <- lapply(seq_len(gates), function(i) cut(x, 1L, (i - 1L) * rows + 1L, rows))
  structure(parts, names = paste0(prefix, seq_len(gates)))
}

scan_rule <- function(g, saved, needs) {
  cell <- saved$cell
  count <- dim_of(g)[[3L]]
  zeros <- filled_like(g, 0, dim_of(g)[1:2])
  before <- function(x, time) if (time == 1L || is.null(x)) zeros else at_time(x, time - 1L)
  to_fed <- to_recurrent <- vector("list", count)
  dh <- at_time(g, count)
  dc <- zeros
  for (time in rev(seq_len(count))) {
    values <- evaluate_in_order(
      cell$backward,
      c(
        list(dh = dh, dc = dc, h = before(saved$h_next, time), c = before(saved$c_next, time)),
        lapply(saved[names(cell$forward)], at_time, time),
        gates_of(at_time(saved$fed, time), "x", cell$gates),
        gates_of(at_time(saved$recurrent, time), "r", cell$gates)
      )
    )
    dx <- paste0("dx", seq_len(cell$gates))
    dr <- paste0("dr", seq_len(cell$gates))
    to_fed[[time]] <- to_recurrent[[time]] <- prim_concatenate(values[dx], 1L)
    if (any(dr %in% names(values))) {
      to_recurrent[[time]] <- prim_concatenate(values[ifelse(dr %in% names(values), dr, dx)], 1L)
    }
    direct <- list(later = before(g, time), direct = values$dh_before %||% zeros)
    dh <- prim_matmul(
      saved$weight,
      to_recurrent[[time]],
      transpose_first,
      quote(product + later + direct),
      direct
    )
    dc <- values$dc_before
  }
  recurrent <- prim_concatenate(to_recurrent, 3L)
  earlier <- prim_pad(prim_slice(saved$h_next, 3L, 1L, count - 1L), 3L, 2L, count)
  list(
    prim_concatenate(to_fed, 3L),
    prim_matmul(recurrent, earlier, transpose_second + join_batch),
    recurrent
  )
}

# The same states, a recorded step at a time.
recorded_scan <- function(cell, fed, weight, bias) {
  extents <- dim_of(fed)
  zeros <- filled_like(fed, 0, c(extents[[1L]] %/% cell$gates, extents[[2L]]))
  values <- list(h_next = zeros, c_next = zeros)
  states <- vector("list", extents[[3L]])
  for (time in seq_along(states)) {
    values <- c(
      list(h = values$h_next, c = values$c_next),
      gates_of(slice(fed, 3L, time, 1L), "x", cell$gates, slice),
      gates_of(affine(weight, values$h_next, bias, NULL), "r", cell$gates, slice)
    )
    values <- evaluate_in_order(cell$forward, values, recorded_formula)
    states[[time]] <- values$h_next
  }
  join(states, 3L)
}

# The whole sequence is one entry on the tape, which spares some twenty for each step.
scan_cell <- define_op(
  "scan",
  function(cell, fed, weight, bias) {
    extents <- dim_of(fed)
    zeros <- filled_like(fed, 0, c(extents[[1L]] %/% cell$gates, extents[[2L]]))
    steps <- vector("list", extents[[3L]])
    found <- list(h_next = zeros, c_next = zeros)
    for (time in seq_along(steps)) {
      recurrent <- prim_matmul(weight, found$h_next, 0L, quote(product + b), list(b = bias))
      values <- c(
        list(h = found$h_next, c = found$c_next),
        gates_of(at_time(fed, time), "x", cell$gates),
        gates_of(recurrent, "r", cell$gates)
      )
      found <- evaluate_in_order(cell$forward, values)[names(cell$forward)]
      steps[[time]] <- c(found, recurrent = recurrent)
    }
    stacked <- function(name) prim_concatenate(lapply(steps, `[[`, name), 3L)
    stacked("h_next")
  },
  inputs = list(fed, weight, bias),
  saves = c(
    list(cell = cell, fed = fed, weight = weight, bias = bias, h_next = y),
    lapply(stats::setNames(nm = setdiff(names(steps[[1L]]), "h_next")), stacked)
  ),
  rule = function(g, saved, needs) {
    through_twin(saved[c("fed", "weight", "bias")], g, needs, function(fed, weight, bias) {
      recorded_scan(saved$cell, fed, weight, bias)
    })
  },
  fused = scan_rule
)
