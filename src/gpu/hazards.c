#include "gpu/hazards.h"

bool gpu_conflicts(const gpu_hazards *hazards, gpu_access next) {
  if (hazards->count == GPU_MAX_ACCESSES) return true;
  for (const gpu_access *a = hazards->pending; a < hazards->pending + hazards->count; a++) {
    if ((a->writes || next.writes) && a->begin < next.end && next.begin < a->end) return true;
  }
  return false;
}

void gpu_note_access(gpu_hazards *hazards, gpu_access next) {
  if (hazards->count < GPU_MAX_ACCESSES) hazards->pending[hazards->count++] = next;
}
