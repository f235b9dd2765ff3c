// The hash that C and GLSL share, over vectors.
#ifndef VG_KERNELS_SCRAMBLE_H
#define VG_KERNELS_SCRAMBLE_H

#include "cpu/kernels/math.h"

#define WORD uint32_t
#define WORDS words
#include "scramble.def"

#endif
