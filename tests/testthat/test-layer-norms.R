# `by` gives each element's set, and `channel` its weights' place.
standardize_case <- function(layer, extents, by, channel, offset = 0) {
  count <- max(channel)
  op_case(
    function(x, gamma, beta) {
      moved <- ag_to_device(layer(), x$device)
      with_fields(moved, gamma = gamma, beta = beta)$forward(x)
    },
    list(normal(extents) + offset, normal(count, 1), normal(count, 1)),
    function(x, gamma, beta) {
      deviation <- x - stats::ave(c(x), c(by))
      spread <- sqrt(stats::ave(c(deviation)^2, c(by)) + 1e-5)
      deviation / spread * gamma[c(channel)] + beta[c(channel)]
    }
  )
}

test_devices("batch and group norm are right at odd and long sizes", placements = half_placements, {
  places <- function(extents, axis) slice.index(array(0, extents), axis)
  for (extents in list(c(5, 3, 7, 3), c(37, 41, 2, 47), c(19, 1100), c(3, 5, 2))) {
    axis <- if (length(extents) == 4) 3 else 1
    layer <- function() ag_batch_norm(extents[[axis]])
    channel <- places(extents, axis)
    check <- if (prod(extents) > 1000) check_large_case else check_op_case
    check(standardize_case(layer, extents, channel, channel, 2), toString(extents))
  }
  for (extents in list(c(5, 3, 6, 3), c(6, 7, 3))) {
    channel <- places(extents, if (length(extents) == 4) 3 else 1)
    by <- (channel - 1) %/% 3 + 2 * places(extents, length(extents))
    case <- standardize_case(function() ag_group_norm(2, 6), extents, by, channel)
    check_op_case(case, toString(extents))
  }
})

test_devices("a batch's variance survives a large mean and an outlier", {
  for (extents in list(c(2, 3000), c(10, 10, 2, 30))) {
    x <- replace(normal(extents) + 1000, 1, 5000)
    layer <- ag_batch_norm(2, momentum = 1)
    layer$forward(x)
    wanted <- apply(x, max(1, length(extents) - 1), function(part) mean((part - mean(part))^2))
    expect_equal(c(layer$running_var) / wanted, c(1, 1), tolerance = 1e-4)
  }
})

test_devices("a map is right where runs cross odd columns", placements = half_placements, {
  for (extents in list(c(7, 3, 5), c(1031, 5, 205), c(1028, 5, 205))) {
    whole <- function(...) array(sample(-4:4, prod(...), TRUE), c(...))
    x <- whole(extents)
    rows <- whole(extents[[1]], 1, 1)
    columns <- whole(1, extents[[2]], 1)
    stretched <- function(part, axis) array(c(part)[slice.index(x, axis)], extents)
    found <- ag_compile(function(x, rows, columns) x * columns + rows)
    for (turn in 1:3) result <- found(ag_tensor(x), ag_tensor(rows), ag_tensor(columns))
    expect_true(all(result$data == x * stretched(columns, 2) + stretched(rows, 1)))
  }
})

test_devices("layer norm is right at any width and batch", placements = half_placements, {
  for (extents in list(c(3, 2100), c(20, 700), c(257, 133), c(1028, 3), c(4099, 2))) {
    case <- op_case(
      function(x, gamma, beta) {
        with_fields(ag_layer_norm(nrow(x)), gamma = gamma, beta = beta)$forward(x)
      },
      list(normal(extents) + 1, normal(extents[[1]], 1), normal(extents[[1]], 1)),
      reference_layer_norm
    )
    check_large_case(case, toString(extents))
  }
})
