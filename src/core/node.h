// A node is one unit of work, as plain data. Its operands are its outputs, then its inputs.
#ifndef VG_NODE_H
#define VG_NODE_H

#include "core/program.h"
#include "core/tensor.h"

// Operands are dense unless a primitive says otherwise.
typedef enum {
  // out <- program(inputs). All have out's shape, with any strides.
  VG_MAP,
  // out <- program(a %*% b, extras), over at most two batch axes once they are collapsed. `a` and
  // `b` have a unit stride on one of their first two axes. Only an unbatched product has a
  // program; its extras have out's shape, with any strides.
  VG_GEMM,
  // out <- x reduced over `split.length`.
  VG_REDUCE,
  // out <- softmax of each column of x, or its log.
  VG_SOFTMAX,
  // loss, slope <- logits, target. For each column, the loss and its derivative. The target is one
  // i32 id a column, or has the shape of the logits. An id out of range or ignored gives zeros.
  VG_CROSS_ENTROPY,
  // out <- x, ids. Picks along `split.length` of x. An id out of range gives zeros.
  VG_GATHER,
  // out <- values, ids. Sums into `split.length` of out, in the order of the ids.
  VG_SCATTER_ADD,
  // out <- ids. The last position, from 1, at which each of `split.length` ids occurs, else 0.
  VG_LAST_POSITION,
  // out <- key. Uniform on (0, 1), from Philox4x32-10 keyed by two i32 and counted by element.
  VG_RANDOM,
  // For each parameter, (value, moments) <- (value, moments, gradient). The settings and a factor
  // on every gradient, if `update.scaled`, come last. An output may share its input's storage.
  VG_UPDATE,
  // norm, factor <- the Euclidean norm of all inputs together, and what scales it to `max_norm` if
  // it is larger, else 1.
  VG_NORM,
  // The core runs the remaining primitives itself.
  // out <- x, across devices.
  VG_TRANSFER,
  // Fails unless its one input obeys `ids`.
  VG_CHECK_IDS,
  // These occur only in plans, whose host runs them. A call computes the numbers of `feed.source`,
  // and a feed puts those numbers in its one output.
  VG_HOST_CALL,
  VG_FEED,
  VG_PRIMITIVE_COUNT
} vg_primitive;

#define VG_MAX_GEMM_EXTRAS 2
#define VG_MAX_GEMM_CONSTANTS 4

typedef enum { VG_SUM, VG_MAXIMUM, VG_MINIMUM, VG_ARGMAX } vg_reduction;

// The positions in an update's settings. update.comp follows this order.
typedef enum {
  VG_STEP_SIZE,  // the rate; for Adam, over the first moment's bias correction
  VG_SHRINK,     // factor on the value (decoupled weight decay)
  VG_DECAY,      // multiple of the value added to the gradient
  VG_BETA1,      // or momentum
  VG_BETA1_REST, // 1 - beta1, rounded once
  VG_BETA2,
  VG_BETA2_REST,
  VG_ROOT_UNBIAS, // 1 / sqrt(1 - beta2^t)
  VG_EPSILON,
  VG_SETTING_COUNT
} vg_update_setting;

// The ids base, ..., base + count - 1 are valid, and so is `ignored`.
typedef struct {
  int64_t base, count;
  double ignored; // NaN if none
  enum { VG_IDS, VG_POSITIONS, VG_TRUNCATED } role;
  char name[16]; // of the user's argument
} vg_id_rule;

typedef struct {
  vg_primitive primitive;
  int output_count, operand_count;
  vg_tensor *operand;
  bool partial; // a map that fills only part of its output's storage
  int stage;    // in a plan
  vg_axis_split split;
  union {
    vg_program program;
    struct {
      vg_reduction kind;
      double divisor; // of a sum
      int base;       // of an argmax
    } reduce;
    bool take_log;
    double max_norm;
    struct {
      int source;
      bool checked;
      vg_id_rule rule;
    } feed;
    vg_id_rule ids;
    struct {
      int moments; // 0: SGD, 1: SGD with momentum, 2: Adam
      bool scaled;
    } update;
  };
} vg_node;

static inline int vg_input_count(const vg_node *node) {
  return node->operand_count - node->output_count;
}
static inline vg_tensor *vg_inputs(const vg_node *node) {
  return node->operand + node->output_count;
}

// One parameter's operands in an update: each of `next` and `now` is the value, then the moments.
typedef struct {
  vg_tensor *next, *now, *gradient;
} vg_update_entry;

static inline int vg_update_count(const vg_node *node) {
  return node->output_count / (1 + node->update.moments);
}
static inline vg_update_entry vg_update_entry_at(const vg_node *node, int64_t index) {
  int64_t width = 1 + node->update.moments;
  vg_tensor *now = vg_inputs(node) + index * (width + 1);
  return (vg_update_entry){node->operand + index * width, now, now + width};
}
static inline vg_tensor *vg_update_settings(const vg_node *node) {
  return &node->operand[node->operand_count - 1 - node->update.scaled];
}

// Whether a product's operand is contiguous along the summed axis; if not, it is along the other.
static inline bool vg_runs_along(const vg_tensor *x, int summed_axis) {
  return x->shape.dim[summed_axis] > 1 && x->stride[summed_axis] == 1;
}

// Whether a backend or a transfer has something to do for the node.
bool vg_is_kernel(const vg_node *node);
// Hands a node to its device.
void vg_execute(const vg_node *node);
// As vg_execute(), and shows the node to the observer, if there is one, which gives its outputs
// slots.
void vg_run(vg_node *node);
extern void (*vg_observer)(vg_node *node);

#endif
