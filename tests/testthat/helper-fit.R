# Code for a function that any process can run; tools/write-fixture.R uses it too.
resumable_fit <- quote(function(device, dtype, checkpoint, epochs, seed) {
  previous <- c(vulkgrad::ag_device(device), vulkgrad::ag_dtype(dtype))
  on.exit({
    vulkgrad::ag_device(previous[[1]])
    vulkgrad::ag_dtype(previous[[2]])
  })
  set.seed(seed)
  model <- vulkgrad::ag_sequential(
    vulkgrad::ag_linear(2, 6),
    vulkgrad::ag_batch_norm(6),
    vulkgrad::ag_dropout(0.2),
    vulkgrad::ag_linear(6, 1)
  )
  x <- matrix(sin(1:60), 2)
  history <- vulkgrad::ag_fit(
    model,
    x,
    colSums(x),
    vulkgrad::ag_mse_loss,
    epochs = epochs,
    batch_size = 8,
    validation = 0.2,
    patience = 50,
    checkpoint = checkpoint,
    scheduler = function(optimizer) vulkgrad::lr_scheduler_one_cycle(optimizer, 30)
  )
  list(as.data.frame(history), vulkgrad::ag_state(model), stats::runif(1))
})
