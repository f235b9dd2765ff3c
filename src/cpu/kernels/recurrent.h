// The phases of an LSTM or a GRU; see core/recurrent.h.
#ifndef VG_KERNELS_RECURRENT_H
#define VG_KERNELS_RECURRENT_H

#include "cpu/kernels/gemm.h"

// A gradient that has faded below this becomes 0, since subnormal numbers are slow to multiply.
#define FADED BY_TYPE(0x1p-100, 0x1p-960)

// Forward each gate has a matrix of its own, and backward there is one with a column for each gate.
FUNCTION int64_t matrix_count(const vg_recurrent *r) { return r->is_backward ? 1 : r->gates; }
FUNCTION int64_t depth_of(const vg_recurrent *r) { return r->gates * r->units / matrix_count(r); }

FUNCTION real *packed_rows(const vg_recurrent_task *t, int64_t matrix, int64_t unit) {
  return (real *)t->packed + (matrix * t->padded_units + unit) * depth_of(&t->layer);
}

KERNEL void pack_recurrent(const vg_recurrent_task *t) {
  const vg_recurrent *r = &t->layer;
  const real *weight = vg_host_data(r->weight);
  const int64_t lead = r->gates * r->units, first = t->first_unit, rows = t->end_unit - first;
  if (r->is_backward)
    pack_a_rows(packed_rows(t, 0, first), weight + first * lead, lead, rows, lead);
  for (int64_t gate = 0; gate < r->gates && !r->is_backward; gate++)
    pack_a_columns(packed_rows(t, gate, first), weight + gate * r->units + first, lead, rows,
                   r->units);
}

FUNCTION real *published_by(const vg_recurrent_task *t, int64_t phase, int64_t sample) {
  return (real *)t->published + (phase % 2 * t->layer.samples + sample) * t->pitch;
}

// Every other phase goes through the weights backwards, and so starts with those still in the
// cache.
KERNEL void multiply_published(const vg_recurrent_task *t, int64_t phase) {
  const vg_recurrent *r = &t->layer;
  const int64_t panels = vg_ceil_div(t->end_unit - t->first_unit, TILE_ROWS);
  const int64_t count = panels * matrix_count(r);
  const vg_plane b = {(char *)published_by(t, phase - 1, t->first_sample), REAL_DTYPE, 1, t->pitch};
  for (int64_t turn = 0; turn < count; turn++) {
    const int64_t i = phase % 2 ? turn : count - 1 - turn;
    const int64_t matrix = i / panels, unit = t->first_unit + i % panels * TILE_ROWS;
    const a_block a = {.packed = packed_rows(t, matrix, unit),
                       .rows = vg_round_up(vg_min(TILE_ROWS, t->end_unit - unit), LANES)};
    real *sums = (real *)t->sums + t->first_sample * t->pitch + matrix * t->padded_units + unit;
    multiply_blocks(&a, b, (vg_plane){(char *)sums, REAL_DTYPE, 1, t->pitch}, depth_of(r),
                    t->end_sample - t->first_sample, false);
  }
}

// Where one step of one sample lies in each operand. Planes are `units` apart, and sums `padded`.
typedef struct {
  real *h, *c, *sequence, *fed, *trace, *other, *published;
  real *sums;
  const real *bias;
  int64_t units, padded, gates, first, end;
  bool is_active;
} cell;

#define GET(from, plane) load_some((from) + (plane)*at->units + i, at->end - i)
#define PUT(to, plane, value) store_some((to) + (plane)*at->units + i, value, at->end - i)
#define SUM(gate) (at->sums + (gate)*at->padded + i)
#define FOR_EACH_UNIT for (int64_t i = at->first; i < at->end; i += LANES)

// Short loops, one after another, let the processor overlap their long chains.
FUNCTION void open_gates(const cell *at) {
  const bool is_lstm = at->gates == VG_LSTM_GATES;
  for (int64_t gate = 0; gate < at->gates; gate += 1 + (gate == 1)) {
    FOR_EACH_UNIT {
      const vector x = load(SUM(gate)) + GET(at->bias, gate) + GET(at->fed, gate);
      store(SUM(gate), formula_sigmoid(x, x, x));
    }
  }
  FOR_EACH_UNIT {
    const vector from_h = load(SUM(2)) + GET(at->bias, 2);
    if (!is_lstm && at->trace) PUT(at->trace, 3, from_h);
    store(SUM(2), v_tanh(GET(at->fed, 2) + (is_lstm ? from_h : load(SUM(0)) * from_h)));
  }
  for (int64_t gate = 0; at->trace && gate < at->gates; gate++) {
    FOR_EACH_UNIT PUT(at->trace, gate, load(SUM(gate)));
  }
}

FUNCTION void step_forward(const cell *at) {
  if (at->is_active) open_gates(at);
  FOR_EACH_UNIT {
    const vector before = GET(at->h, 0), old = at->c ? GET(at->c, 0) : before;
    vector h = before;
    if (at->is_active && at->c) {
      const vector c = FMA(load(SUM(1)), old, load(SUM(0)) * load(SUM(2)));
      PUT(at->c, 0, c);
      h = load(SUM(3)) * v_tanh(c);
    } else if (at->is_active) {
      h = FMA(load(SUM(1)), before - load(SUM(2)), load(SUM(2)));
    }
    PUT(at->h, 0, h);
    PUT(at->published, 0, h);
    PUT(at->sequence, 0, at->is_active ? h : K(0));
    if (!at->trace) continue;
    PUT(at->other, 0, before);
    PUT(at->trace, 4, old);
  }
  for (int64_t plane = 0; !at->is_active && at->trace && plane < 4; plane++) {
    FOR_EACH_UNIT PUT(at->trace, plane, K(0));
  }
}

