// The operands of VG_RECUR and VG_RECUR_GRADIENTS, which are f32 or f64, and not empty.
//
// A run has one more *phase* than steps. Each phase multiplies the weights by what the phase before
// it published, does the gates' arithmetic, and publishes for the next: forward that is h, and
// backward the gradients of the gates.
#ifndef VG_RECURRENT_H
#define VG_RECURRENT_H

#include "core/node.h"

enum { VG_GRU_GATES = 3, VG_LSTM_GATES };
// An LSTM's four gates and its old c. Or a GRU's three, the new gate's share from h, and the old h.
#define VG_TRACE_PLANES 5

// The node's settings. Its op takes the first two, then whether gradients will be wanted.
enum { VG_GATES, VG_REVERSED, VG_HAS_LENGTHS };

// Null for those that the node lacks.
typedef struct {
  bool is_backward, is_reversed;
  int64_t gates, units, steps, samples;
  const vg_tensor *weight;  // [gates * units, units]
  const vg_tensor *lengths; // i32 [samples]
  // A column for each step of each sample, then the last state. Backward, the gradient of that.
  const vg_tensor *sequence;
  // [gates * units, steps, samples], the gates' shares from the input. Backward, their gradients.
  const vg_tensor *fed;
  // [units, samples, 1 or 2], the first h and c. Backward, their gradients.
  const vg_tensor *start;
  const vg_tensor *trace; // [VG_TRACE_PLANES * units, steps, samples]
  const vg_tensor *bias;  // forward: [gates * units]
  // Forward, the h before each step. Backward, the gradients of a GRU's shares from h.
  const vg_tensor *other;
} vg_recurrent;

// Forward: sequence, trace, other <- weight, fed, start, bias, lengths.
// Backward: fed, start, other <- weight, sequence, trace, lengths.
vg_recurrent vg_recurrent_of(const vg_node *node);

// The numbers that each unit carries from step to step.
static inline int64_t vg_state_parts(int64_t gates) { return gates == VG_LSTM_GATES ? 2 : 1; }

#endif
