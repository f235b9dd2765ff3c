// Cooperative matrices, laid out as PTX's mma.m16n8k16 wants them. A matrix is a list of 8 x 8
// blocks, row by row. Of each block, lane 4 g + t has columns 2 t and 2 t + 1 of row g; in a B, it
// has rows 2 t and 2 t + 1 of column g.
#include "spirv/printer.h"

enum { BY_ROWS, BY_COLUMNS };
enum { ALONG_ROWS = 1 };

static spv_value fragment(spv_printer *p, const spv_instruction *in, spv_value x, uint32_t use) {
  if (x.type->op != OpTypeCooperativeMatrixKHR || x.type->use != use) spv_refuse(p, in);
  return x;
}

// A word of two halves, or two sums.
static spv_ref *block(spv_value x, uint32_t row, uint32_t column) {
  return x.scalars + (row * (x.type->columns / 8) + column) * (x.type->use == SPV_USE_SUMS ? 2 : 1);
}

// (lane / below % count) * scale
static spv_ref lane_field(spv_printer *p, uint32_t below, uint32_t count, uint32_t scale) {
  spv_ref field = spv_with(p, REMAINDER, spv_with(p, DIVIDE, spv_lane(p), below), count);
  return spv_with(p, MULTIPLY, field, scale);
}

// A matrix in shared memory, with the bytes from one of its rows or columns to the next.
typedef struct {
  spv_place place;
  uint32_t row_stride, column_stride;
  bool is_by_rows;
} stored;

// Operand `i` is the layout, and the next is the stride.
static stored stored_matrix(spv_printer *p, const spv_instruction *in, uint32_t i, uint32_t bytes) {
  spv_place place = spv_place_of(p, spv_word(p, in, 0));
  uint32_t layout = spv_constant_operand(p, in, i);
  uint32_t pitch = spv_constant_operand(p, in, i + 1) * spv_own_stride(place.type);
  if (place.space != SHARED || layout > BY_COLUMNS || spv_alignment(place) < 16 || pitch % 16)
    spv_refuse(p, in);
  return layout == BY_ROWS ? (stored){place, pitch, bytes, true}
                           : (stored){place, bytes, pitch, false};
}

static stored moved(spv_printer *p, stored x, spv_ref rows, spv_ref columns) {
  x.place = spv_moved(p, spv_moved(p, x.place, rows, x.row_stride), columns, x.column_stride);
  return x;
}

static spv_ref element(spv_printer *p, stored x, uint32_t row, uint32_t column, const char *type) {
  spv_ref rows = spv_u32(p, row);
  return spv_lvalue(p, moved(p, x, rows, spv_u32(p, column)).place, type);
}

// One ldmatrix takes four blocks, down and then across. Lane 8 m + r points at line r of block m.
void spv_load_fragment(spv_printer *p, const spv_instruction *in) {
  spv_value x = spv_result(p, in);
  fragment(p, in, x, x.type->use == SPV_USE_A ? SPV_USE_A : SPV_USE_B);
  if (x.type->columns % 16) spv_refuse(p, in);
  stored from = stored_matrix(p, in, 1, 2);
  spv_ref corner[2];
  corner[0] = lane_field(p, 8, 2, 8);
  corner[1] = lane_field(p, 16, 2, 8);
  corner[!from.is_by_rows] = spv_integer(p, ADD, corner[!from.is_by_rows], lane_field(p, 1, 8, 1));
  from = moved(p, from, corner[0], corner[1]);
  const char *form = from.is_by_rows == (x.type->use == SPV_USE_A) ? "vg_load_matrices(&$0)"
                                                                   : "vg_load_transposed(&$0)";
  for (uint32_t row = 0; row < x.type->rows / 8; row += 2) {
    for (uint32_t column = 0; column < x.type->columns / 8; column += 2) {
      spv_ref four = SPV_NODE(p, READ, QUAD, form, element(p, from, 8 * row, 8 * column, "uint4"));
      for (uint32_t m = 0; m < 4; m++)
        *block(x, row + m % 2, column + m / 2) = spv_component(p, four, U32, m);
    }
  }
}

void spv_store_fragment(spv_printer *p, const spv_instruction *in) {
  spv_value x = fragment(p, in, spv_operand(p, in, 1), SPV_USE_SUMS);
  spv_ref own_row = lane_field(p, 4, 8, 1), own_column = lane_field(p, 1, 4, 2);
  stored to = moved(p, stored_matrix(p, in, 2, 4), own_row, own_column);
  for (uint32_t row = 0; row < x.type->rows; row += 8) {
    for (uint32_t column = 0; column < x.type->columns; column += 8) {
      const spv_ref *sums = block(x, row / 8, column / 8);
      spv_ref bits[2];
      for (uint32_t i = 0; i < 2; i++) {
        bits[i] = spv_bits(p, sums[i]);
        if (!to.is_by_rows)
          SPV_NODE(p, EFFECT, VOID, "$0 = $1", element(p, to, row, column + i, "u32"), bits[i]);
      }
      if (to.is_by_rows) {
        SPV_NODE(p, EFFECT, VOID, "$0 = vg_pair($1, $2)", element(p, to, row, column, "uint2"),
                 bits[0], bits[1]);
      }
    }
  }
}

