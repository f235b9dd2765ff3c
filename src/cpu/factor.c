// Cholesky and LU factors and triangular solves. Each halves its matrix until a leaf is left, so
// that nearly all the work is in products. Those can only add, hence the negated solutions.
#include <string.h>

#include "cpu/blocks.h"

// The columns of the identity that are solved together, from their first row that is not 0.
#define STRIP 48

// In whole leaves, unless that would leave a part of 1, which a product cannot have as its depth.
static int64_t first_half(int64_t size) {
  return vg_round_up(size / 2, size == VG_LEAF + 1 ? VG_LEAF / 2 : VG_LEAF);
}

static vg_triangle part_of(const vg_triangle *t, int64_t first, int64_t size) {
  return (vg_triangle){vg_plane_at(t->plane, first, first), size, t->is_upper,
                       t->has_unit_diagonal};
}

static double number_at(vg_plane x, int64_t row, int64_t column) {
  const void *place = vg_plane_at(x, row, column).data;
  return x.dtype == VG_F64 ? *(const double *)place : *(const float *)place;
}

static void set_number(vg_plane x, int64_t row, int64_t column, double value) {
  void *place = vg_plane_at(x, row, column).data;
  if (x.dtype == VG_F64) {
    *(double *)place = value;
  } else {
    *(float *)place = (float)value;
  }
}

// NOLINTBEGIN(misc-no-recursion): the depth is the logarithm of the size.

// b <- -solve(t, b)
static void solve_negated(const vg_crew *crew, const vg_triangle *t, vg_plane b, int64_t columns) {
  if (t->size <= VG_LEAF) {
    crew->kernels->substitute(t, b, columns);
    return;
  }
  const int64_t half = first_half(t->size), early = t->is_upper ? half : 0, late = half - early;
  const vg_triangle first = part_of(t, early, early ? t->size - half : half),
                    second = part_of(t, late, t->size - first.size);
  solve_negated(crew, &first, vg_plane_at(b, early, 0), columns);
  vg_multiply(crew, vg_plane_at(b, late, 0), vg_plane_at(t->plane, late, early),
              vg_plane_at(b, early, 0), second.size, columns, first.size, true);
  solve_negated(crew, &second, vg_plane_at(b, late, 0), columns);
}

// The lower triangle of x <- that plus a %*% b. Some of the upper one changes too.
static void add_to_lower(const vg_crew *crew, vg_plane x, vg_plane a, vg_plane b, int64_t size,
                         int64_t depth) {
  if (size <= STRIP) {
    vg_multiply(crew, x, a, b, size, size, depth, true);
    return;
  }
  const int64_t half = first_half(size);
  add_to_lower(crew, x, a, b, half, depth);
  a = vg_plane_at(a, half, 0);
  vg_multiply(crew, vg_plane_at(x, half, 0), a, b, size - half, half, depth, true);
  add_to_lower(crew, vg_plane_at(x, half, half), a, vg_plane_at(b, 0, half), size - half, depth);
}

// The upper factor, from the lower triangle, which it spoils.
static void cholesky(const vg_crew *crew, vg_plane x, int64_t size) {
  if (size <= VG_LEAF) {
    crew->kernels->cholesky(x, size);
    return;
  }
  const int64_t half = first_half(size), rest = size - half;
  const vg_plane below = vg_plane_at(x, half, 0), beside = vg_plane_at(x, 0, half);
  cholesky(crew, x, half);
  solve_negated(crew, &(vg_triangle){vg_turned(x), half, false, false}, vg_turned(below), rest);
  vg_negate(crew, beside, vg_turned(below), half, rest);
  add_to_lower(crew, vg_plane_at(x, half, half), below, beside, rest, half);
  cholesky(crew, vg_plane_at(x, half, half), rest);
}

static inline void swap_elements(char *a, char *b, size_t bytes) {
  char kept[sizeof(double)];
  memcpy(kept, a, bytes);
  memcpy(a, b, bytes);
  memcpy(b, kept, bytes);
}

static void swap_rows(vg_plane x, int64_t columns, const int32_t *swaps, int64_t count) {
  // A few columns at a time stay in the cache, and need only one look at each swap.
  const int64_t together = 16, lead = x.column_stride * (int64_t)vg_dtype_size(x.dtype);
  for (int64_t column = 0; column < columns; column += together) {
    const int64_t end = vg_min(together, columns - column) * lead;
    for (int64_t i = 0; i < count; i++) {
      if (swaps[i] == i) continue;
      char *a = vg_plane_at(x, i, column).data, *b = vg_plane_at(x, swaps[i], column).data;
      if (x.dtype == VG_F64) {
        for (int64_t j = 0; j < end; j += lead) swap_elements(a + j, b + j, sizeof(double));
      } else {
        for (int64_t j = 0; j < end; j += lead) swap_elements(a + j, b + j, sizeof(float));
      }
    }
  }
}

static void eliminate(const vg_crew *crew, vg_plane x, int64_t rows, int64_t columns,
                      int32_t *swaps) {
  if (columns <= VG_LEAF) {
    crew->kernels->eliminate(x, rows, columns, swaps);
    return;
  }
  const int64_t half = first_half(columns), rest = columns - half;
  const vg_plane below = vg_plane_at(x, half, 0), beside = vg_plane_at(x, 0, half);
  eliminate(crew, x, rows, half, swaps);
  swap_rows(beside, rest, swaps, half);
  solve_negated(crew, &(vg_triangle){x, half, false, true}, beside, rest);
  vg_multiply(crew, vg_plane_at(x, half, half), below, beside, rows - half, rest, half, true);
  vg_negate(crew, beside, beside, half, rest);
  eliminate(crew, vg_plane_at(x, half, half), rows - half, rest, swaps + half);
  swap_rows(below, half, swaps + half, rest);
  for (int64_t i = half; i < columns; i++) swaps[i] += (int32_t)half;
}

