#include "gpu/tensor_cores.h"

#include "gpu/pipeline.h"

#define OLD_SDK "vulkgrad was built with a Vulkan SDK that is too old for them"

static const char *why_none(void) {
  if (vg_is_set_to("VULKGRAD_TENSOR_CORES", "0")) return "VULKGRAD_TENSOR_CORES is 0";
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
  const bool is_plain = vg_is_set_to("VULKGRAD_TENSOR_CORES", "khr");
  const bool allows_flexible = gpu.driver->language != GPU_SPIRV || !is_plain;
  has->f16.has_warpgroups &= !is_plain;
  has->bf16.has_warpgroups &= !is_plain;
  has->f16.are_flexible &= allows_flexible && gpu_has_shader(GPU_SHADER_attention_matrix_f16);
  has->bf16.are_flexible &= allows_flexible && gpu_has_shader(GPU_SHADER_attention_matrix_bf16);
}

const gpu_tensor_cores *gpu_tensor_cores_for(vg_dtype half) {
  static bool are_known;
  if (!are_known) find();
  are_known = true;
  return half == VG_F16 ? &gpu.has.f16 : &gpu.has.bf16;
}

const char *gpu_why_no_tensor_core_attention(vg_dtype half) {
  const gpu_tensor_cores *cores = gpu_tensor_cores_for(half);
  if (cores->why_not || cores->are_flexible) return cores->why_not;
  const uint32_t shader =
      half == VG_F16 ? GPU_SHADER_attention_khr_matrix_f16 : GPU_SHADER_attention_khr_matrix_bf16;
  if (gpu.driver->language != GPU_SPIRV || !gpu_has_shader(shader)) return OLD_SDK;
  const uint32_t threads_per_row = gpu.has.subgroup_size / cores->m;
  return threads_per_row >= 1 && threads_per_row <= 4
             ? NULL
             : "the device's subgroups do not suit its fragments";
}
