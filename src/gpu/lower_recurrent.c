#include "core/recurrent.h"
#include "gpu/work.h"

// recurrent.glsl's constants, then those of its two shaders.
enum { GATES = 1, HIDDEN, BACKWARD, KEEPS_TRACE, SLICES, SHARE, KEPT, SAMPLES = SHARE };

// So many weights stay in one multiprocessor, between its registers and its first-level cache.
#define MOST_WEIGHTS_OF_WHOLE 102400
// Near that limit a step is slow, and phases are quicker while they fit the device at once.
#define MOST_WEIGHTS_FOR_FEW 88000
#define FEW_SAMPLES 32
#define REGISTERS_OF_GROUP 65536
#define REGISTERS_BESIDE_WEIGHTS 64

typedef struct {
  uint64_t weight, sequence, fed, start, trace, bias, other, lengths, published;
  uint32_t steps, samples, is_reversed, has_lengths, phases_per_round, group_count;
} arguments;

static uint64_t address_or_zero(const vg_tensor *x) { return x ? vg_address(x) : 0; }

static uint64_t turned_weight(gpu_work *work, const vg_recurrent *r) {
  const vg_shape shape = {3, {r->units, r->gates, r->units, 1, 1, 1}};
  const vg_tensor by_gates = vg_reshaped(r->weight, &shape);
  vg_tensor operand[2] = {gpu_scratch(work, VG_F32, shape), vg_swapped(&by_gates, 0, 2)};
  gpu_lower_map(work, &(vg_node){.primitive = VG_MAP, 1, 2, operand});
  return vg_address(operand);
}

// A driver offers narrow subgroups when it has too few registers for wide ones.
static bool has_few_registers(void) {
  return gpu.has.least_subgroup_size < 32 && gpu.listing->type != GPU_DISCRETE;
}

// These two complete the variant and the arguments, and give the floats that are published.
static int64_t plan_whole(const vg_recurrent *r, gpu_variant *variant, arguments *p) {
  uint32_t *c = variant->constant;
  const int64_t most = vg_min(r->units > 128 ? 512 : 256, gpu.has.most_threads);
  c[SLICES] = vg_max(1, vg_min(most / r->units, vg_min(8, r->units / 8)));
  c[0] = c[SLICES] * r->units;
  c[SHARE] = vg_round_up(vg_ceil_div(r->units, c[SLICES]), 4);
  const int64_t registers = vg_min(256, REGISTERS_OF_GROUP / vg_round_up(c[0], 128));
  const int64_t room = (registers - REGISTERS_BESIDE_WEIGHTS) / r->gates / 4 * 4;
  c[KEPT] = vg_min(c[SHARE], has_few_registers() ? 8 : room);
  p->phases_per_round = GPU_MAX_ITERATIONS / (2 * c[SHARE] + 32);
  p->group_count = r->samples;
  return 4 * r->units * r->samples;
}

static int64_t plan_phases(const vg_recurrent *r, gpu_variant *variant, arguments *p) {
  uint32_t *c = variant->constant;
  const bool fills_large_tiles =
      gpu_has_large_groups() && vg_ceil_div(r->units, 32) * vg_ceil_div(r->samples, 8) >= 96;
  const int64_t units = fills_large_tiles ? 32 : 16;
  c[SAMPLES] = units / 4;
  c[SLICES] = c[0] / units;
  c[KEPT] = vg_min(vg_ceil_div(r->units, c[SLICES]), has_few_registers() ? 4 : units);
  p->phases_per_round = 1;
  p->group_count = vg_ceil_div(r->units, units) * vg_ceil_div(r->samples, c[SAMPLES]);
  return 2 * vg_round_up(r->samples, c[SAMPLES]) * r->units * r->gates;
}

void gpu_lower_recurrent(gpu_work *work, const vg_node *node) {
  const vg_recurrent r = vg_recurrent_of(node);
  arguments p = {r.is_backward ? turned_weight(work, &r) : vg_address(r.weight),
                 vg_address(r.sequence),
                 vg_address(r.fed),
                 vg_address(r.start),
                 address_or_zero(r.trace),
                 address_or_zero(r.bias),
                 address_or_zero(r.other),
                 address_or_zero(r.lengths),
                 .steps = r.steps,
                 .samples = r.samples,
                 .is_reversed = r.is_reversed,
                 .has_lengths = r.lengths != NULL};
  const int64_t most = r.samples > FEW_SAMPLES ? MOST_WEIGHTS_OF_WHOLE : MOST_WEIGHTS_FOR_FEW;
  const bool is_whole = vg_count(r.weight) <= most && r.units <= (int64_t)gpu.group_size;
  gpu_variant variant =
      gpu_variant_of(is_whole ? GPU_SHADER_recurrent_whole : GPU_SHADER_recurrent_phase);
  variant.constant[GATES] = r.gates;
  variant.constant[HIDDEN] = r.units;
  variant.constant[BACKWARD] = r.is_backward;
  variant.constant[KEEPS_TRACE] = r.trace != NULL;
  const int64_t floats = (is_whole ? plan_whole : plan_phases)(&r, &variant, &p);
  const vg_tensor published = gpu_scratch(work, VG_F32, vg_matrix_shape(floats, 1));
  p.published = vg_address(&published);
  const double cost =
      (double)vg_count(r.weight) * (double)(r.samples * vg_min(p.phases_per_round, r.steps));
  gpu_add_long_launch(work, &variant, p.group_count, cost, &p, sizeof p);
  gpu_repeat_launch(work, vg_ceil_div(r.steps + 1, p.phases_per_round));
}
