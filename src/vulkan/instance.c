#include "vulkan/instance.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static VkInstance instance;
static VkDebugUtilsMessengerEXT messenger;
static vk_adapter adapters[GPU_MAX_DEVICES];
static char messages[8192];

static VKAPI_ATTR VkBool32 VKAPI_CALL note_message(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                                                   VkDebugUtilsMessageTypeFlagsEXT type,
                                                   const VkDebugUtilsMessengerCallbackDataEXT *data,
                                                   void *user) {
  (void)severity, (void)type, (void)user;
  size_t used = strlen(messages);
  snprintf(messages + used, sizeof messages - used, "%s\n", data->pMessage);
  return VK_FALSE;
}

const char *vk_validation_messages(void) { return messages; }
bool vk_is_validating(void) { return messenger != VK_NULL_HANDLE; }

// A null device means the instance.
static bool has_extension(VkPhysicalDevice device, const char *name) {
  uint32_t count = 1024;
  VkExtensionProperties *all = calloc(count, sizeof *all);
  if (!all) return false;
  VkResult result = device ? vk.EnumerateDeviceExtensionProperties(device, NULL, &count, all)
                           : vk.EnumerateInstanceExtensionProperties(NULL, &count, all);
  bool found = false;
  for (uint32_t i = 0; result >= 0 && i < count; i++)
    found |= strcmp(all[i].extensionName, name) == 0;
  free(all);
  return found;
}

bool vk_adapter_has_extension(const vk_adapter *adapter, const char *name) {
  bool is_optional = strcmp(name, "VK_KHR_portability_subset") != 0;
  return !(adapter->is_minimal && is_optional) && has_extension(adapter->handle, name);
}

static VkResult create_instance(bool validate) {
  const char *extensions[3], *layer = "VK_LAYER_KHRONOS_validation";
  VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "vulkgrad",
                                   .apiVersion = VK_NEWEST_VERSION_USED};
  VkInstanceCreateInfo info = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                               .pApplicationInfo = &application,
                               .ppEnabledExtensionNames = extensions};
#ifdef VK_KHR_portability_enumeration
  if (has_extension(VK_NULL_HANDLE, VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME)) {
    extensions[info.enabledExtensionCount++] = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
  }
#endif
  VkValidationFeatureEnableEXT synchronization =
      VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  VkValidationFeaturesEXT checks = {VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                    .enabledValidationFeatureCount = 1,
                                    .pEnabledValidationFeatures = &synchronization};
  if (validate) {
    extensions[info.enabledExtensionCount++] = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
    extensions[info.enabledExtensionCount++] = VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME;
    info.enabledLayerCount = 1;
    info.ppEnabledLayerNames = &layer;
    info.pNext = &checks;
  }
  VkInstance created;
  VkResult result = vk.CreateInstance(&info, NULL, &created);
  if (result != VK_SUCCESS) return result;
  instance = created;
  vk_load_instance_functions(instance);
  if (!validate) return VK_SUCCESS;
  VkDebugUtilsMessengerCreateInfoEXT listener = {
      VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                         VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT |
                     VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
      .pfnUserCallback = note_message};
  return vk.CreateDebugUtilsMessengerEXT(instance, &listener, NULL, &messenger);
}

static void add_largest_heap(vk_adapter *adapter, bool is_local) {
  VkDeviceSize largest = 0;
  for (uint32_t i = 0; i < adapter->memory.memoryHeapCount; i++) {
    const VkMemoryHeap heap = adapter->memory.memoryHeaps[i];
    const bool has_flag = heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT;
    if (has_flag != is_local || heap.size <= largest) continue;
    largest = heap.size;
    adapter->heaps[adapter->heap_count] = i;
  }
  adapter->heap_count += largest > 0;
  adapter->heap_bytes += largest;
}

// An integrated GPU may call as little as 256 MiB its own, and reaches the host's about as fast.
static void find_heaps(vk_adapter *adapter) {
  vk.GetPhysicalDeviceMemoryProperties(adapter->handle, &adapter->memory);
  add_largest_heap(adapter, true);
  if (adapter->core.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU)
    add_largest_heap(adapter, false);
}

static bool find_queue(vk_adapter *adapter) {
  VkQueueFamilyProperties families[32];
  uint32_t count = 32;
  vk.GetPhysicalDeviceQueueFamilyProperties(adapter->handle, &count, families);
  for (uint32_t i = 0; i < count; i++) {
    if (!(families[i].queueFlags & VK_QUEUE_COMPUTE_BIT)) continue;
    adapter->queue_family = i;
    adapter->timestamp_bits = families[i].timestampValidBits;
    return true;
  }
  return false;
}

static void drop_options(vk_adapter *adapter) {
  adapter->v11.subgroupSupportedOperations = VK_SUBGROUP_FEATURE_BASIC_BIT;
  adapter->v12.shaderSignedZeroInfNanPreserveFloat32 = VK_FALSE;
  adapter->is_minimal = true;
}

