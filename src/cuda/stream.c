#include "cuda/stream.h"

#include "core/poll.h"
#include "cuda/cublas.h"
#include "cuda/mover.h"

static cu_stream stream;
static cu_event ends[GPU_BATCHES];
static cu_event stamps[GPU_BATCHES][GPU_MAX_STAMPS]; // each made when it is first used

cu_result cu_open_stream(void) {
  cu_result result = cu.StreamCreate(&stream, CU_NON_BLOCKING);
  for (int i = 0; i < GPU_BATCHES && !result; i++) {
    result = cu.EventCreate(&ends[i], CU_DISABLE_TIMING);
  }
  return result ? result : cu_open_mover();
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
  cu_close_mover();
  destroy_events(ends, GPU_BATCHES);
  for (int i = 0; i < GPU_BATCHES; i++) destroy_events(stamps[i], GPU_MAX_STAMPS);
  cu.StreamDestroy(stream);
  stream = NULL;
}

static cu_result launch(const gpu_command *command) {
  if (cu_is_library_product(command)) return cu_start_product(command, stream);
  cu_parameters parameters;
  const cu_launch l = cu_launch_of(command, &parameters);
  if (cu_has_no_groups(&l)) return 0;
  return cu.LaunchKernel(l.function, l.groups[0], l.groups[1], l.groups[2], l.group_size[0],
                         l.group_size[1], l.group_size[2], 0, stream, l.parameters, NULL);
}

static cu_result stamp(cu_event *event) {
  const cu_result result = *event ? 0 : cu.EventCreate(event, 0);
  return result ? result : cu.EventRecord(*event, stream);
}

static cu_result start(const gpu_command *c, cu_event **next_stamp) {
  if (cu_can_move(c)) return cu_gather_move(c, stream);
  const cu_result result = cu_start_moves(stream);
  if (result) return result;
  switch (c->kind) {
  case GPU_LAUNCH: return launch(c);
  case GPU_WRITE:
  case GPU_UPLOAD:
    return cu.MemcpyHtoDAsync(c->copy.device.address, c->copy.host, c->copy.device.bytes, stream);
  case GPU_DOWNLOAD:
    return cu.MemcpyDtoHAsync(c->copy.host, c->copy.device.address, c->copy.device.bytes, stream);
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
  if (!result) result = cu_start_moves(stream);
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
