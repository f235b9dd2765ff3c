// Factorizations of matrices, and the solution of systems.
#include <stdio.h>

#include "core/matrices.h"
#include "core/ops.h"

static void require_square(const vg_tensor *x) {
  if (x->dtype != VG_F32 && x->dtype != VG_F64)
    vg_fail(VG_TYPE_ERROR, "Linear algebra computes in f32 or f64.");
  if (x->shape.dim[0] != x->shape.dim[1])
    vg_fail(VG_SHAPE_ERROR, "A %s matrix is not square.", vg_format_shape(&x->shape).text);
}

// A new tensor with a matrix of these extents for each of `x`.
static vg_tensor for_each_matrix(const vg_tensor *x, vg_dtype dtype, int64_t rows,
                                 int64_t columns) {
  vg_shape shape = x->shape;
  shape.dim[0] = rows;
  shape.dim[1] = columns;
  return vg_tensor_new(vg_device_of(x), dtype, &shape);
}

static vg_tensor diagonal(const vg_tensor *x) {
  vg_tensor view = *x;
  view.shape.dim[1] = 1;
  view.stride[0] += view.stride[1];
  return view;
}

static void check(const vg_tensor *numbers, int role, double least, const char *name) {
  vg_tensor dense = vg_dense(numbers);
  vg_node node = {VG_CHECK_IDS, 0, 1, &dense, .ids = {0, dense.shape.dim[0], least, role, ""}};
  snprintf(node.ids.name, sizeof node.ids.name, "%s", name);
  vg_run(&node);
}

// `y` is null for an op of one argument.
static vg_tensor mapped(vg_op op, const vg_tensor *x, const vg_tensor *y) {
  vg_program program = {0};
  program.result = vg_program_step(&program, op, (int[]){0, y ? 1 : 0});
  vg_shape shape = x->shape;
  if (y) vg_shape_broadcast(&shape, &y->shape);
  return vg_map(&program, (vg_tensor[]){*x, y ? *y : *x}, y ? 2 : 1, vg_device_of(x), x->dtype,
                &shape);
}

static vg_tensor reduced(const vg_tensor *x, vg_reduction kind, int axis) {
  return vg_reduce(x, kind, 1U << axis, 1, x->dtype);
}

static vg_shape solution_shape(const vg_tensor *a, const vg_tensor *b) {
  vg_shape shape = b->shape, other = a->shape;
  other.dim[1] = 1;
  if (shape.dim[0] != other.dim[0] || !vg_shape_broadcast(&shape, &other)) {
    vg_fail(VG_SHAPE_ERROR,
            "Cannot solve a %s system for %s: the rows must agree, and past the first two, extents "
            "must be equal or 1.",
            vg_format_shape(&a->shape).text, vg_format_shape(&b->shape).text);
  }
  if (b->dtype != a->dtype) vg_fail(VG_TYPE_ERROR, "Linear algebra computes in f32 or f64.");
  vg_shape_admit(&shape);
  return shape;
}

// `x`, stretched to the batch of `shape`.
static vg_tensor over_batch(const vg_tensor *x, vg_shape shape) {
  shape.dim[1] = x->shape.dim[1];
  return vg_expanded(x, &shape);
}

// A null `b` is the identity.
static vg_tensor substituted(const vg_tensor *t, const vg_tensor *b, bool is_upper, bool is_unit) {
  const vg_shape shape = b ? solution_shape(t, b) : t->shape;
  vg_tensor operand[3];
  // One triangle and a batch are one wide system.
  if (b) operand[2] = vg_matrix_count(t) == 1 ? vg_as_matrix(b) : over_batch(b, shape);
  operand[0] = vg_tensor_new(vg_device_of(t), t->dtype, b ? &operand[2].shape : &shape);
  const bool is_usable = (t->stride[0] == 1 && t->stride[1] > 1) ||
                         (t->stride[1] == 1 && t->stride[0] > 1) || t->shape.dim[0] == 1;
  operand[1] = is_usable ? *t : vg_dense(t);
  operand[1] = over_batch(&operand[1], operand[0].shape);
  vg_run(&(vg_node){VG_TRIANGULAR_SOLVE, 1, b ? 3 : 2, operand,
                    .setting = {[VG_IS_UPPER] = is_upper, [VG_HAS_UNIT_DIAGONAL] = is_unit}});
  return vg_reshaped(operand, &shape);
}

