#include "cuda/stream.h"

#include <string.h>

#include "core/poll.h"
#include "cuda/kernel.h"

#define WRITER_BYTES 1024

// Each thread stores one word of the kernel's own parameters. So a write between two kernels is a
// third, and needs no copy engine.
static const char writer_ptx[] =
    ".version 6.0\n"
    ".target sm_50\n"
    ".address_size 64\n"
    ".visible .entry vg_write(.param .u64 destination, .param .align 4 .b8 words[1024]) {\n"
    "  .reg .b32 %thread, %word;\n"
    "  .reg .b64 %offset, %from, %to;\n"
    "  mov.u32 %thread, %tid.x;\n"
    "  mul.wide.u32 %offset, %thread, 4;\n"
    "  mov.b64 %from, words;\n"
    "  add.s64 %from, %from, %offset;\n"
    "  ld.param.u32 %word, [%from];\n"
    "  ld.param.u64 %to, [destination];\n"
    "  cvta.to.global.u64 %to, %to;\n"
    "  add.s64 %to, %to, %offset;\n"
    "  st.global.u32 [%to], %word;\n"
    "  ret;\n"
    "}\n";

static cu_stream stream;
static cu_kernel writer;
static cu_event ends[GPU_BATCHES];
static cu_event stamps[GPU_BATCHES][GPU_MAX_STAMPS]; // each made when it is first used

cu_result cu_open_stream(void) {
  cu_result result = cu.StreamCreate(&stream, CU_NON_BLOCKING);
  for (int i = 0; i < GPU_BATCHES && !result; i++) {
    result = cu.EventCreate(&ends[i], CU_DISABLE_TIMING);
  }
  if (!result) result = cu_load_kernel(writer_ptx, "vg_write", &writer);
  // Without the driver's compiler of PTX, writes are plain copies.
  return result == CU_JIT_COMPILER_NOT_FOUND || result == CU_JIT_COMPILATION_DISABLED ? 0 : result;
}

static void destroy_events(cu_event *events, int count) {
  for (int i = 0; i < count; i++) {
    if (events[i]) cu.EventDestroy(events[i]);
    events[i] = NULL;
  }
}

void cu_close_stream(void) {
  if (!stream) return;
  cu.StreamSynchronize(stream);
  cu_unload_kernel(&writer);
  destroy_events(ends, GPU_BATCHES);
  for (int i = 0; i < GPU_BATCHES; i++) destroy_events(stamps[i], GPU_MAX_STAMPS);
  cu.StreamDestroy(stream);
  stream = NULL;
}

static cu_result launch(const gpu_command *command) {
  cu_parameters parameters;
  const cu_launch l = cu_launch_of(command, &parameters);
  if (cu_has_no_groups(&l)) return 0;
  return cu.LaunchKernel(l.function, l.groups[0], l.groups[1], l.groups[2], l.group_size[0],
                         l.group_size[1], l.group_size[2], 0, stream, l.parameters, NULL);
}

static cu_result upload(gpu_range device, const char *host) {
  return cu.MemcpyHtoDAsync(device.address, host, device.bytes, stream);
}

static cu_result write_words(gpu_range device, const char *host) {
  if (!writer.function) return upload(device, host);
  cu_result result = 0;
  for (uint64_t done = 0; done < device.bytes && !result; done += WRITER_BYTES) {
    const size_t bytes = vg_min(WRITER_BYTES, (int64_t)(device.bytes - done));
    cu_address destination = device.address + done;
    uint32_t words[WRITER_BYTES / 4] = {0};
    memcpy(words, host + done, bytes);
    void *parameters[] = {&destination, words};
    result =
        cu.LaunchKernel(writer.function, 1, 1, 1, bytes / 4, 1, 1, 0, stream, parameters, NULL);
  }
  return result;
}

static cu_result stamp(cu_event *event) {
  const cu_result result = *event ? 0 : cu.EventCreate(event, 0);
  return result ? result : cu.EventRecord(*event, stream);
}

static cu_result start(const gpu_command *c, cu_event **next_stamp) {
  switch (c->kind) {
  case GPU_LAUNCH: return launch(c);
  case GPU_UPLOAD: return upload(c->copy.device, c->copy.host);
  case GPU_DOWNLOAD:
    return cu.MemcpyDtoHAsync(c->copy.host, c->copy.device.address, c->copy.device.bytes, stream);
  case GPU_WRITE: return write_words(c->copy.device, c->copy.host);
  case GPU_REPLAY: return cu.GraphLaunch(c->recording, stream);
  case GPU_STAMP: return stamp((*next_stamp)++);
  }
  return 0;
}

gpu_status cu_submit(int batch, const gpu_command *commands, int count) {
  cu_result result = cu_enter();
  if (result) return cu_status(result);
  cu_event *next_stamp = stamps[batch];
  for (int i = 0; i < count && !result; i++) result = start(&commands[i], &next_stamp);
  if (!result) result = cu.EventRecord(ends[batch], stream);
  // Windows and WSL2 hold commands back until something asks after them.
  if (!result) cu.EventQuery(ends[batch]);
  return cu_leave(result);
}

typedef struct {
  cu_event event;
  cu_result result;
} query;

static bool has_answer(void *data) {
  query *q = data;
  q->result = cu.EventQuery(q->event);
  return q->result != CU_NOT_READY;
}

// CUDA has no wait with a time limit.
gpu_status cu_wait(int batch, double seconds) {
  query q = {ends[batch], cu_enter()};
  if (q.result) return cu_status(q.result);
  vg_poll(has_answer, &q, seconds);
  return cu_leave(q.result);
}

gpu_status cu_read_stamps(int batch, double *seconds, int count) {
  cu_result result = cu_enter();
  if (result) return cu_status(result);
  for (int i = 0; i < count && !result; i++) {
    float milliseconds = 0;
    if (i) result = cu.EventElapsedTime(&milliseconds, stamps[batch][0], stamps[batch][i]);
    seconds[i] = 1e-3 * milliseconds;
  }
  return cu_leave(result);
}
