// Sums up a recording, so that two can be compared. Fields are taken one by one, since the padding
// between them may hold anything.
#include <string.h>

#include "plan/plan.h"

void vg_mix(uint64_t *print, uint64_t word) {
  *print = (*print ^ word) * UINT64_C(0x9e3779b97f4a7c15);
  *print ^= *print >> 29;
}

void vg_mix_bytes(uint64_t *print, const void *bytes, size_t count) {
  vg_mix(print, count);
  for (size_t done = 0; done < count; done += sizeof(uint64_t)) {
    uint64_t word = 0;
    if (count - done >= sizeof word) {
      memcpy(&word, (const char *)bytes + done, sizeof word);
    } else {
      memcpy(&word, (const char *)bytes + done, count - done);
    }
    vg_mix(print, word);
  }
}

#define MIX(field) vg_mix_bytes(print, &(field), sizeof(field))

void vg_mix_view(uint64_t *print, const vg_tensor *x) {
  const int64_t numbers[] = {x->dtype, x->slot, x->shape.rank, x->offset};
  MIX(numbers);
  for (int axis = 0; axis < x->shape.rank; axis++) {
    vg_mix(print, x->shape.dim[axis]);
    if (x->shape.dim[axis] > 1) vg_mix(print, x->stride[axis]);
  }
}

static void mix_program(uint64_t *print, const vg_program *program) {
  MIX(program->result);
  vg_mix_bytes(print, program->constant, program->constant_count * sizeof *program->constant);
  for (const vg_step *step = program->step; step < program->step + program->step_count; step++) {
    MIX(step->op);
    vg_mix_bytes(print, step->argument, vg_op_arity[step->op]);
  }
}

static void mix_rule(uint64_t *print, const vg_id_rule *rule) {
  const double numbers[] = {(double)rule->base, (double)rule->count, rule->ignored, rule->role};
  MIX(numbers);
}

static void mix_numbers(uint64_t *print, double a, double b, double c) {
  const double numbers[] = {a, b, c};
  MIX(numbers);
}

static void mix_attributes(uint64_t *print, const vg_node *n) {
  switch (n->primitive) {
  case VG_MAP:
  case VG_GEMM:
  case VG_CONVOLVE: mix_program(print, &n->program); break;
  case VG_REDUCE: mix_numbers(print, n->reduce.kind, n->reduce.divisor, n->reduce.base); break;
  case VG_SOFTMAX: vg_mix(print, n->take_log); break;
  case VG_CROSS_ENTROPY:
  case VG_GATHER:
  case VG_SCATTER_ADD:
  case VG_LAST_POSITION:
  case VG_CHECK_IDS: mix_rule(print, &n->ids); break;
  case VG_UPDATE: mix_numbers(print, n->update.moments, n->update.guarded, n->update.copies); break;
  case VG_NORM: MIX(n->max_norm); break;
  case VG_POOL:
  case VG_SPREAD: MIX(n->pool_divisor); break;
  case VG_LAYER_NORM: MIX(n->eps); break;
  case VG_ATTEND:
  case VG_ATTENTION_GRADIENTS:
    mix_numbers(print, n->attention.scale, n->attention.dropout, n->attention.causal);
    break;
  case VG_DRAW_STREAMS:
  case VG_COUNT_MATCHES: MIX(n->streams.length); break;
  case VG_LAUNCH:
    vg_mix(print, (uintptr_t)n->launch.kernel);
    MIX(n->launch.groups);
    MIX(n->launch.arguments);
    break;
  case VG_HOST_CALL:
  case VG_FEED:
    MIX(n->feed.source);
    if (n->feed.checked) mix_rule(print, &n->feed.rule);
    break;
  case VG_RANDOM:
  case VG_CONVOLVE_TO_INPUT:
  case VG_CONVOLVE_TO_WEIGHT:
  case VG_LAYER_NORM_GRADIENT:
  case VG_TRANSFER: break;
  default: MIX(n->setting);
  }
}

void vg_mix_plan(uint64_t *print, const vg_plan *plan) {
  for (const vg_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
    mix_numbers(print, node->primitive, node->output_count, node->operand_count);
    MIX(node->split);
    MIX(node->window);
    mix_attributes(print, node);
    for (int i = 0; i < node->operand_count; i++) vg_mix_view(print, &node->operand[i]);
  }
  for (int i = 1; i < plan->slot_count; i++) vg_mix(print, plan->slots[i].stand_in.device);
}
