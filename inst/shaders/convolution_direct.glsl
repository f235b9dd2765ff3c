// A convolution whose groups have too few channels for a product, such as a depthwise one. A thread
// takes a *strip*: a few rows of one column of the grid. It reads each row of the image once for
// all of them. The image is x, or else for TO_INPUT the gradient of y; the grid is the other.
#include "program.glsl"

const uint FORWARD = 0, TO_INPUT = 1, TO_WEIGHT = 2;
layout(constant_id = 1) const uint FORM = FORWARD;
layout(constant_id = 2) const uint TYPE = F32;
layout(constant_id = 3) const uint BIAS_TYPE = F32;
layout(constant_id = 4) const bool HAS_BIAS = false;
layout(constant_id = 5) const uint ROWS = 1; // for TO_INPUT, a multiple of the stride
// The rows of the image that a strip reads.
layout(constant_id = 6) const uint IMAGE_ROWS = 1;
layout(constant_id = 7) const uint DILATION_Y = 1;
// For TO_INPUT: how far a strip's first row, with the padding, lies below the first of those.
layout(constant_id = 8) const uint LEAD = 0;
layout(constant_id = 9) const uint KERNEL_X = 1;
layout(constant_id = 10) const uint KERNEL_Y = 1;
layout(constant_id = 11) const uint STRIDE_X = 1;
layout(constant_id = 12) const uint STRIDE_Y = 1;
layout(constant_id = 13) const uint IMAGE_IN_GROUP = 1; // channels
layout(constant_id = 14) const uint GRID_IN_GROUP = 1;
const uint TAPS = KERNEL_X * KERNEL_Y;

layout(push_constant) uniform Arguments {
  uvec2 out_address, image, other, bias; // `other` is the weights, or for TO_WEIGHT the grid
  uvec2 image_size, grid_width, strips_in_plane, grid_channels; // the last three are divisors
  uint grid_height, padding_x, rows_before, dilation_x;
  uint image_channels, count, part_length;
  float constants[4];
  FIRST_GROUP;
} p;

float weights[TAPS], strip[(ROWS + 3) / 4 * 4];

// The column and the first row of a strip of one plane.
uvec2 place_of(uint index) {
  uint row = divided(index, p.grid_width);
  return uvec2(index - row * p.grid_width.x, row * ROWS);
}

// All ones within the extent. Loads are masked, since tests would keep them from overlapping.
uint mask_within(uint place, uint extent) { return place < extent ? 0xffffffffu : 0u; }

float masked(float value, uint mask) { return uintBitsToFloat(floatBitsToUint(value) & mask); }

// Adds to the strip, or for TO_WEIGHT to the weights. A place before the image wraps round.
void sweep(uint plane, uvec2 place) {
  uvec2 columns[KERNEL_X];
  uint masks[KERNEL_X], first = plane * p.image_size.y * p.image_size.x;
  [[unroll]] for (uint i = 0; i < KERNEL_X; i++) {
    uint reach = i * p.dilation_x - p.padding_x, back = place.x - reach;
    uint column = FORM == TO_INPUT ? back / STRIDE_X : place.x * STRIDE_X + reach;
    masks[i] = mask_within(column, p.image_size.x);
    if (FORM == TO_INPUT) masks[i] &= mask_within(back % STRIDE_X | back >> 31, 1);
    columns[i] = advanced_by(p.image, TYPE, first + (column & masks[i]));
  }
  uint top = (FORM == TO_INPUT ? place.y / STRIDE_Y : place.y * STRIDE_Y) - p.rows_before;
  [[unroll]] for (uint row = 0; row < IMAGE_ROWS; row++) {
    uint mask = mask_within(top + row, p.image_size.y), line = (top + row) * p.image_size.x & mask;
    [[unroll]] for (uint i = 0; i < KERNEL_X; i++) {
      float value = masked(load_one(columns[i], TYPE, line), mask & masks[i]);
      [[unroll]] for (uint j = 0; j < ROWS; j++) {
        uint reach = FORM == TO_INPUT ? j + LEAD - row * STRIDE_Y : row - j * STRIDE_Y;
        if (reach % DILATION_Y != 0 || reach / DILATION_Y >= KERNEL_Y) continue;
        uint tap = reach / DILATION_Y * KERNEL_X + i;
        if (FORM == TO_WEIGHT) {
          weights[tap] = fma(value, strip[j], weights[tap]);
        } else {
          strip[j] = fma(value, weights[tap], strip[j]);
        }
      }
    }
  }
}

uvec2 strip_in(uvec2 grid, uint plane, uvec2 place) {
  return advanced_by(grid, TYPE, (plane * p.grid_height + place.y) * p.grid_width.x + place.x);
}

