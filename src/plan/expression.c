// Joins two programs into one, for the passes that fuse.
#include "plan/passes.h"

vg_expression vg_expression_of(const vg_node *map) {
  vg_expression e = {map->program, map->operand->dtype, vg_input_count(map), {{0}}};
  for (int i = 0; i < e.input_count; i++) e.input[i] = vg_inputs(map)[i];
  return e;
}

bool vg_computes_in(const vg_node *map, vg_dtype dtype) {
  dtype = vg_widened(dtype);
  for (int i = 1; i < map->operand_count; i++) {
    if (map->operand[i].dtype == VG_F64 && dtype != VG_F64) return false;
  }
  return vg_widened(map->operand[0].dtype) == dtype && dtype != VG_I32;
}

int vg_input_position(const vg_expression *e, const vg_tensor *x) {
  for (int i = 0; i < e->input_count; i++) {
    if (e->input[i].slot == x->slot && vg_same_layout(&e->input[i], x)) return i;
  }
  return -1;
}

static int add_input(vg_expression *e, const vg_tensor *x) {
  const int found = vg_input_position(e, x);
  if (found >= 0) return found;
  if (e->input_count == VG_MAX_INPUTS) return -1;
  e->input[e->input_count] = *x;
  return e->input_count++;
}

// Appends `part`, with register `replacement` for its input number `replaced`. Returns the register
// of its result, or -1.
static int append(vg_expression *to, const vg_expression *part, int replaced, int replacement) {
  const vg_program *program = &part->program;
  int moved[VG_REGISTERS] = {0};
  for (int i = 0; i < part->input_count; i++)
    moved[i] = i == replaced ? replacement : add_input(to, &part->input[i]);
  for (int i = 0; i < program->constant_count; i++) {
    moved[VG_FIRST_CONSTANT + i] = vg_program_constant(&to->program, program->constant[i]);
  }
  for (int i = 0; i < program->step_count; i++) {
    const uint8_t *argument = program->step[i].argument;
    int arguments[3] = {moved[argument[0]], moved[argument[1]], moved[argument[2]]};
    moved[VG_FIRST_STEP + i] = vg_program_step(&to->program, program->step[i].op, arguments);
  }
  return moved[program->result];
}

bool vg_substitute(vg_expression *result, const vg_expression *outer, int replaced,
                   const vg_expression *inner) {
  *result = (vg_expression){.dtype = outer->dtype};
  int value = append(result, inner, -1, -1);
  // The value is no longer stored, but it must be rounded as if it were.
  if (vg_is_half(inner->dtype)) {
    value = vg_program_step(&result->program, inner->dtype == VG_F16 ? VG_OP_to_f16 : VG_OP_to_bf16,
                            &value);
  }
  result->program.result = value < 0 ? -1 : append(result, outer, replaced, value);
  return result->program.result >= 0;
}
