// The list of nodes. An equal node is reused for as long as control must have passed it.
#include <string.h>

#include "spirv/printer.h"

spv_node spv_node_of(spv_printer *p, spv_ref ref) {
  spv_require(p, ref > 0 && ref < p->nodes.count);
  return p->nodes.at[ref];
}

spv_kind spv_kind_of(spv_printer *p, spv_ref ref) { return spv_node_of(p, ref).kind; }

spv_ref spv_input(spv_printer *p, spv_ref ref, uint32_t i) {
  spv_node node = spv_node_of(p, ref);
  spv_require(p, i < node.count);
  return p->operands.at[node.first + i];
}

bool spv_is_literal(spv_printer *p, spv_ref ref, uint64_t *bits) {
  spv_node node = spv_node_of(p, ref);
  if (node.action == LITERAL) *bits = node.bits;
  return node.action == LITERAL;
}

uint64_t spv_all_ones(spv_kind kind) {
  return kind == BOOL ? 1 : kind == U64 || kind == F64 ? UINT64_MAX : UINT32_MAX;
}

static spv_ref *bucket_of(spv_table *table, const spv_node *node, const spv_ref *operands) {
  uint64_t hash = (node->action == LITERAL ? node->bits : (uintptr_t)node->form) * 31 + node->kind;
  for (uint32_t i = 0; i < node->count; i++) hash = hash * 0x9e3779b97f4a7c15u + operands[i];
  return &table->buckets[(hash * 0x9e3779b97f4a7c15u >> 40) % SPV_BUCKETS];
}

static spv_ref *bucket_of_ref(spv_printer *p, spv_table *table, spv_ref ref) {
  return bucket_of(table, &p->nodes.at[ref], p->operands.at + p->nodes.at[ref].first);
}

static spv_ref find(spv_printer *p, spv_table *table, const spv_node *node,
                    const spv_ref *operands) {
  for (spv_ref ref = *bucket_of(table, node, operands); ref; ref = p->nodes.at[ref].next) {
    const spv_node *other = &p->nodes.at[ref];
    spv_spend(p, 1);
    if (other->action != node->action || other->kind != node->kind || other->form != node->form ||
        other->count != node->count)
      continue;
    if (node->action == LITERAL ? other->bits == node->bits
                                : !node->count || !memcmp(p->operands.at + other->first, operands,
                                                          node->count * sizeof *operands))
      return ref;
  }
  return 0;
}

static void enter(spv_printer *p, spv_table *table, spv_ref ref) {
  spv_ref *bucket = bucket_of_ref(p, table, ref);
  p->nodes.at[ref].next = *bucket;
  *bucket = ref;
  SPV_PUSH(p, table->members, ref);
}

static void remove_from(spv_printer *p, spv_table *table, spv_ref first) {
  while (table->members.count && table->members.at[table->members.count - 1] >= first) {
    spv_ref ref = table->members.at[--table->members.count];
    *bucket_of_ref(p, table, ref) = p->nodes.at[ref].next;
  }
}

static spv_ref append(spv_printer *p, spv_node node, const spv_ref *operands) {
  if (p->nodes.count >= SPV_MOST_NODES) spv_fail(p, "it is too long once its calls are inlined");
  spv_spend(p, 1 + node.count / 8);
  node.first = p->operands.count;
  SPV_RESERVE(p, p->operands, node.count);
  for (uint32_t i = 0; i < node.count; i++) p->operands.at[p->operands.count++] = operands[i];
  SPV_PUSH(p, p->nodes, node);
  return p->nodes.count - 1;
}

spv_ref spv_add(spv_printer *p, spv_action action, spv_kind kind, const char *form,
                const spv_ref *operands, uint32_t count) {
  for (uint32_t i = 0; i < count; i++) spv_require(p, spv_kind_of(p, operands[i]) != VOID);
  spv_node node = {form, spv_all_ones(kind), 0, count, 0, action, kind};
  bool is_shared = action > LITERAL && action <= PHI && form;
  spv_ref ref = is_shared ? find(p, &p->known, &node, operands) : 0;
  if (ref) return ref;
  ref = append(p, node, operands);
  if (is_shared) enter(p, &p->known, ref);
  return ref;
}

spv_ref spv_statement(spv_printer *p, spv_action action, const char *form) {
  return spv_add(p, action, VOID, form, NULL, 0);
}

spv_ref spv_words(spv_printer *p, const char *text) {
  return spv_add(p, PHRASE, WORDS, text, NULL, 0);
}

spv_ref spv_literal(spv_printer *p, spv_kind kind, uint64_t bits) {
  spv_require(p, kind >= BOOL && kind <= F64);
  spv_node node = {NULL, bits & spv_all_ones(kind), 0, 0, 0, LITERAL, kind};
  spv_ref ref = find(p, &p->literals, &node, NULL);
  if (ref) return ref;
  ref = append(p, node, NULL);
  enter(p, &p->literals, ref);
  return ref;
}

spv_ref spv_u32(spv_printer *p, uint32_t value) { return spv_literal(p, U32, value); }

void spv_forget_from(spv_printer *p, spv_ref first) { remove_from(p, &p->known, first); }

spv_mark spv_mark_now(const spv_printer *p) {
  return (spv_mark){p->nodes.count, p->operands.count};
}

void spv_roll_back(spv_printer *p, spv_mark mark) {
  remove_from(p, &p->known, mark.nodes);
  remove_from(p, &p->literals, mark.nodes);
  p->nodes.count = mark.nodes;
  p->operands.count = mark.operands;
}
