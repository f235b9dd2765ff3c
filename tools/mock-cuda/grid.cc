// Runs a launch's blocks in turn, and a block's threads as fibers. Each warp runs as far as it can
// before the next starts, so a missing barrier gives wrong numbers.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "kernel.h"

mock_index threadIdx, blockIdx, blockDim, gridDim;

namespace {

const size_t STACK_BYTES = 1 << 20;
enum fiber_state { READY, AT_BARRIER, AT_WARP_OP, AT_PLACE, ENDED };

struct fiber {
  void *resume_at[5];
  bool has_stack;
  fiber_state state;
  mock_index index;
  unsigned mask, place;
  mock_warp_op *op;
  void *data;
} fibers[1024], *current;

void *scheduler[5], *after_fault[5];
const mock_kernel *kernel;
void *const *parameters;
int error;

// swapcontext() makes a system call, so it only starts a fiber.
__attribute__((noipa, noreturn)) void jump(void **to) { __builtin_longjmp(to, 1); }

__attribute__((noipa)) void pause(fiber_state state) {
  current->state = state;
  if (!__builtin_setjmp(current->resume_at)) jump(scheduler);
}

void run_threads() {
  for (;;) {
    kernel->run_thread(parameters);
    pause(ENDED);
  }
}

void start(fiber *f) {
  static char *stacks =
      (char *)mmap(nullptr, sizeof fibers / sizeof *f * STACK_BYTES, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  static ucontext_t context;
  const size_t number = f - fibers;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks + number * STACK_BYTES;
  // Stacks that end at like addresses would share a few lines of the cache.
  context.uc_stack.ss_size = STACK_BYTES - number * 320;
  mprotect(context.uc_stack.ss_sp, 4096, PROT_NONE);
  makecontext(&context, run_threads, 0);
  f->has_stack = true;
  setcontext(&context);
}

__attribute__((noipa)) void resume(fiber *f) {
  current = f;
  threadIdx = f->index;
  if (__builtin_setjmp(scheduler)) return;
  if (!f->has_stack) start(f);
  jump(f->resume_at);
}

// Runs the op that this lane waits at, if all of its mask have come.
bool complete(fiber *warp, unsigned size, const fiber &waiter) {
  void *lanes[MOCK_WARP] = {};
  for (unsigned i = 0; i < size; i++) {
    const fiber &f = warp[i];
    if (!(waiter.mask >> i & 1) || f.state == ENDED) continue;
    if (f.state != AT_WARP_OP || f.op != waiter.op || f.mask != waiter.mask) return false;
    lanes[i] = f.data;
  }
  waiter.op(lanes);
  for (unsigned i = 0; i < size; i++) {
    if (lanes[i]) warp[i].state = READY;
  }
  return true;
}

bool release_first_place(fiber *warp, unsigned size) {
  unsigned first = ~0u, mask = 0;
  for (unsigned i = 0; i < size; i++) {
    if (warp[i].state != AT_PLACE || warp[i].place > first) continue;
    mask = (warp[i].place == first ? mask : 0) | 1u << i;
    first = warp[i].place;
  }
  for (unsigned i = 0; i < size; i++) {
    if (mask >> i & 1) warp[i].state = READY, warp[i].mask = mask;
  }
  return mask;
}

void run_warp(fiber *warp, unsigned size) {
  for (;;) {
    for (fiber *f = warp; f < warp + size; f++) {
      if (f->state == READY) resume(f);
    }
    bool is_waiting = false, has_moved = false;
    for (fiber *f = warp; f < warp + size; f++) {
      if (f->state != AT_WARP_OP) continue;
      is_waiting = true;
      has_moved |= complete(warp, size, *f);
    }
    if (has_moved || release_first_place(warp, size)) continue;
    if (is_waiting) mock_fault(MOCK_LAUNCH_FAILED, "a warp's lanes cannot all meet");
    return;
  }
}

void run_block(unsigned threads) {
  memset(kernel->shared, 0xff, kernel->shared_end - kernel->shared); // NaN in every float type
  for (unsigned i = 0; i < threads; i++) fibers[i].state = READY;
  for (bool is_live = true; is_live;) {
    for (unsigned first = 0; first < threads; first += MOCK_WARP) {
      run_warp(fibers + first, threads - first < MOCK_WARP ? threads - first : +MOCK_WARP);
    }
    is_live = false;
    for (fiber *f = fibers; f < fibers + threads; f++) {
      if (f->state == AT_BARRIER) f->state = READY, is_live = true;
    }
  }
}

mock_index index_in(mock_index size, unsigned long i) {
  return {unsigned(i % size.x), unsigned(i / size.x % size.y), unsigned(i / size.x / size.y)};
}

} // namespace

int mock_run_grid(const mock_kernel *launched, mock_index grid_size, mock_index block_size,
                  void *const *values) {
  if (__builtin_setjmp(after_fault)) return error;
  kernel = launched, parameters = values;
  blockDim = block_size, gridDim = grid_size;
  const unsigned threads = block_size.x * block_size.y * block_size.z;
  for (unsigned i = 0; i < threads; i++) fibers[i].index = index_in(block_size, i);
  // The last block is first: CUDA promises no order.
  for (unsigned long i = 1ul * grid_size.x * grid_size.y * grid_size.z; i--;) {
    blockIdx = index_in(grid_size, i);
    run_block(threads);
  }
  return 0;
}

void __syncthreads() { pause(AT_BARRIER); }

bool mock_is_shared(const void *address, unsigned bytes) {
  return address >= kernel->shared && (const char *)address + bytes <= kernel->shared_end;
}

// The fibers are left as they are, since nothing runs after a lasting error.
void mock_fault(int code, const char *cause) {
  fprintf(stderr, "mock CUDA: %s\n", cause);
  error = code;
  jump(after_fault);
}

void mock_meet_warp(unsigned mask, mock_warp_op *op, void *data) {
  if (!(mask >> (current - fibers) % MOCK_WARP & 1)) {
    mock_fault(MOCK_LAUNCH_FAILED, "a lane is not in its own mask");
  }
  current->mask = mask, current->op = op, current->data = data;
  pause(AT_WARP_OP);
}

unsigned mock_active_lanes(unsigned place) {
  current->place = place;
  pause(AT_PLACE);
  return current->mask;
}

// Kernels are built with -fsanitize=alignment, whose checks call this.
extern "C" void __ubsan_handle_type_mismatch_v1_abort(void *, void *) {
  mock_fault(MOCK_MISALIGNED_ADDRESS, "a misaligned load or store");
}
