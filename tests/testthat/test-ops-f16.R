test_op_table(c(cpu = "f16", gpu = "f16"))
