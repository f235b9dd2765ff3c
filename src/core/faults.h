// Makes one chosen event fail, so that tests can follow every path of recovery.
#ifndef VG_FAULTS_H
#define VG_FAULTS_H

#include "core/base.h"

typedef enum { VG_AT_ALLOCATION, VG_AT_SUBMIT, VG_AT_WAIT, VG_FAULT_SITE_COUNT } vg_fault_site;

// The events of each kind up to and including the one that fails; 0 if none will.
extern int vg_fault_countdown[VG_FAULT_SITE_COUNT];

static inline bool vg_fault_strikes(vg_fault_site site) {
  return vg_fault_countdown[site] > 0 && --vg_fault_countdown[site] == 0;
}

#endif
