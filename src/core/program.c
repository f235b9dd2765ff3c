#include "core/program.h"

#include <math.h>
#include <string.h>

const char *const vg_op_names[VG_OP_COUNT] = {
#define OP(name, arity, formula) #name,
#include "elementwise.def"
#undef OP
};

const int vg_op_arity[VG_OP_COUNT] = {
#define OP(name, arity, formula) arity,
#include "elementwise.def"
#undef OP
};

int vg_program_constant(vg_program *program, double value) {
  for (int i = 0; i < program->constant_count; i++) {
    double held = program->constant[i];
    const bool is_same = held == value && !signbit(held) == !signbit(value);
    if (is_same || (isnan(held) && isnan(value))) return VG_FIRST_CONSTANT + i;
  }
  if (program->constant_count == VG_MAX_CONSTANTS) return -1;
  program->constant[program->constant_count] = value;
  return VG_FIRST_CONSTANT + program->constant_count++;
}

int vg_program_step(vg_program *program, vg_op op, const int *arguments) {
  vg_step step = {.op = (uint8_t)op};
  for (int i = 0; i < 3; i++) {
    // Unused arguments repeat the first, so that every one names a live register.
    int argument = arguments[i < vg_op_arity[op] ? i : 0];
    if (argument < 0) return -1;
    step.argument[i] = (uint8_t)argument;
  }
  for (int i = 0; i < program->step_count; i++) {
    if (memcmp(&program->step[i], &step, sizeof step) == 0) return VG_FIRST_STEP + i;
  }
  if (program->step_count == VG_MAX_STEPS) return -1;
  program->step[program->step_count] = step;
  return VG_FIRST_STEP + program->step_count++;
}
