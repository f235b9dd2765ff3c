#include "cpu/kernels.h"

#define KERNELS vg_base_f32
#define VECTOR_BITS 128
#define REAL_BITS 32
#include "cpu/kernels/all.h"
