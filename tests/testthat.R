library(testthat)
library(vulkgrad)

test_check("vulkgrad")
