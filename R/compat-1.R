# Objects in format 1 hold closures that call the functions of this file by name, so the names and
# their arguments must stay. Format 2 shares the entry points that docs/architecture.md lists.

# Drops those closures, so that the methods are found at the call.
upgrade_object_1 <- function(self) {
  parent.env(self) <- topenv()
  is_method <- function(name) {
    home <- if (is.function(.subset2(self, name))) environment(.subset2(self, name))
    !is.null(home) && identical(home$self, self) && isNamespace(parent.env(home))
  }
  methods <- Filter(is_method, method_names(self))
  dropped <- c(methods, names(.subset2(self, ".buffers")), ".runner")
  rm(list = intersect(dropped, names(self)), envir = self)
  for (name in Filter(function(name) !bindingIsActive(name, self), names(self))) {
    assign(name, stored(.subset2(self, name)), self)
  }
  # Adam had one count for all parameters. Stale slots are made anew, with counts as `t` implies.
  if (inherits(self, "ag_optimizer_adam")) {
    assign(".slots", replace(.subset2(self, ".slots"), "given", list(NULL)), self)
  }
}

calling_method <- function(name) {
  force(name)
  function(self, ...) method_of(self, name)(self, ...)
}

ag_activation_forward <- calling_method("forward")
ag_batch_norm_forward <- calling_method("forward")
ag_conv_forward <- calling_method("forward")
ag_dropout_forward <- calling_method("forward")
ag_embedding_forward <- calling_method("forward")
ag_flatten_forward <- calling_method("forward")
ag_gru_forward <- calling_method("forward")
ag_layer_norm_forward <- calling_method("forward")
ag_linear_forward <- calling_method("forward")
ag_lstm_forward <- calling_method("forward")
ag_module_forward <- calling_method("forward")
ag_multihead_attention_forward <- calling_method("forward")
ag_pool_forward <- calling_method("forward")
ag_sc_dense_forward <- calling_method("forward")
ag_sequential_forward <- calling_method("forward")
ag_transformer_block_forward <- calling_method("forward")
layer_parameters <- calling_method("parameters")
optimizer_step <- calling_method("step")
optimizer_zero_grad <- calling_method("zero_grad")
scheduler_step <- calling_method("step")
scheduler_rate <- calling_method("get_lr")
loader_reset <- calling_method("reset")
loader_has_next <- calling_method("has_next")
loader_next_batch <- calling_method("next_batch")
loader_epoch <- calling_method("epoch")
loader_n_batches <- calling_method("n_batches")

buffer_access <- function(buffer, name, value) {
  if (missing(value)) read_data(buffer) else write_buffer(buffer, name, value)
}

# For saved copies of the constructors themselves.
buffer_binding <- function(buffer, name) {
  force(buffer)
  force(name)
  function(value) buffer_access(buffer, name, value)
}

add_loader_methods <- identity

new_runner <- function(model) NULL

# The cache of a compiled function had no class, and was saved with its dead plans.
upgrade_cache_1 <- function(cache) {
  rm(list = setdiff(names(cache), c(".format", "fn")), envir = cache)
  class(cache) <- "ag_plan_cache"
}

# A saved copy of an op or a loss records itself with these. It has only a first derivative.
record <- function(out, rule, inputs, saved = NULL) {
  if (is.null(state$tape)) {
    return(out)
  }
  row <- list(rule = if (identical(rule, pass_rule)) rule else refuse_saved_copy, fused = rule)
  .Call(C_record, out, state$tape, row, inputs, saved)
}

refuse_saved_copy <- function(g, saved, needs) {
  abort(
    c("derivative", "value"),
    "An op that vulkgrad 0.1.0 saved has no second derivative. Use the package's own function."
  )
}

delayedAssign("operators", ops)

softmax <- function(x, along, take_log, rule) {
  (if (take_log) ag_log_softmax else ag_softmax)(x, along)
}

softmax_rule <- log_softmax_rule <- NULL

weighted_entropy_rule <- function(g, saved, needs) {
  ops$entropy_of_ids$fused(g, c(saved, is_weighted = TRUE), needs)
}

# For a saved copy of ag_devices().
list_gpus <- function() ask_driver("vulkan")
