// How long each value is needed, for text in which a barrier must put values aside.
#include "spirv/printer.h"

typedef struct {
  spv_printer *p;
  spv_ref *last_use;
  spv_ref *loop; // the innermost one around a node
  spv_ref *end;  // of a loop
} lifetimes;

// A value that a loop needs in every turn lasts until its end. So does a phi of that loop.
static void use(const lifetimes *l, spv_ref value, spv_ref at) {
  if (!value) return;
  const spv_node *node = &l->p->nodes.at[value];
  const spv_ref label = node->action == PHI ? spv_input(l->p, value, node->count - 1) : value;
  for (spv_ref loop = l->loop[at]; loop && loop >= label; loop = l->loop[loop]) {
    spv_spend(l->p, 1);
    at = l->end[loop];
  }
  if (at > l->last_use[value]) l->last_use[value] = at;
}

static void use_inputs(const lifetimes *l, spv_ref ref, spv_ref at) {
  const spv_node *node = &l->p->nodes.at[ref];
  for (uint32_t i = 0; i < node->count; i++) {
    const spv_ref value = spv_input(l->p, ref, i);
    const bool comes_round = node->action == PHI && value > ref;
    use(l, value, comes_round ? l->end[l->loop[ref]] : at);
  }
}

spv_ref *spv_last_uses(spv_printer *p) {
  const uint32_t count = p->nodes.count;
  const lifetimes l = {p, spv_zeros(p, count, sizeof(spv_ref)),
                       spv_zeros(p, count, sizeof(spv_ref)), spv_zeros(p, count, sizeof(spv_ref))};
  for (spv_ref ref = 1, loop = 0; ref < count; ref++) {
    l.loop[ref] = loop;
    if (p->nodes.at[ref].action == LOOP) loop = ref;
    if (p->nodes.at[ref].action == END_LOOP) {
      l.end[loop] = ref;
      loop = l.loop[loop];
    }
  }
  for (spv_ref ref = 1; ref < count; ref++) {
    if (!spv_is_inline(&p->nodes.at[ref])) use_inputs(&l, ref, ref);
  }
  for (spv_ref ref = count - 1; ref > 0; ref--) {
    if (spv_is_inline(&p->nodes.at[ref])) use_inputs(&l, ref, l.last_use[ref]);
  }
  return l.last_use;
}
