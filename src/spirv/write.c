// Finds the nodes that matter, and writes them as C. All names are declared at the start, since a
// value may be used outside the braces that make it.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "spirv/prelude.h"
#include "spirv/printer.h"

#define ELSE_LINE "} else {\n"

static const char *const type_names[] = {
    [BOOL] = "bool",  [U32] = "u32",    [U64] = "u64",    [F32] = "float",
    [F64] = "double", [PAIR] = "uint2", [QUAD] = "uint4", [FLOAT_QUAD] = "float4"};

typedef struct {
  spv_ref branch; // the innermost IF around it
  bool is_live, is_jumped_to;
} fact;

typedef struct {
  spv_printer *p;
  const spv_node *nodes;
  fact *facts;
  spv_refs waiting;
  spv_text text;
  const spv_ref *last_uses; // if threads take turns
} writer;

static bool has_name(const spv_node *node) {
  return !spv_is_inline(node) && node->kind != VOID && node->kind != WORDS;
}

// Whether control would get to the jump's label without it.
static bool falls_through(const writer *w, spv_ref jump) {
  for (spv_ref ref = jump + 1; ref < w->nodes[jump].bits; ref++) {
    const spv_node *node = &w->nodes[ref];
    spv_spend(w->p, 1);
    if (node->action == ELSE) {
      ref = node->bits;
    } else if (node->action != END_IF && !spv_is_inline(node)) {
      return false;
    }
  }
  return true;
}

static void keep(writer *w, spv_ref ref) {
  if (!ref || w->facts[ref].is_live) return;
  w->facts[ref].is_live = true;
  SPV_PUSH(w->p, w->waiting, ref);
}

static void find_live(writer *w) {
  for (spv_ref ref = 1, branch = 0; ref < w->p->nodes.count; ref++) {
    const spv_node *node = &w->nodes[ref];
    w->facts[ref].branch = branch;
    if (node->action == IF) branch = ref;
    if (node->action == END_IF) branch = w->facts[branch].branch;
    bool is_goto = node->action == JUMP && !falls_through(w, ref);
    if (is_goto) w->facts[node->bits].is_jumped_to = true;
    if (is_goto || node->action == EFFECT || node->action == LOOP) keep(w, ref);
  }
  while (w->waiting.count) {
    spv_ref ref = w->waiting.at[--w->waiting.count];
    if (!spv_is_inline(&w->nodes[ref])) keep(w, w->facts[ref].branch);
    for (uint32_t i = 0; i < w->nodes[ref].count; i++) keep(w, spv_input(w->p, ref, i));
  }
}

// The text always ends with a zero, which is not counted.
static void put_bytes(writer *w, const char *bytes, size_t count) {
  SPV_RESERVE(w->p, w->text, count + 1);
  memcpy(w->text.at + w->text.count, bytes, count);
  w->text.count += count;
  w->text.at[w->text.count] = 0;
}

static void put(writer *w, const char *text) { put_bytes(w, text, strlen(text)); }

static void put_type(writer *w, spv_kind kind) {
  spv_require(w->p, kind >= BOOL && kind <= FLOAT_QUAD);
  put(w, type_names[kind]);
}

static void put_number(writer *w, const char *before, uint64_t number, const char *after) {
  char digits[20], *first = digits + sizeof digits;
  do *--first = (char)('0' + number % 10);
  while (number /= 10);
  put(w, before);
  put_bytes(w, first, digits + sizeof digits - first);
  put(w, after);
}

static void put_form(writer *w, spv_ref ref);

static void put_operand(writer *w, spv_ref ref) {
  static const char *const around[][2] = {[BOOL] = {"(bool)", ""},
                                          [U32] = {"", "u"},
                                          [U64] = {"(u64)", "u"},
                                          [F32] = {"vg_f32(", "u)"},
                                          [F64] = {"vg_f64(", "u)"}};
  const spv_node *node = &w->nodes[ref];
  if (node->action == LITERAL) {
    put_number(w, around[node->kind][0], node->bits, around[node->kind][1]);
  } else if (spv_is_inline(node)) {
    put_form(w, ref);
  } else {
    put_number(w, "v", ref, "");
  }
}

