#include "core/profile.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/backend.h"
#include "core/recurrent.h"

#define MOST_INPUTS_SHOWN 2

bool vg_profiling;
static bool goes_by_shape;
static vg_profile_row *rows;

static bool has_program(const vg_node *node) {
  return node->primitive == VG_MAP || node->primitive == VG_GEMM || node->primitive == VG_CONVOLVE;
}

static const char *base_name(const vg_node *node) {
  static const char *const reductions[] = {"sum", "max", "min", "argmax"};
  if (node->primitive == VG_LAUNCH) return node->launch.kernel->name;
  if (node->primitive == VG_REDUCE) return reductions[node->reduce.kind];
  if (node->primitive == VG_MAP && node->program.step_count == 0)
    return vg_input_count(node) == 0 ? "fill" : "copy";
  return vg_primitive_names[node->primitive];
}

// As in "matmul(add, relu)".
static void write_name(char *name, size_t room, const vg_node *node) {
  size_t used = (size_t)snprintf(name, room, "%s", base_name(node));
  int steps = has_program(node) ? node->program.step_count : 0;
  for (int i = 0; i < steps && used < room; i++) {
    used += (size_t)snprintf(name + used, room - used, "%s%s%s", i == 0 ? "(" : ", ",
                             vg_op_names[node->program.step[i].op], i == steps - 1 ? ")" : "");
  }
}

// As in "3x5 <- 3x4, 4x5": the first result, and the first few inputs.
static void write_shapes(char *text, size_t room, const vg_node *node) {
  size_t used = 0;
  for (int i = -1; i < vg_min(vg_input_count(node), MOST_INPUTS_SHOWN); i++) {
    const vg_shape *shape = i < 0 ? &node->operand->shape : &vg_inputs(node)[i].shape;
    const char *before = i < 0 ? "" : i == 0 ? " <- " : ", ";
    for (int axis = 0; axis < shape->rank && used < room; axis++, before = "x")
      used +=
          (size_t)snprintf(text + used, room - used, "%s%.0f", before, (double)shape->dim[axis]);
  }
}

// The least that the kernel must read and write.
static double bytes_of(const vg_node *node) {
  if (node->primitive == VG_GATHER)
    return 2 * (double)vg_bytes(node->operand) + (double)vg_bytes(&node->operand[2]);
  double bytes = 0;
  // A launch's outputs are among its inputs.
  for (int i = node->primitive == VG_LAUNCH ? node->output_count : 0; i < node->operand_count;
       i++) {
    const vg_tensor *x = &node->operand[i];
    bytes += (double)(vg_min(vg_count(x), vg_span(x)) * vg_dtype_size(x->dtype));
  }
  return bytes;
}

static double convolution_operations(const vg_tensor *y, const vg_tensor *weight) {
  const int64_t *extent = weight->shape.dim;
  return 2 * (double)vg_count(y) * (double)(extent[0] * extent[1] * extent[2]);
}

// The gradient recomputes the scores, and a causal mask spares half of everything.
static double attention_operations(const vg_node *node) {
  vg_attention_operands x = vg_attention_operands_of(node);
  double pairs = (double)vg_count(x.log_totals) * (double)x.k->shape.dim[1];
  double key_width = (double)x.k->shape.dim[0], value_width = (double)x.v->shape.dim[0];
  double widths = x.g ? 3 * key_width + 2 * value_width : key_width + value_width;
  return (node->attention.causal ? 1 : 2) * pairs * widths;
}

static double operations_of(const vg_node *node) {
  const vg_tensor *out = node->operand, *in = vg_inputs(node);
  switch (node->primitive) {
  case VG_MAP: return (double)vg_count(out) * node->program.step_count;
  case VG_GEMM: return 2 * (double)vg_count(out) * (double)in->shape.dim[1];
  case VG_REDUCE: return (double)vg_count(in);
  case VG_CONVOLVE: return convolution_operations(out, &in[1]);
  case VG_CONVOLVE_TO_INPUT: return convolution_operations(in, &in[1]);
  case VG_CONVOLVE_TO_WEIGHT: return convolution_operations(&in[1], out);
  case VG_ATTEND:
  case VG_ATTENTION_GRADIENTS: return attention_operations(node);
  case VG_RECUR:
  case VG_RECUR_GRADIENTS:
    return 2 * (double)vg_count(vg_recurrent_of(node).fed) * (double)in->shape.dim[1];
  default: return NAN;
  }
}

static vg_profile_row *row_for(const vg_node *node) {
  vg_profile_row wanted = {.device = vg_device_of(node->operand), .next = rows};
  write_name(wanted.kernel, sizeof wanted.kernel, node);
  if (goes_by_shape) write_shapes(wanted.shapes, sizeof wanted.shapes, node);
  for (vg_profile_row *row = rows; row; row = row->next) {
    if (row->device == wanted.device && strcmp(row->kernel, wanted.kernel) == 0 &&
        strcmp(row->shapes, wanted.shapes) == 0)
      return row;
  }
  vg_profile_row *row = vg_calloc(1, sizeof *row);
  *row = wanted;
  return rows = row;
}

void vg_profile_run(const vg_node *node) {
  vg_profile_row *row = row_for(node);
  vg_backends[row->device]->run_timed(node, &row->seconds);
  row->calls++;
  row->bytes += bytes_of(node);
  row->operations += operations_of(node);
}

const vg_profile_row *vg_profile_rows(void) {
  for (const vg_profile_row *row = rows; row; row = row->next) {
    if (row->device == VG_GPU) vg_backends[VG_GPU]->settle_times(true);
  }
  return rows;
}

void vg_profile_start(bool by_shape) {
  goes_by_shape = by_shape;
  while (rows) {
    vg_profile_row *row = rows;
    if (row->device == VG_GPU) vg_backends[VG_GPU]->settle_times(false);
    rows = row->next;
    free(row);
  }
  vg_profiling = true;
}
