# Reads an equation of ag_einsum() for operands with these `dims`. Gives each operand's labels as
# `inputs` and their extents as `shapes`, the labels of the `output`, and the `extents` by label.
# The dimensions under `...` are labelled "1", "2" and so on.
parse_einsum <- function(equation, dims) {
  groups <- einsum_groups(equation)
  if (length(groups$inputs) != length(dims)) {
    abort(
      "value",
      "`equation` has letters for %d operands, but there are %d.",
      length(groups$inputs),
      length(dims)
    )
  }
  inputs <- Map(operand_labels, groups$inputs, dims, seq_along(dims))
  shapes <- Map(function(labels, dim) padded_dim(dim)[seq_along(labels)], inputs, dims)
  labels <- as.character(unlist(inputs))
  output <- groups$output %||% implicit_output(groups$inputs)
  output <- with_dots_as(output, unique(labels[!is_letter(labels)]))
  check_output_labels(output, labels)
  extents <- label_extents(labels, unlist(shapes), rep(seq_along(inputs), lengths(inputs)))
  list(inputs = inputs, shapes = shapes, output = output, extents = extents)
}

is_letter <- function(labels) labels %in% c(LETTERS, letters)

# Each group as single characters, with "." for `...`.
einsum_groups <- function(equation) {
  if (!is.character(equation) || !is_single(equation)) {
    refuse(equation, "equation", "a string", is.character(equation))
  }
  text <- gsub("[ \t\n]", "", equation, useBytes = TRUE)
  group <- "[A-Za-z]*([.]{3}[A-Za-z]*)?"
  pattern <- sprintf("^%1$s(,%1$s)*(->%1$s)?$", group)
  if (!grepl(pattern, text, perl = TRUE, useBytes = TRUE)) {
    wanted <- "groups of letters as in \"ij,jk->ik\", each with at most one `...`"
    refuse(equation, "equation", wanted, TRUE)
  }
  # strsplit() drops one empty piece at the end.
  pieces <- function(text, mark) strsplit(paste0(text, mark), mark, fixed = TRUE)[[1L]]
  sides <- pieces(gsub("...", ".", text, fixed = TRUE), "->")
  list(
    inputs = strsplit(pieces(sides[[1L]], ","), ""),
    output = if (length(sides) == 2L) strsplit(sides[[2L]], "")[[1L]]
  )
}

with_dots_as <- function(group, labels) {
  at <- match(".", group)
  if (is.na(at)) group else append(group[-at], labels, at - 1L)
}

operand_labels <- function(group, dim, number) {
  unnamed <- max(length(dim) - sum(group != "."), 0L)
  labels <- with_dots_as(group, as.character(seq_len(unnamed)))
  if (length(labels) > length(dim) || any(dim[seq_along(dim) > length(labels)] != 1L)) {
    abort(
      "shape",
      "Operand %d is %s, but `equation` gives it %d letters.",
      number,
      format_dim(dim),
      sum(group != ".")
    )
  }
  labels
}

implicit_output <- function(groups) {
  written <- unlist(groups)
  once <- intersect(c(LETTERS, letters), setdiff(written, written[duplicated(written)]))
  dots_lead <- vapply(groups, function(group) length(group) > 1L && group[[1L]] == ".", NA)
  if (any(dots_lead)) c(".", once) else c(once, ".")
}

check_output_labels <- function(output, labels) {
  if (anyDuplicated(output)) {
    abort("value", "`equation` has `%s` twice in its result.", output[[anyDuplicated(output)]])
  }
  unknown <- setdiff(output, labels)
  if (length(unknown) > 0L) {
    abort("value", "`equation` has `%s` in its result, but in no operand.", unknown[[1L]])
  }
  if (length(output) > 6L) {
    abort("shape", "The result has %d dimensions, but a tensor has at most 6.", length(output))
  }
}

# The three arguments have an element for each dimension of each operand.
label_extents <- function(labels, sizes, owners) {
  extent_of <- function(label) {
    binding <- which(labels == label & (is_letter(label) | sizes != 1L))
    odd <- binding[sizes[binding] != sizes[binding[1L]]]
    if (length(odd) > 0L) {
      abort(
        "shape",
        "%s has extent %d in operand %d, but %d in operand %d.",
        if (is_letter(label)) sprintf("`%s`", label) else sprintf("Dimension %s of `...`", label),
        sizes[[binding[[1L]]]],
        owners[[binding[[1L]]]],
        sizes[[odd[[1L]]]],
        owners[[odd[[1L]]]]
      )
    }
    c(sizes[binding], 1L)[[1L]]
  }
  vapply(unique(labels), extent_of, 0L)
}
