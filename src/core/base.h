// Vocabulary shared by every layer: devices, dtypes, failure and the embedding program's hooks.
#ifndef VG_BASE_H
#define VG_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VG_MAX_RANK 6
#define VG_MAX_ELEMENTS INT32_MAX

typedef enum { VG_CPU, VG_GPU, VG_DEVICE_COUNT } vg_device;
typedef enum { VG_F32, VG_F64, VG_F16, VG_BF16, VG_I32, VG_DTYPE_COUNT } vg_dtype;

typedef enum {
  VG_SHAPE_ERROR,
  VG_TYPE_ERROR,
  VG_INDEX_ERROR,
  VG_VALUE_ERROR,
  VG_DEVICE_ERROR,
  VG_MEMORY_ERROR,
  VG_FILE_ERROR,
  VG_COMPILE_ERROR,
  VG_SINGULAR_ERROR
} vg_error;

// Each hook may leave by longjmp; `raise` always does.
typedef struct {
  void (*raise)(vg_error kind, const char *message);
  void (*collect_garbage)(bool full);
  void (*poll_interrupt)(void);
} vg_host_hooks;

extern vg_host_hooks vg_host;
extern const char *const vg_device_names[VG_DEVICE_COUNT];
extern const char *const vg_dtype_names[VG_DTYPE_COUNT];

// Releases the current scope's temporaries and raises. Main thread only.
__attribute__((noreturn, format(printf, 2, 3))) void vg_fail(vg_error kind, const char *format,
                                                             ...);

// Zeroed host memory, or a memory error.
void *vg_calloc(size_t count, size_t size);
// Makes room for `needed` items in an array that has room for `*capacity`.
void *vg_grow(void *items, int *capacity, int needed, size_t item_size);
#define VG_HUGE_PAGE ((size_t)2 << 20)
// For fresh memory, whose first touch of each small page would otherwise cost more than its use.
void vg_prefer_huge_pages(void *start, size_t bytes);

// Whether an environment variable is set, and not empty.
bool vg_is_switched_on(const char *variable);
bool vg_is_set_to(const char *variable, const char *text);
double vg_seconds(void);
// Lets the user interrupt, at most ten times a second. Returns vg_seconds().
double vg_poll_interrupt_if_due(void);
void vg_watch_forks(void);
bool vg_in_forked_child(void);

static inline bool vg_is_half(vg_dtype dtype) { return dtype == VG_F16 || dtype == VG_BF16; }
// The dtype that sums of this one are kept in.
static inline vg_dtype vg_widened(vg_dtype dtype) { return vg_is_half(dtype) ? VG_F32 : dtype; }
static inline size_t vg_dtype_size(vg_dtype dtype) {
  return dtype == VG_F64 ? 8 : vg_is_half(dtype) ? 2 : 4;
}
static inline int64_t vg_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t vg_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t vg_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t vg_round_up(int64_t a, int64_t b) { return vg_ceil_div(a, b) * b; }

#endif
