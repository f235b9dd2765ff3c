#' Lower the rate when progress stops
#'
#' `$step(value)` takes a measure of the model, such as its validation loss. When that has failed to
#' improve more than `patience` times in a row, the rate of each group is multiplied by `factor`.
#' The rule is that of PyTorch's `ReduceLROnPlateau`. [ag_fit()] makes the call after each epoch.
#'
#' @inheritParams lr_scheduler_step
#' @param mode Whether the measure should fall or rise.
#' @param factor What the rate is multiplied by.
#' @param patience The number of calls without improvement that are let pass.
#' @param threshold,threshold_mode By how much a value must beat the best: as a share of that
#'   (`"rel"`), or as a difference (`"abs"`).
#' @param cooldown The number of calls after a cut that are not counted.
#' @param min_lr The rate is not cut below this: one number, or one for each group.
#' @param eps A smaller cut than this is not made.
#' @param monitor The column of the history that [ag_fit()] passes. `NULL` is `val_loss`, or without
#'   validation `loss`.
#' @return A scheduler.
#' @examples
#' scheduler <- lr_scheduler_plateau(optimizer_sgd(list(ag_param(1)), lr = 0.1), patience = 1)
#' sapply(c(3, 2, 2, 2, 1), scheduler$step)
#' @export
lr_scheduler_plateau <- function(
  optimizer,
  mode = c("min", "max"),
  factor = 0.1,
  patience = 10,
  threshold = 1e-4,
  threshold_mode = c("rel", "abs"),
  cooldown = 0,
  min_lr = 0,
  eps = 1e-8,
  monitor = NULL
) {
  if (!is.null(monitor) && !(is.character(monitor) && is_single(monitor))) {
    refuse(monitor, "monitor", "the name of a column", is.character(monitor))
  }
  self <- new_scheduler(
    "lr_scheduler_plateau",
    optimizer,
    list(
      mode = check_choice(mode, "mode", c("min", "max")),
      factor = check_share(factor, "factor"),
      patience = check_whole(patience, "patience", min = 0),
      threshold = check_nonnegative(threshold, "threshold"),
      threshold_mode = check_choice(threshold_mode, "threshold_mode", c("rel", "abs")),
      cooldown = check_whole(cooldown, "cooldown", min = 0),
      eps = check_nonnegative(eps, "eps"),
      monitor = monitor,
      waited = 0L,
      cooling = 0L
    )
  )
  is_for_each <- is.numeric(min_lr) && length(min_lr) == length(optimizer$lr)
  self$min_lr <- vapply(if (is_for_each) min_lr else list(min_lr), check_nonnegative, 0, "min_lr")
  self$best <- if (self$mode == "min") Inf else -Inf
  self
}

is_plateau <- function(scheduler) inherits(scheduler, "lr_scheduler_plateau")

step_plateau <- function(self, value) {
  refuse_in_recording("A plateau schedule cannot step", "Give it the value outside.")
  if (missing(value) || length(value) != 1L || !(is.numeric(value) || is_ag_tensor(value))) {
    abort("type", "A plateau schedule needs one number to watch, as in `$step(val_loss)`.")
  }
  value <- as.double(if (is_ag_tensor(value)) read_data(value) else value)
  way <- if (self$mode == "min") -1 else 1
  margin <- way * self$threshold
  bar <- if (self$threshold_mode == "rel") self$best * (1 + margin) else self$best + margin
  has_improved <- isTRUE(way * value > way * bar)
  if (has_improved) {
    self$best <- value
  }
  self$waited <- if (has_improved || self$cooling > 0L) 0L else self$waited + 1L
  self$cooling <- max(0L, self$cooling - 1L)
  self$calls <- self$calls + 1L
  rate <- self$optimizer$lr
  if (self$waited > self$patience) {
    lower <- pmax(rate * self$factor, self$min_lr)
    rate <- ifelse(rate - lower > self$eps, lower, rate)
    assign("lr", rate, self$optimizer)
    self$waited <- 0L
    self$cooling <- self$cooldown
  }
  invisible(rate)
}

# Its cuts so far hang on the values that it saw, so a new peak is simply the present rate.
#' @export
scheduled_rate.lr_scheduler_plateau <- function(self, calls) self$lr_max
