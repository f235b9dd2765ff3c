// warpgroups.glsl's products, as PTX's wgmma with `a` in registers. The matrices lie as fragments.c
// says. A block of `b` is eight lines of one octet, and places and steps count octets.
#include <stdio.h>

#include "spirv/printer.h"

enum { A = 1, B_AT, PLANE, ALONG_K, IS_ALONE, SUMS };

spv_ref spv_largest_shared_array(spv_printer *p) {
  spv_array largest = {0};
  for (const spv_array *array = p->arrays.at; array < p->arrays.at + p->arrays.count; array++) {
    if (array->is_shared && array->bytes > largest.bytes) largest = *array;
  }
  return SPV_NODE(p, PHRASE, WORDS, "m$0", spv_u32(p, largest.variable));
}

// The instruction's dtype and columns, whether it adds to its sums and turns `b`, and its operands'
// places in the text of the assembly.
static spv_ref form_of(spv_printer *p, spv_value a, spv_value sums, bool adds, bool along_k) {
  const uint32_t n = sums.type->scalars;
  const size_t room = 8 * (size_t)n + 128;
  char *text = spv_zeros(p, room, 1);
  size_t used = snprintf(text, room, "%s, %u, %d, %d, \"{%%0", a.type->is_bfloat ? "bf16" : "f16",
                         sums.type->columns, adds, !along_k);
  for (uint32_t i = 1; i < n; i++) used += snprintf(text + used, room - used, ",%%%u", i);
  snprintf(text + used, room - used, "}, {%%%u,%%%u,%%%u,%%%u}\", \"%%%u, %%%u\", \"%%%u\"", n,
           n + 1, n + 2, n + 3, n + 4, n + 5, n + 6);
  return spv_words(p, text);
}

// The instruction takes the blocks down and then across.
static spv_ref list_of(spv_printer *p, spv_value sums, bool adds) {
  const uint32_t count = sums.type->scalars;
  spv_ref list = spv_words(p, "");
  for (uint32_t i = 0; i < count; i++) {
    const spv_ref sum = sums.scalars[i / 2 % 2 * (count / 2) + i / 4 * 2 + i % 2];
    list =
        SPV_NODE(p, PHRASE, WORDS, adds ? "$0, vg_old_sum($1)" : "$0, vg_new_sum($1)", list, sum);
  }
  return list;
}

// Keeps the compiler from moving arithmetic on these past the instructions that order products.
static void pin(spv_printer *p, const spv_ref *from, spv_ref *to, uint32_t count) {
  for (uint32_t i = 0; i < count; i++) {
    const spv_kind kind = spv_kind_of(p, from[i]);
    to[i] = SPV_NODE(p, READ, kind, kind == F32 ? "vg_pin_float($0)" : "vg_pin_word($0)", from[i]);
  }
}

void spv_warpgroup_product(spv_printer *p, const spv_instruction *in) {
  const spv_value a = spv_operand(p, in, A), given = spv_operand(p, in, SUMS);
  const spv_value sums = spv_result(p, in);
  const uint32_t count = sums.type->scalars, blocks = a.type->columns / 8;
  const uint32_t plane = spv_constant_operand(p, in, PLANE);
  const bool along_k = spv_constant_operand(p, in, ALONG_K);
  const bool is_alone = spv_constant_operand(p, in, IS_ALONE);
  const uint32_t k_step = along_k ? plane : 8, n_step = along_k ? 8 : plane;
  uint64_t first, bits;
  const spv_ref at = spv_without_literal(p, spv_scalar_operand(p, in, B_AT), &first);
  // The instruction changes its sums in place, so they need names of their own.
  bool adds = false;
  for (uint32_t i = 0; i < count; i++) {
    adds |= !spv_is_literal(p, given.scalars[i], &bits) || bits;
    sums.scalars[i] = SPV_NODE(p, READ, F32, "$0", given.scalars[i]);
  }
  spv_ref *words = a.scalars;
  if (is_alone) {
    words = spv_zeros(p, a.type->scalars, sizeof *words);
    pin(p, a.scalars, words, a.type->scalars);
    if (adds) pin(p, sums.scalars, sums.scalars, count);
    spv_statement(p, EFFECT, "vg_warpgroup_begin()");
  }
  for (uint32_t k = 0; k < blocks; k += 2, adds = true) {
    const spv_ref b = SPV_NODE(p, PHRASE, WORDS, "$0, $1, $2, $3", spv_largest_shared_array(p), at,
                               spv_u32(p, first + k * k_step + (k_step << 16)), spv_u32(p, n_step));
    SPV_NODE(p, EFFECT, VOID, "vg_warpgroup_product($0, $1, $2, $3, $4, $5$6)",
             form_of(p, a, sums, adds, along_k), words[k], words[blocks + k], words[k + 1],
             words[blocks + k + 1], b, list_of(p, sums, adds));
  }
  if (!is_alone) return;
  spv_statement(p, EFFECT, "vg_warpgroup_commit(); vg_warpgroup_wait(0)");
  pin(p, sums.scalars, sums.scalars, count);
}
