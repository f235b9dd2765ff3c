// The operations: each works out its result's shape, arranges its operands and runs nodes.
// Operands share a device, and a dtype unless noted. The current scope owns the results.
#ifndef VG_OPS_H
#define VG_OPS_H

#include "core/node.h"

// op_map.c. A map's inputs may have any dtype, and must broadcast to `shape`.
vg_tensor vg_map(const vg_program *program, const vg_tensor *inputs, int count, vg_device device,
                 vg_dtype dtype, const vg_shape *shape);
vg_tensor vg_filled(vg_device device, vg_dtype dtype, const vg_shape *shape, double value);
vg_tensor vg_copy(const vg_tensor *x, vg_dtype dtype);
vg_tensor vg_dense(const vg_tensor *x);
// `x` itself if it is already as asked.
vg_tensor vg_convert(const vg_tensor *x, vg_device device, vg_dtype dtype);
vg_tensor vg_concatenate(const vg_tensor *parts, int count, int axis);
// Zeros, with `x` from position `first` of `length` along the axis.
vg_tensor vg_pad(const vg_tensor *x, int axis, int64_t first, int64_t length);
vg_tensor vg_uniform(const vg_tensor *key, vg_dtype dtype, const vg_shape *shape);

// op_product.c. The program's first input is the product and `extras` are the rest.
vg_tensor vg_matmul(const vg_tensor *a, const vg_tensor *b, const vg_program *program,
                    const vg_tensor *extras, int extra_count);
// All axes after the first, as one.
vg_tensor vg_as_matrix(const vg_tensor *x);

// op_reduce.c. `axes` has one bit for each axis to reduce; those extents become 1.
vg_tensor vg_reduce(const vg_tensor *x, vg_reduction kind, unsigned axes, double divisor);
vg_tensor vg_argmax(const vg_tensor *x, int axis, int base);
// Undoes a broadcast from `shape`.
vg_tensor vg_sum_to(const vg_tensor *x, const vg_shape *shape);
vg_tensor vg_softmax(const vg_tensor *x, int axis, bool take_log);
void vg_cross_entropy(const vg_tensor *logits, const vg_tensor *target, const vg_id_rule *rule,
                      vg_tensor *loss, vg_tensor *slope);
// `operands` is room for the norm and the factor, followed by the `count` tensors.
void vg_norm(vg_tensor *operands, int count, double max_norm);

// op_index.c. Ids are i32 and count from `base`.
// Checks values of any dtype against the rule and returns them as dense i32.
vg_tensor vg_checked_ids(const vg_tensor *x, const vg_id_rule *rule);
vg_tensor vg_gather(const vg_tensor *x, int axis, const vg_tensor *ids, int base);
vg_tensor vg_scatter_add(const vg_tensor *values, int axis, const vg_tensor *ids, int base,
                         int64_t length);
vg_tensor vg_last_position(const vg_tensor *ids, int64_t length);

#endif
