// Pointers, which are followed while printing and so never appear in the text.
#include "spirv/printer.h"

#define MOST_CELLS_TO_SEARCH 32 // a larger variable with an unknown index goes to memory

spv_place spv_place_of(spv_printer *p, uint32_t id) {
  const spv_id *pointer = spv_id_of(p, id);
  if (pointer->place) return *pointer->place;
  spv_value value = spv_value_of(p, id);
  spv_require(p, value.type->op == OpTypePointer && value.type->element);
  if (p->is_users) spv_fail(p, "it reaches memory other than through its variables");
  return (spv_place){.space = ADDRESS,
                     .type = value.type->element,
                     .base = spv_get(p, value, 0),
                     .offset = spv_literal(p, U64, 0)};
}

void spv_set_place(spv_printer *p, uint32_t id, spv_place place) {
  spv_id *pointer = spv_id_of(p, id);
  if (!pointer->place) pointer->place = spv_zeros(p, 1, sizeof place);
  *pointer->place = place;
}

static uint32_t common_divisor(uint32_t a, uint32_t b) { return b ? common_divisor(b, a % b) : a; }

spv_place spv_moved(spv_printer *p, spv_place place, spv_ref index, uint32_t stride) {
  uint64_t literal;
  if (spv_is_literal(p, index, &literal)) {
    place.fixed += literal * stride;
  } else {
    place.step = common_divisor(place.step, stride);
  }
  index = spv_resized(p, index, spv_kind_of(p, place.offset), false);
  place.offset = spv_integer(p, ADD, place.offset, spv_with(p, MULTIPLY, index, stride));
  return place;
}

// Of the offset. Arrays and bindings start on a multiple of 16.
uint32_t spv_alignment(spv_place place) {
  uint32_t bits = place.fixed | place.step | 16;
  return bits & (0 - bits);
}

static spv_place element_at(spv_printer *p, spv_place place, spv_ref index) {
  const spv_type *whole = place.type, *element = whole->element;
  spv_require(p, element && whole->op != OpTypePointer);
  if (whole->rows) spv_fail(p, "it indexes a cooperative matrix, which only Vulkan can do");
  uint32_t stride = place.space == CELLS ? element->scalars : spv_own_stride(element);
  if (place.space >= ARGUMENTS && whole->op == OpTypeMatrix) {
    stride = place.layout.is_row_major ? whole->width / 8 : place.layout.matrix_stride;
    if (place.layout.is_row_major) place.component_stride = place.layout.matrix_stride;
  } else if (place.space >= ARGUMENTS && whole->op != OpTypeVector) {
    stride = whole->given_stride;
  } else if (place.component_stride) {
    stride = place.component_stride;
  }
  place.type = element;
  return spv_moved(p, place, index, stride);
}

spv_place spv_part_of_place(spv_printer *p, spv_place place, uint32_t i) {
  if (!place.type->members) return element_at(p, place, spv_u32(p, i));
  spv_require(p, i < place.type->count);
  const spv_member *member = &place.type->members[i];
  bool was_coherent = place.layout.is_coherent;
  place.type = member->type;
  place.layout = member->layout;
  place.layout.is_coherent |= was_coherent;
  uint32_t offset = place.space >= ARGUMENTS ? member->given_offset : member->own_offset;
  return spv_moved(p, place, spv_u32(p, place.space == CELLS ? member->first_scalar : offset), 1);
}

static spv_place indexed(spv_printer *p, spv_place place, spv_value index) {
  spv_require(p, index.type->op == OpTypeInt);
  spv_ref at = spv_widened(p, index.type, index.scalars[0], index.type->is_signed);
  uint64_t literal;
  bool is_known = spv_is_literal(p, at, &literal);
  at = spv_resized(p, at, spv_kind_of(p, place.offset), index.type->is_signed);
  if (place.space == CELLS && !is_known && place.cell_count > MOST_CELLS_TO_SEARCH)
    p->must_restart = spv_id_of(p, place.variable)->needs_memory = true;
  // A binding is checked as a whole, when it is read or written.
  if (place.space < BINDING && (is_known || (p->is_users && place.space != CELLS))) {
    spv_require(p, place.type->count > 0);
    at = spv_with(p, LEAST, at, place.type->count - 1);
  }
  return element_at(p, place, at);
}

void spv_access_chain(spv_printer *p, const spv_instruction *in) {
  spv_place place = spv_place_of(p, spv_word(p, in, 0));
  for (uint32_t i = 1; i < in->count; i++) {
    place = place.type->members ? spv_part_of_place(p, place, spv_constant_operand(p, in, i))
                                : indexed(p, place, spv_operand(p, in, i));
  }
  spv_value result = spv_result(p, in);
  spv_require(p, result.type->op == OpTypePointer);
  if (place.space == ADDRESS) spv_set(p, result, 0, spv_integer(p, ADD, place.base, place.offset));
  spv_set_place(p, in->result, place);
}

static spv_ref bytes_of_binding(spv_printer *p, spv_place place) {
  return SPV_NODE(p, PHRASE, U64, "b.at[$0].bytes", place.base);
}

void spv_array_length(spv_printer *p, const spv_instruction *in) {
  spv_place place = spv_part_of_place(p, spv_place_of(p, spv_word(p, in, 0)), spv_word(p, in, 1));
  spv_require(p, place.space == BINDING && place.type->given_stride);
  spv_ref bytes = bytes_of_binding(p, place);
  bytes = spv_integer(p, SUBTRACT, bytes, spv_integer(p, LEAST, bytes, place.offset));
  spv_ref length = spv_with(p, DIVIDE, bytes, place.type->given_stride);
  spv_set(p, spv_result(p, in), 0, spv_half_of(p, LOW, length));
}

// The offset is aligned to `bytes`, so its last byte does not wrap around.
spv_ref spv_is_inside(spv_printer *p, spv_place place, uint32_t bytes) {
  if (place.space != BINDING) return spv_literal(p, BOOL, 1);
  spv_require(p, spv_alignment(place) >= bytes);
  spv_ref last = spv_with(p, ADD, place.offset, bytes - 1);
  return spv_integer(p, BELOW, last, bytes_of_binding(p, place));
}

spv_ref spv_lvalue(spv_printer *p, spv_place place, const char *c_type) {
  spv_ref type = spv_words(p, c_type);
  if (place.space == BINDING || place.space == ADDRESS) {
    spv_ref start = place.base;
    if (place.space == BINDING) start = SPV_NODE(p, PHRASE, U64, "b.at[$0].address", start);
    spv_ref address = spv_integer(p, ADD, start, place.offset);
    return SPV_NODE(p, PHRASE, WORDS, "vg_global($0, $1)", type, address);
  }
  spv_require(p, place.space == SHARED || place.space == PRIVATE);
  uint64_t literal;
  spv_ref rest = spv_without_literal(p, place.offset, &literal);
  const char *form =
      place.space == SHARED ? "vg_shared($0, m$1, $2, $3)" : "vg_private($0, m$1, $2, $3)";
  return SPV_NODE(p, PHRASE, WORDS, form, type, place.base, rest, spv_u32(p, literal));
}
