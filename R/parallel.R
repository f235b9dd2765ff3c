#' Data-parallel training
#'
#' Trains with Adam on the mean gradient of several replicas of a model. In each iteration every
#' replica takes the next element of `data`, going round and round.
#'
#' If you have started `mirai::daemons()`, locally, over SSH or on a cluster, the replicas run
#' there. Each daemon needs vulkgrad, and gets the model, the data and the global variables that
#' your functions name, once. If the model is on a GPU, the daemons of one machine share its GPUs
#' among them. Without daemons the replicas run in this process, one after another. The result is
#' the same either way, dropout included, on the same kind of device. Running statistics are those
#' of the first replica.
#'
#' A daemon that dies or fails gives an error whose fields `model` and `loss_history` are those of
#' the last whole iteration.
#'
#' @param make_model A function of no arguments that builds the model: anything with
#'   `$parameters()`. It is called once, and the replicas are copies of its result.
#' @param data A list of samples or batches.
#' @param loss_fn `NULL`, if the output is itself the loss, or a function of the output and the
#'   target.
#' @param forward_fn `NULL`, for `model$forward(sample)`, or a function of the model and the sample
#'   that gives the output.
#' @param target_fn `NULL`, if the target is the sample itself, or a function that gives it.
#' @param n_gpu The number of replicas, which may exceed the devices. `NULL` is the number of
#'   connected daemons, or else of GPUs, and at least 1.
#' @param n_iter The number of iterations.
#' @param lr Adam's rate.
#' @param max_norm The mean gradient's largest norm.
#' @param verbose The interval in iterations at which to print the loss, `TRUE` for 10, or `FALSE`.
#' @return A list of the `params`, the `loss_history` (each iteration's mean) and the `model`.
#' @examples
#' batches <- replicate(4, simplify = FALSE, {
#'   x <- matrix(rnorm(40), 2)
#'   list(x = x, y = t(x[1, ] - 2 * x[2, ]))
#' })
#' result <- dp_train(
#'   function() ag_linear(2, 1),
#'   batches,
#'   loss_fn = ag_mse_loss,
#'   forward_fn = function(model, s) model$forward(s$x),
#'   target_fn = function(s) s$y,
#'   n_gpu = 2, n_iter = 100, lr = 0.1, verbose = 50
#' )
#' result$params$W
#' @export
dp_train <- function(
  make_model,
  data,
  loss_fn = NULL,
  forward_fn = NULL,
  target_fn = NULL,
  n_gpu = NULL,
  n_iter = 10,
  lr = 1e-3,
  max_norm = Inf,
  verbose = 10
) {
  check_function(make_model, "make_model")
  if (!is.list(data) || length(data) == 0L) {
    refuse(data, "data", "a list of one or more samples", is.list(data))
  }
  functions <- list(loss_fn = loss_fn, forward_fn = forward_fn, target_fn = target_fn)
  for (name in names(Filter(Negate(is.null), functions))) {
    check_function(functions[[name]], name)
  }
  daemons <- connected_daemons()
  count <- check_whole(
    n_gpu %||% max(1L, if (daemons > 0L) daemons else length(hardware_gpus())),
    "n_gpu"
  )
  n_iter <- check_whole(n_iter, "n_iter", min = 0)
  check_number(max_norm, "max_norm", min = 0)
  interval <- if (is.logical(verbose)) {
    10L * check_flag(verbose, "verbose")
  } else {
    check_whole(verbose, "verbose", min = 0)
  }

  model <- check_model(make_model())
  parameters <- parameter_list(parameters_of(model))
  optimizer <- optimizer_adam(parameters, lr)
  replica <- c(functions, list(model = model, data = data))
  result <- list(params = parameters_of(model), loss_history = numeric(), model = model)
  run_replicas <- function(turns, unused) lapply(turns, function(turn) take_turn(replica, turn))
  if (daemons > 0L) {
    on.exit(dismiss_replicas())
    run_replicas <- replicas_on_daemons(replica, result)
  }
  for (iteration in seq_len(n_iter)) {
    seeds <- sample.int(.Machine$integer.max, count)
    turns <- lapply(seq_len(count), function(i) {
      list(
        sample = ((iteration - 1) * count + i - 1) %% length(data) + 1,
        seed = seeds[[i]],
        is_first = i == 1L
      )
    })
    outcomes <- run_replicas(turns, result)
    step_on_mean(optimizer, parameters, outcomes, max_norm)
    result$loss_history[[iteration]] <- mean(vapply(outcomes, `[[`, 0, "loss"))
    if (interval > 0L && iteration %% interval == 0L) {
      cat(sprintf(
        "Iteration %d of %d: loss %.6g\n",
        iteration,
        n_iter,
        result$loss_history[[iteration]]
      ))
    }
  }
  result
}

# One replica's loss and gradients. They depend only on the model's state and on `turn`.
take_turn <- function(replica, turn) {
  model <- replica$model
  sample <- replica$data[[turn$sample]]
  seed <- random_state()
  on.exit({
    restore_random_state(seed)
    state$statistics_frozen <- NULL
  })
  set.seed(turn$seed, "Mersenne-Twister", "Inversion", "Rejection")
  state$statistics_frozen <- !turn$is_first
  loss <- with_grad_tape({
    out <- if (is.null(replica$forward_fn)) {
      model$forward(sample)
    } else {
      replica$forward_fn(model, sample)
    }
    if (is.null(replica$loss_fn)) {
      out
    } else {
      replica$loss_fn(out, (replica$target_fn %||% identity)(sample))
    }
  })
  grads <- differentiate(check_tensor(loss, "the loss"), retain = FALSE, add_to_grad = FALSE)
  list(
    loss = as.double(loss),
    gradients = gradients_in(grads, parameter_list(parameters_of(model)))
  )
}

step_on_mean <- function(optimizer, parameters, outcomes, max_norm) {
  optimizer$zero_grad()
  for (i in seq_along(parameters)) {
    found <- Filter(Negate(is.null), lapply(outcomes, function(outcome) outcome$gradients[[i]]))
    if (length(found) > 0L) {
      placed <- lapply(found, placed_like, master_of(parameters[[i]]), "gradient")
      write_gradient(
        gradient_cell(parameters[[i]]),
        parameters[[i]],
        ag_no_grad(Reduce(ag_add, placed) / length(outcomes))
      )
    }
  }
  if (max_norm < Inf) {
    clip_grad_norm(parameters, NULL, max_norm)
  }
  optimizer$step()
  optimizer$zero_grad()
}
