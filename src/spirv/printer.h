// The printer runs a module with unknown inputs, and notes what is left to do as nodes: operations
// on single numbers, in the order of the text. docs/printing.md explains it.
#ifndef VG_SPIRV_PRINTER_H
#define VG_SPIRV_PRINTER_H

#include <setjmp.h>

#include "spirv/print.h"

#define SPV_MOST_IDS (1u << 20)
#define SPV_MOST_NODES (1u << 20)
#define SPV_MOST_STEPS 20000000u
#define SPV_MOST_BYTES ((size_t)256 << 20) // held at once, for everything
#define SPV_MOST_DEPTH 200                 // of calls and constructs together, and of types
#define SPV_MOST_SCALARS 16384u            // in one value
#define SPV_MOST_OBJECT_BYTES (1u << 30)
#define SPV_MOST_TURN_BYTES (4u << 20) // that a group keeps on the stack, if its threads take turns
#define SPV_MOST_BINDINGS 32
#define SPV_ARGUMENT_BYTES 128
#define SPV_BARRIER "vg_barrier()"
#define SPV_BEGIN "vg_begin()"

enum {
  GLSL_FIRST = 0x10000,
#define VALUE(name, number, run) Op##name = number,
#define OTHER VALUE
#define GLSL(name, number, run) Glsl##name = GLSL_FIRST + number,
#include "spirv/instructions.def"
#undef VALUE
#undef OTHER
#undef GLSL
};

typedef struct {
  uint32_t op, type, result, count;
  const uint32_t *operands, *end; // those after the type and the result
} spv_instruction;

// A node's number; 0 is none.
typedef uint32_t spv_ref;

// A narrower number is held as its bits in a U32, with zeros above.
typedef enum { VOID, BOOL, U32, U64, F32, F64, PAIR, QUAD, FLOAT_QUAD, WORDS } spv_kind;

typedef enum {
  NOTHING,
  LITERAL,
  // Of integers and booleans. These are folded.
  ADD,
  SUBTRACT,
  MULTIPLY,
  DIVIDE,
  REMAINDER,
  AND,
  OR,
  XOR,
  SHIFT_LEFT,
  SHIFT_RIGHT,
  SHIFT_SIGNED,
  LEAST,
  EQUAL,
  BELOW,
  BELOW_SIGNED,
  JOIN,
  LOW,
  HIGH,
  SELECT,
  // Without effects, so that equal ones are shared. The last two are never given a name.
  PRODUCT,
  FORMULA,
  BITCAST,
  PHRASE,
  // These stay in their place.
  PHI,
  READ,
  EFFECT,
  IF,
  ELSE,
  END_IF,
  LOOP,
  END_LOOP,
  LABEL,
  JUMP
} spv_action;

// A LABEL or a LOOP is followed by its PHIs. Their operands are a value for each way there, and
// then that node. A LABEL's operands are its JUMPs.
typedef struct {
  // C, where $0 to $9 are the operands, $t is the node's type, $s the signed type of operand 0,
  // and $f the end of a math function's name.
  const char *form;
  // A literal's value, or a bound on an integer's. Of a JUMP or an END_LOOP, the node where it
  // goes; of an ELSE, its END_IF.
  uint64_t bits;
  uint32_t first, count; // of its operands
  uint32_t next;         // in its bucket; of a JUMP, which way to the label it is
  uint8_t action, kind;
} spv_node;

typedef struct spv_type spv_type;
typedef struct spv_intrinsic spv_intrinsic;

// How memory holds a member of a block.
typedef struct {
  uint32_t matrix_stride;
  bool is_row_major, is_coherent;
} spv_layout;

typedef struct {
  const spv_type *type;
  uint32_t first_scalar, own_offset, given_offset;
  spv_layout layout;
} spv_member;

struct spv_type {
  uint32_t op;
  // Of a number, or of the numbers in a vector or a matrix.
  spv_kind kind;
  uint32_t width;
  bool is_signed, is_float, is_bfloat;
  const spv_type *element; // or what it points to
  spv_member *members;
  uint32_t count, scalars, depth;
  uint32_t bytes, alignment; // where the module gives no layout
  uint32_t given_stride, storage;
  uint32_t rows, columns, use; // of a cooperative matrix
};

