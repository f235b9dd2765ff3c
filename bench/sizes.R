# Times a training step against the model's size. It replaces this device's rows in
# docs/step-times.csv, and draws docs/step-times.png from that file.
# usage: Rscript bench/sizes.R [cpu|gpu]
library(vulkgrad)
source("bench/workloads.R")
device <- choose_device(commandArgs(trailingOnly = TRUE))

widths <- 2^(3:12)
microseconds <- vapply(widths, function(width) round(time_job(square_step(width, 128)), 1), 0)
measured <- data.frame(device, width = widths, microseconds)
print(measured, row.names = FALSE)
times <- utils::read.csv("docs/step-times.csv")
times <- rbind(times[times$device != device, ], measured)
utils::write.csv(times[order(times$device), ], "docs/step-times.csv", row.names = FALSE)

colours <- c(cpu = "#D55E00", gpu = "#0072B2")
parameters <- 2 * times$width^2 + 3 * times$width + 1
grDevices::png("docs/step-times.png", 1100, 700, res = 150)
par(mar = c(4, 5.5, 1, 1), las = 1)
plot(
  range(parameters),
  range(10, times$microseconds),
  type = "n",
  log = "xy",
  axes = FALSE,
  xlab = "Parameters",
  ylab = ""
)
title(ylab = "Time for one step", line = 4)
abline(h = 10^(1:6), v = 10^(2:8), col = "grey92")
axis(1, 10^(2:8), c("100", "1k", "10k", "100k", "1M", "10M", "100M"))
axis(2, 10^(1:6), c("10 \u00b5s", "100 \u00b5s", "1 ms", "10 ms", "100 ms", "1 s"))
for (name in unique(times$device)) {
  rows <- times$device == name
  lines(parameters[rows], times$microseconds[rows], type = "o", pch = 19, col = colours[[name]])
}
legend("topleft", c("CPU", "GPU"), col = colours, lty = 1, pch = 19, bty = "n")
invisible(grDevices::dev.off())