// Each allocation is one buffer, and a buffer's own limit may be the lower one.
static void heed_buffer_limit(vk_adapter *adapter) {
#ifdef VK_KHR_maintenance4
  if (!has_extension(adapter->handle, VK_KHR_MAINTENANCE_4_EXTENSION_NAME)) return;
  VkPhysicalDeviceMaintenance4PropertiesKHR buffers = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES_KHR};
  VkPhysicalDeviceProperties2 properties = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                            .pNext = &buffers};
  vk.GetPhysicalDeviceProperties2(adapter->handle, &properties);
  if (buffers.maxBufferSize > 0 && buffers.maxBufferSize < adapter->v11.maxMemoryAllocationSize)
    adapter->v11.maxMemoryAllocationSize = buffers.maxBufferSize;
#else
  (void)adapter;
#endif
}

// Returns why the device is unusable, or NULL.
static const char *inspect(vk_adapter *adapter) {
  vk.GetPhysicalDeviceProperties(adapter->handle, &adapter->core);
  find_heaps(adapter);
  if (adapter->core.apiVersion < VK_API_VERSION_1_2)
    return "its driver is older than Vulkan 1.2. Update it";
  adapter->v12.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES;
  adapter->v11.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES;
  adapter->v11.pNext = &adapter->v12;
  VkPhysicalDeviceProperties2 properties = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                            .pNext = &adapter->v11};
  VkPhysicalDeviceSubgroupSizeControlPropertiesEXT sizes = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT};
  if (has_extension(adapter->handle, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME))
    adapter->v12.pNext = &sizes;
  vk.GetPhysicalDeviceProperties2(adapter->handle, &properties);
  adapter->v12.pNext = NULL;
  adapter->least_subgroup_size = sizes.minSubgroupSize;
  adapter->most_subgroup_size = sizes.maxSubgroupSize;
  heed_buffer_limit(adapter);
  VkPhysicalDeviceVulkan12Features v12 = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceFeatures2 features = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                        .pNext = &v12};
  vk.GetPhysicalDeviceFeatures2(adapter->handle, &features);
  if (!v12.bufferDeviceAddress) return "it lacks buffer device addresses. Update its driver";
  return find_queue(adapter) ? NULL : "it has no compute queue";
}

static int list_adapters(gpu_listing *listings) {
  VkPhysicalDevice handles[GPU_MAX_DEVICES];
  uint32_t count = GPU_MAX_DEVICES;
  if (vk.EnumeratePhysicalDevices(instance, &count, handles) < 0) count = 0;
  for (uint32_t i = 0; i < count; i++) {
    vk_adapter *adapter = &adapters[i];
    gpu_listing *listing = &listings[i];
    *adapter = (vk_adapter){.handle = handles[i]};
    listing->unusable = inspect(adapter);
    if (vg_is_switched_on("VULKGRAD_MINIMAL_DEVICE")) drop_options(adapter);
    uint32_t type = adapter->core.deviceType, version = adapter->core.apiVersion;
    // The types are numbered alike.
    listing->type = type <= VK_PHYSICAL_DEVICE_TYPE_CPU ? (gpu_type)type : GPU_OTHER;
    listing->memory = (double)adapter->heap_bytes;
    snprintf(listing->name, sizeof listing->name, "%.255s", adapter->core.deviceName);
    snprintf(listing->driver, sizeof listing->driver, "%.255s %.255s", adapter->v12.driverName,
             adapter->v12.driverInfo);
    snprintf(listing->api_version, sizeof listing->api_version, "%u.%u.%u", version >> 22 & 127,
             version >> 12 & 1023, version & 4095);
  }
  return (int)count;
}

static const char *const no_driver =
    "no Vulkan driver was found. Install your GPU's driver (Debian, Ubuntu: `mesa-vulkan-drivers` "
    "or `nvidia-driver`; macOS: MoltenVK)";

static const char *open_instance(void) {
  if (!vk_load_global_functions()) {
    return "the Vulkan loader was not found. Install it (Debian, Ubuntu: `apt install libvulkan1`; "
           "elsewhere it comes with the GPU's driver or the Vulkan SDK)";
  }
  if (!vk.EnumerateInstanceVersion) return "the Vulkan loader is too old. Update it";
  VkResult result = create_instance(vg_is_switched_on("VULKGRAD_VALIDATE"));
  if (result == VK_ERROR_LAYER_NOT_PRESENT) {
    return "VULKGRAD_VALIDATE is set, but the Khronos validation layer is not installed";
  }
  return result == VK_SUCCESS ? NULL : no_driver;
}

const char *vk_list(gpu_listing *listings, int *count) {
  const char *problem = instance ? NULL : open_instance();
  if (problem) return problem;
  *count = list_adapters(listings);
  return *count > 0 ? NULL : no_driver;
}

const vk_adapter *vk_adapter_at(int index) { return &adapters[index]; }

void vk_instance_close(void) {
  if (messenger) vk.DestroyDebugUtilsMessengerEXT(instance, messenger, NULL);
  if (instance) vk.DestroyInstance(instance, NULL);
  messenger = VK_NULL_HANDLE;
  instance = VK_NULL_HANDLE;
}
