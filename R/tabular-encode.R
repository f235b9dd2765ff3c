# Turns flat predictors into a net's inputs, by what the training rows showed.
#
# The inputs are a matrix `x`, with a row for each number, gap and indicator, and one of `codes`,
# with a row for each column whose levels are embedded.

# Medians and quantiles come from so many rows.
most_summarised_rows <- 20000L
most_embedded_levels <- 10000L
level_vector_length <- 8L

# What a column was, beyond its plain values.
column_traits <- function(x) {
  kind <- column_kind(x)
  if (is.ordered(x)) {
    list(ranks = levels(x))
  } else if (kind %in% c("date", "time")) {
    list(zone = if (kind == "date") "UTC" else c(attr(as.POSIXct(x), "tzone"), "")[[1L]])
  }
}

# In days.
cycle_lengths <- c(day = 1, week = 7, year = 365.25)

# The place of each moment within the `cycles`, by the clock of its `zone`.
cycle_phases <- function(days, zone, cycles) {
  days[!is.finite(days)] <- NA
  clock <- as.POSIXlt(.POSIXct(round(days * 86400), zone))
  list(day = clock$hour + clock$min / 60, week = (clock$wday + 6) %% 7, year = clock$yday)[cycles]
}

# A phase tells more than the moment itself only if the cycle comes round again.
with_cycles <- function(trait, x) {
  if (!is.null(trait$zone)) {
    span <- if (any(is.finite(x))) diff(range(x, finite = TRUE)) else 0
    trait$cycles <- names(which(span >= 1.5 * cycle_lengths))
  }
  trait
}

# A list of vectors: each of the `columns`, an ordered one as its ranks, and then the phases.
number_columns <- function(columns, traits) {
  phases <- list()
  for (name in names(traits)) {
    trait <- traits[[name]]
    if (is.null(trait$ranks)) {
      phases <- c(phases, cycle_phases(columns[[name]], trait$zone, trait$cycles))
    } else {
      text <- as.character(columns[[name]])
      columns[[name]] <- match(text, trait$ranks)
      warn_of_unseen_levels(text[is.na(columns[[name]])], name)
    }
  }
  c(columns, phases)
}

warn_of_unseen_levels <- function(text, name) {
  unseen <- unique(text[!is.na(text)])
  if (length(unseen) > 0L) {
    warn(
      "data",
      "The column `%s` has levels that training did not see, which count as the average: %s.",
      name,
      toString(encodeString(unseen, quote = '"'), width = 60)
    )
  }
}

sorted_quantiles <- function(sorted, shares) sorted[1L + round(shares * (length(sorted) - 1L))]

# A spread of 0 marks a constant. One of two values is scaled as an indicator is.
number_summary <- function(x, rows) {
  is_present <- is.finite(x)
  gaps <- 1 - mean(is_present)
  some <- sort.int(as.double(x[rows][is_present[rows]]), method = "quick")
  if (length(some) == 0L || some[[1L]] == some[[length(some)]]) {
    some <- sort.int(as.double(x[is_present]))
  }
  ends <- sorted_quantiles(some, c(0, 1))
  if (length(some) == 0L || ends[[1L]] == ends[[2L]]) {
    return(c(center = 0, spread = 0, gaps = gaps, is_curved = 0))
  }
  if (all(some == ends[[1L]] | some == ends[[2L]])) {
    return(c(center = mean(some), spread = diff(ends / 2), gaps = gaps, is_curved = 0))
  }
  q <- sorted_quantiles(some, c(0.05, 0.25, 0.5, 0.75, 0.95))
  spread <- max(q[[4L]] / 1.35 - q[[2L]] / 1.35, q[[5L]] / 5 - q[[1L]] / 5)
  if (spread == 0) {
    spread <- stats::median(abs(some[some != q[[3L]]] - q[[3L]]))
  }
  c(center = q[[3L]], spread = spread, gaps = gaps, is_curved = 1)
}

# Levels get an indicator each, or if there are more than `most`, an embedding. There the code 1
# stands for all that are rare or new.
level_summary <- function(x, name, most) {
  seen <- unique(x)
  counts <- tabulate(match(x, seen), length(seen))
  if (length(seen) <= most) {
    # One indicator tells two levels apart.
    width <- if (length(seen) > 2L) length(seen) else length(seen) - 1L
    return(list(levels = seen, shares = counts[seq_len(width)] / length(x)))
  }
  kept <- utils::head(order(-counts), min(sum(counts > 1L), most_embedded_levels))
  if (length(kept) == 0L) {
    warn(
      "data",
      "The column `%s` has %s levels, one for each row as an id has, so it is ignored.",
      name,
      with_commas(length(seen))
    )
  }
  list(levels = seen[kept], has_rare = length(kept) < length(seen))
}

