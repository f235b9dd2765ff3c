#' Compile a function of tensors
#'
#' Returns a function with the results of `fn`, and its effects on tensors, optimizers and layers.
#' The first call runs `fn` and records its operations, tape, [backward()] and optimizer included.
#' Later calls replay that plan from C, with its kernels fused, and give the same bits. A call's
#' arguments are all evaluated before it starts.
#'
#' @section What a plan depends on:
#' Tensors, arrays, factors and numeric vectors longer than one are **inputs**, also inside plain
#' lists: `fn` sees them as tensors, without dimnames. Their shapes, types, devices and levels, and
#' the values of all other arguments, make the **signature**. A parameter counts as itself, not as
#' an input. Each signature gets its own plan, and the 16 used last are kept.
#'
#' A replay sees the present values of parameters and other tensors, the optimizer's `$lr` and
#' `$t`, and draws fresh dropout masks. If a variable that `fn` names has changed, a layer's mode or
#' a field, the function is recorded again. The same goes for variables named by the functions,
#' layers and lists that `fn` reaches, outside packages.
#'
#' @section Limits:
#' * While recording, it is a `vulkgrad_compile_error` to read a tensor's value, to use R's random
#'   numbers, or to take a batch from a loader. So [clip_grad_norm()] and a scheduler's `$step()`
#'   return a tensor there.
#' * What is not a tensor operation, such as printing or counting calls, happens only while
#'   recording.
#' * A change goes unnoticed if `fn` reaches the value without naming it: through [get()], [eval()],
#'   an option, a file, the clock, an S3 method or a package's own state.
#' * A function that stores a new tensor in an outside variable, or whose outside variables change
#'   at every call, stays right but is recorded each time, with a warning. Pass such values as
#'   tensors, and keep state with `total$data <- total + x`.
#' * The results are not on a tape. Called inside [with_grad_tape()], a compiled function runs `fn`
#'   itself; inside another compiled function, it becomes part of that plan.
#'
#' @param fn A function. For `ag_plans()`, a compiled one.
#' @return `ag_compile()`: a function, which prints its plans. `ag_plans()`: a data frame with each
#'   plan's `signature`, the kernels `recorded`, the `kernels` left after fusing, the `stages` that
#'   must run one after another, the `bytes` of its working memory, and its `replays` so far.
#' @seealso `vignette("compiling")`
#' @examples
#' model <- ag_sequential(ag_linear(4, 8, "relu"), ag_linear(8, 1))
#' optimizer <- optimizer_adam(model$parameters(), lr = 0.01)
#' train_step <- ag_compile(function(x, y) {
#'   loss <- with_grad_tape(ag_mse_loss(model$forward(x), y))
#'   optimizer$step(backward(loss))
#'   optimizer$zero_grad()
#'   loss
#' })
#' x <- ag_randn(c(4, 32))
#' for (i in 1:200) loss <- train_step(x, x[1, ] * x[2, ])
#' loss
#' train_step
#' ag_plans(train_step)
#' @export
ag_compile <- function(fn) {
  if (inherits(fn, "ag_compiled")) {
    return(fn)
  }
  cache <- list2env(
    parent = emptyenv(),
    list(.format = 1L, fn = check_function(fn, "fn"), plans = list(), visible = TRUE, wasted = 0L)
  )
  home <- list2env(list(cache = cache), parent = topenv())
  structure(
    eval(quote(function(...) compiled_call(cache, list(...))), home),
    class = c("ag_compiled", "function")
  )
}

#' @rdname ag_compile
#' @export
ag_plans <- function(fn) {
  if (!inherits(fn, "ag_compiled")) {
    refuse(fn, "fn", "a result of ag_compile()", FALSE)
  }
  plans <- live_plans(cache_of(fn))
  columns <- c(recorded = 0, kernels = 0, stages = 0, bytes = 0, replays = 0)
  facts <- vapply(plans, function(plan) .Call(C_describe_plan, plan$pointer), columns)
  data.frame(signature = vapply(plans, function(plan) plan$label, ""), t(facts))
}

#' @export
print.ag_compiled <- function(x, ...) {
  plans <- ag_plans(x)
  cat(sprintf("<ag_compiled function with %s>\n", counted(nrow(plans), "plan")))
  each <- function(counts, noun) vapply(counts, counted, "", noun)
  cat(
    sep = "",
    sprintf(
      "  (%s): %s in %s, from %d recorded; %s; %s\n",
      plans$signature,
      each(plans$kernels, "kernel"),
      each(plans$stages, "stage"),
      plans$recorded,
      each(plans$bytes, "byte"),
      each(plans$replays, "replay")
    )
  )
  invisible(x)
}

max_plans <- 16L

cache_of <- function(compiled) environment(compiled)$cache

live_plans <- function(cache) {
  Filter(function(plan) !is.null(.Call(C_describe_plan, plan$pointer)), cache$plans)
}

# After code has run that may have changed what no watch sees.
doubt_plans <- function(compiled) assign("plans", list(), cache_of(compiled))

compiled_call <- function(cache, arguments) {
  # They are evaluated first, and force() would cost a call.
  arguments
  if (!is.null(state$tape) || !is.null(state$recorder) || state$reference_mode) {
    return(call_with(cache$fn, arguments))
  }
  plans <- cache$plans
  value <- .Call(C_replay, plans, arguments)
  if (.Call(C_identical, value, plans)) {
    value <- record_call(cache, arguments)
  } else if (cache$wasted != 0L) {
    cache$wasted <- 0L
  }
  if (cache$visible) value else invisible(value)
}

# Keeps the arguments' values out of the call, where they would swamp an error message.
call_with <- function(fn, arguments) do.call(function(...) fn(...), arguments, quote = TRUE)

remember <- function(cache, plan) {
  plans <- c(list(plan), live_plans(cache))
  for (evicted in plans[-seq_len(max_plans)]) {
    .Call(C_free_plan, evicted$pointer)
  }
  cache$plans <- utils::head(plans, max_plans)
}

# Recording at every call is right, but slower than not compiling.
note_recording <- function(cache, reason) {
  cache$wasted <- cache$wasted + 1L
  if (cache$wasted != 2L * max_plans || isTRUE(cache$warned)) {
    return()
  }
  cache$warned <- TRUE
  warn(
    "compile",
    "This function was recorded %d times in a row, because %s. See the limits in ?ag_compile.",
    cache$wasted,
    reason %||% "its arguments or outside variables keep changing"
  )
}
