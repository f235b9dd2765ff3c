#include "cpu/kernels.h"

#define KERNELS vg_base_f64
#define VECTOR_BITS 128
#define REAL_BITS 64
#include "cpu/kernels/all.h"
