#include "cpu/cpu.h"

static double *element_of(const vg_node *node, const vg_move *move) {
  return (double *)node->operand[move->operand].storage->host + move->element;
}

void vg_cpu_scalars(const vg_node *node) {
  vg_scalar_code *code = node->scalars;
  for (int i = 0; i < code->load_count; i++)
    code->registers[code->loads[i].place] = *element_of(node, &code->loads[i]);
  code->was_stopped = !vg_kernels_for(VG_F64)->run_scalars(code);
  for (int i = 0; i < code->store_count; i++)
    *element_of(node, &code->stores[i]) = code->registers[code->stores[i].place];
}
