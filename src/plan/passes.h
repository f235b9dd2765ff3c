// The passes over a plan, and what they share. None may change a bit of any result.
#ifndef VG_PLAN_PASSES_H
#define VG_PLAN_PASSES_H

#include "plan/plan.h"

void vg_drop_dead_nodes(vg_plan *plan);
void vg_share_factors(vg_plan *plan);
void vg_fold_clipping(vg_plan *plan);
void vg_fuse_maps(vg_plan *plan);
void vg_fuse_norm_gradients(vg_plan *plan);
void vg_fuse_products(vg_plan *plan);
void vg_share_constants(vg_plan *plan);
void vg_pair_products(vg_plan *plan);
void vg_join_scalars(vg_plan *plan);
void vg_prepare_frozen(vg_plan *plan);
void vg_update_in_place(vg_plan *plan);
void vg_schedule(vg_plan *plan);
// Without `reuse`, every slot gets memory of its own.
void vg_lay_out_arena(vg_plan *plan, bool reuse);

typedef struct {
  int writers, readers;      // nodes, each counted once
  int producer, last_reader; // positions in the list, where there is one
  int last_reads;            // how many of the last reader's inputs it is
} vg_slot_use;

// Zeroed host memory that the current scope owns.
void *vg_pass_scratch(size_t count, size_t size);
// By slot.
vg_slot_use *vg_count_uses(const vg_plan *plan);
// The node that alone writes the whole slot, if it is of this primitive; else NULL.
vg_node *vg_sole_producer(const vg_plan *plan, const vg_slot_use *uses, int slot,
                          vg_primitive primitive);
void vg_set_operands(vg_node *node, const vg_tensor *operands, int count);
// Whether a view has one number for each place along the middle of the split, in their order.
bool vg_is_by_channel(const vg_tensor *view, vg_axis_split split);
// An erased node stays in the list until the ranks are closed.
void vg_erase_node(vg_node *node);
void vg_close_ranks(vg_plan *plan);

// A program with its inputs.
typedef struct {
  vg_program program;
  vg_dtype dtype; // of the result
  int input_count;
  vg_tensor input[VG_MAX_INPUTS];
} vg_expression;

vg_expression vg_expression_of(const vg_node *map);
// Of the input that is this view of its slot, or -1.
int vg_input_position(const vg_expression *e, const vg_tensor *x);
// `outer`, with its input number `replaced` computed by `inner`, whose inputs come first in the
// result. False if that does not fit in one program.
bool vg_substitute(vg_expression *result, const vg_expression *outer, int replaced,
                   const vg_expression *inner);
// Whether the map's output is a float, and its arithmetic is in the dtype that this one widens to.
bool vg_computes_in(const vg_node *map, vg_dtype dtype);

#endif
