#include "core/tensor.h"

#include <stdio.h>
#include <string.h>

vg_shape vg_matrix_shape(int64_t rows, int64_t columns) {
  return (vg_shape){2, {rows, columns, 1, 1, 1, 1}};
}

int64_t vg_shape_count(const vg_shape *shape) {
  int64_t count = 1;
  for (int i = 0; i < VG_MAX_RANK; i++) count *= shape->dim[i];
  return count;
}

// Zero extents count as 1, which also bounds the strides of an empty tensor.
void vg_shape_admit(const vg_shape *shape) {
  double count = 1;
  for (int i = 0; i < VG_MAX_RANK; i++) count *= (double)vg_max(shape->dim[i], 1);
  if (count > VG_MAX_ELEMENTS) {
    vg_fail(VG_MEMORY_ERROR, "A %s tensor is past the limit of %d elements.",
            vg_format_shape(shape).text, VG_MAX_ELEMENTS);
  }
}

bool vg_shape_equal(const vg_shape *a, const vg_shape *b) {
  return memcmp(a->dim, b->dim, sizeof a->dim) == 0;
}

bool vg_shape_broadcast(vg_shape *shape, const vg_shape *other) {
  vg_shape result = *shape;
  for (int i = 0; i < VG_MAX_RANK; i++) {
    if (result.dim[i] == 1) {
      result.dim[i] = other->dim[i];
    } else if (other->dim[i] != 1 && other->dim[i] != result.dim[i]) {
      return false;
    }
  }
  if (other->rank > result.rank) result.rank = other->rank;
  *shape = result;
  return true;
}

vg_shape_text vg_format_shape(const vg_shape *shape) {
  vg_shape_text result = {""};
  for (int i = 0; i < shape->rank; i++) {
    size_t used = strlen(result.text);
    snprintf(result.text + used, sizeof result.text - used, "%s%.0f", i ? " x " : "",
             (double)shape->dim[i]);
  }
  return result;
}

vg_axis_split vg_split_at(const vg_shape *shape, int axis) {
  vg_axis_split split = {1, shape->dim[axis], 1};
  for (int i = 0; i < axis; i++) split.inner *= shape->dim[i];
  for (int i = axis + 1; i < VG_MAX_RANK; i++) split.outer *= shape->dim[i];
  return split;
}

vg_tensor vg_tensor_over(vg_storage *storage, vg_dtype dtype, const vg_shape *shape) {
  vg_tensor x = {.storage = storage, .dtype = dtype};
  return vg_reshaped(&x, shape);
}

vg_tensor vg_tensor_new(vg_device device, vg_dtype dtype, const vg_shape *shape) {
  vg_shape_admit(shape);
  if (device == VG_GPU && dtype == VG_F64) {
    vg_fail(VG_TYPE_ERROR, "The GPU has no f64. Use f32, or keep these tensors on the CPU.");
  }
  size_t bytes = vg_shape_count(shape) * vg_dtype_size(dtype);
  return vg_tensor_over(vg_storage_new(device, bytes), dtype, shape);
}

bool vg_is_dense(const vg_tensor *x) {
  int64_t expected = 1;
  for (int i = 0; i < VG_MAX_RANK; i++) {
    if (x->shape.dim[i] != 1 && x->stride[i] != expected) return vg_count(x) == 0;
    expected *= x->shape.dim[i];
  }
  return true;
}

bool vg_same_layout(const vg_tensor *a, const vg_tensor *b) {
  if (a->dtype != b->dtype || a->offset != b->offset) return false;
  for (int i = 0; i < VG_MAX_RANK; i++) {
    if (a->shape.dim[i] != b->shape.dim[i]) return false;
    if (a->shape.dim[i] > 1 && a->stride[i] != b->stride[i]) return false;
  }
  return true;
}

int64_t vg_span(const vg_tensor *x) {
  if (vg_count(x) == 0) return 0;
  int64_t span = 1;
  for (int i = 0; i < VG_MAX_RANK; i++) span += (x->shape.dim[i] - 1) * x->stride[i];
  return span;
}

vg_tensor vg_reshaped(const vg_tensor *x, const vg_shape *shape) {
  vg_tensor view = *x;
  view.shape = *shape;
  int64_t stride = 1;
  for (int i = 0; i < VG_MAX_RANK; i++) {
    view.stride[i] = stride;
    stride *= shape->dim[i];
  }
  return view;
}

vg_tensor vg_expanded(const vg_tensor *x, const vg_shape *shape) {
  vg_tensor view = *x;
  view.shape = *shape;
  for (int i = 0; i < VG_MAX_RANK; i++) {
    if (x->shape.dim[i] == 1) view.stride[i] = 0;
  }
  return view;
}

vg_tensor vg_permuted(const vg_tensor *x, int rank, const int *order) {
  vg_tensor view = *x;
  if (rank > view.shape.rank) view.shape.rank = rank;
  for (int i = 0; i < rank; i++) {
    view.shape.dim[i] = x->shape.dim[order[i]];
    view.stride[i] = x->stride[order[i]];
  }
  return view;
}

vg_tensor vg_swapped(const vg_tensor *x, int axis, int other) {
  int order[VG_MAX_RANK] = {0, 1, 2, 3, 4, 5};
  order[axis] = other;
  order[other] = axis;
  return vg_permuted(x, (int)vg_max(axis, other) + 1, order);
}

vg_tensor vg_sliced(const vg_tensor *x, int axis, int64_t first, int64_t length) {
  vg_tensor view = *x;
  view.shape.dim[axis] = length;
  if (vg_count(&view) > 0) view.offset += first * x->stride[axis];
  return view;
}

static bool continues(const vg_tensor *tensors, int count, int previous, int axis) {
  for (int t = 0; t < count; t++) {
    const vg_tensor *x = &tensors[t];
    if (x->stride[axis] != x->stride[previous] * x->shape.dim[previous]) return false;
  }
  return true;
}

int vg_collapse(vg_tensor *tensors, int count, int first) {
  int kept = first;
  for (int axis = first; axis < VG_MAX_RANK; axis++) {
    int64_t extent = tensors[0].shape.dim[axis];
    if (extent == 1) continue;
    bool merge = kept > first && continues(tensors, count, kept - 1, axis);
    for (int t = 0; t < count; t++) {
      vg_tensor *x = &tensors[t];
      x->shape.dim[axis] = 1;
      if (merge) {
        x->shape.dim[kept - 1] *= extent;
      } else {
        x->shape.dim[kept] = extent;
        x->stride[kept] = x->stride[axis];
      }
    }
    if (!merge) kept++;
  }
  return kept;
}
