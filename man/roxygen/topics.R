# The map in ?vulkgrad. A topic names help pages, and lists every export that they document.
topics <- list(
  "Devices and precision" = c("ag_device", "ag_devices", "ag_memory_stats"),
  "Tensors" = c("ag_tensor", "ag_zeros", "ag_to_device", "tensor-generics", "tensor-indexing"),
  "Gradients" = c("with_grad_tape", "backward", "ag_grad", "ag_jacobian", "ag_gradcheck"),
  "Arithmetic" = c("ag_add", "ag_exp", "ag_erf", "ag_matmul"),
  "Linear algebra" = c("ag_triangular_solve", "ag_eigen"),
  "Activations" = c("ag_relu", "ag_elu", "ag_softmax"),
  "Reductions and shapes" = c("ag_sum", "ag_sample", "ag_reshape"),
  "Along a dimension" = c("ag_cumsum", "ag_sort", "ag_gather", "ag_pad", "ag_einsum"),
  "Images and attention" = c("ag_conv2d", "ag_max_pool2d", "ag_attention", "ag_rotary"),
  "Time and size" = c("ag_conv1d", "ag_interpolate"),
  "Losses" = c(
    "ag_mse_loss", "ag_softmax_cross_entropy_loss", "ag_focal_loss", "ag_gaussian_nll_loss",
    "ag_cosine_loss"
  ),
  "Layers" = c(
    "ag_linear", "ag_activation", "ag_dropout", "ag_batch_norm", "ag_layer_norm", "ag_embedding",
    "ag_conv", "ag_lstm", "ag_multihead_attention", "ag_sc_dense"
  ),
  "More layers" = c("ag_temporal_conv", "ag_resize", "ag_group_norm", "ag_embedding_bag"),
  "Initial weights" = "ag_init_xavier",
  "Models" = c(
    "ag_sequential", "ag_module", "ag_cache", "ag_train", "ag_freeze", "summary.ag_layer",
    "plot.ag_layer"
  ),
  "Training" = c(
    "optimizer_adam", "optimizer_rmsprop", "optimizer_lbfgs", "lr_scheduler_step",
    "lr_scheduler_plateau", "clip_grad_norm", "ag_dataloader"
  ),
  "Fitting" = c("ag_fit", "ag_augment", "dp_train"),
  "Data frames" = c(
    "ag_tabular", "predict.ag_tabular", "summary.ag_tabular", "plot.ag_tabular", "tidy.ag_tabular",
    "ag_mlp", "vulkgrad-tidymodels", "vulkgrad-mlr3", "vulkgrad-vetiver"
  ),
  "Serving" = c("predict.ag_layer", "ag_inference", "ag_feedforward"),
  "Files" = c("ag_save_model", "ag_state", "ag_read_safetensors", "ag_load_pytorch"),
  "ONNX" = c("ag_read_onnx", "ag_write_onnx"),
  "Speed" = c("ag_compile", "ag_profile"),
  "Your own ops and likelihoods" = c("ag_function", "ag_kernel", "ag_lift", "ag_objective")
)

blocks <- do.call(c, lapply(dir("R", full.names = TRUE), roxygen2::parse_file, env = NULL))
blocks <- Filter(function(block) roxygen2::block_has_tags(block, "rdname"), blocks)
functions <- vapply(blocks, function(block) as.character(block$call[[2]]), "")
pages <- vapply(blocks, roxygen2::block_get_tag_value, "", "rdname")
is_method <- grepl(".", functions, fixed = TRUE)

links <- function(page) {
  names <- c(page, functions[pages == page & !is_method])
  sprintf(ifelse(grepl("-", names), "[%s]", "[%s()]"), names)
}

c(
  "@section Topics:",
  sprintf("* **%s**: %s.", names(topics), sapply(topics, \(x) toString(unlist(lapply(x, links)))))
)
