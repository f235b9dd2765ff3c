# Layers, optimizers, schedulers, loaders and engines are environments that hold only data: a class,
# a `.format` and fields. `$` finds their methods in the table below, so an object that was saved
# before a method existed has it too. Code that runs in every step reads plain fields with
# .subset2(), which spares the dispatch.

object_format <- 2L

# The enclosure makes R load the package when it reads a saved object.
new_object <- function(class, fields) {
  self <- list2env(lapply(fields, stored), new.env(parent = topenv()))
  self$.format <- object_format
  class(self) <- class
  self
}

# Each is a function of `self`. A field of the same name hides it.
class_methods <- function() {
  list(
    ag_layer = c(parameters = member_parameters, params = member_parameters),
    ag_activation = c(forward = activation_forward),
    ag_adaptive_pool = c(forward = adaptive_pool_forward),
    ag_augment = c(forward = augment_forward),
    ag_batch_norm = c(forward = batch_norm_forward),
    ag_channel_dropout = c(forward = channel_dropout_forward),
    ag_conv = c(forward = conv_forward),
    ag_conv_transpose = c(forward = conv_transpose_forward),
    ag_dropout = c(forward = dropout_forward),
    ag_embedding = c(forward = embedding_forward),
    ag_embedding_bag = c(forward = embedding_bag_forward),
    ag_flatten = c(forward = flatten_forward),
    ag_global_pool = c(forward = global_pool_forward),
    ag_group_norm = c(forward = group_norm_forward),
    ag_gru = c(forward = gru_forward),
    ag_layer_norm = c(forward = layer_norm_forward),
    ag_linear = c(forward = linear_forward),
    ag_lstm = c(forward = lstm_forward),
    ag_module = c(forward = module_forward),
    ag_multihead_attention = c(forward = multihead_attention_forward),
    ag_onnx = c(forward = onnx_forward),
    ag_pool = c(forward = pool_forward),
    ag_prelu = c(forward = prelu_forward),
    ag_resize = c(forward = resize_forward),
    ag_rms_norm = c(forward = rms_norm_forward),
    ag_sc_dense = c(forward = sc_dense_forward),
    ag_sequential = c(forward = chain_forward),
    ag_temporal_conv = c(forward = temporal_conv_forward),
    ag_temporal_conv_transpose = c(forward = temporal_conv_forward),
    ag_temporal_pool = c(forward = temporal_pool_forward),
    ag_transformer_block = c(forward = transformer_block_forward),
    ag_cache = c(positions = cache_positions, reset = reset_cache, length = cache_length),
    ag_optimizer = c(step = step_optimizer, zero_grad = clear_gradients),
    ag_optimizer_lbfgs = c(step = step_lbfgs),
    lr_scheduler_plateau = c(step = step_plateau),
    lr_scheduler = c(step = step_scheduler, get_lr = present_rate),
    ag_dataloader = c(
      reset = reset_loader,
      has_next = has_next_batch,
      next_batch = next_batch,
      epoch = all_batches,
      n_batches = batch_count
    )
  )
}

# In the form that src/r/object.c reads.
register_methods <- function() {
  prepared <- function(method) {
    arguments <- as.list(formals(method))[-1L]
    list(method, as.pairlist(arguments), as.pairlist(lapply(names(arguments), as.name)))
  }
  classes <- lapply(class_methods(), function(methods) list2env(lapply(methods, prepared)))
  .Call(C_set_methods, list(object_format, list2env(classes)))
}

method_names <- function(self) unlist(lapply(class_methods()[class(self)], names), FALSE, FALSE)

# Methods that were taken from an object call this, saved ones too.
method_of <- function(self, name) {
  method <- .Call(C_method, self, name)
  if (is.null(method) && is_own_object(self)) .Call(C_method, self, name) else method
}

# As `x$name`, for our objects and for users' lists and environments alike.
member_of <- function(x, name) {
  found <- .Call(C_member, x, name)
  if (!is.null(found)) {
    found
  } else if (is_own_object(x)) {
    .Call(C_member, x, name)
  } else {
    .subset2(x, name)
  }
}

members_of <- function(self, names) {
  members <- lapply(names, member_of, x = self)
  names(members) <- names
  members
}

