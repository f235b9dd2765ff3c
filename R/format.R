# Pieces of messages and printouts.

format_dim <- function(dim) paste(format(dim, scientific = FALSE, trim = TRUE), collapse = " x ")

with_commas <- function(n) format(n, big.mark = ",", scientific = FALSE)

counted <- function(n, one, many = paste0(one, "s")) {
  paste(with_commas(n), if (n == 1) one else many)
}

# What was given, for the end of a message.
describe <- function(x) {
  if (is.null(x)) {
    return("NULL")
  }
  if (is_ag_tensor(x)) {
    return(sprintf("a %s %s tensor", format_dim(dim(x)), x$dtype))
  }
  if (is.function(x)) {
    return("a function")
  }
  if (is.list(x) && !is.object(x)) {
    return(paste("a list of", counted(length(x), "element")))
  }
  if (is.object(x) || !is.atomic(x)) {
    return(sprintf("an object of class <%s>", class(x)[[1]]))
  }
  if (is.array(x)) {
    return(sprintf("a %s %s array", format_dim(dim(x)), typeof(x)))
  }
  if (length(x) %in% 1:6) {
    return(strtrim(deparse1(unname(x), control = if (is.character(x)) "keepNA"), 60))
  }
  sprintf("a vector of type %s and length %.0f", typeof(x), length(x))
}

describe_first <- function(boxed) describe(boxed[[1]])

# A part of one of our data frames, without the class and the totals that belong to the whole.
plain_frame <- function(x) list2DF(lapply(x, identity))
