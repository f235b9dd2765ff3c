# The optimizer's settings in a resumed fit. Those with which the checkpoint's fit started go on as
# its scheduler and callbacks left them; any others are what the user wants from here on.

# Call it before a scheduler is made, since one cycle sets a first rate at once.
starting_settings <- function(optimizer, scheduler) {
  settings <- optimizer_state(optimizer)
  settings$t <- NULL
  if (inherits(scheduler, "lr_scheduler_one_cycle") && scheduler$calls == 0L) {
    settings$lr <- scheduler$lr_max
  }
  settings
}

# An optimizer that is given again has the rate at which its fit ended, perhaps within an epoch.
note_final_rate <- function(optimizer) assign(".final_rate", optimizer$lr, optimizer)

# Returns the names of the settings that are new.
restore_with_given_settings <- function(fit, saved) {
  given <- fit$started
  final_rate <- fit$optimizer$.final_rate
  is_new <- function(name) {
    known <- Filter(length, list(saved$started[[name]], if (name == "lr") final_rate))
    is_same <- function(value) identical(as.double(value), as.double(given[[name]]))
    length(known) > 0L && !any(vapply(known, is_same, NA))
  }
  changed <- Filter(is_new, names(given))
  saved$state$optimizer[changed] <- given[changed]
  restore_training_state(fit, saved$state)
  kept <- setdiff(names(saved$started), changed)
  fit$started[kept] <- saved$started[kept]
  if ("lr" %in% changed && !is.null(fit$scheduler)) {
    # A rate that is assigned to a used optimizer is the present one, and any other is the peak.
    fit$started$lr <- given$lr / if (is.null(final_rate)) 1 else share_of_peak(fit$scheduler)
    fit$scheduler$lr_max <- fit$started$lr
    fit$optimizer$lr <- if (is.null(final_rate)) rate_from_peak(fit$scheduler) else given$lr
  }
  changed
}

# The rate to which a scheduler's calls so far lead from its peak.
rate_from_peak <- function(scheduler) {
  if (inherits(scheduler, "lr_scheduler_step")) {
    scheduler$lr_max * scheduler$gamma^(scheduler$calls %/% scheduler$step_size)
  } else {
    scheduled_rate(scheduler, scheduler$calls)
  }
}

share_of_peak <- function(scheduler) {
  share <- rate_from_peak(scheduler) / scheduler$lr_max
  ifelse(is.finite(share) & share > 0, share, 1)
}
