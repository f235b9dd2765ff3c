// The mock libcuda's devices, context, memory, stream and events. These variables make it fake:
//   MOCK_CUDA_GPUS=90,61      a GPU of each architecture, or "none"
//   MOCK_CUDA_VERSION=12040   the driver's version
//   MOCK_CUDA_INIT_ERROR=803  what cuInit() returns
//   MOCK_CUDA_MEGABYTES=64    each GPU's memory
#include "driver.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <thread>
#include <vector>

using steady = std::chrono::steady_clock;
using lock = std::unique_lock<std::mutex>;

struct CUctx_st {
  int references, device;
  std::atomic<cu_result> error;
};
struct CUevent_st {
  struct occurrence {
    std::atomic<bool> has_come;
    steady::time_point time;
  };
  bool is_timed;
  std::shared_ptr<occurrence> last;
};

namespace {

enum { NOT_INITIALIZED = 3, INVALID_DEVICE = 101, INVALID_CONTEXT = 201, PAGE = 4096 };

// Never destroyed, since the thread that runs the queue outlives exit().
struct shared_state {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<cu_result()>> queue;
  std::map<cu_address, size_t> buffers;
  size_t used = 0;
} &state = *new shared_state;

std::vector<int> architectures;
CUctx_st context;
thread_local int pushes;
char *pinned, *pinned_end;

size_t total_memory() { return size_t(setting("MOCK_CUDA_MEGABYTES", 4096)) << 20; }
bool is_device(int device) { return size_t(device) < architectures.size(); }
size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

void run_queue() {
  sigset_t all;
  sigfillset(&all);
  sigdelset(&all, SIGSEGV);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
  for (lock held(state.mutex);; state.changed.notify_all()) {
    state.changed.wait(held, [] { return !state.queue.empty(); });
    const auto &work = state.queue.front();
    held.unlock();
    if (!context.error) context.error = work();
    held.lock();
    state.queue.pop_front();
  }
}

bool is_on_device(cu_address address, size_t bytes) {
  auto buffer = state.buffers.upper_bound(address);
  return buffer-- != state.buffers.begin() && address + bytes <= buffer->first + buffer->second;
}

bool is_pinned(const void *host, size_t bytes) {
  return host >= pinned && (const char *)host + bytes <= pinned_end;
}

} // namespace

long setting(const char *name, long otherwise) {
  const char *text = getenv(name);
  return text && *text ? atol(text) : otherwise;
}

int driver_version() { return setting("MOCK_CUDA_VERSION", 13000); }
int open_architecture() { return architectures[context.device]; }
cu_result context_error() {
  return pushes && context.references ? context.error.load() : INVALID_CONTEXT;
}

void enqueue(std::function<cu_result()> work) {
  static const bool is_running = (std::thread(run_queue).detach(), true);
  lock held(state.mutex);
  state.queue.push_back(std::move(work));
  if (is_running) state.changed.notify_all();
}

void finish_queue() {
  lock held(state.mutex);
  state.changed.wait(held, [] { return state.queue.empty(); });
}

cu_result cuDriverGetVersion(int *version) { return *version = driver_version(), 0; }

cu_result cuGetErrorString(cu_result code, const char **text) {
  *text = code == CU_OUT_OF_MEMORY ? "out of memory"
          : code == 700            ? "an illegal memory access was encountered"
          : code < 1000            ? "an error of the mock"
                                   : nullptr;
  return *text ? 0 : INVALID_VALUE;
}

cu_result cuInit(unsigned flags) {
  if (flags) return INVALID_VALUE;
  if (const cu_result error = setting("MOCK_CUDA_INIT_ERROR", 0)) return error;
  architectures.clear();
  const char *list = getenv("MOCK_CUDA_GPUS");
  for (list = list ? list : "90"; atoi(list); list += strspn(list, ",")) {
    architectures.push_back(atoi(list));
    list += strcspn(list, ",");
  }
  return architectures.empty() ? CU_NO_DEVICE : 0;
}

cu_result cuDeviceGetCount(int *count) {
  return (*count = architectures.size()) ? 0 : NOT_INITIALIZED;
}

cu_result cuDeviceGet(int *device, int index) {
  return is_device(*device = index) ? 0 : INVALID_DEVICE;
}

cu_result cuDeviceGetName(char *name, int room, int device) {
  if (!is_device(device)) return INVALID_DEVICE;
  return snprintf(name, room, "Mock sm_%d", architectures[device]), 0;
}

cu_result cuDeviceGetAttribute(int *value, int which, int device) {
  if (!is_device(device)) return INVALID_DEVICE;
  const int sm = architectures[device];
  const int known[][2] = {
      {1, 1024},      {2, 1024},     {3, 1024},     {4, 64},
      {5, INT32_MAX}, {6, 65535},    {7, 65535},    {8, MOST_SHARED_BYTES},
      {18, 0},        {75, sm / 10}, {76, sm % 10}, {81, sm < 80 ? 65536 : 233472}};
  for (const auto &pair : known) {
    if (pair[0] == which) return *value = pair[1], 0;
  }
  return INVALID_VALUE;
}

cu_result cuDeviceTotalMem_v2(size_t *bytes, int device) {
  return is_device(device) ? *bytes = total_memory(), 0 : INVALID_DEVICE;
}