static vg_tensor permuted_rows(const vg_tensor *x, const vg_tensor *order, vg_shape shape,
                               bool is_undone) {
  vg_tensor operand[3] = {vg_tensor_new(vg_device_of(x), x->dtype, &shape), over_batch(x, shape),
                          over_batch(order, shape)};
  vg_run(&(vg_node){VG_PERMUTE_ROWS, 1, 3, operand, .setting = {is_undone}});
  return operand[0];
}

// Solves the transposed system. A null `b` is the identity.
static vg_tensor solved_transposed(const vg_tensor *lu, const vg_tensor *order,
                                   const vg_tensor *b) {
  const vg_tensor turned = vg_swapped(lu, 0, 1);
  vg_tensor x = substituted(&turned, b, false, false);
  x = substituted(&turned, &x, true, true);
  return permuted_rows(&x, order, x.shape, true);
}

// Estimates the reciprocal condition number in the 1-norm, from above. A solve with u alone turns
// almost any vector towards the null space, and the signs of that draw the inverse's norm out of a
// second solve. In f32 the rows and columns are scaled first, as mere differences of units would
// use up its digits.
static vg_tensor conditions(const vg_tensor *a, const vg_tensor *lu, const vg_tensor *order) {
  const bool is_scaled = a->dtype == VG_F32;
  vg_tensor sizes = mapped(VG_OP_abs, a, NULL), row_scales = sizes;
  if (is_scaled) {
    row_scales = reduced(&sizes, VG_MAXIMUM, 1);
    sizes = mapped(VG_OP_divide, &sizes, &row_scales);
  }
  sizes = reduced(&sizes, VG_SUM, 0);
  sizes = is_scaled ? vg_swapped(&sizes, 0, 1) : reduced(&sizes, VG_MAXIMUM, 1);
  vg_tensor x = vg_filled(vg_device_of(a), a->dtype, &order->shape, 1);
  x = substituted(lu, &x, true, false);
  x = mapped(VG_OP_sign, &x, NULL);
  x = mapped(VG_OP_multiply, &x, &sizes);
  x = solved_transposed(lu, order, &x);
  if (is_scaled) x = mapped(VG_OP_multiply, &x, &row_scales);
  x = mapped(VG_OP_abs, &x, NULL);
  x = reduced(&x, VG_MAXIMUM, 0);
  const vg_tensor one = vg_filled(vg_device_of(a), a->dtype, &x.shape, 1);
  return mapped(VG_OP_divide, &one, &x);
}

int vg_op_cholesky(const vg_request *request, vg_tensor *results) {
  const vg_tensor *x = request->input;
  require_square(x);
  vg_tensor operand[2] = {vg_tensor_new(vg_device_of(x), x->dtype, &x->shape), *x};
  vg_run(&(vg_node){.primitive = VG_CHOLESKY, 1, 2, operand});
  const vg_tensor pivots = diagonal(operand);
  check(&pivots, VG_POSITIVE_PIVOTS, 0, "x");
  results[0] = operand[0];
  return 1;
}

