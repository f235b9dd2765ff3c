// Runs register code. Whatever could round in more than one way goes through the very loops that
// maps and reductions use, so the bits are theirs.
#ifndef VG_KERNELS_SCALARS_H
#define VG_KERNELS_SCALARS_H

#include "cpu/kernels/reduce.h"

#if REAL_BITS == 64

KERNEL __attribute__((noinline)) real run_by_kernel(const vg_scalar_code *code,
                                                    const vg_instruction *now) {
  const real *r = code->registers;
  _Alignas(64) real room[VG_MAX_SCALAR_TERMS];
  if (now->op == VG_SCALAR_REDUCE) {
    real result;
    for (int i = 0; i < now->b; i++) room[i] = r[code->lists[now->a + i]];
    reduce_block((vg_reduction)now->c, &result, room, 1, 1, now->b, 1);
    return result;
  }
  store(room, K(r[now->a]));
  store(room + LANES, K(r[now->b]));
  store(room + 2 * LANES, K(r[now->c]));
  op_loops[now->op](room, room, room + LANES, room + 2 * LANES, LANES, false);
  return room[0];
}

KERNEL bool run_scalars(const vg_scalar_code *code) {
  real *r = code->registers;
  const vg_instruction *now = code->instructions;
  for (int left = code->instruction_count; left > 0; left--, now++) {
    // A processor predicts a few tests better than one jump through a table.
    if (now->op == VG_OP_multiply) {
      r[now->out] = r[now->a] * r[now->b];
    } else if (now->op == VG_OP_add) {
      r[now->out] = r[now->a] + r[now->b];
    } else if (now->op == VG_OP_divide) {
      r[now->out] = r[now->a] / r[now->b];
    } else if (now->op == VG_OP_negate) {
      r[now->out] = -r[now->a];
    } else if (now->op == VG_OP_subtract) {
      r[now->out] = r[now->a] - r[now->b];
    } else if (now->op == VG_SCALAR_FMA) {
      r[now->out] = FMA(K(r[now->a]), K(r[now->b]), K(r[now->c]))[0];
    } else if (now->op != VG_SCALAR_GUARD) {
      r[now->out] = run_by_kernel(code, now);
    } else if (!vg_numbers_agree(r[now->a], r[now->b])) {
      return false;
    }
  }
  return true;
}

#endif
#endif
