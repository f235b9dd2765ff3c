// Gather and scatter.
#include <math.h>

#include "gpu/work.h"

// Powers of two. Few ids cannot fill a device, so their first pass does more and may spare another.
#define MERGE_WAYS 32
#define FIRST_WAYS_OF_FEW 512
#define FEW_IDS 16384
#define PAIRS_IN_GROUP 32
#define SHORTEST_BLOCK 16L

void gpu_lower_gather(gpu_work *work, const vg_node *node) {
  enum { TYPE = 1, STRIDED };
  const vg_tensor *operand = node->operand;
  struct {
    uint64_t result, x, ids;
    uint32_t inner, extent, id_count, count;
    int32_t base;
    uint32_t dim[VG_MAX_RANK], stride[VG_MAX_RANK];
  } p = {vg_address(&operand[0]),      vg_address(&operand[1]),
         vg_address(&operand[2]),      (uint32_t)node->split.inner,
         (uint32_t)node->split.length, (uint32_t)vg_count(&operand[2]),
         (uint32_t)vg_count(operand),  .base = (int32_t)node->ids.base};
  gpu_variant variant = gpu_variant_of(GPU_SHADER_gather);
  const bool strided = !vg_is_dense(&operand[1]);
  variant.constant[STRIDED] = strided;
  for (int axis = 0; axis < VG_MAX_RANK; axis++) {
    p.dim[axis] = (uint32_t)operand[1].shape.dim[axis];
    p.stride[axis] = (uint32_t)operand[1].stride[axis];
  }
  if (vg_is_half(operand->dtype) && !strided && p.inner % 2 == 0 && p.x % 4 == 0) {
    p.inner /= 2;
    p.count /= 2;
  } else if (vg_is_half(operand->dtype)) {
    variant.constant[TYPE] = VG_BF16;
  }
  gpu_add_launch(work, &variant, gpu_groups_for(p.count), &p, sizeof p);
}

// Returns the address of the (id, position) pairs in order.
static uint64_t sort_ids(gpu_work *work, const vg_tensor *ids, int32_t base) {
  int64_t count = vg_count(ids);
  // The passes write to its two halves in turn.
  vg_tensor pairs = gpu_scratch(work, VG_F32, vg_matrix_shape(2 * count, 2));
  gpu_variant variant = gpu_variant_of(GPU_SHADER_sort_ids);
  uint64_t sorted = vg_address(ids);
  int64_t ways = count <= FEW_IDS ? FIRST_WAYS_OF_FEW : MERGE_WAYS;
  for (int64_t run_length = 1, pass = 0; run_length < count + (pass == 0);
       run_length *= ways, ways = MERGE_WAYS, pass++) {
    struct {
      uint64_t result, source;
      uint32_t count, run_length, ways;
      int32_t base;
    } p = {vg_address(&pairs) + pass % 2 * count * sizeof(uint64_t),
           sorted,
           (uint32_t)count,
           (uint32_t)run_length,
           (uint32_t)ways,
           base};
    gpu_add_launch(work, &variant, vg_ceil_div(count, PAIRS_IN_GROUP), &p, sizeof p);
    sorted = p.result;
  }
  return sorted;
}

void gpu_lower_scatter(gpu_work *work, const vg_node *node) {
  enum { FORM = 1, VALUE_TYPE, HAS_STARTS, IS_SPARSE };
  enum { SUMS, LAST_POSITIONS, BLOCK_TOTALS, SUMS_BY_BLOCKS, STARTS };
  const vg_tensor *operand = node->operand, *ids = &operand[node->operand_count - 1];
  struct {
    uint64_t result, values, sorted;
    uint32_t inner, extent, id_count, count;
    uint64_t totals;
    uint32_t block_length, blocks;
    uint64_t starts;
  } p = {vg_address(&operand[0]),
         vg_address(&operand[1]),
         sort_ids(work, ids, (int32_t)node->ids.base),
         (uint32_t)node->split.inner,
         (uint32_t)node->split.length,
         .id_count = (uint32_t)vg_count(ids)};
  gpu_variant variant = gpu_variant_of(GPU_SHADER_scatter);
  const bool is_sparse = p.extent / 2 > p.id_count && p.id_count > 0;
  if (is_sparse) {
    vg_tensor result = operand[0];
    result.dtype = VG_F32;
    gpu_lower_map(work, &(vg_node){VG_MAP, 1, 1, &result,
                                   .program = {.constant_count = 1, .result = VG_FIRST_CONSTANT}});
    gpu_share_turn(work);
  }
  const bool has_starts = !is_sparse && node->split.inner * node->split.outer >= 4;
  if (has_starts) {
    p.count = p.extent + 1;
    const vg_tensor starts = gpu_scratch(work, VG_I32, vg_matrix_shape(p.count, 1));
    p.starts = vg_address(&starts);
    variant.constant[FORM] = STARTS;
    gpu_add_launch(work, &variant, gpu_groups_for(p.count), &p, sizeof p);
  }
  variant.constant[FORM] = node->primitive == VG_LAST_POSITION ? LAST_POSITIONS : SUMS;
  variant.constant[VALUE_TYPE] = operand[1].dtype;
  // One id may have all the values. Its thread then takes about as many values as totals.
  if (variant.constant[FORM] == SUMS && p.id_count > 8 * SHORTEST_BLOCK) {
    p.block_length = vg_max(SHORTEST_BLOCK, (int64_t)sqrt(p.id_count) / 2);
    p.blocks = p.id_count / p.block_length;
    p.count = (uint32_t)(node->split.inner * p.blocks * node->split.outer);
    const vg_tensor totals = gpu_scratch(work, VG_F32, vg_matrix_shape(p.count, 1));
    p.totals = vg_address(&totals);
    variant.constant[FORM] = BLOCK_TOTALS;
    gpu_add_launch(work, &variant, gpu_groups_for(p.count), &p, sizeof p);
    if (has_starts) gpu_share_turn(work);
    variant.constant[FORM] = SUMS_BY_BLOCKS;
  }
  variant.constant[HAS_STARTS] = has_starts;
  variant.constant[IS_SPARSE] = is_sparse;
  p.count = (uint32_t)(node->split.inner * (is_sparse ? p.id_count : p.extent) * node->split.outer);
  gpu_add_launch(work, &variant, gpu_groups_for(p.count), &p, sizeof p);
}
