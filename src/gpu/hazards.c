#include "gpu/hazards.h"

bool gpu_conflicts(const gpu_hazards *hazards, gpu_access next) {
  if (hazards->count == GPU_MAX_ACCESSES) return true;
  for (const gpu_access *a = hazards->pending; a < hazards->pending + hazards->count; a++) {
    if (gpu_accesses_clash(*a, next)) return true;
  }
  return false;
}

void gpu_note_access(gpu_hazards *hazards, gpu_access next) {
  if (hazards->count < GPU_MAX_ACCESSES) hazards->pending[hazards->count++] = next;
}
