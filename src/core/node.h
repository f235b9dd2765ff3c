// A node is one unit of work, as plain data. Its operands are its outputs, then its inputs.
#ifndef VG_NODE_H
#define VG_NODE_H

#include "core/kernel.h"
#include "core/program.h"
#include "core/scalar_code.h"
#include "core/tensor.h"

typedef enum {
#define PRIMITIVE(NAME, name, op, cpu, gpu) VG_##NAME,
#include "core/primitives.def"
#undef PRIMITIVE
  // The core runs the remaining primitives itself.
  // out <- x, across devices.
  VG_TRANSFER,
  // Fails unless its one input obeys `ids`.
  VG_CHECK_IDS,
  // These occur only in plans, whose host runs them. A call computes the numbers of `feed.source`,
  // and a feed puts those numbers in its one output.
  VG_HOST_CALL,
  VG_FEED,
  // Only in plans too. It ends the run unless its two inputs, dense f64 on the CPU, agree.
  VG_GUARD,
  VG_PRIMITIVE_COUNT
} vg_primitive;

#define VG_SETTINGS 6
#define VG_MAX_GEMM_EXTRAS 2
#define VG_MAX_GEMM_CONSTANTS 4
// So many f64 elements of a product's vector, or of its result, stay in the first-level cache.
#define VG_GEMV_STRIP 2048
#define VG_MAX_HEAD_WIDTH 256
#define VG_STREAM_PADDING 128

typedef enum { VG_SUM, VG_MAXIMUM, VG_MINIMUM, VG_ARGMAX } vg_reduction;

// The positions in an update's common settings. update.comp follows this order, and the next.
typedef enum {
  VG_RATE,
  VG_SHRINK,     // factor on the value (decoupled weight decay)
  VG_DECAY,      // multiple of the value added to the gradient
  VG_BETA1,      // or momentum
  VG_BETA1_REST, // 1 - beta1, rounded once
  VG_BETA2,
  VG_BETA2_REST,
  VG_EPSILON,
  VG_LOG_BETA1,
  VG_LOG_BETA2,
  VG_KEEPS_SKIPS, // 0 if the counts of skipped steps start again, else 1
  VG_SETTING_COUNT
} vg_update_setting;

// Adam's settings for one parameter. The host cannot know of skipped steps, so where there are any
// the kernel computes the first two itself.
typedef enum {
  VG_STEP_SIZE,   // rate / (1 - beta1^steps)
  VG_ROOT_UNBIAS, // 1 / sqrt(1 - beta2^steps)
  VG_STEPS,       // this one and skipped ones included; 0 if the parameter has no gradient
  VG_OWN_SETTING_COUNT
} vg_own_setting;

// The ids base, ..., base + count - 1 are valid, and so is `ignored`. Probabilities are any
// numbers from 0 to 1. The roles from VG_POSITIVE_PIVOTS on take `count` numbers for each matrix of
// a batch, and a reciprocal condition number must be above `ignored`.
typedef struct {
  int64_t base, count;
  double ignored; // NaN if none
  enum {
    VG_IDS,
    VG_POSITIONS,
    VG_TRUNCATED,
    VG_PROBABILITIES,
    VG_POSITIVE_PIVOTS,
    VG_NONZERO_PIVOTS,
    VG_CONDITIONS,
    VG_EIGENVALUES
  } role;
  char name[16]; // of the user's argument
} vg_id_rule;

// Each pair is along the width, then the height.
typedef struct {
  int size[2], stride[2], padding[2], dilation[2], groups;
  int more_after[2]; // padding at the far end, beyond `padding`; it may be negative
} vg_window;

typedef struct {
  double scale, dropout;
  bool causal, masked;
  bool interleaved; // the tensors of heads are dense once time and heads are swapped
} vg_attention;

typedef struct {
  int length;             // in bits
  uint32_t first_element; // the place of the first probability in its whole tensor
  bool for_weights;
} vg_streams;

