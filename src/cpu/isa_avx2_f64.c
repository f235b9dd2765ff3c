#include "cpu/kernels.h"

#ifdef VG_HAS_X86_KERNELS
#define KERNELS vg_avx2_f64
#define VECTOR_BITS 256
#define REAL_BITS 64
#include "cpu/kernels/all.h"
#endif
