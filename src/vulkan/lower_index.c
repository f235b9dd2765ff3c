// Gather and scatter.
#include "vulkan/work.h"

#define MERGE_WAYS 32

void vk_lower_gather(vk_work *work, const vg_node *node) {
  const vg_tensor *operand = node->operand;
  struct {
    uint64_t result, x, ids;
    uint32_t inner, extent, id_count, count;
    int32_t base;
  } p = {vg_address(&operand[0]),     vg_address(&operand[1]),      vg_address(&operand[2]),
         (uint32_t)node->split.inner, (uint32_t)node->split.length, (uint32_t)vg_count(&operand[2]),
         (uint32_t)vg_count(operand), (int32_t)node->ids.base};
  vk_variant variant = vk_variant_of(VK_SHADER_gather);
  if (vg_is_half(operand->dtype) && p.inner % 2 == 0 && p.x % 4 == 0) {
    p.inner /= 2;
    p.count /= 2;
  } else if (vg_is_half(operand->dtype)) {
    variant.constant[1] = VG_BF16;
  }
  vk_add_launch(work, &variant, vk_groups_for(p.count), &p, sizeof p);
}

// Returns the address of the (id, position) pairs in order.
static uint64_t sort_ids(vk_work *work, const vg_tensor *ids, int32_t base) {
  int64_t count = vg_count(ids);
  // The passes write to its two halves in turn.
  vg_tensor pairs = vk_scratch(work, VG_F32, vg_matrix_shape(2 * count, 2));
  vk_variant variant = vk_variant_of(VK_SHADER_sort_ids);
  variant.constant[1] = MERGE_WAYS;
  uint64_t sorted = vg_address(ids);
  for (int64_t run_length = 1, pass = 0; pass == 0 || run_length < count;
       run_length *= MERGE_WAYS, pass++) {
    struct {
      uint64_t result, source;
      uint32_t count, run_length;
      int32_t base;
    } p = {vg_address(&pairs) + pass % 2 * count * sizeof(uint64_t), sorted, (uint32_t)count,
           (uint32_t)run_length, base};
    vk_add_launch(work, &variant, vk_groups_for(count), &p, sizeof p);
    sorted = p.result;
  }
  return sorted;
}

void vk_lower_scatter(vk_work *work, const vg_node *node) {
  const vg_tensor *operand = node->operand, *ids = &operand[node->operand_count - 1];
  struct {
    uint64_t result, values, sorted;
    uint32_t inner, extent, id_count, count;
  } p = {vg_address(&operand[0]),
         vg_address(&operand[1]),
         sort_ids(work, ids, (int32_t)node->ids.base),
         (uint32_t)node->split.inner,
         (uint32_t)node->split.length,
         (uint32_t)vg_count(ids),
         (uint32_t)vg_count(operand)};
  vk_variant variant = vk_variant_of(VK_SHADER_scatter);
  variant.constant[1] = node->primitive == VG_LAST_POSITION;
  variant.constant[2] = operand[1].dtype;
  vk_add_launch(work, &variant, vk_groups_for(p.count), &p, sizeof p);
}
