# Makes the workers of mirai, future and parallel follow the session that started them.
#
# Neither tune nor mlr3 lets a model send anything to its workers, and those may be older than the
# user's choice. So the session keeps its choices in a file in tempdir(), and the workers inherit
# its name. No other kind of process reads it.

start_session <- function() {
  if (is.null(state$session)) {
    state$session <- list(
      process = Sys.getpid(),
      file = tempfile("vulkgrad-choices-"),
      parent_file = Sys.getenv("VULKGRAD_SESSION")
    )
    Sys.setenv(VULKGRAD_SESSION = state$session$file)
  }
  state$chosen <- list()
  unlink(state$session$file)
  threads <- if (is_worker()) parent_choices()$threads
  .Call(C_threads, threads %||% initial_threads())
}

# Records what the user gave to ag_device() or ag_threads().
note_choices <- function(...) {
  before <- state$chosen
  state$chosen <- utils::modifyList(before, Filter(Negate(is.null), list(...)))
  session <- state$session
  # A fork shares the session's folder.
  is_owner <- session$process == Sys.getpid() && dir.exists(dirname(session$file))
  if (is_owner && !identical(state$chosen, before)) {
    lines <- sprintf("%s: %s\n", names(state$chosen), unlist(state$chosen))
    write_atomically(lapply(lines, charToRaw), session$file)
  }
}

# future's workers are those of mirai or of parallel.
is_worker <- function() {
  (isNamespaceLoaded("mirai") && is_mirai_daemon()) ||
    any(grepl("workRSOCK", commandArgs(), fixed = TRUE))
}

is_mirai_daemon <- function() "on_daemon" %in% getNamespaceExports("mirai") && mirai::on_daemon()

parent_choices <- function() {
  file <- state$session$parent_file
  choices <- if (file.exists(file)) as.list(as.data.frame(read.dcf(file)))
  choices$threads <- if (!is.null(choices$threads)) as.integer(choices$threads)
  choices
}

# The device of a fit to a table, which was `given` one or NULL. A worker also takes its thread
# limit here, and keeps it for the predictions that follow.
device_for_table <- function(given) {
  if (!is_worker()) {
    return(usable_device(given %||% state$device))
  }
  parent <- parent_choices()
  if (is.null(state$chosen$threads)) {
    # Workers run side by side, so by default none takes every core.
    unchosen <- if (nzchar(Sys.getenv("VULKGRAD_THREADS"))) initial_threads() else 1L
    .Call(C_threads, parent$threads %||% unchosen)
  }
  wish <- if (is.null(gpu_in_use())) parent
  device <- given %||% state$chosen$device %||% parent$device %||% state$device
  usable_device(device, wish$index, wish$backend)
}

# Runs `code` as if the user had chosen `threads`, unless that is NULL.
with_threads <- function(threads, code) {
  if (!is.null(threads)) {
    chosen <- state$chosen$threads
    before <- .Call(C_threads, check_whole(threads, "threads", max = 256))
    on.exit({
      state$chosen$threads <- chosen
      .Call(C_threads, before)
    })
    state$chosen$threads <- threads
  }
  code
}
