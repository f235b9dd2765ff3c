# Runs dp_train()'s replicas on mirai daemons. Every daemon holds the model and the data, and gets
# the model's numbers with each turn, so any of them can take any turn.

connected_daemons <- function() if (isNamespaceLoaded("mirai")) mirai::status()$connections else 0L

# A call that a daemon can evaluate: one of this package's functions, on `argument`.
daemon_call <- function(name) {
  call("do.call", call(":::", quote(vulkgrad), as.name(name)), quote(list(argument)))
}

on_every_daemon <- function(name, argument) {
  code <- daemon_call(name)
  mirai::everywhere(code, .args = list(argument = argument))
}

# The values of the tasks. `so_far` is the result of dp_train() up to now.
collect_tasks <- function(tasks, daemons, so_far) {
  fail <- function(kind, reason) {
    lapply(tasks, mirai::stop_mirai)
    abort_with(
      so_far[c("model", "loss_history")],
      kind,
      "%s The error's field `model` has the model after iteration %d.",
      reason,
      length(so_far$loss_history)
    )
  }
  began <- .Call(C_seconds)
  while (any(vapply(tasks, mirai::unresolved, NA))) {
    waited <- .Call(C_seconds) - began
    if (waited > 0.1 && connected_daemons() < daemons) {
      fail("device", "A daemon died.")
    }
    Sys.sleep(min(0.05, waited / 10))
  }
  values <- lapply(tasks, function(task) task$data)
  for (value in Filter(mirai::is_error_value, values)) {
    if (mirai::is_mirai_error(value)) {
      fail("value", sprintf("A replica failed: %s", conditionMessage(value)))
    }
    fail("device", "A daemon died.")
  }
  if (connected_daemons() < daemons) {
    fail("device", "A daemon died.")
  }
  values
}

# What a turn reads of the model.
shared_tensors <- function(model) {
  tensors <- c(model_parameters(model), model_buffers(model))
  c(tensors, unlist(lapply(tensors, .subset2, "loss_scale")))
}

# Sets the daemons up, and returns a function that runs a list of turns on them.
replicas_on_daemons <- function(replica, so_far) {
  daemons <- connected_daemons()
  model <- replica$model
  processes <- collect_tasks(on_every_daemon("process_name", NULL), daemons, so_far)
  setup <- list(
    processes = do.call(rbind, processes),
    placement = c(model_placement(model)[[1L]], state$dtype),
    # As bytes, so that no tensor opens a GPU before the daemon has chosen one.
    bytes = serialize(list(replica = replica, globals = globals_of(replica)), NULL)
  )
  collect_tasks(on_every_daemon("install_replica", setup), daemons, so_far)
  code <- daemon_call("take_remote_turn")
  function(turns, so_far) {
    numbers <- on_cpu(shared_tensors(model))
    tasks <- lapply(turns, function(turn) {
      mirai::mirai(code, .args = list(argument = c(turn, list(numbers = numbers))))
    })
    outcomes <- collect_tasks(tasks, daemons, so_far)
    assign_all(model_buffers(model), outcomes[[1L]]$buffers)
    lapply(do.call(c, lapply(outcomes, `[[`, "warnings")), warning)
    outcomes
  }
}

dismiss_replicas <- function() {
  if (connected_daemons() > 0L) {
    tasks <- on_every_daemon("remove_replica", NULL)
    deadline <- .Call(C_seconds) + 1
    while (any(vapply(tasks, mirai::unresolved, NA)) && .Call(C_seconds) < deadline) {
      Sys.sleep(0.005)
    }
  }
}

# The global variables that the replica's functions name, and those that these name in turn.
globals_of <- function(replica) {
  globals <- list()
  seen <- utils::hashtab("address")
  follow <- function(x) {
    if (is.list(x) || is_layer(x)) {
      is_new <- is.list(x) || is.null(utils::gethash(seen, x))
      if (is.environment(x)) {
        utils::sethash(seen, x, TRUE)
      }
      if (is_new) lapply(if (is.list(x)) unclass(x) else mget(names(x), x), follow)
    } else if (
      typeof(x) == "closure" &&
        identical(topenv(environment(x), NULL), globalenv()) &&
        is.null(utils::gethash(seen, x))
    ) {
      utils::sethash(seen, x, TRUE)
      for (name in names_used_by(x)) {
        home <- home_of(name, environment(x))
        if (identical(home, globalenv())) {
          globals[name] <<- list(get(name, home))
        }
        if (!is.null(home)) follow(tryCatch(get(name, home), error = function(unused) NULL))
      }
    }
  }
  follow(replica[names(replica) != "data"])
  globals
}

# The rest runs on a daemon.

process_name <- function(unused) data.frame(machine = Sys.info()[["nodename"]], id = Sys.getpid())

# This daemon's turn among `gpus`, going by its place among the processes on its machine.
gpu_for_process <- function(processes, own, gpus) {
  place <- match(own$id, sort(processes$id[processes$machine == own$machine]))
  if (length(gpus) > 0L) gpus[[(place - 1L) %% length(gpus) + 1L]]
}

install_replica <- function(setup) {
  if (!"package:vulkgrad" %in% search()) {
    attachNamespace("vulkgrad")
  }
  placement <- setup$placement
  if (placement[[1L]] == "gpu") {
    may_choose <- is.null(gpu_in_use()) && !nzchar(Sys.getenv("VULKGRAD_GPU"))
    problem <- open_gpu(
      if (may_choose) gpu_for_process(setup$processes, process_name(), hardware_gpus())
    )
    if (!is.null(problem)) {
      abort("device", "The model is on a GPU, but a daemon has none, because %s.", problem)
    }
  }
  shipped <- unserialize(setup$bytes)
  list2env(shipped$globals, globalenv())
  state$replica <- c(shipped$replica, list(placement = placement, globals = names(shipped$globals)))
  TRUE
}

remove_replica <- function(unused) {
  rm(list = intersect(state$replica$globals, names(globalenv())), envir = globalenv())
  state$replica <- NULL
}

take_remote_turn <- function(turn) {
  replica <- state$replica %||% abort("value", "This daemon joined after dp_train() had begun.")
  assign_all(shared_tensors(replica$model), turn$numbers)
  # Nobody reads a daemon's console.
  warnings <- list()
  outcome <- withCallingHandlers(
    with_placement(replica$placement, take_turn(replica, turn)),
    vulkgrad_warning = function(warning) warnings <<- c(warnings, list(warning))
  )
  outcome$warnings <- warnings
  found <- !vapply(outcome$gradients, is.null, NA)
  outcome$gradients[found] <- on_cpu(outcome$gradients[found])
  c(outcome, list(buffers = if (turn$is_first) on_cpu(model_buffers(replica$model))))
}
