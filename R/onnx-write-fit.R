# Writes a fit of ag_tabular() or ag_mlp(). All that predict() does is said again in tensor
# operations, which are traced as any model's are. The file is then compared with predict().

fit_bytes <- function(fit, example, dynamic, double, asked) {
  fit <- if (inherits(fit, "ag_mlp")) current_mlp(fit) else current_tabular(fit)
  check_writable_fit(fit)
  asked <- asked_predictions(fit, asked)
  ports <- fit_ports(fit, example)
  if (is.null(example) && !dynamic) {
    abort("value", "`dynamic = FALSE` needs an `example`, whose number of rows the file takes.")
  }
  trials <- fit_trials(fit, ports, example, dynamic, asked)
  if (isTRUE(fit$design$takes_offset)) {
    ports <- c(ports, list(.offset = list(kind = "number")))
  }
  parts <- with_placement(
    c("cpu", "f64"),
    ag_no_grad({
      net <- net_of_fit(fit, if (double) "f64" else "f32")
      run <- function(inputs) {
        variables <- fit_variables(fit, port_columns(inputs, ports))
        out <- net$run(net_inputs(fit, variables$predictors, inputs[[1L]]))
        offsets <- c(variables$offsets, inputs[names(inputs) == ".offset"])
        # An infinite offset counts as missing.
        link <- Reduce(\(link, x) link + x + (x - x), offsets, written_link(out, fit$decoder))
        written_predictions(fit, link, asked)
      }
      inputs <- lapply(ports, port_placeholder, nrow(trials[[1L]]$rows))
      model_bytes(
        traced_model(run, inputs, net$tensors, dynamic),
        TRUE,
        function(graph, X, i) port_value(graph, X, ports[[i]]),
        function(graph, X, name) prediction_value(graph, X, name, fit$decoder),
        "table"
      )
    })
  )
  check_fit_read_back(parts, trials)
  parts
}

check_writable_fit <- function(fit) {
  if (inherits(fit, "ag_tabular") && !is.null(fit$blueprint)) {
    refuse_lacking("a recipe's steps. Bake the data, and fit on that")
  }
  if (length(fit$design$outside) > 0L) {
    abort("value", "This fit cannot predict: %s", outside_advice(fit$design$outside))
  }
}

# `given` has arguments of predict(). Gives them with the `types` of prediction that are written.
asked_predictions <- function(fit, given) {
  is_mlp <- inherits(fit, "ag_mlp")
  known <- c("type", if (!is_mlp) c("interval", "level", "eval_time"))
  if (!all((names(given) %||% character(length(given))) %in% known)) {
    abort("value", "For this fit, `...` takes only %s.", backticked(known))
  }
  types <- if (is.null(given$type) && !is.null(fit$decoder$levels)) {
    c("class", "prob")
  } else if (is_mlp) {
    given$type %||% "numeric"
  } else {
    prediction_type(given$type, fit$decoder)
  }
  list(types = as.list(types), settings = given[names(given) != "type"])
}

# The `tensors` of the nets, and `run`, from their inputs to their outputs in f64.
net_of_fit <- function(fit, dtype) {
  if (inherits(fit, "ag_mlp")) {
    model <- ag_eval(unserialize(serialize(fit$model, NULL)))
    tensors <- named_tensors(model)
    lapply(tensors, function(x) prim_assign(x, prim_convert(x, "cpu", dtype)))
    forward <- function(inputs) model$forward(if (is.null(inputs$codes)) inputs$x else inputs)
  } else {
    ensemble <- map_parts(fit$ensemble, prim_convert, "cpu", dtype)
    for (kind in names(ensemble$members)) {
      weights <- ensemble$members[[kind]]$weights
      ensemble$members[[kind]]$weights <- lapply(weights, ag_param, dtype = dtype)
    }
    tensors <- flatly_named(lapply(ensemble$members, `[[`, "weights"), "net")
    forward <- function(inputs) ag_mean(ensemble_outputs(ensemble, inputs), along = 3L)
  }
  run <- function(inputs) {
    inputs$x <- prim_convert(inputs$x, "cpu", dtype)
    out <- with_placement(c("cpu", dtype), forward(inputs))
    prim_convert(reshape(out, dim_of(out)[1:2]), "cpu", "f64")
  }
  list(tensors = tensors, run = run)
}
