# A `[` method that evaluates the code of its indices, as data.table's does, gets it as written.

# `x`, or for such a method something whose `[` runs `code` instead.
subscriptable <- function(x, code) {
  if (!is.object(x) || is.environment(x) || !quotes_indices(x)) {
    return(x)
  }
  if (!is.name(code[[2L]])) {
    code[[2L]] <- x
  }
  structure(list(code = code, frame = parent.frame()), class = "ag_written_subscript")
}

#' @export
`[.ag_written_subscript` <- function(x, ...) eval(x$code, x$frame)

quotes_indices <- function(x) {
  registered <- baseenv()[[".__S3MethodsTable__."]]
  for (name in paste0("[.", oldClass(x))) {
    method <- get0(name, environment(lifting$run$fn %||% identity) %||% globalenv()) %||%
      registered[[name]]
    if (is.function(method)) {
      kept <- lifting$quoting <- lifting$quoting %||% utils::hashtab("address")
      return(
        utils::gethash(kept, method) %||%
          utils::sethash(kept, method, all(c("substitute", "eval") %in% all.names(body(method))))
      )
    }
  }
  FALSE
}
