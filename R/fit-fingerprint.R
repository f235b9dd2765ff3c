# Digests by which a checkpoint knows its data, its model and its loss in any process.

digest_of_text <- function(text) {
  cli::hash_md5(paste(enc2utf8(as.character(text)), collapse = "\n"))
}

numbers_digested_at_once <- 2^20

# With a `size` of 4 bytes, an array has the digest of its f32 tensor.
digest_of_numbers <- function(x, size) {
  values <- if (is_ag_tensor(x)) .Call(C_read, x) else x
  step <- numbers_digested_at_once
  digest_of_text(vapply(seq_len(ceiling(length(values) / step)), FUN.VALUE = "", function(i) {
    piece <- as.double(.subset(values, ((i - 1) * step + 1):min(i * step, length(values))))
    if (anyNA(piece)) {
      piece[is.na(piece)] <- NaN
    }
    cli::hash_raw_md5(writeBin(piece, raw(), size, "little"))
  }))
}

# `given` has the user's `x` and `y`, and `data` the tensors that were made of them.
digest_of_samples <- function(given, data) {
  # A loader's data is tensors already, and the parts of a list may have been put in another order.
  of_part <- function(part, source) {
    is_array <- is.atomic(source) && !is.null(source)
    size <- if (state$dtype == "f64") 8L else 4L
    numbers <- digest_of_numbers(if (is_array) source else part, size)
    digest_of_text(c(dim_of(part), levels_of(part), numbers))
  }
  vapply(stats::setNames(nm = as.character(names(data))), FUN.VALUE = "", function(name) {
    if (!is.list(data[[name]])) {
      return(of_part(data[[name]], given[[name]]))
    }
    parts <- parts_in(data[name])
    sources <- parts_in(given[name])
    digests <- vapply(seq_along(parts), \(i) of_part(parts[[i]], sources[[names(parts)[[i]]]]), "")
    digest_of_text(c(names(parts), digests))
  })
}

# A digest of each part of the model and the loss, named by the way to it. Of the tensors that a
# checkpoint holds, and of any other parameter, only the shape counts.
digests_of_parts <- function(fit) {
  values <- enclosed_in(mget(c("model", "loss", if (!is.null(fit$augment)) "augment"), fit))$values
  held <- gradient_key(unname(state_tensors(fit$model)))
  # Plain values are immutable, so a large one is digested once.
  before <- fit$digested
  digests <- vapply(stats::setNames(nm = names(values)), FUN.VALUE = "", function(label) {
    x <- values[[label]]
    is_known <- label %in% names(before$values) && is_all_plain(x)
    if (is_known && identical(x, before$values[[label]])) {
      return(before$digests[[label]])
    }
    is_learned <- is_ag_tensor(x) && (!is.null(gradient_cell(x)) || gradient_key(list(x)) %in% held)
    digest_of_text(if (is_learned) dim_of(x) else outline_of(x))
  })
  fit$digested <- list(values = values, digests = digests)
  digests
}

# With these, a resumed fit can tell what the first one had changed.
digests_of_settings <- function(fit, parts) {
  learns <- vapply(model_parameters(fit$model), function(x) format(x$requires_grad), "")
  c(parts, structure(learns, names = sprintf("%s$requires_grad", names(learns))))
}

outline_of <- function(x) {
  if (is_ag_tensor(x)) {
    c(dim_of(x), levels_of(x), digest_of_numbers(x, 4L))
  } else if (is.function(x)) {
    outline_of_function(x)
  } else if (is.language(x)) {
    code_as_text(x)
  } else if (is_all_plain(x)) {
    outline_of_plain(x)
  } else {
    c(class(x)[[1L]], if (is.list(x)) length(x), if (inherits(x, "ag_sequential")) length(x$layers))
  }
}

# The package's own functions go by name, so that a checkpoint outlives a change to their code.
outline_of_function <- function(fn) {
  if (identical(environment(fn), topenv())) {
    for (name in sort(getNamespaceExports(topenv()), method = "radix")) {
      if (identical(get(name, topenv()), fn)) {
        return(name)
      }
    }
  }
  code_as_text(if (is.primitive(fn)) fn else call("function", formals(fn), body(fn)))
}

# Without the source's layout and comments.
code_as_text <- function(code) deparse(code, 500L, control = c("keepNA", "niceNames", "digits17"))

outline_of_plain <- function(x) {
  # Clock times, connections and temporary files are different in each process.
  if (inherits(x, c("POSIXt", "proc_time", "connection"))) {
    return(class(x))
  }
  contents <- if (is.list(x)) {
    unlist(lapply(unclass(x), outline_of_plain), use.names = FALSE)
  } else if (is.character(x)) {
    x[!startsWith(x, tempdir()) | is.na(x)]
  } else if (is.complex(x)) {
    digest_of_numbers(c(Re(x), Im(x)), 8L)
  } else {
    digest_of_numbers(x, 8L)
  }
  c(length(x), dim(x), names(x), levels(x), contents)
}

differing_parts <- function(a, b) {
  shared <- intersect(names(a), names(b))
  shared[a[shared] != b[shared]]
}
