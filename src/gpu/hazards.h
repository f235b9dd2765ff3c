// Decides where a command must wait for earlier ones: only where it touches bytes that one of them,
// since the last wait, wrote, or writes bytes that one read.
#ifndef VG_GPU_HAZARDS_H
#define VG_GPU_HAZARDS_H

#include "core/base.h"

#define GPU_MAX_ACCESSES 192

typedef struct {
  uint64_t begin, end;
  bool writes;
} gpu_access;

// Once it is full, everything conflicts.
typedef struct {
  int count;
  gpu_access pending[GPU_MAX_ACCESSES];
} gpu_hazards;

static inline bool gpu_accesses_clash(gpu_access a, gpu_access b) {
  return (a.writes || b.writes) && a.begin < b.end && b.begin < a.end;
}

bool gpu_conflicts(const gpu_hazards *hazards, gpu_access next);
void gpu_note_access(gpu_hazards *hazards, gpu_access next);

// At a wait.
static inline void gpu_forget_accesses(gpu_hazards *hazards) { hazards->count = 0; }
// Makes the next command wait, whatever it touches.
static inline void gpu_note_unknown_accesses(gpu_hazards *hazards) {
  hazards->count = GPU_MAX_ACCESSES;
}

#endif
