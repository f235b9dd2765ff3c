# Notices text that was meant as numbers or dates. It is never converted, since "1,234" and
# "01/02/2024" each have two readings.

# With more distinct values than this, numbers or dates are unlikely to be the names of categories.
few_categories <- 12L

missing_marks <- c("", "na", "n/a", "n.a.", "nan", "null", "missing", ".", "?", "*", "#n/a")

# Digits with any marks among them, and a sign, a currency, a bound or a percent sign around them.
number_pattern <- local({
  currency <- "(?:[A-Z]{0,2}\\p{Sc}|USD|EUR|GBP|CHF|JPY)"
  paste0(
    "^(?:[-+(<>=~'\\p{Sm}\\h]|", currency, ")*",
    "(?:\\d+(?:[.,'\\p{Pf}\\h]\\d{2,3})*(?:[.,]\\d*)?|[.,]\\d+)(?:[eE][-+]?\\d+)?",
    "(?:[-%)\\h]|", currency, ")*$"
  )
})

date_pattern <- local({
  month <- "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
  day <- "[0-3]?\\d(?:st|nd|rd|th)?"
  year <- "(?:\\d{4}|\\d\\d)"
  clock <- "\\d\\d?:\\d\\d(?::\\d\\d(?:[.,]\\d+)?)?(?: ?[a-z]{1,4})?(?: ?[-+][\\d:]+)?"
  dates <- c(
    "\\d{4}([-/.])[01]?\\d\\g{-1}[0-3]?\\d",
    "\\d{4}-(?:0\\d|1[0-2])",
    paste0("[0-3]?\\d([-/])[0-3]?\\d\\g{-1}", year),
    "[0-3]?\\d\\. ?[01]?\\d\\. ?\\d{4}|[0-3]\\d\\.[01]\\d\\.\\d\\d",
    paste0("(?:", day, "[-/. ]*)?", month, "[-/, ]*", year),
    paste0(month, " ", day, ",? ", year)
  )
  date <- paste(dates, collapse = "|")
  paste0("(?i)^(?:(?:[a-z]+day,? )?(?:", date, ")(?:[T, ]+", clock, ")?|", clock, ")$")
})

check_text_columns <- function(columns, noun = "column") {
  is_text <- vapply(columns, function(x) column_kind(x) == "text" && !is.ordered(x), NA)
  map_named(columns[is_text], check_text_column, noun)
}

check_text_column <- function(x, name, noun) {
  text <- plain_column(x, name)
  values <- unique(text[!is.na(text)])
  counts <- tabulate(match(text, values), length(values))
  # Bytes of another encoding would stop every pattern. Beside digits they are likely a currency.
  values <- iconv(enc2utf8(values), "UTF-8", "UTF-8", sub = "byte")
  trimmed <- trimws(gsub("<[89a-f][0-9a-f]>", "\u00a4", values), whitespace = "[\\h\\v]")
  is_mark <- tolower(trimmed) %in% missing_marks |
    grepl("^(\\p{Pd}+|#.*[!?])$", trimmed, perl = TRUE)
  misread <- misread_dates(trimmed, counts, is_mark, is.factor(x)) %||%
    misread_numbers(values, trimmed, counts, is_mark, is.factor(x))
  shown <- function(i) encodeString(values[[i]], quote = '"')
  if (!is.null(misread)) {
    warn(
      "data",
      paste(
        "The %s `%s` looks like %s but holds text, such as %s, so each value is a category.",
        "Convert it with %s, or write factor() around it in the formula."
      ),
      noun,
      name,
      misread$what,
      shown(misread$example),
      misread$remedy
    )
  } else if (anyDuplicated(trimmed)) {
    warn(
      "data",
      "The %s `%s` has levels that differ only by spaces, such as %s and %s. Apply trimws().",
      noun,
      name,
      shown(match(trimmed[[anyDuplicated(trimmed)]], trimmed)),
      shown(anyDuplicated(trimmed))
    )
  } else if (noun == "outcome" && any(tolower(trimmed) %in% c("", "n/a", "#n/a"))) {
    blank <- which(tolower(trimmed) %in% c("", "n/a", "#n/a"))[[1L]]
    warn("data", "The outcome `%s` has the class %s. Make it NA if unknown.", name, shown(blank))
  }
}

is_mostly <- function(is_match, counts, is_mark) {
  any(is_match) && sum(counts[is_match]) >= 0.8 * sum(counts[!is_mark])
}

# Each gives NULL, or `what` the text looks like, the position of an `example`, and the `remedy`.
misread_dates <- function(trimmed, counts, is_mark, is_factor) {
  is_date <- grepl(date_pattern, trimmed, perl = TRUE)
  if (is_mostly(is_date, counts, is_mark) && sum(is_date) > if (is_factor) few_categories else 2L) {
    list(what = "dates", example = which.max(is_date), remedy = "as.Date() or as.POSIXct()")
  }
}

misread_numbers <- function(values, trimmed, counts, is_mark, is_factor) {
  is_number <- grepl(number_pattern, without_shared_unit(trimmed, is_mark), perl = TRUE)
  if (!is_mostly(is_number, counts, is_mark) || sum(is_number) < 2L) {
    return(NULL)
  }
  is_plain <- grepl("^-?[0-9]*[.]?[0-9]+([eE][-+]?[0-9]+)?$", values)
  is_many <- sum(is_number) > few_categories
  is_misread <- if (all(is_plain)) {
    is_many && is_measured(values, counts, is_factor)
  } else {
    is_stray <- sum(counts[!is_number]) <= max(1, 0.05 * sum(counts))
    is_many || any(is_mark) || (!is_factor && is_stray && sum(is_number) > 2L)
  }
  if (is_misread) {
    list(
      what = "numbers",
      example = c(which(!is_number), which(!is_plain), 1L)[[1L]],
      remedy = "as.numeric(), or with `na.strings` and `dec` as it is read"
    )
  }
}

# Any reader would have parsed plain numbers, so as a factor or with leading zeros they are codes,
# unless they have fractions or seldom repeat.
is_measured <- function(values, counts, is_factor) {
  if (any(grepl("^0[0-9]", values))) {
    return(FALSE)
  }
  !is_factor || any(grepl(".", values, fixed = TRUE)) || length(values) > max(31, sum(counts) / 2)
}

# Many values that all end in one word, as "12 kg" does, are measurements.
without_shared_unit <- function(trimmed, is_mark) {
  bare <- sub("(?<=\\d)\\h?[\\p{L}\\p{So}/]{1,6}$", "", trimmed, perl = TRUE)
  units <- unique(substring(trimmed, nchar(bare) + 1L)[!is_mark])
  if (sum(!is_mark) > few_categories && sum(nzchar(units)) == 1L) bare else trimmed
}
