// One launch for neighbouring small copies, writes and transfers, as come before and after a
// replay. Each would otherwise wait for the last, and all but a copy would need a copy engine.
#ifndef VG_CUDA_MOVER_H
#define VG_CUDA_MOVER_H

#include "cuda/api.h"

#define CU_MOST_MOVES 21
#define CU_MOST_WRITTEN_WORDS (GPU_MAX_WRITE_BYTES / 4)
#define CU_MOVER_THREADS 512
#define CU_WORDS_PER_GROUP 4096

// A write's `from` is the place of its first word in `words`.
typedef struct {
  uint64_t to, from;
  uint32_t count, is_write;
} cu_move;

// The kernel's parameter.
typedef struct {
  uint32_t words[CU_MOST_WRITTEN_WORDS];
  cu_move move[CU_MOST_MOVES];
} cu_moves;

// All of these need the context.
cu_result cu_open_mover(void);
void cu_close_mover(void);
bool cu_can_move(const gpu_command *command);
// The move starts with those that it need not wait for, by the next cu_start_moves() at the latest.
cu_result cu_gather_move(const gpu_command *command, cu_stream stream);
cu_result cu_start_moves(cu_stream stream);

#endif
