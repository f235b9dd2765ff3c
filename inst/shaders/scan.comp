#version 450
// One level of a scan of [inner, extent, outer], with a thread for each chunk of a line. On the way
// up it finds the chunks' totals. On the way down those have been scanned, and it starts from them.
#include "common.glsl"
#include "sort_key.glsl"

// What a state holds, as the summary of a stretch of elements:
const uint SUM = 0;        // a sum, and its rounding error
const uint PRODUCT = 1;    // a fraction, its rounding error, and a power of 2
const uint RECURRENCE = 2; // the links' product as above, and what the stretch gives from 0
const uint BEST = 3;       // a key, and its position
layout(constant_id = 1) const uint KIND = SUM;

layout(buffer_reference, std430, buffer_reference_align = 16) buffer States { uvec4 at[]; };

layout(push_constant) uniform Arguments {
  Words result, x;
  Floats links;
  States states, totals;
  uint inner, extent, chunk_length, chunks, threads;
  uint reads_elements, totals_only;
  uint reversed; // the direction, or for BEST the comparison
  uint integers;
} p;

const int LARGEST_POWER = 1 << 29;

bool is_finite(float x) { return (floatBitsToUint(x) & 0x7f800000u) != 0x7f800000u; }
float power_of_two(int power) { return intBitsToFloat(power + 127 << 23); }

float scaled(float x, int power) {
  power = clamp(power, -300, 300);
  precise float result = x * power_of_two(power / 3) * power_of_two(power / 3);
  result *= power_of_two(power - power / 3 * 2);
  return result;
}

vec2 renormalized(float rough, float error) {
  if (!is_finite(rough)) return vec2(rough, 0.0);
  precise float high = rough + error, low = error - (high - rough);
  return vec2(high, low);
}

vec2 sum_of(vec2 a, vec2 b) {
  precise float rough = a.x + b.x, from_b = rough - a.x;
  precise float error = (a.x - (rough - from_b)) + (b.x - from_b) + (a.y + b.y);
  return renormalized(rough, error);
}

// Keeps the fraction within [0.5, 1), so that no product of a stretch leaves the range of f32.
uvec3 as_product(vec2 x, int power) {
  int shift = int(floatBitsToUint(x.x) >> 23 & 0xffu) - 126;
  if (shift == -126 || shift == 129) return uvec3(floatBitsToUint(x.x), 0, power);
  return uvec3(floatBitsToUint(x.x) - (shift << 23), floatBitsToUint(scaled(x.y, -shift)),
               clamp(power + shift, -LARGEST_POWER, LARGEST_POWER));
}

// The error comes from halves of 12 bits, since fma() need not be fused.
uvec3 product_of(uvec3 first, uvec3 second) {
  vec2 a = uintBitsToFloat(first.xy), b = uintBitsToFloat(second.xy);
  vec2 top = uintBitsToFloat(uvec2(first.x, second.x) & 0xfffff000u);
  precise vec2 rest = vec2(a.x, b.x) - top;
  precise float rough = a.x * b.x;
  precise float error = top.x * top.y - rough + top.x * rest.y + rest.x * top.y + rest.x * rest.y +
                        (a.x * b.y + a.y * b.x);
  return as_product(renormalized(rough, error), int(first.z) + int(second.z));
}

uvec4 joined(uvec4 first, uvec4 second) {
  if (KIND == BEST) return second.x >= first.x ? second : first;
  if (KIND == SUM) {
    return uvec4(floatBitsToUint(sum_of(uintBitsToFloat(first.xy), uintBitsToFloat(second.xy))), 0,
                 0);
  }
  uvec4 state = uvec4(product_of(first.xyz, second.xyz), 0);
  if (KIND == RECURRENCE) {
    precise float carried = uintBitsToFloat(first.w);
    if ((first.w << 1) != 0) carried = scaled(carried * uintBitsToFloat(second.x), int(second.z));
    precise float total = carried + uintBitsToFloat(second.w);
    state.w = floatBitsToUint(total);
  }
  return state;
}

uvec4 state_of(uint bits, uint position, float link) {
  if (KIND == BEST) {
    return uvec4(sort_key(bits, p.integers != 0, p.reversed != 0, false), position + 1, 0, 0);
  }
  if (KIND == SUM) return uvec4(bits, 0, 0, 0);
  return uvec4(as_product(vec2(KIND == PRODUCT ? uintBitsToFloat(bits) : link, 0.0), 0), bits);
}

uint result_of(uvec4 state) {
  if (KIND == PRODUCT) return floatBitsToUint(scaled(uintBitsToFloat(state.x), int(state.z)));
  return KIND == SUM ? state.x : KIND == BEST ? state.y : state.w;
}

void main() {
  uint i = thread_index();
  if (i >= p.threads) return;
  uint lane = i % p.inner, chunk = i / p.inner % p.chunks, outer = i / p.inner / p.chunks;
  bool on_elements = p.reads_elements != 0, going_down = p.totals_only == 0;
  bool backwards = KIND != BEST && on_elements && p.reversed != 0;
  uvec4 state = uvec4(KIND == PRODUCT || KIND == RECURRENCE ? floatBitsToUint(1.0) : 0, 0, 0, 0);
  if (going_down && chunk > 0) state = p.totals.at[i - p.inner];
  uint end = min((chunk + 1) * p.chunk_length, p.extent);
  for (uint done = chunk * p.chunk_length; done < end; done++) {
    uint position = backwards ? p.extent - 1 - done : done;
    uint at = (outer * p.extent + position) * p.inner + lane;
    uvec4 next;
    if (on_elements) {
      float link = 1.0;
      if (KIND == RECURRENCE && done > 0) {
        link = p.links.at[at - (outer + uint(!backwards)) * p.inner];
      }
      next = state_of(p.x.at[at], position, link);
    } else {
      next = p.states.at[at];
    }
    state = joined(state, next);
    if (going_down && on_elements) p.result.at[at] = result_of(state);
    if (going_down && !on_elements) p.states.at[at] = state;
  }
  if (!going_down) p.totals.at[i] = state;
}
