// Products of small vectors and matrices, and GLSL's geometric functions.
#include "spirv/printer.h"

// By columns, and widened. A vector is one column.
typedef struct {
  uint32_t rows, columns;
  spv_ref at[16];
} matrix;

static matrix operand(spv_printer *p, const spv_instruction *in, uint32_t i) {
  spv_value value = spv_operand(p, in, i);
  spv_require(p, value.type->is_float && !value.type->rows);
  uint32_t columns = value.type->op == OpTypeMatrix ? value.type->count : 1;
  matrix x = {value.type->scalars / columns, columns, {0}};
  for (uint32_t j = 0; j < value.type->scalars; j++)
    x.at[j] = spv_widened(p, value.type, value.scalars[j], false);
  return x;
}

static void set_result(spv_printer *p, const spv_instruction *in, matrix x) {
  spv_value result = spv_result(p, in);
  spv_require(p, result.type->is_float && result.type->scalars == x.rows * x.columns);
  for (uint32_t i = 0; i < result.type->scalars; i++)
    result.scalars[i] = spv_narrowed(p, result.type, x.at[i]);
}

static matrix transposed(matrix x) {
  matrix y = {x.columns, x.rows, {0}};
  for (uint32_t i = 0; i < x.rows * x.columns; i++)
    y.at[i % x.rows * y.rows + i / x.rows] = x.at[i];
  return y;
}

static matrix product(spv_printer *p, matrix a, matrix b, bool is_precise) {
  spv_require(p, a.columns == b.rows);
  matrix y = {a.rows, b.columns, {0}};
  for (uint32_t i = 0; i < y.rows * y.columns; i++) {
    for (uint32_t k = 0; k < a.columns; k++) {
      spv_ref left = a.at[k * a.rows + i % y.rows], right = b.at[i / y.rows * b.rows + k];
      spv_ref term = spv_float(p, k && !is_precise ? GlslFma : OpFMul, left, right, y.at[i]);
      y.at[i] = k && is_precise ? spv_float(p, OpFAdd, y.at[i], term, 0) : term;
    }
  }
  return y;
}

static spv_ref dot(spv_printer *p, matrix a, matrix b) {
  return product(p, transposed(a), b, false).at[0];
}

void spv_matrix_product(spv_printer *p, const spv_instruction *in) {
  matrix a = operand(p, in, 0), b = operand(p, in, 1);
  if (in->op == OpVectorTimesMatrix || in->op == OpDot) a = transposed(a);
  if (in->op == OpOuterProduct) b = transposed(b);
  set_result(p, in, product(p, a, b, spv_id_of(p, in->result)->is_precise));
}

void spv_transpose(spv_printer *p, const spv_instruction *in) {
  set_result(p, in, transposed(operand(p, in, 0)));
}

static spv_ref determinant(spv_printer *p, matrix x);

static spv_ref cofactor(spv_printer *p, matrix x, uint32_t row, uint32_t column) {
  spv_require(p, x.rows > 1);
  matrix minor = {x.rows - 1, x.rows - 1, {0}};
  for (uint32_t i = 0, kept = 0; i < x.rows * x.rows; i++) {
    if (i % x.rows != row && i / x.rows != column) minor.at[kept++] = x.at[i];
  }
  spv_ref size = determinant(p, minor);
  return (row + column) % 2 ? spv_float(p, OpFNegate, size, 0, 0) : size;
}

static spv_ref determinant(spv_printer *p, matrix x) {
  if (x.rows <= 1) return x.at[0];
  spv_ref sum = 0;
  for (uint32_t row = 0; row < x.rows; row++)
    sum = spv_float(p, row ? GlslFma : OpFMul, x.at[row], cofactor(p, x, row, 0), sum);
  return sum;
}

void spv_invert(spv_printer *p, const spv_instruction *in) {
  matrix x = operand(p, in, 0), y = x;
  spv_require(p, x.rows == x.columns && x.rows > 1);
  spv_ref whole = determinant(p, x);
  for (uint32_t i = 0; i < x.rows * x.rows; i++)
    y.at[i] = spv_float(p, OpFDiv, cofactor(p, x, i / x.rows, i % x.rows), whole, 0);
  set_result(p, in, in->op == GlslDeterminant ? (matrix){1, 1, {whole}} : y);
}

static spv_ref refracted(spv_printer *p, spv_ref ray, spv_ref normal, spv_ref along, spv_ref eta) {
  spv_kind kind = spv_kind_of(p, ray);
  eta = SPV_NODE(p, FORMULA, kind, "($t)$0", eta);
  spv_ref k = SPV_NODE(p, FORMULA, kind, "1 - $0 * $0 * (1 - $1 * $1)", eta, along);
  return SPV_NODE(p, FORMULA, kind, "$0 < 0 ? ($t)0 : $1 * $2 - ($1 * $3 + sqrt$f($0)) * $4", k,
                  eta, ray, along, normal);
}

void spv_geometry(spv_printer *p, const spv_instruction *in) {
  matrix a = operand(p, in, 0), b = in->count > 1 ? operand(p, in, 1) : a;
  matrix c = in->count > 2 ? operand(p, in, 2) : a, y = a;
  spv_kind kind = spv_kind_of(p, a.at[0]);
  for (uint32_t i = 0; i < a.rows; i++) {
    uint32_t next = (i + 1) % 3, last = (i + 2) % 3;
    switch (in->op) {
    case GlslDistance: y.at[i] = spv_float(p, OpFSub, a.at[i], b.at[i], 0); break;
    case GlslCross:
      y.at[i] = SPV_NODE(p, FORMULA, kind, "$0 * $1 - $2 * $3", a.at[next], b.at[last], a.at[last],
                         b.at[next]);
      break;
    case GlslNormalize:
      y.at[i] = spv_float(p, OpFMul, a.at[i], spv_float(p, GlslInverseSqrt, dot(p, a, a), 0, 0), 0);
      break;
    case GlslFaceForward:
      y.at[i] = SPV_NODE(p, FORMULA, kind, "$1 < 0 ? $0 : -$0", a.at[i], dot(p, b, c));
      break;
    case GlslReflect:
      y.at[i] = SPV_NODE(p, FORMULA, kind, "$0 - 2 * $2 * $1", a.at[i], b.at[i], dot(p, a, b));
      break;
    case GlslRefract: y.at[i] = refracted(p, a.at[i], b.at[i], dot(p, a, b), c.at[0]); break;
    default: break;
    }
  }
  if (in->op == GlslLength || in->op == GlslDistance)
    y = (matrix){1, 1, {spv_float(p, GlslSqrt, dot(p, y, y), 0, 0)}};
  set_result(p, in, y);
}