void convolve_strip(uint index) {
  uint plane = divided(index, p.strips_in_plane), image = divided(plane, p.grid_channels);
  uvec2 place = place_of(index - plane * p.strips_in_plane.x);
  uint channel = plane - image * p.grid_channels.x;
  uint first = channel / GRID_IN_GROUP * IMAGE_IN_GROUP;
  [[unroll]] for (uint j = 0; j < strip.length(); j++) strip[j] = 0.0;
  [[dont_unroll]] for (uint i = 0; i < IMAGE_IN_GROUP; i++) {
    uint own = channel % GRID_IN_GROUP;
    uint kernel =
        FORM == FORWARD ? channel * IMAGE_IN_GROUP + i : (first + i) * GRID_IN_GROUP + own;
    uvec2 taps = advanced_by(p.other, TYPE, kernel * TAPS);
    [[unroll]] for (uint t = 0; t < TAPS; t++) weights[t] = load_one(taps, TYPE, t);
    sweep(image * p.image_channels + first + i, place);
  }
  if (HAS_BIAS) registers[1] = vec4(load_one(p.bias, BIAS_TYPE, channel));
  [[unroll]] for (uint i = 0; i < CONSTANT_COUNT; i++) {
    registers[FIRST_CONSTANT + i] = vec4(p.constants[i]);
  }
  uvec2 result = strip_in(p.out_address, plane, place);
  [[unroll]] for (uint j = 0; j < ROWS; j += 4) {
    registers[0] = vec4(strip[j], strip[j + 1], strip[j + 2], strip[j + 3]);
    vec4 values = run_program();
    [[unroll]] for (uint i = 0; i < 4; i++) {
      if (j + i < ROWS && place.y + j + i < p.grid_height)
        store_one(result, TYPE, (j + i) * p.grid_width.x, values[i]);
    }
  }
}

const uint TAPS_TOGETHER = 8, RUNS = GROUP_SIZE / TAPS_TOGETHER;
shared float partial[FORM == TO_WEIGHT ? TAPS_TOGETHER * (GROUP_SIZE + RUNS + 1) : 1];

// Stores the totals of all the group's threads' weights.
void store_totals(uint first) {
  uint thread = gl_LocalInvocationID.x, own = thread / RUNS, later = TAPS_TOGETHER * GROUP_SIZE;
  [[unroll]] for (uint tap = 0; tap < TAPS; tap += TAPS_TOGETHER) {
    [[unroll]] for (uint i = 0; i < TAPS_TOGETHER; i++) {
      partial[i * GROUP_SIZE + thread] = weights[min(tap + i, TAPS - 1)];
    }
    barrier();
    float total = 0.0;
    [[unroll]] for (uint i = 0; i < TAPS_TOGETHER; i++) {
      total += partial[own * GROUP_SIZE + i * RUNS + thread % RUNS];
    }
    partial[later + thread + own] = total;
    barrier();
    if (thread >= min(TAPS_TOGETHER, TAPS - tap)) continue;
    total = 0.0;
    [[unroll]] for (uint i = 0; i < RUNS; i++) total += partial[later + thread * (RUNS + 1) + i];
    Floats(p.out_address).at[first + tap + thread] = total;
  }
}

// A group takes one kernel and a part of the strips of all images, and has a result of its own.
void sum_kernel(uint group) {
  uint kernels = p.grid_channels.x * IMAGE_IN_GROUP, kernel = group % kernels;
  uint channel = kernel / IMAGE_IN_GROUP, begin = group / kernels * p.part_length;
  uint source = channel / GRID_IN_GROUP * IMAGE_IN_GROUP + kernel % IMAGE_IN_GROUP;
  if (begin >= p.count) return;
  [[unroll]] for (uint t = 0; t < TAPS; t++) weights[t] = 0.0;
  uint end = min(p.count, begin + p.part_length);
  [[dont_unroll]] for (uint i = begin + gl_LocalInvocationID.x; i < end; i += GROUP_SIZE) {
    uint image = divided(i, p.strips_in_plane), plane = image * p.grid_channels.x + channel;
    uvec2 place = place_of(i - image * p.strips_in_plane.x);
    uvec2 gradients = strip_in(p.other, plane, place);
    [[unroll]] for (uint j = 0; j < ROWS; j++) {
      uint mask = mask_within(place.y + j, p.grid_height);
      strip[j] = masked(load_one(gradients, TYPE, j * p.grid_width.x & mask), mask);
    }
    sweep(image * p.image_channels + source, place);
  }
  store_totals(group * TAPS);
}

void main() {
  uint group = p.first_group + group_index(), index = group * GROUP_SIZE + gl_LocalInvocationID.x;
  if (FORM == TO_WEIGHT) {
    sum_kernel(group);
  } else if (index < p.count) {
    convolve_strip(index);
  }
}
