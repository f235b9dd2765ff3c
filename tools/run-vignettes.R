# Runs the code of each vignette with the installed package. An error or a warning fails it.
knitr::opts_chunk$set(error = FALSE)
knitr::knit_hooks$set(warning = function(x, options) stop(x, call. = FALSE))
sources <- normalizePath(dir("vignettes", "\\.Rmd$", full.names = TRUE))
setwd(tempdir())
for (source in sources) {
  cat(basename(source), "\n")
  knitr::knit(text = readLines(source), quiet = TRUE, envir = new.env())
}
