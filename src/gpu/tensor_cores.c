#include "gpu/tensor_cores.h"

#include <stdlib.h>
#include <string.h>

#include "gpu/pipeline.h"

#define OLD_SDK "vulkgrad was built with a Vulkan SDK that is too old for them"

static const char *why_none(void) {
  const char *wish = getenv("VULKGRAD_TENSOR_CORES");
  if (wish && strcmp(wish, "0") == 0) return "VULKGRAD_TENSOR_CORES is 0";
  return gpu_has_shader(GPU_SHADER_gemm_matrix_f16) ? NULL : OLD_SDK;
}

// Asking has crashed some drivers, so programs that use no halves never ask.
static void find(void) {
  gpu_traits *has = &gpu.has;
  if (has->f16.why_not && has->bf16.why_not && !gpu.driver->find_tensor_cores) return;
  if (why_none()) {
    has->f16.why_not = has->bf16.why_not = why_none();
    return;
  }
  if (gpu.driver->find_tensor_cores) gpu.driver->find_tensor_cores(has);
  if (!gpu_has_shader(GPU_SHADER_gemm_matrix_bf16)) has->bf16.why_not = OLD_SDK;
  if (!gpu_has_shader(GPU_SHADER_attention_matrix_f16)) has->f16.why_no_attention = OLD_SDK;
  if (!gpu_has_shader(GPU_SHADER_attention_matrix_bf16)) has->bf16.why_no_attention = OLD_SDK;
}

const gpu_tensor_cores *gpu_tensor_cores_for(vg_dtype half) {
  static bool are_known;
  if (!are_known) find();
  are_known = true;
  return half == VG_F16 ? &gpu.has.f16 : &gpu.has.bf16;
}

const char *gpu_why_no_tensor_core_attention(vg_dtype half) {
  const gpu_tensor_cores *cores = gpu_tensor_cores_for(half);
  return cores->why_not ? cores->why_not : cores->why_no_attention;
}
