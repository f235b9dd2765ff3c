#include "vulkan/spirv.h"

#include <string.h>

enum { HEADER_WORDS = 5, OP_EXECUTION_MODE = 16, OP_CAPABILITY = 17 };
enum { PRESERVE_MODE = 4461, PRESERVE_CAPABILITY = 4466 };

static uint32_t opcode(const uint32_t *instruction) { return *instruction & 0xffff; }
static uint32_t length(const uint32_t *instruction) { return *instruction >> 16; }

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
