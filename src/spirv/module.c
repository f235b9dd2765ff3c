// Reads all that comes before the functions, and finds where each function and block starts.
#include <string.h>

#include "spirv/printer.h"

enum { MAGIC = 0x07230203, HEADER_WORDS = 5, COMPUTE_MODEL = 5 };
enum { LOCAL_SIZE = 17, LOCAL_SIZE_ID = 38 };
enum { BUILT_IN = 11, NO_CONTRACTION = 42, WORKGROUP_SIZE = 25 };

void spv_skip(spv_printer *p, const spv_instruction *in) { (void)p, (void)in; }

void spv_run(spv_printer *p, const spv_instruction *in) {
  // NOLINTBEGIN(bugprone-branch-clone)
  switch (in->op) {
#define VALUE(name, number, run)                                                                   \
  case Op##name:                                                                                   \
    run(p, in);                                                                                    \
    break;
#define OTHER VALUE
#define GLSL(name, number, run)                                                                    \
  case Glsl##name:                                                                                 \
    run(p, in);                                                                                    \
    break;
#include "spirv/instructions.def"
#undef VALUE
#undef OTHER
#undef GLSL
  default: spv_refuse(p, in);
  }
  // NOLINTEND(bugprone-branch-clone)
}

bool spv_starts_with(const spv_instruction *in, uint32_t first, const char *text, size_t length) {
  for (size_t i = 0; i < length; i++) {
    size_t word = first + i / 4;
    if (word >= in->count || (in->operands[word] >> i % 4 * 8 & 255) != (unsigned char)text[i])
      return false;
  }
  return true;
}

void spv_declare(spv_printer *p, const spv_instruction *in) {
  spv_require(p, !p->function);
  if (in->op == OpEntryPoint) {
    const char *name = p->request->entry_point;
    if (spv_word(p, in, 0) == COMPUTE_MODEL && spv_starts_with(in, 2, name, strlen(name) + 1))
      p->entry = spv_word(p, in, 1);
    return;
  }
  spv_id *id = spv_id_of(p, spv_word(p, in, 0));
  if (in->op == OpExtInstImport) {
    id->is_glsl = spv_starts_with(in, 1, "GLSL.std.450", sizeof "GLSL.std.450");
    id->is_ignored = spv_starts_with(in, 1, "NonSemantic.", strlen("NonSemantic."));
  } else if (in->op == OpExecutionMode || in->op == OpExecutionModeId) {
    SPV_PUSH(p, p->modes, *in);
  } else if (in->op == OpDecorate && spv_word(p, in, 1) == NO_CONTRACTION) {
    id->is_precise = true;
  } else {
    spv_note *note = spv_zeros(p, 1, sizeof *note);
    *note = (spv_note){*in, id->notes};
    id->notes = note;
  }
}

bool spv_decoration(spv_printer *p, uint32_t id, uint32_t decoration, uint32_t *value) {
  for (const spv_note *note = spv_id_of(p, id)->notes; note; note = note->next) {
    const spv_instruction *in = &note->decoration;
    spv_spend(p, 1);
    if (in->op != OpDecorate || spv_word(p, in, 1) != decoration) continue;
    if (value) *value = spv_word(p, in, 2);
    return true;
  }
  return false;
}

static void find_blocks(spv_printer *p, const uint32_t *at) {
  uint32_t function = 0, label = 0;
  while (at < p->request->words + p->request->word_count) {
    spv_instruction in = spv_decode(p, at);
    if (in.op == OpFunction || in.op == OpLabel) {
      label = in.op == OpLabel ? spv_word(p, &in, 0) : 0;
      if (in.op == OpFunction) function = in.result;
      spv_id *id = spv_id_of(p, in.op == OpLabel ? label : function);
      spv_require(p, !id->code);
      id->code = in.end;
      id->owner = label ? function : 0;
    } else if (in.op == OpLoopMerge) {
      spv_id_of(p, label)->loop_merge = at;
    } else if (in.op == OpPhi) {
      spv_id_of(p, label)->has_phis = spv_id_of(p, function)->has_phis = true;
    }
    at = in.end;
  }
}

// A constant that is decorated as the size overrides the execution mode.
static void find_group_size(spv_printer *p, uint32_t constant) {
  for (uint32_t i = 0; i < p->modes.count; i++) {
    const spv_instruction *in = &p->modes.at[i];
    uint32_t mode = spv_word(p, in, 1);
    if (spv_word(p, in, 0) != p->entry || (mode != LOCAL_SIZE && mode != LOCAL_SIZE_ID)) continue;
    for (uint32_t axis = 0; axis < 3; axis++) {
      p->group_size[axis] =
          mode == LOCAL_SIZE ? spv_word(p, in, 2 + axis) : spv_constant_operand(p, in, 2 + axis);
    }
  }
  for (uint32_t axis = 0; axis < 3; axis++) {
    uint64_t size = p->group_size[axis];
    if (constant)
      spv_require(p, spv_is_literal(p, spv_get(p, spv_value_of(p, constant), axis), &size));
    if (size < 1 || size > 65536) spv_fail(p, "its workgroup size is missing or out of range");
    p->group_size[axis] = size;
  }
}

void spv_read_module(spv_printer *p) {
  const uint32_t *words = p->request->words;
  if (p->request->word_count < HEADER_WORDS || words[0] != MAGIC) spv_fail(p, "it is not SPIR-V");
  if (words[3] > SPV_MOST_IDS) spv_fail(p, "it has more than %u ids", SPV_MOST_IDS);
  p->id_count = words[3];
  p->ids = spv_zeros(p, p->id_count, sizeof *p->ids);
  const uint32_t *at = words + HEADER_WORDS;
  uint32_t size_constant = 0, built_in;
  for (spv_instruction in; (in = spv_decode(p, at)).op != OpFunction; at = in.end) {
    spv_run(p, &in);
    if ((in.op == OpConstantComposite || in.op == OpSpecConstantComposite) &&
        spv_decoration(p, in.result, BUILT_IN, &built_in) && built_in == WORKGROUP_SIZE)
      size_constant = in.result;
  }
  find_blocks(p, at);
  if (!p->entry) spv_fail(p, "it has no compute entry point of that name");
  find_group_size(p, size_constant);
}
