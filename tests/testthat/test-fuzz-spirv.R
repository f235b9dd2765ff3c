test_that("damaged SPIR-V gives an interface or is refused, and nothing else", {
  skip_without_glslc()
  sound <- ag_kernel(glsl(
    c(
      buffers("x"),
      "struct S { vec3 v; int n[2]; }; layout(binding = 1) buffer T { uint count; S items[]; } t;",
      constants("mat2 m; int k[3];"),
      "shared vec2 s[4];"
    ),
    "s[i] = m[k[1]]; x[i] = s[0].x + t.items[i].v.y;"
  ))$code
  expect_survives_fuzzing(function() {
    # Ids and small numbers are in the first byte of a word.
    at <- 4 * sample(length(sound) / 4, sample(3, 1)) - 3
    code <- if (runif(1) < 0.7) {
      replace(sound, at, as.raw(sample(0:75, length(at))))
    } else {
      damaged(sound)
    }
    interface <- read_spirv(code)
    stopifnot(!anyNA(unlist(interface)), nrow(interface$buffers) %in% 1:32)
    list_constants(interface$constants)
    push_bytes(
      interface$constants,
      list(raw(max(interface$constants$offset + interface$constants$bytes, 0)))
    )
  })
})