void spv_multiply_fragments(spv_printer *p, const spv_instruction *in) {
  spv_value a = fragment(p, in, spv_operand(p, in, 0), SPV_USE_A);
  spv_value b = fragment(p, in, spv_operand(p, in, 1), SPV_USE_B);
  spv_value sums = fragment(p, in, spv_result(p, in), SPV_USE_SUMS);
  spv_require(p, a.type->rows == sums.type->rows && a.type->columns == b.type->rows &&
                     b.type->columns == sums.type->columns &&
                     a.type->is_bfloat == b.type->is_bfloat);
  spv_copy(p, sums, spv_operand(p, in, 2));
  const char *form = a.type->is_bfloat ? "vg_mma_bf16($0, $1, $2, $3, $4, $5, $6, $7, $8, $9)"
                                       : "vg_mma_f16($0, $1, $2, $3, $4, $5, $6, $7, $8, $9)";
  for (uint32_t k = 0; k < b.type->rows / 8; k += 2) {
    for (uint32_t m = 0; m < a.type->rows / 8; m += 2) {
      for (uint32_t n = 0; n < b.type->columns / 8; n++) {
        spv_ref *upper = block(sums, m, n), *lower = block(sums, m + 1, n);
        spv_ref four = SPV_NODE(p, READ, FLOAT_QUAD, form, *block(a, m, k), *block(a, m + 1, k),
                                *block(a, m, k + 1), *block(a, m + 1, k + 1), *block(b, k, n),
                                *block(b, k + 1, n), upper[0], upper[1], lower[0], lower[1]);
        for (uint32_t i = 0; i < 4; i++)
          (i < 2 ? upper : lower)[i % 2] = spv_component(p, four, F32, i);
      }
    }
  }
}

// Sums lie as an A does, so no lane needs another's.
void spv_convert_fragment(spv_printer *p, const spv_instruction *in) {
  spv_value sums = fragment(p, in, spv_operand(p, in, 0), SPV_USE_SUMS);
  spv_value a = fragment(p, in, spv_result(p, in), SPV_USE_A);
  spv_require(p, a.type->rows == sums.type->rows && a.type->columns == sums.type->columns);
  const char *form = a.type->is_bfloat ? "vg_pack_bf16($0, $1)" : "vg_pack_f16($0, $1)";
  for (uint32_t i = 0; i < a.type->scalars; i++)
    a.scalars[i] = spv_add(p, FORMULA, U32, form, sums.scalars + 2 * i, 2);
}

static void pass(spv_printer *p, uint32_t function, uint32_t i, spv_ref x) {
  spv_instruction parameter = spv_parameter(p, function, i);
  spv_set(p, spv_result(p, &parameter), 0, x);
}

static spv_ref called(spv_printer *p, uint32_t function, spv_value matrix) {
  spv_ref y = 0;
  spv_call(p, function, (spv_value){matrix.type->element, &y});
  return y;
}

static spv_ref combined(spv_printer *p, uint32_t function, spv_value matrix, spv_ref a, spv_ref b) {
  pass(p, function, 0, a);
  pass(p, function, 1, b);
  return called(p, function, matrix);
}

void spv_reduce_fragment(spv_printer *p, const spv_instruction *in) {
  spv_value x = fragment(p, in, spv_operand(p, in, 0), SPV_USE_SUMS);
  spv_value result = fragment(p, in, spv_result(p, in), SPV_USE_SUMS);
  uint32_t function = spv_word(p, in, 2);
  if (in->operands[1] != ALONG_ROWS || result.type->rows != x.type->rows) spv_refuse(p, in);
  for (uint32_t row = 0; row < x.type->rows / 8; row++) {
    const spv_ref *own = block(x, row, 0);
    spv_ref y = own[0];
    for (uint32_t i = 1; i < x.type->columns / 4; i++) y = combined(p, function, x, y, own[i]);
    for (uint32_t bit = 1; bit < 4; bit *= 2)
      y = combined(p, function, x, y, spv_butterfly(p, y, bit));
    for (uint32_t i = 0; i < result.type->columns / 4; i++) block(result, row, 0)[i] = y;
  }
}

void spv_map_fragment(spv_printer *p, const spv_instruction *in) {
  spv_value x = fragment(p, in, spv_operand(p, in, 0), SPV_USE_SUMS), result = spv_result(p, in);
  uint32_t function = spv_word(p, in, 1), in_row = x.type->columns / 4;
  spv_ref own_row = lane_field(p, 4, 8, 1), own_column = lane_field(p, 1, 4, 2);
  for (uint32_t i = 0; i < x.type->scalars; i++) {
    pass(p, function, 0, spv_with(p, ADD, own_row, i / in_row * 8));
    pass(p, function, 1, spv_with(p, ADD, own_column, i % in_row / 2 * 8 + i % 2));
    pass(p, function, 2, x.scalars[i]);
    for (uint32_t j = 2; j < in->count; j++) {
      spv_value more = spv_operand(p, in, j);
      if (!more.type->rows && more.type->scalars != 1) spv_refuse(p, in);
      pass(p, function, j + 1, spv_get(p, more, more.type->rows ? i : 0));
    }
    spv_set(p, result, i, called(p, function, x));
  }
}
