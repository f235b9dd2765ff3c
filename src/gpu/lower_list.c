// The primitives that cover many tensors in one dispatch; tensor_list.glsl has the table's layout.
#include "gpu/transfer.h"

enum { ROW_PAIRS = 1, PER_THREAD, MOMENTS, SCALED, GUARDED, COPY_TYPE };
enum { NORM_PART = 3 };
enum { WHOLE, SHARES, TOTAL };

typedef struct {
  uint64_t table, extra[3];
  uint32_t rows, group_count;
  float limit;
} list_arguments;

typedef struct {
  gpu_variant variant;
  list_arguments arguments;
  uint64_t *first, *next;
} list;

static list start_list(uint32_t shader, int rows, int addresses, uint32_t per_thread) {
  vg_storage *room = vg_storage_new(VG_CPU, sizeof(uint64_t) * (rows * (1 + addresses) + 1));
  list l = {gpu_variant_of(shader), {0}, (uint64_t *)room->host, (uint64_t *)room->host};
  l.variant.constant[ROW_PAIRS] = 1 + addresses;
  l.variant.constant[PER_THREAD] = per_thread;
  return l;
}

static void start_row(list *l, int64_t elements) {
  *l->next++ = (uint64_t)elements << 32 | l->arguments.group_count;
  l->arguments.group_count +=
      gpu_groups_for(vg_ceil_div(elements, l->variant.constant[PER_THREAD]));
  l->arguments.rows++;
}

static void launch_list(gpu_work *work, list *l) {
  l->arguments.table = gpu_table(work, l->first, 2 * (l->next - l->first));
  gpu_add_launch(work, &l->variant, l->arguments.group_count, &l->arguments, sizeof l->arguments);
}

void gpu_lower_update(gpu_work *work, const vg_node *node) {
  int width = 1 + node->update.moments;
  int addresses = 2 * width + 1 + vg_update_adam_inputs(node) + node->update.copies;
  list l = start_list(GPU_SHADER_update, vg_update_count(node), addresses, 4);
  for (int i = 0; i < vg_update_count(node); i++) {
    vg_update_entry entry = vg_update_entry_at(node, i);
    start_row(&l, vg_count(entry.now));
    for (int j = 0; j < width; j++) *l.next++ = vg_address(&entry.next[j]);
    for (int j = 0; j < width; j++) *l.next++ = vg_address(&entry.now[j]);
    *l.next++ = vg_address(entry.gradient);
    if (entry.own) *l.next++ = vg_address(entry.own);
    if (entry.skips) *l.next++ = vg_address(entry.skips);
    if (!entry.copy) continue;
    *l.next++ = vg_address(entry.copy);
    l.variant.constant[COPY_TYPE] = entry.copy->dtype;
  }
  for (int i = 0; i <= node->update.guarded + node->update.scaled; i++)
    l.arguments.extra[i] = vg_address(vg_update_settings(node) + i);
  l.variant.constant[MOMENTS] = node->update.moments;
  l.variant.constant[SCALED] = node->update.scaled;
  l.variant.constant[GUARDED] = node->update.guarded;
  launch_list(work, &l);
}

void gpu_lower_norm(gpu_work *work, const vg_node *node) {
  list l = start_list(GPU_SHADER_norm, vg_input_count(node), 1, 16);
  for (int i = node->output_count; i < node->operand_count; i++) {
    start_row(&l, vg_count(&node->operand[i]));
    *l.next++ = vg_address(&node->operand[i]);
  }
  // The count of finished groups starts at zero, after the last row.
  *l.next++ = 0;
  l.arguments.group_count = (uint32_t)vg_max(l.arguments.group_count, 1);
  vg_tensor shares = gpu_scratch(work, VG_F32, vg_matrix_shape(l.arguments.group_count, 1));
  for (int i = 0; i < 2; i++) l.arguments.extra[i] = vg_address(&node->operand[i]);
  l.arguments.extra[2] = vg_address(&shares);
  l.arguments.limit = (float)node->max_norm;
  l.variant.constant[NORM_PART] = gpu.has.lacks_fences ? SHARES : WHOLE;
  launch_list(work, &l);
  if (!gpu.has.lacks_fences) return;
  l.variant.constant[NORM_PART] = TOTAL;
  gpu_add_launch(work, &l.variant, 1, &l.arguments, sizeof l.arguments);
}
