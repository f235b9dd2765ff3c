// An ag_tensor is an environment whose `handle` points to a cell: the place that holds its present
// value. Values never change once another cell shares them.
#ifndef VG_R_CELL_H
#define VG_R_CELL_H

#include "r/finalizers.h"

// For gradient_history.c. Times are ticks of its clock, and 0 is never.
typedef struct {
  int64_t since;    // when backward() made this gradient, or the first of those summed in it
  int64_t reviewed; // when an optimizer last took it on or looked for it
  bool has_optimizer, was_used;
  uint8_t lacks[2]; // for each copy, the kinds of change that were made only to the other
} r_gradient_history;

typedef struct {
  vg_tensor value; // without storage once freed, and in a gradient's cell while there is none
  bool requires_grad;
  int id;            // 0 until somebody asks
  int entry;         // its position on the tape that recorded it, or 0 for a leaf
  int last_position; // where a parameter last joined a tape
  int origin;        // in a tape's snapshot, the position of what it copies, or 0
  SEXP key;          // the symbol that spells its id, once that was needed
  bool spare;
  r_gradient_history history;
  r_finalizer finalizer;
  Rbyte *saved; // room for the saved bytes, once R has asked for them
  bool is_fetched;
  // The value as bit streams, once a stochastic layer has drawn them.
  vg_storage *streams;
  int stream_seed, stream_length;
  // These hold only during the recording of that number; both count from 1.
  int recording;
  int capture;          // if it came from outside
  int source;           // if it stands for an R array
  bool is_from_vectors; // computed element by element from R vectors that have no `dim`
} r_cell;

void r_prepare_cells(void);

bool r_is_tensor(SEXP x);
// The external pointer to the cell; its protected value is the cell's tape.
SEXP r_pointer_of(SEXP tensor);
r_cell *r_cell_of(SEXP tensor);
// NULL if the cell is empty.
const vg_tensor *r_peek(SEXP tensor);
// Fails if the cell is empty.
vg_tensor r_value(SEXP tensor);
// A null value empties the cell.
void r_assign(SEXP tensor, const vg_tensor *value);
// As r_assign(), unseen by a recording.
void r_hold(r_cell *cell, const vg_tensor *value);
// The f32 tensor behind a parameter of halves; any other tensor itself.
SEXP r_master_of(SEXP tensor);
// Whether `x` stands for an R array in a recording, and so has no placement of its own.
bool r_is_fed(SEXP x);

// A new ag_tensor; a null value leaves it empty.
SEXP r_wrap(const vg_tensor *value);
// Ids belong to a process, so a restored tensor gets a new one.
int r_id_of(SEXP tensor);
// The last step of an entry point: wraps its result and releases its temporaries.
SEXP r_finish(vg_tensor value);
SEXP r_finish_list(const vg_tensor *values, int count);

// The tape's own tensors are reused, since making and finalizing one costs more than a small op.
// None may reach a user: it is old to R's collector, which would be slow to free its memory.
SEXP r_wrap_private(const vg_tensor *value);
SEXP r_finish_private(vg_tensor value);
// Empties a tensor that no user has seen, and keeps it for reuse. Ignores what is no tensor.
void r_recycle(SEXP x);

// For the saved form: a handle to a new cell.
SEXP r_new_handle(const vg_tensor *value, bool requires_grad);

#endif
