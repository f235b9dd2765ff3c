#version 450
// The sums of the norms, over x seen as [inner, channels, outer]. A few lanes share a part of each
// channel. If there are several parts, another launch joins them.
// The gradient by planes may be a program of x, g, the mean, the scale and two more such numbers.
#include "program.glsl"

const uint BY_PLANES = 0, BY_ROWS = 1, JOINING = 2; // by rows, `inner` is 1
layout(constant_id = 1) const uint FORM = BY_PLANES;
layout(constant_id = 2) const bool IS_GRADIENT = false;
layout(constant_id = 3) const uint TYPE = F32;
layout(constant_id = 4) const uint LANES = 1;
layout(constant_id = 5) const bool IS_LAST = false;
layout(constant_id = 6) const uint EXTRA_COUNT = 0;
layout(constant_id = 7) const uint EXTRA_TYPES = 0; // three bits for each
const uint CHANNELS = GROUP_SIZE / LANES;

layout(push_constant) uniform Arguments {
  Floats results[3];
  uvec2 x, g;
  Floats means, scales;
  Quads partial; // [parts, channels]
  uvec2 runs_in_plane; // a divisor
  uint inner, channels, items, part_length, parts;
  float eps;
  uvec2 extras[2];
  float constants[4];
} p;

// Forward, a summary is a mean, the squares about it, and a count. Backward it is two sums.
shared vec3 summaries[GROUP_SIZE];

vec3 joined(vec3 a, vec3 b) {
  if (IS_GRADIENT) return a + b;
  float count = a.z + b.z, gap = b.x - a.x, share = b.z / count;
  vec3 both = vec3(a.x + gap * share, a.y + b.y + gap * gap * a.z * share, count);
  return b.z == 0.0 ? a : a.z == 0.0 ? b : both;
}

// Forward, a thread's center is one of its own elements, so little cancels.
float center;
vec4 plain = vec4(0.0), tilted = vec4(0.0), counts = vec4(0.0);

void absorb(vec4 x, vec4 g, bvec4 is_present) {
  vec4 deviation = mix(vec4(0.0), x - center, is_present);
  vec4 weight = IS_GRADIENT ? mix(vec4(0.0), g, is_present) : deviation;
  plain += weight;
  tilted = fma(weight, deviation, tilted);
  counts += vec4(is_present);
}

const uint RUN = TYPE == F32 ? 4 : 8;

mat2x4 load_whole_run(uvec2 base, uint run) {
  return RUN == 8 ? load_octet(base, TYPE, run) : mat2x4(load_quad(base, TYPE, run), vec4(0.0));
}

// An item is an aligned run that may meet a plane. Gives the plane's start, and the run's.
uvec2 place_of(uint channel, uint item) {
  uint plane = divided(item, p.runs_in_plane), start = (plane * p.channels + channel) * p.inner;
  return uvec2(start, (start / RUN + item - plane * p.runs_in_plane.x) * RUN);
}

void fill_registers(uint channel) {
  registers[2] = vec4(center);
  registers[3] = vec4(p.scales.at[channel]);
  [[unroll]] for (uint i = 0; i < EXTRA_COUNT; i++) {
    registers[4 + i] = vec4(load_one(p.extras[i], EXTRA_TYPES >> 3 * i & 7, channel));
  }
  [[unroll]] for (uint i = 0; i < CONSTANT_COUNT; i++) {
    registers[FIRST_CONSTANT + i] = vec4(p.constants[i]);
  }
}

void absorb_planes(uint channel, uint item, uint end) {
  if (STEP_COUNT > 0) fill_registers(channel);
  uvec2 first = place_of(channel, item);
  if (!IS_GRADIENT) center = load_one(p.x, TYPE, clamp(first.y, first.x, first.x + p.inner - 1));
  for (; item < end; item += 2 * LANES) {
    [[unroll]] for (uint i = 0; i < 2; i++) {
      uvec2 place = place_of(channel, min(item + i * LANES, end - 1));
      uint run = min(place.y, place.x + p.inner - 1) / RUN;
      uint size = item + i * LANES < end ? p.inner : 0;
      mat2x4 x = load_whole_run(p.x, run), g = IS_GRADIENT ? load_whole_run(p.g, run) : x;
      [[unroll]] for (uint quad = 0; quad < RUN / 4; quad++) {
        uvec4 within = place.y - place.x + 4 * quad + uvec4(0, 1, 2, 3);
        registers[0] = x[quad];
        registers[1] = g[quad];
        absorb(x[quad], STEP_COUNT > 0 ? run_program() : g[quad], lessThan(within, uvec4(size)));
      }
    }
  }
}

void absorb_rows(uint channel, uint item, uint end) {
  if (!IS_GRADIENT) center = load_one(p.x, TYPE, item * p.channels + channel);
  for (; item < end; item += 4 * LANES) {
    uvec4 items = uvec4(item, item + LANES, item + 2 * LANES, item + 3 * LANES);
    uvec4 at = min(items, end - 1) * p.channels + channel;
    vec4 x = load_lanes(p.x, TYPE, at);
    absorb(x, IS_GRADIENT ? load_lanes(p.g, TYPE, at) : x, lessThan(items, uvec4(end)));
  }
}

vec3 summary_of(uint channel, uint part, uint lane) {
  vec3 summary = vec3(0.0);
  if (FORM == JOINING) {
    for (uint i = lane; i < p.parts; i += LANES)
      summary = joined(summary, p.partial.at[channel * p.parts + i].xyz);
    return summary;
  }
  uint item = part * p.part_length + lane, end = min(p.items, (part + 1) * p.part_length);
  if (item >= end) return summary;
  if (IS_GRADIENT) center = p.means.at[channel];
  if (FORM == BY_ROWS) absorb_rows(channel, item, end);
  if (FORM == BY_PLANES) absorb_planes(channel, item, end);
  summary = vec4(1.0) * mat3x4(plain, tilted, counts);
  if (IS_GRADIENT) return summary;
  float shift = summary.x / max(summary.z, 1.0), squares = summary.y - shift * summary.x;
  return vec3(center + shift, squares < 0.0 ? 0.0 : squares, summary.z);
}

void main() {
  // Neighbouring threads read neighbouring elements, whichever axis that is.
  uint thread = gl_LocalInvocationID.x, tiles = (p.channels + CHANNELS - 1) / CHANNELS;
  uint lane = FORM == BY_ROWS ? thread / CHANNELS : thread % LANES, part = group_index() / tiles;
  uint channel =
      group_index() % tiles * CHANNELS + (FORM == BY_ROWS ? thread % CHANNELS : thread / LANES);
  bool is_in_range = channel < p.channels && part < (IS_LAST ? 1 : p.parts);
  vec3 summary = is_in_range ? summary_of(channel, part, lane) : vec3(0.0);
  [[unroll]] for (uint width = LANES / 2; width > 0; width /= 2) {
    if (lane >= width && lane < 2 * width) summaries[thread] = summary;
    barrier();
    if (lane < width)
      summary = joined(summary, summaries[thread + width * (FORM == BY_ROWS ? CHANNELS : 1)]);
  }
  if (!is_in_range || lane != 0) return;
  if (!IS_LAST) {
    p.partial.at[channel * p.parts + part] = vec4(summary, 0.0);
    return;
  }
  float second = IS_GRADIENT ? summary.y : quotient(summary.y, summary.z);
  if (IS_GRADIENT) second *= p.scales.at[channel];
  p.results[0].at[channel] = summary.x;
  p.results[1].at[channel] = second;
  if (!IS_GRADIENT) p.results[2].at[channel] = quotient(1.0, sqrt(second + p.eps));
}
