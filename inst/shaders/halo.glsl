// Convolutions of halves on the tensor cores, with no copy of the image. The pixels of all samples
// are numbered along padded lines, so a tap is only an offset. A tile of pixels is staged once, with
// the *halo* that the taps reach, and serves them all. Nothing keeps the padding's sums.
//
// A window that is too large, or strided, has several *passes*, which stage the image anew.
#include "product.glsl"
#include "fragments.glsl"
#include "warpgroups.glsl"

const uint FORWARD = 0, TO_INPUT = 1, TO_WEIGHT = 2;
layout(constant_id = 36) const uint FORM = FORWARD;
layout(constant_id = 37) const uint SIZE_X = 1;
layout(constant_id = 38) const uint SIZE_Y = 1;
layout(constant_id = 39) const uint STRIDE_X = 1;
layout(constant_id = 40) const uint STRIDE_Y = 1;
layout(constant_id = 41) const uint DILATION_X = 1;
layout(constant_id = 42) const uint DILATION_Y = 1;
layout(constant_id = 43) const uint TAPS_X = 1; // of a pass
layout(constant_id = 44) const uint TAPS_Y = 1;
layout(constant_id = 45) const uint SPAN = 64;    // at least a tile's pixels and their halo
layout(constant_id = 46) const uint CHANNELS = 1; // of the image and of the result, in one group
layout(constant_id = 47) const uint COLUMNS = 1;
layout(constant_id = 48) const uint RESIDENT = 1;

const bool OF_WEIGHTS = FORM == TO_WEIGHT;
const uint TAPS = TAPS_X * TAPS_Y;
// The input's gradient is a convolution without a stride, which has a column for each channel at
// each *phase* of the stride.
const uint STEP_X = FORM == TO_INPUT ? 1 : STRIDE_X, STEP_Y = FORM == TO_INPUT ? 1 : STRIDE_Y;
const uint PHASES = FORM == TO_INPUT ? STRIDE_X * STRIDE_Y : 1;
const uint PASSES_X = STEP_X > 1 && TAPS_X > 1 ? STEP_X : (SIZE_X + TAPS_X - 1) / TAPS_X;
const uint PASSES_Y = STEP_Y > 1 && TAPS_Y > 1 ? STEP_Y : (SIZE_Y + TAPS_Y - 1) / TAPS_Y;
const uint PASSES = PASSES_X * PASSES_Y;
const bool HAS_ALL_TAPS = PASSES * TAPS == SIZE_X * SIZE_Y;

layout(push_constant) uniform Arguments {
  uvec2 out_address, image;
  uvec2 other;       // packed weights, or the result's gradient
  uvec2 bias;        // TO_INPUT has none, but has phases before its first pixel
  uvec2 line, plane; // divisors: the pixels of a padded line, and of a sample
  uvec2 image_size, result_size, before;
  uint groups, samples, part_length, group_count;
  float constants[4];
  FIRST_GROUP;
} p;

// Both factors are staged as lines of octets. An odd pitch spreads those over the banks.
const uint A_LINES = OF_WEIGHTS ? TILE_K : SPAN, A_PITCH = (OF_WEIGHTS ? TILE_M : TILE_K) / 8 | 1;
const uint B_LINES = OF_WEIGHTS ? SPAN : TAPS * TILE_K;
const uint B_PITCH = BY_WARPGROUPS ? TILE_N / 8 : TILE_N / 8 | 1;
const uint B_START = A_LINES * A_PITCH, B_SIZE = B_LINES * B_PITCH;
// A block of sums has a fragment from each subgroup, and leaves by the same memory.
const uint BLOCK_ROWS = TILE_M / BLOCKS_M, SUBGROUPS_M = BLOCK_ROWS / FRAGMENT_M;
const uint SUM_PITCH = (OF_WEIGHTS ? TILE_N : BLOCK_ROWS) / 4 + 1;
const uint SUM_SIZE = SUM_PITCH * (OF_WEIGHTS ? BLOCK_ROWS : TILE_N);
const uint PIXEL_LOADS = (SPAN + GROUP_SIZE - 1) / GROUP_SIZE;

shared uvec4 tiles[B_START + B_SIZE > SUM_SIZE ? B_START + B_SIZE : SUM_SIZE];

A_FRAGMENT a[BLOCKS_M];
SUM_FRAGMENT sums[(OF_WEIGHTS ? TAPS : 1) * BLOCKS_M * BLOCKS_N];
uvec2 corner; // of this subgroup's fragments in a block
uint channel_group;

// For CUDA this limits the registers, by its name, so that so many groups work side by side.
void keep_resident(const uint groups) {}

WARPGROUP_PRODUCT(warpgroup_product, A_FRAGMENT, SUM_FRAGMENT)

uint b_at(uint line, uint octet) {
  return B_START + (BY_WARPGROUPS ? octet * B_LINES + line : line * B_PITCH + octet);
}

// Adds `a` times the fragments of `b` from this line on to a set of sums.
void multiply(uint line, uint set) {
  [[unroll]] for (uint j = 0; j < BLOCKS_N; j++) {
    uint at = b_at(line, (corner.y + j * FRAGMENT_N) / 8), first = (set * BLOCKS_N + j) * BLOCKS_M;
    B_FRAGMENT b;
    if (!BY_WARPGROUPS) coopMatLoad(b, tiles, at, B_PITCH, BY_ROWS);
    [[unroll]] for (uint i = 0; i < BLOCKS_M; i++) {
      sums[first + i] = BY_WARPGROUPS
                            ? warpgroup_product(a[i], at, B_LINES, false, false, sums[first + i])
                            : coopMatMulAdd(a[i], b, sums[first + i]);
    }
  }
}