static void put_form(writer *w, spv_ref ref) {
  spv_printer *p = w->p;
  spv_require(p, ++p->depth < SPV_MOST_DEPTH);
  spv_spend(p, 1);
  const char *form = w->nodes[ref].form;
  for (const char *mark; (mark = strchr(form, '$')); form = mark + 2) {
    put_bytes(w, form, mark - form);
    spv_kind first = spv_kind_of(p, spv_input(p, ref, 0));
    if (mark[1] == 't') {
      put_type(w, w->nodes[ref].kind);
    } else if (mark[1] == 's') {
      put(w, first == U64 ? "i64" : "i32");
    } else if (mark[1] == 'f') {
      put(w, first == F32 && p->request->language == SPV_CUDA ? "f" : "");
    } else {
      put_operand(w, spv_input(p, ref, mark[1] - '0'));
    }
  }
  put(w, form);
  p->depth--;
}

static bool reads_phi_of(const writer *w, spv_ref ref, spv_ref label) {
  const spv_node *node = &w->nodes[ref];
  if (node->action == PHI) return spv_input(w->p, ref, node->count - 1) == label;
  return spv_is_inline(node) && node->count;
}

// At the end of a loop, a value that reads another of its phis is set aside first.
static void put_phis(writer *w, spv_ref label, uint32_t way) {
  enum { SET_ASIDE, ASSIGN };
  bool is_back = w->nodes[label].action == LOOP && way;
  for (int round = is_back ? SET_ASIDE : ASSIGN; round <= ASSIGN; round++) {
    for (spv_ref phi = label + 1; phi < w->p->nodes.count && w->nodes[phi].action == PHI; phi++) {
      spv_ref value = spv_input(w->p, phi, way);
      spv_spend(w->p, 1);
      bool waits = is_back && reads_phi_of(w, value, label);
      if (!w->facts[phi].is_live || value == phi || (round == SET_ASIDE && !waits)) continue;
      if (round == SET_ASIDE) put_type(w, w->nodes[phi].kind);
      put_number(w, round == SET_ASIDE ? " t" : "v", phi, " = ");
      if (round == ASSIGN && waits) {
        put_number(w, "t", phi, "");
      } else {
        put_operand(w, value);
      }
      put(w, ";\n");
    }
  }
}

static bool is_barrier(const spv_node *node) {
  return node->action == EFFECT && strcmp(node->form, SPV_BARRIER) == 0;
}

static bool outlasts(const writer *w, spv_ref value, spv_ref barrier) {
  spv_spend(w->p, 1);
  return w->facts[value].is_live && has_name(&w->nodes[value]) && w->last_uses[value] > barrier;
}

// The thread puts its values aside, and takes them up in its next turn.
static void put_end_of_turn(writer *w, spv_ref barrier) {
  for (spv_ref value = 1; value < barrier; value++) {
    if (!outlasts(w, value, barrier)) continue;
    put_number(w, "own->v", value, " = ");
    put_number(w, "v", value, ";\n");
  }
  put_number(w, "own->resume = ", barrier, "; is_waiting = true; goto next;\n");
  put_number(w, "b", barrier, ": own->resume = ~0u;\n");
  for (spv_ref value = 1; value < barrier; value++) {
    if (!outlasts(w, value, barrier)) continue;
    put_number(w, "v", value, " = ");
    put_number(w, "own->v", value, ";\n");
  }
}

