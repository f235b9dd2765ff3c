// Stochastic computing: probabilities as streams of random bits, and their products.
#include <math.h>

#include "core/ops.h"

// The inputs' streams are drawn and used a few columns at a time.
#define CHUNK_WORDS ((int64_t)32 << 20)

void vg_check_probabilities(const vg_tensor *x, const char *name) {
  if (vg_count(x) == 0) return;
  vg_id_rule rule = {.ignored = NAN, .role = VG_PROBABILITIES};
  for (size_t i = 0; name[i] && i + 1 < sizeof rule.name; i++) rule.name[i] = name[i];
  const unsigned all_axes = (1U << x->shape.rank) - 1;
  vg_tensor ends[2] = {vg_reduce(x, VG_MINIMUM, all_axes, 1, x->dtype),
                       vg_reduce(x, VG_MAXIMUM, all_axes, 1, x->dtype)};
  vg_tensor range = vg_concatenate(ends, 2, 0);
  vg_run(&(vg_node){VG_CHECK_IDS, 0, 1, &range, .ids = rule});
}

vg_tensor vg_clamped_to_probabilities(const vg_tensor *x) {
  vg_program program = {0};
  int zero = vg_program_constant(&program, 0), one = vg_program_constant(&program, 1);
  int floored = vg_program_step(&program, VG_OP_maximum, (int[]){0, zero});
  program.result = vg_program_step(&program, VG_OP_minimum, (int[]){floored, one});
  return vg_map(&program, x, 1, vg_device_of(x), x->dtype, &x->shape);
}

int64_t vg_stream_words(int64_t rows, int64_t length) {
  return vg_round_up(rows * vg_ceil_div(length, 32), VG_STREAM_PADDING);
}

vg_tensor vg_draw_streams(const vg_tensor *chances, const vg_tensor *key, vg_streams streams) {
  vg_shape shape = vg_matrix_shape(vg_stream_words(chances->shape.dim[0], streams.length),
                                   chances->shape.dim[1]);
  vg_tensor operand[3] = {vg_tensor_new(vg_device_of(chances), VG_I32, &shape),
                          vg_convert(chances, vg_device_of(chances), VG_F32), *key};
  operand[1] = vg_dense(&operand[1]);
  vg_run(&(vg_node){VG_DRAW_STREAMS, 1, 3, operand, .streams = streams});
  return operand[0];
}

vg_tensor vg_stream_product(const vg_tensor *weight_streams, const vg_tensor *x,
                            const vg_tensor *key, int length) {
  const int64_t columns = x->shape.dim[1];
  vg_shape shape = vg_matrix_shape(weight_streams->shape.dim[1], columns);
  vg_tensor out = vg_tensor_new(vg_device_of(x), vg_widened(x->dtype), &shape);
  const int64_t chunk = vg_max(1, CHUNK_WORDS / weight_streams->shape.dim[0]);
  for (int64_t first = 0; first == 0 || first < columns; first += chunk) {
    const int mark = vg_scope_mark();
    const int64_t width = vg_min(chunk, columns - first);
    const vg_streams streams = {length, (uint32_t)(first * x->shape.dim[0]), false};
    vg_tensor chances = vg_sliced(x, 1, first, width);
    vg_tensor operand[3] = {vg_sliced(&out, 1, first, width), *weight_streams,
                            vg_draw_streams(&chances, key, streams)};
    vg_run(&(vg_node){VG_COUNT_MATCHES, 1, 3, operand, width < columns, .streams = streams});
    out.slot = operand[0].slot;
    vg_scope_release_to(mark);
  }
  return out;
}
