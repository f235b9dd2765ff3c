#' Make a plain R function differentiable
#'
#' Takes a function that was written for plain numbers, and returns one that also takes tensors.
#' Inside it, and inside every function that it calls, a tensor behaves as the R vector or array
#' that it stands for: R's own rules hold for dropping, recycling, names and dimnames. Nothing is
#' masked, and neither `fn` nor its helpers are changed.
#'
#' @section What can be lifted:
#' * Arithmetic, comparisons, logic, the `Math` and `Summary` groups, `ifelse()`, `pmin()`,
#'   `pmax()`, `beta()`, `lbeta()`, `choose()`, `lchoose()`, `factorial()`, `lfactorial()`,
#'   `psigamma()` and `atan2()`.
#' * The densities `dnorm()`, `dlnorm()`, `dexp()`, `dgamma()`, `dbeta()`, `dchisq()`, `dt()`,
#'   `df()`, `dcauchy()`, `dlogis()`, `dweibull()`, `dunif()`, `dpois()`, `dbinom()`, `dnbinom()`,
#'   `dgeom()`, `dhyper()` and `dmultinom()`, without `ncp`.
#' * The distribution functions `pnorm()`, `plnorm()`, `pexp()`, `pgamma()`, `pbeta()`, `pchisq()`,
#'   `pt()`, `pf()`, `pcauchy()`, `plogis()`, `pweibull()`, `punif()`, `ppois()`, `pbinom()`,
#'   `pnbinom()` and `pgeom()`, and the quantile functions `qnorm()`, `qlnorm()`, `qexp()`,
#'   `qcauchy()`, `qlogis()`, `qweibull()` and `qunif()`.
#' * Indexing, and assignment into vectors, matrices, lists and the columns of data frames.
#' * `c()`, `rep()`, `matrix()`, `array()`, `cbind()`, `rbind()`, `diag()`, `t()`, `aperm()`,
#'   `unlist()`, `split()`, `sort()`, `order()` and `which.max()`.
#' * `mean()`, `var()`, `cov()`, `cor()`, `rowSums()` and its kin, `rowsum()`, `dist()` and
#'   `filter()`.
#' * `%*%`, `crossprod()`, `chol()`, `chol2inv()`, `solve()`, `backsolve()`, `determinant()`,
#'   `norm()`, symmetric `eigen()` and `Matrix::expm()`.
#' * `qr.coef()`, `qr.fitted()`, `qr.resid()`, `qr.solve()` and `lm.fit()` with a constant design,
#'   `approx()` without tied or missing `x`, and the links of families such as `binomial()`.
#' * [ag_jacobian()], [ag_hessian()] and [ag_jvp()].
#' * Loops, `if`, `lapply()`, `vapply()`, `mapply()` and `do.call()`.
#' * Any function that is written in R from these, whether it is yours or a package's: `sd()`,
#'   `outer()`, `apply()`, `sapply()`, `sweep()`, `Reduce()`, `median()`, `mahalanobis()` and so on.
#'
#' A value that reaches other compiled code, as in `integrate()` or `svd()`, is an error of class
#' `vulkgrad_lift_error` that names your call. Catching it inside `fn` does not hide it.
#'
#' @section Choices:
#' `if`, `while`, logical masks and positions read the value that they depend on at each call, and
#' the derivative is that of the path taken. `ifelse()` reads nothing, and evaluates both branches.
#' An elementwise branch that is not finite where it is not taken does not spoil the gradient.
#'
#' A path that gives the right value need not give the right derivative. At `l = 0`,
#' `if (l == 0) log(y) else (y^l - 1) / l` does not depend on `l`, so its derivative is 0: write a
#' series there, as in `log(y) + l * log(y)^2 / 2`. Likewise, an inner loop that starts from its
#' solution and stops at once has no derivative. Let it take a last Newton step, or two for a
#' Hessian.
#'
#' At a tie, `abs()` has the slope 0, `pmax()` and `pmin()` give each side half, and `ifelse()` has
#' the slope of the branch that its test picks. So a smooth function that is pieced together, such
#' as `pmax(x, 0) + log1p(exp(-abs(x)))`, can have wrong derivatives at the joint. Write
#' `log1p(exp(x))` or `-plogis(-x, log.p = TRUE)`.
#'
#' @section Values that are kept between calls:
#' A variable outside the function that is assigned with `<<-` holds plain numbers afterwards, and a
#' result from an earlier call has no gradient. So caches are passed over: a memoised function is
#' run, and for `identical()`, `all.equal()`, `==` and `!=` a lifted value differs from the point
#' that the function stored in an earlier call. A cache that hits all the same, by a tolerance or a
#' flag, gives a `vulkgrad_gradient_warning`; a key that is made of text is an error.
#'
#' @param fn A function.
#' @return A function with the arguments of `fn`. Given no tensor, it calls `fn`. Given tensors,
#'   also inside lists, it returns a tensor or a list of them. A tensor with one column stands for a
#'   vector.
#' @export
#' @examples
#' deviance <- function(p) {
#'   mu <- cbind(1, cars$speed) %*% p
#'   sum((cars$dist - mu)^2)
#' }
#' lifted <- ag_lift(deviance)
#' lifted(c(-17, 4))
#'
#' p <- ag_param(c(-17, 4), device = "cpu", dtype = "f64")
#' backward(with_grad_tape(lifted(p)))
#' p$grad
ag_lift <- function(fn) {
  if (inherits(fn, "ag_lifted_function")) {
    return(fn)
  }
  home <- list2env(list(fn = check_function(fn, "fn")), parent = topenv())
  structure(
    eval(quote(function(...) lifted_or_plain(fn, list(...))(...)), home),
    class = c("ag_lifted_function", "function")
  )
}