cu_result cuDevicePrimaryCtxRetain(cu_context *retained, int device) {
  if (!is_device(device)) return INVALID_DEVICE;
  context.device = device;
  context.references++;
  return *retained = &context, 0;
}

cu_result cuDevicePrimaryCtxRelease_v2(int device) {
  if (device != context.device || !context.references) return INVALID_CONTEXT;
  return context.references--, 0;
}

// We never nest contexts, so a second push means that a pop was left out.
cu_result cuCtxPushCurrent_v2(cu_context pushed) {
  return pushed == &context && !pushes ? pushes++, 0 : INVALID_CONTEXT;
}

cu_result cuCtxPopCurrent_v2(cu_context *popped) {
  return pushes ? pushes--, *popped = &context, 0 : INVALID_CONTEXT;
}

cu_result cuMemGetInfo_v2(size_t *unused, size_t *total) {
  NEEDS_CONTEXT;
  return *total = total_memory(), *unused = *total - state.used, 0;
}

// A buffer ends at a page that cannot be touched.
cu_result cuMemAlloc_v2(cu_address *address, size_t bytes) {
  NEEDS_CONTEXT;
  if (!bytes) return INVALID_VALUE;
  if (bytes > total_memory() - state.used) return CU_OUT_OF_MEMORY;
  const size_t pages = round_up(bytes, PAGE);
  char *start = (char *)mmap(nullptr, pages + PAGE, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return CU_OUT_OF_MEMORY;
  mprotect(start + pages, PAGE, PROT_NONE);
  *address = cu_address(start + pages - round_up(bytes, 256));
  state.used += state.buffers[*address] = bytes;
  return 0;
}

cu_result cuMemFree_v2(cu_address address) {
  finish_queue();
  NEEDS_CONTEXT;
  if (!state.buffers.count(address)) return INVALID_VALUE;
  const size_t bytes = state.buffers[address];
  munmap((void *)(address / PAGE * PAGE), round_up(bytes, PAGE) + PAGE);
  state.used -= bytes;
  return state.buffers.erase(address), 0;
}

cu_result cuMemHostAlloc(void **host, size_t bytes, unsigned) {
  NEEDS_CONTEXT;
  *host = pinned = (char *)aligned_alloc(PAGE, round_up(bytes, PAGE));
  if (!pinned) return CU_OUT_OF_MEMORY;
  return pinned_end = pinned + bytes, 0;
}

cu_result cuMemFreeHost(void *host) {
  finish_queue();
  NEEDS_CONTEXT;
  if (host != pinned) return INVALID_VALUE;
  free(pinned);
  return pinned = pinned_end = nullptr, 0;
}

cu_result cuMemcpyHtoDAsync_v2(cu_address device, const void *host, size_t bytes,
                               cu_stream stream) {
  NEEDS_CONTEXT;
  if (!stream || !is_on_device(device, bytes)) return INVALID_VALUE;
  enqueue([=] { return memcpy((void *)device, host, bytes), 0; });
  if (!is_pinned(host, bytes)) finish_queue();
  return 0;
}

cu_result cuMemcpyDtoHAsync_v2(void *host, cu_address device, size_t bytes, cu_stream stream) {
  NEEDS_CONTEXT;
  if (!stream || !is_on_device(device, bytes) || !is_pinned(host, bytes)) return INVALID_VALUE;
  return enqueue([=] { return memcpy(host, (void *)device, bytes), 0; }), 0;
}

cu_result cuStreamCreate(cu_stream *stream, unsigned) {
  NEEDS_CONTEXT;
  return *stream = new CUstream_st{}, 0;
}

cu_result cuStreamSynchronize(cu_stream) { return finish_queue(), context_error(); }
cu_result cuStreamDestroy_v2(cu_stream stream) { return delete stream, context_error(); }

cu_result cuEventCreate(cu_event *event, unsigned flags) {
  NEEDS_CONTEXT;
  return *event = new CUevent_st{!(flags & CU_DISABLE_TIMING), nullptr}, 0;
}

cu_result cuEventRecord(cu_event event, cu_stream stream) {
  NEEDS_CONTEXT;
  if (!event || !stream) return INVALID_HANDLE;
  const auto next = event->last = std::make_shared<CUevent_st::occurrence>();
  return enqueue([=] { return next->time = steady::now(), next->has_come = true, 0; }), 0;
}

// CUDA reports success for an event that was never recorded, which would hide a mistake.
cu_result cuEventQuery(cu_event event) {
  NEEDS_CONTEXT;
  if (!event || !event->last) return INVALID_HANDLE;
  return event->last->has_come ? 0 : (std::this_thread::yield(), CU_NOT_READY);
}

cu_result cuEventElapsedTime(float *milliseconds, cu_event from, cu_event to) {
  for (cu_event event : {from, to}) {
    if (const cu_result error = cuEventQuery(event)) return error;
    if (!event->is_timed) return INVALID_HANDLE;
  }
  *milliseconds =
      std::chrono::duration<float, std::milli>(to->last->time - from->last->time).count();
  return 0;
}

cu_result cuEventDestroy_v2(cu_event event) { return delete event, context_error(); }
