# Makes ag_mlp() an engine of parsnip's mlp(), whichever package is loaded first.

register_with_parsnip_when_loaded <- function() {
  if (isNamespaceLoaded("parsnip")) {
    register_with_parsnip()
  }
  setHook(packageEvent("parsnip", "onLoad"), function(...) register_with_parsnip())
}

# For each argument of mlp(), ours.
parsnip_arguments <- c(
  hidden_units = "hidden",
  penalty = "penalty",
  dropout = "dropout",
  epochs = "epochs",
  activation = "activation",
  learn_rate = "learn_rate"
)

register_with_parsnip <- function() {
  if ("vulkgrad" %in% parsnip::get_from_env("mlp")$engine) {
    return(invisible())
  }
  types <- list(regression = "numeric", classification = c("class", "prob"))
  for (mode in names(types)) {
    parsnip::set_model_engine("mlp", mode, "vulkgrad")
    parsnip::set_dependency("mlp", "vulkgrad", "vulkgrad", mode)
    parsnip::set_fit(
      "mlp",
      mode,
      "vulkgrad",
      list(
        # For any other interface, parsnip drops offsets and rows with gaps before we see them.
        interface = "formula",
        protect = c("formula", "data"),
        func = c(pkg = "vulkgrad", fun = "ag_mlp"),
        defaults = list(verbose = FALSE)
      )
    )
    parsnip::set_encoding(
      "mlp",
      mode,
      "vulkgrad",
      list(
        predictor_indicators = "none",
        compute_intercept = FALSE,
        remove_intercept = FALSE,
        allow_sparse_x = FALSE
      )
    )
    for (type in types[[mode]]) {
      parsnip::set_pred(
        "mlp",
        mode,
        "vulkgrad",
        type,
        list(
          pre = NULL,
          post = without_prefix,
          func = c(fun = "predict"),
          args = list(object = quote(object$fit), new_data = quote(new_data), type = type)
        )
      )
    }
  }
  for (name in names(parsnip_arguments)) {
    dial <- list(pkg = "dials", fun = name)
    if (name == "activation") {
      dial$values <- c("relu", "tanh", "sigmoid", "gelu", "silu", "leaky_relu", "softplus")
    }
    parsnip::set_model_arg("mlp", "vulkgrad", name, parsnip_arguments[[name]], dial, FALSE)
  }
}

# parsnip names the columns itself.
without_prefix <- function(predictions, object) {
  if (ncol(predictions) == 1L) {
    predictions[[1L]]
  } else {
    stats::setNames(predictions, sub("^\\.pred_", "", names(predictions)))
  }
}
