// Operations that write each element once: formulas, fills, copies and random numbers.
#include "core/ops.h"

static void map_into(vg_tensor *out, const vg_program *program, const vg_tensor *inputs, int count,
                     bool partial) {
  vg_tensor operand[1 + VG_MAX_INPUTS];
  operand[0] = *out;
  for (int i = 0; i < count; i++) operand[1 + i] = vg_expanded(&inputs[i], &out->shape);
  vg_node node = {VG_MAP, 1, 1 + count, operand, .partial = partial, .program = *program};
  vg_run(&node);
  out->slot = operand[0].slot;
}

vg_tensor vg_map(const vg_program *program, const vg_tensor *inputs, int count, vg_device device,
                 vg_dtype dtype, const vg_shape *shape) {
  vg_tensor out = vg_tensor_new(device, dtype, shape);
  map_into(&out, program, inputs, count, false);
  return out;
}

vg_tensor vg_filled(vg_device device, vg_dtype dtype, const vg_shape *shape, double value) {
  vg_program program = {0};
  program.result = vg_program_constant(&program, value);
  return vg_map(&program, NULL, 0, device, dtype, shape);
}

vg_tensor vg_copy(const vg_tensor *x, vg_dtype dtype) {
  return vg_map(&(vg_program){0}, x, 1, vg_device_of(x), dtype, &x->shape);
}

vg_tensor vg_dense(const vg_tensor *x) { return vg_is_dense(x) ? *x : vg_copy(x, x->dtype); }

static vg_tensor cast(const vg_tensor *x, vg_dtype dtype) {
  return x->dtype == dtype ? *x : vg_copy(x, dtype);
}

static vg_tensor move(const vg_tensor *x, vg_device device) {
  vg_tensor operand[2] = {vg_tensor_new(device, x->dtype, &x->shape)};
  operand[1] = vg_dense(x);
  vg_run(&(vg_node){.primitive = VG_TRANSFER, 1, 2, operand});
  return operand[0];
}

// Casts happen on the CPU's side of a move, since only it has every dtype.
vg_tensor vg_convert(const vg_tensor *x, vg_device device, vg_dtype dtype) {
  if (vg_device_of(x) == device) return cast(x, dtype);
  if (device == VG_CPU) {
    vg_tensor moved = move(x, device);
    return cast(&moved, dtype);
  }
  vg_tensor converted = cast(x, dtype);
  return move(&converted, device);
}

static void copy_into_slice(vg_tensor *out, int axis, int64_t first, const vg_tensor *x) {
  vg_tensor slice = vg_sliced(out, axis, first, x->shape.dim[axis]);
  map_into(&slice, &(vg_program){0}, x, 1, true);
  out->slot = slice.slot;
}

vg_tensor vg_concatenate(const vg_tensor *parts, int count, int axis) {
  vg_shape shape = parts[0].shape;
  for (int i = 1; i < count; i++) {
    vg_shape expected = parts[0].shape;
    expected.dim[axis] = parts[i].shape.dim[axis];
    if (!vg_shape_equal(&expected, &parts[i].shape)) {
      vg_fail(VG_SHAPE_ERROR,
              "Cannot join %s and %s (tensors 1 and %d) along dimension %d: the other extents must "
              "agree.",
              vg_format_shape(&parts[0].shape).text, vg_format_shape(&parts[i].shape).text, i + 1,
              axis + 1);
    }
    shape.dim[axis] += parts[i].shape.dim[axis];
    shape.rank = (int)vg_max(shape.rank, parts[i].shape.rank);
  }
  shape.rank = (int)vg_max(shape.rank, axis + 1);
  vg_tensor out = vg_tensor_new(vg_device_of(parts), parts->dtype, &shape);
  int64_t first = 0;
  for (int i = 0; i < count; i++) {
    copy_into_slice(&out, axis, first, &parts[i]);
    first += parts[i].shape.dim[axis];
  }
  return out;
}

vg_tensor vg_pad(const vg_tensor *x, int axis, int64_t first, int64_t length) {
  vg_shape shape = x->shape;
  shape.dim[axis] = length;
  vg_tensor out = vg_filled(vg_device_of(x), x->dtype, &shape, 0);
  copy_into_slice(&out, axis, first, x);
  return out;
}

vg_tensor vg_uniform(const vg_tensor *key, vg_dtype dtype, const vg_shape *shape) {
  vg_tensor operand[2] = {vg_tensor_new(vg_device_of(key), dtype, shape), *key};
  vg_run(&(vg_node){.primitive = VG_RANDOM, 1, 2, operand});
  return operand[0];
}
