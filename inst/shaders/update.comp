#version 450
// One optimizer step for all parameters. A row lists the next value and moments, the present ones,
// the gradient, and those that it has of its own settings, its count of skipped steps and the
// value's copy in halves. The extras are the common settings, then the guard and the factor on the
// gradients where there are such.
#include "tensor_list.glsl"

layout(constant_id = 3) const uint MOMENTS = 0;
layout(constant_id = 4) const bool SCALED = false;
layout(constant_id = 5) const bool GUARDED = false;
layout(constant_id = 6) const uint COPY_TYPE = F32; // for none

const uint RATE = 0, SHRINK = 1, DECAY = 2, BETA1 = 3, BETA1_REST = 4, BETA2 = 5, BETA2_REST = 6;
const uint EPSILON = 7, LOG_BETA1 = 8, LOG_BETA2 = 9;
const uint STEP_SIZE = 0, ROOT_UNBIAS = 1, STEPS = 2;
const uint NOW = 1 + MOMENTS, OWN = 2 * NOW + 1, SKIPS = OWN + 1;
const uint COPY = MOMENTS < 2 ? OWN : GUARDED ? SKIPS + 1 : SKIPS;

float setting(uint i) { return Floats(p.extra[0]).at[i]; }

// Near 0 the difference would cancel.
float one_minus_exp(float x) {
  return x > -0.1 ? -x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x / 24.0))) : 1.0 - exp(x);
}

// Adam's STEP_SIZE and ROOT_UNBIAS for this row.
vec2 corrections() {
  Floats own = Floats(listed(OWN));
  float skips = GUARDED ? Floats(listed(SKIPS)).at[0] : 0.0;
  if (skips == 0.0) return vec2(own.at[STEP_SIZE], own.at[ROOT_UNBIAS]);
  float steps = max(own.at[STEPS] - skips, 1.0);
  return vec2(setting(RATE) / one_minus_exp(steps * setting(LOG_BETA1)),
              inversesqrt(one_minus_exp(steps * setting(LOG_BETA2))));
}

vec4 load(uint i) { return load_run(listed(i), F32, first_element, element_count - first_element); }

void store(uvec2 to, uint type, vec4 value) {
  store_run(to, type, first_element, element_count - first_element, value);
}

void main() {
  if (!locate_share() || first_element >= element_count) return;
  uvec2 next_value = listed(0), next_first = listed(min(1, MOMENTS)), next_second = listed(MOMENTS);
  precise vec4 value = load(NOW), direction = load(2 * NOW);
  precise vec4 first = MOMENTS > 0 ? load(NOW + 1) : value,
               second = MOMENTS > 1 ? load(NOW + 2) : value;
  if (!GUARDED || (Words(p.extra[1]).at[0] & 0x7f800000u) != 0x7f800000u) {
    vec2 corrected = MOMENTS == 2 ? corrections() : vec2(setting(RATE), 1.0);
    if (SCALED) direction *= Floats(p.extra[GUARDED ? 2 : 1]).at[0];
    if (setting(DECAY) != 0.0) direction += setting(DECAY) * value;
    if (MOMENTS > 0) first = setting(BETA1) * first + setting(BETA1_REST) * direction;
    if (MOMENTS == 1) direction = first;
    if (MOMENTS == 2) {
      second = setting(BETA2) * second + setting(BETA2_REST) * direction * direction;
      direction = first / (sqrt(second) * corrected[ROOT_UNBIAS] + setting(EPSILON));
    }
    value = value * setting(SHRINK) - corrected[STEP_SIZE] * direction;
  }
  store(next_value, F32, value);
  if (MOMENTS > 0) store(next_first, F32, first);
  if (MOMENTS > 1) store(next_second, F32, second);
  if (COPY_TYPE != F32) store(listed(COPY), COPY_TYPE, value);
}
