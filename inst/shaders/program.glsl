// Runs a program (src/core/program.h) on four elements at once. Its steps are specialization
// constants, so the driver keeps only the ops in use and needs no GLSL compiler.
#include "special.glsl"

const uint FIRST_CONSTANT = 8, FIRST_STEP = 16;

layout(constant_id = 16) const uint STEP_COUNT = 0;
layout(constant_id = 17) const uint CONSTANT_COUNT = 0;
layout(constant_id = 18) const uint RESULT = 0;
// A step is four bytes: the op, then three registers.
layout(constant_id = 19) const uint STEP_0 = 0;
layout(constant_id = 20) const uint STEP_1 = 0;
layout(constant_id = 21) const uint STEP_2 = 0;
layout(constant_id = 22) const uint STEP_3 = 0;
layout(constant_id = 23) const uint STEP_4 = 0;
layout(constant_id = 24) const uint STEP_5 = 0;
layout(constant_id = 25) const uint STEP_6 = 0;
layout(constant_id = 26) const uint STEP_7 = 0;
layout(constant_id = 27) const uint STEP_8 = 0;
layout(constant_id = 28) const uint STEP_9 = 0;
layout(constant_id = 29) const uint STEP_10 = 0;
layout(constant_id = 30) const uint STEP_11 = 0;
layout(constant_id = 31) const uint STEP_12 = 0;
layout(constant_id = 32) const uint STEP_13 = 0;
layout(constant_id = 33) const uint STEP_14 = 0;
layout(constant_id = 34) const uint STEP_15 = 0;

vec4 registers[32];

// `precise` keeps one step's product apart from the next one's sum, so fusing changes no bit.
#define OP(name, arity, formula)                                                                   \
  vec4 op_##name(uint op, vec4 a, vec4 b, vec4 c) {                                                \
    precise vec4 result = formula;                                                                 \
    return result;                                                                                 \
  }
#include "elementwise.def"
#undef OP

// Drivers inline this whole table at every step before they prune it, which takes long. So the
// host points each call straight at its op's function (src/gpu/pipeline.c), by these names.
vec4 any_op(uint op, vec4 a, vec4 b, vec4 c) {
  uint row = 0;
#define OP(name, arity, formula)                                                                   \
  if (op == row++) return op_##name(op, a, b, c);
#include "elementwise.def"
  return a;
}

#define ARGUMENT(step, i) registers[step >> 8 * i & 255]
#define RUN_STEP(i, step)                                                                          \
  if (STEP_COUNT > i)                                                                              \
  registers[FIRST_STEP + i] =                                                                      \
      any_op(step & 255, ARGUMENT(step, 1), ARGUMENT(step, 2), ARGUMENT(step, 3))

// The caller has filled the registers of the inputs and constants.
vec4 run_program() {
  RUN_STEP(0, STEP_0);
  RUN_STEP(1, STEP_1);
  RUN_STEP(2, STEP_2);
  RUN_STEP(3, STEP_3);
  RUN_STEP(4, STEP_4);
  RUN_STEP(5, STEP_5);
  RUN_STEP(6, STEP_6);
  RUN_STEP(7, STEP_7);
  RUN_STEP(8, STEP_8);
  RUN_STEP(9, STEP_9);
  RUN_STEP(10, STEP_10);
  RUN_STEP(11, STEP_11);
  RUN_STEP(12, STEP_12);
  RUN_STEP(13, STEP_13);
  RUN_STEP(14, STEP_14);
  RUN_STEP(15, STEP_15);
  return registers[RESULT];
}
