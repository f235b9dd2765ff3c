#include "core/ids.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "core/backend.h"
#include "core/matrices.h"

double vg_largest_exact(vg_dtype dtype) {
  return dtype == VG_BF16 ? 256 : dtype == VG_F16 ? 2048 : dtype == VG_F32 ? 16777216 : INT32_MAX;
}

// Subnormals come out too large, but still below 1 and not 0.
static double half_element(uint16_t bits, int digits, int bias) {
  int exponent = (bits & 0x7fff) >> digits, fraction = bits & ((1 << digits) - 1);
  double size = exponent == 2 * bias + 1
                    ? (fraction ? NAN : INFINITY)
                    : ldexp((1 << digits) + fraction, exponent - bias - digits);
  return (bits & 0x7fff) == 0 ? 0 : bits >> 15 ? -size : size;
}

static inline double element(const void *data, vg_dtype dtype, int64_t i) {
  switch (dtype) {
  case VG_F32: return ((const float *)data)[i];
  case VG_F64: return ((const double *)data)[i];
  case VG_F16: return half_element(((const uint16_t *)data)[i], 10, 15);
  case VG_BF16: return half_element(((const uint16_t *)data)[i], 7, 127);
  default: return ((const int32_t *)data)[i];
  }
}

static bool is_whole(double value) { return fabs(value) <= INT32_MAX && value == (int32_t)value; }

static bool within(double value, const vg_id_rule *rule) {
  return value >= (double)rule->base && value < (double)(rule->base + rule->count);
}

void vg_check_id(double value, const vg_id_rule *rule) {
  if (rule->role == VG_PROBABILITIES && value >= 0 && value <= 1) return;
  if (within(value, rule) && (is_whole(value) || rule->role == VG_TRUNCATED)) return;
  if (value == rule->ignored) return;
  char shown[32] = "NA";
  if (isinf(value)) snprintf(shown, sizeof shown, "%sInf", value < 0 ? "-" : "");
  if (isfinite(value)) snprintf(shown, sizeof shown, "%.10g", value);
  double first = (double)rule->base, last = (double)(rule->base + rule->count - 1);
  if (rule->role == VG_TRUNCATED) {
    vg_fail(VG_VALUE_ERROR, "`%s` holds %s, which an i32 tensor cannot.", rule->name, shown);
  }
  if (rule->role == VG_PROBABILITIES) {
    vg_fail(VG_VALUE_ERROR, "`%s` holds %s, but must hold probabilities, from 0 to 1.", rule->name,
            shown);
  }
  if (rule->role == VG_POSITIONS) {
    vg_fail(VG_INDEX_ERROR, "The index holds %s, but positions are whole numbers from 1 to %.0f.",
            shown, last);
  }
  const char *hint = "";
  if (rule->base == 0 && value == last + 1)
    hint = " If yours count from 1, pass `base = 1` to the loss or layer, or subtract 1.";
  if (rule->base == 1 && value == 0) hint = " If yours count from 0, pass `base = 0`.";
  vg_fail(VG_INDEX_ERROR,
          "`%s` holds %s, but with `base = %.0f` ids are whole numbers from %.0f to %.0f.%s",
          rule->name, shown, first, first, last, hint);
}

static bool keeps_rows(const vg_tensor *x, int rows) {
  return rows > 0 && x->offset % rows == 0 && vg_count(x) % rows == 0 && vg_is_dense(x);
}

// What is known of the elements of a view, in their order.
static vg_id_range range_of(const vg_tensor *x) {
  vg_id_range range = x->storage->ids;
  const int rows = range.rows;
  if (rows == 0 || keeps_rows(x, rows)) return range;
  range.rows = 0;
  for (int axis = 0; axis < x->shape.rank; axis++) {
    if (x->shape.dim[axis] > 1 && x->stride[axis] % rows != 0) return range;
  }
  const double highest = range.highest_in_row[x->offset % rows];
  range.next_highest = fmin(range.next_highest, highest - 1);
  range.highest = highest;
  return range;
}

