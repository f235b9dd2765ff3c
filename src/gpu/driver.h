// What a GPU API provides. A driver knows no op, and includes nothing else of src/gpu.
#ifndef VG_GPU_DRIVER_H
#define VG_GPU_DRIVER_H

#include "core/kernel.h"

#define GPU_MAX_DEVICES 64
#define GPU_BATCHES 8                        // that can be under way at once
#define GPU_STAGING_BYTES ((size_t)32 << 20) // for all of them
#define GPU_MAX_STAMPS 256                   // in one batch
#define GPU_MAX_WRITE_BYTES 1536

// A driver never calls vg_fail(), since it may be on any thread.
typedef struct {
  enum { GPU_OK, GPU_NOT_YET, GPU_NO_MEMORY, GPU_LOST, GPU_FAILED } kind;
  int code;           // the API's own
  const char *reason; // static text
} gpu_status;

#define GPU_SUCCESS ((gpu_status){GPU_OK, 0, ""})

typedef enum { GPU_OTHER, GPU_INTEGRATED, GPU_DISCRETE, GPU_VIRTUAL, GPU_SOFTWARE } gpu_type;

typedef struct {
  char name[256], driver[512], api_version[32];
  gpu_type type;
  const char *unusable; // why, and how to mend it; or NULL
  double memory;
} gpu_listing;

typedef struct {
  const char *why_not; // NULL if they can be used
  uint32_t m, n, k;    // a fragment's extents
  // Whether a matrix may have any multiple of m rows and columns, be reduced, and become a factor.
  bool are_flexible;
  bool has_warpgroups; // Hopper's, under CUDA; see warpgroups.glsl
} gpu_tensor_cores;

// What an open device can do.
typedef struct {
  uint32_t most_threads, largest_group[3], most_groups[3], shared_bytes, most_bindings;
  uint32_t shared_bytes_of_unit;               // for all of a multiprocessor's groups; or 0
  uint32_t subgroup_size, least_subgroup_size; // the second is 0 if the driver does not say
  uint64_t largest_buffer, largest_binding;
  bool has_timer, keeps_nan, checks_bounds, is_validating;
  bool takes_turns;  // its kernels are printed for groups of one thread; see spirv/print.h
  bool lacks_fences; // so one group cannot hand its results to another of the same launch
  gpu_tensor_cores f16, bf16;
  const char *why_no_binaries; // to cache; or NULL
  char compiler[128];          // with the listing, all that a compiled kernel's bytes depend on
  char *staging; // GPU_STAGING_BYTES of host memory that the device can copy to and from
  // Where kernels find it, if they are to do small uploads. The driver then gets no GPU_WRITE.
  uint64_t staging_address;
} gpu_traits;

typedef struct {
  void *handle;
  uint64_t address; // a multiple of 256
  uint64_t mark;    // for a driver that must know which buffers a launch reaches
} gpu_buffer;

typedef struct {
  const gpu_buffer *buffer;
  uint64_t address, bytes;
} gpu_range;

typedef enum { GPU_SPIRV, GPU_CUDA_C, GPU_OPENCL_C } gpu_language;

typedef struct {
  // A module, and its specialization constants by constant_id. A user's has bindings instead.
  const uint32_t *words, *constants;
  size_t word_count;
  int constant_count;
  const char *entry_point;
  bool is_users, needs_full_subgroups;
  const char *text; // for a driver of another language: all that, as spirv/print.h prints it
} gpu_source;

typedef struct {
  void *handle;
  uint32_t group_size[3];
  int binding_count;
} gpu_kernel;

// Products that a maker's library may take: of matrices of halves, whose columns start on multiples
// of 16 bytes, with f32 sums. The result is dense, and a bias is a column of its dtype.
typedef struct {
  int64_t m, n, k, batch;
  struct {
    int64_t is_transposed, lead, batch_stride;
  } factor[2];
  int32_t are_bf16, gives_f32, has_bias, unused;
} gpu_library_product;

// The words of such a product's launch. The workspace starts on a multiple of 256 bytes.
typedef struct {
  uint64_t result, factor[2], bias, workspace;
} gpu_library_arguments;

