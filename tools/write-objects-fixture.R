# Saves one of each kind of object, what it gives, and a copy of each exported function, as the
# installed version writes them. Never rewrite a released one.
# usage: Rscript tools/write-objects-fixture.R VERSION
library(vulkgrad)
source("tests/testthat/helper-saved.R")
path <- sprintf("tests/testthat/fixtures/objects-%s.rds", commandArgs(trailingOnly = TRUE)[[1]])
stopifnot(!file.exists(path))
set.seed(1)
objects <- every_object()
saveRDS(
  list(
    objects = objects,
    results = lapply(unserialize(serialize(objects, NULL)), use_object),
    methods = with(objects, list(ag_gru$forward, ag_gru$parameters, lr_scheduler_step$get_lr)),
    exports = mget(sort(getNamespaceExports("vulkgrad")), asNamespace("vulkgrad"))
  ),
  path,
  compress = "xz"
)
