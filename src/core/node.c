#include "core/node.h"

#include "core/backend.h"
#include "core/ids.h"
#include "core/profile.h"

const vg_backend *const vg_backends[VG_DEVICE_COUNT] = {&vg_cpu_backend, &vg_gpu_backend};

const char *const vg_primitive_names[VG_PRIMITIVE_COUNT] = {
#define PRIMITIVE(NAME, name, op, cpu, gpu) [VG_##NAME] = (name),
#include "core/primitives.def"
#undef PRIMITIVE
};

static void transfer(const vg_tensor *to, const vg_tensor *from) {
  if (vg_device_of(to) == VG_CPU) {
    vg_backends[vg_device_of(from)]->download(from, vg_host_data(to));
  } else {
    vg_backends[vg_device_of(to)]->upload(to, vg_host_data(from));
  }
}

bool vg_is_kernel(const vg_node *node) {
  if (node->primitive == VG_FEED) return false;
  if (node->primitive == VG_SCALARS) return true;
  for (int i = 0; i < node->output_count; i++) {
    if (vg_count(&node->operand[i]) > 0) return true;
  }
  return false;
}

void vg_execute(const vg_node *node) {
  if (node->primitive == VG_CHECK_IDS) {
    vg_enforce_ids(&node->operand[0], &node->ids);
    return;
  }
  vg_track_ids(node);
  if (!vg_is_kernel(node)) return;
  if (node->primitive == VG_TRANSFER) {
    transfer(&node->operand[0], &node->operand[1]);
  } else {
    // A backend's scratch memory would otherwise pile up over a whole plan.
    int mark = vg_scope_mark();
    if (vg_profiling) {
      vg_profile_run(node);
    } else {
      vg_backends[vg_device_of(&node->operand[0])]->run(node);
    }
    vg_scope_release_to(mark);
  }
}

void (*vg_observer)(vg_node *node);

void vg_run(vg_node *node) {
  vg_execute(node);
  if (vg_observer) vg_observer(node);
}
