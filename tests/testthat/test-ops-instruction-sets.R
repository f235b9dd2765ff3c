cases <- op_cases()

test_that("every instruction set gives the right results", {
  skip_on_cran()
  withr::defer(.Call(C_choose_kernels, Sys.getenv("VULKGRAD_CPU_ISA")))
  withr::local_seed(1)
  for (isa in c("portable", "avx2")) {
    .Call(C_choose_kernels, isa)
    for (dtype in c("f32", "f64", "f16")) {
      local_defaults("cpu", dtype)
      for (case in do.call(c, cases)) {
        check_op_case(case, paste(isa, dtype))
      }
    }
  }
})