// Gives lu and order. For a system, whose right side may be a second input, it checks the condition
// against the tolerance. Otherwise it also gives the determinant's sign and log modulus.
int vg_op_lu(const vg_request *request, vg_tensor *results) {
  enum { IS_FOR_SYSTEM, TOLERANCE };
  const vg_tensor *x = request->input;
  require_square(x);
  if (request->input_count > 1) solution_shape(x, x + 1);
  const int64_t size = x->shape.dim[0];
  vg_tensor operand[4] = {for_each_matrix(x, x->dtype, size, size),
                          for_each_matrix(x, VG_I32, size, 1), for_each_matrix(x, x->dtype, 1, 1),
                          *x};
  vg_run(&(vg_node){.primitive = VG_LU, 3, 4, operand});
  results[0] = operand[0];
  results[1] = operand[1];
  if (request->setting[IS_FOR_SYSTEM] != 0) {
    if (vg_count(x) == 0) return 2;
    const vg_tensor estimates = conditions(x, &operand[0], &operand[1]);
    check(&estimates, VG_CONDITIONS, request->setting[TOLERANCE], "a");
    return 2;
  }
  results[2] = operand[2];
  vg_tensor terms = diagonal(operand);
  terms = mapped(VG_OP_abs, &terms, NULL);
  terms = mapped(VG_OP_log, &terms, NULL);
  results[3] = reduced(&terms, VG_SUM, 0);
  return 4;
}

// The inputs are lu, order and b, and the setting asks for the transposed system. Without b it
// gives the transposed inverse.
int vg_op_lu_solve(const vg_request *request, vg_tensor *results) {
  const vg_tensor *lu = request->input, *order = lu + 1,
                  *b = request->input_count > 2 ? lu + 2 : NULL;
  require_square(lu);
  if (!b || request->setting[0] != 0) {
    results[0] = solved_transposed(lu, order, b);
    return 1;
  }
  vg_tensor x = permuted_rows(b, order, solution_shape(lu, b), false);
  x = substituted(lu, &x, false, true);
  results[0] = substituted(lu, &x, true, false);
  return 1;
}

int vg_op_triangular_solve(const vg_request *request, vg_tensor *results) {
  enum { IS_UPPER, IS_TRANSPOSED, IS_CHECKED };
  const vg_tensor *a = request->input, *b = a + 1;
  require_square(a);
  solution_shape(a, b);
  if (request->setting[IS_CHECKED] != 0) {
    const vg_tensor pivots = diagonal(a);
    check(&pivots, VG_NONZERO_PIVOTS, 0, "A");
  }
  const bool is_transposed = request->setting[IS_TRANSPOSED] != 0;
  const vg_tensor t = is_transposed ? vg_swapped(a, 0, 1) : *a;
  results[0] = substituted(&t, b, (request->setting[IS_UPPER] != 0) != is_transposed, false);
  return 1;
}

static vg_tensor in_f64(const vg_tensor *x, const char *name) {
  require_square(x);
  if (vg_device_of(x) != VG_CPU) {
    vg_fail(VG_DEVICE_ERROR, "%s runs only on the CPU. Move `x` with `ag_to_device(x, \"cpu\")`.",
            name);
  }
  return vg_convert(x, VG_CPU, VG_F64);
}

int vg_op_eigen(const vg_request *request, vg_tensor *results) {
  const vg_tensor x = in_f64(request->input, "ag_eigen()");
  const int64_t size = x.shape.dim[0];
  vg_tensor operand[3] = {for_each_matrix(&x, VG_F64, size, 1),
                          for_each_matrix(&x, VG_F64, size, size), x};
  vg_run(&(vg_node){.primitive = VG_EIGEN, 2, 3, operand});
  check(operand, VG_EIGENVALUES, 0, "x");
  for (int i = 0; i < 2; i++) results[i] = vg_convert(&operand[i], VG_CPU, request->input->dtype);
  return 2;
}

int vg_op_matrix_exp(const vg_request *request, vg_tensor *results) {
  const vg_tensor x = in_f64(request->input, "ag_matrix_exp()");
  vg_tensor operand[2] = {vg_tensor_new(VG_CPU, VG_F64, &x.shape), x};
  vg_run(&(vg_node){.primitive = VG_MATRIX_EXP, 1, 2, operand});
  results[0] = vg_convert(operand, VG_CPU, request->input->dtype);
  return 1;
}
