// Loads and stores. Memory holds only unsigned numbers, whatever the module's types.
#include "spirv/printer.h"

enum { ALIGNED_ACCESS = 2 };

spv_ref spv_component(spv_printer *p, spv_ref vector, spv_kind kind, uint32_t i) {
  static const char *const forms[] = {"$0.x", "$0.y", "$0.z", "$0.w"};
  return SPV_NODE(p, PHRASE, kind, forms[i], vector);
}

// With an unknown index, each run of cells that it may mean is chosen by a test.
static void move_cells(spv_printer *p, spv_place place, spv_value value, bool is_store) {
  uint32_t scalars = value.type->scalars;
  spv_require(p, place.fixed + (uint64_t)scalars <= place.cell_count);
  for (uint32_t at = place.fixed; at + scalars <= place.cell_count; at += place.step) {
    spv_ref *cells = spv_cells(p, value.type, place.first_cell + at).scalars;
    spv_ref is_it = spv_with(p, EQUAL, place.offset, at);
    spv_spend(p, scalars / 4);
    for (uint32_t i = 0; i < scalars; i++) {
      spv_ref *x = &value.scalars[i];
      // Two indices into structures may seem to reach another member.
      if (at > place.fixed && spv_kind_of(p, *x) != spv_kind_of(p, cells[i])) continue;
      if (is_store) {
        cells[i] = spv_select(p, is_it, *x, cells[i]);
      } else {
        *x = at == place.fixed ? cells[i] : spv_select(p, is_it, cells[i], *x);
      }
    }
    if (!place.step || spv_id_of(p, place.variable)->needs_memory) break;
  }
}

static spv_ref argument(spv_printer *p, spv_ref offset, uint32_t width) {
  if (width == 64) {
    spv_ref low = argument(p, offset, 32);
    return spv_integer(p, JOIN, low, argument(p, spv_with(p, ADD, offset, 4), 32));
  }
  spv_ref index = spv_with(p, LEAST, spv_with(p, DIVIDE, offset, 4), SPV_ARGUMENT_BYTES / 4 - 1);
  spv_ref word = SPV_NODE(p, PHRASE, U32, "a.at[$0]", index);
  if (width == 32) return word;
  word = spv_integer(p, SHIFT_RIGHT, word, spv_with(p, MULTIPLY, offset, 8));
  return spv_with(p, AND, word, (1u << width) - 1);
}

static spv_ref from_bits(spv_printer *p, spv_ref bits, spv_kind kind) {
  return kind == BOOL ? spv_not(p, spv_with(p, EQUAL, bits, 0)) : spv_bitcast(p, bits, kind);
}

static spv_ref packed(spv_printer *p, spv_kind kind, const spv_ref *bits) {
  if (kind == PAIR) return spv_add(p, PHRASE, kind, "vg_pair($0, $1)", bits, 2);
  return kind == QUAD ? spv_add(p, PHRASE, kind, "vg_quad($0, $1, $2, $3)", bits, 4) : bits[0];
}

static const char *c_type_of(spv_kind kind, uint32_t width, bool is_coherent) {
  static const char *const numbers[] = {"volatile u8", "volatile u16", "volatile u32",
                                        "volatile u64"};
  if (kind >= PAIR) return kind == PAIR ? "uint2" : "uint4";
  const char *type = numbers[width == 64 ? 3 : width / 16];
  return is_coherent ? type : type + sizeof "volatile";
}

// Of one number, or of a vector of two or four words. Outside a binding a load gives zeros.
static void move_at_once(spv_printer *p, spv_place place, spv_value value, bool is_store) {
  const spv_type *type = place.type;
  uint32_t count = type->scalars;
  spv_kind word = type->width == 64 ? U64 : U32, kind = count == 1   ? word
                                                        : count == 2 ? PAIR
                                                                     : QUAD;
  if (place.space == ARGUMENTS && !is_store) {
    value.scalars[0] = from_bits(p, argument(p, place.offset, type->width), type->kind);
    return;
  }
  spv_ref lvalue = spv_lvalue(p, place, c_type_of(kind, type->width, place.layout.is_coherent));
  spv_ref is_inside = spv_is_inside(p, place, type->bytes), bits[4] = {0};
  for (uint32_t i = 0; i < count; i++)
    bits[i] = is_store ? spv_bits(p, value.scalars[i]) : spv_literal(p, word, 0);
  bool is_checked = place.space == BINDING;
  const char *form = is_store ? (is_checked ? "if ($0) $1 = $2" : "$1 = $2")
                              : (is_checked ? "$0 ? $1 : $2" : "$1");
  spv_ref moved = SPV_NODE(p, is_store ? EFFECT : READ, is_store ? VOID : kind, form, is_inside,
                           lvalue, packed(p, kind, bits));
  for (uint32_t i = 0; i < count && !is_store; i++)
    value.scalars[i] =
        from_bits(p, count > 1 ? spv_component(p, moved, U32, i) : moved, type->kind);
}

// `alignment` is that of an ADDRESS, which only the instruction knows.
static void move(spv_printer *p, spv_place place, spv_value value, uint32_t alignment,
                 bool is_store) {
  const spv_type *type = place.type;
  spv_spend(p, 1);
  spv_require(p, type->scalars == value.type->scalars);
  if (place.space == NOWHERE)
    spv_fail(p, "it uses a variable, such as an image, that only Vulkan has");
  if (!type->scalars) return;
  if (place.space == CELLS) {
    move_cells(p, place, value, is_store);
    return;
  }
  if (place.space != ADDRESS) alignment = spv_alignment(place);
  bool is_whole = type->op == OpTypeVector && type->width == 32 && type->count != 3 &&
                  alignment >= type->bytes && !place.component_stride &&
                  !place.layout.is_coherent && place.space != ARGUMENTS;
  if (is_whole || !type->count) {
    move_at_once(p, place, value, is_store);
    return;
  }
  for (uint32_t i = 0; i < type->count; i++) {
    uint32_t first = 0;
    const spv_type *part_type = spv_part(p, type, i, &first);
    spv_place part = spv_part_of_place(p, place, i);
    uint32_t bits = alignment | (part.fixed - place.fixed);
    move(p, part, (spv_value){part_type, value.scalars + first}, alignment ? bits & (0 - bits) : 0,
         is_store);
  }
}

void spv_store(spv_printer *p, spv_place place, spv_value value, uint32_t alignment) {
  move(p, place, value, alignment, true);
}

static uint32_t stated_alignment(spv_printer *p, const spv_instruction *in, uint32_t i) {
  return i < in->count && in->operands[i] & ALIGNED_ACCESS ? spv_word(p, in, i + 1) : 0;
}

void spv_run_load(spv_printer *p, const spv_instruction *in) {
  spv_place place = spv_place_of(p, spv_word(p, in, 0));
  move(p, place, spv_result(p, in), stated_alignment(p, in, 1), false);
}

void spv_run_store(spv_printer *p, const spv_instruction *in) {
  spv_place place = spv_place_of(p, spv_word(p, in, 0));
  spv_store(p, place, spv_operand(p, in, 1), stated_alignment(p, in, 2));
}
