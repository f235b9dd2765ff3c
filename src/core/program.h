// A program is a short straight-line formula over elementwise ops. Maps run one on every element,
// and products run one on each finished sum.
#ifndef VG_PROGRAM_H
#define VG_PROGRAM_H

#include "core/base.h"

typedef enum {
#define OP(name, arity, formula) VG_OP_##name,
#include "elementwise.def"
#undef OP
  VG_OP_COUNT
} vg_op;

// Registers hold the inputs, then the constants, then one result for each step.
// program.glsl has the same layout.
#define VG_MAX_INPUTS 8
#define VG_MAX_CONSTANTS 8
#define VG_MAX_STEPS 16
#define VG_FIRST_CONSTANT VG_MAX_INPUTS
#define VG_FIRST_STEP (VG_MAX_INPUTS + VG_MAX_CONSTANTS)
#define VG_REGISTERS (VG_FIRST_STEP + VG_MAX_STEPS)

typedef struct {
  uint8_t op, argument[3];
} vg_step;

// A zeroed program copies its first input.
typedef struct {
  int step_count, constant_count;
  int result; // a register
  vg_step step[VG_MAX_STEPS];
  double constant[VG_MAX_CONSTANTS];
} vg_program;

extern const char *const vg_op_names[VG_OP_COUNT];
extern const int vg_op_arity[VG_OP_COUNT];

// Both return the register that holds the value, or -1 if the program is full.
int vg_program_constant(vg_program *program, double value);
int vg_program_step(vg_program *program, vg_op op, const int *arguments);

// Whether the op is one instruction of a processor.
static inline bool vg_is_arithmetic(int op) {
  return op == VG_OP_add || op == VG_OP_subtract || op == VG_OP_multiply || op == VG_OP_divide ||
         op == VG_OP_negate;
}

static inline bool vg_program_copies(const vg_program *program) {
  return program->step_count == 0 && program->result == 0;
}

#endif
