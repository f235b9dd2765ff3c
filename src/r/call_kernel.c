// The entry point for users' kernels. R has read the module and checked the arguments against it.
#include <string.h>

#include "core/backend.h"
#include "core/ops.h"
#include "r/entry_points.h"
#include "r/operand.h"

// R/kernel.R makes this list. The last two have an element for each binding.
enum { NAME, ENTRY_POINT, CODE, CAPABILITIES, GROUP_SIZE, SHARED_BYTES, WRITTEN, DTYPES };

static const vg_kernel *load(SEXP module, const uint32_t *groups) {
  const double *size = REAL(VECTOR_ELT(module, GROUP_SIZE));
  const vg_kernel_source source = {CHAR(Rf_asChar(VECTOR_ELT(module, NAME))),
                                   CHAR(Rf_asChar(VECTOR_ELT(module, ENTRY_POINT))),
                                   RAW(VECTOR_ELT(module, CODE)),
                                   (size_t)XLENGTH(VECTOR_ELT(module, CODE)),
                                   LENGTH(VECTOR_ELT(module, WRITTEN)),
                                   LENGTH(VECTOR_ELT(module, CAPABILITIES)),
                                   INTEGER(VECTOR_ELT(module, CAPABILITIES)),
                                   {size[0], size[1], size[2]},
                                   Rf_asReal(VECTOR_ELT(module, SHARED_BYTES))};
  vg_backends[VG_GPU]->admit(0);
  return vg_backends[VG_GPU]->load_kernel(&source, groups);
}

static int first_occurrence(SEXP tensors, int at) {
  int first = 0;
  while (VECTOR_ELT(tensors, first) != VECTOR_ELT(tensors, at)) first++;
  return first;
}

// Only under ag_gradcheck() is a tensor not yet what the kernel takes.
static vg_tensor on_gpu(SEXP tensor, SEXP wanted_dtype) {
  vg_tensor value = r_value(tensor);
  vg_dtype dtype = strcmp(CHAR(wanted_dtype), "f16") == 0 ? VG_F16 : VG_F32;
  return vg_convert(&value, VG_GPU, value.dtype == VG_F64 ? dtype : value.dtype);
}

// A tensor that is given twice is one buffer with two bindings.
SEXP call_launch(SEXP module, SEXP groups, SEXP arguments, SEXP tensors) {
  const int count = LENGTH(tensors);
  if (count > VG_MAX_BINDINGS || count != LENGTH(VECTOR_ELT(module, WRITTEN)) ||
      (size_t)XLENGTH(arguments) > VG_ARGUMENT_WORDS * sizeof(uint32_t))
    vg_fail(VG_VALUE_ERROR, "These arguments do not fit the kernel.");
  vg_launch launch = {0};
  for (int i = 0; i < 3; i++) launch.groups[i] = (uint32_t)INTEGER_ELT(groups, i);
  if (XLENGTH(arguments) > 0) memcpy(launch.arguments, RAW(arguments), XLENGTH(arguments));
  launch.kernel = load(module, launch.groups);
  if (!launch.groups[0] || !launch.groups[1] || !launch.groups[2]) return R_NilValue;

  bool written[VG_MAX_BINDINGS] = {false};
  for (int i = 0; i < count; i++)
    written[first_occurrence(tensors, i)] |= LOGICAL_ELT(VECTOR_ELT(module, WRITTEN), i);
  vg_tensor buffers[VG_MAX_BINDINGS];
  for (int i = 0; i < count; i++) {
    if (first_occurrence(tensors, i) < i) {
      buffers[i] = buffers[first_occurrence(tensors, i)];
      continue;
    }
    buffers[i] = on_gpu(VECTOR_ELT(tensors, i), STRING_ELT(VECTOR_ELT(module, DTYPES), i));
    buffers[i] = vg_bindable(&buffers[i], written[i]);
  }
  vg_launch_kernel(&launch, buffers, written, count);
  for (int i = 0; i < count; i++) {
    if (!written[i]) continue;
    vg_tensor before = r_value(VECTOR_ELT(tensors, i));
    vg_tensor after = vg_convert(&buffers[i], vg_device_of(&before), before.dtype);
    r_assign(VECTOR_ELT(tensors, i), &after);
  }
  vg_scope_release();
  return R_NilValue;
}
