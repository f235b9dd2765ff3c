// Runs a user's kernel.
#include "core/ops.h"

vg_tensor vg_rebased(const vg_tensor *x) {
  if (x->offset == 0) return *x;
  vg_shape span = vg_matrix_shape(vg_span(x), 1);
  vg_tensor elements = vg_reshaped(x, &span), copy = vg_copy(&elements, x->dtype), rebased = *x;
  rebased.storage = copy.storage;
  rebased.slot = copy.slot;
  rebased.offset = 0;
  return rebased;
}

// A plan may have other readers of a value that nobody holds any more, so it always writes a copy.
vg_tensor vg_bindable(const vg_tensor *x, bool written) {
  bool shared = vg_observer || x->storage->references > 1;
  return x->offset != 0 || !vg_is_dense(x) || (written && shared) ? vg_copy(x, x->dtype) : *x;
}

void vg_launch_kernel(const vg_launch *launch, const vg_tensor *buffers, const bool *written,
                      int count) {
  vg_tensor operand[2 * VG_MAX_BINDINGS];
  vg_node node = {VG_LAUNCH, 0, 0, operand, .launch = *launch};
  for (int i = 0; i < count; i++) {
    if (written[i]) operand[node.output_count++] = buffers[i];
  }
  node.operand_count = node.output_count;
  for (int i = 0; i < count; i++) operand[node.operand_count++] = buffers[i];
  if (node.output_count > 0) vg_run(&node);
}
