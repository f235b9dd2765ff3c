backward_of <- function(params) backward(with_grad_tape(Reduce(`+`, lapply(params, sum)) * 3))

test_devices("a step or clipping that gets only other parameters' gradients says so", {
  copy_of <- function(x) unserialize(serialize(x, NULL))
  model <- ag_linear(2, 1)
  optimizer <- optimizer_adam(model$parameters())
  optimizer$step(backward_of(model$parameters()))
  optimizer$zero_grad()
  pairs <- list(
    list(copy_of(model), copy_of(optimizer)),
    list(model, copy_of(optimizer)),
    list(ag_linear(2, 1), optimizer)
  )
  for (pair in pairs) {
    apart <- pair[[2]]
    apart$zero_grad()
    expect_one_warning(apart$step(backward_of(pair[[1]]$parameters())), "gradient", "saved apart")
    grads <- backward_of(pair[[1]]$parameters())
    expect_one_warning(apart$step(), "gradient", "saved apart")
    expect_one_warning(clip_grad_norm(apart$params, grads, 1), "gradient", "nothing is clipped")
  }
  together <- copy_of(list(model, optimizer))
  expect_no_warning(together[[2]]$step(backward_of(together[[1]]$parameters())))
})

test_devices("a step with nothing to do is silent where that is ordinary", {
  a <- list(ag_param(1))
  b <- list(ag_param(1))
  optimizers <- list(optimizer_sgd(a), optimizer_sgd(b))
  expect_no_warning({
    optimizers[[1]]$step()
    for (params in list(c(a, b), a, b)) {
      backward_of(params)
      for (optimizer in optimizers) optimizer$step()$zero_grad()
    }
    a[[1]]$requires_grad <- FALSE
    optimizers[[1]]$step(backward_of(b))
  })
  early <- optimizer_sgd(list(ag_param(1)))
  backward_of(early$params)
  expect_one_warning(early$zero_grad()$step(), "gradient", "$zero_grad()")
})

test_devices("a step says so if only the other copy of a gradient was changed", {
  # Runs the code after a backward() that gave each parameter a gradient of 3.
  after_backward <- function(code, prepare = identity) {
    code <- substitute(code)
    w <- ag_param(0)
    params <- list(w, ag_param(0))
    optimizer <- optimizer_sgd(params, lr = 1)
    key <- as.character(w$id)
    prepare(eval(bquote(function() {
      grads <- backward_of(params)
      .(code)
      optimizer$zero_grad()
      NULL
    })))()
    c(w$data)
  }
  clip <- function(params, grads) clip_grad_norm(params, grads, sqrt(2))
  for (prepare in c(identity, ag_compile)) {
    stale <- alist(
      clipped = list(clip(params, grads), optimizer$step()),
      clipped = list(clip(params, NULL), optimizer$step(grads)),
      clipped = list(clip(params, grads), backward_of(params), optimizer$step()),
      assigned = list(w$grad <- 1, optimizer$step(grads)),
      assigned = list(w$grad <- NULL, optimizer$step(grads)),
      assigned = list(w$grad <- 1, clip(params, grads), optimizer$step(grads)),
      assigned = list(assign(key, 1, grads), optimizer$step())
    )
    for (i in seq_along(stale)) {
      run <- bquote(after_backward(.(stale[[i]]), prepare))
      expect_one_warning(eval(run), "gradient", names(stale)[[i]])
    }
    right <- alist(
      list(clip(params, grads), optimizer$step(grads)),
      list(clip(params, NULL), optimizer$step()),
      list(clip(params, grads), clip(params, NULL), optimizer$step(grads)),
      list(clip(params, grads), optimizer$zero_grad(), optimizer$step(grads)),
      list(backward_of(params), clip(params, NULL), optimizer$step()),
      list(clip_grad_norm(params, grads, Inf), w$grad <- 1, optimizer$step()),
      list(assign(key, 1, grads), optimizer$step(grads)),
      list(w$grad <- 0, grads <- backward_of(params), clip(params, grads), optimizer$step(grads)),
      list(clip(params, grads), w$grad <- 1, params[[2]]$grad <- 1, optimizer$step())
    )
    for (code in right) {
      expect_close(expect_no_warning(eval(bquote(after_backward(.(code), prepare)))), -1)
    }
  }
})
