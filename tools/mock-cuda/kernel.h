// What the mock driver and the kernels that it runs know of each other.
#ifndef MOCK_KERNEL_H
#define MOCK_KERNEL_H

enum { MOCK_WARP = 32, MOCK_MISALIGNED_ADDRESS = 716, MOCK_LAUNCH_FAILED = 719 };

struct mock_index {
  unsigned x, y, z;
};

struct mock_kernel {
  unsigned parameter_bytes[2]; // 0 if there is no second
  char *shared, *shared_end;
  void (*run_thread)(void *const *parameters);
};

// Returns 0, or the code of a fault. One launch runs at a time.
int mock_run_grid(const mock_kernel *kernel, mock_index grid_size, mock_index block_size,
                  void *const *parameters);

// The rest is for the thread that is running.
extern mock_index threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();
bool mock_is_shared(const void *address, unsigned bytes);
// Ends the launch with a lasting error.
[[noreturn]] void mock_fault(int code, const char *cause);

// Gets each lane's own data, or null for a lane that takes no part.
typedef void mock_warp_op(void *const *lanes);
// Returns once all live lanes of the mask have come, and the op has run once for them.
void mock_meet_warp(unsigned mask, mock_warp_op *op, void *data);
// The lanes that come to this place together. Places that are earlier in the text go first.
unsigned mock_active_lanes(unsigned place);

#endif
