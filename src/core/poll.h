// Waiting for what can only be asked after.
#ifndef VG_POLL_H
#define VG_POLL_H

#include "core/base.h"

void vg_nap(double seconds);
// Asks until the answer is yes, or about so many seconds have passed. With 0, it asks once.
void vg_poll(bool (*is_over)(void *), void *data, double seconds);

#endif
