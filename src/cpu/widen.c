// The kernels compute in f32 or f64. A node with halves runs on f32 copies of them.
#include "cpu/cpu.h"

#define MAX_OPERANDS 12

static void convert_span(const vg_tensor *to, const vg_tensor *from) {
  vg_shape span = vg_matrix_shape(vg_span(from), 1);
  vg_tensor operand[2] = {vg_reshaped(to, &span), vg_reshaped(from, &span)};
  if (span.dim[0] > 0) vg_cpu_map(&(vg_node){.primitive = VG_MAP, 1, 2, operand});
}

void vg_cpu_widened(void (*primitive)(const vg_node *), const vg_node *node) {
  bool has_halves = false;
  for (int i = 0; i < node->operand_count; i++) has_halves |= vg_is_half(node->operand[i].dtype);
  if (!has_halves) {
    primitive(node);
    return;
  }
  vg_tensor operand[MAX_OPERANDS];
  for (int i = 0; i < node->operand_count; i++) {
    vg_tensor *x = &operand[i];
    *x = node->operand[i];
    if (!vg_is_half(x->dtype)) continue;
    x->storage = vg_storage_new(VG_CPU, vg_span(x) * sizeof(float));
    x->dtype = VG_F32;
    x->offset = 0;
    if (i >= node->output_count) convert_span(x, &node->operand[i]);
  }
  vg_node wide = *node;
  wide.operand = operand;
  primitive(&wide);
  for (int i = 0; i < node->output_count; i++) {
    if (vg_is_half(node->operand[i].dtype)) convert_span(&node->operand[i], &operand[i]);
  }
}
