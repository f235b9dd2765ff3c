// Where each variable lives, and the values of the built-in ones.
#include "spirv/printer.h"

enum { INPUT = 1, UNIFORM, WORKGROUP = 4, PRIVATE_STORAGE = 6, FUNCTION, PUSH_CONSTANT = 9 };
enum { STORAGE_BUFFER = 12 };
enum { BUILT_IN = 11, VOLATILE = 21, COHERENT = 23, BINDING_NUMBER = 33 };
enum { GROUP_COUNT = 24, GROUP_SIZE, GROUP_ID, LOCAL_ID, GLOBAL_ID, LOCAL_INDEX };
enum { SUBGROUP_SIZE = 36, SUBGROUP_COUNT = 38, SUBGROUP_ID = 40, LANE };
enum { EQUAL_MASK = 4416, AT_LEAST_MASK, ABOVE_MASK, AT_MOST_MASK, BELOW_MASK };

#define MOST_CELLS 2048 // of one variable

uint32_t spv_new_cells(spv_printer *p, const spv_type *type) {
  if (type->scalars > SPV_MOST_SCALARS)
    spv_fail(p, "it copies more than %u numbers as one value", SPV_MOST_SCALARS);
  uint32_t first = p->cells.count;
  SPV_RESERVE(p, p->cells, type->scalars);
  spv_fill_with_zeros(p, type, p->cells.at + first);
  p->cells.count += type->scalars;
  return first;
}

// Valid until more cells are made.
spv_value spv_cells(spv_printer *p, const spv_type *type, uint32_t first) {
  spv_require(p, (uint64_t)first + type->scalars <= p->cells.count);
  return (spv_value){type, p->cells.at + first};
}

static spv_ref local_id(spv_printer *p, uint32_t axis) {
  static const char *const forms[] = {"vg_thread(x, 0)", "vg_thread(y, 1)", "vg_thread(z, 2)"};
  uint32_t size = p->group_size[axis];
  if (size == 1) return spv_u32(p, 0);
  spv_ref id = spv_add(p, PHRASE, U32, forms[axis], NULL, 0);
  // NVRTC does not take the range from the launch bounds.
  if (p->request->language == SPV_CUDA && (size & (size - 1)) == 0)
    return spv_with(p, AND, id, size - 1);
  p->nodes.at[id].bits = size - 1;
  return id;
}

static spv_ref local_index(spv_printer *p) {
  spv_ref index = spv_u32(p, 0);
  for (uint32_t axis = 3; axis--;) {
    index = spv_with(p, MULTIPLY, index, p->group_size[axis]);
    index = spv_integer(p, ADD, index, local_id(p, axis));
  }
  return index;
}

spv_ref spv_lane(spv_printer *p) {
  return spv_with(p, REMAINDER, local_index(p), spv_subgroup_size(p->request->language));
}

static spv_ref lane_mask(spv_printer *p, uint32_t which) {
  spv_ref own = spv_integer(p, SHIFT_LEFT, spv_u32(p, 1), spv_lane(p));
  if (which == EQUAL_MASK) return own;
  spv_ref mask = spv_with(p, SUBTRACT, own, 1);
  if (which == ABOVE_MASK || which == AT_MOST_MASK) mask = spv_integer(p, OR, mask, own);
  if (which == AT_MOST_MASK || which == BELOW_MASK) return mask;
  return spv_with(p, XOR, mask, ((uint64_t)1 << spv_subgroup_size(p->request->language)) - 1);
}

