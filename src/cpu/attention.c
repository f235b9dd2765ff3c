#include <string.h>

#include "cpu/cpu.h"

typedef struct {
  const vg_node *node;
  char *rooms;
  int64_t heads, queries, keys; // the heads of all samples
} attention_job;

static vg_attention_task task_for(const attention_job *job, int part) {
  return (vg_attention_task){vg_attention_operands_of(job->node), &job->node->attention,
                             .key_end = job->keys,
                             .room = job->rooms + vg_lane_of(part) * VG_ATTENTION_ROOM_BYTES,
                             .packing = vg_packing_room(part)};
}

static void aim_at(vg_attention_task *task, const attention_job *job, int64_t first_query) {
  task->first_query = first_query;
  task->queries = vg_min(VG_ATTENTION_QUERIES, job->queries - first_query);
}

// Parts take whole heads where there are enough. Otherwise they take the tiles of each head in
// turn, which under a causal mask shares the work evenly.
static bool takes_whole_heads(const attention_job *job, int parts) {
  return job->heads % parts == 0 || job->heads >= 4L * parts;
}

// Shared heads take two passes: one by queries, one by keys. Either way each sum has one order.
static void attention_part(const void *data, int part, int parts) {
  const attention_job *job = data;
  const vg_tensor *out = job->node->operand;
  const vg_kernels *kernels = vg_kernels_for(out->dtype);
  const bool whole = takes_whole_heads(job, parts), forward = job->node->primitive == VG_ATTEND;
  const int64_t end = whole ? vg_part_start(job->heads, part + 1, parts) : job->heads;
  for (int64_t head = whole ? vg_part_start(job->heads, part, parts) : 0; head < end; head++) {
    vg_attention_task task = task_for(job, part);
    task.head = head;
    const int64_t first = whole ? 0 : (part + head) % parts, step = whole ? 1 : parts;
    for (int64_t tile = first; tile * VG_ATTENTION_QUERIES < job->queries; tile += step) {
      aim_at(&task, job, tile * VG_ATTENTION_QUERIES);
      if (forward) kernels->attend(&task);
      if (!forward) kernels->attention_slopes(&task, out, whole ? out + 1 : NULL);
    }
    for (int64_t tile = first; !forward && !whole && tile * VG_ATTENTION_KEYS < job->keys;
         tile += step) {
      task.first_key = tile * VG_ATTENTION_KEYS;
      task.key_end = vg_min(job->keys, task.first_key + VG_ATTENTION_KEYS);
      for (int64_t query = 0; query < job->queries; query += VG_ATTENTION_QUERIES) {
        aim_at(&task, job, query);
        kernels->attention_slopes(&task, NULL, out + 1);
      }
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
  attention_job job = {node, NULL, q[2] * q[3], q[1], vg_inputs(node)[1].shape.dim[1]};
  int parts = vg_parts_for((double)vg_count(vg_inputs(node)) * (double)(job.keys + 16),
                           VG_PRODUCTS_PER_PART);
  job.rooms = vg_storage_new(VG_CPU, vg_lane_count(parts) * VG_ATTENTION_ROOM_BYTES)->host;
  vg_reserve_packing(parts);
  if (node->primitive == VG_ATTENTION_SLOPES)
    vg_parallel(clear_part, node,
                vg_parts_for((double)vg_count(node->operand + 1), VG_ELEMENTS_PER_PART));
  vg_parallel(attention_part, &job, parts);
}
