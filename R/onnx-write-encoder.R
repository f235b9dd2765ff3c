# From the variables of R/onnx-write-terms.R to the inputs of a fit's nets, as R/tabular-encode.R
# and R/compat-2-mlp.R do it.

# `like` is any tensor with a column for each row.
net_inputs <- function(fit, variables, like) {
  encoder <- fit[["encoder"]]
  if (is.null(encoder)) {
    return(list(x = format_2_tensor(fit, variables)))
  }
  for (name in names(Filter(function(trait) !is.null(trait$ranks), encoder$traits))) {
    variables[[name]]$values <- level_positions(variables[[name]], encoder$traits[[name]]$ranks, NA)
  }
  parts <- without_null(c(
    encoded_numbers(fit, variables),
    list(encoded_indicators(encoder$indicated, variables))
  ))
  padding <- input_count(encoder) - length(encoder$owners)
  if (padding > 0L) {
    parts <- c(parts, list(ag_zeros(c(padding, ncol(like)))))
  }
  inputs <- list(x = ag_cat(parts, 1L))
  if (length(encoder$embedded) > 0L) {
    sizes <- embedding_sizes(encoder)
    codes <- stacked_levels(encoder$embedded, variables) + (cumsum(sizes) - sizes + 1)
    inputs$codes <- prim_convert(codes, "cpu", "i32")
  }
  inputs
}

# A row for each of the encoder's `texts`, with 0 for a level that it lacks.
stacked_levels <- function(texts, variables) {
  rows <- map_named(texts, function(text, name) {
    chosen_columns(level_positions(variables[[name]], text$levels, 0L), variables[[name]]$at)
  })
  ag_cat(unname(rows), 1L)
}

encoded_indicators <- function(texts, variables) {
  shares <- lapply(texts, `[[`, "shares")
  if (sum(lengths(shares)) > 0L) {
    found <- gather(stacked_levels(texts, variables), 1L, rep(seq_along(shares), lengths(shares)))
    (found == sequence(lengths(shares))) - (found > 0) * unlist(shares, use.names = FALSE)
  }
}

level_positions <- function(choice, levels, otherwise) {
  match(as.character(choice$values), levels, otherwise)
}

# A tensor with a row for each of the flat predictors that are `wanted`.
stacked_numbers <- function(fit, variables, wanted) {
  if (is.null(names(variables))) {
    return(gather(variables[[1L]], 1L, match(wanted, paste0("V", seq_len(nrow(variables[[1L]]))))))
  }
  labels <- map_named(variables, function(x, label) {
    is_flat <- !is_ag_tensor(x) || label %in% fit$predictors
    if (is_flat) label else sprintf("%s[%d]", label, seq_len(nrow(x)))
  })
  is_used <- vapply(labels, function(each) any(each %in% wanted), NA)
  all <- ag_cat(unname(lapply(variables[is_used], numbers_of_variable)), 1L)
  gather(all, 1L, match(wanted, unlist(labels[is_used])))
}

is_gap <- function(x) is.na(x - x)

encoded_numbers <- function(fit, variables) {
  encoder <- fit[["encoder"]]
  if (length(c(encoder$varying, encoder$flagged)) == 0L) {
    return(list())
  }
  numbers <- stacked_numbers(fit, variables, encoder$numbers)
  phases <- map_named(encoder$traits, function(trait, name) {
    if (length(trait$cycles) > 0L) {
      written_phases(slice(numbers, 1L, match(name, encoder$numbers), 1L), trait$zone)[trait$cycles]
    }
  })
  numbers <- ag_cat(c(list(numbers), unname(do.call(c, phases))), 1L)
  list(
    if (length(encoder$varying) > 0L) {
      x <- gather(numbers, 1L, encoder$varying)
      z <- (x - unname(encoder$center)) / unname(encoder$spread)
      beyond <- ag_minimum(log(ag_maximum(abs(z) - 4, 1)), 7)
      ag_where(is_gap(x), 0, ag_clamp(z, -5, 5) + sign(z) * beyond)
    },
    if (length(encoder$flagged) > 0L) {
      is_gap(gather(numbers, 1L, encoder$flagged)) - unname(encoder$gaps)
    }
  )
}

# As cycle_phases().
written_phases <- function(days, zone) {
  seconds <- round(days * 86400)
  shifts <- zone_shifts(zone)
  if (any(shifts$by != 0)) {
    seconds <- seconds + chosen_columns(shifts$by, interval_among(seconds, shifts$from))
  }
  days <- floor(seconds / 86400)
  # From the start of a cycle of 400 years, in which the last of each four parts is a day longer.
  rest <- (days + 719162) %% 146097
  rest <- (rest - 36524 * ag_minimum(floor(rest / 36524), 3)) %% 1461
  list(
    day = floor(seconds / 60 - days * 1440) / 60,
    week = (days + 3) %% 7,
    year = rest - 365 * ag_minimum(floor(rest / 365), 3)
  )
}

# `from` which second on the clocks of a zone are ahead `by` how many, between 1900 and 2100.
zone_shifts <- function(zone) {
  ahead <- function(seconds) {
    clock <- as.POSIXlt(.POSIXct(seconds, zone))
    as.double(as.Date(clock)) * 86400 + clock$hour * 3600 + clock$min * 60 + clock$sec - seconds
  }
  moments <- if (zone == "UTC") 0 else 86400 * seq(-25567, 47482, by = 2)
  by <- ahead(moments)
  changes <- which(diff(by) != 0)
  before <- moments[changes]
  for (step in 2^(17:0)) {
    before <- before + step * (ahead(before + step) == by[changes])
  }
  list(from = c(-Inf, before + 1), by = by[c(1L, changes + 1L)])
}

format_2_tensor <- function(fit, variables) {
  parts <- map_named(fit$encoders, function(encoder, name) {
    if (!is.null(encoder$levels)) {
      choice <- variables[[name]]
      table <- suppressWarnings(format_2_levels(choice$values, encoder, name))
      return(list(chosen_columns(table, choice$at)))
    }
    x <- stacked_numbers(fit, variables, name)
    scale <- if (encoder$spread > 0) 1 / encoder$spread else 0
    list(ag_where(is_gap(x), 0, (x - encoder$center) * scale), if (encoder$flags_gaps) is_gap(x))
  })
  ag_cat(without_null(unname(do.call(c, parts))), 1L)
}
