#include "vulkan/spirv.h"

#include <string.h>

#include "vulkan/quirks.h"

enum { HEADER_WORDS = 5, OP_EXECUTION_MODE = 16, OP_CAPABILITY = 17, OP_DECORATE = 71 };
enum { NO_CONTRACTION = 42, PRESERVE_MODE = 4461, PRESERVE_CAPABILITY = 4466 };

static bool suits(const vk_adapter *adapter, const uint32_t *instruction) {
  const bool keeps_nan = adapter->v12.shaderSignedZeroInfNanPreserveFloat32;
  switch (*instruction & 0xffff) {
  case OP_CAPABILITY: return keeps_nan || instruction[1] != PRESERVE_CAPABILITY;
  case OP_EXECUTION_MODE: return keeps_nan || instruction[2] != PRESERVE_MODE;
  // For Metal, each `precise` operation would become a call of an unoptimized function.
  case OP_DECORATE: return instruction[2] != NO_CONTRACTION || !vk_is_over_metal(adapter);
  default: return true;
  }
}

size_t vk_adapt_shader(const vk_adapter *adapter, uint32_t *words, size_t count) {
  size_t kept = HEADER_WORDS;
  for (size_t at = HEADER_WORDS; at < count;) {
    const uint32_t *instruction = words + at;
    const uint32_t size = *instruction >> 16;
    at += size;
    if (!suits(adapter, instruction)) continue;
    memmove(words + kept, instruction, size * sizeof *words);
    kept += size;
  }
  return kept;
}
