#include "vulkan/spirv.h"

#include <string.h>

enum {
  HEADER_WORDS = 5,
  OP_NAME = 5,
  OP_EXECUTION_MODE = 16,
  OP_CAPABILITY = 17,
  OP_FUNCTION_CALL = 57
};
enum { PRESERVE_MODE = 4461, PRESERVE_CAPABILITY = 4466 };

static uint32_t opcode(const uint32_t *instruction) { return *instruction & 0xffff; }
static uint32_t length(const uint32_t *instruction) { return *instruction >> 16; }

// A function's name is followed by its signature, in parentheses.
static bool names_function(const char *name, const char *function) {
  return strncmp(name, function, strlen(function)) == 0 && name[strlen(function)] == '(';
}

void vk_bind_steps(uint32_t *words, size_t count, const uint32_t *steps) {
  uint32_t any_op = 0, functions[VG_OP_COUNT] = {0};
  int step = 0;
  for (uint32_t *at = words + HEADER_WORDS; at < words + count; at += length(at)) {
    if (opcode(at) == OP_NAME) {
      const char *name = (const char *)(at + 2);
      if (names_function(name, "any_op")) any_op = at[1];
      for (int op = 0; op < VG_OP_COUNT && strncmp(name, "op_", 3) == 0; op++) {
        if (names_function(name + 3, vg_op_names[op])) functions[op] = at[1];
      }
    } else if (opcode(at) == OP_FUNCTION_CALL && at[3] == any_op && step < VG_MAX_STEPS) {
      uint32_t function = functions[steps[step++] & 0xff];
      if (function) at[3] = function;
    }
  }
}

size_t vk_strip_nan_preservation(uint32_t *words, size_t count) {
  size_t kept = HEADER_WORDS;
  for (size_t at = HEADER_WORDS; at < count;) {
    const uint32_t *instruction = words + at;
    uint32_t size = length(instruction);
    at += size;
    if (opcode(instruction) == OP_CAPABILITY && instruction[1] == PRESERVE_CAPABILITY) continue;
    if (opcode(instruction) == OP_EXECUTION_MODE && instruction[2] == PRESERVE_MODE) continue;
    memmove(words + kept, instruction, size * sizeof *words);
    kept += size;
  }
  return kept;
}
