// Loads and stores for every dtype; values are f32 in between. Halves are reached through whole
// words, so a device needs no 16-bit type; only shaders that define HALF or SHORTS have one.
#include "common.glsl"

#ifdef HALF
#define SHORTS
#endif
#ifdef SHORTS
#extension GL_EXT_shader_16bit_storage : require
layout(buffer_reference, std430, buffer_reference_align = 2) buffer Halves { uint16_t at[]; };
#endif

const uint F32 = 0, F16 = 2, BF16 = 3, I32 = 4; // as in vg_dtype

bool is_half(uint type) { return type == F16 || type == BF16; }

uvec2 advanced_by(uvec2 address, uint type, uint elements) {
  uint carry, shift = is_half(type) ? 1 : 2;
  uint low = uaddCarry(address.x, elements << shift, carry);
  return uvec2(low, address.y + (elements >> 32 - shift) + carry);
}

// Not readonly, or a driver may move the loads across barriers and undo the fetching ahead.
layout(buffer_reference, std430, buffer_reference_align = 16) buffer Octets { uvec4 at[]; };

// These round to the nearest, ties to even, by bits: GLSL leaves the direction to the driver.
uint nearest_bf16(float x) {
  uint bits = floatBitsToUint(x);
  return is_nan(x) ? 0x7fff0000u : bits + 0x7fffu + (bits >> 16 & 1u);
}

// For CUDA this is printed as one instruction, by its name.
uint pack_bf16(const float low, const float high) {
  return nearest_bf16(low) >> 16 | nearest_bf16(high) & 0xffff0000u;
}

vec4 v_to_bf16(vec4 x) {
  uvec2 words = uvec2(pack_bf16(x.x, x.y), pack_bf16(x.z, x.w));
  return uintBitsToFloat(uvec4(words << 16, words & 0xffff0000u).xzyw);
}

vec4 v_to_f16(vec4 x) {
  uvec4 bits = floatBitsToUint(x), size = bits & 0x7fffffffu;
  uvec4 nearest = size + 0xfffu + (size >> 13 & 1u) & ~0x1fffu;
  uvec4 subnormal = floatBitsToUint(roundEven(abs(x) * 16777216.0) * (1.0 / 16777216.0));
  nearest = mix(nearest, subnormal, lessThan(size, uvec4(0x38800000u)));
  nearest = mix(nearest, uvec4(0x7f800000u), greaterThan(nearest, uvec4(0x477fe000u)));
  nearest = mix(nearest, uvec4(0x7fc00000u), greaterThan(size, uvec4(0x7f800000u)));
  return uintBitsToFloat(nearest | bits & 0x80000000u);
}

vec2 unpacked(uint word, uint type) {
  return type == F16 ? unpackHalf2x16(word)
                     : uintBitsToFloat(uvec2(word << 16, word & 0xffff0000u));
}

// Of values that bf16 holds exactly.
uvec2 upper_halves(vec4 x) { return floatBitsToUint(x.xz) >> 16 | floatBitsToUint(x.yw); }

uvec2 packed_halves(vec4 x, uint type) {
  if (type == BF16) return uvec2(pack_bf16(x.x, x.y), pack_bf16(x.z, x.w));
  x = v_to_f16(x);
  return uvec2(packHalf2x16(x.xy), packHalf2x16(x.zw));
}

Words word_base(uvec2 base) { return Words(uvec2(base.x & ~3u, base.y)); }
uint half_index(uvec2 base, uint at) { return at + (base.x >> 1 & 1); }

float load_one(uvec2 base, uint type, uint at) {
  if (!is_half(type)) return type == I32 ? float(Ints(base).at[at]) : Floats(base).at[at];
#ifdef SHORTS
  return unpacked(uint(Halves(base).at[at]), type).x;
#else
  at = half_index(base, at);
  return unpacked(word_base(base).at[at / 2] >> at % 2 * 16, type).x;
#endif
}

vec4 load_lanes(uvec2 base, uint type, uvec4 at) {
  return vec4(load_one(base, type, at.x), load_one(base, type, at.y), load_one(base, type, at.z),
              load_one(base, type, at.w));
}

