# The number types of safetensors and ONNX, to and from little-endian bytes.

# In the format's own order, by which a file's arrays are sorted.
stored_bits <- c(
  BOOL = 8,
  U8 = 8,
  I8 = 8,
  F8_E5M2 = 8,
  F8_E4M3 = 8,
  F8_E8M0 = 8,
  F8_E4M3FNUZ = 8,
  F8_E5M2FNUZ = 8,
  I16 = 16,
  U16 = 16,
  F16 = 16,
  BF16 = 16,
  I32 = 32,
  U32 = 32,
  F32 = 32,
  C64 = 64,
  F64 = 64,
  I64 = 64,
  U64 = 64
)

# The value of every bit pattern of a small float, in order.
small_float_values <- function(dtype) {
  if (dtype == "F8_E8M0") {
    return(c(2^(0:254 - 127), NaN))
  }
  digits <- switch(dtype, F16 = 10, BF16 = 7, F8_E5M2 = , F8_E5M2FNUZ = 2, 3)
  patterns <- seq_len(2^(stored_bits[[dtype]] - 1)) - 1
  exponent <- patterns %/% 2^digits
  has_one_zero <- endsWith(dtype, "FNUZ")
  bias <- (max(exponent) - 1) / 2 + has_one_zero
  sizes <- ((exponent > 0) + patterns %% 2^digits / 2^digits) * 2^(pmax(exponent, 1) - bias)
  if (has_one_zero) {
    return(c(sizes, NaN, -sizes[-1L]))
  }
  top <- exponent == max(exponent)
  sizes[top] <- if (dtype == "F8_E4M3") c(sizes[top][-8L], NaN) else c(Inf, rep(NaN, sum(top) - 1L))
  c(sizes, -sizes)
}

decode_values <- function(bytes, dtype) {
  size <- stored_bits[[dtype]] / 8
  read <- function(what, size, signed = TRUE) {
    readBin(bytes, what, length(bytes) / size, size, signed, "little")
  }
  if (dtype == "BOOL") {
    bytes != 0
  } else if (dtype == "C64") {
    parts <- matrix(read("double", 4), 2L)
    complex(real = parts[1L, ], imaginary = parts[2L, ])
  } else if (dtype %in% c("F32", "F64")) {
    read("double", size)
  } else if (grepl("F", dtype, fixed = TRUE)) {
    small_float_values(dtype)[read("integer", size, FALSE) + 1L]
  } else if (size <= 2) {
    read("integer", size, startsWith(dtype, "I"))
  } else {
    wide_integers(matrix(read("integer", 2, FALSE), size / 2), dtype)
  }
}

# `digits` has a column for each number, in base 65536.
wide_integers <- function(digits, dtype) {
  top <- digits[nrow(digits), ]
  values <- top - 65536 * (startsWith(dtype, "I") & top >= 32768)
  for (row in rev(seq_len(nrow(digits) - 1L))) {
    values <- values * 65536 + digits[row, ]
  }
  if (dtype == "I32" && all(values > -2^31)) as.integer(values) else values
}

encode_values <- function(x, name) {
  if (is_ag_tensor(x)) {
    dtype <- toupper(dtype_of(master_of(x)))
    x <- read_data(x)
  } else {
    dim_of(if (is.atomic(x) && !is.object(x)) x[0L] else x, name)
    dtype <- switch(typeof(x), double = "F64", integer = "I32", "BOOL")
  }
  if (dtype %in% c("I32", "BOOL") && anyNA(x)) {
    abort("value", "`%s` holds NA, which a safetensors file has only for floats, as NaN.", name)
  }
  shape <- dim(x) %||% length(x)
  values <- as.vector(unclass(if (length(shape) > 1L) aperm(x) else x))
  if (dtype %in% c("F16", "BF16")) {
    # match() does not tell the zeros apart.
    values <- match(abs(values), small_float_values(dtype)) -
      1L +
      32768L * (!is.na(values) & (values < 0 | 1 / values < 0))
  }
  list(
    dtype = dtype,
    shape = shape,
    data = writeBin(values, raw(), stored_bits[[dtype]] / 8, "little")
  )
}
