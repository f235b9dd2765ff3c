// Runs a program one step at a time over pieces that stay in the first-level cache.
#ifndef VG_KERNELS_MAP_H
#define VG_KERNELS_MAP_H

#include "cpu/kernels/special.h"

#define PIECE ((int64_t)(4096 / sizeof(real)))

typedef void (*op_loop)(real *out, const real *as, const real *bs, const real *cs, int64_t count,
                        bool past_cache);

// An ordinary store first reads the line that it will overwrite. The other kind needs whole lines.
FUNCTION bool can_store_past_cache(const void *to, int64_t bytes) {
  return HAS_STORE_PAST_CACHE && ((uintptr_t)to | (uintptr_t)bytes) % 64 == 0;
}

// The last, partial vector goes through the same code as the others, so that an element's result
// does not depend on its position.
#define OP(name, arity, formula)                                                                   \
  FUNCTION vector formula_##name(vector a, vector b, vector c) {                                   \
    (void)b, (void)c;                                                                              \
    return formula;                                                                                \
  }                                                                                                \
  KERNEL void loop_##name(real *out, const real *as, const real *bs, const real *cs,               \
                          int64_t count, bool past_cache) {                                        \
    int64_t i = 0;                                                                                 \
    for (; i + LANES <= count; i += LANES) {                                                       \
      const vector y = formula_##name(load(as + i), load(bs + i), load(cs + i));                   \
      if (__builtin_expect(past_cache, false)) {                                                   \
        fetch_next_page(as + i);                                                                   \
        fetch_next_page(bs + i);                                                                   \
        STORE_PAST_CACHE(out + i, y);                                                              \
      } else {                                                                                     \
        store(out + i, y);                                                                         \
      }                                                                                            \
    }                                                                                              \
    if (i < count) run_padded(loop_##name, out + i, as + i, bs + i, cs + i, count - i);            \
  }

KERNEL __attribute__((noinline)) void run_padded(op_loop loop, real *out, const real *as,
                                                 const real *bs, const real *cs, int64_t count) {
  real padded[3][LANES];
  store(padded[0], load_some(as, count));
  store(padded[1], load_some(bs, count));
  store(padded[2], load_some(cs, count));
  loop(padded[0], padded[0], padded[1], padded[2], LANES, false);
  store_some(out, load(padded[0]), count);
}

#include "elementwise.def"
#undef OP

static const op_loop op_loops[VG_OP_COUNT] = {
#define OP(name, arity, formula) loop_##name,
#include "elementwise.def"
#undef OP
};

// Buffers have a vector to spare, so whole vectors may be written past `count`.
FUNCTION void fill_buffer(real *to, real value, int64_t count) {
  for (int64_t i = 0; i < count; i += LANES) store(to + i, K(value));
}

FUNCTION bool is_run(const vg_plane *plane, int64_t rows, int64_t columns) {
  return (plane->row_stride == 1 || rows == 1) && (columns == 1 || plane->column_stride == rows);
}

FUNCTION bool is_direct(const vg_plane *plane, int64_t rows, int64_t columns) {
  return plane->dtype == REAL_DTYPE && is_run(plane, rows, columns);
}

#define FOR_EACH_ROW(type, statement)                                                              \
  for (int64_t i = 0; i < rows; i++) {                                                             \
    type *cell = (type *)column + i * plane->row_stride;                                           \
    statement;                                                                                     \
  }

FUNCTION bool is_turned(const vg_plane *plane, int64_t columns) {
  return plane->dtype == REAL_DTYPE && plane->row_stride > 1 && plane->column_stride == 1 &&
         columns > LANES / 4;
}

KERNEL void read_plane(real *to, const vg_plane *plane, int64_t rows, int64_t columns) {
  if (is_turned(plane, columns)) {
    copy_turned(to, rows, (const real *)plane->data, plane->row_stride, columns, rows);
    return;
  }
  for (int64_t j = 0; j < columns; j++, to += rows) {
    const char *column = vg_plane_at(*plane, 0, j).data;
    if (plane->dtype == REAL_DTYPE && plane->row_stride == 0) {
      fill_buffer(to, *(const real *)column, rows);
    } else if (plane->dtype == REAL_DTYPE && plane->row_stride == 1) {
      for (int64_t i = 0; i < rows; i += LANES)
        store(to + i, load_some((const real *)column + i, rows - i));
    } else if (vg_is_half(plane->dtype)) {
      read_halves(to, (const uint16_t *)column, plane->row_stride, rows, plane->dtype);
    } else if (plane->dtype == VG_F32) {
      FOR_EACH_ROW(const float, to[i] = (real)*cell)
    } else if (plane->dtype == VG_F64) {
      FOR_EACH_ROW(const double, to[i] = (real)*cell)
    } else {
      FOR_EACH_ROW(const int32_t, to[i] = (real)*cell)
    }
  }
}

// Every array that comes from R goes this way.
FUNCTION void narrow(float *to, const real *from, int64_t count) {
  int64_t i = 0;
  for (; i + LANES <= count; i += LANES) {
    fetch_next_page(from + i);
    singles some = __builtin_convertvector(load(from + i), singles);
    memcpy(to + i, &some, sizeof some);
  }
  for (; i < count; i++) to[i] = (float)from[i];
}

KERNEL void write_plane(const vg_plane *plane, const real *from, int64_t rows, int64_t columns) {
  if (is_turned(plane, columns)) {
    copy_turned((real *)plane->data, plane->row_stride, from, rows, rows, columns);
    return;
  }
  for (int64_t j = 0; j < columns; j++, from += rows) {
    char *column = vg_plane_at(*plane, 0, j).data;
    if (plane->dtype == REAL_DTYPE && plane->row_stride == 1) {
      for (int64_t i = 0; i < rows; i += LANES) {
        store_some((real *)column + i, load_some(from + i, rows - i), rows - i);
      }
    } else if (vg_is_half(plane->dtype)) {
      write_halves((uint16_t *)column, plane->row_stride, from, rows, plane->dtype);
    } else if (plane->dtype == VG_F32 && plane->row_stride == 1) {
      narrow((float *)column, from, rows);
    } else if (plane->dtype == VG_F32) {
      FOR_EACH_ROW(float, *cell = (float)from[i])
    } else if (plane->dtype == VG_F64) {
      FOR_EACH_ROW(double, *cell = (double)from[i])
    } else {
      FOR_EACH_ROW(int32_t, *cell = (int32_t)from[i])
    }
  }
}

// For a run that no step could write itself: a copy, or a result of another dtype.
KERNEL void write_past_cache(const vg_plane *plane, const real *from, int64_t count) {
  _Alignas(64) real converted[PIECE];
  if (plane->dtype != REAL_DTYPE) {
    write_plane(&(vg_plane){(char *)converted, plane->dtype, 1, count}, from, count, 1);
    from = converted;
  }
  const int64_t reals = count * (int64_t)vg_dtype_size(plane->dtype) / (int64_t)sizeof(real);
  for (int64_t i = 0; i < reals; i += LANES)
    STORE_PAST_CACHE((real *)plane->data + i, load(from + i));
}

typedef struct {
  _Alignas(64) real buffer[VG_REGISTERS][PIECE + 16];
  const real *value[VG_REGISTERS];
  // What each input's buffer holds, so that a repeated operand is read once.
  struct {
    const char *data;
    int64_t rows, columns;
  } held[VG_MAX_INPUTS];
} map_registers;

FUNCTION void map_piece(const vg_map_block *block, map_registers *r, int64_t row, int64_t column,
                        int64_t rows, int64_t columns) {
  for (int i = 0; i + 1 < block->plane_count; i++) {
    vg_plane in = vg_plane_at(block->planes[1 + i], row, column);
    bool direct = is_direct(&in, rows, columns);
    r->value[i] = direct ? (const real *)in.data : r->buffer[i];
    if (direct) continue;
    if (r->held[i].data == in.data && r->held[i].rows == rows && r->held[i].columns >= columns)
      continue;
    read_plane(r->buffer[i], &in, rows, columns);
    r->held[i].data = in.data;
    r->held[i].rows = rows;
    r->held[i].columns = columns;
  }
  const vg_program *program = block->program;
  vg_plane out = vg_plane_at(block->planes[0], row, column);
  int last = VG_FIRST_STEP + program->step_count - 1;
  const int64_t count = rows * columns;
  const bool direct =
      is_direct(&out, rows, columns) && program->step_count > 0 && program->result == last;
  const bool past_cache = block->skips_cache && is_run(&out, rows, columns) &&
                          can_store_past_cache(out.data, count * (int64_t)vg_dtype_size(out.dtype));
  for (int target = VG_FIRST_STEP; target <= last; target++) {
    const vg_step *step = &program->step[target - VG_FIRST_STEP];
    const bool writes_out = direct && target == last;
    real *to = writes_out ? (real *)out.data : r->buffer[target];
    op_loops[step->op](to, r->value[step->argument[0]], r->value[step->argument[1]],
                       r->value[step->argument[2]], count, writes_out && past_cache);
    r->value[target] = to;
  }
  if (direct) return;
  if (past_cache) {
    write_past_cache(&out, r->value[program->result], count);
  } else {
    write_plane(&out, r->value[program->result], rows, columns);
  }
}

KERNEL void map_block(const vg_map_block *block) {
  map_registers r;
  memset(r.held, 0, sizeof r.held);
  // A transposed operand is best read in squares.
  int64_t piece_rows = PIECE;
  for (int i = 0; i < block->plane_count && block->columns > 1; i++) {
    if (block->planes[i].row_stride > 1) piece_rows = vg_max(32, PIECE / block->columns);
  }
  piece_rows = vg_min(piece_rows, block->rows);
  int64_t piece_columns = vg_min(PIECE / piece_rows, block->columns);
  for (int i = 0; i < block->program->constant_count; i++) {
    real *constant = r.buffer[VG_FIRST_CONSTANT + i];
    fill_buffer(constant, (real)block->program->constant[i], piece_rows * piece_columns);
    r.value[VG_FIRST_CONSTANT + i] = constant;
  }
  for (int64_t column = 0; column < block->columns; column += piece_columns) {
    for (int64_t row = 0; row < block->rows; row += piece_rows) {
      map_piece(block, &r, row, column, vg_min(piece_rows, block->rows - row),
                vg_min(piece_columns, block->columns - column));
    }
  }
#if HAS_STORE_PAST_CACHE
  if (block->skips_cache) _mm_sfence();
#endif
}

#endif