typedef struct {
  const spv_type *type;
  spv_ref *scalars;
} spv_value;

// CELLS are the scalars of a variable that needs no memory.
typedef enum { NOWHERE, CELLS, PRIVATE, SHARED, ARGUMENTS, BINDING, ADDRESS } spv_space;

// What a pointer points to. Offsets count cells or bytes.
typedef struct {
  spv_space space;
  const spv_type *type;
  uint32_t variable, first_cell, cell_count;
  spv_ref base, offset;
  uint32_t fixed, step; // the offset is `fixed` and some multiple of `step`
  uint32_t component_stride;
  spv_layout layout;
} spv_place;

// A label that a construct is waiting for.
typedef struct spv_target {
  uint32_t label, cell_count, edge_count;
  struct spv_target *hidden;
} spv_target;

typedef struct spv_note {
  spv_instruction decoration;
  struct spv_note *next;
} spv_note;

typedef struct {
  uint32_t op;
  spv_type *as_type;
  spv_value value;
  spv_place *place;
  spv_note *notes;
  const uint32_t *code, *loop_merge; // of a function or a label
  spv_target *target;
  uint32_t owner; // a label's function
  uint32_t cell;  // a phi's
  bool is_precise, needs_memory, is_running, has_phis, has_array, is_glsl, is_ignored;
  const spv_intrinsic *intrinsic;
} spv_id;

// A jump whose label is still to come, with the cells as they were.
typedef struct {
  spv_target *target;
  spv_ref jump, *cells;
} spv_edge;

#define SPV_LIST(type)                                                                             \
  struct {                                                                                         \
    type *at;                                                                                      \
    uint32_t count, room;                                                                          \
  }

typedef SPV_LIST(spv_ref) spv_refs;
typedef SPV_LIST(char) spv_text;

#define SPV_BUCKETS 16384

typedef struct {
  spv_refs members;
  spv_ref buckets[SPV_BUCKETS];
} spv_table;

// A variable that is in memory.
typedef struct {
  uint32_t variable, bytes;
  bool is_shared;
} spv_array;

typedef struct spv_block spv_block;

typedef struct {
  const spv_request *request;
  jmp_buf failure;
  char *problem;
  size_t room, held_bytes;
  spv_block *blocks;
  char *spare, *spare_end;
  uint32_t steps, depth, running_op;

  spv_id *ids;
  uint32_t id_count, entry, group_size[3], resident_groups; // the last may be 0, for any
  SPV_LIST(spv_instruction) modes, globals;
  SPV_LIST(spv_array) arrays;

  SPV_LIST(spv_node) nodes;
  spv_refs operands;
  spv_table literals, known;

  spv_refs cells;
  SPV_LIST(spv_edge) edges;
  uint32_t function, result_cell, open_branches;
  bool is_users, must_restart, waits_later;
} spv_printer;

// base.c. All memory is freed with the printer.
_Noreturn void spv_fail(spv_printer *p, const char *format, ...);
_Noreturn void spv_fail_as_invalid(spv_printer *p);
#define spv_require(p, is_valid) ((is_valid) ? (void)0 : spv_fail_as_invalid(p))
void spv_spend(spv_printer *p, uint32_t steps);
void *spv_resize(spv_printer *p, void *memory, size_t bytes);
void spv_free(spv_printer *p, void *memory);
void spv_free_all(spv_printer *p);
void *spv_zeros(spv_printer *p, size_t count, size_t size);
void *spv_with_room(spv_printer *p, void *items, uint32_t *room, size_t count, size_t size);
const char *spv_name(uint32_t op); // or NULL

#define SPV_RESERVE(p, list, more)                                                                 \
  ((list).at = spv_with_room(p, (list).at, &(list).room, (size_t)(list).count + (more),            \
                             sizeof *(list).at))
#define SPV_PUSH(p, list, item) (SPV_RESERVE(p, list, 1), (list).at[(list).count++] = (item))