bool vg_ids_surely_valid(const vg_tensor *ids, const vg_id_rule *rule) {
  if (vg_count(ids) == 0) return true;
  if (rule->role >= VG_POSITIVE_PIVOTS) return false;
  if (vg_device_of(ids) == VG_CPU || rule->role == VG_PROBABILITIES) return false;
  const vg_id_range range = range_of(ids);
  if (!range.known) return false;
  double lowest = range.lowest == rule->ignored ? range.next_lowest : range.lowest;
  double highest = range.highest == rule->ignored ? range.next_highest : range.highest;
  return lowest > highest || (within(lowest, rule) && within(highest, rule));
}

void vg_enforce_ids(const vg_tensor *ids, const vg_id_rule *rule) {
  if (vg_ids_surely_valid(ids, rule)) return;
  vg_tensor host = *ids;
  if (vg_device_of(ids) != VG_CPU) {
    host = vg_tensor_new(VG_CPU, ids->dtype, &ids->shape);
    vg_backends[vg_device_of(ids)]->download(ids, vg_host_data(&host));
  }
  const void *data = vg_host_data(&host);
  for (int64_t i = 0, count = vg_count(ids); i < count; i++) {
    if (rule->role >= VG_POSITIVE_PIVOTS) {
      vg_check_matrix(element(data, ids->dtype, i), i, &ids->shape, rule);
    } else {
      vg_check_id(element(data, ids->dtype, i), rule);
    }
  }
}

bool vg_is_additive_mask(const vg_tensor *x) {
  if (vg_device_of(x) != VG_CPU) return x->storage->ids.is_additive_mask;
  const void *data = vg_host_data(x);
  bool hides = false;
  for (int64_t i = 0, count = vg_span(x); i < count; i++) {
    const double value = element(data, x->dtype, i);
    if (value == 0) continue;
    hides = value <= VG_HIDING_SCORE;
    if (!hides) break;
  }
  return hides;
}

// Loops over a whole block have no branch and a fixed length, so compilers vectorize them.
#define BLOCK 128

typedef double two_doubles __attribute__((vector_size(16)));
typedef int64_t two_masks __attribute__((vector_size(16)));
typedef int32_t two_ids __attribute__((vector_size(8)));

static bool read_block_of_doubles(int32_t *ids, const double *from) {
  two_masks are_whole = {-1, -1};
  for (int i = 0; i < BLOCK; i += 2) {
    two_doubles given;
    memcpy(&given, from + i, sizeof given);
    const two_masks fit = (two_doubles)((two_masks)given & INT64_MAX) <= INT32_MAX;
    const two_ids whole = __builtin_convertvector((two_doubles)((two_masks)given & fit), two_ids);
    are_whole &= __builtin_convertvector(whole, two_doubles) == given;
    memcpy(ids + i, &whole, sizeof whole);
  }
  return are_whole[0] && are_whole[1];
}

// Reads up to a block. False if it finds one that is not whole.
static bool read_ids(int32_t *ids, const vg_tensor *host, int64_t first, int64_t left) {
  const void *data = vg_host_data(host);
  const int64_t count = vg_min(BLOCK, left);
  if (host->dtype == VG_F64 && count == BLOCK)
    return read_block_of_doubles(ids, (const double *)data + first);
  if (host->dtype == VG_I32) {
    memcpy(ids, (const int32_t *)data + first, count * sizeof *ids);
    return true;
  }
  for (int i = 0; i < count; i++) {
    const double value = element(data, host->dtype, first + i);
    if (!is_whole(value)) return false;
    ids[i] = (int32_t)value;
  }
  return true;
}

static void widen(vg_id_range *range, double value) {
  if (value < range->next_lowest && value != range->lowest) {
    range->next_lowest = fmax(value, range->lowest);
    range->lowest = fmin(value, range->lowest);
  }
  if (value > range->next_highest && value != range->highest) {
    range->next_highest = fmin(value, range->highest);
    range->highest = fmax(value, range->highest);
  }
}

