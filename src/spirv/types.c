// Types, as lists of scalars and as bytes.
#include <string.h>

#include "spirv/printer.h"

enum { ROW_MAJOR = 4, ARRAY_STRIDE = 6, MATRIX_STRIDE, VOLATILE = 21, COHERENT = 23, OFFSET = 35 };
enum { SUBGROUP_SCOPE = 3, BFLOAT_ENCODING = 0 };

const spv_type *spv_type_of(spv_printer *p, uint32_t id) {
  const spv_type *type = spv_id_of(p, id)->as_type;
  spv_require(p, type);
  return type;
}

static uint64_t rounded_up(uint64_t x, uint32_t unit) { return (x + unit - 1) / unit * unit; }

uint32_t spv_own_stride(const spv_type *element) {
  return rounded_up(element->bytes, element->alignment);
}

static void set_size(spv_printer *p, spv_type *type, uint64_t scalars, uint64_t bytes) {
  if (scalars > SPV_MOST_OBJECT_BYTES || bytes > SPV_MOST_OBJECT_BYTES)
    spv_fail(p, "it has a type of more than %u bytes", SPV_MOST_OBJECT_BYTES);
  type->scalars = scalars;
  type->bytes = bytes;
}

static void define_scalar(spv_type *type, spv_kind kind, uint32_t width) {
  type->kind = kind;
  type->width = width;
  type->scalars = 1;
  type->bytes = type->alignment = width / 8;
}

static void define_number(spv_printer *p, spv_type *type, const spv_instruction *in) {
  uint32_t width = spv_word(p, in, 1);
  type->is_float = in->op == OpTypeFloat;
  type->is_signed = !type->is_float && spv_word(p, in, 2);
  type->is_bfloat = type->is_float && in->count > 2;
  if (type->is_bfloat &&
      (width != 16 || in->operands[2] != BFLOAT_ENCODING || p->request->language != SPV_CUDA))
    spv_refuse(p, in);
  spv_require(p, width == 16 || width == 32 || width == 64 || (width == 8 && !type->is_float));
  spv_kind word = type->is_float && width == 32 ? F32 : U32;
  define_scalar(type, width < 64 ? word : type->is_float ? F64 : U64, width);
}

static void define_sequence(spv_printer *p, spv_type *type, uint32_t element_id, uint32_t count) {
  const spv_type *element = spv_type_of(p, element_id);
  uint32_t op = type->op;
  bool is_array = op == OpTypeArray || op == OpTypeRuntimeArray;
  if (!is_array) *type = *element;
  type->op = op;
  type->element = element;
  type->count = count;
  type->depth = element->depth + 1;
  type->alignment = element->alignment;
  set_size(p, type, (uint64_t)count * element->scalars, (uint64_t)count * spv_own_stride(element));
}

static void define_vector(spv_printer *p, spv_type *type, const spv_instruction *in) {
  uint32_t count = spv_word(p, in, 2);
  spv_require(p, count >= 2 && count <= 4);
  define_sequence(p, type, spv_word(p, in, 1), count);
  uint32_t op = type->element->op;
  spv_require(p, in->op == OpTypeMatrix ? op == OpTypeVector && type->is_float
                                        : op >= OpTypeBool && op <= OpTypeFloat);
  if (in->op == OpTypeVector && count != 3 && type->width == 32) type->alignment = type->bytes;
}

static void define_struct(spv_printer *p, spv_type *type, const spv_instruction *in) {
  type->count = in->count - 1;
  type->members = spv_zeros(p, type->count, sizeof *type->members);
  for (uint32_t i = 0; i < type->count; i++) {
    const spv_type *member = spv_type_of(p, in->operands[1 + i]);
    uint64_t offset = rounded_up(type->bytes, member->alignment);
    type->members[i] = (spv_member){member, type->scalars, offset, 0, {0, false, false}};
    set_size(p, type, (uint64_t)type->scalars + member->scalars, offset + member->bytes);
    if (member->alignment > type->alignment) type->alignment = member->alignment;
    if (member->depth >= type->depth) type->depth = member->depth + 1;
  }
  for (const spv_note *note = spv_id_of(p, in->operands[0])->notes; note; note = note->next) {
    const spv_instruction *given = &note->decoration;
    if (given->op != OpMemberDecorate) continue;
    spv_require(p, spv_word(p, given, 1) < type->count);
    spv_member *member = &type->members[given->operands[1]];
    uint32_t decoration = spv_word(p, given, 2);
    if (decoration == OFFSET) member->given_offset = spv_word(p, given, 3);
    if (decoration == MATRIX_STRIDE) member->layout.matrix_stride = spv_word(p, given, 3);
    if (decoration == ROW_MAJOR) member->layout.is_row_major = true;
    if (decoration == COHERENT || decoration == VOLATILE) member->layout.is_coherent = true;
  }
}