static void put_statement(writer *w, spv_ref ref) {
  const spv_node *node = &w->nodes[ref];
  const fact *facts = &w->facts[ref];
  size_t length = strlen(ELSE_LINE);
  switch (node->action) {
  case ELSE:
    if (w->facts[facts->branch].is_live) put(w, ELSE_LINE);
    return;
  case END_IF:
    if (!w->facts[facts->branch].is_live) return;
    if (!strcmp(w->text.at + w->text.count - length, ELSE_LINE)) w->text.count -= length;
    put(w, "}\n");
    return;
  case END_LOOP:
    put(w, "{\n");
    put_phis(w, node->bits, 1);
    put(w, "}}\n");
    return;
  case LABEL:
    if (facts->is_jumped_to) put_number(w, "l", ref, ":;\n");
    return;
  default: break;
  }
  if (!facts->is_live || spv_is_inline(node) || node->action == PHI || node->action == NOTHING)
    return;
  if (node->action == JUMP) {
    put_phis(w, node->bits, node->next);
    if (!falls_through(w, ref)) put_number(w, "goto l", node->bits, ";\n");
    return;
  }
  if (w->last_uses && is_barrier(node)) {
    put_end_of_turn(w, ref);
    return;
  }
  if (node->action == LOOP) put_phis(w, ref, 0);
  if (has_name(node)) put_number(w, "v", ref, " = ");
  put_form(w, ref);
  put(w, node->action == IF || node->action == LOOP ? "\n" : ";\n");
}

// `end` follows each one's size.
static void put_arrays(writer *w, bool is_shared, const char *end) {
  for (uint32_t i = 0; i < w->p->arrays.count; i++) {
    const spv_array *array = &w->p->arrays.at[i];
    if (array->is_shared != is_shared) continue;
    put_number(w, is_shared ? "VG_SHARED uint4 m" : "uint4 m", array->variable, "u[");
    put_number(w, "", (array->bytes + 15) / 16, end);
  }
}

static void put_variables(writer *w) {
  const spv_printer *p = w->p;
  for (int kind = BOOL; kind <= FLOAT_QUAD; kind++) {
    uint32_t count = 0;
    for (spv_ref ref = 1; ref < p->nodes.count; ref++) {
      if (w->nodes[ref].kind != kind || !w->facts[ref].is_live || !has_name(&w->nodes[ref]))
        continue;
      if (!count) put_type(w, kind);
      put_number(w, !count ? " v" : count % 16 ? ", v" : ",\nv", ref, "");
      count++;
    }
    if (count) put(w, ";\n");
  }
}

// Returns a bound on its size.
static uint64_t put_state_of_thread(writer *w) {
  uint64_t bytes = 16;
  put(w, "struct vg_state {\nu32 resume;\n");
  put_arrays(w, false, "];\n");
  for (uint32_t i = 0; i < w->p->arrays.count; i++)
    bytes += w->p->arrays.at[i].is_shared ? 0 : w->p->arrays.at[i].bytes + 16;
  for (spv_ref ref = w->p->nodes.count - 1, barrier = ref; ref > 0; ref--) {
    const spv_kind kind = w->nodes[ref].kind;
    if (is_barrier(&w->nodes[ref])) barrier = ref;
    if (!outlasts(w, ref, barrier)) continue;
    put_type(w, kind);
    put_number(w, " v", ref, ";\n");
    bytes += kind <= U32 || kind == F32 ? 4 : 32;
  }
  return bytes;
}

