// Totals of calls, work and device time for each kind of kernel.
#ifndef VG_PROFILE_H
#define VG_PROFILE_H

#include "core/node.h"

typedef struct vg_profile_row {
  char kernel[160], shapes[160]; // the second is empty unless rows go by shape
  vg_device device;
  double calls, bytes;
  double operations; // NaN where there is no customary count
  double seconds;    // NaN if the device has no timer
  struct vg_profile_row *next;
} vg_profile_row;

// While this is set, every kernel runs alone and is timed.
extern bool vg_profiling;

// Forgets the earlier rows.
void vg_profile_start(bool by_shape);
// Counts the node in its row, and runs it.
void vg_profile_run(const vg_node *node);
// Waits for the times that are still to come.
const vg_profile_row *vg_profile_rows(void);

#endif
