// A loop that asks to be unrolled is run turn by turn. Any other is printed once, with a phi for
// each group of cells that change alike.
#include <string.h>

#include "spirv/printer.h"

enum { UNROLL = 1, DONT_UNROLL = 2 };

#define MOST_TURNS 256
#define MOST_GUESSES 12

typedef struct {
  uint32_t header, continuing;
  spv_target merge;
  spv_moment before;
} loop;

// Returns the header if there is another turn.
static uint32_t run_turn(spv_printer *p, const loop *l) {
  spv_target target;
  spv_open_target(p, &target, l->continuing);
  uint32_t stop = spv_arrive(p, &target, spv_walk(p, l->header, AS_TURN));
  if (stop != l->continuing || stop == l->header) return stop;
  spv_open_target(p, &target, l->header);
  return spv_arrive(p, &target, spv_walk(p, stop, BY_BRANCH));
}

// Returns the header if it gives up. A loop that may end on several turns is not unrolled, since an
// id that is used after it would then need a value from each.
static uint32_t unroll(spv_printer *p, const loop *l) {
  for (uint32_t turn = 0; turn <= MOST_TURNS && !l->merge.edge_count; turn++) {
    uint32_t stop = run_turn(p, l);
    if (stop != l->header && !l->merge.edge_count) return stop;
  }
  spv_go_back(p, &l->before);
  return l->header;
}

// A cell's leader is 1 + the first cell of its group, or 0 if the cell is taken not to change.
// Splits the groups by their values after a turn, and returns whether there was anything to split.
static bool split_groups(spv_printer *p, uint32_t *leaders, const spv_ref *at_start,
                         uint32_t count) {
  spv_mark mark = spv_mark_now(p);
  bool has_split = false;
  for (uint32_t i = 0; i < count; i++) {
    if (!leaders[i] && p->cells.at[i] == at_start[i]) continue;
    spv_require(p, spv_kind_of(p, p->cells.at[i]) == spv_kind_of(p, at_start[i]));
    // Equal pairs give one node, which notes the first cell that had them.
    spv_ref pair = SPV_NODE(p, PHRASE, WORDS, "", at_start[i], p->cells.at[i]);
    uint64_t *leader = &p->nodes.at[pair].bits;
    if (*leader > i) *leader = i + 1;
    has_split |= leaders[i] != *leader;
    leaders[i] = *leader;
  }
  spv_roll_back(p, mark);
  return has_split;
}

static spv_ref start_loop(spv_printer *p, const uint32_t *leaders, bool may_unroll) {
  const char *form = may_unroll ? "for (;;) {" : "#pragma unroll 1\nfor (;;) {";
  spv_ref start = spv_add(p, LOOP, WORDS, form, NULL, 0), *cells = p->cells.at;
  for (uint32_t i = 0; i < p->cells.count; i++) {
    if (!leaders[i]) continue;
    cells[i] = leaders[i] <= i
                   ? cells[leaders[i] - 1]
                   : SPV_NODE(p, PHI, spv_kind_of(p, cells[i]), NULL, cells[i], cells[i], start);
  }
  return start;
}

// Guesses that nothing changes, and prints the turn again until the guess holds.
static uint32_t print_loop(spv_printer *p, const loop *l, bool may_unroll) {
  uint32_t count = l->before.cell_count, stop;
  uint32_t *leaders =
      memset(spv_resize(p, NULL, count * sizeof *leaders), 0, count * sizeof *leaders);
  p->open_branches++;
  for (uint32_t guess = 0;; guess++) {
    for (uint32_t i = 0; i < count && guess == MOST_GUESSES; i++) leaders[i] = i + 1;
    spv_ref start = start_loop(p, leaders, may_unroll), *at_start = spv_copy_of_cells(p, count);
    stop = run_turn(p, l);
    bool repeats = stop == l->header;
    spv_require(p, !repeats || p->cells.count >= count);
    bool is_right = !repeats || !split_groups(p, leaders, at_start, count);
    for (uint32_t i = 0; i < count && repeats && is_right; i++) {
      if (leaders[i]) p->operands.at[p->nodes.at[at_start[i]].first + 1] = p->cells.at[i];
    }
    spv_free(p, at_start);
    if (!is_right) {
      spv_go_back(p, &l->before);
      continue;
    }
    if (!repeats && !guess) {
      p->nodes.at[start].action = NOTHING;
      break;
    }
    if (!repeats) spv_jump(p, stop);
    spv_ref end = spv_statement(p, END_LOOP, NULL);
    p->nodes.at[end].bits = start;
    stop = 0;
    break;
  }
  p->open_branches--;
  spv_free(p, leaders);
  return stop;
}

uint32_t spv_loop(spv_printer *p, uint32_t header) {
  spv_instruction in = spv_decode(p, p->ids[header].loop_merge);
  uint32_t control = spv_word(p, &in, 2);
  spv_require(p, in.operands[0] != header);
  loop l = {.header = header, .continuing = in.operands[1], .before = spv_now(p)};
  spv_open_target(p, &l.merge, in.operands[0]);
  uint32_t stop = control & UNROLL ? unroll(p, &l) : header;
  if (stop == header) stop = print_loop(p, &l, !(control & DONT_UNROLL));
  spv_free(p, l.before.cells);
  return spv_arrive(p, &l.merge, stop);
}
