// Positions along lines: those that sort them, those of their running extremes, and their places.
#include <math.h>
#include <string.h>

#include "cpu/cpu.h"

#define LONGEST_INSERTION 48
#define DIGIT_BITS 8
#define DIGITS (1 << DIGIT_BITS)
// Sorting an element takes about as long as this many light steps.
#define SORTING_COST 16

// An unsigned number that rises with the element, or falls if setting 0 is set. Zeros of both signs
// tie. It has as many bytes as the element.
static inline uint64_t key_of(const vg_node *node, const void *x, int64_t at) {
  const uint64_t flip = node->setting[0] != 0 ? UINT64_MAX : 0;
  const uint64_t nan = node->setting[1] != 0 ? 0 : UINT64_MAX;
  if (node->operand[1].dtype == VG_F64) {
    const uint64_t sign = UINT64_C(1) << 63;
    uint64_t bits;
    memcpy(&bits, (const double *)x + at, sizeof bits);
    if (isnan(((const double *)x)[at])) return nan;
    return (bits & sign ? -bits : bits | sign) ^ flip;
  }
  const uint32_t sign = UINT32_C(1) << 31;
  uint32_t bits;
  memcpy(&bits, (const float *)x + at, sizeof bits);
  if (node->operand[1].dtype == VG_I32) return (uint32_t)(bits ^ sign ^ flip);
  if (isnan(((const float *)x)[at])) return (uint32_t)nan;
  return (uint32_t)((bits & sign ? -bits : bits | sign) ^ flip);
}

static int64_t line_count(const vg_node *node) { return node->split.inner * node->split.outer; }

static int64_t start_of_line(const vg_axis_split *split, int64_t line) {
  return line / split->inner * split->length * split->inner + line % split->inner;
}

typedef struct {
  uint64_t key;
  int32_t position;
} entry;

static void insertion_sort(entry *entries, int64_t count) {
  for (int64_t i = 1; i < count; i++) {
    const entry own = entries[i];
    int64_t place = i;
    for (; place > 0 && entries[place - 1].key > own.key; place--)
      entries[place] = entries[place - 1];
    entries[place] = own;
  }
}

// From the lowest digit up. Gives whichever of the two arrays ends up sorted.
static entry *radix_sort(entry *entries, entry *spare, int64_t count, size_t key_bits) {
  for (size_t shift = 0; shift < key_bits; shift += DIGIT_BITS) {
    uint32_t next[DIGITS] = {0};
    for (int64_t i = 0; i < count; i++) next[(entries[i].key >> shift) % DIGITS]++;
    if (next[(entries->key >> shift) % DIGITS] == count) continue;
    for (uint32_t digit = 0, before = 0; digit < DIGITS; digit++) {
      before += next[digit];
      next[digit] = before - next[digit];
    }
    for (int64_t i = 0; i < count; i++)
      spare[next[(entries[i].key >> shift) % DIGITS]++] = entries[i];
    entry *sorted = spare;
    spare = entries;
    entries = sorted;
  }
  return entries;
}

typedef struct {
  const vg_node *node;
  entry *room; // two lines for each lane
} order_job;

static void order_part(const void *data, int part, int parts) {
  const order_job *job = data;
  const vg_node *node = job->node;
  const int64_t inner = node->split.inner, length = node->split.length;
  const int64_t end = vg_part_start(line_count(node), part + 1, parts);
  const void *x = vg_host_data(&node->operand[1]);
  int32_t *out = vg_host_data(node->operand);
  for (int64_t line = vg_part_start(line_count(node), part, parts); line < end; line++) {
    const int64_t start = start_of_line(&node->split, line);
    entry *entries = job->room + 2 * length * vg_lane_of(part);
    for (int64_t i = 0; i < length; i++)
      entries[i] = (entry){key_of(node, x, start + i * inner), (int32_t)(i + 1)};
    if (length <= LONGEST_INSERTION) {
      insertion_sort(entries, length);
    } else {
      entries =
          radix_sort(entries, entries + length, length, 8 * vg_dtype_size(node->operand[1].dtype));
    }
    for (int64_t i = 0; i < length; i++) out[start + i * inner] = entries[i].position;
  }
}

void vg_cpu_order(const vg_node *node) {
  const double work = SORTING_COST * (double)vg_count(node->operand);
  int parts = vg_parts_among(vg_parts_for(work, VG_ELEMENTS_PER_PART), line_count(node));
  parts = (int)vg_min(parts, line_count(node));
  const size_t bytes = 2 * node->split.length * vg_lane_count(parts) * sizeof(entry);
  vg_parallel(order_part, &(order_job){node, (entry *)vg_storage_new(VG_CPU, bytes)->host}, parts);
}

static void running_best_part(const void *data, int part, int parts) {
  const vg_node *node = data;
  const int64_t end = vg_part_start(line_count(node), part + 1, parts);
  const void *x = vg_host_data(&node->operand[1]);
  int32_t *out = vg_host_data(node->operand);
  for (int64_t line = vg_part_start(line_count(node), part, parts); line < end; line++) {
    entry best = {0, 0};
    int64_t at = start_of_line(&node->split, line);
    for (int64_t i = 0; i < node->split.length; i++, at += node->split.inner) {
      const uint64_t key = key_of(node, x, at);
      if (key >= best.key) best = (entry){key, (int32_t)(i + 1)};
      out[at] = best.position;
    }
  }
}

void vg_cpu_running_best(const vg_node *node) {
  const int parts = vg_parts_for((double)vg_count(node->operand), VG_ELEMENTS_PER_PART);
  vg_parallel(running_best_part, node, vg_parts_among(parts, line_count(node)));
}

static void locate_part(const void *data, int part, int parts) {
  const vg_node *node = data;
  const int64_t *extent = node->operand->shape.dim, step = (int64_t)node->setting[0];
  const int32_t *index = vg_host_data(&node->operand[1]);
  int32_t *out = vg_host_data(node->operand);
  const int64_t end = vg_part_start(vg_count(node->operand), part + 1, parts);
  for (int64_t i = vg_part_start(vg_count(node->operand), part, parts); i < end;) {
    int64_t place = 1;
    for (int64_t axis = 0, rest = i; rest > 0; rest /= extent[axis++])
      place += rest % extent[axis] * (int64_t)node->setting[axis];
    const int64_t column_end = vg_min(end, i - i % extent[0] + extent[0]);
    for (; i < column_end; i++, place += step)
      out[i] = (int32_t)(place + ((int64_t)index[i] - 1) * node->split.inner);
  }
}

void vg_cpu_locate(const vg_node *node) {
  vg_parallel(locate_part, node,
              vg_parts_for((double)vg_count(node->operand), VG_ELEMENTS_PER_PART));
}
