#include "vulkan/tensor_cores.h"

#include "vulkan/quirks.h"

#define OLD_SDK "vulkgrad was built with a Vulkan SDK that is too old for them"

#ifdef VK_KHR_cooperative_matrix

// NULL for each that the open device has enabled.
static const char *why_no_f16, *why_no_bf16;
#ifdef VK_NV_cooperative_matrix2
static bool has_second_extension;
#endif

#define MAX_FRAGMENT_KINDS 256

static void query(const vk_adapter *adapter, void *features) {
  VkPhysicalDeviceFeatures2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = features};
  vk.GetPhysicalDeviceFeatures2(adapter->handle, &all);
}

// Every structure of features starts like a VkBaseOutStructure.
static void request(VkDeviceCreateInfo *info, const char **extensions, const char *name,
                    void *features) {
  extensions[info->enabledExtensionCount++] = name;
  ((VkBaseOutStructure *)features)->pNext = (VkBaseOutStructure *)info->pNext;
  info->pNext = features;
}

// The shaders cut fragments out of runs of eight halves, and keep several in registers.
static bool is_usable_extent(uint32_t extent) { return extent == 8 || extent == 16; }

static gpu_tensor_cores largest_fragment(const vk_adapter *adapter, VkComponentTypeKHR type) {
  VkCooperativeMatrixPropertiesKHR kinds[MAX_FRAGMENT_KINDS];
  uint32_t count = MAX_FRAGMENT_KINDS;
  for (uint32_t i = 0; i < count; i++) {
    kinds[i] = (VkCooperativeMatrixPropertiesKHR){
        .sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
  }
  if (vk.GetPhysicalDeviceCooperativeMatrixPropertiesKHR(adapter->handle, &count, kinds) < 0)
    count = 0;
  gpu_tensor_cores best = {.why_not = "the device has none for this dtype with f32 sums"};
  for (const VkCooperativeMatrixPropertiesKHR *f = kinds; f < kinds + count; f++) {
    bool fits = f->AType == type && f->BType == type && f->CType == VK_COMPONENT_TYPE_FLOAT32_KHR &&
                f->ResultType == VK_COMPONENT_TYPE_FLOAT32_KHR &&
                f->scope == VK_SCOPE_SUBGROUP_KHR && is_usable_extent(f->MSize) &&
                is_usable_extent(f->NSize) && is_usable_extent(f->KSize);
    if (fits && f->MSize * f->NSize * f->KSize > best.m * best.n * best.k) {
      best = (gpu_tensor_cores){NULL, f->MSize, f->NSize, f->KSize, .are_flexible = false};
    }
  }
  return best;
}

// The kernels run as four full subgroups of the device's usual size.
static const char *obstacle(const vk_adapter *adapter,
                            const VkPhysicalDeviceVulkan12Features *v12) {
  if (!vk_adapter_has_extension(adapter, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME)) {
    return "the driver lacks VK_KHR_cooperative_matrix";
  }
  const char *unsound = vk_why_tensor_cores_are_unsound(adapter);
  if (unsound) return unsound;
  VkPhysicalDeviceSubgroupSizeControlFeaturesEXT control = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT};
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
  if (vk_adapter_has_extension(adapter, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME))
    query(adapter, &control);
  query(adapter, &matrices);
  VkPhysicalDeviceVulkan11Features v11 = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  query(adapter, &v11);
  if (!matrices.cooperativeMatrix || !v11.storageBuffer16BitAccess || !v12->vulkanMemoryModel ||
      !v12->vulkanMemoryModelDeviceScope || !v12->shaderFloat16) {
    return "the driver does not offer the features that they need";
  }
  const int64_t threads = vg_min(256, adapter->core.limits.maxComputeWorkGroupInvocations);
  bool fits = control.computeFullSubgroups && 4L * adapter->v11.subgroupSize <= threads;
  return fits ? NULL : "the device cannot promise four full subgroups";
}

static void request_bf16(const vk_adapter *adapter, VkDeviceCreateInfo *info,
                         const char **extensions) {
#ifdef VK_KHR_shader_bfloat16
  static VkPhysicalDeviceShaderBfloat16FeaturesKHR bf16;
  bf16 = (VkPhysicalDeviceShaderBfloat16FeaturesKHR){
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR};
  if (vk_adapter_has_extension(adapter, VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME))
    query(adapter, &bf16);
  why_no_bf16 = "the driver has no bf16 matrices (VK_KHR_shader_bfloat16)";
  if (!bf16.shaderBFloat16CooperativeMatrix) return;
  why_no_bf16 = NULL;
  request(info, extensions, VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME, &bf16);
#else
  (void)adapter, (void)info, (void)extensions;
#endif
}

#ifdef VK_NV_cooperative_matrix2

// Its shader is SPIR-V 1.6, under which a driver may choose any of its subgroup sizes.
static bool offers_second_extension(const vk_adapter *adapter) {
  if (adapter->core.apiVersion < VK_API_VERSION_1_3 ||
      !vk_adapter_has_extension(adapter, VK_NV_COOPERATIVE_MATRIX_2_EXTENSION_NAME))
    return false;
  VkPhysicalDeviceCooperativeMatrix2FeaturesNV has = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_2_FEATURES_NV};
  query(adapter, &has);
  return has.cooperativeMatrixFlexibleDimensions && has.cooperativeMatrixReductions &&
         has.cooperativeMatrixConversions && has.cooperativeMatrixPerElementOperations &&
         adapter->least_subgroup_size == adapter->most_subgroup_size;
}

