// Tensors are plain values: strided views of a storage that somebody else keeps alive.
#ifndef VG_TENSOR_H
#define VG_TENSOR_H

#include "core/storage.h"

// Extents past `rank` are 1.
typedef struct {
  int rank;
  int64_t dim[VG_MAX_RANK];
} vg_shape;

typedef struct {
  vg_storage *storage;
  vg_dtype dtype;
  int slot; // names the value in the recording that made or captured it
  vg_shape shape;
  int64_t offset, stride[VG_MAX_RANK]; // in elements
} vg_tensor;

typedef struct {
  char text[96];
} vg_shape_text;

// A dense tensor seen as [inner, length, outer] around one axis.
typedef struct {
  int64_t inner, length, outer;
} vg_axis_split;

vg_shape vg_matrix_shape(int64_t rows, int64_t columns);
int64_t vg_shape_count(const vg_shape *shape);
// Fails if the shape has more elements than a tensor may.
void vg_shape_admit(const vg_shape *shape);
bool vg_shape_equal(const vg_shape *a, const vg_shape *b);
// Stretches `shape` to cover `other`; false if they do not broadcast.
bool vg_shape_broadcast(vg_shape *shape, const vg_shape *other);
vg_shape_text vg_format_shape(const vg_shape *shape);
vg_axis_split vg_split_at(const vg_shape *shape, int axis);

// Uninitialised and dense; the current scope owns the storage.
vg_tensor vg_tensor_new(vg_device device, vg_dtype dtype, const vg_shape *shape);
vg_tensor vg_tensor_over(vg_storage *storage, vg_dtype dtype, const vg_shape *shape);
bool vg_is_dense(const vg_tensor *x);
bool vg_same_layout(const vg_tensor *a, const vg_tensor *b);
// Elements from the first to the last that the view touches.
int64_t vg_span(const vg_tensor *x);

// `x` must be dense.
vg_tensor vg_reshaped(const vg_tensor *x, const vg_shape *shape);
vg_tensor vg_expanded(const vg_tensor *x, const vg_shape *shape);
vg_tensor vg_permuted(const vg_tensor *x, int rank, const int *order);
vg_tensor vg_swapped(const vg_tensor *x, int axis, int other);
vg_tensor vg_sliced(const vg_tensor *x, int axis, int64_t first, int64_t length);

// Merges the axes, from `first` on, that all of these tensors walk as one. Their extents on those
// axes must agree. Returns the number of axes left.
int vg_collapse(vg_tensor *tensors, int count, int first);

static inline int64_t vg_count(const vg_tensor *x) { return vg_shape_count(&x->shape); }
static inline size_t vg_bytes(const vg_tensor *x) { return vg_count(x) * vg_dtype_size(x->dtype); }
static inline vg_device vg_device_of(const vg_tensor *x) { return x->storage->device; }
static inline void *vg_host_data(const vg_tensor *x) {
  return x->storage->host + x->offset * vg_dtype_size(x->dtype);
}
static inline uint64_t vg_address(const vg_tensor *x) {
  return x->storage->address + x->offset * vg_dtype_size(x->dtype);
}

#endif
