#' Compile a function of tensors
#'
#' Returns a function with the results and the effects of `fn`. The first call runs `fn` and records
#' its operations, tape, [backward()] and optimizer included. Later calls replay that plan from C,
#' with its kernels fused, and give the same bits. A call's arguments are all evaluated before it
#' starts.
#'
#' @section What a plan depends on:
#' Tensors, arrays, factors and numeric vectors longer than one are **inputs**, also inside plain
#' lists: `fn` sees them as tensors, without dimnames. Their shapes, types, devices and levels, and
#' the values of all other arguments, make the **signature**. A parameter counts as itself, not as
#' an input. Each signature gets its own plan. The 16 used last are kept, and up to 256 if dropped
#' ones come back and they take under 1 GiB.
#'
#' A replay sees the present values of parameters and other tensors and the optimizer's settings,
#' draws fresh dropout masks, and advances an [ag_cache()].
#'
#' A recording watches which outside variables are really read and written, by `fn` or by anything
#' that it calls: in the workspace, in enclosing functions, and in environments, layers, R6 and
#' reference objects. If one that was read has changed, or an option, `fn` is recorded again. A
#' replay repeats the assignments. A data.table can change in place, so each call compares all of
#' one that was read: take out the columns beforehand if it is large.
#'
#' Calls 2, 4, 8 and so on of each plan are **audits**: they record again and compare. (Among `n`
#' plans, for `n` above 4, they are calls `n`, `n^2` and so on.) If the operations differ though
#' nothing that is watched has changed, a warning says so, and `fn` runs uncompiled from then on.
#' Inside [ag_profile()], an audit waits.
#'
#' @section What cannot be replayed:
#' * It is a `vulkgrad_compile_error` to read a tensor's value, to use R's random numbers, or to
#'   take a batch from a loader. So [clip_grad_norm()] and a scheduler's `$step()` return a tensor
#'   there. Where `fn` itself would catch that error, it runs uncompiled instead.
#' * `fn` runs uncompiled, with one `vulkgrad_compile_warning` that names the cause, if it keeps
#'   changing a variable that it reads, as a counter does; if its arguments or outside variables
#'   differ at every call; if it calls [Sys.time()], [Sys.getenv()], [readRDS()] or their like; or
#'   if it makes a function, an environment or a parameter and keeps or returns it. Pass changing
#'   numbers as tensors, and keep state with `total$data <- total + x`.
#' * The results are not on a tape. Called inside [with_grad_tape()], a compiled function runs `fn`
#'   itself; inside another compiled function, it becomes part of that plan.
#'
#' @section What remains unseen:
#' A change in one of these is noticed only by the next audit:
#' * the state of a package other than the one that `fn` belongs to, and any state in C or C++;
#' * files, the clock and environment variables, when a package reads them;
#' * the frames of callers, read with [parent.frame()] or [dynGet()];
#' * an argument of an enclosing function, or a variable that is locked or starts with a dot, when a
#'   package looks it up by a name that is not in your code;
#' * a method that is registered after the recording;
#' * a new variable or method whose name is not in your code, if the workspace has over 1,000
#'   variables, or has over 64 and another was removed.
#'
#' Printing, messages, plots and writing files happen only in recordings and audits.
#'
#' @param fn A function. For `ag_plans()`, a compiled one.
#' @return `ag_compile()`: a function, which prints its plans. `ag_plans()`: a data frame with each
#'   plan's `signature`, the kernels `recorded`, the `kernels` left after fusing, the `stages` that
#'   must run one after another, the `bytes` of its working memory, and its `replays` so far,
#'   audits included.
#' @seealso `vignette("speed")`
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
  compile_from(check_function(fn, "fn"), NULL)
}

# For a function of ours, `roots` holds all that it reads. If no code of the user's is among that,
# the plans need no audit.
compile_from <- function(fn, roots) {
  cache <- new_object("ag_plan_cache", list(fn = fn, roots = roots))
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
  plans <- work_of(cache_of(fn))$plans
  columns <- c(recorded = 0, kernels = 0, stages = 0, bytes = 0, replays = 0)
  facts <- vapply(plans, function(plan) .Call(C_describe_plan, plan$pointer), columns)
  labels <- vapply(plans, function(plan) signature_label(plan$signature), "")
  data.frame(signature = labels, t(facts))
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

cache_of <- function(compiled) environment(compiled)$cache

compiled_call <- function(cache, arguments) {
  value <- .Call(C_replay, state$tape, cache, arguments, state)
  switch(state$outcome, value, invisible(value), unreplayed_call(cache, arguments, value))
}

# Keeps the arguments' values out of the call, where they would swamp an error message.
call_with <- function(fn, arguments) do.call(function(...) fn(...), arguments, quote = TRUE)
