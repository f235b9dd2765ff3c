// The entry point of the stochastic layer, which keeps the weights' bit streams in their cell.
#include "core/ops.h"
#include "r/entry_points.h"
#include "r/recorder.h"

static vg_tensor key_of(SEXP key, vg_device device) {
  return r_operand(key, (r_placement){device, VG_I32}, "seed");
}

static vg_tensor draw_weights(SEXP weights, vg_device device, SEXP key, int length) {
  vg_tensor value = r_value(weights);
  value = vg_convert(&value, device, value.dtype == VG_F64 ? VG_F32 : value.dtype);
  value = vg_swapped(&value, 0, 1);
  value = vg_clamped_to_probabilities(&value);
  vg_check_probabilities(&value, "W");
  vg_tensor key_words = key_of(key, device);
  return vg_draw_streams(&value, &key_words, (vg_streams){length, 0, true});
}

static bool has_streams(const r_cell *cell, vg_device device, int seed, int length) {
  return cell->streams && cell->streams->device == device && cell->stream_seed == seed &&
         cell->stream_length == length;
}

// The streams last until the weights are assigned. A plan draws those of weights that may be
// trained in each run, and holds for frozen ones only while their streams last.
static vg_tensor weight_streams(SEXP weights, bool frozen, vg_device device, SEXP key, int length) {
  const vg_tensor value = r_value(weights);
  r_cell *cell = r_cell_of(weights);
  r_capture *capture = r_recording ? r_unwritten_capture(cell) : NULL;
  const int seed = INTEGER_ELT(key, 0);
  if (has_streams(cell, device, seed, length) && (!r_recording || (capture && frozen))) {
    vg_shape shape =
        vg_matrix_shape(vg_stream_words(value.shape.dim[1], length), value.shape.dim[0]);
    vg_tensor streams = vg_tensor_over(cell->streams, VG_I32, &shape);
    vg_scope_hold(streams.storage);
    if (capture) {
      r_note_constant(&streams, R_NilValue);
      capture->streams = streams.storage;
    }
    return streams;
  }
  vg_tensor streams = draw_weights(weights, device, key, length);
  vg_storage_retain(streams.storage);
  vg_storage_release(cell->streams);
  cell->streams = streams.storage;
  cell->stream_seed = seed;
  cell->stream_length = length;
  // A recording that started with these streams could have kept them.
  if (capture && frozen) capture->streams_were_missing = true;
  return streams;
}

// Each key is two integers, and the weights' second one is 0.
SEXP call_stream_product(SEXP weights, SEXP x, SEXP weight_key, SEXP input_key, SEXP length) {
  const r_placement placement = r_promote((SEXP[]){weights, x}, 2);
  const r_placement wide = {placement.device, vg_widened(placement.dtype)};
  vg_tensor input = r_operand(x, wide, "x");
  vg_shape shape = input.shape;
  shape.dim[0] = r_value(weights).shape.dim[0];
  vg_shape_admit(&shape);
  input = vg_as_matrix(&input);
  vg_check_probabilities(&input, "x");
  vg_tensor key = key_of(input_key, wide.device);
  vg_tensor streams = weight_streams(r_master_of(weights), !r_cell_of(weights)->requires_grad,
                                     wide.device, weight_key, Rf_asInteger(length));
  vg_tensor out = vg_stream_product(&streams, &input, &key, Rf_asInteger(length));
  out = vg_reshaped(&out, &shape);
  return r_finish(vg_convert(&out, placement.device, placement.dtype));
}
