# Compiles GLSL with glslc, and keeps the results on disk by their source's content.

max_cached_kernels <- 200L

glslc_flags <- c("-fshader-stage=compute", "--target-env=vulkan1.2")

# "" if there is none.
find_tool <- function(name) {
  sdk <- Sys.getenv("VULKAN_SDK")
  found <- Sys.which(c(if (nzchar(sdk)) file.path(sdk, "bin", name), name))
  unname(c(found[nzchar(found)], "")[[1L]])
}

# What the tool printed if it failed, else NULL.
complaints_of <- function(tool, arguments) {
  output <- suppressWarnings(system2(
    tool,
    shQuote(arguments),
    stdout = TRUE,
    stderr = TRUE,
    timeout = 120
  ))
  if (!is.null(attr(output, "status"))) c(output, if (length(output) == 0L) "It gave no reason.")
}

read_module_file <- function(path) {
  if (file.size(path) > max_module_bytes) {
    abort("file", "\"%s\" is past a kernel's limit of %.0f MiB.", path, max_module_bytes / 2^20)
  }
  readBin(path, "raw", file.size(path))
}

# `folder` is where `#include` looks.
compile_glsl <- function(lines, folder) {
  scratch <- tempfile("kernel")
  dir.create(scratch)
  on.exit(unlink(scratch, recursive = TRUE, expand = FALSE))
  source <- file.path(scratch, "source")
  output <- file.path(scratch, "output")
  writeLines(lines, source, useBytes = TRUE)
  # An included file may change while this text does not.
  has_includes <- any(grepl("#\\s*include", lines, useBytes = TRUE))
  key <- if (!has_includes) unname(tools::md5sum(source))
  cached <- cached_kernel(key)
  if (!is.null(cached)) {
    return(cached)
  }
  glslc <- find_tool("glslc")
  if (!nzchar(glslc)) {
    abort(
      "compile",
      "Compiling GLSL needs glslc, which is neither on the PATH nor in VULKAN_SDK. %s",
      "Install it (Debian, Ubuntu: `apt install glslc`), or give a compiled .spv file."
    )
  }
  complaints <- complaints_of(glslc, c(glslc_flags, "-I", folder, source, "-o", output))
  if (!is.null(complaints)) {
    abort(
      "compile",
      "The kernel does not compile.\n%s",
      with_source_lines(complaints, source, lines)
    )
  }
  cache_kernel(key, output)
  read_module_file(output)
}

# Puts the line that each complaint names under it.
with_source_lines <- function(complaints, source, lines) {
  complaints <- utils::head(
    grep(
      "generated\\.$|compilation terminated",
      complaints,
      value = TRUE,
      invert = TRUE,
      useBytes = TRUE
    ),
    10L
  )
  complaints <- sub(paste0(source, ":"), "line ", complaints, fixed = TRUE, useBytes = TRUE)
  numbers <- suppressWarnings(as.integer(sub(
    "^line ([0-9]+):.*",
    "\\1",
    complaints,
    useBytes = TRUE
  )))
  shown <- ifelse(numbers %in% seq_along(lines), paste0("\n    ", lines[pmax(numbers, 1L)]), "")
  paste0(sub("^line  ", "", complaints, useBytes = TRUE), shown, collapse = "\n")
}

kernel_cache_folder <- function() file.path(tools::R_user_dir("vulkgrad", "cache"), "kernels")

# A file is named for the checksums of its source and of itself, so damage is noticed.
cached_kernel <- function(key) {
  if (is.null(key)) {
    return(NULL)
  }
  for (path in dir(kernel_cache_folder(), paste0("^", key), full.names = TRUE)) {
    if (identical(basename(path), cache_name(key, path))) {
      return(read_module_file(path))
    }
  }
}

cache_name <- function(key, path) sprintf("%s-%s.spv", key, tools::md5sum(path))

# A cache that cannot be written only costs time.
cache_kernel <- function(key, path) {
  folder <- kernel_cache_folder()
  if (is.null(key) || !(dir.exists(folder) || dir.create(folder, FALSE, recursive = TRUE))) {
    return()
  }
  suppressWarnings(file.copy(path, file.path(folder, cache_name(key, path)), overwrite = TRUE))
  files <- dir(folder, "\\.spv$", full.names = TRUE)
  unlink(utils::head(files[order(file.mtime(files))], -max_cached_kernels), expand = FALSE)
}

# Drivers trust a module, so one that we did not compile is validated where the SDK's tool is at
# hand.
validate_spirv <- function(code) {
  validator <- find_tool("spirv-val")
  if (!nzchar(validator)) {
    return()
  }
  path <- tempfile("kernel", fileext = ".spv")
  on.exit(unlink(path, expand = FALSE))
  writeBin(code, path)
  complaints <- complaints_of(
    validator,
    c("--target-env", "vulkan1.2", "--scalar-block-layout", path)
  )
  if (!is.null(complaints)) {
    refuse_damaged(complaints[[1L]])
  }
}