typedef struct {
  vg_primitive primitive;
  int output_count, operand_count;
  vg_tensor *operand;
  bool partial; // it fills only part of its output's storage
  int stage;    // in a plan
  // Null unless its weights are frozen. A kernel may then leave here, retained, what it made of
  // them.
  vg_storage **kept;
  vg_axis_split split;
  vg_window window;
  union {
    double setting[VG_SETTINGS]; // for a primitive that has none of the others
    vg_program program;
    struct {
      vg_reduction kind;
      double divisor; // of a sum
      int base;       // of an argmax
    } reduce;
    bool take_log;
    double max_norm, pool_divisor, eps;
    vg_attention attention;
    vg_streams streams;
    vg_launch launch;
    vg_scalar_code *scalars; // the plan owns it
    struct {
      int source;
      bool checked;
      vg_id_rule rule;
    } feed;
    vg_id_rule ids;
    struct {
      int moments; // 0: SGD, 1: SGD with momentum, 2: Adam
      bool scaled, guarded, copies;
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
  vg_tensor *next, *now, *gradient, *copy, *own, *skips;
} vg_update_entry;

// How many of `own` and `skips` each entry has.
static inline int vg_update_adam_inputs(const vg_node *node) {
  return node->update.moments == 2 ? 1 + node->update.guarded : 0;
}
static inline int vg_update_count(const vg_node *node) {
  return node->output_count / (1 + node->update.moments + node->update.copies);
}
static inline vg_update_entry vg_update_entry_at(const vg_node *node, int64_t index) {
  int64_t width = 1 + node->update.moments, more = vg_update_adam_inputs(node);
  vg_tensor *next = node->operand + index * (width + node->update.copies);
  vg_tensor *now = vg_inputs(node) + index * (width + 1 + more);
  return (vg_update_entry){next,
                           now,
                           now + width,
                           node->update.copies ? next + width : NULL,
                           more > 0 ? now + width + 1 : NULL,
                           more > 1 ? now + width + 2 : NULL};
}
static inline vg_tensor *vg_update_settings(const vg_node *node) {
  return &node->operand[node->operand_count - 1 - node->update.guarded - node->update.scaled];
}

// Null for those that the node lacks.
typedef struct {
  const vg_tensor *q, *k, *v, *g, *y, *log_totals, *mask, *seed;
} vg_attention_operands;

static inline vg_attention_operands vg_attention_operands_of(const vg_node *node) {
  const bool forward = node->primitive == VG_ATTEND, masked = node->attention.masked;
  const vg_tensor *in = vg_inputs(node), *y = forward ? node->operand : in + 4,
                  *rest = in + (forward ? 3 : 6);
  return (vg_attention_operands){in,
                                 in + 1,
                                 in + 2,
                                 forward ? NULL : in + 3,
                                 y,
                                 y + 1,
                                 masked ? rest : NULL,
                                 node->attention.dropout > 0 ? rest + masked : NULL};
}
// For the draws of scramble.def.
static inline uint32_t vg_drop_below(const vg_attention *attention) {
  return (uint32_t)(attention->dropout * 16777216);
}

// Whether a product's operand is contiguous along the summed axis; if not, it is along the other.
static inline bool vg_runs_along(const vg_tensor *x, int summed_axis) {
  return x->shape.dim[summed_axis] > 1 && x->stride[summed_axis] == 1;
}

extern const char *const vg_primitive_names[VG_PRIMITIVE_COUNT];

// In a GPU's plan, small buffers rest for a few stages before they are used again. Their last
// readers can then run beside later nodes.
static inline int vg_resting_stages(size_t bytes) { return bytes <= (size_t)8 << 20 ? 4 : 0; }

// Whether a backend or a transfer has something to do for the node.
bool vg_is_kernel(const vg_node *node);
// Hands a node to its device.
void vg_execute(const vg_node *node);
// As vg_execute(), and shows the node to the observer, if there is one, which gives its outputs
// slots.
void vg_run(vg_node *node);
extern void (*vg_observer)(vg_node *node);

#endif
