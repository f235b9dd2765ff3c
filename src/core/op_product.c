#include "core/ops.h"

static int64_t batch_count(const vg_shape *shape) { return vg_split_at(shape, 1).outer; }

static vg_shape product_shape(const vg_shape *a, const vg_shape *b) {
  if (a->dim[1] != b->dim[0]) {
    vg_fail(VG_SHAPE_ERROR,
            "Cannot multiply %s by %s: the first has %.0f columns, the second %.0f rows.",
            vg_format_shape(a).text, vg_format_shape(b).text, (double)a->dim[1], (double)b->dim[0]);
  }
  vg_shape shape = *a, other = *b;
  shape.dim[1] = other.dim[0] = 1;
  if (!vg_shape_broadcast(&shape, &other)) {
    vg_fail(VG_SHAPE_ERROR,
            "Cannot multiply %s by %s: past the first two, extents must be equal or 1.",
            vg_format_shape(a).text, vg_format_shape(b).text);
  }
  vg_shape_admit(&shape);
  return shape;
}

vg_tensor vg_as_matrix(const vg_tensor *x) {
  vg_tensor view = *x;
  if (vg_collapse(&view, 1, 1) <= 2) {
    view.shape.rank = 2;
    return view;
  }
  vg_shape shape = vg_matrix_shape(x->shape.dim[0], vg_split_at(&x->shape, 0).outer);
  view = vg_dense(x);
  return vg_reshaped(&view, &shape);
}

// Gives the operand a unit stride on one of its first two axes, and the result's batch extents.
static vg_tensor arranged(const vg_tensor *x, int summed_axis, const vg_shape *result) {
  int other = 1 - summed_axis;
  bool usable = vg_runs_along(x, summed_axis) || x->shape.dim[other] == 1 || x->stride[other] == 1;
  vg_tensor operand = usable ? *x : vg_copy(x, x->dtype);
  vg_shape shape = *result;
  shape.dim[summed_axis] = x->shape.dim[summed_axis];
  return vg_expanded(&operand, &shape);
}

static vg_tensor multiply(const vg_tensor *a, const vg_tensor *b, const vg_shape *shape,
                          vg_dtype dtype, const vg_program *program, const vg_tensor *extras,
                          int extra_count) {
  vg_tensor operand[3 + VG_MAX_GEMM_EXTRAS];
  operand[0] = vg_tensor_new(vg_device_of(a), dtype, shape);
  operand[1] = arranged(a, 1, shape);
  operand[2] = arranged(b, 0, shape);
  vg_tensor collapsed[3] = {operand[0], operand[1], operand[2]};
  if (vg_collapse(collapsed, 3, 2) > 4) {
    operand[1] = vg_dense(&operand[1]);
    operand[2] = vg_dense(&operand[2]);
  }
  for (int i = 0; i < extra_count; i++) operand[3 + i] = vg_expanded(&extras[i], shape);
  vg_run(&(vg_node){VG_GEMM, 1, 3 + extra_count, operand, .program = *program});
  return operand[0];
}

static bool fits_epilogue(const vg_program *program, const vg_tensor *extras, int extra_count,
                          bool batched) {
  if (extra_count > VG_MAX_GEMM_EXTRAS || program->constant_count > VG_MAX_GEMM_CONSTANTS) {
    return false;
  }
  for (int i = 0; batched && i < extra_count; i++) {
    if (vg_split_at(&extras[i].shape, 0).outer != 1) return false;
  }
  return true;
}

vg_tensor vg_matmul(const vg_tensor *a, const vg_tensor *b, vg_dtype dtype,
                    const vg_program *program, const vg_tensor *extras, int extra_count) {
  vg_shape shape = product_shape(&a->shape, &b->shape);
  for (int i = 0; i < extra_count; i++) {
    vg_shape stretched = shape;
    if (!vg_shape_broadcast(&stretched, &extras[i].shape) || !vg_shape_equal(&stretched, &shape)) {
      vg_fail(VG_SHAPE_ERROR, "A %s bias does not fit the %s product.",
              vg_format_shape(&extras[i].shape).text, vg_format_shape(&shape).text);
    }
  }
  const vg_program plain = {0};
  vg_tensor inputs[VG_MAX_INPUTS];
  if (a->shape.dim[1] == 0 || vg_shape_count(&shape) == 0) {
    inputs[0] = vg_filled(vg_device_of(a), dtype, &shape, 0);
  } else if (batch_count(&a->shape) == 1 &&
             fits_epilogue(program, extras, extra_count, batch_count(&shape) > 1)) {
    // One matrix times a batch is one wide product.
    vg_tensor columns = vg_as_matrix(b);
    vg_shape wide = vg_matrix_shape(shape.dim[0], columns.shape.dim[1]);
    vg_tensor out = multiply(a, &columns, &wide, dtype, program, extras, extra_count);
    return vg_reshaped(&out, &shape);
  } else {
    inputs[0] = multiply(a, b, &shape, vg_program_copies(program) ? dtype : vg_widened(dtype),
                         &plain, NULL, 0);
  }
  if (vg_program_copies(program)) return inputs[0];
  for (int i = 0; i < extra_count; i++) inputs[1 + i] = extras[i];
  return vg_map(program, inputs, 1 + extra_count, vg_device_of(a), dtype, &shape);
}
