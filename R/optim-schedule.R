#' Learning-rate schedules
#'
#' A scheduler's `$step()` sets its optimizer's `$lr` and returns it invisibly; `$get_lr()` reads
#' it. The peak of a cosine or a cycle is the optimizer's rate when the scheduler is made. Each
#' group of parameters follows the schedule from its own rate. See also [lr_scheduler_plateau()].
#'
#' * `lr_scheduler_step()` multiplies the rate by `gamma` at every `step_size`-th call.
#' * `lr_scheduler_cosine()` sets, at call `k`, the rate at phase `t / T_max` of a half cosine,
#'   where `t` is `min(k - 1, T_max - 1)`, or `(k - 1) %% T_max` with `restart`.
#' * `lr_scheduler_one_cycle()` rises in equal steps to the peak, then falls along a half cosine
#'   towards zero. It sets the first rate at once, so call `$step()` after each optimizer step.
#'
#' @param optimizer An optimizer.
#' @param step_size,gamma The period and the factor of the decay.
#' @param T_max The length of the half cosine, in calls.
#' @param lr_min The rate that it falls towards.
#' @param restart Whether it then starts again.
#' @param steps The number of optimizer steps in the cycle. After them the last rate stays.
#' @param warmup The share of those that the rise takes.
#' @return A scheduler.
#' @examples
#' optimizer <- function() optimizer_sgd(list(ag_param(1)), lr = 0.1)
#' rates <- function(scheduler) replicate(6, scheduler$step())
#' rates(lr_scheduler_step(optimizer(), step_size = 2, gamma = 0.5))
#' rates(lr_scheduler_cosine(optimizer(), T_max = 4))
#' rates(lr_scheduler_one_cycle(optimizer(), steps = 7, warmup = 0.5))
#' @export
lr_scheduler_step <- function(optimizer, step_size, gamma = 0.1) {
  new_scheduler(
    "lr_scheduler_step",
    optimizer,
    list(step_size = check_whole(step_size, "step_size"), gamma = check_nonnegative(gamma, "gamma"))
  )
}

#' @rdname lr_scheduler_step
#' @export
lr_scheduler_cosine <- function(optimizer, T_max, lr_min = 0, restart = FALSE) {
  new_scheduler(
    "lr_scheduler_cosine",
    optimizer,
    list(
      T_max = check_whole(T_max, "T_max"),
      lr_min = check_nonnegative(lr_min, "lr_min"),
      restart = check_flag(restart, "restart")
    )
  )
}

#' @rdname lr_scheduler_step
#' @export
lr_scheduler_one_cycle <- function(optimizer, steps, warmup = 0.1) {
  self <- new_scheduler(
    "lr_scheduler_one_cycle",
    optimizer,
    list(steps = check_whole(steps, "steps"), warmup = check_number(warmup, "warmup", 0, 1))
  )
  optimizer$lr <- scheduled_rate(self, 0L)
  self
}

new_scheduler <- function(class, optimizer, fields) {
  if (!inherits(optimizer, "ag_optimizer")) {
    refuse(optimizer, "optimizer", "an optimizer", FALSE)
  }
  fields <- c(fields, list(optimizer = optimizer, lr_max = optimizer$lr, calls = 0L))
  new_object(c(class, "lr_scheduler"), fields)
}

present_rate <- function(self) self$optimizer$lr

step_scheduler <- function(self) {
  if (!is.null(state$recorder)) {
    assign("steps_scheduler", TRUE, state$recorder)
  }
  invisible(at_each_run(call("advance_schedule", self)))
}

advance_schedule <- function(self) {
  calls <- .Call(C_set_field, self, "calls", .subset2(self, "calls") + 1L)
  .Call(C_set_field, .subset2(self, "optimizer"), "lr", scheduled_rate(self, calls))
}

# The rate after this many calls.
scheduled_rate <- function(self, calls) UseMethod("scheduled_rate")

#' @export
scheduled_rate.lr_scheduler_step <- function(self, calls) {
  self$optimizer$lr * if (calls %% self$step_size == 0L) self$gamma else 1
}

#' @export
scheduled_rate.lr_scheduler_cosine <- function(self, calls) {
  t <- if (self$restart) (calls - 1L) %% self$T_max else min(calls, self$T_max) - 1L
  self$lr_min + (self$lr_max - self$lr_min) * half_cosine(t / self$T_max)
}

#' @export
scheduled_rate.lr_scheduler_one_cycle <- function(self, calls) {
  step <- min(calls + 1L, self$steps)
  peak <- max(1, round(self$warmup * self$steps))
  self$lr_max *
    if (step <= peak) step / peak else half_cosine((step - peak) / (self$steps - peak + 1))
}

half_cosine <- function(phase) (1 + cos(pi * phase)) / 2

#' @export
print.lr_scheduler <- function(x, ...) {
  calls <- counted(x$calls, "call")
  rate <- format_setting(x$get_lr())
  cat(sprintf("<%s: lr = %s after %s>\n", class(x)[[1]], rate, calls))
  invisible(x)
}
