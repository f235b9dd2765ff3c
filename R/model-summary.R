#' Summarize a model
#'
#' Lists a model's layers and parameters, with the shape of what each layer gives for one sample.
#'
#' @param object A layer.
#' @param input,input_shape Under either name: some samples, as [predict.ag_layer()] takes them, or
#'   as a plain vector the extents of one. `NULL` works those out if the model starts with a dense
#'   layer or a norm, and otherwise leaves out the shapes.
#' @param depth How many levels of chains and modules to open. `NULL` is all of them if there are
#'   samples, and otherwise 1.
#' @param ... Not used.
#' @return A data frame with the columns `name`, `layer`, `output` and `parameters`. It prints with
#'   the totals. A layer that did not run has no `output`.
#' @seealso [plot.ag_layer()]
#' @examples
#' model <- ag_sequential(ag_conv(1, 8, 3), ag_pool(), ag_flatten(), ag_linear(8 * 13 * 13, 10))
#' summary(model, input_shape = c(28, 28, 1))
#' summary(ag_sequential(model, ag_softmax), array(0, c(28, 28, 1, 5)))
#' @export
summary.ag_layer <- function(object, input_shape = NULL, ..., input = input_shape, depth = NULL) {
  depth <- check_number(depth %||% if (is_shape(input)) 1 else Inf, "depth", min = 1)
  members <- traced_members(object, depth)
  input <- input %||% table_shape(object)
  placement <- model_placement(object)
  shapes <- with_placement(placement, traced_shapes(object, members, input))
  count <- function(x) if (is_layer(x)) count_parameters(x) else is_parameter(x) * length(x)
  rows <- data.frame(
    name = names(members),
    layer = vapply(members, member_summary, "", brief = TRUE),
    output = shapes$members,
    parameters = vapply(members, function(x) as.double(count(x)), 0),
    row.names = NULL
  )
  tensors <- parameter_list(state_tensors(object))
  bytes <- sum(vapply(c(tensors, unlist(lapply(tensors, .subset2, "master"))), tensor_bytes, 0))
  structure(
    rows,
    class = c("ag_summary", "data.frame"),
    title = sprintf("%s, %s on the %s", format(object), placement[[2L]], toupper(placement[[1L]])),
    input_shape = if (is_shape(input)) input else shapes$input,
    total = count_parameters(object),
    frozen = count_frozen(object),
    bytes = bytes
  )
}

# Labels for the `input`, and for what each of the `members` gives.
traced_shapes <- function(model, members, input) {
  shapes <- rep(NA_character_, length(members))
  if (is.null(input)) {
    return(list(members = shapes))
  }
  batch <- example_batch(model, input)
  report <- function(.i, .forward, ...) {
    out <- .forward(...)
    shapes[[.i]] <<- shape_label(out, batch$size)
    out
  }
  label <- shape_label(batch$x, batch$size)
  with_reports(model, members, report, ag_no_grad(member_of(model, "forward")(batch$x)))
  list(input = label, members = shapes)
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
  total <- counted_parameters(attr(x, "total"), attr(x, "frozen") %||% 0)
  writeLines(toString(c(total, counted(attr(x, "bytes"), "byte"))))
  invisible(x)
}

#' @export
`[.ag_summary` <- function(x, ...) plain_frame(x)[...]

# The layers that run one after another, with nested chains opened up.
table_shape <- function(model) {
  first <- c(chain_of(model), list(NULL))[[1L]]
  if (inherits(first, "ag_linear")) {
    dim_of(first$W)[[2L]]
  } else if (
    inherits(first, c("ag_layer_norm", "ag_rms_norm")) ||
      (inherits(first, "ag_batch_norm") && !any(vapply(chain_of(model), inherits, NA, "ag_conv")))
  ) {
    first$num_features
  }
}
