#include <string.h>

#include "cpu/cpu.h"

typedef struct {
  const vg_node *node;
  const vg_kernels *kernels;
  vg_rooms rooms;
  int64_t heads, queries, keys; // the heads of all samples
  bool takes_whole_heads;
} attention_job;

static vg_attention_task task_for(const attention_job *job, int part) {
  return (vg_attention_task){vg_attention_operands_of(job->node), &job->node->attention,
                             .key_end = job->keys, .room = vg_room_of(job->rooms, part),
                             .packing = vg_packing_room(part)};
}

static void aim_at(vg_attention_task *task, const attention_job *job, int64_t first_query) {
  task->first_query = first_query;
  task->queries = vg_min(VG_ATTENTION_QUERIES, job->queries - first_query);
}

static void run_queries(const attention_job *job, vg_attention_task *task, int64_t tile) {
  const vg_tensor *out = job->node->operand;
  aim_at(task, job, tile * VG_ATTENTION_QUERIES);
  if (job->node->primitive == VG_ATTEND) {
    job->kernels->attend(task);
  } else {
    job->kernels->attention_gradients(task, out, job->takes_whole_heads ? out + 1 : NULL);
  }
}

static void run_keys(const attention_job *job, vg_attention_task *task, int64_t tile) {
  task->first_key = tile * VG_ATTENTION_KEYS;
  task->key_end = vg_min(job->keys, task->first_key + VG_ATTENTION_KEYS);
  for (int64_t query = 0; query < job->queries; query += VG_ATTENTION_QUERIES) {
    aim_at(task, job, query);
    job->kernels->attention_gradients(task, NULL, job->node->operand + 1);
  }
}

// The gradient of a shared head takes two passes: one by keys, one by queries. Either way each sum
// has one order. Under a causal mask, a head's longest tiles go first.
static void attention_part(const void *data, int part, int parts) {
  (void)parts;
  const attention_job *job = data;
  const int64_t query_tiles = vg_ceil_div(job->queries, VG_ATTENTION_QUERIES),
                key_tiles = job->node->primitive == VG_ATTEND
                                ? 0
                                : vg_ceil_div(job->keys, VG_ATTENTION_KEYS);
  const int64_t per_head = job->takes_whole_heads ? 1 : key_tiles + query_tiles;
  for (int64_t unit; (unit = vg_take_unit(job->heads * per_head)) >= 0;) {
    vg_attention_task task = task_for(job, part);
    task.head = unit / per_head;
    if (job->takes_whole_heads) {
      for (int64_t tile = 0; tile < query_tiles; tile++) run_queries(job, &task, tile);
    } else if (unit % per_head < key_tiles) {
      run_keys(job, &task, unit % per_head);
    } else {
      run_queries(job, &task, per_head - 1 - unit % per_head);
    }
  }
}

// The gradients of the keys and the values.
static void clear_part(const void *data, int part, int parts) {
  const vg_node *node = data;
  for (const vg_tensor *x = node->operand + 1; x < node->operand + 3; x++) {
    const int64_t bytes = (int64_t)vg_bytes(x), first = vg_part_start(bytes, part, parts);
    memset((char *)vg_host_data(x) + first, 0, vg_part_start(bytes, part + 1, parts) - first);
  }
}

void vg_cpu_attention(const vg_node *node) {
  const int64_t *q = vg_inputs(node)[0].shape.dim;
  attention_job job = {node, vg_kernels_for(node->operand->dtype), .heads = q[2] * q[3],
                       .queries = q[1], .keys = vg_inputs(node)[1].shape.dim[1]};
  int parts = vg_parts_for((double)vg_count(vg_inputs(node)) * (double)(job.keys + 16) *
                               (node->primitive == VG_ATTEND ? 2 : 5),
                           VG_PRODUCTS_PER_PART);
  // Idle threads may cost as much as the second pass would.
  const double allowance = node->primitive == VG_ATTEND ? 1.1 : 1.5;
  job.takes_whole_heads = (double)vg_round_up(job.heads, parts) <= allowance * (double)job.heads;
  job.rooms = vg_reserve_rooms(parts, VG_ATTENTION_ROOM_BYTES);
  if (node->primitive == VG_ATTENTION_GRADIENTS)
    vg_parallel(clear_part, node,
                vg_parts_for((double)vg_count(node->operand + 1), VG_ELEMENTS_PER_PART));
  vg_parallel(attention_part, &job, parts);
}
