#include "cpu/kernels.h"

#ifdef VG_HAS_X86_KERNELS
#define KERNELS vg_avx512_f64
#define VECTOR_BITS 512
#define REAL_BITS 64
#include "cpu/kernels/all.h"
#endif