// A thread that has ended waits for nothing, as on a GPU.
static void put_start_of_turn(writer *w) {
  const spv_printer *p = w->p;
  const uint64_t threads = (uint64_t)p->group_size[0] * p->group_size[1] * p->group_size[2];
  if ((double)put_state_of_thread(w) * (double)threads > SPV_MOST_TURN_BYTES)
    spv_fail(w->p, "the variables of a group's threads take over 4 MiB");
  put_number(w, "} states[", threads, "] = {0};\n#undef vg_thread\n");
  put(w, "#define vg_thread(axis, number) thread_##axis\n"
         "for (bool is_waiting = true; is_waiting;) {\n"
         "is_waiting = false;\n"
         "__private struct vg_state *own = states;\n");
  put_number(w, "for (u32 thread_z = 0; thread_z < ", p->group_size[2], "; thread_z++)\n");
  put_number(w, "for (u32 thread_y = 0; thread_y < ", p->group_size[1], "; thread_y++)\n");
  put_number(w, "for (u32 thread_x = 0; thread_x < ", p->group_size[0], "; thread_x++, own++) {\n");
  for (uint32_t i = 0; i < p->arrays.count; i++) {
    if (p->arrays.at[i].is_shared) continue;
    put_number(w, "__private uint4 *m", p->arrays.at[i].variable, "u = ");
    put_number(w, "own->m", p->arrays.at[i].variable, "u;\n");
  }
  put_variables(w);
  put(w, "switch (own->resume) {\ncase 0: break;\n");
  for (spv_ref ref = 1; ref < p->nodes.count; ref++) {
    if (!is_barrier(&w->nodes[ref])) continue;
    put_number(w, "case ", ref, ": ");
    put_number(w, "goto b", ref, ";\n");
  }
  put(w, "default: goto next;\n}\nown->resume = ~0u;\n");
}

static void put_kernel(writer *w) {
  const spv_printer *p = w->p;
  put_number(w, "typedef struct { u32 at[", SPV_ARGUMENT_BYTES / 4, "]; } vg_arguments;\n");
  if (p->request->binding_count) {
    put_number(w, "typedef struct { struct { u64 address, bytes; } at[", p->request->binding_count,
               "]; } vg_bindings;\n");
  }
  put(w, p->resident_groups ? "VG_RESIDENT_KERNEL(" : "VG_KERNEL(");
  for (int axis = 0; axis < 3; axis++)
    put_number(w, axis ? ", " : "", w->last_uses ? 1 : p->group_size[axis], "");
  if (p->resident_groups) put_number(w, ", ", p->resident_groups, "");
  put(w, ") " SPV_KERNEL_NAME "(vg_arguments a");
  put(w, p->request->binding_count ? ", vg_bindings b) {\n" : ") {\n");
  put_arrays(w, true, "];\n");
  if (p->request->language == SPV_CUDA && !p->waits_later) put(w, SPV_BEGIN ";\n");
  if (w->last_uses) {
    put_start_of_turn(w);
  } else {
    // To a compiler, a read of what was never written could make an index pass its check.
    put_arrays(w, false, p->is_users ? "] = {0};\n" : "];\n");
    put_variables(w);
  }
  for (spv_ref ref = 1; ref < p->nodes.count; ref++) put_statement(w, ref);
  put(w, w->last_uses ? "next:;\n}}}\n" : "}\n");
}

// Each definition that the text uses goes in front of it, the last one first.
static void put_prelude(writer *w) {
  const spv_definition *first =
      w->p->request->language == SPV_CUDA ? spv_cuda_prelude : spv_opencl_prelude;
  const spv_definition *definition = first;
  while (definition->name) definition++;
  while (definition > first) {
    definition--;
    if (!strstr(w->text.at, definition->name)) continue;
    size_t length = strlen(definition->text), rest = w->text.count;
    put(w, definition->text);
    memmove(w->text.at + length, w->text.at, rest);
    memcpy(w->text.at, definition->text, length);
  }
}

char *spv_write(spv_printer *p) {
  writer w = {.p = p, .nodes = p->nodes.at, .facts = spv_zeros(p, p->nodes.count, sizeof(fact))};
  find_live(&w);
  if (p->request->takes_turns) w.last_uses = spv_last_uses(p);
  put_kernel(&w);
  put_prelude(&w);
  char *text = malloc(w.text.count + 1);
  if (!text) spv_fail(p, "there is not enough memory to translate it");
  return memcpy(text, w.text.at, w.text.count + 1);
}
