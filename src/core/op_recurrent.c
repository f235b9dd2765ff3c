#include "core/ops.h"
#include "core/recurrent.h"

#define MAX_OPERANDS 8

vg_recurrent vg_recurrent_of(const vg_node *node) {
  const vg_tensor *out = node->operand, *in = vg_inputs(node);
  const bool is_backward = node->primitive == VG_RECUR_GRADIENTS, has_all = node->output_count == 3;
  const vg_tensor *fed = is_backward ? out : in + 1;
  return (vg_recurrent){
      is_backward,
      node->setting[VG_REVERSED] != 0,
      (int64_t)node->setting[VG_GATES],
      in->shape.dim[1],
      fed->shape.dim[1],
      fed->shape.dim[2],
      .weight = in,
      .lengths = node->setting[VG_HAS_LENGTHS] != 0 ? out + node->operand_count - 1 : NULL,
      .sequence = is_backward ? in + 1 : out,
      .fed = fed,
      .start = is_backward ? out + 1 : in + 2,
      .trace = is_backward ? in + 2
               : has_all   ? out + 1
                           : NULL,
      .bias = is_backward ? NULL : in + 3,
      .other = has_all ? out + 2 : NULL};
}

static void require(bool holds) {
  if (!holds) vg_fail(VG_SHAPE_ERROR, "The shapes of a recurrent layer's fields do not agree.");
}

static vg_shape cube(int64_t rows, int64_t columns, int64_t planes) {
  return (vg_shape){3, {rows, columns, planes, 1, 1, 1}};
}

// `counts` has the elements that each float input must have. The lengths may follow those inputs.
static int run(vg_primitive primitive, const vg_request *request, const int64_t *counts, int floats,
               const vg_shape *shapes, int result_count, vg_tensor *results) {
  const vg_tensor *in = request->input;
  const bool has_lengths = request->input_count > floats;
  if (in->dtype != vg_widened(in->dtype)) vg_fail(VG_TYPE_ERROR, "A recurrence takes no halves.");
  require(counts[1] > 0 && counts[2] > 0);
  vg_tensor operand[MAX_OPERANDS];
  for (int i = 0; i < floats + has_lengths; i++) {
    require(vg_count(&in[i]) == counts[i] && (in[i].dtype == VG_I32) == (i == floats));
    operand[result_count + i] = vg_dense(&in[i]);
  }
  for (int i = 0; i < result_count; i++)
    operand[i] = vg_tensor_new(vg_device_of(in), in->dtype, &shapes[i]);
  vg_run(&(vg_node){primitive, result_count, result_count + floats + has_lengths, operand,
                    .setting = {request->setting[0], request->setting[1], has_lengths}});
  for (int i = 0; i < result_count; i++) results[i] = operand[i];
  return result_count;
}

static int64_t gates_of(const vg_request *request) {
  const double gates = request->setting[VG_GATES];
  require(gates == VG_GRU_GATES || gates == VG_LSTM_GATES);
  return (int64_t)gates;
}

int vg_op_recurrent(const vg_request *request, vg_tensor *results) {
  require(request->input_count >= 4);
  const int64_t gates = gates_of(request), units = request->input->shape.dim[1];
  const int64_t steps = request->input[1].shape.dim[1], samples = request->input[1].shape.dim[2];
  const int64_t rows = gates * units, parts = vg_state_parts(gates);
  const int64_t counts[] = {rows * units, rows * steps * samples, units * samples * parts, rows,
                            samples};
  const vg_shape shapes[] = {vg_matrix_shape(units, (steps + parts) * samples),
                             cube(VG_TRACE_PLANES * units, steps, samples),
                             cube(units, steps, samples)};
  return run(VG_RECUR, request, counts, 4, shapes, request->setting[2] != 0 ? 3 : 1, results);
}

int vg_op_recurrent_gradients(const vg_request *request, vg_tensor *results) {
  require(request->input_count >= 3);
  const int64_t gates = gates_of(request), units = request->input->shape.dim[1];
  const int64_t steps = request->input[2].shape.dim[1], samples = request->input[2].shape.dim[2];
  const int64_t rows = gates * units, parts = vg_state_parts(gates);
  const int64_t counts[] = {rows * units, units * (steps + parts) * samples,
                            VG_TRACE_PLANES * units * steps * samples, samples};
  const vg_shape shapes[] = {cube(rows, steps, samples), cube(units, samples, parts),
                             cube(rows, steps, samples)};
  return run(VG_RECUR_GRADIENTS, request, counts, 3, shapes, gates == VG_GRU_GATES ? 3 : 2,
             results);
}