static bool is_flexible(const vk_adapter *adapter, VkComponentTypeKHR type, uint32_t step) {
  VkCooperativeMatrixFlexibleDimensionsPropertiesNV kinds[MAX_FRAGMENT_KINDS];
  uint32_t count = MAX_FRAGMENT_KINDS;
  for (uint32_t i = 0; i < count; i++) {
    kinds[i] = (VkCooperativeMatrixFlexibleDimensionsPropertiesNV){
        .sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_FLEXIBLE_DIMENSIONS_PROPERTIES_NV};
  }
  if (vk.GetPhysicalDeviceCooperativeMatrixFlexibleDimensionsPropertiesNV(adapter->handle, &count,
                                                                          kinds) < 0)
    count = 0;
  for (const VkCooperativeMatrixFlexibleDimensionsPropertiesNV *f = kinds; f < kinds + count; f++) {
    if (f->AType == type && f->BType == type && f->CType == VK_COMPONENT_TYPE_FLOAT32_KHR &&
        f->ResultType == VK_COMPONENT_TYPE_FLOAT32_KHR && f->scope == VK_SCOPE_SUBGROUP_KHR &&
        (f->MGranularity | f->NGranularity | f->KGranularity) < 2 * step)
      return true;
  }
  return false;
}

static void request_for_attention(const vk_adapter *adapter, VkDeviceCreateInfo *info,
                                  const char **extensions) {
  static VkPhysicalDeviceCooperativeMatrix2FeaturesNV matrices = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_2_FEATURES_NV,
      .cooperativeMatrixFlexibleDimensions = VK_TRUE, .cooperativeMatrixReductions = VK_TRUE,
      .cooperativeMatrixConversions = VK_TRUE, .cooperativeMatrixPerElementOperations = VK_TRUE};
  // Vulkan 1.3 promises this. SPIR-V 1.6 needs it for a group size that is a constant.
  static VkPhysicalDeviceMaintenance4Features group_sizes = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_FEATURES, .maintenance4 = VK_TRUE};
  has_second_extension = offers_second_extension(adapter);
  if (!has_second_extension) return;
  request(info, extensions, VK_NV_COOPERATIVE_MATRIX_2_EXTENSION_NAME, &matrices);
  group_sizes.pNext = (void *)info->pNext;
  info->pNext = &group_sizes;
}

#endif

void vk_request_tensor_cores(const vk_adapter *adapter, VkDeviceCreateInfo *info,
                             VkPhysicalDeviceVulkan12Features *features, const char **extensions) {
  static VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR,
      .cooperativeMatrix = VK_TRUE};
  static VkPhysicalDeviceSubgroupSizeControlFeaturesEXT control = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT,
      .computeFullSubgroups = VK_TRUE};
  VkPhysicalDeviceVulkan12Features v12 = {.sType = features->sType};
  query(adapter, &v12);
  why_no_f16 = why_no_bf16 = obstacle(adapter, &v12);
  if (why_no_f16) return;
  why_no_bf16 = OLD_SDK;
  features->vulkanMemoryModel = features->vulkanMemoryModelDeviceScope = features->shaderFloat16 =
      VK_TRUE;
  request(info, extensions, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME, &matrices);
  request(info, extensions, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, &control);
  request_bf16(adapter, info, extensions);
#ifdef VK_NV_cooperative_matrix2
  request_for_attention(adapter, info, extensions);
#endif
}

static gpu_tensor_cores cores_for(const vk_adapter *adapter, VkComponentTypeKHR type) {
  gpu_tensor_cores cores = largest_fragment(adapter, type);
#ifdef VK_NV_cooperative_matrix2
  cores.are_flexible =
      !cores.why_not && has_second_extension && is_flexible(adapter, type, cores.m);
#endif
  return cores;
}

void vk_find_tensor_cores(const vk_adapter *adapter, gpu_traits *traits) {
  traits->f16.why_not = why_no_f16;
  traits->bf16.why_not = why_no_bf16;
  if (!why_no_f16) traits->f16 = cores_for(adapter, VK_COMPONENT_TYPE_FLOAT16_KHR);
#ifdef VK_KHR_shader_bfloat16
  if (!why_no_bf16) traits->bf16 = cores_for(adapter, VK_COMPONENT_TYPE_BFLOAT16_KHR);
#endif
}

#else

void vk_request_tensor_cores(const vk_adapter *adapter, VkDeviceCreateInfo *info,
                             VkPhysicalDeviceVulkan12Features *features, const char **extensions) {
  (void)adapter, (void)info, (void)features, (void)extensions;
}

void vk_find_tensor_cores(const vk_adapter *adapter, gpu_traits *traits) {
  (void)adapter;
  traits->f16.why_not = traits->bf16.why_not = OLD_SDK;
}

#endif
