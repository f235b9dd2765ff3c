pytorch_losses <- utils::read.csv(test_path("fixtures", "pytorch-losses.csv"))

for (name in names(small_nets)) {
  test_devices(
    sprintf("ten steps of a small %s give PyTorch's losses, compiled or not", name),
    placements = every_placement,
    {
      losses <- small_net_losses(name)
      expect_close(
        losses,
        pytorch_losses[[name]],
        c(f64 = 1e-10, f32 = 2e-5, f16 = 5e-3, bf16 = 3e-2)[[dtype]]
      )
      compiled <- NULL
      expect_identical(small_net_losses(name, function(fn) compiled <<- ag_compile(fn)), losses)
      expect_identical(ag_plans(compiled)$replays, 9)
    }
  )
}

test_devices("attention's dropout and sampling draw afresh in each replay", {
  plans <- expect_equals_eager(function(prepare) {
    block <- ag_transformer_block(6, 2, dropout = 0.3)
    draw <- prepare(function(x, mask) ag_sample(block$forward(x, mask), top_k = 3))
    lapply(1:3, function(i) draw(normal(6, 5, 2), matrix(stats::runif(25) < 0.7, 5)))
  })
  expect_identical(plans$replays, 2)
})
