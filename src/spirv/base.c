// Failure, the limits on time and memory, and checked reading of words.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "spirv/printer.h"

#define SPARE_BYTES 32768

struct spv_block {
  _Alignas(max_align_t) spv_block *previous;
  spv_block *next;
  size_t bytes;
};

void spv_fail(spv_printer *p, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(p->problem, p->room, format, arguments);
  va_end(arguments);
  longjmp(p->failure, 1);
}

const char *spv_name(uint32_t op) {
  static const struct {
    uint32_t op;
    const char *name;
  } names[] = {
#define VALUE(name, number, run) {Op##name, "Op" #name},
#define OTHER VALUE
#define GLSL(name, number, run) {Glsl##name, #name},
#include "spirv/instructions.def"
#undef VALUE
#undef OTHER
#undef GLSL
  };
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    if (names[i].op == op) return names[i].name;
  }
  return NULL;
}

void spv_fail_as_invalid(spv_printer *p) {
  const char *name = p->running_op ? spv_name(p->running_op) : NULL;
  spv_fail(p, "its SPIR-V is invalid%s%s", name ? " at an " : "", name ? name : "");
}

void spv_refuse(spv_printer *p, const spv_instruction *in) {
  const char *name = spv_name(in->op);
  if (name) spv_fail(p, "it uses %s in a way that only Vulkan can run", name);
  spv_fail(p, "it uses %s instruction %u, which only Vulkan can run",
           in->op < GLSL_FIRST ? "SPIR-V" : "GLSL.std.450", (unsigned)in->op % GLSL_FIRST);
}

void spv_spend(spv_printer *p, uint32_t steps) {
  p->steps += steps;
  if (p->steps > SPV_MOST_STEPS) spv_fail(p, "it is too long once its calls are inlined");
}

static void link_block(spv_printer *p, spv_block *block) {
  block->previous = NULL;
  block->next = p->blocks;
  if (p->blocks) p->blocks->previous = block;
  p->blocks = block;
  p->held_bytes += block->bytes;
}

static void unlink_block(spv_printer *p, spv_block *block) {
  *(block->previous ? &block->previous->next : &p->blocks) = block->next;
  if (block->next) block->next->previous = block->previous;
  p->held_bytes -= block->bytes;
}

void *spv_resize(spv_printer *p, void *memory, size_t bytes) {
  if (bytes > SPV_MOST_BYTES - p->held_bytes) spv_fail(p, "it is too large to translate");
  spv_block *old = memory ? (spv_block *)memory - 1 : NULL;
  if (old) unlink_block(p, old);
  spv_block *block = realloc(old, sizeof *block + bytes);
  if (!block) {
    free(old);
    spv_fail(p, "there is not enough memory to translate it");
  }
  block->bytes = bytes;
  link_block(p, block);
  return block + 1;
}

void spv_free(spv_printer *p, void *memory) {
  spv_block *block = (spv_block *)memory - 1;
  unlink_block(p, block);
  free(block);
}

void spv_free_all(spv_printer *p) {
  for (spv_block *block = p->blocks, *next; block; block = next) {
    next = block->next;
    free(block);
  }
}

void *spv_zeros(spv_printer *p, size_t count, size_t size) {
  size_t bytes = count * size / 8 * 8 + 8;
  if (bytes > SPARE_BYTES / 4) return memset(spv_resize(p, NULL, bytes), 0, bytes);
  if (!p->spare || bytes > (size_t)(p->spare_end - p->spare)) {
    p->spare = spv_resize(p, NULL, SPARE_BYTES);
    p->spare_end = p->spare + SPARE_BYTES;
  }
  p->spare += bytes;
  return memset(p->spare - bytes, 0, bytes);
}

void *spv_with_room(spv_printer *p, void *items, uint32_t *room, size_t count, size_t size) {
  if (items && count <= *room) return items;
  count += count / 2 + 64;
  items = spv_resize(p, items, count * size);
  *room = count;
  return items;
}

static bool has_result(uint32_t op) {
  switch (op) {
#define VALUE(name, number, run) case Op##name:
#define OTHER(name, number, run)
#define GLSL OTHER
#include "spirv/instructions.def"
#undef VALUE
#undef OTHER
#undef GLSL
    return true;
  default: return false;
  }
}

spv_instruction spv_decode(spv_printer *p, const uint32_t *at) {
  size_t left = p->request->words + p->request->word_count - at;
  spv_require(p, left > 0 && *at >> 16 > 0 && *at >> 16 <= left);
  spv_instruction in = {*at & 0xffff, 0, 0, (*at >> 16) - 1, at + 1, at + (*at >> 16)};
  spv_spend(p, 1 + in.count / 8);
  p->running_op = in.op;
  if (!has_result(in.op)) return in;
  spv_require(p, in.count >= 2);
  return (spv_instruction){in.op, at[1], at[2], in.count - 2, at + 3, in.end};
}

uint32_t spv_word(spv_printer *p, const spv_instruction *in, uint32_t i) {
  spv_require(p, i < in->count);
  return in->operands[i];
}

spv_id *spv_id_of(spv_printer *p, uint32_t id) {
  spv_require(p, id > 0 && id < p->id_count);
  return &p->ids[id];
}
