#' Summarize a model
#'
#' Lists a model's layers and parameters, with the shape of what each layer gives for one sample.
#'
#' @param object A layer.
#' @param input_shape The extents of one sample. `NULL` works them out if the model starts with a
#'   dense layer or a norm, and otherwise leaves out the shapes.
#' @param ... Not used.
#' @return A data frame with the columns `name`, `layer`, `output` and `parameters`. It prints with
#'   the totals.
#' @examples
#' model <- ag_sequential(ag_conv(1, 8, 3), ag_pool(), ag_flatten(), ag_linear(8 * 13 * 13, 10))
#' summary(model, input_shape = c(28, 28, 1))
#' @export
summary.ag_layer <- function(object, input_shape = NULL, ...) {
  members <- listed_members(layer_members(object))
  if (!any(vapply(members, is_layer, NA))) {
    members <- list(self = object)
  }
  shape <- if (is.null(input_shape)) {
    table_shape(object)
  } else {
    check_extents(input_shape, "input_shape")
  }
  rows <- data.frame(
    name = names(members),
    layer = vapply(members, member_summary, "", brief = TRUE),
    output = output_shapes(object, members, shape),
    parameters = vapply(
      members,
      function(x) {
        if (is_layer(x)) {
          count_parameters(x)
        } else if (is_ag_tensor(x)) {
          length(x)
        } else {
          0
        }
      },
      0
    ),
    row.names = NULL
  )
  tensors <- parameter_list(state_tensors(object))
  bytes <- sum(vapply(c(tensors, unlist(lapply(tensors, .subset2, "master"))), tensor_bytes, 0))
  structure(
    rows,
    class = c("ag_summary", "data.frame"),
    title = sprintf(
      "%s, %s on the %s",
      format(object),
      model_placement(object)[[2L]],
      toupper(model_placement(object)[[1L]])
    ),
    input_shape = shape,
    total = count_parameters(object),
    bytes = bytes
  )
}

#' @export
print.ag_summary <- function(x, ...) {
  shape <- attr(x, "input_shape")
  cat(attr(x, "title"), if (!is.null(shape)) paste(", input", format_dim(shape)), "\n", sep = "")
  columns <- list(
    format(c("name", x$name)),
    format(c("layer", x$layer)),
    format(c("output", replace(x$output, is.na(x$output), ""))),
    format(c("parameters", with_commas(x$parameters)), justify = "right")
  )
  cat(do.call(paste, c(columns, sep = "  ")), sep = "\n")
  writeLines(toString(c(counted(attr(x, "total"), "parameter"), counted(attr(x, "bytes"), "byte"))))
  invisible(x)
}

#' @export
`[.ag_summary` <- function(x, ...) plain_frame(x)[...]

# Layers, functions and parameters, with lists of them opened up.
listed_members <- function(members) {
  found <- list()
  labels <- names_or_positions(members)
  for (i in seq_along(members)) {
    member <- members[[i]]
    if (is_layer(member) || is.function(member) || is_ag_tensor(member)) {
      found[[labels[[i]]]] <- member
    } else if (is.list(member)) {
      inner <- listed_members(member)
      found[sprintf("%s_%s", labels[[i]], names(inner))] <- inner
    }
  }
  found
}

# The layers that run one after another, with nested chains opened up.
chain_of <- function(model) {
  if (!inherits(model, "ag_sequential")) {
    return(list(model))
  }
  c(list(), do.call(c, lapply(unname(member_of(model, "layers")), chain_of)))
}

table_shape <- function(model) {
  first <- c(chain_of(model), list(NULL))[[1L]]
  if (inherits(first, "ag_linear")) {
    dim_of(first$W)[[2L]]
  } else if (
    inherits(first, "ag_layer_norm") ||
      (inherits(first, "ag_batch_norm") && !any(vapply(chain_of(model), inherits, NA, "ag_conv")))
  ) {
    first$num_features
  }
}

# An R6 object's methods are locked.
is_traceable <- function(x) {
  is.environment(x) && is_layer(x) && !("forward" %in% names(x) && bindingIsLocked("forward", x))
}

# Runs one sample through the model while each member reports what it gives.
output_shapes <- function(model, members, shape) {
  shapes <- rep(NA_character_, length(members))
  if (is.null(shape)) {
    return(shapes)
  }
  traced <- which(vapply(members, is_traceable, NA))
  originals <- lapply(members[traced], .subset2, "forward")
  on.exit(
    for (i in seq_along(traced)) {
      layer <- members[[traced[[i]]]]
      if (!is.null(originals[[i]])) {
        assign("forward", originals[[i]], layer)
      } else if (exists("forward", layer, inherits = FALSE)) {
        rm("forward", envir = layer)
      }
    }
  )
  reporting <- function(i, forward) {
    force(i)
    force(forward)
    function(...) {
      out <- forward(...)
      shapes[[i]] <<- if (is_ag_tensor(out)) format_dim(utils::head(dim_of(out), -1L)) else "a list"
      out
    }
  }

  for (i in traced) {
    assign("forward", reporting(i, member_of(members[[i]], "forward")), members[[i]])
  }
  first_id <- max(0, unlist(lapply(layers_within(model), .subset2, "base")))
  preserving_seed(predict.ag_layer(model, array(first_id, c(shape, 1L))))
  shapes
}