// A lane has two neighbours of each 8 x 8 block: two sums in f32, or a word of two halves.
static void define_fragment(spv_printer *p, spv_type *type, const spv_instruction *in) {
  uint32_t rows = spv_constant_operand(p, in, 3), columns = spv_constant_operand(p, in, 4);
  uint32_t use = spv_constant_operand(p, in, 5);
  const spv_type *element = spv_type_of(p, spv_word(p, in, 1));
  if (p->request->language != SPV_CUDA || spv_constant_operand(p, in, 2) != SUBGROUP_SCOPE ||
      rows % 16 || columns % (use == SPV_USE_A ? 16 : 8) || !rows || !columns || rows > 512 ||
      columns > 512 || use > SPV_USE_SUMS || element->op != OpTypeFloat ||
      element->width != (use == SPV_USE_SUMS ? 32 : 16))
    spv_refuse(p, in);
  define_sequence(p, type, in->operands[1], rows * columns / (use == SPV_USE_SUMS ? 32 : 64));
  type->rows = rows;
  type->columns = columns;
  type->use = use;
}

void spv_define_type(spv_printer *p, const spv_instruction *in) {
  spv_id *id = spv_id_of(p, spv_word(p, in, 0));
  spv_type *early = id->as_type;
  if (early) {
    spv_require(p, in->op == OpTypePointer && early->op == OpTypePointer && !early->element);
    early->element = spv_type_of(p, spv_word(p, in, 2));
    return;
  }
  spv_type *type = spv_zeros(p, 1, sizeof *type);
  type->op = in->op;
  type->alignment = 1;
  switch (in->op) {
  case OpTypeBool: define_scalar(type, BOOL, 32); break;
  case OpTypeInt:
  case OpTypeFloat: define_number(p, type, in); break;
  case OpTypeVector:
  case OpTypeMatrix: define_vector(p, type, in); break;
  case OpTypeArray:
  case OpTypeRuntimeArray:
    define_sequence(p, type, spv_word(p, in, 1),
                    in->op == OpTypeArray ? spv_constant_operand(p, in, 2) : 0);
    spv_decoration(p, in->operands[0], ARRAY_STRIDE, &type->given_stride);
    break;
  case OpTypeStruct: define_struct(p, type, in); break;
  case OpTypeCooperativeMatrixKHR: define_fragment(p, type, in); break;
  case OpTypePointer:
  case OpTypeForwardPointer:
    type->op = OpTypePointer;
    type->storage = spv_word(p, in, 1);
    if (in->op == OpTypePointer) type->element = spv_type_of(p, spv_word(p, in, 2));
    if (type->storage == SPV_PHYSICAL_STORAGE) define_scalar(type, U64, 64);
    break;
  default: break;
  }
  if (type->depth > SPV_MOST_DEPTH) spv_fail(p, "its types are nested too deeply");
  id->as_type = type;
}

const spv_type *spv_part(spv_printer *p, const spv_type *type, uint32_t i, uint32_t *first_scalar) {
  spv_require(p, i < type->count);
  *first_scalar += type->members ? type->members[i].first_scalar : i * type->element->scalars;
  return type->members ? type->members[i].type : type->element;
}

void spv_fill_with_zeros(spv_printer *p, const spv_type *type, spv_ref *scalars) {
  spv_spend(p, 1);
  if (!type->scalars) return;
  if (type->members) {
    for (uint32_t i = 0; i < type->count; i++)
      spv_fill_with_zeros(p, type->members[i].type, scalars + type->members[i].first_scalar);
    return;
  }
  uint32_t period = type->count ? type->element->scalars : 1;
  if (type->count) {
    spv_fill_with_zeros(p, type->element, scalars);
  } else {
    *scalars = spv_literal(p, type->kind, 0);
  }
  spv_spend(p, type->scalars / 8);
  for (uint32_t i = period; i < type->scalars; i++) scalars[i] = scalars[i - period];
}
