// What the two halves of the mock libcuda share.
#ifndef MOCK_DRIVER_H
#define MOCK_DRIVER_H

#include <functional>

extern "C" {
#include "cuda/api.h"
#define X(name, suffix, parameters) cu_result cu##name##suffix parameters;
CU_FUNCTIONS(X)
#undef X
}

enum { INVALID_VALUE = 1, INVALID_IMAGE = 200, INVALID_HANDLE = 400, MOST_SHARED_BYTES = 49152 };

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

#endif
