#include "cpu/kernels.h"

#ifdef VG_HAS_X86_KERNELS
#define KERNELS vg_avx2_f32
#define VECTOR_BITS 256
#define REAL_BITS 32
#include "cpu/kernels/all.h"
#endif