FUNCTION vector unless_faded(vector x) { return PICK(v_abs(x) < K(FADED), K(0), x); }

FUNCTION void step_backward(const cell *at) {
  FOR_EACH_UNIT {
    vector gradient[VG_LSTM_GATES] = {0}, of_new = K(0);
    if (at->is_active) {
      const vector dh = unless_faded(GET(at->h, 0) + GET(at->sequence, 0));
      const vector opening = GET(at->trace, 0), keeping = GET(at->trace, 1),
                   fresh = GET(at->trace, 2), last = GET(at->trace, 3), old = GET(at->trace, 4);
      if (at->gates == VG_LSTM_GATES) {
        const vector shown = v_tanh(FMA(keeping, old, opening * fresh));
        const vector dc = unless_faded(GET(at->c, 0) + dh * last * (K(1) - shown * shown));
        gradient[0] = dc * fresh * opening * (K(1) - opening);
        gradient[1] = dc * old * keeping * (K(1) - keeping);
        gradient[2] = of_new = dc * opening * (K(1) - fresh * fresh);
        gradient[3] = dh * shown * last * (K(1) - last);
        PUT(at->c, 0, dc * keeping);
        PUT(at->h, 0, K(0));
      } else {
        of_new = dh * (K(1) - keeping) * (K(1) - fresh * fresh);
        gradient[2] = of_new * opening;
        gradient[0] = gradient[2] * last * (K(1) - opening);
        gradient[1] = dh * (old - fresh) * keeping * (K(1) - keeping);
        PUT(at->h, 0, dh * keeping);
      }
    }
    UNROLLED for (int64_t gate = 0; gate < VG_LSTM_GATES; gate++) {
      if (gate == at->gates) break;
      PUT(at->published, gate, gradient[gate]);
      PUT(at->fed, gate, gate == 2 ? of_new : gradient[gate]);
      if (at->other) PUT(at->other, gate, gradient[gate]);
    }
  }
}

FUNCTION real *column_of(const vg_tensor *x, int64_t column, int64_t rows) {
  return x ? (real *)vg_host_data(x) + column * rows : NULL;
}

// The samples' columns are too many streams for a processor's own fetching.
FUNCTION void fetch_next_step(const vg_recurrent_task *t, const real *column, int64_t planes) {
  const vg_recurrent *r = &t->layer;
  const size_t ahead =
      (r->is_backward == r->is_reversed ? 1 : -1) * planes * r->units * sizeof(real);
  for (int64_t plane = 0; column && plane < planes; plane++) {
    for (int64_t i = t->first_unit; i < t->end_unit; i += 64 / sizeof(real))
      fetch_ahead(column + plane * r->units + i, ahead);
  }
}

// The state lives where its last value belongs.
KERNEL void end_phase(const vg_recurrent_task *t, int64_t phase, int64_t sample) {
  const vg_recurrent *r = &t->layer;
  const int64_t units = r->units, part = r->samples * units;
  real *first = column_of(r->start, sample, units),
       *last = column_of(r->sequence, r->steps * r->samples + sample, units);
  real *state = r->is_backward ? first : last;
  real *sums = (real *)t->sums + sample * t->pitch;
  const size_t bytes = (t->end_unit - t->first_unit) * sizeof(real);
  for (int64_t i = 0; phase == 0 && i < vg_state_parts(r->gates); i++) {
    const int64_t offset = i * part + t->first_unit;
    memcpy(state + offset, (r->is_backward ? last : first) + offset, bytes);
  }
  if (phase == 0 && !r->is_backward) {
    memcpy(published_by(t, 0, sample) + t->first_unit, first + t->first_unit, bytes);
    return;
  }
  for (int64_t i = t->first_unit; phase > 0 && r->is_backward && i < t->end_unit; i += LANES)
    store_some(state + i, load_some(state + i, units - i) + load(sums + i), units - i);
  const int64_t turn = r->is_backward ? r->steps - 1 - phase : phase - 1;
  if (turn < 0) return;
  const int64_t time = r->is_reversed ? r->steps - 1 - turn : turn,
                column = sample * r->steps + time;
  const cell at = {state,
                   r->gates == VG_LSTM_GATES ? state + part : NULL,
                   column_of(r->sequence, column, units),
                   column_of(r->fed, column, r->gates * units),
                   column_of(r->trace, column, VG_TRACE_PLANES * units),
                   column_of(r->other, column, r->is_backward ? r->gates * units : units),
                   published_by(t, phase, sample),
                   sums,
                   column_of(r->bias, 0, 0),
                   units,
                   t->padded_units,
                   r->gates,
                   t->first_unit,
                   t->end_unit,
                   !r->lengths || time < ((const int32_t *)vg_host_data(r->lengths))[sample]};
  fetch_next_step(t, at.sequence, 1);
  fetch_next_step(t, at.fed, r->gates);
  fetch_next_step(t, at.trace, VG_TRACE_PLANES);
  fetch_next_step(t, at.other, r->is_backward ? r->gates : 1);
  if (r->is_backward) {
    step_backward(&at);
  } else {
    step_forward(&at);
  }
}

KERNEL void recur(const vg_recurrent_task *t) {
  for (int64_t phase = t->first_phase; phase < t->end_phase; phase++) {
    if (phase > 0) multiply_published(t, phase);
    for (int64_t sample = t->first_sample; sample < t->end_sample; sample++)
      end_phase(t, phase, sample);
  }
}

#undef GET
#undef PUT
#undef SUM
#undef FOR_EACH_UNIT

#endif
