// Functions of our shaders that CUDA has instructions for. They are known by their names.
#include <string.h>

#include "spirv/printer.h"

static void pack_bf16(spv_printer *p, const spv_instruction *in) {
  const spv_ref low = spv_scalar_operand(p, in, 1), high = spv_scalar_operand(p, in, 2);
  spv_set(p, spv_result(p, in), 0, SPV_NODE(p, FORMULA, U32, "vg_pack_bf16($0, $1)", low, high));
}

static spv_ref address_operand(spv_printer *p, const spv_instruction *in, uint32_t i) {
  const spv_value address = spv_operand(p, in, i);
  return spv_integer(p, JOIN, spv_get(p, address, 0), spv_get(p, address, 1));
}

static void past_halves(spv_printer *p, const spv_instruction *in) {
  const spv_value result = spv_result(p, in);
  const spv_ref end = SPV_NODE(p, FORMULA, U64, "vg_past_halves($0, $1)", address_operand(p, in, 1),
                               spv_scalar_operand(p, in, 2));
  spv_set(p, result, 0, spv_half_of(p, LOW, end));
  spv_set(p, result, 1, spv_half_of(p, HIGH, end));
}

static void copy_to_shared(spv_printer *p, const spv_instruction *in) {
  SPV_NODE(p, EFFECT, VOID, "vg_copy_octet($0 + $1, &vg_global(uint4, $2) + $3)",
           spv_largest_shared_array(p), spv_scalar_operand(p, in, 1), address_operand(p, in, 2),
           spv_scalar_operand(p, in, 3));
}

static void keep_resident(spv_printer *p, const spv_instruction *in) {
  p->resident_groups = spv_constant_operand(p, in, 1);
}

static const spv_intrinsic intrinsics[] = {
    {"pack_bf16(f1;f1;", NULL, pack_bf16},
    {"past_halves(", NULL, past_halves},
    {"copy_to_shared(", NULL, copy_to_shared},
    {"await_copies(", "vg_await_copies()", NULL},
    {"keep_resident(", NULL, keep_resident},
    {"await_last_kernel(", SPV_BEGIN, NULL},
    {"publish_to_warpgroups(", "vg_warpgroup_publish()", NULL},
    {"begin_warpgroup_products(", "vg_warpgroup_begin()", NULL},
    {"warpgroup_product", NULL, spv_warpgroup_product},
    {"end_warpgroup_products(", "vg_warpgroup_commit(); vg_warpgroup_wait(1)", NULL},
    {"await_warpgroup_products(", "vg_warpgroup_wait(0)", NULL}};

void spv_note_name(spv_printer *p, const spv_instruction *in) {
  if (p->is_users || p->request->language != SPV_CUDA) return;
  for (size_t i = 0; i < sizeof intrinsics / sizeof *intrinsics; i++) {
    const spv_intrinsic *known = &intrinsics[i];
    if (!spv_starts_with(in, 1, known->name, strlen(known->name))) continue;
    spv_id_of(p, spv_word(p, in, 0))->intrinsic = known;
    p->waits_later |= known->statement && !strcmp(known->statement, SPV_BEGIN);
  }
}
