# The metric "accuracy". What the targets are is decided once for a fit, from all of them.

batch_accuracy <- function(out, y, fit) {
  if (is.null(fit$judge)) {
    fit$judge <- accuracy_judge(fit, out, y)
  }
  fit$judge(out, y)
}

# A function that gives the accuracy of a batch. `out` and `y` are a first one.
accuracy_judge <- function(fit, out, y) {
  classes <- dim_of(out, "the model's output")[[1L]]
  if (is.null(y) || !length(out) %in% (length(y) * c(1, classes))) {
    abort(
      "shape",
      "\"accuracy\" needs a target for each output, but the output is %s and `y` is %s.",
      format_dim(dim_of(out)),
      if (is.null(y)) "NULL" else format_dim(dim_of(y))
    )
  }
  sets <- list(fit$train$data$y, if (is.null(fit$held_out)) fit$validation$data$y)
  targets <- unlist(lapply(Filter(Negate(is.null), sets), as.double))
  if (length(out) > length(y)) {
    return(id_judge(read_ids(fit, targets, out, y), classes))
  }
  if (classes > 1L && has_one_class_each(matrix(targets, classes))) {
    return(function(out, y) {
      share_of(ag_cast(ag_argmax(out), "f32") == ag_argmax(reshape(y, dim_of(out))))
    })
  }
  label_judge(fit, targets, classes, length(levels_of(y)))
}

share_of <- function(hits) ag_mean(widened(hits))

# One-hot or soft targets, whose sums halves round, or one 1 among -1s.
has_one_class_each <- function(targets) {
  isTRUE(all(targets >= 0) && all(abs(colSums(targets) - 1) < 0.02)) ||
    isTRUE(all(abs(targets) == 1) && all(colSums(targets == 1) == 1))
}

# Positions whose id is no class, or is one that the loss ignores, do not count.
id_judge <- function(ids, classes) {
  if (is.null(ids)) {
    return(no_judge())
  }
  function(out, y) {
    predicted <- ag_cast(ag_argmax(out, base = ids$first), "f32")
    y <- ag_cast(reshape(y, dim_of(predicted)), "f32")
    counts <- (y >= ids$first) * (y < ids$first + classes)
    for (id in ids$ignored) {
      counts <- counts * (y != id)
    }
    as_weighted_mean(ag_sum((predicted == y) * counts) / ag_sum(counts), ag_sum(counts))
  }
}

no_judge <- function() {
  warn(
    "fit",
    "\"accuracy\" is NA, since `y` holds neither a factor, ids, one-hot targets nor two labels. %s",
    "Use \"rmse\", \"mae\" or a function of your own."
  )
  function(out, y) ag_tensor(NA_real_)
}

# The id of the `first` class, and any that are `ignored`; NULL if these are no ids.
read_ids <- function(fit, targets, out, y) {
  if (!is_whole(targets)) {
    return(NULL)
  }
  is_factor <- !is.null(levels_of(y))
  if (identical(fit$loss, ag_softmax_cross_entropy_loss)) {
    return(list(first = as.integer(is_factor)))
  }
  read <- ids_as_the_loss_reads_them(fit, targets, out, y)
  if (!is.null(read)) {
    return(read)
  }
  has_last <- max(targets) == dim_of(out)[[1L]]
  if (!is_factor && has_last == any(targets == 0)) {
    warn(
      "fit",
      "\"accuracy\" counts the ids in `y` from %d, but neither they nor `loss` show that. %s",
      as.integer(has_last),
      "Give `y` as a factor."
    )
  }
  list(first = as.integer(is_factor || has_last))
}

# An id that is ignored is frequent, or is at an end of the range.
max_probed_ids <- 64L

