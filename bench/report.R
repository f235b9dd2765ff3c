# Rewrites the tables of docs/performance.md from bench/results. A table stands between a comment
# that names its file and one that says "end".
# usage: Rscript bench/report.R
source("bench/workloads.R")

labels <- c(cpu = "Ours", cuda = "CUDA", vulkan = "Vulkan", opencl = "OpenCL")
figures <- c(eager = "Eager", peak = "Memory", one = "One sample", many = "Many")

as_time <- function(x) formatC(signif(x, 3), format = "fg", big.mark = ",", width = 1)
as_ratio <- function(x) sprintf(ifelse(x > 1, "**%.2f**", "%.2f"), x)

markdown <- function(columns) {
  cells <- rbind(names(columns), "---", do.call(cbind, unname(columns)))
  paste("|", apply(cells, 1, paste, collapse = " | "), "|")
}

# A column of ratios ends with the geometric mean and the worst of the drawn nets.
with_summary <- function(ratios, is_drawn) {
  drawn <- ratios[is_drawn]
  as_ratio(c(ratios, if (length(drawn) > 0) c(exp(mean(log(drawn))), max(drawn))))
}

zoo_table <- function(results) {
  parts <- split(results, factor(results$figure, unique(results$figure)))
  nets <- parts[[1]]$net
  is_drawn <- nets %in% names(families) & !is.null(results$seed)
  summaries <- if (any(is_drawn)) c("Geometric mean of the drawn", "Their worst")
  sides <- intersect(names(labels), names(results))
  in_full <- function(part) {
    times <- c(lapply(part[sides], as_time), list(as_time(part$peer)))
    names(times) <- c(labels[sides], if (is.null(part$peer_mode)) "Peer" else "Best peer")
    times$Which <- part$peer_mode
    ratios <- lapply(part[sides] / part$peer, with_summary, is_drawn)
    names(ratios) <- if (length(sides) > 1) paste(labels[names(ratios)], "ratio") else "Ratio"
    c(lapply(times, c, character(length(summaries))), ratios)
  }
  in_brief <- function(part) with_summary(part[[sides[[1]]]] / part$peer, is_drawn)
  markdown(c(
    list(Net = c(sprintf("`%s`", nets), summaries)),
    in_full(parts[[1]]),
    stats::setNames(lapply(parts[-1], in_brief), figures[names(parts)[-1]])
  ))
}

kernel_table <- function(results) {
  parts <- split(results, factor(results$name, unique(results$name)))
  joined <- function(show) vapply(parts, function(part) paste(show(part), collapse = "; "), "")
  markdown(list(
    Kernel = paste0("`", names(parts), "`: ", joined(function(part) part$mode)),
    Ours = joined(function(part) as_time(part$ours)),
    PyTorch = joined(function(part) as_time(part$peer)),
    Ratio = joined(function(part) as_ratio(part$ours / part$peer)),
    Error = joined(function(part) format(max(part$error)))
  ))
}

race_table <- function(results) {
  markdown(list(
    Side = results$side,
    "First run, seconds" = results$first,
    "Later runs" = results$later,
    "Lowest accuracy" = results$lowest,
    "Mean accuracy" = results$mean
  ))
}

tabulate_results <- function(results) {
  switch(names(results)[[1]], net = zoo_table, name = kernel_table, side = race_table)(results)
}

path <- "docs/performance.md"
text <- readLines(path)
for (file in dir("bench/results", full.names = TRUE)) {
  start <- match(sprintf("<!-- %s -->", basename(file)), text)
  if (is.na(start)) {
    message(path, " has no place for ", file, ".")
    next
  }
  rest <- text[-seq_len(start)]
  results <- utils::read.csv(file)
  table <- tabulate_results(results)
  text <- c(text[seq_len(start)], table, rest[match("<!-- end -->", rest):length(rest)])
}
writeLines(text, path)
