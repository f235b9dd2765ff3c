test_op_table(c(cpu = "bf16", gpu = "bf16"))