spv_instruction spv_decode(spv_printer *p, const uint32_t *at);
uint32_t spv_word(spv_printer *p, const spv_instruction *in, uint32_t i);
spv_id *spv_id_of(spv_printer *p, uint32_t id);

// The functions of instructions.def.
#define VALUE(name, number, run) void run(spv_printer *p, const spv_instruction *in);
#define OTHER VALUE
#define GLSL VALUE
#include "spirv/instructions.def"
#undef VALUE
#undef OTHER
#undef GLSL

// module.c
void spv_read_module(spv_printer *p);
void spv_run(spv_printer *p, const spv_instruction *in);
bool spv_decoration(spv_printer *p, uint32_t id, uint32_t decoration, uint32_t *value);
// Whether the string from operand `first` on starts with `length` bytes of `text`.
bool spv_starts_with(const spv_instruction *in, uint32_t first, const char *text, size_t length);

// intrinsics.c. A call of one is a statement, or else is run.
struct spv_intrinsic {
  const char *name, *statement;
  void (*run)(spv_printer *p, const spv_instruction *in);
};

// types.c
enum { SPV_PHYSICAL_STORAGE = 5349 };
const spv_type *spv_type_of(spv_printer *p, uint32_t id);
const spv_type *spv_part(spv_printer *p, const spv_type *type, uint32_t i, uint32_t *first_scalar);
uint32_t spv_own_stride(const spv_type *element);
void spv_fill_with_zeros(spv_printer *p, const spv_type *type, spv_ref *scalars);

// nodes.c
typedef struct {
  uint32_t nodes, operands;
} spv_mark;

#define SPV_REFS(...)                                                                              \
  (const spv_ref[]){__VA_ARGS__}, sizeof((const spv_ref[]){__VA_ARGS__}) / sizeof(spv_ref)
#define SPV_NODE(p, action, kind, form, ...) spv_add(p, action, kind, form, SPV_REFS(__VA_ARGS__))
spv_ref spv_add(spv_printer *p, spv_action action, spv_kind kind, const char *form,
                const spv_ref *operands, uint32_t count);
spv_ref spv_statement(spv_printer *p, spv_action action, const char *form);
spv_ref spv_words(spv_printer *p, const char *text);
spv_ref spv_literal(spv_printer *p, spv_kind kind, uint64_t bits);
spv_ref spv_u32(spv_printer *p, uint32_t value);
spv_node spv_node_of(spv_printer *p, spv_ref ref);
spv_kind spv_kind_of(spv_printer *p, spv_ref ref);
spv_ref spv_input(spv_printer *p, spv_ref ref, uint32_t i);
bool spv_is_literal(spv_printer *p, spv_ref ref, uint64_t *bits);
uint64_t spv_all_ones(spv_kind kind);
void spv_forget_from(spv_printer *p, spv_ref first);
spv_mark spv_mark_now(const spv_printer *p);
void spv_roll_back(spv_printer *p, spv_mark mark);

// integers.c
spv_ref spv_integer(spv_printer *p, spv_action action, spv_ref a, spv_ref b);
spv_ref spv_with(spv_printer *p, spv_action action, spv_ref a, uint64_t b);
spv_ref spv_not(spv_printer *p, spv_ref a);
spv_ref spv_half_of(spv_printer *p, spv_action low_or_high, spv_ref a);
spv_ref spv_resized(spv_printer *p, spv_ref a, spv_kind kind, bool is_signed);
spv_ref spv_select(spv_printer *p, spv_ref condition, spv_ref yes, spv_ref no);
spv_ref spv_bitcast(spv_printer *p, spv_ref a, spv_kind kind);
spv_ref spv_bits(spv_printer *p, spv_ref a);
spv_ref spv_without_literal(spv_printer *p, spv_ref sum, uint64_t *literal);

// values.c
spv_value spv_value_of(spv_printer *p, uint32_t id);
spv_value spv_operand(spv_printer *p, const spv_instruction *in, uint32_t i);
spv_ref spv_scalar_operand(spv_printer *p, const spv_instruction *in, uint32_t i);
uint32_t spv_constant_operand(spv_printer *p, const spv_instruction *in, uint32_t i);
spv_value spv_result(spv_printer *p, const spv_instruction *in);
spv_ref spv_get(spv_printer *p, spv_value value, uint32_t i);
void spv_set(spv_printer *p, spv_value value, uint32_t i, spv_ref ref);
void spv_copy(spv_printer *p, spv_value to, spv_value from);

