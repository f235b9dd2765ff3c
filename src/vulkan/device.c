#include "vulkan/device.h"

#include "vulkan/capabilities.h"
#include "vulkan/tensor_cores.h"

vk_open_device vk_device;

VkResult vk_device_open(const vk_adapter *adapter) {
  vk_device.adapter = adapter;
  const char *extensions[6];
  float priority = 1;
  VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                   .queueFamilyIndex = adapter->queue_family, .queueCount = 1,
                                   .pQueuePriorities = &priority};
  VkPhysicalDeviceVulkan12Features features = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, .bufferDeviceAddress = VK_TRUE};
  VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &features,
                             .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue,
                             .ppEnabledExtensionNames = extensions};
  if (vk_adapter_has_extension(adapter, "VK_KHR_portability_subset")) {
    extensions[info.enabledExtensionCount++] = "VK_KHR_portability_subset";
  }
  vk_device.has_memory_budget =
      vk_adapter_has_extension(adapter, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  if (vk_device.has_memory_budget)
    extensions[info.enabledExtensionCount++] = VK_EXT_MEMORY_BUDGET_EXTENSION_NAME;
  vk_request_kernel_features(adapter, &info, &features);
  vk_request_tensor_cores(adapter, &info, &features, extensions);
  VkDevice created;
  VkResult result = vk.CreateDevice(adapter->handle, &info, NULL, &created);
  if (result != VK_SUCCESS) return result;
  vk_device.handle = created;
  vk_load_device_functions(vk_device.handle);
  vk.GetDeviceQueue(vk_device.handle, adapter->queue_family, 0, &vk_device.queue);
  return VK_SUCCESS;
}

void vk_device_close(void) {
  vk.DestroyDevice(vk_device.handle, NULL);
  vk_device = (vk_open_device){0};
}
