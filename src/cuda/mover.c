#include "cuda/mover.h"

#include <stddef.h>
#include <string.h>

#include "cuda/kernel.h"

#define LARGEST_COPY ((uint64_t)1 << 20)
// A kernel reaches the staging memory sooner than a copy engine starts.
#define LARGEST_TRANSFER ((uint64_t)1 << 16)

_Static_assert(sizeof(cu_moves) == 2040 && offsetof(cu_moves, move) == 1536, "as in the PTX");

#define EIGHT_TIMES(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
#define LOAD(i)                                                                                    \
  "  setp.gt.s32 %has" #i ", %left, " #i " * 512;\n"                                               \
  "  @%has" #i " ld.global.u32 %word" #i ", [%from + " #i " * 2048];\n"
#define STORE(i) "  @%has" #i " st.global.u32 [%to + " #i " * 2048], %word" #i ";\n"

// A row of groups takes each move. A thread copies up to eight words, or writes one.
// clang-format off
static const char mover_ptx[] =
    ".version 6.0\n"
    ".target sm_50\n"
    ".address_size 64\n"
    ".visible .entry vg_move(.param .align 8 .b8 moves[2040]) {\n"
    "  .reg .pred %has<8>, %writes;\n"
    "  .reg .b32 %word<8>, %row, %group, %first, %left, %kind;\n"
    "  .reg .b64 %moves, %move, %offset, %from, %to;\n"
    "  mov.b64 %moves, moves;\n"
    "  mov.u32 %row, %ctaid.y;\n"
    "  mad.wide.u32 %move, %row, 24, %moves;\n"
    "  ld.param.u64 %to, [%move + 1536];\n"
    "  ld.param.u64 %from, [%move + 1544];\n"
    "  ld.param.u32 %left, [%move + 1552];\n"
    "  ld.param.u32 %kind, [%move + 1556];\n"
    "  mov.u32 %group, %ctaid.x;\n"
    "  mov.u32 %first, %tid.x;\n"
    "  mad.lo.u32 %first, %group, 4096, %first;\n"
    "  sub.s32 %left, %left, %first;\n"
    "  setp.gt.s32 %has0, %left, 0;\n"
    "  @!%has0 ret;\n"
    "  mul.wide.u32 %offset, %first, 4;\n"
    "  add.s64 %to, %to, %offset;\n"
    "  cvta.to.global.u64 %to, %to;\n"
    "  add.s64 %from, %from, %offset;\n"
    "  setp.ne.u32 %writes, %kind, 0;\n"
    "  @%writes bra write;\n"
    "  cvta.to.global.u64 %from, %from;\n"
    EIGHT_TIMES(LOAD)
    EIGHT_TIMES(STORE)
    "  ret;\n"
    "write:\n"
    "  add.s64 %from, %from, %moves;\n"
    "  ld.param.u32 %word0, [%from];\n"
    "  st.global.u32 [%to], %word0;\n"
    "  ret;\n"
    "}\n";
// clang-format on

static cu_kernel mover;
static cu_moves moves;
static unsigned move_count, written_words, longest;

cu_result cu_open_mover(void) {
  const cu_result result = cu_load_kernel(mover_ptx, "vg_move", &mover);
  // Without the driver's compiler of PTX, each move runs by itself.
  return result == CU_JIT_COMPILER_NOT_FOUND || result == CU_JIT_COMPILATION_DISABLED ? 0 : result;
}

void cu_close_mover(void) { cu_unload_kernel(&mover); }

static gpu_plain_copy copy_of(const gpu_command *c) {
  if (c->kind == GPU_LAUNCH) return c->launch.copy;
  const uint64_t device = c->copy.device.address, host = (uintptr_t)c->copy.host;
  return c->kind == GPU_DOWNLOAD ? (gpu_plain_copy){host, device, c->copy.device.bytes}
                                 : (gpu_plain_copy){device, host, c->copy.device.bytes};
}

bool cu_can_move(const gpu_command *c) {
  if (!mover.function || c->kind == GPU_REPLAY || c->kind == GPU_STAMP) return false;
  const gpu_plain_copy copy = copy_of(c);
  return c->kind == GPU_WRITE ||
         (copy.bytes > 0 && (copy.to | copy.from | copy.bytes) % 4 == 0 &&
          copy.bytes <= (c->kind == GPU_LAUNCH ? LARGEST_COPY : LARGEST_TRANSFER));
}

cu_result cu_start_moves(cu_stream stream) {
  const unsigned rows = move_count, groups = (unsigned)vg_ceil_div(longest, CU_WORDS_PER_GROUP);
  move_count = written_words = longest = 0;
  if (rows == 0) return 0;
  return cu.LaunchKernel(mover.function, groups, rows, 1, CU_MOVER_THREADS, 1, 1, 0, stream,
                         (void *[]){&moves}, NULL);
}

static bool overlap(uint64_t a, uint32_t a_words, uint64_t b, uint32_t b_words) {
  return a < b + 4ULL * b_words && b < a + 4ULL * a_words;
}

// Whether `next` can start with the gathered moves. If it copies what one of them writes, it is
// changed to take that one's source.
static bool joins(cu_move *next) {
  const cu_move *source = NULL;
  for (const cu_move *m = moves.move; m < moves.move + move_count; m++) {
    if (overlap(next->to, next->count, m->to, m->count) ||
        (!m->is_write && overlap(next->to, next->count, m->from, m->count)))
      return false;
    if (next->is_write || !overlap(next->from, next->count, m->to, m->count)) continue;
    if (next->from < m->to || next->from + 4ULL * next->count > m->to + 4ULL * m->count)
      return false;
    source = m;
  }
  if (source)
    *next = (cu_move){next->to, source->from + (next->from - source->to), next->count,
                      source->is_write};
  return true;
}

static cu_result add(gpu_plain_copy copy, bool is_write, cu_stream stream) {
  cu_move next = {copy.to, copy.from, (uint32_t)(copy.bytes / 4), is_write};
  const bool fits = move_count < CU_MOST_MOVES &&
                    (!is_write || written_words + next.count <= CU_MOST_WRITTEN_WORDS);
  const cu_result result = fits && joins(&next) ? 0 : cu_start_moves(stream);
  if (result) return result;
  if (is_write) {
    next.from = 4UL * written_words;
    written_words += next.count;
  }
  moves.move[move_count++] = next;
  longest = (unsigned)vg_max(longest, next.count);
  return 0;
}

cu_result cu_gather_move(const gpu_command *c, cu_stream stream) {
  const gpu_plain_copy copy = copy_of(c);
  const cu_result result = add(copy, c->kind == GPU_WRITE, stream);
  if (!result && c->kind == GPU_WRITE)
    memcpy(moves.words + written_words - copy.bytes / 4, c->copy.host, copy.bytes);
  return result;
}