# At equal scores a loss pulls up the class that it takes an id for, and none if it ignores the id.
# NULL if this loss does not show it.
ids_as_the_loss_reads_them <- function(fit, targets, out, y) {
  distinct <- unique(targets)
  frequent <- distinct[order(-tabulate(match(targets, distinct)))]
  ids <- utils::head(unique(c(range(targets), frequent)), max_probed_ids)
  samples <- max(2, ceiling(length(ids) * sample_count(y) / length(y)))
  resized <- function(x) c(utils::head(dim_of(x), -1L), sample_count(x) * samples / sample_count(y))
  probe <- array(ids, resized(y))
  slopes <- slopes_of_loss(
    fit,
    filled_like(out, 1 / dim_of(out)[[1L]], as.integer(resized(out))),
    with_levels_of(placed_like(probe, y, "y"), y)
  )
  if (is.null(slopes) || anyNA(slopes)) {
    return(NULL)
  }
  slopes <- matrix(slopes, ncol = length(probe))
  is_ignored <- colSums(slopes != 0) == 0
  first <- unique((c(probe) - max.col(-t(slopes), "first") + 1)[!is_ignored])
  if (length(first) == 1L && first %in% 0:1) {
    list(first = first, ignored = setdiff(probe[is_ignored], probe[!is_ignored]))
  }
}

# The gradient at `scores`, or NULL if there is none. The call is no part of the fit.
slopes_of_loss <- function(fit, scores, y) {
  scores <- as_parameter(scores, scores)
  on.exit(fit$optimizer$zero_grad())
  without_trace(fit, {
    backward(with_grad_tape(fit$loss(scores, y)))
    scores$grad
  })
}

without_trace <- function(fit, code) {
  leaving_no_trace(fit, tryCatch(code, error = function(unused) NULL))
}

leaving_no_trace <- function(fit, code) {
  bindings <- users_bindings(fit$model, fit$loss)
  values <- bound_values(bindings)
  on.exit(restore_bindings(bindings, values))
  preserving_seed(suppressWarnings(code))
}

# Each output says yes or no.
label_judge <- function(fit, targets, classes, nlevels) {
  labels <- two_labels(targets, nlevels)
  if (is.null(labels)) {
    return(no_judge())
  }
  if (classes > 1L) {
    warn(
      "fit",
      "`y` is not one-hot, so \"accuracy\" is the share of single labels that are right. %s",
      "For another meaning, give a function in `metrics`."
    )
  }
  threshold <- if (gives_probabilities(fit)) 0.5 else 0
  if (threshold == 0 && mean(labels) != 0 && !is.null(fit$loss) && is_regression_loss(fit$loss)) {
    inform(
      "\"accuracy\" asks whether the output is above 0, but `loss` pulls it to %g or %g. %s",
      labels[[1L]],
      labels[[2L]],
      "Use ag_bce_with_logits_loss(), or end the model in a sigmoid."
    )
  }
  function(out, y) share_of((widened(out) > threshold) == (reshape(y, dim_of(out)) > mean(labels)))
}

# The labels for no and yes, or NULL. Targets between 0 and 1 are soft labels.
two_labels <- function(targets, nlevels) {
  if (nlevels > 0L) {
    if (nlevels <= 2L) c(1, 2)
  } else if (isTRUE(all(targets >= 0 & targets <= 1))) {
    c(0, 1)
  } else {
    Find(function(labels) all(targets %in% labels), list(c(-1, 1), c(1, 2)))
  }
}

is_regression_loss <- function(loss) {
  known <- c("ag_mse_loss", "ag_l1_loss", "ag_huber_loss")
  any(known %in% all.names(body(loss))) || any(vapply(mget(known, topenv()), identical, NA, loss))
}

gives_probabilities <- function(fit) {
  last <- utils::tail(c(list(NULL), chain_of(fit$model)), 1L)[[1L]]
  if (inherits(last, c("ag_linear", "ag_conv", "ag_activation"))) {
    return(identical(last$activation %||% last$name, "sigmoid"))
  }
  if (identical(last, ag_sigmoid)) {
    return(TRUE)
  }
  !identical(fit$loss, ag_bce_with_logits_loss) && stays_within_0_and_1(fit)
}

# Code of the user's may end in a sigmoid. Scores would leave its range, if only for extreme inputs.
stays_within_0_and_1 <- function(fit) {
  x <- first_samples(fit$train, 16L)$x
  scaled <- function(scale) {
    # Ids beside other inputs stay as they are.
    map_parts(x, function(part) if (is.list(x) && dtype_of(part) == "i32") part else part * scale)
  }
  outputs <- unlist(lapply(c(1, 100, -100), function(scale) {
    without_trace(fit, as.double(fit$model$forward(if (scale == 1) x else scaled(scale))))
  }))
  all(outputs >= 0 & outputs <= 1, na.rm = TRUE)
}
