// The single-threaded vector kernels. kernels/ holds them once; each isa_*.c compiles them for one
// instruction set and one float type.
#ifndef VG_CPU_KERNELS_H
#define VG_CPU_KERNELS_H

#include "core/recurrent.h"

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
  bool skips_cache; // the result would not be read from there
} vg_map_block;

// `finish` has the output as its first two planes, then the extras.
typedef struct {
  vg_plane a, b;
  int64_t depth;
  bool add; // to what the output holds
  vg_map_block finish;
} vg_gemm_block;

// Room for the packed operands of one thread.
#define VG_GEMM_A_BYTES ((int64_t)384 * 1024)
#define VG_GEMM_B_BYTES ((int64_t)256 * 1024)
#define VG_GEMM_SCRATCH_BYTES (VG_GEMM_A_BYTES + VG_GEMM_B_BYTES)
#define VG_GEMM_TILE_COLUMNS 6

// A sum is cut by its length alone, so that results do not depend on how threads share the work.
static inline int64_t vg_gemm_step(int64_t depth, vg_dtype dtype) {
  return vg_ceil_div(depth, vg_ceil_div(depth, dtype == VG_F64 ? 256 : 512));
}

// Pixels along the width, the height, the batch and the channels, and their places in the planes
// of a patch. Reading fills the rest of each plane with zeros. Writing needs a first step of 1.
typedef enum { VG_READ, VG_WRITE, VG_ADD } vg_direction;
typedef struct {
  void *pixels, *plane;
  int64_t count[4], pixel_step[4], plane_step[4];
  int64_t start, pitch; // where a plane has the first pixel, and its length
} vg_box;

// A product that takes `a` in whole vectors, from the offsets `a_at`.
typedef struct {
  const void *a, *b;
  void *c;
  const int64_t *a_at, *b_at;
  int64_t b_column, c_column, rows, columns, depth;
  bool add; // to what `c` holds
} vg_listed_product;

// One plane of an image, that of the result, and the taps: 3, 5 or 7 lines of them. For the input's
// gradient, the image is the result's gradient, and the taps and the padding are flipped.
#define VG_STENCIL_SIDE 7
typedef struct {
  const float *image;
  float *grid, *taps;
  int64_t pixels[2], places[2], size[2], padding[2];
  int64_t stride, dilation;      // both ways, and along the width
  int64_t image_line, grid_line; // from one line to the next
} vg_stencil;

// Rows of plain values and of Winograd's points, with an element for each square or kernel.
#define VG_POINTS 16
typedef struct {
  float *plain, *points;
  const int64_t *plain_at;
  int64_t point_step, length;
} vg_transform;

typedef struct {
  // A row for each of 4 x 4 pixels.
  void (*transform_pixels)(const vg_transform *transform);
  // Two rows, each of pairs of outputs.
  void (*transform_outputs)(const vg_transform *transform);
  void (*restore_outputs)(const vg_transform *transform);
  // Kernels of nine taps, `lead` apart; and dense ones, from the sum of several sets of points.
  void (*transform_taps)(const vg_transform *transform, int64_t lead, bool flips);
  void (*restore_taps)(const vg_transform *transform, int64_t terms, int64_t term_step);
} vg_winograd_kernels;

// The extents of a tile of scores, and room for one thread's tiles.
#define VG_ATTENTION_QUERIES 64L
#define VG_ATTENTION_KEYS 128L
#define VG_ATTENTION_ROOM_BYTES                                                                    \
  (sizeof(double) * VG_ATTENTION_QUERIES * (3L * VG_MAX_HEAD_WIDTH + 2 * VG_ATTENTION_KEYS + 2))

// One tile of queries of one head, with a range of its keys.
typedef struct {
  vg_attention_operands operands;
  const vg_attention *settings;
  int64_t head, first_query, queries, first_key, key_end;
  void *room, *packing;
} vg_attention_task;

// Some phases of a recurrent layer, for some units and samples. Several phases need all the units.
typedef struct {
  vg_recurrent layer;
  void *packed;           // the weights, with the units padded to whole tiles
  void *sums, *published; // a column for each sample; the second has two such sets, used in turn
  int64_t padded_units, pitch;
  int64_t first_phase, end_phase, first_unit, end_unit, first_sample, end_sample;
} vg_recurrent_task;

// The most rows of a triangle, or columns of a panel, that one kernel takes.
#define VG_LEAF 16

// The first `size` rows and columns of a plane, of which only one triangle is read.
typedef struct {
  vg_plane plane;
  int64_t size;
  bool is_upper, has_unit_diagonal;
} vg_triangle;