// NOLINTEND(misc-no-recursion)

static void cholesky_task(const vg_crew *crew, const vg_node *node, int64_t matrix) {
  const vg_plane x = vg_matrix_of(node->operand, matrix);
  const int64_t size = node->operand->shape.dim[0];
  cholesky(crew, x, size);
  for (int64_t j = 0; j + 1 < size; j++)
    memset(vg_plane_at(x, j + 1, j).data, 0, (size - j - 1) * vg_dtype_size(x.dtype));
}

void vg_cpu_cholesky(const vg_node *node) {
  const vg_tensor turned = vg_swapped(vg_inputs(node), 0, 1);
  vg_copy_tensor(node->operand, &turned);
  vg_for_each_matrix(cholesky_task, node);
}

// The last operand is room for the swaps.
static void lu_task(const vg_crew *crew, const vg_node *node, int64_t matrix) {
  const int64_t size = node->operand->shape.dim[0];
  const vg_plane x = vg_matrix_of(node->operand, matrix);
  int32_t *order = (int32_t *)vg_host_data(&node->operand[1]) + matrix * size;
  int32_t *swaps = (int32_t *)vg_host_data(&node->operand[3]) + matrix * size;
  eliminate(crew, x, size, size, swaps);
  double sign = 1;
  for (int32_t i = 0; i < size; i++) order[i] = i;
  for (int32_t i = 0; i < size; i++) {
    const double pivot = number_at(x, i, i);
    const int32_t kept = order[i];
    order[i] = order[swaps[i]];
    order[swaps[i]] = kept;
    sign *= (pivot < 0) == (swaps[i] == i) ? -1 : 1;
  }
  set_number(vg_matrix_of(&node->operand[2], matrix), 0, 0, sign);
}

void vg_cpu_lu(const vg_node *node) {
  const vg_tensor *out = node->operand;
  vg_tensor operand[4] = {out[0], out[1], out[2], vg_tensor_new(VG_CPU, VG_I32, &out[1].shape)};
  vg_copy_tensor(out, vg_inputs(node));
  vg_for_each_matrix(lu_task, &(vg_node){.primitive = VG_LU, 4, 4, operand});
}

static void solve_task(const vg_crew *crew, const vg_node *node, int64_t matrix) {
  const int64_t *extent = node->operand->shape.dim, size = extent[0];
  const vg_triangle t = {vg_matrix_of(vg_inputs(node), matrix), size,
                         node->setting[VG_IS_UPPER] != 0, node->setting[VG_HAS_UNIT_DIAGONAL] != 0};
  const vg_plane x = vg_matrix_of(node->operand, matrix);
  if (vg_input_count(node) == 2) {
    solve_negated(crew, &t, x, extent[1]);
    return;
  }
  memset(x.data, 0, size * size * vg_dtype_size(x.dtype));
  for (int64_t i = 0; i < size; i++) set_number(x, i, i, -1);
  const int64_t strip = STRIP * vg_ceil_div(size, 8L * STRIP);
  for (int64_t column = 0; column < size; column += strip) {
    const int64_t width = vg_min(strip, size - column), first = t.is_upper ? 0 : column;
    const vg_triangle part = part_of(&t, first, t.is_upper ? column + width : size - column);
    solve_negated(crew, &part, vg_plane_at(x, first, column), width);
  }
}

void vg_cpu_triangular_solve(const vg_node *node) {
  if (vg_input_count(node) == 2) {
    vg_tensor operand[2] = {node->operand[0], node->operand[2]};
    vg_node negation = {.primitive = VG_MAP, 1, 2, operand};
    vg_program *program = &negation.program;
    program->result = vg_program_step(program, VG_OP_negate, (int[]){0});
    vg_cpu_map(&negation);
  }
  vg_for_each_matrix(solve_task, node);
}

static inline void permute_column(char *to, const char *from, int64_t step, const int32_t *order,
                                  int64_t rows, bool is_undone, int64_t bytes) {
  if (is_undone) {
    for (int64_t i = 0; i < rows; i++)
      memcpy(to + order[i] * bytes, from + i * step * bytes, bytes);
  } else {
    for (int64_t i = 0; i < rows; i++)
      memcpy(to + i * bytes, from + order[i] * step * bytes, bytes);
  }
}

static void permute_task(const vg_crew *crew, const vg_node *node, int64_t matrix) {
  (void)crew;
  const int64_t *extent = node->operand->shape.dim;
  const vg_plane out = vg_matrix_of(node->operand, matrix),
                 x = vg_matrix_of(&node->operand[1], matrix);
  const int32_t *order = (const int32_t *)vg_matrix_of(&node->operand[2], matrix).data;
  const bool is_undone = node->setting[0] != 0;
  for (int64_t j = 0; j < extent[1]; j++) {
    char *to = vg_plane_at(out, 0, j).data, *from = vg_plane_at(x, 0, j).data;
    if (x.dtype == VG_F64) {
      permute_column(to, from, x.row_stride, order, extent[0], is_undone, sizeof(double));
    } else {
      permute_column(to, from, x.row_stride, order, extent[0], is_undone, sizeof(float));
    }
  }
}

void vg_cpu_permute_rows(const vg_node *node) { vg_for_each_matrix(permute_task, node); }