# Others may use our class names. One of ours is brought to the present format.
is_own_object <- function(x) {
  format <- if (is.environment(x) && is.object(x)) .subset2(x, ".format")
  if (is.null(format)) {
    return(FALSE)
  }
  if (.Call(C_identical, format, object_format)) {
    return(TRUE)
  }
  if (check_format(format, object_format, class(x)[[1L]]) == 1L) {
    upgrade_object_1(x)
  }
  assign(".format", object_format, x)
  TRUE
}

check_format <- function(format, newest, what) {
  if (!is.numeric(format) || length(format) != 1L || !format %in% seq_len(newest)) {
    abort(
      "file",
      "This %s was saved by a newer version: its format is %s, and this one reads up to %d. %s",
      what,
      describe(format),
      newest,
      "Update vulkgrad."
    )
  }
  format
}

#' @export
`$.ag_layer` <- function(x, name) {
  found <- .Call(C_member, x, name)
  if (!is.null(found)) {
    return(found)
  }
  if (!is.character(name) || identical(name, ".format") || !is_own_object(x)) {
    return(NextMethod())
  }
  buffer <- .subset2(x, ".buffers")[[name]]
  if (is.null(buffer)) member_of(x, name) else read_data(buffer)
}

#' @export
`$<-.ag_layer` <- function(x, name, value) {
  if (identical(name, ".format") || !is_own_object(x)) {
    return(NextMethod())
  }
  buffer <- .subset2(x, ".buffers")[[name]]
  if (!is.null(buffer)) {
    write_buffer(buffer, name, value)
    return(x)
  }
  # To a recording, a look at the old value would be a read.
  if (!is.null(state$recorder)) {
    watch_own_object(x)
    assign(name, stored(value), x)
    return(x)
  }
  before <- member_of(x, name)
  # `x$a$b <- value` assigns `x$a` as well.
  if (is.null(before) || is.atomic(before) || !identical(before, value)) {
    note_new_member(x, name, before, value)
    assign(name, stored(value), x)
  }
  x
}

#' @export
`$.ag_optimizer` <- function(x, name) {
  if (!is.null(state$recorder)) {
    note_setting_read(x, name)
  }
  found <- .Call(C_member, x, name)
  if (!is.null(found)) {
    return(found)
  }
  if (identical(name, ".format") || !is_own_object(x)) NextMethod() else member_of(x, name)
}

#' @export
`$<-.ag_optimizer` <- function(x, name, value) {
  if (!is.null(state$recorder) && is_live_setting(x, name)) {
    write_setting_at_each_run(x, name, value)
    return(x)
  }
  if (!is.null(state$recorder)) {
    watch_own_object(x)
  }
  NextMethod()
}

#' @export
`[[.ag_layer` <- `$.ag_layer`

#' @export
`[[<-.ag_layer` <- `$<-.ag_layer`

#' @export
`[[.ag_optimizer` <- `$.ag_optimizer`

#' @export
`[[<-.ag_optimizer` <- `$<-.ag_optimizer`

#' @export
`$.lr_scheduler` <- `$.ag_optimizer`

#' @export
`[[.lr_scheduler` <- `$.ag_optimizer`

#' @export
`$<-.lr_scheduler` <- `$<-.ag_optimizer`

#' @export
`[[<-.lr_scheduler` <- `$<-.ag_optimizer`

#' @export
`$.ag_dataloader` <- `$.ag_layer`

#' @export
`[[.ag_dataloader` <- `$.ag_layer`

#' @export
`$.ag_inference` <- `$.ag_layer`

#' @export
`[[.ag_inference` <- `$.ag_layer`

#' @export
.DollarNames.ag_layer <- function(x, pattern = "") {
  labels <- c(names(x), if (is_own_object(x)) c(method_names(x), names(.subset2(x, ".buffers"))))
  grep(pattern, unique(labels[!startsWith(labels, ".")]), value = TRUE)
}

#' @export
.DollarNames.ag_optimizer <- .DollarNames.ag_layer

#' @export
.DollarNames.lr_scheduler <- .DollarNames.ag_layer

#' @export
.DollarNames.ag_dataloader <- .DollarNames.ag_layer
