// Stands in for the Vulkan loader, REAL_LOADER, and makes its devices pass for others.
//   MOCK_VENDOR, MOCK_DRIVER, MOCK_VERSION   vendorID, driverID and driverVersion
//   MOCK_LEAST_SUBGROUP, MOCK_MIXED_DOT      what tells one generation of GPUs from another
//   MOCK_SMALL_HEAP   the VkPhysicalDeviceType of a device with 64 MiB, beside 512 MiB of the
//   host's MOCK_LOG          a file that gets a line, a name and a number, for each call of
//   interest
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#define SMALL_HEAP_BYTES ((VkDeviceSize)64 << 20)

#ifdef VK_KHR_cooperative_matrix
#define MATRIX_FUNCTIONS(X) X(GetPhysicalDeviceCooperativeMatrixPropertiesKHR)
#else
#define MATRIX_FUNCTIONS(X)
#endif

// clang-format off
#define FUNCTIONS(X) MATRIX_FUNCTIONS(X) \
  X(AllocateMemory) X(CreateComputePipelines) X(CreatePipelineCache) X(CreateQueryPool) \
  X(CreateShaderModule) X(GetBufferMemoryRequirements) X(GetDeviceProcAddr) \
  X(GetPhysicalDeviceMemoryProperties) X(GetPhysicalDeviceProperties) \
  X(GetPhysicalDeviceProperties2)
// clang-format on

static struct {
#define X(name) PFN_vk##name name;
  FUNCTIONS(X)
#undef X
} real;

static void note(const char *name, unsigned number) {
  FILE *log = getenv("MOCK_LOG") ? fopen(getenv("MOCK_LOG"), "a") : NULL;
  if (!log) return;
  fprintf(log, "%s %u\n", name, number);
  fclose(log);
}

static uint32_t setting(const char *name, uint32_t otherwise) {
  return getenv(name) ? (uint32_t)strtoul(getenv(name), NULL, 0) : otherwise;
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties *core) {
  real.GetPhysicalDeviceProperties(device, core);
  core->vendorID = setting("MOCK_VENDOR", core->vendorID);
  core->driverVersion = setting("MOCK_VERSION", core->driverVersion);
  core->deviceType = setting("MOCK_SMALL_HEAP", core->deviceType);
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice device,
                                         VkPhysicalDeviceProperties2 *all) {
  real.GetPhysicalDeviceProperties2(device, all);
  GetPhysicalDeviceProperties(device, &all->properties);
  for (VkBaseOutStructure *part = all->pNext; part; part = part->pNext) {
    if (part->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES) {
      VkPhysicalDeviceVulkan12Properties *v12 = (void *)part;
      v12->driverID = setting("MOCK_DRIVER", v12->driverID);
    } else if (part->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES) {
      VkPhysicalDeviceSubgroupSizeControlProperties *sizes = (void *)part;
      sizes->minSubgroupSize = setting("MOCK_LEAST_SUBGROUP", sizes->minSubgroupSize);
    } else if (part->sType ==
               VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES) {
      VkPhysicalDeviceShaderIntegerDotProductProperties *dot = (void *)part;
      dot->integerDotProduct4x8BitPackedMixedSignednessAccelerated = setting("MOCK_MIXED_DOT", 0);
    }
  }
}

static void GetPhysicalDeviceMemoryProperties(VkPhysicalDevice device,
                                              VkPhysicalDeviceMemoryProperties *memory) {
  real.GetPhysicalDeviceMemoryProperties(device, memory);
  if (!getenv("MOCK_SMALL_HEAP")) return;
  *memory = (VkPhysicalDeviceMemoryProperties){
      2,
      {{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0},
       {VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, 1}},
      2,
      {{SMALL_HEAP_BYTES, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}, {8 * SMALL_HEAP_BYTES, 0}}};
}

static void GetBufferMemoryRequirements(VkDevice device, VkBuffer buffer,
                                        VkMemoryRequirements *needs) {
  real.GetBufferMemoryRequirements(device, buffer, needs);
  if (getenv("MOCK_SMALL_HEAP")) needs->memoryTypeBits = 3;
}

// Lavapipe has one type of memory. What is freed does not return to the small heap.
static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                               const VkAllocationCallbacks *host, VkDeviceMemory *memory) {
  static VkDeviceSize used;
  if (!getenv("MOCK_SMALL_HEAP")) return real.AllocateMemory(device, info, host, memory);
  if (info->memoryTypeIndex == 0) {
    note("local_mebibytes_asked", (unsigned)(info->allocationSize >> 20));
    if (used + info->allocationSize > SMALL_HEAP_BYTES) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    used += info->allocationSize;
  }
  VkMemoryAllocateInfo changed = *info;
  changed.memoryTypeIndex = 0;
  return real.AllocateMemory(device, &changed, host, memory);
}

static VkResult CreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *info,
                                   const VkAllocationCallbacks *host, VkShaderModule *module) {
  enum { HEADER_WORDS = 5, OP_DECORATE = 71, NO_CONTRACTION = 42 };
  unsigned count = 0;
  const uint32_t *end = info->pCode + info->codeSize / 4;
  for (const uint32_t *at = info->pCode + HEADER_WORDS; at < end; at += *at >> 16)
    count += (*at & 0xffff) == OP_DECORATE && at[2] == NO_CONTRACTION;
  note("no_contraction", count);
  return real.CreateShaderModule(device, info, host, module);
}

// It takes long enough that compilations which may overlap do.
static VkResult CreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                       const VkComputePipelineCreateInfo *infos,
                                       const VkAllocationCallbacks *host, VkPipeline *pipelines) {
  static atomic_uint under_way;
  note("compiling_at_once", ++under_way);
  usleep(50000);
  const VkResult result = real.CreateComputePipelines(device, cache, count, infos, host, pipelines);
  under_way--;
  return result;
}

static VkResult CreatePipelineCache(VkDevice device, const VkPipelineCacheCreateInfo *info,
                                    const VkAllocationCallbacks *host, VkPipelineCache *cache) {
  note("pipeline_caches", 1);
  return real.CreatePipelineCache(device, info, host, cache);
}

static VkResult CreateQueryPool(VkDevice device, const VkQueryPoolCreateInfo *info,
                                const VkAllocationCallbacks *host, VkQueryPool *pool) {
  note("timestamps", info->queryCount);
  return real.CreateQueryPool(device, info, host, pool);
}

#ifdef VK_KHR_cooperative_matrix
static VkResult
GetPhysicalDeviceCooperativeMatrixPropertiesKHR(VkPhysicalDevice device, uint32_t *count,
                                                VkCooperativeMatrixPropertiesKHR *kinds) {
  note("matrix_queries", 1);
  return real.GetPhysicalDeviceCooperativeMatrixPropertiesKHR(device, count, kinds);
}
#endif

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name);

static PFN_vkVoidFunction wrapped(const char *name, PFN_vkVoidFunction function) {
#define X(ours)                                                                                    \
  if (function && strcmp(name, "vk" #ours) == 0) {                                                 \
    real.ours = (PFN_vk##ours)function;                                                            \
    return (PFN_vkVoidFunction)ours;                                                               \
  }
  FUNCTIONS(X)
#undef X
  return function;
}

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name) {
  return wrapped(name, real.GetDeviceProcAddr(device, name));
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name) {
  static PFN_vkGetInstanceProcAddr look_up;
  if (!look_up) look_up = dlsym(dlopen(REAL_LOADER, RTLD_NOW | RTLD_DEEPBIND), __func__);
  return wrapped(name, look_up(instance, name));
}
