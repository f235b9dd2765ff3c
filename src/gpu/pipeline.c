#include "gpu/pipeline.h"

#include <stdlib.h>
#include <string.h>

#include "gpu/cache_file.h"
#include "gpu/compiler.h"

// Defines `shaders`, in the order of the names, as pack-shaders.R leaves them.
#include "gpu/generated/code.h"

#define BUCKETS 1024

enum { HEADER_WORDS = 5, OP_NAME = 5, OP_FUNCTION_CALL = 57 };

typedef struct pipeline {
  gpu_job job;
  gpu_variant variant;
  struct pipeline *next;
} pipeline;

static pipeline *buckets[BUCKETS];

bool gpu_has_shader(uint32_t shader) { return shaders[shader] != NULL; }

static uint32_t next_number(const uint8_t **packed) {
  uint32_t number = 0;
  for (int shift = 0;; shift += 7) {
    const uint32_t byte = *(*packed)++;
    number |= (byte & 127) << shift;
    if (byte < 128) return number;
  }
}

static void unpack(const uint8_t *packed, uint32_t *words, const uint32_t *end) {
  uint32_t last[256][8] = {{0}};
  for (int i = 0; i < HEADER_WORDS; i++) *words++ = next_number(&packed);
  while (words < end) {
    const uint32_t opcode = next_number(&packed), operands = next_number(&packed);
    *words++ = (operands + 1) << 16 | opcode;
    for (uint32_t i = 1; i <= operands; i++) {
      const uint32_t change = next_number(&packed);
      *words++ = last[opcode % 256][i % 8] += change >> 1 ^ -(change & 1);
    }
  }
}

// A function's name is followed by its signature, in parentheses.
static bool names_function(const char *name, const char *function) {
  return strncmp(name, function, strlen(function)) == 0 && name[strlen(function)] == '(';
}

// Points the i-th call of any_op() in program.glsl at the function of step i's op. This changes
// no result, and compiles many times faster.
static void bind_steps(uint32_t *words, size_t count, const uint32_t *steps) {
  uint32_t any_op = 0, functions[VG_OP_COUNT] = {0};
  int step = 0;
  for (uint32_t *at = words + HEADER_WORDS; at < words + count; at += *at >> 16) {
    const uint32_t opcode = *at & 0xffff;
    if (opcode == OP_NAME) {
      const char *name = (const char *)(at + 2);
      if (names_function(name, "any_op")) any_op = at[1];
      for (int op = 0; op < VG_OP_COUNT && strncmp(name, "op_", 3) == 0; op++) {
        if (names_function(name + 3, vg_op_names[op])) functions[op] = at[1];
      }
    } else if (opcode == OP_FUNCTION_CALL && at[3] == any_op && step < VG_MAX_STEPS) {
      uint32_t function = functions[steps[step++] & 0xff];
      if (function) at[3] = function;
    }
  }
}

static pipeline *new_pipeline(const gpu_variant *variant) {
  if (variant->constant[0] > gpu.has.most_threads)
    vg_fail(VG_DEVICE_ERROR, "A kernel needs %u threads in a group, which this GPU lacks.",
            variant->constant[0]);
  const uint8_t *packed = shaders[variant->shader];
  const size_t count = next_number(&packed);
  pipeline *p = vg_calloc(1, sizeof *p);
  uint32_t *words = calloc(count, sizeof *words);
  if (!words) {
    free(p);
    gpu_fail(GPU_OUT_OF_MEMORY, "compiling a kernel", "");
  }
  unpack(packed, words, words + count);
  bind_steps(words, count, variant->constant + GPU_FIRST_STEP_CONSTANT);
  p->variant = *variant;
  p->job.own_words = words;
  p->job.kernel = (gpu_kernel){.group_size = {variant->constant[0], 1, 1}};
  p->job.source = (gpu_source){words,  p->variant.constant,
                               count,  GPU_CONSTANT_COUNT,
                               "main", .needs_full_subgroups = variant->full_subgroups};
  return p;
}

const gpu_kernel *gpu_kernel_for(const gpu_variant *variant) {
  pipeline **bucket = &buckets[gpu_checksum(0, variant, sizeof *variant) % BUCKETS];
  pipeline *p = *bucket;
  while (p && memcmp(&p->variant, variant, sizeof *variant) != 0) p = p->next;
  if (!p) {
    p = new_pipeline(variant);
    p->next = *bucket;
    *bucket = p;
    gpu_compile_soon(&p->job);
  }
  if (atomic_load(&p->job.is_done) && p->job.status.kind != GPU_OK) gpu_fail_to_compile(&p->job);
  return &p->job.kernel;
}

void gpu_pipelines_close(void) {
  for (int i = 0; i < BUCKETS; i++) {
    while (buckets[i]) {
      pipeline *p = buckets[i];
      buckets[i] = p->next;
      gpu_job_close(&p->job);
      free(p);
    }
  }
}
