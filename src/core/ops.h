// The operations: each works out its result's shape, arranges its operands and runs nodes.
// Operands share a device, and a dtype unless noted. The current scope owns the results.
#ifndef VG_OPS_H
#define VG_OPS_H

#include "core/node.h"

#define VG_MAX_RESULTS 4

// What an op of primitives.def is given. Its float inputs share a dtype, and i32 ones stay as they
// are. Settings that R did not give are 0.
typedef struct {
  const vg_tensor *input;
  int input_count;
  double setting[VG_SETTINGS];
} vg_request;

// Each checks the shapes, runs its nodes and returns the number of its results.
#define PRIMITIVE(NAME, name, op, cpu, gpu)                                                        \
  int vg_op_##op(const vg_request *request, vg_tensor *results);
#include "core/primitives.def"
#undef PRIMITIVE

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
// Of f32 or f64.
vg_tensor vg_uniform(const vg_tensor *key, vg_dtype dtype, const vg_shape *shape);

// op_product.c. The program's first input is the product and `extras` are the rest. Here and in
// reductions, `dtype` is the result's: that of the operands, or f32 for halves.
vg_tensor vg_matmul(const vg_tensor *a, const vg_tensor *b, vg_dtype dtype,
                    const vg_program *program, const vg_tensor *extras, int extra_count);
// All axes after the first, as one.
vg_tensor vg_as_matrix(const vg_tensor *x);

// op_reduce.c. `axes` has one bit for each axis to reduce; those extents become 1.
vg_tensor vg_reduce(const vg_tensor *x, vg_reduction kind, unsigned axes, double divisor,
                    vg_dtype dtype);
vg_tensor vg_argmax(const vg_tensor *x, int axis, int base);
// Undoes a broadcast from `shape`, and gives the result this device and dtype.
vg_tensor vg_sum_to(const vg_tensor *x, const vg_shape *shape, vg_device device, vg_dtype dtype);
vg_tensor vg_softmax(const vg_tensor *x, int axis, bool take_log);
// A target of weights, and both results, have the logits' widened dtype.
void vg_cross_entropy(const vg_tensor *logits, const vg_tensor *target, const vg_id_rule *rule,
                      vg_tensor *loss, vg_tensor *gradient);
// `operands` is room for the norm and the factor, followed by the `count` tensors.
void vg_norm(vg_tensor *operands, int count, double max_norm);

// These two take the inputs of their primitives, in order.
void vg_layer_norm(const vg_tensor *inputs, double eps, vg_tensor *results);
vg_tensor vg_layer_norm_gradient(const vg_tensor *inputs);

// op_image.c. `shape` is the result's. A bias and winners may be null.
vg_tensor vg_convolve(const vg_tensor *x, const vg_tensor *weight, const vg_tensor *bias,
                      const vg_window *window, const vg_program *program);
vg_tensor vg_convolve_to_input(const vg_tensor *g, const vg_tensor *weight, const vg_window *window,
                               const vg_shape *shape);
// The result has the widened dtype.
vg_tensor vg_convolve_to_weight(const vg_tensor *x, const vg_tensor *g, const vg_window *window,
                                const vg_shape *shape);
vg_tensor vg_pool(const vg_tensor *x, const vg_window *window, double divisor, vg_tensor *winners);
vg_tensor vg_spread(const vg_tensor *x, const vg_window *window, double divisor,
                    const vg_tensor *winners, const vg_shape *shape);

// op_attention.c. `inputs` are those of the primitive that come before the mask and the seed, which
// may be null. The gradients have the heads and the batch of the result.
void vg_attend(const vg_tensor *inputs, const vg_tensor *mask, const vg_tensor *seed,
               vg_attention settings, vg_tensor *results);
void vg_attention_gradients(const vg_tensor *inputs, const vg_tensor *mask, const vg_tensor *seed,
                            vg_attention settings, vg_tensor *results);

// op_index.c. Ids are i32 and count from `base`.
// Checks values of any dtype against the rule and returns them as dense i32.
vg_tensor vg_checked_ids(const vg_tensor *x, const vg_id_rule *rule);
// In place of an axis: all the elements in order, as one column.
#define VG_ELEMENTS (-1)
// Checks a matrix that has a row of positions for each element, and gives their places in `shape`.
vg_tensor vg_element_positions(const vg_tensor *index, const vg_shape *shape);
// The axis may be VG_ELEMENTS.
vg_tensor vg_gather(const vg_tensor *x, int axis, const vg_tensor *ids, int base);
// The result has the widened dtype.
vg_tensor vg_scatter_add(const vg_tensor *values, int axis, const vg_tensor *ids, int base,
                         int64_t length);
vg_tensor vg_last_position(const vg_tensor *ids, int64_t length);

// op_stochastic.c. Probabilities come as a matrix, and a key is two i32.
void vg_check_probabilities(const vg_tensor *x, const char *name);
vg_tensor vg_clamped_to_probabilities(const vg_tensor *x);
// The words in a column of streams.
int64_t vg_stream_words(int64_t rows, int64_t length);
vg_tensor vg_draw_streams(const vg_tensor *chances, const vg_tensor *key, vg_streams streams);
// An estimate of t(weights) %*% x, in the widened dtype of `x`.
vg_tensor vg_stream_product(const vg_tensor *weight_streams, const vg_tensor *x,
                            const vg_tensor *key, int length);

// op_launch.c. The same view, of a copy if it does not start where its storage does.
vg_tensor vg_rebased(const vg_tensor *x);
// `x`, or a copy, as a buffer of a user's kernel. If that writes it, no other value changes.
vg_tensor vg_bindable(const vg_tensor *x, bool written);
void vg_launch_kernel(const vg_launch *launch, const vg_tensor *buffers, const bool *written,
                      int count);

#endif
