// Runs a program over pieces that stay in the first-level cache, in passes of a step or a chain.
#ifndef VG_KERNELS_MAP_H
#define VG_KERNELS_MAP_H

#include "cpu/kernels/planes.h"
#include "cpu/kernels/steps.h"

// Longer columns are taken one at a time, which spares the copies that would join them.
#define LONG_COLUMN 256

typedef struct {
  _Alignas(64) real buffer[VG_REGISTERS][PIECE + 16];
  const real *value[VG_REGISTERS];
  // What each input's buffer holds, so that a repeated operand is read once.
  struct {
    const char *data;
    int64_t rows, columns;
  } held[VG_MAX_INPUTS];
  int last_use[VG_REGISTERS];
  real *home[VG_MAX_STEPS]; // the buffer of each step's result
  // Bits for the steps that a chain runs, and those that go on with the last one's value.
  uint32_t chained, continuing;
  uint32_t single; // bits for the registers that have one value in a piece, and only chains read
} map_registers;

FUNCTION bool has_bit(uint32_t bits, int place) { return bits >> place & 1; }

// A step overwrites a result that is no longer needed, so that long programs fit the cache too.
FUNCTION void find_homes(const vg_program *program, map_registers *r) {
  int needed_until[VG_MAX_STEPS] = {0};
  memset(r->last_use, 0, sizeof r->last_use);
  for (int i = 0; i < program->step_count; i++) {
    for (int j = 0; j < 3; j++) r->last_use[program->step[i].argument[j]] = i;
  }
  r->last_use[program->result] = VG_MAX_STEPS;
  for (int i = 0; i < program->step_count; i++) {
    int free = 0;
    while (needed_until[free] > i) free++;
    needed_until[free] = r->last_use[VG_FIRST_STEP + i];
    r->home[i] = r->buffer[VG_FIRST_STEP + free];
  }
}

FUNCTION void find_chains(const vg_map_block *block, map_registers *r, int64_t piece_columns) {
  const vg_program *program = block->program;
  r->chained = r->continuing = 0;
  r->single = ((1U << VG_MAX_CONSTANTS) - 1) << VG_FIRST_CONSTANT;
  for (int i = 0; i + 1 < block->plane_count; i++) {
    const vg_plane *in = &block->planes[1 + i];
    if (in->row_stride == 0 && (in->column_stride == 0 || piece_columns == 1)) r->single |= 1U << i;
  }
  r->single &= ~(1U << program->result);
  for (int i = 0; i < program->step_count; i++) {
    const vg_step *step = &program->step[i];
    if (!can_chain(step->op) || program->step_count == 1) {
      for (int j = 0; j < 3; j++) r->single &= ~(1U << step->argument[j]);
      continue;
    }
    const int before = VG_FIRST_STEP + i - 1;
    const bool is_second = step->op != VG_OP_relu && step->argument[1] == before;
    r->chained |= 1U << i;
    if (i > 0 && has_bit(r->chained, i - 1) && r->last_use[before] == i &&
        (step->argument[0] == before) != is_second) {
      r->continuing |= 1U << i;
    }
  }
}

FUNCTION void read_inputs(const vg_map_block *block, map_registers *r, int64_t row, int64_t column,
                          int64_t rows, int64_t columns) {
  for (int i = 0; i + 1 < block->plane_count; i++) {
    const vg_plane in = vg_plane_at(block->planes[1 + i], row, column);
    const bool is_single = has_bit(r->single, i),
               direct = !is_single && is_direct(&in, rows, columns);
    r->value[i] = direct ? (const real *)in.data : r->buffer[i];
    if (direct) continue;
    const int64_t height = is_single ? CHAIN_LENGTH : rows, width = is_single ? 1 : columns;
    if (r->held[i].data == in.data && r->held[i].columns >= width &&
        (r->held[i].rows == height || (width == 1 && r->held[i].rows > height))) {
      continue;
    }
    read_plane(r->buffer[i], &in, height, width);
    r->held[i].data = in.data;
    r->held[i].rows = height;
    r->held[i].columns = width;
  }
}

FUNCTION chain_link link_to(const map_registers *r, int place, int op) {
  return (chain_link){r->value[place], has_bit(r->single, place) ? 0 : -1, op};
}

// For step `i`, of which the running value is the first argument unless it is the second.
FUNCTION chain_link link_of(const vg_step *step, const map_registers *r, int i) {
  if (step->op == VG_OP_relu) return (chain_link){r->buffer[0], 0, step->op};
  if (!has_bit(r->continuing, i) || step->argument[0] == VG_FIRST_STEP + i - 1)
    return link_to(r, step->argument[1], step->op);
  const bool commutes = step->op == VG_OP_add || step->op == VG_OP_multiply;
  return link_to(r, step->argument[0], step->op + (commutes ? 0 : SWAPPED));
}

FUNCTION void map_piece(const vg_map_block *block, map_registers *r, int64_t row, int64_t column,
                        int64_t rows, int64_t columns) {
  read_inputs(block, r, row, column, rows, columns);
  const vg_program *program = block->program;
  vg_plane out = vg_plane_at(block->planes[0], row, column);
  const int last = program->step_count - 1;
  const int64_t count = rows * columns;
  const bool direct =
      is_direct(&out, rows, columns) && last >= 0 && program->result == VG_FIRST_STEP + last;
  const bool past_cache = block->skips_cache && is_run(&out, rows, columns) &&
                          can_store_past_cache(out.data, count * (int64_t)vg_dtype_size(out.dtype));
  chain_link links[1 + VG_MAX_STEPS], *end = links;
  for (int i = 0; i <= last; i++) {
    const vg_step *step = &program->step[i];
    const bool writes_out = direct && i == last;
    real *to = writes_out ? (real *)out.data : r->home[i];
    if (has_bit(r->chained, i)) {
      if (end == links) *end++ = link_to(r, step->argument[0], 0);
      *end++ = link_of(step, r, i);
      if (has_bit(r->continuing, i + 1)) continue;
      run_chain(to, links, end, count, writes_out && past_cache);
      end = links;
    } else {
      op_loops[step->op](to, r->value[step->argument[0]], r->value[step->argument[1]],
                         r->value[step->argument[2]], count, writes_out && past_cache);
    }
    r->value[VG_FIRST_STEP + i] = to;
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
  bool is_transposed = false, has_gaps = false;
  for (const vg_plane *p = block->planes; p < block->planes + block->plane_count; p++) {
    is_transposed |= p->row_stride > 1 && block->columns > 1;
    has_gaps |= p->column_stride != 0 && p->column_stride != block->rows;
  }
  // A transposed operand is best read in squares.
  const int64_t piece_rows =
      vg_min(is_transposed ? vg_max(32, PIECE / block->columns) : PIECE, block->rows);
  const int64_t piece_columns = has_gaps && !is_transposed && piece_rows >= LONG_COLUMN
                                    ? 1
                                    : vg_min(PIECE / piece_rows, block->columns);
  find_homes(block->program, &r);
  find_chains(block, &r, piece_columns);
  for (int i = VG_FIRST_CONSTANT; i < VG_FIRST_CONSTANT + block->program->constant_count; i++) {
    fill_buffer(r.buffer[i], (real)block->program->constant[i - VG_FIRST_CONSTANT],
                has_bit(r.single, i) ? CHAIN_LENGTH : piece_rows * piece_columns);
    r.value[i] = r.buffer[i];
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
