#include "opencl/queue.h"

#include <stdlib.h>

#include "core/poll.h"
#include "opencl/kernel.h"
#include "opencl/memory.h"

// A batch's stamps, and last the event that ends it.
typedef struct {
  cl_object at[GPU_MAX_STAMPS + 1];
  int count;
} events;

// Few drivers can record, so a replay launches each kernel again.
typedef struct {
  const gpu_command *launches;
  int count;
} recorded;

static cl_object queue;
static events batches[GPU_BATCHES];

cl_result cl_open_queue(void) {
  cl_result result = 0;
  queue = cl.CreateCommandQueue(cl.context, cl.device, CL_QUEUE_PROFILING_ENABLE, &result);
  return result;
}

static void release_events(events *e) {
  while (e->count > 0) cl.ReleaseEvent(e->at[--e->count]);
}

void cl_close_queue(void) {
  if (!queue) return;
  cl.Finish(queue);
  for (int i = 0; i < GPU_BATCHES; i++) release_events(&batches[i]);
  cl.ReleaseCommandQueue(queue);
  queue = NULL;
}

static cl_result mark(events *e) {
  const cl_result result = cl.EnqueueMarkerWithWaitList(queue, 0, NULL, &e->at[e->count]);
  e->count += !result;
  return result;
}

static cl_result copy(void *to, const void *from, size_t bytes) {
  return bytes ? cl.EnqueueSVMMemcpy(queue, false, to, from, bytes, 0, NULL, NULL) : 0;
}

static cl_result replay(const recorded *r) {
  cl_result result = 0;
  for (int i = 0; i < r->count && !result; i++) result = cl_launch(queue, &r->launches[i]);
  return result;
}

static cl_result start(const gpu_command *c, events *e) {
  switch (c->kind) {
  case GPU_LAUNCH: return cl_launch(queue, c);
  case GPU_UPLOAD:
  case GPU_WRITE:
    return copy(cl_pointer(c->copy.device.address), c->copy.host, c->copy.device.bytes);
  case GPU_DOWNLOAD:
    return copy(c->copy.host, cl_pointer(c->copy.device.address), c->copy.device.bytes);
  case GPU_REPLAY: return replay(c->recording);
  case GPU_STAMP: return mark(e);
  }
  return 0;
}

gpu_status cl_submit(int batch, const gpu_command *commands, int count) {
  events *e = &batches[batch];
  release_events(e);
  cl_result result = 0;
  for (int i = 0; i < count && !result; i++) result = start(&commands[i], e);
  if (!result && (count == 0 || commands[count - 1].kind != GPU_STAMP)) result = mark(e);
  return cl_status(result ? result : cl.Flush(queue));
}

typedef struct {
  cl_object event;
  cl_result state; // positive until the event has ended
} query;

static bool has_ended(void *data) {
  query *q = data;
  const cl_result result = cl.GetEventInfo(q->event, CL_EVENT_COMMAND_EXECUTION_STATUS,
                                           sizeof q->state, &q->state, NULL);
  if (result) q->state = result;
  return q->state <= 0;
}

// OpenCL has no wait with a time limit.
gpu_status cl_wait(int batch, double seconds) {
  query q = {batches[batch].at[batches[batch].count - 1], 0};
  vg_poll(has_ended, &q, seconds);
  return q.state > 0 ? (gpu_status){GPU_NOT_YET, q.state, "not ready"} : cl_status(q.state);
}

gpu_status cl_read_stamps(int batch, double *seconds, int count) {
  uint64_t first = 0, nanoseconds = 0;
  for (int i = 0; i < count; i++) {
    const cl_result result = cl.GetEventProfilingInfo(
        batches[batch].at[i], CL_PROFILING_COMMAND_END, sizeof nanoseconds, &nanoseconds, NULL);
    if (result) return cl_status(result);
    if (i == 0) first = nanoseconds;
    seconds[i] = 1e-9 * (double)(int64_t)(nanoseconds - first);
  }
  return GPU_SUCCESS;
}

gpu_status cl_record(const gpu_command *launches, int count, void **recording) {
  recorded *r = *recording = malloc(sizeof *r);
  if (r) *r = (recorded){launches, count};
  return cl_status(r ? 0 : CL_OUT_OF_HOST_MEMORY);
}
