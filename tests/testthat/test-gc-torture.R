test_devices("C keeps all its objects from a collector that runs at every allocation", {
  skip_on_cran()
  kernel <- readRDS(test_path("fixtures", "format-1.rds"))$kernel
  x <- between(0, 1, 3, 2)
  outcome <- function(interval) {
    withr::local_seed(1)
    layer <- ag_linear(3, 2, "relu")
    bits <- ag_sc_dense(3, 2, 32)
    optimizer <- optimizer_adam(layer)
    kept <- new.env()
    step <- ag_compile(function(x) {
      kept$last <- structure(x * getOption("digits"), extra = x)
      list(loss = train_step(layer, optimizer, x, 0:1, ag_softmax_cross_entropy_loss))
    })
    step(x)
    y <- ag_tensor(x)
    withr::defer(gctorture2(0))
    gctorture2(interval)
    results <- list(
      train_step(layer, optimizer, x, x[1:2, ]),
      step(x),
      step(x),
      kept$last,
      ag_attention(y, y, y),
      bits$forward(y),
      unserialize(serialize(y[, 2:1], NULL)),
      unserialize(serialize(ag_sequential(layer, ag_gelu), NULL, version = 2))$forward(y),
      .Call(C_describe_device, device),
      .Call(C_profile_rows)
    )
    if (device == "gpu") {
      ag_launch(kernel, 1, y, y, 6L, 1)
    }
    gctorture2(0)
    values_of(c(results, y, layer$parameters()))
  }
  outcome(0)
  expect_identical(outcome(as.integer(Sys.getenv("VULKGRAD_TORTURE_INTERVAL", "97"))), outcome(0))
})
