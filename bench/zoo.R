# Times the fixed nets and one net of each family beside the peers at their best, under Vulkan and
# CUDA where they have a GPU, and keeps the results.
# usage: Rscript bench/zoo.R cpu|gpu steps|serving SEED [NET...]
# PYTHON names an interpreter that has torch, and JAX with optax. ROUNDS is 3 by default.
library(vulkgrad)
source("bench/workloads.R")
arguments <- commandArgs(trailingOnly = TRUE)
choose_device(arguments)
part <- match.arg(arguments[[2]], c("steps", "serving"))
seed <- as.integer(arguments[[3]])

nets <- c(fixed_nets(on_gpu()), Map(draw_net, names(families), seed, on_gpu()))
if (length(arguments) > 3) {
  nets <- nets[arguments[-(1:3)]]
}
paths <- file.path(tempdir(), names(nets))
invisible(Map(writeLines, nets, paths))

# For each net, the row with the least value among the modes that match.
least <- function(rows, modes) {
  rows <- rows[grepl(modes, rows$mode), ]
  rows <- rows[order(rows$value), ]
  rows[match(paths, rows$name), ]
}

devices <- ag_devices()
backends <- if (on_gpu()) unique(devices$backend[devices$type != "software"]) else "cpu"
backends <- if (length(backends) > 1) setdiff(backends, "opencl") else backends
# The sides take turns and each keeps its best round, so that a busy spell hits neither.
ours <- list()
theirs <- NULL
for (turn in seq_len(as.integer(Sys.getenv("ROUNDS", "3")))) {
  for (backend in backends) {
    Sys.setenv(VULKGRAD_BACKEND = if (on_gpu()) backend else "")
    ours[[backend]] <- rbind(ours[[backend]], ask_script("bench/ours.R", part, paths))
  }
  theirs <- rbind(theirs, ask_script("bench/peers.py", part, paths))
}
stopifnot(least(theirs, "parameters")$value == least(ours[[1]], "parameters")$value)

# Each of our figures, and the peers' modes that it stands beside.
rivals <- if (part == "steps") {
  c(compiled = "eager|compile|jax", eager = "^eager$", peak = if (on_gpu()) "peak")
} else {
  c(one = "^one ", many = "^many ")
}
results <- lapply(names(rivals), function(figure) {
  best <- least(theirs, rivals[[figure]])
  data.frame(
    net = names(nets),
    seed,
    figure,
    lapply(ours, function(rows) round(least(rows, figure)$value, 1)),
    peer = best$value,
    peer_mode = sub(".* ", "", best$mode),
    error = signif(do.call(pmax, lapply(ours, function(rows) least(rows, "error")$value)), 1)
  )
})
keep_results(do.call(rbind, results), part, if (on_gpu()) "gpu" else paste0("cpu", ag_threads()))
