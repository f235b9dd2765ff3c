// Running sums, products and recurrences. As in R, what is carried along is a long double.
#include "cpu/cpu.h"

// Lines that lie side by side advance together, a few steps at a time, to share the cache.
#define LINES_PER_BUNDLE 64
#define STEPS_PER_TURN 16

// `at` and `link` are the places of the first element and of the link that leads to it.
typedef struct {
  int64_t at, link, stride, count;
} stretch;

#define DEFINE_ADVANCE(name, type)                                                                 \
  static long double name(const vg_node *node, stretch s, long double carried) {                   \
    typedef type real;                                                                             \
    real *out = vg_host_data(node->operand);                                                       \
    const real *x = vg_host_data(&node->operand[1]);                                               \
    if (node->primitive == VG_CUMSUM) {                                                            \
      for (; s.count > 0; s.count--, s.at += s.stride) out[s.at] = (real)(carried += x[s.at]);     \
    } else if (node->primitive == VG_CUMPROD) {                                                    \
      for (; s.count > 0; s.count--, s.at += s.stride) out[s.at] = (real)(carried *= x[s.at]);     \
    } else {                                                                                       \
      /* A line starts by carrying 0, so the link before its first element is never read. */       \
      const real *links = vg_host_data(&node->operand[2]);                                         \
      for (; s.count > 0; s.count--, s.at += s.stride, s.link += s.stride) {                       \
        if (carried != 0) carried *= links[s.link];                                                \
        out[s.at] = (real)(carried += x[s.at]);                                                    \
      }                                                                                            \
    }                                                                                              \
    return carried;                                                                                \
  }
DEFINE_ADVANCE(advance_f32, float)
DEFINE_ADVANCE(advance_f64, double)

static int64_t bundles_across(const vg_node *node) {
  return vg_ceil_div(node->split.inner, LINES_PER_BUNDLE);
}

static void scan_bundle(const vg_node *node, int64_t outer, int64_t first_line) {
  const int64_t inner = node->split.inner, length = node->split.length;
  const int64_t lines = vg_min(LINES_PER_BUNDLE, inner - first_line);
  const int64_t steps = inner == 1 ? length : STEPS_PER_TURN;
  const bool backwards = node->setting[0] != 0;
  long double carried[LINES_PER_BUNDLE];
  for (int64_t line = 0; line < lines; line++) carried[line] = node->primitive == VG_CUMPROD;
  for (int64_t done = 0; done < length; done += steps) {
    const int64_t position = backwards ? length - 1 - done : done;
    stretch s = {(outer * length + position) * inner + first_line,
                 (outer * (length - 1) + position - !backwards) * inner + first_line,
                 backwards ? -inner : inner, vg_min(steps, length - done)};
    for (int64_t line = 0; line < lines; line++, s.at++, s.link++) {
      carried[line] =
          (node->operand->dtype == VG_F64 ? advance_f64 : advance_f32)(node, s, carried[line]);
    }
  }
}

static void scan_part(const void *data, int part, int parts) {
  const vg_node *node = data;
  const int64_t across = bundles_across(node), bundles = across * node->split.outer;
  const int64_t end = vg_part_start(bundles, part + 1, parts);
  for (int64_t i = vg_part_start(bundles, part, parts); i < end; i++)
    scan_bundle(node, i / across, i % across * LINES_PER_BUNDLE);
}

void vg_cpu_scan(const vg_node *node) {
  const int parts = vg_parts_for((double)vg_count(node->operand), VG_ELEMENTS_PER_PART);
  vg_parallel(scan_part, node, vg_parts_among(parts, bundles_across(node) * node->split.outer));
}
