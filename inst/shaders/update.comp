#version 450
// One optimizer step for all parameters. A row lists the next value and moments, the present ones,
// and the gradient; the extras are the settings and a factor on the gradients.
#include "tensor_list.glsl"

layout(constant_id = 3) const uint MOMENTS = 0;
layout(constant_id = 4) const bool SCALED = false;

const uint STEP_SIZE = 0, SHRINK = 1, DECAY = 2, BETA1 = 3, BETA1_REST = 4, BETA2 = 5;
const uint BETA2_REST = 6, ROOT_UNBIAS = 7, EPSILON = 8;
const uint NOW = 1 + MOMENTS;

float setting(uint i) { return Floats(p.extra[0]).at[i]; }

vec4 load(uint i) {
  Floats data = listed(i);
  uvec4 at = min(first_element + uvec4(0, 1, 2, 3) * GROUP_SIZE, element_count - 1);
  return vec4(data.at[at.x], data.at[at.y], data.at[at.z], data.at[at.w]);
}

void store(Floats data, vec4 value) {
  [[unroll]] for (uint lane = 0; lane < 4; lane++) {
    uint at = first_element + lane * GROUP_SIZE;
    if (at < element_count) data.at[at] = value[lane];
  }
}

void main() {
  if (!locate_share()) return;
  Floats next_value = listed(0), next_first = listed(min(1, MOMENTS)),
         next_second = listed(MOMENTS);
  precise vec4 value = load(NOW), direction = load(2 * NOW), first, second;
  if (SCALED) direction *= Floats(p.extra[1]).at[0];
  if (setting(DECAY) != 0.0) direction += setting(DECAY) * value;
  if (MOMENTS > 0) first = setting(BETA1) * load(NOW + 1) + setting(BETA1_REST) * direction;
  if (MOMENTS == 1) direction = first;
  if (MOMENTS == 2) {
    second = setting(BETA2) * load(NOW + 2) + setting(BETA2_REST) * direction * direction;
    direction = first / (sqrt(second) * setting(ROOT_UNBIAS) + setting(EPSILON));
  }
  value = value * setting(SHRINK) - setting(STEP_SIZE) * direction;
  store(next_value, value);
  if (MOMENTS > 0) store(next_first, first);
  if (MOMENTS > 1) store(next_second, second);
}
