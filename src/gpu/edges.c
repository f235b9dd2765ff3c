#include "gpu/edges.h"

#include <string.h>

static bool must_follow(const gpu_command *later, const gpu_command *earlier,
                        const gpu_footprint *footprints) {
  if (later->node == earlier->node) return later->step != earlier->step;
  const gpu_footprint *a = &footprints[later->node], *b = &footprints[earlier->node];
  for (int i = 0; i < a->count; i++) {
    for (int j = 0; j < b->count; j++) {
      if (gpu_accesses_clash(a->accesses[i], b->accesses[j])) return true;
    }
  }
  return false;
}

void gpu_find_edges(gpu_command *launches, int count, const gpu_footprint *footprints) {
  // By places in a run: what each launch comes after, and whether any comes after it.
  bool is_after[GPU_EDGE_RUN][GPU_EDGE_RUN], has_follower[GPU_EDGE_RUN];
  for (int i = 0; i < count; i++) {
    const int place = i % GPU_EDGE_RUN;
    uint8_t edges[GPU_EDGE_RUN];
    int edge_count = 0;
    memset(is_after[place], 0, sizeof *is_after);
    // A run's first launch waits for all the loose ends of the last, and the others wait for it.
    for (int back = 1; place == 0 && i > 0 && back <= GPU_EDGE_RUN; back++) {
      if (!has_follower[GPU_EDGE_RUN - back]) edges[edge_count++] = back;
    }
    for (int other = place - 1; other >= 0; other--) {
      const bool is_gate = other == 0 && i > place;
      if (is_after[place][other] ||
          !(is_gate || must_follow(launches + i, launches + i - place + other, footprints)))
        continue;
      edges[edge_count++] = place - other;
      has_follower[other] = true;
      for (int j = 0; j < other; j++) is_after[place][j] |= is_after[other][j];
    }
    has_follower[place] = false;
    launches[i].launch.edges = memcpy(vg_calloc(edge_count + 1, 1), edges, edge_count);
    launches[i].launch.edge_count = edge_count;
  }
}
