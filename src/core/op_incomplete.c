// The incomplete gamma and beta functions.
#include "core/ops.h"

int vg_op_log_tail(const vg_request *request, vg_tensor *results) {
  const vg_tensor *input = request->input;
  const int count = request->input_count;
  if (count != 2 && count != 3) vg_fail(VG_VALUE_ERROR, "`log_tail` takes two or three operands.");
  if (vg_device_of(input) != VG_CPU) {
    vg_fail(VG_DEVICE_ERROR,
            "The gamma, chi-squared, beta, t, F, Poisson and binomial distribution functions run "
            "only on the CPU. Move their tensors with ag_to_device().");
  }
  vg_shape shape = input->shape;
  for (int i = 1; i < count; i++) {
    if (!vg_shape_broadcast(&shape, &input[i].shape))
      vg_fail(VG_SHAPE_ERROR, "A distribution's operands do not broadcast.");
  }
  vg_tensor operand[4] = {vg_tensor_new(VG_CPU, VG_F64, &shape)};
  for (int i = 0; i < count; i++)
    operand[1 + i] = vg_map(&(vg_program){0}, &input[i], 1, VG_CPU, VG_F64, &shape);
  vg_node node = {VG_LOG_TAIL, 1, 1 + count, operand, .setting = {0}};
  for (int i = 0; i < VG_SETTINGS; i++) node.setting[i] = request->setting[i];
  vg_run(&node);
  results[0] = vg_convert(operand, VG_CPU, input->dtype);
  return 1;
}
