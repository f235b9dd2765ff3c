test_that("damaged SPIR-V is printed or refused, and nothing else", {
  skip_without_glslc()
  arithmetic <- cases_source(
    c(
      "subgroupExclusiveAdd(x) + subgroupBallot(x > 0).x + subgroupShuffleXor(n, 1)",
      "inverse(mat2(x, 1, 2, n))[i % 2].y + length(vec3(x)) + findMSB(n) / n",
      "int e; y = frexp(x, e) + atomicMax(s, e) + unpackHalf2x16(i).y + inputs.length();",
      "double(x) * a[i] + uint8_t(n) + int64_t(x)"
    ),
    c(
      extensions(paste0("KHR_shader_subgroup_", c("ballot", "arithmetic", "shuffle"))),
      extensions("EXT_shader_explicit_arithmetic_types"),
      constants("float a[3];"),
      "shared int s;"
    )
  )
  sound <- list(spirv_of(flow_source), spirv_of(flow_source, TRUE), spirv_of(arithmetic))
  for (code in sound) expect_match(printed(code), "vg_kernel")
  expect_survives_fuzzing(cases = 1000, function() {
    code <- sound[[sample(3, 1)]]
    # Ids, opcodes and small numbers are in the first byte of a word.
    at <- 4 * sample(length(code) / 4, 2) - 3
    code <- if (runif(1) < 0.7) replace(code, at[[1]], code[at[[2]]]) else damaged(code)
    printed(code, sample(c("cuda", "opencl", "opencl in turns"), 1))
  })
})
