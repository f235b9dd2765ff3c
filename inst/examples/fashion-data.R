# Reads Fashion-MNIST (Zalando Research) for the other examples. The default folder is where
# Debian's dataset-fashion-mnist puts it.

# An IDX file has a rank, its extents, then bytes. Gives one column for each sample.
read_idx <- function(path) {
  if (!file.exists(path)) {
    stop(path, " is missing. Name the folder that holds Fashion-MNIST.", call. = FALSE)
  }
  file <- gzfile(path, "rb")
  on.exit(close(file))
  rank <- as.integer(readBin(file, "raw", 4)[[4]])
  extents <- readBin(file, "integer", rank, endian = "big")
  matrix(as.integer(readBin(file, "raw", prod(extents))), ncol = extents[[1]])
}

# `set` is "train" or "t10k". `x` has pixels from 0 to 1 in this shape, and `y` classes from 0 to 9.
read_fashion <- function(set, shape = 784, folder = NA) {
  if (is.na(folder)) {
    folder <- "/usr/share/datasets/fashion-mnist"
  }
  part <- function(name) read_idx(file.path(folder, sprintf("%s-%s-ubyte.gz", set, name)))
  x <- part("images-idx3") / 255
  dim(x) <- c(shape, ncol(x))
  list(x = x, y = part("labels-idx1"))
}

fashion_classes <- c(
  "T-shirt",
  "trouser",
  "pullover",
  "dress",
  "coat",
  "sandal",
  "shirt",
  "sneaker",
  "bag",
  "boot"
)

show_garment <- function(pixels) {
  graphics::plot(grDevices::as.raster(1 - t(matrix(pixels, 28))), interpolate = FALSE)
}
