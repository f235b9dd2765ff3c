# Saves layers that were read from ONNX, in the present formats.
# usage: Rscript tools/write-onnx-fixture.R
library(vulkgrad)
folder <- "tests/testthat/fixtures"
names <- c("cnn-old-11", "attention-old-11", "encoder-new-23", "lstm-old-14")
layers <- lapply(setNames(file.path(folder, "onnx", names, "model.onnx"), names), ag_read_onnx)
saveRDS(list(layers = layers), file.path(folder, "onnx-layers-2.rds"))
ag_save_model(layers[[1]], file.path(folder, "onnx-model-2.rds"))
