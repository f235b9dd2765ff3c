// What the parts of the mock libcuda, and the mock cuBLASLt, share.
#ifndef MOCK_DRIVER_H
#define MOCK_DRIVER_H

#include <functional>

extern "C" {
#include "cuda/mover.h"
#define X(name, suffix, parameters) cu_result cu##name##suffix parameters;
CU_FUNCTIONS(X)
#undef X
}

enum { INVALID_VALUE = 1, INVALID_IMAGE = 200, INVALID_HANDLE = 400, MOST_SHARED_BYTES = 49152 };

struct CUstream_st {
  cu_graph captured; // null unless it is capturing
};

// The number in an environment variable.
long setting(const char *name, long otherwise);
int driver_version();
int open_architecture();

// 0, unless this thread has no context or the context has failed.
cu_result context_error();
#define NEEDS_CONTEXT                                                                              \
  if (const cu_result error = context_error()) return error

// Another thread runs the work in order. What it returns, if not 0, is the context's lasting error.
void enqueue(std::function<cu_result()> work);
void finish_queue();
// Queues it, or adds it to what the stream captures.
cu_result start_library_work(std::function<void()> work, cu_stream stream);

#endif
