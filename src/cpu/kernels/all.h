// Defines the table KERNELS, for vectors of VECTOR_BITS that hold floats of REAL_BITS.

// To follow each variable for a debugger takes a sixth of these files' compile time. The code is
// the same without it.
#if __GNUC__ >= 12 && !defined(__clang__)
#pragma GCC optimize("no-var-tracking-assignments")
#endif

#include "cpu/kernels/attention.h"
#include "cpu/kernels/convolution.h"
#include "cpu/kernels/depthwise.h"
#include "cpu/kernels/factor.h"
#include "cpu/kernels/gemm.h"
#include "cpu/kernels/gemv.h"
#include "cpu/kernels/image.h"
#include "cpu/kernels/layer_norm.h"
#include "cpu/kernels/map.h"
#include "cpu/kernels/moments.h"
#include "cpu/kernels/pool.h"
#include "cpu/kernels/random.h"
#include "cpu/kernels/recurrent.h"
#include "cpu/kernels/reduce.h"
#include "cpu/kernels/scalars.h"
#include "cpu/kernels/scatter.h"
#include "cpu/kernels/softmax.h"
#include "cpu/kernels/streams.h"
#include "cpu/kernels/update.h"
#include "cpu/kernels/winograd.h"

#if REAL_BITS == 64
#define F64_KERNELS run_scalars, weigh_columns, dot_rows
#else
#define F64_KERNELS NULL, NULL, NULL
#endif

const vg_kernels KERNELS = {TILE_ROWS,       map_block,           gemm_block,       reduce_block,
                            reduce_lines,    scatter_slices,      sum_squares,      channel_moments,
                            softmax_columns, layer_norm_columns,  pool_planes,      move_box,
                            multiply_listed, dot_listed,          WINOGRAD_KERNELS, STENCIL_KERNEL,
                            attend,          attention_gradients, pack_recurrent,   recur,
                            update_range,    substitute,          eliminate,        cholesky_leaf,
                            RANDOM_KERNEL,   STREAM_KERNELS,      F64_KERNELS};
