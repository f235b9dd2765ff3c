// Operations that move slices to and from the places that ids name.
#include <math.h>

#include "core/ids.h"
#include "core/ops.h"

// Picking an element from a view takes about as long as copying this many.
#define STRIDED_PICK_COST 32

vg_tensor vg_checked_ids(const vg_tensor *x, const vg_id_rule *rule) {
  if (vg_is_half(x->dtype) && rule->role != VG_TRUNCATED &&
      (double)(rule->base + rule->count - 1) > vg_largest_exact(x->dtype)) {
    vg_fail(VG_TYPE_ERROR,
            "`%s` is %s, which rounds ids above %.0f, but they reach %.0f here. Make it with "
            "`dtype = \"i32\"`.",
            rule->name, vg_dtype_names[x->dtype], vg_largest_exact(x->dtype),
            (double)(rule->base + rule->count - 1));
  }
  vg_tensor ids = vg_dense(x);
  vg_run(&(vg_node){VG_CHECK_IDS, 0, 1, &ids, .ids = *rule});
  return vg_convert(&ids, vg_device_of(&ids), VG_I32);
}

vg_tensor vg_element_positions(const vg_tensor *index, const vg_shape *shape) {
  // Maps compute in floats, and only the CPU has ones that hold every position.
  const bool is_large = (double)vg_shape_count(shape) > vg_largest_exact(VG_F32);
  const vg_device device = is_large ? VG_CPU : vg_device_of(index);
  const vg_dtype dtype = is_large ? VG_F64 : VG_F32;
  const vg_shape column = vg_matrix_shape(index->shape.dim[0], 1);
  vg_tensor terms[2] = {vg_filled(device, dtype, &column, 1)};
  double stride = 1;
  for (int axis = 0; axis < shape->rank; stride *= (double)shape->dim[axis++]) {
    terms[1] = vg_sliced(index, 1, axis, 1);
    terms[1] =
        vg_checked_ids(&terms[1], &(vg_id_rule){1, shape->dim[axis], NAN, VG_POSITIONS, "index"});
    terms[1] = vg_convert(&terms[1], device, dtype);
    vg_program sum = {0};
    int step = vg_program_step(&sum, VG_OP_subtract, (int[]){1, vg_program_constant(&sum, 1)});
    step = vg_program_step(&sum, VG_OP_multiply, (int[]){step, vg_program_constant(&sum, stride)});
    sum.result = vg_program_step(&sum, VG_OP_add, (int[]){0, step});
    terms[0] = vg_map(&sum, terms, 2, device, dtype, &column);
  }
  return vg_convert(terms, vg_device_of(index), VG_I32);
}

static vg_node indexing(vg_primitive primitive, vg_tensor *operand, int operand_count,
                        const vg_shape *indexed, int axis, int base) {
  return (vg_node){primitive,
                   1,
                   operand_count,
                   operand,
                   .split = vg_split_at(indexed, axis),
                   .ids = {.base = base, .count = indexed->dim[axis], .ignored = NAN}};
}

vg_tensor vg_gather(const vg_tensor *x, int axis, const vg_tensor *ids, int base) {
  const vg_shape whole = axis == VG_ELEMENTS ? vg_matrix_shape(vg_count(x), 1) : x->shape;
  axis = axis == VG_ELEMENTS ? 0 : axis;
  vg_shape shape = whole;
  shape.dim[axis] = vg_count(ids);
  shape.rank = (int)vg_max(shape.rank, axis + 1);
  vg_tensor operand[3] = {vg_tensor_new(vg_device_of(x), x->dtype, &shape)};
  operand[1] = STRIDED_PICK_COST * vg_count(ids) < whole.dim[axis] ? *x : vg_dense(x);
  operand[2] = vg_dense(ids);
  vg_node node = indexing(VG_GATHER, operand, 3, &whole, axis, base);
  vg_run(&node);
  return operand[0];
}

vg_tensor vg_scatter_add(const vg_tensor *values, int axis, const vg_tensor *ids, int base,
                         int64_t length) {
  vg_shape shape = values->shape;
  shape.dim[axis] = length;
  vg_tensor operand[3] = {vg_tensor_new(vg_device_of(values), vg_widened(values->dtype), &shape)};
  operand[1] = vg_dense(values);
  operand[2] = vg_dense(ids);
  vg_node node = indexing(VG_SCATTER_ADD, operand, 3, &shape, axis, base);
  vg_run(&node);
  return operand[0];
}

vg_tensor vg_last_position(const vg_tensor *ids, int64_t length) {
  vg_shape shape = vg_matrix_shape(length, 1);
  vg_tensor operand[2] = {vg_tensor_new(vg_device_of(ids), VG_I32, &shape)};
  operand[1] = vg_dense(ids);
  vg_node node = indexing(VG_LAST_POSITION, operand, 2, &shape, 0, 1);
  vg_run(&node);
  return operand[0];
}