#' @export
print.ag_lifted_function <- function(x, ...) {
  cat("<ag_lift() of>\n")
  print(environment(x)$fn, ...)
  invisible(x)
}

# `run` belongs to the innermost lifted call, and `calls` counts the outermost. The rest are caches.
lifting <- new.env(parent = emptyenv())

lifted_or_plain <- function(fn, arguments) {
  model <- first_tensor(arguments)
  if (is.null(model)) fn else function(...) run_lifted(fn, arguments, model)
}

# The tensor whose device and dtype a constant result gets.
first_tensor <- function(x) {
  if (is_ag_tensor(x)) {
    return(x)
  }
  found <- NULL
  for (part in if (is.list(x)) unclass(x)) {
    found <- first_tensor(part) %||% found
    if (!is.null(found) && dtype_of(found) != "i32") break
  }
  found
}

new_run <- function() {
  run <- new.env(parent = emptyenv())
  run$sources <- list()
  run$callees <- utils::hashtab("address")
  run
}

current_run <- function() lifting$run %||% new_run()

run_lifted <- function(fn, arguments, model) {
  outer <- lifting$run
  run <- lifting$run <- new_run()
  run$model <- model
  run$depth <- outer$depth %||% sys.nframe()
  if (is.null(outer)) {
    lifting$calls <- (lifting$calls %||% 0) + 1
  }
  on.exit({
    lifting$run <- outer
    if (is.null(outer)) settle_outside(run)
  })
  run$fn <- fn
  value <- withCallingHandlers(
    call_with(callee_of(fn), raised(arguments)),
    error = restate_error,
    simpleWarning = restate_warning
  )
  if (!is.null(run$refusal)) {
    stop(run$refusal)
  }
  warn_of_stale(run)
  as_result(if (is.integer(value) && !is.object(value)) value + 0 else value, model)
}

note_outside <- function(value, name) {
  if (holds_lifted(value)) {
    run <- current_run()
    run$assigned <- union(run$assigned, name)
  }
  value
}

# What `<<-` left outside the function becomes the numbers that `fn` would have left.
settle_outside <- function(run) {
  settle <- function(x) {
    if (is_lifted(x)) give_up("it assigns a lifted value with `<<-`")
    if (is_lifted(x)) plain(x) else x
  }
  for (name in run$assigned) {
    utils::maphash(run$callees, function(fn, unused) {
      home <- environment(fn)
      if (holds_lifted(get0(name, home))) {
        assign(name, map_leaves(get(name, home), settle), home, inherits = TRUE)
      }
    })
  }
}

# Applies `fn` to all that is no list, at any depth.
map_leaves <- function(x, fn) {
  if (typeof(x) != "list") {
    return(fn(x))
  }
  parts <- lapply(unclass(x), map_leaves, fn)
  if (identical(parts, as.list(unclass(x)))) x else with_parts(x, parts)
}

# attributes() would lose the mark of a data frame's automatic row names.
with_parts <- function(x, parts) `oldClass<-`(`[<-`(unclass(x), value = parts), oldClass(x))

raised <- function(x) map_leaves(x, from_tensor)

lowered <- function(x) map_leaves(x, function(x) if (is_lifted(x)) shaped(x) else x)

as_result <- function(value, model) {
  map_leaves(value, function(x) {
    x <- from_tensor(x)
    if (is_lifted(x)) {
      # A new tensor, as the mark must not land on an argument.
      labelled(reshape(dense(x), tensor_extents(x)), stand_in(x))
    } else if (is.double(x) && !is.object(x) && dtype_of(model) != "i32") {
      labelled(placed_like(x, model, "fn"), x)
    } else {
      x
    }
  })
}

labelled <- function(tensor, like) with_r_shape(with_labels_of(tensor, unclass(like)), like)
