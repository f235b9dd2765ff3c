// Folds a map into the product that it alone reads: a bias, an activation, or an activation's
// gradient. The product takes the map's place in the list. A convolution takes a map of itself,
// and on the CPU of numbers for each channel too, as a batch norm has in evaluation.
#include "core/backend.h"
#include "plan/passes.h"

// Views the map's operands as matrices of the product's shape; false if one has no such view.
static bool as_matrices(vg_tensor *operands, int count, const vg_tensor *product, int input) {
  if (vg_collapse(operands, count, 1) > 2) return false;
  for (int i = 0; i < count; i++) operands[i].shape.rank = 2;
  vg_tensor out = operands[0];
  out.dtype = product->dtype;
  return vg_same_layout(&operands[1 + input], product) && vg_same_layout(&out, product);
}

// Whether the map is over the whole batch as it lies, and with the factors has one batch axis.
static bool suits_batch(const vg_tensor *operands, int count, const vg_node *gemm, int input) {
  vg_tensor all[4 + VG_MAX_GEMM_EXTRAS + VG_MAX_INPUTS], out = operands[0];
  out.dtype = gemm->operand->dtype;
  if (!vg_same_layout(&operands[1 + input], gemm->operand) || !vg_same_layout(&out, gemm->operand))
    return false;
  for (int i = 0; i < count + gemm->operand_count; i++)
    all[i] = i < count ? operands[i] : gemm->operand[i - count];
  return vg_collapse(all, count + gemm->operand_count, 2) <= 3;
}

static bool fold_input(const vg_plan *plan, const vg_slot_use *uses, vg_node *map, int input) {
  int slot = vg_inputs(map)[input].slot;
  const vg_node *gemm = vg_sole_producer(plan, uses, slot, VG_GEMM);
  if (!gemm || uses[slot].readers != 1 || plan->slots[slot].escapes > 0 || map->partial)
    return false;
  if (plan->slots[slot].stand_in.device == VG_GPU && vg_backends[VG_GPU]->keeps_apart(gemm))
    return false;
  vg_tensor operands[1 + VG_MAX_INPUTS];
  for (int i = 0; i < map->operand_count; i++) {
    operands[i] = map->operand[i];
    if (vg_widened(operands[i].dtype) != vg_widened(gemm->operand->dtype)) return false;
    if (operands[i].slot == slot && i != 1 + input) return false;
  }
  if (vg_split_at(&gemm->operand->shape, 1).outer > 1
          ? !suits_batch(operands, map->operand_count, gemm, input)
          : !as_matrices(operands, map->operand_count, gemm->operand, input))
    return false;

  vg_node flat = *map;
  flat.operand = operands;
  vg_expression outer = vg_expression_of(&flat), fused;
  vg_expression inner = {
      gemm->program, gemm->operand->dtype, gemm->operand_count - 2, {gemm->operand[0]}};
  for (int i = 1; i < inner.input_count; i++) inner.input[i] = gemm->operand[2 + i];
  if (!vg_substitute(&fused, &outer, input, &inner)) return false;
  if (fused.input_count > 1 + VG_MAX_GEMM_EXTRAS ||
      fused.program.constant_count > VG_MAX_GEMM_CONSTANTS)
    return false;

  operands[1] = gemm->operand[1];
  operands[2] = gemm->operand[2];
  for (int i = 1; i < fused.input_count; i++) operands[2 + i] = fused.input[i];
  vg_set_operands(map, operands, 2 + fused.input_count);
  map->primitive = VG_GEMM;
  map->program = fused.program;
  return true;
}

// A GPU may hand a window of one pixel to a library, whose sums differ from those of our kernels.
static bool can_finish(const vg_plan *plan, const vg_node *convolution, const vg_expression *e) {
  const vg_window *w = &convolution->window;
  return plan->slots[convolution->operand->slot].stand_in.device == VG_CPU ||
         (e->input_count == convolution->operand_count - 2 &&
          e->program.constant_count <= VG_MAX_GEMM_CONSTANTS &&
          (w->size[0] * w->size[1] > 1 || !vg_is_half(e->dtype)));
}

static bool fold_into_convolution(const vg_plan *plan, const vg_slot_use *uses, vg_node *map,
                                  int input) {
  const vg_tensor *out = map->operand, *in = vg_inputs(map) + input;
  const vg_node *convolution = vg_sole_producer(plan, uses, in->slot, VG_CONVOLVE);
  if (!convolution || uses[in->slot].readers != 1 || plan->slots[in->slot].escapes > 0 ||
      map->partial || !vg_same_layout(out, in) || !vg_is_dense(in) ||
      vg_count(in) != vg_count(convolution->operand))
    return false;
  const vg_axis_split split = vg_split_at(&convolution->operand->shape, 2);
  vg_expression outer = vg_expression_of(map), fused;
  for (vg_tensor *x = outer.input; x < outer.input + outer.input_count; x++) {
    if (x == outer.input + input) continue;
    if (!vg_is_by_channel(x, split) || vg_widened(x->dtype) != vg_widened(in->dtype)) return false;
    *x = vg_reshaped(x, &(vg_shape){4, {1, 1, split.length, 1, 1, 1}});
  }
  vg_tensor operands[2 + VG_MAX_INPUTS];
  vg_expression inner = {
      convolution->program, in->dtype, convolution->operand_count - 2, {*convolution->operand}};
  for (int i = 1; i < inner.input_count; i++) inner.input[i] = convolution->operand[2 + i];
  if (!vg_substitute(&fused, &outer, input, &inner) || !can_finish(plan, convolution, &fused))
    return false;
  for (int i = 0; i < 2 + fused.input_count; i++)
    operands[i] = i < 3 ? convolution->operand[i] : fused.input[i - 2];
  operands[0].slot = out->slot;
  vg_set_operands(map, operands, 2 + fused.input_count);
  map->primitive = VG_CONVOLVE;
  map->window = convolution->window;
  map->program = fused.program;
  return true;
}

void vg_fuse_products(vg_plan *plan) {
  const vg_slot_use *uses = vg_count_uses(plan);
  for (vg_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
    for (int i = 0; node->primitive == VG_MAP && i < vg_input_count(node); i++) {
      if (fold_input(plan, uses, node, i) || fold_into_convolution(plan, uses, node, i)) break;
    }
  }
}
