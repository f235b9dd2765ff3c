#include "cuda/graph.h"

#include <stdlib.h>

#include "cuda/kernel.h"

// A stage is a run of launches that do not wait for each other.
static int stage_length(const gpu_command *launches, int count) {
  int length = 1;
  while (length < count && !launches[length].waits) length++;
  return length;
}

// `nodes` has room for a node for each launch.
static cu_result add_stages(cu_graph graph, const gpu_command *launches, int count,
                            cu_node *nodes) {
  cu_node *before = nodes;
  size_t before_count = 0;
  cu_result result = 0;
  for (int first = 0; first < count && !result;) {
    const size_t length = stage_length(launches + first, count - first);
    // Wide stages meet at one empty node, so that edges grow no faster than nodes.
    if (before_count * length > 2 * (before_count + length)) {
      cu_node meeting = NULL;
      result = cu.GraphAddEmptyNode(&meeting, graph, before, before_count);
      before[0] = meeting;
      before_count = 1;
    }
    cu_node *stage = before + before_count;
    size_t added = 0;
    for (size_t i = 0; i < length && !result; i++) {
      cu_parameters parameters;
      const cu_launch launch = cu_launch_of(&launches[first++], &parameters);
      if (cu_has_no_groups(&launch)) continue;
      result = cu.GraphAddKernelNode(&stage[added++], graph, before_count ? before : NULL,
                                     before_count, &launch);
    }
    if (added) before = stage, before_count = added;
  }
  return result;
}

static cu_result build(const gpu_command *launches, int count, void **recording) {
  cu_graph graph;
  cu_result result = cu.GraphCreate(&graph, 0);
  if (result) return result;
  cu_node *nodes = calloc((size_t)count + 1, sizeof(cu_node));
  result = nodes ? add_stages(graph, launches, count, nodes) : CU_OUT_OF_MEMORY;
  free(nodes);
  cu_graph_exec executable = NULL;
  if (!result) result = cu.GraphInstantiateWithFlags(&executable, graph, 0);
  if (!result) *recording = executable;
  cu.GraphDestroy(graph);
  return result;
}

gpu_status cu_record(const gpu_command *launches, int count, void **recording) {
  const cu_result result = cu_enter();
  return result ? cu_status(result) : cu_leave(build(launches, count, recording));
}

void cu_discard(void *recording) {
  if (!recording || cu_enter()) return;
  cu.GraphExecDestroy(recording);
  cu_leave(0);
}