// Aligned words.
typedef struct {
  uint64_t to, from, bytes;
} gpu_plain_copy;

typedef struct {
  void *data;
  size_t size;
} gpu_bytes;

typedef struct {
  gpu_bytes cached; // what an earlier process left as `binary`, or nothing. It may be refused
  gpu_bytes binary; // after compiling anew, the driver may leave this, from malloc()
  char log[1024];   // the compiler's words, after a failure
} gpu_compilation;

typedef enum {
  GPU_LAUNCH,
  GPU_UPLOAD,   // from the staging memory
  GPU_DOWNLOAD, // to it
  GPU_WRITE,    // whole, aligned words from plain memory, which lasts until the batch has run
  GPU_REPLAY,
  GPU_STAMP // notes when all before it has run
} gpu_command_kind;

typedef struct {
  gpu_command_kind kind;
  // Whether it must wait for all earlier commands, those of earlier batches too.
  bool waits;
  int node, step; // in a recording: whose work it is, and which of that node's turns and rounds
  union {
    struct {
      const gpu_kernel *kernel;
      uint32_t groups[3], words[VG_ARGUMENT_WORDS];
      const gpu_range *bindings;
      uint64_t marks;      // those of its buffers, joined by OR
      gpu_plain_copy copy; // all that the launch does, unless it has no bytes
      // In a recording, for a driver that `follows_edges`: how far back each launch lies that this
      // one must wait for, the nearest first. These take the place of `waits`.
      const uint8_t *edges;
      int edge_count;
    } launch;
    struct {
      gpu_range device;
      char *host;
    } copy;
    void *recording;
  };
} gpu_command;

// Any thread may call these, one call at a time. Only `compile`, `wait` and `read_stamps` may run
// beside other calls.
typedef struct {
  const char *name;
  gpu_language language;
  bool follows_edges;

  // Returns NULL, or why there are no devices and how to mend that. Once it has found any, it is
  // not called again.
  const char *(*list)(gpu_listing *listings, int *count);
  // After a failure too, `close` follows. That waits for the device, and copes with a lost one.
  gpu_status (*open)(int index, gpu_traits *traits);
  void (*close)(void);
  // Whether a user's kernel may declare this SPIR-V capability.
  bool (*has_capability)(int capability);

  gpu_status (*allocate)(size_t bytes, gpu_buffer *buffer);
  void (*release)(gpu_buffer *buffer);
  double (*free_memory)(void); // NaN if it cannot tell

  // Sets the kernel's handle. Its other fields are known.
  gpu_status (*compile)(const gpu_source *source, gpu_compilation *compilation, gpu_kernel *kernel);
  void (*unload)(gpu_kernel *kernel);

  // Starts the commands, after all earlier ones. `batch` is below GPU_BATCHES, and is used again
  // only once `wait` has seen it end.
  gpu_status (*submit)(int batch, const gpu_command *commands, int count);
  // GPU_NOT_YET if it has not ended after about so many seconds. With 0, it only looks.
  gpu_status (*wait)(int batch, double seconds);
  // The seconds from an ended batch's first stamp to each of its stamps.
  gpu_status (*read_stamps)(int batch, double *seconds, int count);

  // Keeps launches for GPU_REPLAY. The commands and their bindings last until `discard`.
  gpu_status (*record)(const gpu_command *launches, int count, void **recording);
  void (*discard)(void *recording);

  // The rest may be null.
  // Fills in the traits of tensor cores when they are first wanted, in place of `open`.
  void (*find_tensor_cores)(gpu_traits *traits);
  // Loads the library of products. Returns NULL, or why there is none.
  const char *(*load_library)(void);
  // Makes a kernel of that library's, with a handle for `unload`. It may refuse any product.
  gpu_status (*prepare_product)(const gpu_library_product *product, gpu_kernel *kernel,
                                size_t *workspace_bytes);
  // What a validation layer has said.
  const char *(*complaints)(void);
  // Undoes `list`, for good.
  void (*shut_down)(void);
} gpu_driver;

#define DRIVER(name, title) extern const gpu_driver vg_##name##_driver;
#include "gpu/drivers.def"
#undef DRIVER

#endif
