// Builds register code, for pass_scalars.c. It knows which register holds each element that the
// code has loaded or written, so that copies cost nothing, and it computes no value twice.
#ifndef VG_PLAN_SCALAR_BUILDER_H
#define VG_PLAN_SCALAR_BUILDER_H

#include "plan/passes.h"

typedef struct {
  int64_t key[2];
  int32_t code_number; // an entry of earlier code counts as empty
  int32_t place;
} vg_known_value;

typedef struct {
  vg_plan *plan;
  vg_scalar_code *code;
  int code_number;
  vg_known_value *known;
  int64_t known_count, known_capacity;
  int *operand_of[2]; // by slot, for outputs and for inputs: a position from 1, or 0
} vg_scalar_builder;

vg_scalar_builder vg_new_scalar_builder(vg_plan *plan);
void vg_begin_scalars(vg_scalar_builder *b);
// These four return a register. `number` counts the view's elements.
int vg_scalar_constant(vg_scalar_builder *b, double value);
int vg_scalar_read(vg_scalar_builder *b, const vg_tensor *view, int64_t number);
int vg_scalar_step(vg_scalar_builder *b, int op, int first, int second, int third);
int vg_scalar_reduce(vg_scalar_builder *b, vg_reduction kind, const int *terms, int count);
void vg_scalar_write(vg_scalar_builder *b, const vg_tensor *view, int64_t number, int place);
// The node for the code, which stores what escapes and what nodes from position `end` on read.
vg_node vg_finish_scalars(vg_scalar_builder *b, const vg_slot_use *uses, int end);

#endif