void finish_staging() {
  if (BY_WARPGROUPS) publish_to_warpgroups();
  barrier();
}

void finish_multiplying() {
  if (BY_WARPGROUPS) await_warpgroup_products();
  barrier();
}

// Where in the window a pass has one of its taps. That may be past the window's end.
uvec2 window_place(uint pass, uint tap) {
  uvec2 outer = uvec2(pass % PASSES_X, pass / PASSES_X), inner = uvec2(tap % TAPS_X, tap / TAPS_X);
  return uvec2(STEP_X > 1 ? outer.x + inner.x * STEP_X : outer.x * TAPS_X + inner.x,
               STEP_Y > 1 ? outer.y + inner.y * STEP_Y : outer.y * TAPS_Y + inner.y);
}

bool has_tap(uint pass, uint tap) {
  return HAS_ALL_TAPS || tap == 0 || all(lessThan(window_place(pass, tap), uvec2(SIZE_X, SIZE_Y)));
}

uint shift_of(uint tap) { return tap % TAPS_X * DILATION_X + tap / TAPS_X * DILATION_Y * p.line.x; }

// The place in a padded plane, and the sample.
uvec3 place_of(uint pixel) {
  uint image = divided(pixel, p.plane), spot = pixel - image * p.plane.x;
  uint y = divided(spot, p.line);
  return uvec3(spot - y * p.line.x, y, image);
}

uint element_at(uvec2 size, uint channels, uvec3 place, uint channel) {
  uint plane = (place.z * p.groups + channel_group) * channels + channel;
  return (plane * size.y + place.y) * size.x + place.x;
}

// For CUDA this is printed as one instruction, by its name.
uvec2 past_halves(const uvec2 address, const uint count) {
  return advanced_by(address, BF16, count);
}

// A pixel's channels from one of them on. Those that are not `present` are zeros.
struct Pixel {
  uvec2 address;
  uint area, present;
};

Pixel pixel_of(uvec2 tensor, uvec2 size, uint channels, uvec3 place, uint channel, bool is_wanted) {
  bool is_inside = is_wanted && all(lessThan(place, uvec3(size, p.samples)));
  return Pixel(past_halves(tensor, element_at(size, channels, place, channel)),
               size.x * size.y, is_inside ? channels - channel : 0);
}

Pixel image_pixel(uint first, uint line, uint pass, uint channel) {
  uvec3 place = place_of(first + line);
  uvec2 tap = window_place(pass, 0) * uvec2(DILATION_X, DILATION_Y);
  place.xy = place.xy * uvec2(STEP_X, STEP_Y) + tap - p.before;
  return pixel_of(p.image, p.image_size, CHANNELS, place, channel, line < SPAN);
}

// An octet of channels, each still in a register of its own.
struct Fetched {
  uint halves[8];
};

// Moves the pixel on to its next octet. Offsets in place of that chain would each take a register.
Fetched fetched(inout Pixel pixel, uint octet) {
  Fetched f;
  [[unroll]] for (uint i = 0; i < 8; i++) {
    f.halves[i] = 0;
    if (8 * octet + i < pixel.present) f.halves[i] = uint(Halves(pixel.address).at[0]);
    pixel.address = past_halves(pixel.address, pixel.area);
  }
  return f;
}

uvec4 joined(Fetched f) {
  uvec4 words;
  [[unroll]] for (uint i = 0; i < 4; i++) words[i] = f.halves[2 * i] + f.halves[2 * i + 1] * 65536;
  return words;
}

// Puts a block of a set of sums in shared memory.
void stage_sums(uint set, uint block) {
  [[unroll]] for (uint i = 0; i < sums.length(); i++) {
    if (i % BLOCKS_M != block || i / (BLOCKS_M * BLOCKS_N) != set) continue;
    uint column = corner.y + i / BLOCKS_M % BLOCKS_N * FRAGMENT_N;
    if (OF_WEIGHTS) {
      coopMatStore(sums[i], tiles, corner.x * SUM_PITCH + column / 4, SUM_PITCH, BY_ROWS);
    } else {
      coopMatStore(sums[i], tiles, column * SUM_PITCH + corner.x / 4, SUM_PITCH, BY_COLUMNS);
    }
  }
  barrier();
}

float staged_sum(uint line, uint at) {
  return uintBitsToFloat(tiles[line * SUM_PITCH + at / 4][at % 4]);
}

// Takes the next digit of a group's number.
uint next_digit(inout uint rest, uint base) {
  uint digit = rest % base;
  rest /= base;
  return digit;
}

uint tiles_in(uint extent, uint tile) { return (extent + tile - 1) / tile; }

#include "halo_images.glsl"
#include "halo_weights.glsl"

void main() {
  keep_resident(RESIDENT);
  uint group = p.first_group + group_index();
  if (group >= p.group_count) return;
  corner = uvec2(gl_SubgroupID % SUBGROUPS_M * FRAGMENT_M,
                 BY_WARPGROUPS ? 0 : gl_SubgroupID / SUBGROUPS_M * BLOCKS_N * FRAGMENT_N);
  [[unroll]] for (uint i = 0; i < sums.length(); i++) sums[i] = SUM_FRAGMENT(0.0);
  if (OF_WEIGHTS) {
    find_weights(group);
  } else {
    find_image(group);
  }
}