static spv_ref built_in(spv_printer *p, uint32_t which, uint32_t i) {
  static const char *const groups[] = {"vg_group(x, 0)", "vg_group(y, 1)", "vg_group(z, 2)"};
  static const char *const counts[] = {"vg_grid(x, 0)", "vg_grid(y, 1)", "vg_grid(z, 2)"};
  if (which >= EQUAL_MASK && which <= BELOW_MASK) return i ? spv_u32(p, 0) : lane_mask(p, which);
  const uint32_t *size = p->group_size, lanes = spv_subgroup_size(p->request->language);
  spv_require(p, i < 3);
  switch (which) {
  case GROUP_COUNT: return spv_add(p, PHRASE, U32, counts[i], NULL, 0);
  case GROUP_SIZE: return spv_u32(p, size[i]);
  case GROUP_ID: return spv_add(p, PHRASE, U32, groups[i], NULL, 0);
  case LOCAL_ID: return local_id(p, i);
  case GLOBAL_ID: {
    spv_ref first = spv_with(p, MULTIPLY, built_in(p, GROUP_ID, i), size[i]);
    return spv_integer(p, ADD, first, local_id(p, i));
  }
  case LOCAL_INDEX: return local_index(p);
  case SUBGROUP_SIZE: return spv_u32(p, lanes);
  case SUBGROUP_COUNT: return spv_u32(p, (size[0] * size[1] * size[2] + lanes - 1) / lanes);
  case SUBGROUP_ID: return spv_with(p, DIVIDE, local_index(p), lanes);
  case LANE: return spv_lane(p);
  default: spv_fail(p, "it uses the built-in variable %u, which only Vulkan has", (unsigned)which);
  }
}

static void put_in_cells(spv_printer *p, spv_place *place) {
  place->space = CELLS;
  place->first_cell = spv_new_cells(p, place->type);
  place->cell_count = place->type->scalars;
}

static void put_in_memory(spv_printer *p, spv_place *place, spv_space space) {
  spv_id *id = spv_id_of(p, place->variable);
  spv_require(p, place->type->bytes > 0);
  if (!id->has_array)
    SPV_PUSH(p, p->arrays, ((spv_array){place->variable, place->type->bytes, space == SHARED}));
  id->has_array = true;
  place->space = space;
  place->base = spv_u32(p, place->variable);
}

static void bind(spv_printer *p, spv_place *place) {
  uint32_t number = UINT32_MAX, id = place->variable;
  spv_decoration(p, id, BINDING_NUMBER, &number);
  if (place->type->op != OpTypeStruct || number >= (uint32_t)p->request->binding_count) return;
  place->space = BINDING;
  place->base = spv_u32(p, number);
  place->offset = spv_literal(p, U64, 0);
  place->layout.is_coherent =
      spv_decoration(p, id, COHERENT, NULL) || spv_decoration(p, id, VOLATILE, NULL);
}

// A variable of another kind stays NOWHERE, and is refused if it is used.
static void start(spv_printer *p, const spv_instruction *in) {
  const spv_type *pointer = spv_result(p, in).type;
  spv_require(p, pointer->op == OpTypePointer && pointer->element && !pointer->scalars);
  spv_place place = {.type = pointer->element, .variable = in->result, .offset = spv_u32(p, 0)};
  uint32_t which = 0;
  switch (pointer->storage) {
  case INPUT:
    spv_require(p, spv_decoration(p, in->result, BUILT_IN, &which) && place.type->kind == U32);
    put_in_cells(p, &place);
    for (uint32_t i = 0; i < place.cell_count; i++)
      p->cells.at[place.first_cell + i] = built_in(p, which, i);
    break;
  case PRIVATE_STORAGE:
  case FUNCTION:
    if (spv_id_of(p, in->result)->needs_memory || place.type->scalars > MOST_CELLS) {
      put_in_memory(p, &place, PRIVATE);
    } else {
      put_in_cells(p, &place);
    }
    break;
  case WORKGROUP:
    if (in->count > 1) spv_refuse(p, in);
    put_in_memory(p, &place, SHARED);
    break;
  case PUSH_CONSTANT: place.space = ARGUMENTS; break;
  case UNIFORM:
  case STORAGE_BUFFER: bind(p, &place); break;
  default: break;
  }
  spv_set_place(p, in->result, place);
  if (in->count > 1) spv_store(p, place, spv_operand(p, in, 1), 0);
}

void spv_variable(spv_printer *p, const spv_instruction *in) {
  if (p->function) {
    start(p, in);
  } else {
    SPV_PUSH(p, p->globals, *in);
  }
}

void spv_start_globals(spv_printer *p) {
  p->running_op = OpVariable;
  for (uint32_t i = 0; i < p->globals.count; i++) start(p, &p->globals.at[i]);
}
