#include "cpu/cpu.h"

// About a last-level cache.
#define CACHE_BYTES ((int64_t)32 << 20)
#define OWN_CACHE_BYTES ((int64_t)512 << 10)
#define PAGE_BYTES 4096
#define LINE_BYTES 64
// How much longer an element takes where one thread waits for each line of memory.
#define COLD_WORK 4

typedef struct {
  const vg_kernels *kernels;
  const vg_program *program;
  int count;
  bool skips_cache;
  vg_tensor operand[1 + VG_MAX_INPUTS];
} map_job;

static void map_columns(const map_job *job, int64_t column, int64_t columns, int64_t row,
                        int64_t rows) {
  vg_map_block block = {job->program, job->count, rows, columns, {{0}}, job->skips_cache};
  for (int i = 0; i < job->count; i++) {
    vg_tensor x = job->operand[i];
    int64_t rest = column;
    for (int axis = 1; rest > 0; axis++) {
      x.offset += rest % x.shape.dim[axis] * x.stride[axis];
      rest /= x.shape.dim[axis];
    }
    block.planes[i] = vg_plane_at(vg_plane_of(&x), row, 0);
  }
  job->kernels->map(&block);
}

// Threads share the columns of all planes, or the rows if the columns are few.
static void map_part(const void *data, int part, int parts) {
  const map_job *job = data;
  const vg_shape *shape = &job->operand[0].shape;
  int64_t row = 0, row_end = shape->dim[0], column = 0, end = vg_split_at(shape, 0).outer;
  if (end >= 8 * (int64_t)parts) {
    column = vg_part_start(end, part, parts);
    end = vg_part_start(end, part + 1, parts);
  } else if (parts > 1) {
    int64_t lines = vg_ceil_div(row_end, 16);
    row = 16 * vg_part_start(lines, part, parts);
    row_end = vg_min(row_end, 16 * vg_part_start(lines, part + 1, parts));
  }
  while (column < end && row < row_end) {
    int64_t columns = vg_min(end - column, shape->dim[1] - column % shape->dim[1]);
    map_columns(job, column, columns, row, row_end - row);
    column += columns;
  }
}

static double work_of(vg_op op, vg_dtype compute) {
  switch (op) {
  case VG_OP_lgamma:
  case VG_OP_digamma: return 16;
  case VG_OP_power:
  case VG_OP_sin:
  case VG_OP_cos: return compute == VG_F64 ? 16 : 4;
  case VG_OP_exp:
  case VG_OP_expm1:
  case VG_OP_log:
  case VG_OP_log1p:
  case VG_OP_tanh:
  case VG_OP_sigmoid:
  case VG_OP_pnorm: return 2;
  default: return 0.5;
  }
}

static double work_per_element(const vg_program *program, vg_dtype compute) {
  double work = 1;
  for (int i = 0; i < program->step_count; i++) work += work_of(program->step[i].op, compute);
  return work;
}

void vg_cpu_map(const vg_node *node) {
  map_job job;
  job.program = &node->program;
  job.count = node->operand_count;
  vg_dtype compute = VG_F32;
  int64_t bytes = 0;
  for (int i = 0; i < job.count; i++) {
    job.operand[i] = node->operand[i];
    bytes += vg_span(&job.operand[i]) * (int64_t)vg_dtype_size(job.operand[i].dtype);
    if (job.operand[i].dtype == VG_F64) compute = VG_F64;
  }
  job.skips_cache = bytes > CACHE_BYTES || node->operand->storage->is_outbound;
  // Integers are copied as they are, since f32 would round them.
  if (job.count > 1 && vg_program_copies(job.program) && job.operand[0].dtype == VG_I32 &&
      job.operand[1].dtype == VG_I32) {
    job.operand[0].dtype = job.operand[1].dtype = compute;
  }
  job.kernels = vg_kernels_for(compute);
  vg_collapse(job.operand, job.count, 0);
  double work = (double)vg_count(job.operand) * work_per_element(job.program, compute);
  if (node->operand->storage->is_cold) work *= COLD_WORK;
  vg_parallel(map_part, &job, vg_parts_for(work, VG_ELEMENTS_PER_PART));
}

typedef struct {
  char *start;
  int64_t bytes;
} region;

static void warm_part(const void *data, int part, int parts) {
  const region *r = data;
  const int64_t step = r->bytes / parts > OWN_CACHE_BYTES ? PAGE_BYTES : LINE_BYTES;
  const int64_t end = vg_part_start(r->bytes, part + 1, parts);
  for (int64_t at = vg_part_start(r->bytes, part, parts); at < end; at += step) r->start[at] = 0;
}

void vg_warm_up(char *start, size_t bytes) {
  const double work = (double)bytes / sizeof(double) * COLD_WORK;
  vg_parallel(warm_part, &(region){start, (int64_t)bytes},
              vg_parts_for(work, VG_ELEMENTS_PER_PART));
}
