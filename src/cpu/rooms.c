// Each lane keeps its own memory, so that it stays in that thread's cache. Pages that no kernel
// has used cost nothing.
#include "cpu/cpu.h"

#define KEPT_BYTES ((int64_t)4 << 20)

static char *kept[VG_MAX_THREADS];

static char *kept_by(int lane) { return kept[lane] + (64 - (uintptr_t)kept[lane] % 64); }

void vg_reserve_packing(int parts) {
  for (int i = 0; i < vg_lane_count(parts); i++) {
    if (!kept[i]) kept[i] = vg_calloc(VG_GEMM_SCRATCH_BYTES + KEPT_BYTES + 64, 1);
  }
}

void *vg_packing_room(int part) { return kept_by(vg_lane_of(part)); }

vg_rooms vg_reserve_rooms(int parts, int64_t bytes) {
  vg_reserve_packing(parts);
  if (bytes <= KEPT_BYTES) return (vg_rooms){NULL, bytes};
  return (vg_rooms){vg_storage_new(VG_CPU, vg_lane_count(parts) * bytes)->host, bytes};
}

void *vg_room_of(vg_rooms rooms, int part) {
  const int lane = vg_lane_of(part);
  return rooms.large ? rooms.large + lane * rooms.bytes : kept_by(lane) + VG_GEMM_SCRATCH_BYTES;
}