// arithmetic.c and floats.c. A narrow number is widened for arithmetic, and narrowed after it.
typedef spv_ref spv_lane_function(spv_printer *p, uint32_t op, spv_kind result, const spv_ref *x);
spv_lane_function spv_integer_lane, spv_float_lane;
spv_ref spv_widened(spv_printer *p, const spv_type *type, spv_ref x, bool is_signed);
spv_ref spv_narrowed(spv_printer *p, const spv_type *type, spv_ref x);
void spv_each_lane(spv_printer *p, const spv_instruction *in, spv_lane_function *lane,
                   bool is_signed);
spv_ref spv_float(spv_printer *p, uint32_t op, spv_ref a, spv_ref b, spv_ref c);
spv_ref spv_real(spv_printer *p, spv_kind kind, double value);

// variables.c, places.c and memory.c
void spv_start_globals(spv_printer *p);
uint32_t spv_new_cells(spv_printer *p, const spv_type *type);
spv_value spv_cells(spv_printer *p, const spv_type *type, uint32_t first);
spv_ref spv_lane(spv_printer *p);
spv_place spv_place_of(spv_printer *p, uint32_t id);
void spv_set_place(spv_printer *p, uint32_t id, spv_place place);
spv_place spv_part_of_place(spv_printer *p, spv_place place, uint32_t i);
spv_place spv_moved(spv_printer *p, spv_place place, spv_ref index, uint32_t stride);
uint32_t spv_alignment(spv_place place);
spv_ref spv_lvalue(spv_printer *p, spv_place place, const char *c_type);
spv_ref spv_is_inside(spv_printer *p, spv_place place, uint32_t bytes);
spv_ref spv_component(spv_printer *p, spv_ref vector, spv_kind kind, uint32_t i);
void spv_store(spv_printer *p, spv_place place, spv_value value, uint32_t alignment);

// subgroups.c
spv_ref spv_active_lanes(spv_printer *p);
spv_ref spv_butterfly(spv_printer *p, spv_ref x, uint32_t bit);

// edges.c
void spv_open_target(spv_printer *p, spv_target *target, uint32_t label);
void spv_jump(spv_printer *p, uint32_t label);
uint32_t spv_arrive(spv_printer *p, spv_target *target, uint32_t stop);
spv_ref *spv_copy_of_cells(spv_printer *p, uint32_t count);

// A moment to which the printer can go back. The caller frees `cells`.
typedef struct {
  spv_mark mark;
  uint32_t edge_count, cell_count;
  spv_ref *cells;
} spv_moment;

spv_moment spv_now(spv_printer *p);
void spv_restore_cells(spv_printer *p, const spv_moment *moment);
void spv_go_back(spv_printer *p, const spv_moment *moment);

// flow.c and loops.c. Each returns the awaited label at which control leaves, or 0 if it does not.
typedef enum { BY_BRANCH, AS_CASE, AS_TURN } spv_entry;
uint32_t spv_walk(spv_printer *p, uint32_t label, spv_entry entry);
uint32_t spv_loop(spv_printer *p, uint32_t header);
spv_instruction spv_parameter(spv_printer *p, uint32_t function, uint32_t i);
void spv_call(spv_printer *p, uint32_t function, spv_value result);

// fragments.c
enum { SPV_USE_A, SPV_USE_B, SPV_USE_SUMS };
void spv_convert_fragment(spv_printer *p, const spv_instruction *in);

// warpgroups.c
spv_ref spv_largest_shared_array(spv_printer *p);
void spv_warpgroup_product(spv_printer *p, const spv_instruction *in);

// lifetimes.c. For each node, the last one that may need its value.
spv_ref *spv_last_uses(spv_printer *p);

// write.c
static inline bool spv_is_inline(const spv_node *node) {
  return node->action == LITERAL || node->action == BITCAST || node->action == PHRASE;
}

char *spv_write(spv_printer *p);

#endif