table_encoder <- function(predictors, traits, most_indicators) {
  count <- length(predictors[[1L]])
  rows <- some_of(seq_len(count), most_summarised_rows)
  is_number <- !vapply(predictors, is.character, NA) | lengths(traits) > 0L
  traits <- Map(with_cycles, traits[lengths(traits) > 0L], predictors[lengths(traits) > 0L])
  numbers <- number_columns(predictors[is_number], traits)
  owners <- c(
    names(predictors)[is_number],
    rep(names(traits), vapply(traits, function(trait) length(trait$cycles), 0L))
  )
  summaries <- vapply(unname(numbers), number_summary, number_summary(0, 1L), rows)
  varying <- which(summaries["spread", ] > 0)
  varying <- varying[order(-summaries["is_curved", varying])]
  flagged <- which(summaries["gaps", ] > 0 & summaries["gaps", ] < 1)
  # Indicators take memory for every row.
  most <- if (count * sum(!is_number) > 2^22) 8L else most_indicators
  texts <- map_named(predictors[!is_number], level_summary, most)
  indicated <- Filter(function(text) !is.null(text$shares), texts)
  embedded <- Filter(function(text) is.null(text$shares) && length(text$levels) > 0L, texts)
  widths <- vapply(indicated, function(text) length(text$shares), 0L)
  list(
    numbers = names(predictors)[is_number],
    traits = traits,
    varying = varying,
    center = summaries["center", varying],
    spread = summaries["spread", varying],
    curved = sum(summaries["is_curved", ]),
    flagged = flagged,
    gaps = summaries["gaps", flagged],
    indicated = indicated,
    embedded = embedded,
    owners = c(owners[c(varying, flagged)], rep(names(indicated), widths))
  )
}

some_of <- function(rows, most) {
  if (length(rows) > most) rows[sort.int(sample.int(length(rows), most))] else rows
}

# read.csv() makes logicals of a column that holds only "F" or "T", as the sex of a few rows may.
with_logicals_matched <- function(found, text, levels) {
  for (word in c("FALSE", "TRUE")) {
    spellings <- which(as.logical(levels) == word)
    if (length(spellings) == 1L) found[found == 0L & text %in% word] <- spellings
  }
  found
}

# The columns as numbers and as positions among the levels, ready to be taken a block at a time.
coded_columns <- function(predictors, encoder) {
  numbers <- predictors[encoder$numbers]
  for (name in setdiff(encoder$numbers[vapply(numbers, is.character, NA)], names(encoder$traits))) {
    if (!all(is.na(numbers[[name]]))) refuse_other_kind(name, "number", "text")
    numbers[[name]] <- as.double(numbers[[name]])
  }
  positions <- function(texts) {
    columns <- predictors[names(texts)]
    lapply(seq_along(texts), function(i) {
      text <- as.character(columns[[i]])
      found <- match(text, texts[[i]]$levels, 0L)
      if (any(found == 0L)) {
        found <- with_logicals_matched(found, text, texts[[i]]$levels)
      }
      if (any(found == 0L) && !isTRUE(texts[[i]]$has_rare)) {
        warn_of_unseen_levels(text[found == 0L], names(texts)[[i]])
      }
      found
    })
  }
  list(
    numbers = number_columns(numbers, encoder$traits),
    indicated = positions(encoder$indicated),
    embedded = positions(encoder$embedded)
  )
}

# A row for each column, and a column for each of the `rows`.
block_of <- function(columns, rows) {
  values <- unlist(lapply(columns, `[`, rows), use.names = FALSE) %||% integer()
  matrix(values, length(columns), length(rows), byrow = TRUE)
}

# Beyond five spreads from the center a number grows only as its logarithm, and then no more.
tamed <- function(x) {
  far <- which(abs(x) > 5)
  x[far] <- sign(x[far]) * (5 + pmin.int(log1p(abs(x[far]) - 5), 7))
  x
}

# All inputs are centred, so 0 stands for whatever is unknown. Rows of zeros fill up `x`.
encoded_rows <- function(coded, encoder, rows) {
  numbers <- block_of(coded$numbers[encoder$varying], rows)
  scaled <- tamed((numbers - encoder$center) / encoder$spread)
  scaled[!is.finite(numbers)] <- 0
  flags <- (!is.finite(block_of(coded$numbers[encoder$flagged], rows))) - encoder$gaps
  shares <- lapply(encoder$indicated, `[[`, "shares")
  found <- block_of(coded$indicated, rows)
  found <- found[rep(seq_along(shares), lengths(shares)), , drop = FALSE]
  centers <- as.double(unlist(shares, use.names = FALSE))
  indicators <- (found == sequence(lengths(shares))) - (found > 0L) * centers
  padding <- matrix(0, input_count(encoder) - length(encoder$owners), length(rows))
  list(x = rbind(scaled, flags, indicators, padding), codes = level_codes(coded, encoder, rows))
}

# The embedded columns share one table, in which each has a run of rows.
level_codes <- function(coded, encoder, rows) {
  if (length(encoder$embedded) > 0L) {
    sizes <- embedding_sizes(encoder)
    block_of(coded$embedded, rows) + (cumsum(sizes) - sizes + 1L)
  }
}

embedding_sizes <- function(encoder) {
  vapply(unname(encoder$embedded), function(text) length(text$levels) + 1L, 0L)
}

# Runs of at most `size` of the numbers up to `count`.
row_blocks <- function(count, size) {
  firsts <- seq.int(1L, by = size, length.out = ceiling(count / size))
  lapply(firsts, function(first) first:min(count, first + size - 1L))
}

input_count <- function(encoder) encoder$width %||% max(1L, length(encoder$owners))

# As tensors. R holds only a block of the rows at a time.
placed_inputs <- function(coded, encoder, count) {
  blocks <- lapply(row_blocks(count, max(1L, 2^20 %/% input_count(encoder))), function(rows) {
    placed_block(encoded_rows(coded, encoder, rows))
  })
  lapply(stats::setNames(nm = names(blocks[[1L]])), function(part) {
    ag_cat(lapply(blocks, `[[`, part), 2L)
  })
}

placed_block <- function(block) {
  c(
    list(x = ag_tensor(block$x)),
    if (!is.null(block$codes)) list(codes = ag_tensor(block$codes, dtype = "i32"))
  )
}
