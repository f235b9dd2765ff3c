// The single-threaded vector kernels. kernels/ holds them once; each isa_*.c compiles them for one
// instruction set and one float type.
#ifndef VG_CPU_KERNELS_H
#define VG_CPU_KERNELS_H

#include "core/node.h"

// A strided matrix; strides are in elements.
typedef struct {
  char *data;
  vg_dtype dtype;
  int64_t row_stride, column_stride;
} vg_plane;

// planes[0] <- program(planes[1], ...)
typedef struct {
  const vg_program *program;
  int plane_count;
  int64_t rows, columns;
  vg_plane planes[1 + VG_MAX_INPUTS];
} vg_map_block;

// `finish` has the output as its first two planes, then the extras.
typedef struct {
  vg_plane a, b;
  int64_t depth;
  vg_map_block finish;
} vg_gemm_block;

// Room for the packed operands of one thread.
#define VG_GEMM_A_BYTES ((int64_t)384 * 1024)
#define VG_GEMM_B_BYTES ((int64_t)256 * 1024)
#define VG_GEMM_SCRATCH_BYTES (VG_GEMM_A_BYTES + VG_GEMM_B_BYTES)
#define VG_GEMM_TILE_COLUMNS 6

typedef struct {
  int tile_rows; // of the product's register tile
  void (*map)(const vg_map_block *block);
  void (*gemm)(const vg_gemm_block *block, void *scratch);
  // out[i] <- x[i, 0 .. length) reduced, for i below `width`; x has `stride` rows.
  void (*reduce)(vg_reduction kind, void *out, const void *x, int64_t width, int64_t stride,
                 int64_t length, double divisor);
  double (*sum_squares)(const void *x, int64_t count);
  // A softmax or cross-entropy node, for the columns from `begin` to `end`.
  void (*softmax)(const vg_node *node, int64_t begin, int64_t end);
  // `runs` runs of `length` elements, `stride` apart.
  void (*update)(const vg_node *node, int parameter, int64_t first, int64_t length, int64_t runs,
                 int64_t stride);
} vg_kernels;

#if defined(__x86_64__) && !defined(_WIN32)
// MinGW's GCC spills wide registers to a stack that it has not aligned.
#define VG_HAS_X86_KERNELS
extern const vg_kernels vg_avx2_f32, vg_avx2_f64, vg_avx512_f32, vg_avx512_f64;
#endif
extern const vg_kernels vg_base_f32, vg_base_f64;

// The kernels of the chosen instruction set that compute in this dtype.
const vg_kernels *vg_kernels_for(vg_dtype dtype);

double vg_digamma(double x);

static inline vg_plane vg_plane_at(vg_plane plane, int64_t row, int64_t column) {
  plane.data +=
      (row * plane.row_stride + column * plane.column_stride) * vg_dtype_size(plane.dtype);
  return plane;
}

static inline vg_plane vg_plane_of(const vg_tensor *x) {
  return (vg_plane){vg_host_data(x), x->dtype, x->stride[0], x->stride[1]};
}

#endif