// Stores the lower of two halves, or both if `count` is more than 1. Both must go to one word.
void store_halves(uvec2 base, uint at, uint count, uint halves) {
#ifdef SHORTS
  Halves(base).at[at] = uint16_t(halves);
  if (count > 1) Halves(base).at[at + 1] = uint16_t(halves >> 16);
#else
  at = half_index(base, at);
  if (count > 1) {
    word_base(base).at[at / 2] = halves;
    return;
  }
  // The word's other half may belong to another thread.
  atomicAnd(word_base(base).at[at / 2], 0xffff0000u >> at % 2 * 16);
  atomicOr(word_base(base).at[at / 2], (halves & 0xffffu) << at % 2 * 16);
#endif
}

void store_one(uvec2 base, uint type, uint at, float value) {
  if (is_half(type)) {
    store_halves(base, at, 1, packed_halves(vec4(value), type).x);
  } else {
    Floats(base).at[at] = type == I32 ? intBitsToFloat(int(value)) : value;
  }
}

// A quad is four neighbours that start on a multiple of their size.
vec4 load_quad(uvec2 base, uint type, uint quad) {
  if (is_half(type)) {
    uvec2 words = Pairs(base).at[quad];
    return vec4(unpacked(words.x, type), unpacked(words.y, type));
  }
  vec4 value = Quads(base).at[quad];
  return type == I32 ? vec4(floatBitsToInt(value)) : value;
}

vec4 load_quad_anywhere(uvec2 base, uint type, uint quad, bool aligned) {
  return aligned ? load_quad(base, type, quad)
                 : load_lanes(base, type, 4 * quad + uvec4(0, 1, 2, 3));
}

void store_quad(uvec2 base, uint type, uint quad, vec4 value) {
  if (is_half(type)) {
    Pairs(base).at[quad] = packed_halves(value, type);
  } else {
    Quads(base).at[quad] = type == I32 ? intBitsToFloat(ivec4(value)) : value;
  }
}

// An octet is eight neighbours. Those of halves start on a multiple of their size.
mat2x4 load_octet(uvec2 base, uint type, uint octet) {
  if (!is_half(type))
    return mat2x4(load_quad(base, type, 2 * octet), load_quad(base, type, 2 * octet + 1));
  uvec4 words = Octets(base).at[octet];
  return mat2x4(unpacked(words.x, type), unpacked(words.y, type), unpacked(words.z, type),
                unpacked(words.w, type));
}

// Eight halves as they were loaded. Nothing is done to them yet, so nothing waits.
struct Octet {
  uvec4 words;
  uint spare, shift; // in bits: 16 if the first half is the upper one of its word
};
Octet whole_octet(uvec4 words) { return Octet(words, 0, 0); }
uvec4 settled(Octet o) {
  return o.shift == 0 ? o.words : o.words >> 16 | uvec4(o.words.yzw, o.spare) << 16;
}

bool starts_quad(uvec2 base, uint type, uint at) {
  return (base.x % (is_half(type) ? 8 : 16) | at % 4) == 0;
}

// A run is up to four neighbours, anywhere. The lanes past `count`, at least 1, load as zeros.
vec4 load_ragged(uvec2 base, uint type, uint at, uint count) {
  uvec4 lane = uvec4(0, 1, 2, 3);
  vec4 value = load_lanes(base, type, at + min(lane, count - 1));
  return mix(vec4(0.0), value, lessThan(lane, uvec4(count)));
}

vec4 load_run(uvec2 base, uint type, uint at, uint count) {
  if (count >= 4 && starts_quad(base, type, at)) return load_quad(base, type, at / 4);
  return load_ragged(base, type, at, count);
}

void store_strided(uvec2 base, uint type, uint at, uint stride, uint count, vec4 value) {
  [[dont_unroll]] for (uint i = 0; i < min(count, 4); i++, value = value.yzww) {
    store_one(base, type, at + i * stride, value.x);
  }
}

void store_run(uvec2 base, uint type, uint at, uint count, vec4 value) {
  if (count >= 4 && starts_quad(base, type, at)) {
    store_quad(base, type, at / 4, value);
  } else if (!is_half(type)) {
    store_strided(base, type, at, 1, count, value);
  } else {
    uvec2 words = packed_halves(value, type);
    uint odd = half_index(base, at) % 2, left = min(count, 4) - odd;
    if (odd != 0) {
      store_halves(base, at, 1, words.x);
      words = uvec2(words.x >> 16 | words.y << 16, words.y >> 16);
    }
    if (left > 0) store_halves(base, at + odd, left, words.x);
    if (left > 2) store_halves(base, at + odd + 2, left - 2, words.y);
  }
}
