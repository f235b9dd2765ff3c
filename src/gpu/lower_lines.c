// Scans, sorting, and finding the elements of lines.
#include "gpu/work.h"

// Up through three levels of totals and down through four makes seven launches.
#define SCAN_LEVELS 4
#define SHORTEST_CHUNK 32
#define STATE_WORDS 4
#define FIRST_RUN 32
#define MERGED_PER_THREAD 8

typedef struct {
  uint64_t result, x, links, states, totals;
  uint32_t inner, length, chunk_length, chunks, threads;
  uint32_t reads_elements, totals_only, reversed, integers;
} scan_arguments;

void gpu_lower_scan(gpu_work *work, const vg_node *node) {
  enum { KIND = 1 };
  enum { SUM, PRODUCT, RECURRENCE, BEST };
  gpu_variant variant = gpu_variant_of(GPU_SHADER_scan);
  variant.constant[KIND] = node->primitive == VG_CUMSUM       ? SUM
                           : node->primitive == VG_CUMPROD    ? PRODUCT
                           : node->primitive == VG_RECURRENCE ? RECURRENCE
                                                              : BEST;
  int64_t chunk = SHORTEST_CHUNK;
  while (chunk * chunk * chunk * chunk < node->split.length) chunk *= 2;
  scan_arguments levels[SCAN_LEVELS];
  scan_arguments p = {vg_address(node->operand),
                      vg_address(&node->operand[1]),
                      vg_address(&node->operand[node->operand_count - 1]),
                      .inner = (uint32_t)node->split.inner,
                      .length = (uint32_t)node->split.length,
                      .chunk_length = (uint32_t)chunk,
                      .reads_elements = true,
                      .reversed = node->setting[0] != 0,
                      .integers = node->operand[1].dtype == VG_I32};
  int level = 0;
  for (;; level++) {
    p.chunks = (uint32_t)vg_ceil_div(p.length, chunk);
    p.threads = (uint32_t)(node->split.inner * p.chunks * node->split.outer);
    if (p.chunks > 1) {
      const vg_tensor totals = gpu_scratch(work, VG_F32, vg_matrix_shape(STATE_WORDS, p.threads));
      p.totals = vg_address(&totals);
    }
    levels[level] = p;
    if (p.chunks == 1) break;
    p.totals_only = true;
    gpu_add_launch(work, &variant, gpu_groups_for(p.threads), &p, sizeof p);
    p.totals_only = p.reads_elements = false;
    p.states = p.totals;
    p.length = p.chunks;
  }
  for (; level >= 0; level--)
    gpu_add_launch(work, &variant, gpu_groups_for(levels[level].threads), &levels[level], sizeof p);
}

void gpu_lower_order(gpu_work *work, const vg_node *node) {
  enum { MERGES = 1, RUN, PER_THREAD };
  const int64_t length = node->split.length, count = vg_count(node->operand);
  struct {
    uint64_t result, x, pairs[2];
    uint32_t inner, length, threads, descending, nan_first, integers;
  } p = {vg_address(node->operand),
         vg_address(&node->operand[1]),
         .inner = (uint32_t)node->split.inner,
         .length = (uint32_t)length,
         .threads = (uint32_t)count,
         .descending = node->setting[0] != 0,
         .nan_first = node->setting[1] != 0,
         .integers = node->operand[1].dtype == VG_I32};
  int rounds = 0;
  while ((int64_t)FIRST_RUN << rounds < length) rounds++;
  for (int i = 0; i < vg_min(rounds, 2); i++) {
    const vg_tensor pairs = gpu_scratch(work, VG_F32, vg_matrix_shape(2, count));
    p.pairs[i] = vg_address(&pairs);
  }
  gpu_variant variant = gpu_variant_of(GPU_SHADER_order);
  variant.constant[RUN] = FIRST_RUN;
  variant.constant[PER_THREAD] = MERGED_PER_THREAD;
  gpu_add_launch(work, &variant, gpu_groups_for(p.threads), &p, sizeof p);
  if (rounds == 0) return;
  variant.constant[MERGES] = true;
  p.threads = (uint32_t)(count / length * vg_ceil_div(length, MERGED_PER_THREAD));
  gpu_add_launch(work, &variant, gpu_groups_for(p.threads), &p, sizeof p);
  gpu_repeat_launch(work, rounds);
}

void gpu_lower_locate(gpu_work *work, const vg_node *node) {
  struct {
    uint64_t result, index;
    uint32_t count, inner, dim[VG_MAX_RANK], stride[VG_MAX_RANK];
  } p = {vg_address(node->operand), vg_address(&node->operand[1]),
         (uint32_t)vg_count(node->operand), .inner = (uint32_t)node->split.inner};
  for (int axis = 0; axis < VG_MAX_RANK; axis++) {
    p.dim[axis] = (uint32_t)node->operand->shape.dim[axis];
    p.stride[axis] = (uint32_t)node->setting[axis];
  }
  const gpu_variant variant = gpu_variant_of(GPU_SHADER_locate);
  gpu_add_launch(work, &variant, gpu_groups_for(p.count), &p, sizeof p);
}
