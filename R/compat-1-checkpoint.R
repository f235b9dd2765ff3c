# A checkpoint of version 1 has no digests, and numbers the optimizer's tensors in their order.
upgrade_checkpoint_1 <- function(saved, fit) {
  term <- "tensors in the model and the optimizer"
  model <- state_tensors(fit$model)
  labels <- names(saved$state$tensors)
  is_optimizers <- startsWith(labels, "optimizer state ")
  optimizers <- optimizer_tensor_names_1(fit$optimizer, model)
  # It lacks a module's tensors that are not parameters.
  is_alike <- all(labels[!is_optimizers] %in% names(model)) &&
    all(names(model_parameters(fit$model)) %in% labels) &&
    sum(is_optimizers) == length(optimizers)
  if (!is_alike) {
    refuse_checkpoint(fit, term)
  }
  names(saved$state$tensors)[is_optimizers] <- optimizers
  saved$terms[[term]] <- NULL
  saved$started <- list(lr = saved$state$scheduler$lr_max %||% saved$state$optimizer$lr)
  saved$caveat <- paste(
    "It is of version 1, which tells only the sizes of its data and model:",
    "delete it if those or the loss have changed."
  )
  saved
}

optimizer_tensor_names_1 <- function(optimizer, model) {
  slots <- optimizer_slots(optimizer)
  each <- lapply(trained_names(optimizer, model), function(name) {
    c(setdiff(name, names(model)), moment_names(name, slots$moments))
  })
  c(unlist(each), if (!is.null(slots$scaler)) c("loss scale", "loss pause"))
}