typedef struct {
  int tile_rows; // of the product's register tile
  void (*map)(const vg_map_block *block);
  void (*gemm)(const vg_gemm_block *block, void *scratch);
  // out[i] <- x[i, 0 .. length) reduced, for i below `width`; x has `stride` rows.
  void (*reduce)(vg_reduction kind, void *out, const void *x, int64_t width, int64_t stride,
                 int64_t length, double divisor);
  // The same for `count` lines that follow each other.
  void (*reduce_lines)(vg_reduction kind, void *out, const void *x, int64_t length, int64_t count,
                       double divisor);
  // Adds a scatter's values to those slices of its result that are from `first` up to `end`.
  void (*scatter)(const vg_node *node, int64_t first, int64_t end);
  double (*sum_squares)(const void *x, int64_t count);
  // Runs a node for the channels from `begin` to `end`.
  void (*moments)(const vg_node *node, int64_t begin, int64_t end);
  // These three run a node for the columns, or the planes, from `begin` to `end`.
  void (*softmax)(const vg_node *node, int64_t begin, int64_t end);
  void (*layer_norm)(const vg_node *node, int64_t begin, int64_t end);
  void (*pool)(const vg_node *node, int64_t begin, int64_t end);
  void (*move_box)(const vg_box *box, vg_direction move);
  // c[i, j] <- the sum over k of a[a_at[k] + i] b[b_at[k], j], and of a[a_at[i] + k] b[k, j].
  void (*multiply_listed)(const vg_listed_product *product);
  void (*dot_listed)(const vg_listed_product *product);
  const vg_winograd_kernels *winograd; // null in f64
  // Sets the grid, or adds to the taps. Null in f64, and without masked loads.
  void (*slide_stencil)(const vg_stencil *stencil, vg_primitive primitive);
  void (*attend)(const vg_attention_task *task);
  // Sets the queries' gradient, and adds to those of the keys and, after them, the values. Either
  // may be null.
  void (*attention_gradients)(const vg_attention_task *task, const vg_tensor *to_queries,
                              const vg_tensor *to_keys);
  // The first packs the weights of the task's units.
  void (*pack_recurrent)(const vg_recurrent_task *task);
  void (*recur)(const vg_recurrent_task *task);
  // `runs` runs of `length` elements, `stride` apart.
  void (*update)(const vg_node *node, int parameter, int64_t first, int64_t length, int64_t runs,
                 int64_t stride);
  // b <- -solve(t, b). `b` has a unit stride on one axis.
  void (*substitute)(const vg_triangle *t, vg_plane b, int64_t columns);
  // The LU factors of a panel, in place. Row i was swapped with row swaps[i], for each i in turn.
  void (*eliminate)(vg_plane panel, int64_t rows, int64_t columns, int32_t *swaps);
  // The upper Cholesky factor, in place, from the lower triangle.
  void (*cholesky)(vg_plane x, int64_t size);
  // Only the f32 kernels have these.
  void (*draw_uniform)(float *out, int64_t first, int64_t count, const uint32_t *key);
  int stream_lanes; // the rows whose streams are drawn at a time
  void (*draw_streams)(const vg_node *node, int64_t begin, int64_t end);
  // Adds to each count the bits that a column of `a` and one of `b` share.
  void (*count_matches)(uint32_t *counts, const uint32_t *a, const uint32_t *b, int64_t rows,
                        int64_t columns, int64_t words);
  // Only the f64 kernels have these. The first is false if a guard stopped the code.
  bool (*run_scalars)(const vg_scalar_code *code);
  // out <- a %*% x, where the columns of `a`, or else its rows, are contiguous and `lead` apart.
  void (*weigh_columns)(double *out, const double *a, int64_t lead, const double *x, int64_t step,
                        int64_t rows, int64_t depth);
  void (*dot_rows)(double *out, const double *a, int64_t lead, const double *x, int64_t rows,
                   int64_t depth);
} vg_kernels;

// configure defines VG_NO_WIDE_VECTORS where kernels/unaligned_moves.h would not work.
#if defined(__x86_64__) && !defined(VG_NO_WIDE_VECTORS)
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

static inline vg_plane vg_turned(vg_plane x) {
  return (vg_plane){x.data, x.dtype, x.column_stride, x.row_stride};
}

static inline vg_gemm_block vg_plain_product(vg_plane out, vg_plane a, vg_plane b, int64_t rows,
                                             int64_t columns, int64_t depth, bool add) {
  static const vg_program copy = {0};
  return (vg_gemm_block){a, b, depth, add, {&copy, 2, rows, columns, {out, out}, false}};
}

static inline vg_plane vg_plane_of(const vg_tensor *x) {
  return (vg_plane){vg_host_data(x), x->dtype, x->stride[0], x->stride[1]};
}

#endif
