// Vulkan's functions, looked up at run time so that the package loads where there is no loader.
#ifndef VG_VULKAN_API_H
#define VG_VULKAN_API_H

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include "gpu/driver.h"

// clang-format off
#define VK_GLOBAL_FUNCTIONS(X) \
  X(CreateInstance) X(EnumerateInstanceExtensionProperties) X(EnumerateInstanceVersion)

#ifdef VK_KHR_cooperative_matrix
#define VK_MATRIX_FUNCTIONS(X) X(GetPhysicalDeviceCooperativeMatrixPropertiesKHR)
#else
#define VK_MATRIX_FUNCTIONS(X)
#endif

#ifdef VK_NV_cooperative_matrix2
#define VK_MATRIX_2_FUNCTIONS(X) X(GetPhysicalDeviceCooperativeMatrixFlexibleDimensionsPropertiesNV)
#define VK_NEWEST_VERSION_USED VK_API_VERSION_1_3
#else
#define VK_MATRIX_2_FUNCTIONS(X)
#define VK_NEWEST_VERSION_USED VK_API_VERSION_1_2
#endif

#define VK_INSTANCE_FUNCTIONS(X) VK_MATRIX_FUNCTIONS(X) VK_MATRIX_2_FUNCTIONS(X) \
  X(CreateDebugUtilsMessengerEXT) X(CreateDevice) X(DestroyDebugUtilsMessengerEXT) \
  X(DestroyInstance) X(EnumerateDeviceExtensionProperties) X(EnumeratePhysicalDevices) \
  X(GetDeviceProcAddr) X(GetPhysicalDeviceFeatures2) X(GetPhysicalDeviceMemoryProperties) \
  X(GetPhysicalDeviceMemoryProperties2) X(GetPhysicalDeviceProperties) \
  X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceQueueFamilyProperties)

#define VK_DEVICE_FUNCTIONS(X) \
  X(AllocateCommandBuffers) X(AllocateMemory) X(BeginCommandBuffer) X(BindBufferMemory) \
  X(CmdBindPipeline) X(CmdCopyBuffer) X(CmdDispatch) X(CmdExecuteCommands) X(CmdPipelineBarrier) \
  X(CmdPushConstants) X(CmdResetQueryPool) X(CmdWriteTimestamp) \
  X(CreateBuffer) X(CreateCommandPool) X(CreateComputePipelines) X(CreateFence) \
  X(CreatePipelineCache) X(CreatePipelineLayout) X(CreateQueryPool) X(CreateShaderModule) \
  X(DestroyBuffer) X(DestroyCommandPool) X(DestroyDevice) X(DestroyFence) X(DestroyPipeline) \
  X(DestroyPipelineCache) X(DestroyPipelineLayout) X(DestroyQueryPool) X(DestroyShaderModule) \
  X(DeviceWaitIdle) X(EndCommandBuffer) X(FreeCommandBuffers) X(FreeMemory) \
  X(GetBufferDeviceAddress) X(GetBufferMemoryRequirements) X(GetDeviceQueue) X(GetFenceStatus) \
  X(GetPipelineCacheData) X(GetQueryPoolResults) X(MapMemory) X(QueueSubmit) X(ResetFences) \
  X(WaitForFences) X(AllocateDescriptorSets) X(CmdBindDescriptorSets) X(CreateDescriptorPool) \
  X(CreateDescriptorSetLayout) X(DestroyDescriptorPool) X(DestroyDescriptorSetLayout) \
  X(UpdateDescriptorSets)
// clang-format on

typedef struct {
#define X(name) PFN_vk##name name;
  VK_GLOBAL_FUNCTIONS(X) VK_INSTANCE_FUNCTIONS(X) VK_DEVICE_FUNCTIONS(X)
#undef X
} vk_functions;

extern vk_functions vk;

// False if the system has no loader.
bool vk_load_global_functions(void);
void vk_load_instance_functions(VkInstance instance);
void vk_load_device_functions(VkDevice device);

gpu_status vk_status(VkResult result);

#endif
