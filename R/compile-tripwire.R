# While a function is recorded, R's ways of reading what cannot be watched are hidden behind
# functions that give up the recording if they are really called.

outside_sources <- c(
  Sys.time = "the clock", Sys.Date = "the clock", proc.time = "the clock",
  Sys.getenv = "an environment variable", file.exists = "a file", readRDS = "a file",
  readLines = "a file", readBin = "a file", scan = "a file", read.csv = "a file",
  read.table = "a file", load = "a file", source = "a file", readline = "the console",
  system = "another program", system2 = "another program"
)

# `names` are those in some code, and `scopes` where it looks for them.
set_tripwires <- function(recorder, names, scopes) {
  names <- names[names %in% names(outside_sources)]
  is_open <- function(scope) !environmentIsLocked(scope$environment)
  open <- if (length(names) > 0L) Find(is_open, scopes)
  if (is.null(open)) {
    return()
  }
  home <- open$environment
  for (name in c(names, "::")) {
    holds <- function(scope) exists(name, scope$environment, inherits = FALSE)
    original <- if (!any(vapply(scopes, holds, NA))) get0(name, home, mode = "function")
    if (!is.null(original)) {
      assign(name, if (name == "::") exported_tripwire else tripwire_for(original, name), home)
      recorder$tripwires <- c(recorder$tripwires, list(list(name, home)))
    }
  }
}

tripwire_for <- function(original, name) {
  force(original)
  force(name)
  function(...) {
    give_up(sprintf("it reads %s, with %s()", outside_sources[[name]], name))
    eval.parent(`[[<-`(sys.call(), 1L, original))
  }
}

exported_tripwire <- function(pkg, name) {
  name <- as.character(substitute(name))
  value <- getExportedValue(as.character(substitute(pkg)), name)
  if (name %in% names(outside_sources) && is.function(value)) tripwire_for(value, name) else value
}

remove_tripwires <- function(recorder) {
  for (tripwire in recorder$tripwires) {
    rm(list = tripwire[[1L]], envir = tripwire[[2L]])
  }
  recorder$tripwires <- NULL
}
