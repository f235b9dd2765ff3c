// Jumps to labels that are still to come, and the joining of the cells when such a label comes.
#include <string.h>

#include "spirv/printer.h"

spv_ref *spv_copy_of_cells(spv_printer *p, uint32_t count) {
  spv_require(p, count <= p->cells.count);
  spv_spend(p, count / 32);
  return memcpy(spv_resize(p, NULL, count * sizeof(spv_ref)), p->cells.at, count * sizeof(spv_ref));
}

spv_moment spv_now(spv_printer *p) {
  return (spv_moment){spv_mark_now(p), p->edges.count, p->cells.count,
                      spv_copy_of_cells(p, p->cells.count)};
}

void spv_restore_cells(spv_printer *p, const spv_moment *moment) {
  spv_spend(p, moment->cell_count / 32);
  p->cells.count = moment->cell_count;
  memcpy(p->cells.at, moment->cells, moment->cell_count * sizeof(spv_ref));
}

void spv_go_back(spv_printer *p, const spv_moment *moment) {
  while (p->edges.count > moment->edge_count) {
    spv_edge *edge = &p->edges.at[--p->edges.count];
    edge->target->edge_count--;
    spv_free(p, edge->cells);
  }
  spv_roll_back(p, moment->mark);
  spv_restore_cells(p, moment);
}

void spv_open_target(spv_printer *p, spv_target *target, uint32_t label) {
  spv_id *id = spv_id_of(p, label);
  *target = (spv_target){label, p->cells.count, 0, id->target};
  id->target = target;
}

// Does nothing for the label 0, which means that control does not get here.
void spv_jump(spv_printer *p, uint32_t label) {
  if (!label) return;
  spv_target *target = spv_id_of(p, label)->target;
  spv_require(p, target);
  spv_ref jump = spv_add(p, JUMP, WORDS, NULL, NULL, 0);
  SPV_PUSH(p, p->edges, ((spv_edge){target, jump, spv_copy_of_cells(p, target->cell_count)}));
  target->edge_count++;
}

// `values` has room for one more, which is the label.
static spv_ref joined(spv_printer *p, const spv_ref *values, uint32_t ways) {
  uint32_t same = 1;
  while (same < ways && values[same] == values[0]) same++;
  if (same == ways) return values[0];
  spv_kind kind = spv_kind_of(p, values[0]);
  uint64_t bound = 0;
  for (uint32_t i = 0; i < ways; i++) {
    spv_node value = spv_node_of(p, values[i]);
    spv_require(p, value.kind == kind);
    if (value.bits > bound) bound = value.bits;
  }
  spv_ref phi = spv_add(p, PHI, kind, "", values, ways + 1);
  p->nodes.at[phi].bits = bound;
  return phi;
}

static void join(spv_printer *p, const spv_target *target) {
  uint32_t ways = 0, others = 0;
  spv_edge *edges = spv_resize(p, NULL, target->edge_count * sizeof *edges);
  spv_ref *values = spv_resize(p, NULL, (target->edge_count + 1) * sizeof *values);
  spv_spend(p, p->edges.count / 8);
  for (uint32_t i = 0; i < p->edges.count; i++) {
    spv_edge edge = p->edges.at[i];
    if (edge.target == target) {
      values[ways] = edge.jump;
      edges[ways++] = edge;
    } else {
      p->edges.at[others++] = edge;
    }
  }
  p->edges.count = others;
  spv_require(p, ways > 0);
  spv_forget_from(p, values[0]);
  values[ways] = spv_add(p, LABEL, WORDS, NULL, values, ways);
  p->cells.count = target->cell_count;
  for (uint32_t cell = 0; cell < target->cell_count; cell++) {
    for (uint32_t way = 0; way < ways; way++) values[way] = edges[way].cells[cell];
    p->cells.at[cell] = joined(p, values, ways);
  }
  for (uint32_t way = 0; way < ways; way++) {
    p->nodes.at[edges[way].jump].bits = values[ways];
    p->nodes.at[edges[way].jump].next = way;
    spv_spend(p, target->cell_count / 16);
    spv_free(p, edges[way].cells);
  }
  spv_free(p, edges);
  spv_free(p, values);
}

// Stops waiting for the target. Control is leaving for `stop`; returns where it goes on from here.
uint32_t spv_arrive(spv_printer *p, spv_target *target, uint32_t stop) {
  if (target->edge_count) {
    spv_jump(p, stop);
    join(p, target);
    stop = target->label;
  }
  p->ids[target->label].target = target->hidden;
  return stop;
}
