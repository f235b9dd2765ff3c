#include "cuda/graph.h"

#include <stdlib.h>

#include "cuda/cublas.h"

// With such an edge a kernel starts while the one before it runs, and waits in vg_begin().
static const cu_edge early_start = {.from_port = 1, .type = 1};

static bool is_our_own(const gpu_command *launch) {
  return !launch->launch.bindings && !cu_is_library_product(launch);
}

// A library's launches can be had only by capturing them from a stream.
static cu_result capture_product(const gpu_command *launch, cu_graph *graph) {
  cu_stream stream;
  cu_result result = cu.StreamCreate(&stream, CU_NON_BLOCKING);
  if (result) return result;
  result = cu.StreamBeginCapture(stream, CU_RELAXED_CAPTURE);
  if (!result) {
    result = cu_start_product(launch, stream);
    const cu_result ending = cu.StreamEndCapture(stream, graph);
    if (!result) result = ending;
  }
  cu.StreamDestroy(stream);
  return result;
}

// `nodes` has room for a node for each launch.
static cu_result add_nodes(cu_graph graph, const gpu_command *launches, int count, cu_node *nodes) {
  cu_result result = 0;
  for (int i = 0; i < count && !result; i++) {
    const uint8_t *edges = launches[i].launch.edges;
    const int edge_count = launches[i].launch.edge_count;
    cu_node before[UINT8_MAX + 1];
    for (int e = 0; e < edge_count; e++) before[e] = nodes[i - edges[e]];
    if (cu_is_library_product(&launches[i])) {
      cu_graph captured = NULL;
      result = capture_product(&launches[i], &captured);
      if (!result)
        result = cu.GraphAddChildGraphNode(&nodes[i], graph, edge_count ? before : NULL, edge_count,
                                           captured);
      if (captured) cu.GraphDestroy(captured);
      continue;
    }
    cu_parameters parameters;
    const cu_launch launch = cu_launch_of(&launches[i], &parameters);
    if (cu_has_no_groups(&launch)) {
      result = cu.GraphAddEmptyNode(&nodes[i], graph, edge_count ? before : NULL, edge_count);
      continue;
    }
    // Only two of our own kernels can have one, and only one edge of each does.
    const int early = cu.starts_early && edge_count > 0 && is_our_own(&launches[i]) &&
                      is_our_own(&launches[i - edges[0]]);
    result = cu.GraphAddKernelNode(&nodes[i], graph, edge_count > early ? before + early : NULL,
                                   edge_count - early, &launch);
    for (int e = 0; !result && e < early; e++)
      result = cu.GraphAddDependencies(graph, before + e, &nodes[i], &early_start, 1);
  }
  return result;
}

static cu_result build(const gpu_command *launches, int count, void **recording) {
  cu_graph graph;
  cu_result result = cu.GraphCreate(&graph, 0);
  if (result) return result;
  cu_node *nodes = calloc((size_t)count + 1, sizeof(cu_node));
  result = nodes ? add_nodes(graph, launches, count, nodes) : CU_OUT_OF_MEMORY;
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