static void widen_by_block(vg_id_range *range, const int32_t *ids) {
  int32_t lowest = INT32_MAX, highest = INT32_MIN;
  for (int i = 0; i < BLOCK; i++) {
    lowest = ids[i] < lowest ? ids[i] : lowest;
    highest = ids[i] > highest ? ids[i] : highest;
  }
  if (lowest >= range->next_lowest && highest <= range->next_highest) return;
  int32_t next_lowest = highest, next_highest = lowest;
  for (int i = 0; i < BLOCK; i++) {
    const int32_t low = ids[i] == lowest ? highest : ids[i],
                  high = ids[i] == highest ? lowest : ids[i];
    next_lowest = low < next_lowest ? low : next_lowest;
    next_highest = high > next_highest ? high : next_highest;
  }
  const int32_t ends[] = {lowest, next_lowest, next_highest, highest};
  for (int i = 0; i < 4; i++) widen(range, ends[i]);
}

// Blocks begin with the first row, so they may overlap, and a place in them keeps its row.
vg_id_range vg_scan_ids(const vg_tensor *host) {
  vg_id_range range = {true, INFINITY, INFINITY, -INFINITY, -INFINITY, .rows = 0};
  const int rows = host->shape.dim[0] <= VG_MOST_ID_ROWS ? (int)vg_max(1, host->shape.dim[0]) : 1;
  const int64_t count = vg_count(host);
  int32_t ids[BLOCK], highest[BLOCK];
  for (int i = 0; i < BLOCK; i++) highest[i] = -INT32_MAX;
  for (int64_t first = 0; first < count; first += BLOCK - BLOCK % rows) {
    if (!read_ids(ids, host, first, count - first))
      return (vg_id_range){.is_additive_mask = vg_is_additive_mask(host)};
    for (int64_t i = count - first; i < BLOCK; i++) ids[i] = ids[i - rows];
    widen_by_block(&range, ids);
    for (int i = 0; i < BLOCK; i++) highest[i] = ids[i] > highest[i] ? ids[i] : highest[i];
  }
  // That is R's NA.
  if (range.lowest == INT32_MIN) return (vg_id_range){0};
  range.rows = rows > 1 ? rows : 0;
  for (int i = BLOCK - 1; i >= rows; i--)
    highest[i - rows] = (int32_t)vg_max(highest[i - rows], highest[i]);
  memcpy(range.highest_in_row, highest, rows * sizeof *highest);
  range.is_additive_mask = range.lowest <= VG_HIDING_SCORE && vg_is_additive_mask(host);
  return range;
}

vg_id_range vg_ids_as(vg_id_range range, vg_dtype dtype) {
  double exact = fmin(vg_largest_exact(VG_F32), vg_largest_exact(dtype));
  range.known &= fmax(-range.lowest, range.highest) <= exact;
  return range;
}

static vg_id_range range_of_output(const vg_node *node) {
  const vg_tensor *out = node->operand, *in = vg_inputs(node);
  if (node->primitive == VG_TRANSFER) return vg_scan_ids(in);
  if (node->primitive == VG_REDUCE && node->reduce.kind == VG_ARGMAX) {
    double first = node->reduce.base, last = first + (double)node->split.length - 1;
    return (vg_id_range){true, first, first + 1, last - 1, last, .rows = 0};
  }
  if (node->primitive == VG_ORDER) {
    double last = (double)node->split.length;
    return (vg_id_range){true, 1, 2, last - 1, last, .rows = 0};
  }
  if (node->primitive == VG_GATHER && vg_ids_surely_valid(&in[1], &node->ids)) {
    vg_id_range range = range_of(in);
    if (range.rows > 0 && node->split.inner % range.rows != 0) range.rows = 0;
    return range;
  }
  // A copy into part of a buffer says nothing of the rest.
  if (node->primitive == VG_MAP && vg_program_copies(&node->program) && !node->partial) {
    vg_id_range range = range_of(in);
    if (!keeps_rows(out, range.rows)) range.rows = 0;
    return out->dtype == in->dtype ? range : vg_ids_as(range, out->dtype);
  }
  return (vg_id_range){0};
}

void vg_track_ids(const vg_node *node) {
  if (node->output_count == 0 || vg_device_of(node->operand) == VG_CPU) return;
  vg_id_range range = range_of_output(node);
  for (int i = 0; i < node->output_count; i++) node->operand[i].storage->ids = range;
}
